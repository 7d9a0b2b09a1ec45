"""Answering a read of several items from what other reads showed of each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from runback_proxy import jsontext
from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import leaves, same
from runback_replay.basics.world import Answer
from runback_replay.grading.generated import mentions
from runback_replay.worlds.learned.memory import Shared
from runback_replay.worlds.learned.read_rules import Several
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.rules import ToolRules
from runback_replay.worlds.learned.state import WorldState

_MOST_ORDERS = 200


@dataclass(frozen=True, slots=True)
class _Part:
    """What a read gave for one item. Without `exists`, it left the item out."""

    value: Any
    exists: bool
    sure: bool


def items_of(rule: Several, arguments: JsonObject) -> list[str] | None:
    """The distinct items that a call asks for. None where the argument is not as the tool takes it."""
    given = arguments.get(rule.argument)
    if rule.separator and isinstance(given, str):
        given = [item.strip() for item in given.split(rule.separator)]
    if not isinstance(given, list) or not all(type(item) in (str, int) for item in given):
        return None
    return list(dict.fromkeys(map(str, given)))


def parts_of(rule: Several, value: Json) -> dict[str, Json] | None:
    found = paths.get(value, rule.place)
    if rule.key is None:
        return found if isinstance(found, dict) else None
    if not isinstance(found, list):
        return None
    parts: dict[str, Json] = {str(x[rule.key]): x for x in found if isinstance(x, dict) and rule.key in x}
    return parts if len(parts) == len(found) else None


def _others(tool: ToolRules, rule: Several, arguments: JsonObject) -> str:
    """A price in another currency is another price."""
    given = {k: v for k, v in arguments.items() if v is not None and not same(v, tool.defaults.get(k))}
    return jsontext.canonical({name: value for name, value in given.items() if name != rule.argument})


class _Parts:
    """One tool's recorded reads, split into their items."""

    def __init__(self, tool: ToolRules, calls: Iterable[tuple[Recorded, bool]]) -> None:
        self.found: dict[tuple[str, str], _Part] = {}
        self.example: Recorded | None = None
        self.orders: dict[tuple[str, ...], None] = {}
        rule = tool.several
        for call, sure in calls:
            items = items_of(rule, call.arguments) if rule and not call.refused else None
            parts = parts_of(rule, call.value) if rule else None
            if rule is None or items is None or parts is None:
                continue
            self.example = call if parts or self.example is None else self.example
            self.orders[tuple(parts)] = None
            for item in items:
                part = _Part(parts.get(item), item in parts, sure)
                old = self.found.setdefault((_others(tool, rule, call.arguments), item), part)
                if not same(old.value, part.value):
                    self.found[_others(tool, rule, call.arguments), item] = replace(old, sure=False)


def _shared_parts(tool: ToolRules, answers: list[Shared]) -> _Parts:
    return _Parts(tool, ((answer.action, not (answer.doubted or tool.varies)) for answer in answers))


