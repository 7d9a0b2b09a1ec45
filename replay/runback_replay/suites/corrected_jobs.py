"""The job of a corrected failure. Mining named it for what went wrong, and it now tests what is right."""

from collections.abc import Callable, Iterator

from runback_proxy.jsontext import Json
from runback_proxy.traffic import Conversation
from runback_replay.basics import paths
from runback_replay.basics.values import Place, same
from runback_replay.grading.diff import ABSENT, overlap
from runback_replay.specs.expectation import LOG, Expectation
from runback_replay.specs.job_names import NOTHING_CHANGED, job_name, words_of
from runback_replay.specs.scenario import Scenario
from runback_replay.worlds.learned.backend import LearnedBackend
from runback_replay.worlds.learned.rules import Rules, ToolRules

HAND_OFF, _, LOOK_UP, TALK = NOTHING_CHANGED


def corrected_job(
    scenario: Scenario, backend: LearnedBackend, recording: Callable[[], Conversation | None]
) -> str | None:
    """The scenario's own, unless it is a failure whose `expect` now calls for other writes."""
    rules, job, expect = backend.rules, scenario.job, scenario.expect
    if scenario.source.outcome != "failure" or job is None:
        return job
    writes = writes_expected(scenario, rules)
    if writes is None or job_name(writes) == job or (recorded := recording()) is None:
        return job
    as_mined = scenario.model_copy(update={"expect": backend.mine(recorded)[1]})
    is_as_recorded = writes == writes_expected(as_mined, rules)
    if writes:
        return job if is_as_recorded else job_name(writes)
    if is_as_recorded and not scenario.source.reviewed:
        return job
    if expect.handoff == "required":
        return HAND_OFF
    if job in NOTHING_CHANGED and (job, expect.handoff) != (HAND_OFF, "forbidden"):
        return job
    return LOOK_UP if any(rules.kind(action.call.name) == "read" for action in recorded.actions) else TALK


def writes_expected(scenario: Scenario, rules: Rules) -> set[str] | None:
    """The fewest writes that bring about what is expected. None if no write is known to make any of it."""
    expect = scenario.expect
    changes = dict(_changes(expect))
    tools = {name: tool for name, tool in rules.tools.items() if tool.kind == "write"}
    made = {
        name: {place for place, value in changes.items() if makes(name, tool, place, value, scenario)}
        for name, tool in tools.items()
    }
    named = {pattern.tool for pattern in expect.require} | {
        str(p[1]) for p in changes if p[0] == LOG and p[1:]
    }
    found = named & tools.keys()
    own = (scenario.job or "").split(" + ")
    left = changes.keys() - {place for name in found for place in made[name]}

    def fit(name: str) -> tuple[bool, int, int, bool]:
        unmet = [
            is_constant
            for effect, is_constant in _effects(tools[name])
            if not any(overlap(effect, place) for place in made[name])
        ]
        # A tool that would also leave a mark, such as a status, which is not expected, is the last resort.
        return not any(unmet), len(made[name] & left), -len(unmet), words_of(name) in own

    while able := sorted(name for name in tools if made[name] & left):
        found.add(best := max(able, key=fit))
        left -= made[best]
    if changes and not found:
        return None
    # A note names a job only where nothing else is done.
    return {name for name in found if not tools[name].optional} or found


def _changes(expect: Expectation) -> Iterator[tuple[Place, Json]]:
    yield from ((paths.parse(path), value) for path, value in expect.state.items())
    for test in expect.assertions:
        if "equals" in test.tests:
            yield paths.parse(test.path), test.equals


def _effects(tool: ToolRules) -> Iterator[tuple[Place, bool]]:
    """Each place that the tool writes, and whether it always writes the same there."""
    for effect in (tool, *tool.also):
        for path, value in (effect.sets | effect.appends).items():
            yield (effect.collection or "", "*", *paths.parse(path)), path in effect.sets and is_fixed(value)


def is_fixed(value: Json) -> bool:
    return not isinstance(value, (dict, list)) and "${" not in str(value)


def makes(name: str, tool: ToolRules, place: Place, value: Json, scenario: Scenario) -> bool:
    if place[0] == LOG:
        return place[1:2] == (name,)
    before = paths.get(scenario.world.state, place, ABSENT)
    if same(before, value):
        return False
    if len(place) == 2 and place[0] == tool.collection:
        if value in (ABSENT, None):
            return tool.deletes
        if before in (ABSENT, None) and tool.creates is not None:
            return True
    for effect in (tool, *tool.also):
        for path, written in (effect.sets | effect.appends).items():
            where = (effect.collection or "", "*", *paths.parse(path))
            if overlap(where, place):
                there = paths.get(value, where[len(place) :], ABSENT)
                if path in effect.appends or not is_fixed(written):
                    if there != ABSENT or value == ABSENT:
                        return True
                elif same(there, written):
                    return True
    return False
