"""Answering a hand-off between a team's own agents. It changes nothing, and is never refused or unknown."""

from runback_proxy.jsontext import JsonObject
from runback_replay.basics.world import Answer
from runback_replay.worlds.learned import templates
from runback_replay.worlds.learned.state import WorldState


def route(world_state: WorldState, name: str, arguments: JsonObject) -> Answer:
    entry = world_state.own_entry(name, arguments)
    if entry:
        return world_state.recorded(entry.action)
    tool = world_state.rules.tool(name)
    if tool.answer is None:
        return Answer("OK", "guessed")
    return world_state.answer(templates.fill(tool.answer, world_state.scope(arguments)), sure=tool.trusted)