class Composing:
    """One call of a read of several items, as it is being answered."""

    def __init__(self, world_state: WorldState, name: str, arguments: JsonObject, rule: Several) -> None:
        self._world_state, self._arguments, self._rule = world_state, arguments, rule
        self._tool = world_state.rules.tool(name)
        entries = world_state.history.by_tool.get(name, ())
        self._sources = (
            _Parts(self._tool, ((entry.action, True) for entry in entries if entry.pristine)),
            world_state.memory.index(name, _shared_parts),
            _Parts(self._tool, ((entry.action, False) for entry in entries if not entry.pristine)),
        )

    def answer(self) -> Answer | None:
        world_state, rule = self._world_state, self._rule
        items = items_of(rule, self._arguments)
        if items is None:
            wanted = "text" if rule.separator else "a list"
            refusal = world_state.error(f"{rule.argument} must be {wanted}")
            # The mistake is the agent's, so only the wording is a guess.
            return replace(world_state.answer(refusal, sure=False, refused=True), made_up=True)
        example = next((source.example for source in self._sources if source.example), None)
        if example is None:
            return None
        parts = {item: self._part(item, example) for item in items}
        found = {item: part.value for item, part in parts.items() if part and part.exists}
        unknown = [item for item, part in parts.items() if part is None]
        # To answer with nothing about a thing that exists would mislead the agent more than an error.
        if not found and any(map(self._is_heard_of, unknown)):
            return None
        order, ordered = self._ordered(list(found))
        sure = ordered and all(part and part.sure and (part.exists or rule.omits) for part in parts.values())
        listed: Json = (
            {item: found[item] for item in order} if rule.key is None else [found[i] for i in order]
        )
        value, fixed = self._wrapped(example, listed)
        return world_state.answer(value, sure=sure and fixed)

    def _part(self, item: str, example: Recorded) -> _Part | None:
        world_state, records = self._world_state, self._world_state.records
        others = _others(self._tool, self._rule, self._arguments)
        part = next((s.found[others, item] for s in self._sources if (others, item) in s.found), None)
        asked = {self._rule.argument: [item]}
        changes = world_state.disturbances(asked, f"{item} {jsontext.dumps(part.value) if part else ''}")
        if part and not changes:
            return part
        like = next(iter((parts_of(self._rule, example.value) or {}).values()), None)
        for address in self._addresses(item, like) if others == "{}" else ():
            record = records.glimpse(address)
            if records.is_missing(address):
                return _Part(None, exists=False, sure=True)
            if record is not None and isinstance(like, dict) and (part or like.keys() <= record.keys()):
                old = part.value if part and part.exists else dict.fromkeys(like)
                known = like.keys() <= record.keys() and all(
                    w.address == address or not w.tool for w in changes
                )
                value = {name: record.get(name, was) for name, was in old.items()}
                return _Part(value, exists=True, sure=known and records.is_sure(address))
        return replace(part, sure=False) if part else None

    def _addresses(self, item: str, like: Json) -> Iterator[tuple[str, str]]:
        """Where the item's record would be, if the parts are records or summaries of them."""
        for name, collection in self._world_state.rules.collections.items() if isinstance(like, dict) else ():
            fields = set(like) if isinstance(like, dict) else set()
            is_alike = 2 * len(fields.intersection(collection.fields)) > len(fields)
            if is_alike and self._rule.key in (None, collection.key):
                yield name, item

    def _is_heard_of(self, item: str) -> bool:
        world_state = self._world_state
        accepted = (entry.action.content for entry in world_state.history.entries if not entry.action.refused)
        return bool(item) and any(mentions(text, item) for text in (*world_state.answers, *accepted))

    def _ordered(self, items: list[str]) -> tuple[list[str], bool]:
        """The items in the order that the backend gives them, and whether that order was seen."""
        if self._rule.order == "asked":
            return items, True
        orders = [order for source in self._sources for order in list(source.orders)[-_MOST_ORDERS:]]
        seen = sorted(([item for item in order if item in items] for order in orders), key=len, reverse=True)
        merged = _merged([*(order for order in seen if len(order) > 1), items])
        is_seen = len(items) < 2 or len(seen[0]) == len(items)
        return merged, is_seen and (self._rule.order == "own" or merged == items)

    def _wrapped(self, example: Recorded, listed: Any) -> tuple[Json, bool]:
        """The parts in the rest of a recorded result, and whether nothing in that rest could be otherwise."""
        rule = self._rule
        value = paths.put(example.value, rule.place, None)
        count = len(parts_of(rule, example.value) or ())
        rest = [(place, leaf) for place, leaf in leaves(value) if place != rule.place]
        for place, leaf in rest:
            value = paths.put(value, place, len(listed)) if same(leaf, count) else value
        # A list beside the parts may name the items that were not found.
        is_fixed = all(
            isinstance(leaf, bool) or same(leaf, count) or leaf in ("ok", "success") for _, leaf in rest
        )
        return paths.put(value, rule.place, listed), is_fixed


def _merged(orders: Sequence[Sequence[str]]) -> list[str]:
    merged: list[str] = []
    for order in orders:
        for index, item in enumerate(order):
            if item not in merged:
                later = [merged.index(other) for other in order[index + 1 :] if other in merged]
                merged.insert(min(later, default=len(merged)), item)
    return merged
