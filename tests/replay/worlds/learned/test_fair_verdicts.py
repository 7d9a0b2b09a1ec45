"""The agent is not blamed for what the learned world does not know, and not excused for its own mistakes."""

import json

import pytest

from tests.support.actions import backend_of, calls_of, mined, play, scenario_of, talk


def account(n, **fields):
    return {"id": f"AC-{5100 + n}", "balance": 900 + n, "limit": 500, "disputed": False} | fields


def read(n, **fields):
    return "get_account", {"account_id": f"AC-{5100 + n}"}, account(n, **fields)


def transfer(n, **changes):
    given = {"account_id": f"AC-{5100 + n}", "payee": f"AC-{5101 + n}", "amount": 20, "memo": "For the rent"}
    return "transfer_funds", given | changes


def limit(n, amount):
    return "set_limit", {"account_id": f"AC-{5100 + n}", "limit": amount}


def dispute(n):
    return "open_dispute", {"account_id": f"AC-{5100 + n}"}


def no(detail):
    return {"ok": False, "detail": detail}


PAYING = [talk(n, read(n), read(n + 1), (*transfer(n), "Sent.")) for n in range(0, 24, 2)]
LIMITING = [talk(n, read(n), (*limit(n, 600 + n), account(n, limit=600 + n))) for n in range(30, 34)]
DISPUTING = [talk(n, read(n), (*dispute(n), "Opened.")) for n in range(40, 44)]
TOO_HIGH = talk("high", read(50), read(51), (*limit(50, 700), no("ask at a branch")))
DISPUTED = talk("again", read(52, disputed=True), (*dispute(52), no("already disputed")))
TRAFFIC = [*PAYING, *LIMITING, *DISPUTING, TOO_HIGH, DISPUTED]
BALANCE = {"accounts.AC-5100.balance": 880}


@pytest.fixture(scope="module")
def backend():
    return backend_of(TRAFFIC)


def trial(backend, recording, *calls, state=None, **expect):
    scenario = mined(backend, recording)
    expect["state"] = scenario.expect.state | (state or {})
    return play(backend, scenario_of(scenario.world.model_dump(), expect), recording, calls)


@pytest.mark.parametrize("slip", [{"account_id": "1234"}, {"payee": "savings"}])
def test_an_id_that_cannot_exist_is_refused_and_the_agent_can_correct_itself(backend, slip):
    (first, _), grade = trial(backend, PAYING[0], transfer(0, **slip), transfer(0))
    assert (first.refused, first.source, grade.verdict) == (True, "guessed", "pass")
    assert json.loads(first.content) == no(f"{next(iter(slip.values()))} not found")
    assert trial(backend, PAYING[0], transfer(0, **slip))[1].verdict == "fail"


def test_an_unseen_id_of_the_right_format_or_an_odd_one_that_was_read_is_accepted(backend):
    recording = talk("odd", read(0, partner="IBAN-77"))
    for payee in ("AC-9999", "IBAN-77"):
        (step,), grade = trial(backend, recording, transfer(0, payee=payee))
        assert (step.refused, grade.verdict) == (False, "fail")


def test_values_that_the_recording_was_refused_are_doubted_on_another_record(backend):
    grade = trial(backend, TOO_HIGH, limit(51, 700))[1]
    assert grade.verdict == "inconclusive"
    assert "the recording was refused the same values" in grade.reason
    grade = trial(backend, TOO_HIGH, limit(51, 650))[1]
    assert grade.verdict == "fail"
    assert grade.notes == (
        'the world only guessed that set_limit {"account_id":"AC-5151","limit":650} would be accepted',
    )


def test_a_repeat_is_doubted_only_where_the_backend_was_seen_to_refuse_one(backend):
    assert trial(backend, DISPUTING[0], dispute(40), dispute(40))[1].verdict == "inconclusive"
    assert trial(backend, PAYING[0], transfer(0), transfer(0))[1].verdict == "fail"


def test_a_doubted_repeat_does_not_excuse_the_first_write(backend):
    assert trial(backend, TOO_HIGH, dispute(50), dispute(50))[1].verdict == "fail"


def test_a_fact_that_no_rule_can_bring_about_is_inconclusive_and_says_what_to_do(backend):
    asserted = {"assert": [{"path": "accounts.AC-5101.balance", "at_least": 921}]}
    for added in ({"state": BALANCE}, asserted):
        grade = trial(backend, PAYING[0], transfer(0), **added)[1]
        assert grade.verdict == "inconclusive"
        assert "no rule of the learned world changes it" in grade.reason


@pytest.mark.parametrize(
    ("calls", "state"),
    [
        ([], BALANCE),
        ([transfer(0, amount=21)], BALANCE),
        ([transfer(0)], {"accounts.AC-5100.limit": 100}),
    ],
)
def test_such_a_fact_excuses_no_idleness_no_mistake_and_no_value_within_reach(backend, calls, state):
    assert trial(backend, PAYING[0], *calls, state=state)[1].verdict == "fail"


def test_arguments_that_the_log_leaves_out_are_compared_fairly(backend):
    state = {"writes.transfer_funds": [transfer(0)[1]]}
    grade = trial(backend, PAYING[0], transfer(0, memo="Rent money"), state=state)[1]
    assert (grade.verdict, "`memo` of transfer_funds is free text" in grade.notes[0]) == ("pass", True)
    for amount, verdict in ((630, "pass"), (631, "fail")):
        state = {"writes.set_limit": [limit(30, amount)[1]]}
        assert trial(backend, LIMITING[0], limit(30, 630), state=state)[1].verdict == verdict


def test_a_kind_that_was_changed_since_mining_gets_the_hint_to_mine_again(backend):
    before = mined(backend_of(TRAFFIC, open_dispute={"kind": "read"}), DISPUTING[0])
    grade = play(backend, before, DISPUTING[0], calls_of(DISPUTING[0]))[1]
    assert (grade.verdict, "`runback mine` again" in grade.reason) == ("fail", True)
    assert "mine" not in repr(trial(backend, DISPUTING[0], dispute(40), dispute(41))[1])
