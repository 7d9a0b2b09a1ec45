"""Answering a hand-off between a team's own agents. It changes nothing, and is never refused or unknown."""

import re
from typing import Any

from runback_proxy.jsontext import JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import leaves, words
from runback_replay.basics.world import Answer
from runback_replay.worlds.learned import templates
from runback_replay.worlds.learned.state import WorldState


def route(world_state: WorldState, name: str, arguments: JsonObject) -> Answer:
    entry = world_state.own_entry(name, arguments)
    if entry:
        return world_state.recorded(entry.action)
    tool, scope = world_state.rules.tool(name), world_state.scope(arguments)
    if tool.answer is not None:
        return world_state.answer(templates.fill(tool.answer, scope), sure=tool.trusted)
    # A framework words all of its routes alike, so one that nobody took is answered like another.
    for other, rules in world_state.rules.tools.items():
        if rules.kind == "routing" and rules.answer is not None:
            value = _redirected(templates.shown(templates.fill(rules.answer, scope)), other, name)
            if value is not None:
                return world_state.answer(value, sure=False)
    return Answer("OK", "guessed")


def target_of(name: str) -> list[str]:
    """The words after "to" in a route's name: `billing agent` in `transfer_to_billing_agent`."""
    parts = words(name)
    return parts[parts.index("to") + 1 :] if "to" in parts else []


def _redirected(value: Any, old: str, new: str) -> Any:
    """One route's result, with the agent that it names replaced by another's. None if it names none."""
    source, target = target_of(old), target_of(new)
    if not source or not target:
        return None
    named = re.compile(r"(?<![a-z])" + r"[ _-]?".join(map(re.escape, source)) + r"(?![a-z])", re.IGNORECASE)

    def spelled(match: re.Match[str]) -> str:
        gap = re.search(r"[ _-]", match[0])
        between = gap[0] if gap else "" if len(source) > 1 else " " if match[0][0].isupper() else "_"
        return between.join(word.title() if match[0][0].isupper() else word for word in target)

    found = [(place, leaf) for place, leaf in leaves(value) if isinstance(leaf, str) and named.search(leaf)]
    for place, leaf in found:
        value = paths.put(value, place, named.sub(spelled, leaf))
    return value if found else None
