"""Notes that successes make only sometimes are free, and every other write is still demanded."""

import random

import pytest

from runback_proxy.messages import ToolSpec
from runback_replay.mining.notes import NeededNotes
from runback_replay.mining.survey import survey
from tests.support.actions import backend_of, mined, play, scenario_of, talk

_REQUESTS = {"pause_plan": "Please pause my plan", "close_plan": "I am leaving, so end it", None: "Is it on?"}


def note(n, tool="add_note", **more):
    return (
        tool,
        {"member_id": f"M{n}0", "text": f"The member rang about the plan, call {n}", **more},
        "Saved.",
    )


def visit(n, job, *extra, said="", **fields):
    done = [(job, {"member_id": f"M{n}0"}, "Done.")] if job else []
    return talk(n, *done, *extra, said=f"{_REQUESTS[job]} {said}", **{"outcome": "success"} | fields)


def week(extra=note, count=60):
    """No task is named, and four in ten visits of each job have the extra write."""
    luck = random.Random(1)
    return [visit(n, list(_REQUESTS)[n % 3], *[extra(n)] * (luck.random() < 0.4)) for n in range(count)]


def verdict(backend, recording, *actions):
    scenario = mined(backend, recording)
    expect = NeededNotes(backend).refine(recording, "", scenario.expect)
    calls = [action[:2] for action in actions]
    return play(backend, scenario.model_copy(update={"expect": expect}), recording, calls)[1].verdict


def pause(n):
    return "pause_plan", {"member_id": f"M{n}0"}


@pytest.mark.parametrize("tool", ["add_note", "log_interaction", "notiz_anlegen", "kirjaa"])
def test_a_note_is_neither_demanded_nor_held_against_a_trial(tool):
    traffic = week(lambda n: note(n, tool))
    backend = backend_of(traffic)
    assert "successes of the same jobs made it unasked" in backend.rules.tools[tool].evidence
    assert {profile.job for profile in survey(traffic, backend)} == {"pause plan", "close plan", "talk only"}
    assert verdict(backend, visit(90, "pause_plan", note(90, tool)), pause(90)) == "pass"
    assert verdict(backend, visit(90, "pause_plan"), pause(90), note(90, tool)) == "pass"
    assert verdict(backend, visit(90, "pause_plan", note(90, tool)), note(90, tool)) == "fail"


@pytest.mark.parametrize(
    "extra",
    [
        lambda n: note(n, "add_credit_note"),
        lambda n: note(n, "add_note", hours=2),
        lambda n: note(n, "send_email"),
        lambda n: note(n, "add_comment", public=True),
        lambda n: (*note(n, "open_ticket")[:2], f"Ticket T{n}77 is open."),
        lambda n: note(n, "delete_note"),
    ],
)
def test_money_messages_and_tickets_are_never_taken_for_notes(extra):
    assert not backend_of(week(extra)).rules.tools[extra(0)[0]].optional


@pytest.mark.parametrize("result", [{"lines": [note(90)[1]["text"]]}, f"On Monday: {note(90)[1]['text']}."])
def test_a_note_that_a_later_conversation_reads_is_demanded_and_pointed_out(result):
    shown = "get_history", {"member_id": "M900"}, result
    tool = backend_of([*week(), visit(90, None, note(90)), visit(91, None, shown)]).rules.tools["add_note"]
    assert not tool.optional
    assert "add `optional: true`" in tool.doubt


def test_a_note_that_only_quotes_a_result_is_not_shown_by_it():
    shown = "get_history", {"member_id": "M900"}, {"lines": [note(90)[1]["text"]]}
    traffic = [*week(), visit(90, None, shown, note(90)), visit(91, None, shown)]
    assert backend_of(traffic).rules.tools["add_note"].optional


