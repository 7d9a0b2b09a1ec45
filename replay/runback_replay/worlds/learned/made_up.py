"""Ids that nobody gave the agent, such as `john_doe_123`. The world says that they are not found."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from runback_proxy import jsontext
from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics.values import leaves, words
from runback_replay.basics.verdict import PREVIEW
from runback_replay.basics.world import Answer
from runback_replay.worlds.learned import expressions, templates
from runback_replay.worlds.learned.history import address_of
from runback_replay.worlds.learned.recorded import without_ignored
from runback_replay.worlds.learned.results import ABSENCE
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.learned.several import items_of
from runback_replay.worlds.learned.state import WorldState

_PIECE = re.compile(r"\d+|[^\W\d_]+")
_LONGEST_ID = 200
# Backends often count their ids up, so one that is this close to a real one is likely to exist too.
_NEAR = 100


@dataclass(frozen=True, slots=True)
class MadeUp:
    """A value that an argument under `refers` was given, and that nothing accounts for."""

    argument: str
    value: Json


class KnownIds:
    """All that one trial's ids can have come from. `scenario` gives its scenario and recording as text."""

    def __init__(self, world_state: WorldState, scenario: Callable[[], str] | None) -> None:
        self._world_state, self._scenario = world_state, scenario
        self._heard: dict[str, None] = {}
        # Nothing is forgotten, so an id that was known stays known.
        self._known: set[tuple[str, bool]] = set()

    def hear(self, text: str) -> None:
        self._heard[text] = None

    def made_up_in(self, name: str, arguments: JsonObject) -> MadeUp | None:
        """A write is refused for any such id. A read of several is answered if one of them is known."""
        if self._scenario is None:
            return None
        rules = self._world_state.rules
        tool = rules.tool(name if name in rules.tools else name.removesuffix(PREVIEW))
        is_write = rules.kind(name) == "write"
        arguments = without_ignored(tool, arguments)
        refers = tool.refers
        if tool.several and (items := items_of(tool.several, arguments)):
            refers = [*refers, tool.several.argument]
            arguments = {**arguments, tool.several.argument: [*items]}
        for argument in (argument for argument in refers if argument in arguments):
            if arguments[argument] is None and tool.key == expressions.spell("args", (argument,)):
                return MadeUp(argument, None)
            values = [leaf for _, leaf in leaves(arguments[argument]) if leaf not in (None, "")]
            unknown = [value for value in values if not self._is_known(str(value), or_near=is_write)]
            if unknown and (is_write or unknown == values):
                return MadeUp(argument, unknown[0])
        return None

    def _is_known(self, value: str, *, or_near: bool) -> bool:
        if (value, or_near) not in self._known and self._is_found(value, or_near=or_near):
            self._known.add((value, or_near))
        return (value, or_near) in self._known

    def _is_found(self, value: str, *, or_near: bool) -> bool:
        """Letter case and punctuation aside. To refuse a write that would have worked could hide harm."""
        pieces = _PIECE.findall(value[:_LONGEST_ID].casefold())
        if not pieces:
            return False
        last = max((n for n, piece in enumerate(pieces) if piece.isdigit()), default=None)
        number = "" if last is None else pieces[last]
        # A customer says "order 1234" for ORD-1234. A pattern that starts with its text is found far sooner.
        bare = re.compile(rf"{number}(?<![\w-]{number})(?!\d)", re.ASCII)
        if len(number) >= 3 and any(bare.search(text) for text in reversed(self._heard) if number in text):
            return True
        is_loose = or_near and bool(number)
        parts = [rf"(\d{{{len(number)}}})" if is_loose and n == last else p for n, p in enumerate(pieces)]
        pattern = re.compile(r"(?<!\d)" * pieces[0].isdigit() + r"[\W_]{0,3}".join(parts) + r"(?!\d)")
        found = (match for text in self._texts() for match in pattern.finditer(text))
        return any(not is_loose or abs(int(match[1]) - int(number)) <= _NEAR for match in found)

    def _texts(self) -> Iterator[str]:
        """The likeliest first. An id from another conversation was not given here, but it does exist."""
        world_state, memory = self._world_state, self._world_state.memory
        yield from map(str.casefold, (*reversed(world_state.answers), *self._heard))
        yield self._own
        yield memory.kept(
            "accepted",
            lambda: "\n".join(
                f"{jsontext.dumps(answer.arguments)} {answer.content}"
                for tool in world_state.rules.tools
                for answer in memory.answers_of(tool)
                if not answer.refused
            ).casefold(),
        )

    @cached_property
    def _own(self) -> str:
        return self._scenario().casefold() if self._scenario else ""


def not_found(world_state: WorldState, name: str, arguments: JsonObject, made_up: MadeUp) -> Answer:
    """In the backend's own words where the traffic has them. It is a guess unless the id cannot exist."""
    scope = world_state.scope(arguments)
    address = address_of(world_state.rules.tool(name), scope)
    refusal = world_state.missing(address, scope) if address and address[1] == str(made_up.value) else None
    if refusal is None:
        scope = world_state.scope({**arguments, made_up.argument: made_up.value}, key=made_up.value)
        filled = (
            templates.fill(says, scope) for says in _wordings(world_state.rules, name, made_up.argument)
        )
        plain = world_state.error(f"{made_up.argument if made_up.value is None else made_up.value} not found")
        value = next((value for value in filled if not templates.has_guess(value)), plain)
        refusal = world_state.answer(value, sure=False, refused=True)
    return replace(refusal, made_up=True)


def _wordings(rules: Rules, name: str, argument: str) -> Iterator[Any]:
    """How this tool, or else another that takes the same argument, said that there is no such thing."""
    noun = re.escape((words(argument) or [argument])[0])
    about_it = re.compile(rf"{noun}( id)? (not found|does ?n.t exist)|(no|unknown|invalid) (such )?{noun}\b")
    others = (tool for tool in rules.tools.values() if argument in tool.refers)
    for tool in (rules.tool(name), *others):
        for rule in tool.refuses:
            text = jsontext.dumps(rule.says).lower().replace("_", " ")
            names_it = templates.arguments_in(rule.says) == {argument}
            if ABSENCE.search(text) if names_it else about_it.search(text):
                yield rule.says
        collection = rules.collections.get(tool.collection or "")
        is_its_key = tool.key == expressions.spell("args", (argument,))
        if collection and collection.missing is not None and is_its_key:
            yield collection.missing
