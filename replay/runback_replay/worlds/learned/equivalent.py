"""Calls that mean the same as a recorded one, and so must get its answer and have its effect."""

import re
from collections.abc import Sequence
from typing import Any

from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics.values import same
from runback_replay.basics.verdict import PREVIEW
from runback_replay.grading.arguments import applies, is_blank, stands_for
from runback_replay.specs.expectation import ArgumentRule
from runback_replay.worlds.learned.recorded import call_key, compared
from runback_replay.worlds.learned.rules import ToolRules
from runback_replay.worlds.learned.state import WorldState


def as_recorded(
    world_state: WorldState, rules: Sequence[ArgumentRule], name: str, arguments: JsonObject
) -> JsonObject:
    """The arguments, with defaults spelled as in the recorded call that this one stands for.

    A read also takes that call's `ignored` arguments.
    """
    if call_key(name, arguments) in world_state.history.by_call:
        return arguments
    tool, base = world_state.rules.tool(name), name.removesuffix(PREVIEW)
    own = sorted(
        (e.action for e in world_state.history.entries if e.action.tool == name), key=lambda a: a.refused
    )
    if tool.kind != "write" and name == base:
        if not tool.ignored or (world_state.memory.answer(call_key(name, arguments)) and not own):
            return arguments
        # What a read is asked in free text decides its answer.
        tool = tool.model_copy(update={"free_text": []})
        wanted = compared(tool, arguments)
        calls = (action.arguments for action in (*own, *world_state.memory.examples(name, None)))
        return next((call for call in calls if same(compared(tool, call), wanted)), arguments)
    tool = world_state.rules.tool(base)
    given = compared(tool, arguments)
    for recorded in (action.arguments for action in own):
        if stands_for(rules, base, compared(tool, recorded), given):
            names = {*tool.defaults, *(n for r in rules if applies(r, base, recorded) for n in r.defaults)}
            names |= {n for n in (*recorded, *arguments) if recorded.get(n) is None is arguments.get(n)}
            names -= {*tool.free_text, *(n for r in rules if r.tool == base for n in (*r.free, *r.choices))}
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
