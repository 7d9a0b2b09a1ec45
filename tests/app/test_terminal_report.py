import re

import pytest

from runback.cli.run_report import print_pilot, print_run
from runback_proxy.store.store import Store
from runback_replay.reports import notices
from runback_replay.reports.notices import Notice, Weight
from runback_replay.reports.writing import render_report
from tests.support.made_pilots import HOSTILE, made_pilot

ARMS = {"old": ["PP", "PF"], "new": ["PP", "FF"]}


@pytest.fixture
def store(tmp_path):
    with Store.open(str(tmp_path / "runs.db"), create=True) as opened:
        yield opened


@pytest.fixture(params=["replay", "pilot"])
def shown(request, store, capsys):
    def show(arms=ARMS, **change):
        results = made_pilot(store, arms, **change)
        print_pilot(results) if request.param == "pilot" else print_run(results.arms[-1])
        return capsys.readouterr().out

    return show


@pytest.mark.parametrize(
    ("words", "change"),
    [
        ("expect the wrong result. These came from", {"scenario": {"outcome": "failure", "trusted": False}}),
        ("Calls had to be changed. No seed was sent.", {"trial": {"adjusted": ("No seed was sent.",)}}),
        ("not a real model", {"scenario": {"model": "stand-in"}}),
        ("Its answers to tools: 4 guessed", {"trial": {"sources": {"guessed": 1}}}),
        ("runs them again", {"arms": {"old": ["PP"], "new": ["PE"]}}),
        ("runs the rest", {"arms": {"old": ["PP"], "new": [".."]}}),
    ],
)
def test_the_terminal_gives_what_changes_how_a_score_is_read(shown, words, change):
    assert words not in shown()
    assert words in shown(**change)


def test_the_terminal_only_names_the_rest(shown):
    text = shown()
    assert "More in the report: The customers were scripted." in text and "recorded words" not in text


def test_recorded_text_cannot_steer_the_terminal(shown):
    text = shown({"old": ["PP"], "new": ["F?"]}, text=f"\x1b[2J[bold]{HOSTILE}")
    assert "\\x1b[2J[bold]<script>" in text and not re.search("[\x00\x1b]", text)


@pytest.mark.parametrize("weight", [Weight.WARNING, Weight.BANNER])
def test_a_new_notice_is_one_function(shown, store, monkeypatch, weight):
    def topic(results):
        yield Notice("Something new", "It matters.", weight)

    monkeypatch.setattr(notices, "_TOPICS", [*notices._TOPICS, topic])
    assert "Something new. It matters." in shown()
    for suffix in (".html", ".md", ".json", ".xml"):
        assert "It matters." in render_report(store, made_pilot(store, ARMS), suffix)
