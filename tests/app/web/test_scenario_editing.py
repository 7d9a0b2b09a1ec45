import html
import re

import pytest

from runback.web.draft import Draft
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.redaction.settings import RedactionSettings
from runback_proxy.store.selection import Selection
from runback_replay.mining.miner import mine
from runback_replay.suites.suite import load_suite
from tests.support.bike_hire import calls, cancellation, recording, says, user
from tests.support.proxy import files_holding
from tests.support.web import running_app

BY_HAND = """\
# The top.
version: 1
id: by-hand
source: {outcome: failure}  # Ticket 12.
customer:
    goal: "Cancel."   # Inside the brief.
    facts:
        - It is R1.

# Above the checks.
expect:
    # Inside the checks.
    forbid: [refund]
"""


def form_of(response):
    """What a browser would send back."""
    boxes = re.findall(r'<textarea id="(\w+)"[^>]*>\n(.*?)</textarea>', response.text, re.DOTALL)
    opened = re.search(r'name="opened" value="(\w*)"', response.text)[1]
    return {"opened": opened} | {name: html.unescape(text).replace("\n", "\r\n") for name, text in boxes}


@pytest.fixture
def by_hand(suite):
    file = suite / "scenarios" / "own" / "by hand.yml"
    file.parent.mkdir(parents=True)
    file.write_text(BY_HAND)
    return file


def test_only_what_was_edited_changes(app, by_hand):
    opened = app.get(re.search(r'class="row"[^>]*href="([^"]+)', app.get("/scenarios").text)[1])
    form = form_of(opened)
    form["expect"] = form["expect"].replace("refund", "cancel").rstrip()
    assert app.post(opened.url, data=form | {"reviewed": "1"}).status_code == 200
    changed = BY_HAND.replace("refund", "cancel").replace("failure}  #", "failure, reviewed: true} #")
    assert by_hand.read_text() == changed


def test_a_file_that_changed_on_disk_is_not_overwritten_unseen(app, by_hand):
    opened = app.get("/scenarios/own/by hand.yml")
    theirs = BY_HAND.replace("Cancel.", "Theirs.").replace("Ticket 12", "Ticket 13")
    by_hand.write_text(theirs)
    refused = app.post(opened.url, data=form_of(opened) | {"customer": "customer: {goal: Mine.}"})
    assert (refused.status_code, by_hand.read_text()) == (409, theirs)
    assert "changed on disk" in refused.text and "Theirs." in refused.text
    app.post(opened.url, data=form_of(refused))
    assert "Mine." in by_hand.read_text() and "Ticket 13" in by_hand.read_text()

    by_hand.unlink()
    assert "Mine." in app.post(opened.url, data=form_of(refused)).text
    assert not by_hand.exists()


def test_a_mistake_saves_nothing_and_loses_nothing(app, by_hand):
    opened = app.get("/scenarios/own/by hand.yml")
    for box, text, message in [
        ("customer", "customer:\n  goal: a: b", "Line 2.</strong> invalid YAML"),
        ("expect", "expect:\n\n  handoff: maybe", "Line 3.</strong> expect.handoff"),
        ("expect", "", "Line 1.</strong> Start this box with “expect:”"),
        ("expect", "expect: {}\nid: other", "duplicate key"),
        ("file", BY_HAND.replace("by-hand", "other"), "The id has to stay"),
    ]:
        form = {"opened": form_of(opened)["opened"], box: text, "reviewed": "1"}
        refused = app.post(opened.url, data=form)
        assert (refused.status_code, by_hand.read_text()) == (400, BY_HAND)
        assert message in refused.text
        assert form_of(refused)[box].split() == text.split()


def test_a_broken_file_is_listed_and_can_be_mended(app, by_hand):
    by_hand.write_text(BY_HAND.replace("version: 1", "version: [1"))
    assert "invalid YAML" in app.get("/scenarios").text
    opened = app.get("/scenarios/own/by hand.yml")
    app.post(opened.url, data=form_of(opened) | {"file": BY_HAND})
    assert by_hand.read_text() == BY_HAND


@pytest.mark.parametrize(
    "text", [BY_HAND, "{version: 1, customer: {}, expect: {}}", "---\ncustomer: |\n  expect:\nexpect:", ""]
)
def test_the_sections_of_a_draft_make_up_its_text(text):
    assert Draft.of(text).text == text


def test_mining_later_keeps_the_edits_and_fills_in_the_split(app, store, suite):
    made = app.post("/scenarios?id=talk-1")
    assert load_suite(suite).scenarios[0].split is None
    form = form_of(made) | {"expect": "expect:\n  # Mine.\n  forbid: [cancel_rental]", "reviewed": "1"}
    app.post(made.url, data=form)
    mine(store, suite, Selection())
    scenarios = load_suite(suite).scenarios
    (ours,) = [scenario for scenario in scenarios if scenario.task == "1"]
    assert (len(scenarios), ours.id, ours.source.reviewed) == (3, made.url.path.split("/")[-1], True)
    assert ours.split and ours.expect.forbid and not ours.expect.state
    assert files_holding(suite, "# Mine.")


def test_one_scenario_is_the_one_that_mine_writes_and_leaves_the_tools_alone(app, store, suite):
    mine(store, suite, Selection())
    before = {path: path.read_text() for path in suite.rglob("*.*")}
    next(path for path, text in before.items() if "talk-1" in text and path.suffix == ".yaml").unlink()
    store.add([recording([user("I lost the key."), calls("replace_key", {}), says("Done.")], "new")])
    app.post("/scenarios?id=talk-1")
    assert {path: path.read_text() for path in suite.rglob("*.*")} == before
    assert "does not know replace_key" in app.post("/scenarios?id=talk-new").text


def test_personal_data_is_redacted_or_warned_of(app, store, tmp_path):
    store.add([recording(cancellation("R2000", "Write to zelda@planted.org"), "mail")])
    assert "personal data (email)" in app.post("/scenarios?id=talk-mail").text
    redactor = Redactor(RedactionSettings(), b"a key for the tests")
    with running_app(store.name, tmp_path / "redacted", redactor=redactor) as redacting:
        assert "personal data" not in redacting.post("/scenarios?id=talk-mail").text
        assert "Open its scenario" in redacting.get("/conversations/talk-mail").text
    assert not files_holding(tmp_path / "redacted", "zelda")
