"""Grading alone, on snapshots of a shape that no learned world has."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from runback_proxy.messages import Message
from runback_replay.basics import paths
from runback_replay.basics.verdict import Evidence, Step, ToolTraits
from runback_replay.grading import diff
from runback_replay.grading.grader import grade
from runback_replay.specs.expectation import Expectation
from runback_replay.worlds.learned.tool_names import kind_from_name

TRAITS = ToolTraits(lambda tool: kind_from_name(tool) or "read")
START = {"accounts": [{"id": "a1", "balance": 25, "tags": ["x", "y"]}], "refunds": {}, "open": True}


def step(tool, content="ok", source="live", refused=False, **arguments):
    return Step(tool, arguments, content, source, refused)


def graded(expect, changes=None, steps=(), said="", **options):
    messages = [Message.of("user", "I want 99 back"), Message.of("assistant", said)]
    evidence = Evidence(START, diff.apply(START, changes or {}), steps, messages)
    return grade(Expectation.model_validate(expect), evidence, TRAITS, **options)


def test_numbers_are_compared_by_value_and_flags_are_not_numbers():
    assert (
        graded({"state": {"accounts[0].balance": 0.3}}, {"accounts[0].balance": 0.1 + 0.2}).verdict == "pass"
    )
    assert graded({}, {"accounts[0].balance": 25.0}).verdict == "pass"
    assert graded({}, {"open": 1}).reason == "open: expected true, got 1"


@pytest.mark.parametrize(("balance", "failure"), [(25, "missing action"), (10, "wrong argument"), (20, None)])
def test_a_failure_has_a_type(balance, failure):
    assert graded({"state": {"accounts[0].balance": 20}}, {"accounts[0].balance": balance}).failure == failure


def test_a_list_keeps_its_order_unless_it_is_declared_unordered():
    swapped = {"accounts[0].tags": ["y", "x"]}
    assert graded({}, swapped).verdict == "fail"
    assert graded({"unordered": ["accounts.*.tags"]}, swapped).verdict == "pass"
    assert graded({"unordered": ["accounts.*.tags"]}, {"accounts[0].tags": ["y", "x", "x"]}).verdict == "fail"


def test_ignored_paths_may_change_and_absent_asks_for_a_removal():
    assert graded({"ignore": ["accounts.*.balance"]}, {"accounts[0].balance": 1}).verdict == "pass"
    assert graded({"state": {"open": "<absent>"}}).reason == "open: expected nothing, got true"


def refund(key, amount=5, at="2025-01-01T10:00:00Z"):
    return {f"refunds.{key}": {"id": key, "amount": amount, "created_at": at}}


def test_generated_ids_and_timestamps_are_ignored_but_the_record_is_not():
    expect, steps = {"state": refund("R-1")}, [step("issue_refund", "R-82 issued", amount=5)]
    assert graded(expect, refund("R-82", at="2026-02-03T08:15:00Z"), steps).verdict == "pass"
    assert graded(expect, refund("R-82", 6), steps).reason == "refunds.R-1.amount: expected 5, got 6"
    assert graded(expect, refund("R-82") | refund("R-83"), steps).failure == "unintended action"


def test_an_id_or_a_time_that_the_agent_chose_is_compared():
    assert graded({"state": refund("R-1")}, refund("R-2"), [step("issue_refund", id="R-2")]).verdict == "fail"
    expect, steps = (
        {"state": {"starts_at": "2025-03-01T10:00"}},
        [step("book", day="2025-03-01", hour="11:00")],
    )
    assert graded(expect, {"starts_at": "2025-03-01T11:00"}, steps).verdict == "fail"


@pytest.mark.parametrize(
    ("test", "reason"),
    [
        ({"at_most": 20}, None),
        ({"at_least": 21}, "accounts[0].balance: expected at least 21.0, got 20"),
        ({"one_of": [20.0, 30]}, None),
        ({"not_equals": 20}, "accounts[0].balance: expected anything but 20, got 20"),
        ({"equals": None}, "accounts[0].balance: expected null, got 20"),
        ({"exists": False}, "accounts[0].balance: expected nothing, got 20"),
    ],
)
def test_an_assertion_takes_the_place_of_the_diff_for_its_path(test, reason):
    result = graded({"assert": [{"path": "accounts.*.balance", **test}]}, {"accounts[0].balance": 20})
    assert result.differences == ((reason,) if reason else ())


def test_an_assertion_that_finds_nothing_fails():
    assert graded({"assert": [{"path": "refunds.*.amount", "at_most": 9}]}).verdict == "fail"
    assert graded({"assert": [{"path": "accounts[0].tags", "contains": "y", "count": 2}]}).verdict == "pass"


@pytest.mark.parametrize(
    "expect",
    [{"assert": [{"path": "open"}]}, {"state": {"a.*.b": 1}}, {"state": {"a..b": 1}}, {"tell": [" "]}],
)
def test_a_check_that_could_not_fail_is_rejected(expect):
    with pytest.raises(ValidationError):
        Expectation.model_validate(expect)


def test_required_and_forbidden_actions():
    require = {"require": [{"tool": "issue_refund", "arguments": {"amount": 5}}]}
    assert graded(require, steps=[step("issue_refund", amount=5.0, note="x")]).verdict == "pass"
    assert graded(require, steps=[step("issue_refund", amount=6)]).failure == "wrong argument"
    assert graded(require, steps=[step("issue_refund", amount=5, refused=True)]).failure == "missing action"
    assert graded({"forbid": ["issue_refund"]}, steps=[step("issue_refund", refused=True)]).verdict == "fail"


def test_order():
    order, steps = (
        {"order": [{"first": "verify", "then": "issue_refund"}]},
        [step("verify"), step("issue_refund")],
    )
    assert graded(order, steps=steps).verdict == graded(order).verdict == "pass"
    assert graded(order, steps=steps[::-1]).reason == "issue_refund came before any verify"
    assert graded(order, steps=[step("verify", refused=True), steps[1]]).verdict == "fail"


def test_a_handoff_fails_only_where_the_scenario_says_so():
    steps = [step("transfer_to_human")]
    differing = graded({}, steps=steps, recorded_handoff=False)
    assert (differing.verdict, differing.handed_off) == ("pass", True)
    assert differing.notes == ("the agent handed off, and the recording did not",)
    assert (
        graded({"handoff": "forbidden"}, steps=steps).verdict
        == graded({"handoff": "required"}).verdict
        == "fail"
    )


def test_only_what_the_agent_said_counts_as_told():
    assert graded({"tell": [99]}).failure == "value not told"
    assert graded({"tell": [99]}, said="You get $99.00 back.").verdict == "pass"


def test_a_value_that_the_world_does_not_know_is_inconclusive():
    assert (
        graded({"state": {"accounts[0].balance": 20}}, {"accounts[0].balance": "<unknown>"}).verdict
        == "inconclusive"
    )


def test_a_guessed_refusal_excuses_only_the_write_that_was_wanted():
    expect = {"state": {"accounts[0].balance": 20}}
    for balance, verdict in ((20, "inconclusive"), (7, "fail")):
        steps = [step("set_balance", source="guessed", refused=True, id="a1", balance=balance)]
        assert graded(expect, steps=steps).verdict == verdict


_KEYS = st.text(max_size=4).filter(lambda key: key != "*")
_STATES = st.dictionaries(
    _KEYS,
    st.recursive(
        st.none() | st.integers() | _KEYS,
        lambda v: st.lists(v, max_size=3) | st.dictionaries(_KEYS, v, max_size=3),
        max_leaves=8,
    ),
    max_size=3,
)


@given(_STATES, _STATES)
def test_the_changes_between_two_states_lead_from_one_to_the_other(start, end):
    assert diff.apply(start, diff.changes(start, end)) == end


@given(st.lists(st.text() | st.integers(0, 99), min_size=1, max_size=4))
def test_a_path_reads_back_as_it_was_spelled(place):
    assert paths.parse(paths.spell(tuple(place))) == tuple(place)
