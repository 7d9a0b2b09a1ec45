"""A read that nobody recorded, answered from a recorded call that differs in nothing that matters."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

from runback_proxy import jsontext
from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import field_name, leaves, same
from runback_replay.basics.world import Answer
from runback_replay.worlds.learned.recorded import Recorded, ids_in, without_ignored
from runback_replay.worlds.learned.search.filters import folded
from runback_replay.worlds.learned.state import WorldState

_MOST_ARGUMENTS = 6
_MOST_CALLS = 200
_OPTION = re.compile(r"[^\W\d]{1,30}")


def _plain(arguments: JsonObject, defaults: Mapping[str, Json]) -> dict[str, Json]:
    return {name: v for name, v in arguments.items() if v is not None and not same(v, defaults.get(name))}


def respelled(
    world_state: WorldState, name: str, arguments: JsonObject, *, any_case: bool
) -> JsonObject | None:
    """The arguments of a recorded call that differs only by nulls, defaults and what is `ignored`."""
    tool, memory = world_state.rules.tool(name), world_state.memory

    def spelled(given: JsonObject) -> str:
        plain = _plain(without_ignored(tool, given), tool.defaults)
        return jsontext.canonical({k: folded(v) for k, v in plain.items()} if any_case else plain)

    def index(calls: Iterable[JsonObject]) -> dict[str, JsonObject]:
        return {spelled(given): given for given in calls}

    history = world_state.history
    own = history.kept(
        ("spellings", name, any_case),
        lambda: index(e.action.arguments for e in history.by_tool.get(name, ())),
    )
    shared = memory.kept(
        ("spellings", name, any_case), lambda: index(a.arguments for a in memory.answers_of(name))
    )
    found = own.get(spelled(arguments), shared.get(spelled(arguments)))
    return None if found is None or jsontext.canonical(found) == jsontext.canonical(arguments) else found


def from_other_options(world_state: WorldState, name: str, arguments: JsonObject) -> Answer | None:
    """The answer that several calls got whatever their options, such as a policy for any class of ticket.

    Those calls agree with this one on the other arguments, and each option in which it differs was seen to
    make no difference among them, beyond being repeated in the result.
    """
    tool, memory = world_state.rules.tool(name), world_state.memory
    asked = _plain(arguments, tool.defaults)
    options = [key for key, value in asked.items() if _is_option(key, value)]
    if not options or len(options) > _MOST_ARGUMENTS:
        return None
    own = [e.action for e in world_state.history.by_tool.get(name, ()) if e.pristine]
    shared = memory.kept(
        ("options", name), lambda: _by_subject(a.action for a in memory.answers_of(name) if memory.is_sure(a))
    )
    subject = _subject(arguments)
    calls = [*_by_subject(own).get(subject, ()), *shared.get(subject, ())[:_MOST_CALLS]]
    for length in reversed(range(len(options))):
        for kept in combinations(options, length):
            alike = [call for call in calls if all(same(call.arguments.get(k), asked[k]) for k in kept)]
            value = _common_value(alike, {**tool.defaults, **asked}, set(options) - set(kept))
            if value is not None and not world_state.disturbances(arguments, alike[0].content):
                return world_state.answer(value, sure=False)
    return None


def _is_option(name: str, value: Json) -> bool:
    """A flag or a single word. An id, a date or an amount is what the call is about."""
    word = isinstance(value, str) and _OPTION.fullmatch(value) is not None and value.islower()
    return (word or isinstance(value, bool)) and not ids_in({name: value})


def _subject(arguments: JsonObject) -> str:
    return jsontext.canonical({k: v for k, v in arguments.items() if v is not None and not _is_option(k, v)})


def _by_subject(calls: Iterable[Recorded]) -> dict[str, list[Recorded]]:
    found: dict[str, list[Recorded]] = {}
    for call in calls:
        if not call.refused:
            found.setdefault(_subject(call.arguments), []).append(call)
    return found


def _common_value(calls: Sequence[Recorded], asked: JsonObject, free: set[str]) -> Json:
    if not all(len({folded(call.arguments.get(name)) for call in calls}) > 1 for name in free):
        return None
    values: list[Json] = []
    for call in calls:
        value: Any = call.value
        for place, leaf in leaves(call.value):
            for name in free:
                if name in field_name(place) and same(leaf, call.arguments.get(name)):
                    value = paths.put(value, place, asked[name])
        values.append(value)
        # Where every call finds nothing, no argument has been seen to be idle.
        if not value or not same(values[0], value):
            return None
    return values[0]
