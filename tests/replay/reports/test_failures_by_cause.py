import json

import pytest
from msgspec.structs import replace

from runback_replay.basics.verdict import Cause, Grade
from runback_replay.pilots.results import PilotResults
from runback_replay.reports.model import Report
from runback_replay.reports.notices import notices
from runback_replay.reports.writing import render_report
from runback_replay.runs.results import RunResults
from tests.support.made_pilots import Page, made_pilot


def with_grades(results, grade_of):
    arms = [
        RunResults(
            arm.run, [replace(t, grade=grade_of(t)) if t.grade.verdict != "pass" else t for t in arm.trials]
        )
        for arm in results.arms
    ]
    return PilotResults(results.pilot, arms)


def missing(tool, trial):
    text = f'writes.{tool}: expected [{{"id": "{trial.scenario}"}}], got nothing'
    return Grade("fail", text, "missing action", (text,), cause=Cause("fail", "missing action", tool))


@pytest.fixture
def pilot(run_store):
    def grade_of(trial):
        if trial.grade.verdict == "fail":
            return missing("add_note", trial)
        return Grade(trial.grade.verdict, f"nobody answered for {trial.scenario}")

    return with_grades(
        made_pilot(run_store, {"old": ["PF", "PP", "P?"], "new": ["FF", "PF", "?E"]}), grade_of
    )


def test_trials_are_counted_by_cause_and_by_arm(pilot):
    failed, left_open = Report(pilot).causes
    assert [(str(group), group.spread, group.where) for group in failed.groups] == [
        ("4 trials: `add_note` missing", "old 1, new 3; in 2 scenarios", "s0, trial 1 of new")
    ]
    assert sorted(map(str, left_open.groups)) == [
        "1 errored trial: nobody answered for …",
        "2 trials: nobody answered for …",
    ]


@pytest.mark.parametrize("suffix", [".html", ".md", ".xml"])
def test_every_format_gives_the_causes_with_an_example(run_store, pilot, suffix):
    text = Page(render_report(run_store, pilot, suffix)).text.replace("\\", "").replace("`", "")
    for words in (
        "4 trials",
        "add_note missing",
        "old 1, new 3",
        "s0, trial 1 of new",
        "Open trials by cause",
    ):
        assert words in text


def test_rare_causes_are_counted_where_they_are_not_shown(run_store):
    made = made_pilot(run_store, {"only": ["FF"] * 10})
    results = with_grades(made, lambda trial: missing(f"tool_{'abcdefghij'[int(trial.scenario[1:])]}", trial))
    assert Report(results).causes[0].note == "Left out: 4 trials, with 2 rarer causes."
    listed = json.loads(render_report(run_store, results, ".json"))["causes"]
    assert len(listed) == 10
    assert listed[0] == {
        "verdict": "fail",
        "kind": "missing action",
        "tool": "tool_a",
        "field": None,
        "label": "`tool_a` missing",
        "trials": {"only": 2},
        "scenarios": 1,
        "example": {
            "run": made.arms[0].run.id,
            "scenario": "s0",
            "trial": 1,
            "reason": 'writes.tool_a: expected [{"id": "s0"}], got nothing',
        },
    }


def test_a_candidate_whose_passes_rest_on_more_guesses_is_pointed_out(pilot):
    def titles(results):
        return [notice.title for notice in notices(results)]

    old, new = pilot.arms
    guessing = RunResults(new.run, [replace(trial, sources={"guessed": 1}) for trial in new.trials])
    title = "A candidate's passes rest on more guesses"
    assert title in titles(PilotResults(pilot.pilot, [old, guessing])) and title not in titles(pilot)
