"""Calls that mean the same as a recorded one, and so must get its answer and have its effect."""

import re
from typing import Any

from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics.values import same
from runback_replay.basics.verdict import PREVIEW
from runback_replay.grading.arguments import applies, is_blank, stands_for
from runback_replay.specs.expectation import Expectation
from runback_replay.worlds.learned.recorded import compared, without_ignored
from runback_replay.worlds.learned.rules import ToolRules
from runback_replay.worlds.learned.similar import respelled
from runback_replay.worlds.learned.state import WorldState


def as_recorded(world_state: WorldState, expect: Expectation, name: str, arguments: JsonObject) -> JsonObject:
    """The arguments, with defaults spelled as in the expected write that this call stands for.

    A refund of the whole amount then leaves the same state whether or not it names the amount. A read takes
    a recorded call's `ignored` arguments, or goes without them.
    """
    base = name.removesuffix(PREVIEW)
    tool = world_state.rules.tool(base)
    if world_state.own_entries(name, arguments) or not (tool.kind == "write" or tool.ignored):
        return arguments
    if tool.kind != "write":
        plain = without_ignored(tool, arguments)
        return respelled(world_state, name, plain, any_case=False) or plain
    own = (entry.action for entry in world_state.like_entries(name, arguments))
    calls = [(action.arguments, expect.arguments) for action in sorted(own, key=lambda a: a.refused)]
    calls += [
        (w.arguments, way.arguments) for way in expect.alternatives for w in way.writes if w.tool == name
    ]
    given = compared(tool, arguments)
    for recorded, rules in calls:
        if stands_for(rules, base, compared(tool, recorded), given):
            fitting = [rule for rule in rules if applies(rule, base, recorded)]
            names = {*tool.defaults, *(name for rule in fitting for name in rule.defaults)}
            names |= {n for n in (*recorded, *arguments) if recorded.get(n) is None is arguments.get(n)}
            names -= {*tool.free_text, *(name for rule in fitting for name in (*rule.free, *rule.choices))}
            kept = {key: value for key, value in arguments.items() if key not in names}
            return kept | {key: value for key, value in recorded.items() if key in names}
    return arguments


def with_own_arguments(result: Any, tool: ToolRules, recorded: JsonObject, given: JsonObject) -> Any:
    """A recorded write's result, with the trial's arguments where it repeats the recorded ones."""
    for name, old in recorded.items():
        new = given.get(name, tool.defaults.get(name))
        if not is_blank(old) and not same(old, new):
            result = _replaced(result, name, old, new, "")
    # An argument that the recording left out shows under its own name, if at all.
    added = {name: new for name, new in given.items() if is_blank(recorded.get(name)) and not is_blank(new)}
    return result | {n: added[n] for n in added if n in result} if isinstance(result, dict) else result


def _replaced(value: Any, name: str, old: Json, new: Json, field: str) -> Any:
    # A word or a number may be in another field by chance.
    is_telling = isinstance(old, str) and " " in old.strip()
    if same(value, old) and (field == name or is_telling):
        return new
    if isinstance(value, dict):
        return {key: _replaced(item, name, old, new, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_replaced(item, name, old, new, field) for item in value]
    if isinstance(value, str) and isinstance(old, str) and (is_telling or not field):
        return re.sub(rf"(?<!\w){re.escape(old)}(?!\w)", lambda _: str(new or ""), value)
    return value
