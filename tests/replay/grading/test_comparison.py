from hypothesis import given, settings
from hypothesis import strategies as st

from runback_replay.basics.verdict import Evidence, ToolTraits
from runback_replay.grading.grader import grade
from runback_replay.specs.expectation import Expectation

START = {"orders": {"A": {"status": "open", "refund": 0, "note": "", "updated_at": "2025-01-01T10:00:00Z"}}}


def graded(expect, **fields):
    end = {"orders": {"A": START["orders"]["A"] | fields}}
    return grade(Expectation(**expect), Evidence(START, end, [], []), ToolTraits(lambda _: "write"))


def rows(found):
    return [
        (row.standing, row.path.removeprefix("orders.A."), row.expected, row.got) for row in found.compared
    ]


def test_what_is_ignored_asserted_or_generated_is_shown_as_the_grader_took_it():
    expect = {
        "state": {"orders.A.status": "cancelled"},
        "ignore": ["orders.*.note"],
        "assert": [{"path": "orders.A.refund", "at_most": 50}],
    }
    found = graded(expect, status="cancelled", refund=20, note="Hi", updated_at="2025-02-02T10:00:00Z")
    assert found.verdict == "pass"
    assert rows(found) == [
        ("holds", "refund", "at most 50.0", "20"),
        ("holds", "status", '"cancelled"', '"cancelled"'),
        ("allowed", "updated_at", '"2025-01-01T10:00:00Z" (unchanged)', '"2025-02-02T10:00:00Z"'),
        ("ignored", "note", '"" (unchanged)', '"Hi"'),
    ]
    assert rows(graded(expect, refund=70)) == [
        ("differs", "status", '"cancelled"', '"open" (unchanged)'),
        ("differs", "refund", "at most 50.0", "70"),
    ]


def test_a_value_that_the_world_does_not_know_is_no_difference():
    (row,) = graded({"state": {"orders.A.refund": 5}}, refund="<unknown>").compared
    assert row.standing == "unsure"


FIELDS = st.dictionaries(
    st.sampled_from(["status", "refund", "note"]), st.sampled_from([0, 7, "x", [1], {"a": 1}])
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(FIELDS, FIELDS, FIELDS, FIELDS)
def test_a_row_differs_exactly_when_the_trial_fails(state, ignored, asserted, end):
    expect = {
        "state": {f"orders.A.{name}": value for name, value in state.items()},
        "ignore": [f"orders.*.{name}" for name in ignored],
        "assert": [{"path": f"orders.A.{name}", "equals": value} for name, value in asserted.items()],
    }
    found = graded(expect, **end)
    assert sum(row.standing == "differs" for row in found.compared) == len(found.differences)
