"""Trials that went wrong alike have one cause, whatever ids they hold."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from runback_replay.basics.verdict import Evidence, Grade, Step, ToolTraits
from runback_replay.grading import diff
from runback_replay.grading.causes import of_finding, of_grade, without_values
from runback_replay.grading.checks import Finding
from runback_replay.grading.grader import grade
from runback_replay.reports.causes import describe
from runback_replay.specs.expectation import Expectation

TRAITS = ToolTraits(lambda tool: "read" if tool.startswith("get") else "write")


def graded(key, expect, changes, steps):
    """KEY stands for the id in every path and argument."""

    def filled(value):
        if isinstance(value, dict):
            return {filled(name): filled(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return [*map(filled, value)]
        return value.replace("KEY", key) if isinstance(value, str) else value

    start = {"rooms": {key: {"state": "free", "beds": {f"{key}77": {"size": 1}}}}, "writes": {}}
    done = [Step(tool, {"room": key}, "ok", source) for tool, source in steps]
    evidence = Evidence(start, diff.apply(start, filled(changes)), done, [])
    return grade(Expectation.model_validate(filled(expect)), evidence, TRAITS)


HELD = {"state": {"rooms.KEY.state": "held"}}
NOTE = {"state": {"writes.add_note": [{"room": "KEY"}]}}
HOLD = [("hold", "derived")]


@pytest.mark.parametrize(
    ("expect", "changes", "steps", "label", "as_released"),
    [
        (NOTE, {}, [], "`add_note` missing", None),
        (NOTE, {"writes.add_note": [{"room": "x"}]}, [], "`add_note`: wrong `room`", None),
        ({}, NOTE["state"], [], "`add_note` unintended", None),
        (HELD, {}, [], "change to `rooms.*.state` missing", None),
        (HELD, {"rooms.KEY.state": "gone"}, HOLD, "`hold`: wrong `rooms.*.state`", "wrong `rooms.*.state`"),
        ({}, {"rooms.KEY.beds.KEY77.size": 2}, [], "change to `rooms.*.beds.*.size` unintended", None),
        (HELD, {}, [("get_room", "unknown")], "the world had no answer to `get_room`", None),
        (HELD, {}, [("get_room", "guessed")], "the world guessed its answer to `get_room`", None),
        (HELD, {"rooms.KEY.state": "<unknown>"}, [], "the world does not know `rooms.*.state`", None),
        ({"require": [{"tool": "hold", "arguments": {"room": "KEY"}}]}, {}, [], "`hold` missing", None),
        (
            {"require": [{"tool": "hold", "arguments": {"room": "KEY", "days": 2}}]},
            {},
            HOLD,
            "`hold`: wrong `days`",
            "`hold`: wrong argument",
        ),
        ({"forbid": ["hold"]}, {}, HOLD, "`hold` unintended", None),
        ({"order": [{"first": "pay", "then": "hold"}]}, {}, HOLD, "hold came before any pay", None),
        ({"tell": ["KEY"]}, {}, [], "the customer was not told …", None),
    ],
)
def test_a_cause_leaves_out_the_ids(expect, changes, steps, label, as_released):
    for key in ("R12", "garden suite"):
        found = graded(key, expect, changes, steps)
        assert describe(of_grade(found)) == label
        assert describe(of_grade(replace(found, cause=None))) == (as_released or label)


def test_a_finding_that_names_nothing_is_counted_by_its_words():
    texts = [
        'no answer to "When?" held 12.50 or [1, {"a": 2}]',
        'no answer to "Wo \\"x\\"" held ann@b.test or ["cut',
    ]
    assert {describe(of_finding(Finding(text, "value not told"), [])) for text in texts} == {
        "no answer to … held … or …"
    }


def test_what_overrules_the_grader_is_the_cause():
    failed = graded("R12", HELD, {}, [])
    looped = replace(failed, reason="the conversation ran past 100 steps", failure="step limit")
    strayed = replace(
        failed, verdict="inconclusive", reason=f"the customer left; {failed.reason}", failure=None
    )
    assert describe(of_grade(looped)) == "the conversation ran past … steps"
    assert describe(of_grade(strayed)) == "the customer left"


def test_an_error_keeps_its_status_but_not_its_request_id():
    cause = of_grade(Grade("error", "the model answered 503 after 4 tries (req_8f3a)"))
    assert describe(cause) == "the model answered 503 after … tries (…)"


@given(st.text("a1 .:;\"“”'[]{}()@\\\n…", max_size=400))
def test_any_reason_has_a_short_cause_with_no_digit(reason):
    label = without_values(reason)
    assert len(label) <= 121 and "1" not in label
    assert (
        of_grade(Grade("fail", f"{reason}: expected 1", differences=(f"{reason}: expected 1",))).verdict
        == "fail"
    )
