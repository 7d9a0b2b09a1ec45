import pytest

from runback_replay.worlds.learned.supplied import Supplied, SuppliedAnswer
from tests.support.actions import backend_of, mined, play, talk

CLOSE = "close_account", {"account_id": "AC101"}
USAGE = "get_usage", {"account_id": "AC101"}
CLOSED = 'close_account {"account_id":"AC101"}'


def closing(number):
    account = {"account_id": f"AC{number}", "status": "open"}
    key = {"account_id": f"AC{number}"}
    return talk(number, ("get_account", key, account), ("close_account", key, account | {"status": "closed"}))


@pytest.fixture(scope="module")
def answer():
    traffic = [closing(number) for number in range(101, 105)]
    backend = backend_of(traffic)

    def answer(calls, *entries):
        fields = ({"tool": USAGE[0], "arguments": USAGE[1]} | entry for entry in entries)
        backend.supplied = Supplied(SuppliedAnswer(**each) for each in fields)
        step = play(backend, mined(backend, traffic[0]), traffic[0], calls)[0][-1]
        return step.content, step.source

    return answer


def test_an_answer_holds_only_in_its_scenarios_and_theirs_comes_first(answer):
    assert answer([USAGE], {"result": "3 GB", "scenarios": ["other"]})[1] == "unknown"
    assert answer([USAGE], {"result": "4 GB", "scenarios": ["s"]}, {"result": "3 GB"}) == ("4 GB", "supplied")


def test_a_write_makes_an_answer_a_guess_unless_it_was_given_for_after_that_write(answer):
    before, after = {"result": "3 GB"}, {"result": "0 GB", "after": [CLOSED]}
    assert answer([CLOSE, USAGE], before) == ("3 GB", "guessed")
    assert answer([CLOSE, USAGE], before, after) == ("0 GB", "supplied")
    assert answer([USAGE], before, after) == ("3 GB", "supplied")
    assert answer([USAGE], after)[1] == "unknown"


def test_what_was_recorded_is_never_overridden(answer):
    asked = {"tool": "get_account", "result": "gone"}
    assert answer([("get_account", USAGE[1])], asked)[1] == "recorded"