@pytest.mark.parametrize(("field", "optional"), [("tags", False), ("visits", True)])
def test_a_tag_is_demanded_if_its_record_has_a_field_for_it(field, optional):
    def tagged(n):
        key = {"member_id": f"M{n}0"}
        tags = [("add_tag", key | {"tag": "rang"}, "Saved.")] * (n % 2)
        return visit(n, "pause_plan", ("get_member", key, key | {"name": f"No. {n}", field: []}), *tags)

    assert backend_of(map(tagged, range(12))).rules.tools["add_tag"].optional == optional


@pytest.mark.parametrize("said", ["Put a note on my account.", "Bitte notieren Sie das.", "Write that down."])
def test_a_note_that_the_customer_asked_for_is_demanded(said):
    asked = visit(90, None, note(90), said=said)
    backend = backend_of([*week(), asked])
    assert survey([asked], backend)[0].job == "add note"
    verdicts = [
        verdict(backend, asked, *notes) for notes in ([], [note(91)], [note(90)], [note(90), note(91)])
    ]
    assert verdicts == ["fail", "fail", "pass", "pass"]


def test_please_note_asks_for_no_note():
    recording = visit(90, "pause_plan", note(90), said="Please note I am away in May.")
    assert verdict(backend_of(week()), recording, pause(90)) == "pass"


def test_the_words_that_ask_for_a_note_are_learned_in_any_language():
    asked = [visit(n, None, note(n), said="Muistathan allergiani") for n in range(100, 116)]
    backend = backend_of([*week(count=150), *asked])
    assert backend.rules.tools["add_note"].asked_by == ["muistathan"]
    assert verdict(backend, asked[0]) == "fail"


def test_a_note_that_one_job_always_has_is_demanded_in_that_job():
    traffic = [visit(n, "close_plan", note(n)) for n in range(12)]
    traffic += [visit(n, "pause_plan", *[note(n)] * (n % 2)) for n in range(12, 24)]
    backend = backend_of(traffic)
    assert verdict(backend, traffic[0], ("close_plan", {"member_id": "M00"})) == "fail"
    assert verdict(backend, traffic[13], pause(13)) == "pass"


def test_a_note_that_only_failures_left_out_is_demanded():
    traffic = [visit(n, "pause_plan", note(n)) for n in range(4)]
    traffic += [visit(n, "pause_plan", outcome="failure") for n in range(4, 8)]
    assert not backend_of(traffic).rules.tools["add_note"].optional


@pytest.mark.parametrize(
    ("extra", "outcome", "optional"),
    [
        (note(1, "kirjaa"), "success", True),
        (note(1, "kirjaa"), "unknown", False),
        (("unlock_door", {"member_id": "M10"}, "Done."), "success", False),
    ],
)
def test_successes_of_one_task_free_only_what_has_the_shape_of_a_note(extra, outcome, optional):
    traffic = [
        visit(n, "pause_plan", *[extra] * (n % 2), task=f"t{n // 2}", outcome=outcome) for n in range(8)
    ]
    assert backend_of(traffic).rules.tools[extra[0]].optional == optional


def test_a_note_that_nobody_made_yet_is_not_held_against_a_candidate():
    recording = visit(1, "pause_plan", tools=(ToolSpec("add_note"),))
    assert verdict(backend_of([recording]), recording, pause(1), note(1)) == "pass"


def test_a_person_has_the_last_word():
    recording = visit(90, "pause_plan", note(90))
    assert verdict(backend_of(week(), add_note={"optional": False}), recording, pause(90)) == "fail"
    listed = scenario_of(expect={"state": {"writes.add_note": [{"member_id": "M900"}]}})
    assert play(backend_of(week()), listed, None, [])[1].verdict == "fail"


def test_a_failure_that_changed_nothing_has_the_job_that_it_should_have_done():
    failed = [
        talk("like", said="Please pause my plan today", outcome="failure"),
        talk("unlike", said="Where do I park?", outcome="failure"),
        talk("task", said="Hello", task="t", outcome="failure"),
    ]
    traffic = [*week(), visit(90, "close_plan", task="t"), *failed]
    jobs = [profile.job for profile in survey(traffic, backend_of(traffic))]
    assert jobs[-3:] == ["pause plan", "talk only", "close plan"]
