"""Slips in a corrected failure that would fail a right agent.

A recorded success shows such a slip by no longer passing. A failure's recording fails whatever is expected.
"""

from collections.abc import Callable, Iterator
from difflib import get_close_matches

from runback_proxy import jsontext
from runback_proxy.jsontext import Json
from runback_proxy.traffic import Conversation
from runback_replay.basics import paths
from runback_replay.basics.values import Place, same
from runback_replay.basics.wording import listed
from runback_replay.grading.diff import ABSENT, describe, overlap
from runback_replay.grading.generated import mentions
from runback_replay.specs.scenario import Scenario
from runback_replay.suites.corrected_jobs import is_fixed, makes
from runback_replay.worlds.learned.backend import LearnedBackend
from runback_replay.worlds.learned.rules import Rules

_NEARLY_THE_SAME = 0.75


def slips_of(
    scenario: Scenario, backend: LearnedBackend, recording: Callable[[], Conversation | None]
) -> Iterator[tuple[Place, str]]:
    """The keys under `expect` of each change that no right agent is likely to make, and what to say of it."""
    if scenario.source.outcome != "failure":
        return
    for path, value in scenario.expect.state.items():
        place = paths.parse(path)
        cause = (
            _forbidden(scenario, backend.rules, place, value)
            or _unwritten(scenario, backend.rules, place, value)
            or _other_record(scenario, backend, place, recording)
        )
        # What mining expects did happen, whatever the rules make of it.
        if cause and not _was_recorded(path, value, backend, recording()):
            yield ("state", path), cause


def _was_recorded(path: str, value: Json, backend: LearnedBackend, recorded: Conversation | None) -> bool:
    mined = backend.mine(recorded)[1].state if recorded else {}
    return path in mined and same(mined[path], value)


def _forbidden(scenario: Scenario, rules: Rules, place: Place, value: Json) -> str | None:
    able = [name for name, tool in rules.tools.items() if makes(name, tool, place, value, scenario)]
    if able and set(able) <= {each.tool for each in scenario.expect.forbid if not each.arguments}:
        return f"this takes {listed(able)}, which `forbid` rules out."
    return None


def _unwritten(scenario: Scenario, rules: Rules, place: Place, value: Json) -> str | None:
    """Only of a field that every write sets to a constant, such as a status."""
    before = paths.get(scenario.world.state, place, ABSENT)
    if not is_fixed(value) or ABSENT in (before, value) or same(before, value):
        return None
    known: list[Json] = []
    for effect in (effect for tool in rules.tools.values() for effect in (tool, *tool.also)):
        for path, written in (effect.sets | effect.appends).items():
            if overlap(where := (effect.collection or "", "*", *paths.parse(path)), place):
                if len(where) != len(place) or path in effect.appends or not is_fixed(written):
                    return None
                known.append(written)
    if not known or any(same(each, value) for each in known):
        return None
    others = listed(sorted(set(map(describe, known))))
    return f"no write in tools.yaml sets this to {describe(value)}, only to {others}."


def _other_record(
    scenario: Scenario, backend: LearnedBackend, place: Place, recording: Callable[[], Conversation | None]
) -> str | None:
    """A mistyped id may be another customer's, which the learned world knows too."""
    own = scenario.world.state.get(name := str(place[0]))
    if len(place) < 2 or not isinstance(own, dict) or (key := str(place[1])) in own:
        return None
    near = get_close_matches(key, list(own), 1, _NEARLY_THE_SAME)
    if not near or (name, key) not in backend.memory.records:
        return None
    recorded = recording()
    said = [jsontext.dumps([scenario.customer.model_dump(), scenario.context, scenario.world.state])]
    for action in recorded.actions if recorded else ():
        said += [action.call.arguments, action.result.content if action.result else ""]
    if mentions("\n".join(said), key):
        return None
    meant = paths.spell((name, near[0], *place[2:]))
    return f"{key} is known only from another conversation. Did you mean {meant}? If not, add it to `world`."
