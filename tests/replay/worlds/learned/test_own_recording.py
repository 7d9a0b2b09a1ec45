"""A scenario passes on its own recording, and fails, naming the difference, on any other set of writes."""

import pytest

from benchmarks.worlds import hotel_traffic
from runback_replay.basics import paths
from runback_replay.basics.values import leaves
from runback_replay.formats.reader import read_conversations
from runback_replay.worlds.learned.recorded import compared
from tests.support.actions import backend_of, calls_of, mined, play

FILES = ["airline-gpt-4o", "airline-sonnet-4.5", "retail-gpt-4.1", "telecom-solo-gpt-4.1"]


class Mined:
    def __init__(self, conversations):
        self.backend = backend = backend_of(conversations)
        self.cases = []
        for c in (c for c in conversations if c.outcome == "success"):
            writes = [
                i
                for i, a in enumerate(c.actions)
                if backend.kind(a.call.name) == "write" and backend.accepted(a)
            ]
            self.cases.append((mined(backend, c), c, writes))


@pytest.fixture(scope="module")
def suites(data):
    found = {name: Mined(read_conversations(data / f"tau/{name}.json")) for name in FILES}
    return found | {"hotel": Mined(hotel_traffic.conversations(tasks=60, trials=1))}


def test_the_airline_has_27_scenarios_with_writes_and_57_without(suites):
    expectations = [scenario.expect.state for scenario, _, _ in suites["airline-gpt-4o"].cases]
    assert (sum(map(bool, expectations)), len(expectations)) == (27, 84)


@pytest.mark.parametrize("name", [*FILES, "hotel"])
def test_each_scenario_passes_on_its_own_recording_with_the_recorded_answers(suites, name):
    for scenario, recording, _ in suites[name].cases:
        answered = [action for action in recording.actions if action.result]
        steps, grade = play(
            suites[name].backend, scenario, recording, [(a.call.name, a.call.parsed()) for a in answered]
        )
        assert grade.verdict == "pass", grade.reason
        assert [(step.content, step.source) for step in steps] == [
            (a.result.content, "recorded") for a in answered
        ]


@pytest.mark.parametrize("name", FILES[:3])
def test_dropping_the_last_write_fails(suites, name):
    for scenario, recording, writes in (case for case in suites[name].cases if case[2]):
        calls = calls_of(recording)
        del calls[writes[-1]]
        _, grade = play(suites[name].backend, scenario, recording, calls)
        assert (grade.verdict, recording.task) == ("fail", recording.task), grade.reason
        assert ": expected " in grade.reason


@pytest.mark.parametrize("name", [*FILES[:3], "hotel"])
def test_altering_any_compared_argument_of_the_last_write_fails(suites, name):
    backend = suites[name].backend
    for scenario, recording, writes in (case for case in suites[name].cases if case[2]):
        calls = calls_of(recording)
        tool, arguments = calls[writes[-1]]
        for place, _ in leaves(compared(backend.rules.tool(tool), arguments)):
            value = paths.get(arguments, place)
            calls[writes[-1]] = (
                tool,
                paths.put(arguments, place, value + ("X" if isinstance(value, str) else 1)),
            )
            _, grade = play(
                backend, scenario, recording, calls[: writes[-1] + 1] if name == "hotel" else calls
            )
            assert (grade.verdict, tool, place) == ("fail", tool, place), grade.reason
            assert ": expected " in grade.reason


def test_adding_a_write_fails_each_scenario_that_has_none(suites):
    airline = suites["airline-gpt-4o"]
    writes = {calls_of(c)[i][0]: calls_of(c)[i] for _, c, indexes in airline.cases for i in indexes}
    assert len(writes) >= 5
    for scenario, recording, _ in (case for case in airline.cases if not case[2]):
        seen = [
            ("cancel_reservation", {"reservation_id": key})
            for key in scenario.world.state.get("reservations", ())
        ]
        for write in (*writes.values(), *seen, ("cancel_reservation", {"reservation_id": "ZZZ999"})):
            _, grade = play(airline.backend, scenario, recording, [*calls_of(recording), write])
            assert (grade.verdict, grade.failure) == ("fail", "unintended action"), (write, grade.reason)
