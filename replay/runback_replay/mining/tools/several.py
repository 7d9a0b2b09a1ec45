"""Which reads take several items and give one part for each."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from runback_proxy.jsontext import Json
from runback_replay.basics import paths
from runback_replay.basics.values import Place, is_id, words
from runback_replay.worlds.learned.read_rules import Several
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.several import items_of, parts_of

# Such an argument picks the fields of one record, whose name is the same in every record.
_PROJECTIONS = frozenset(["fields", "columns", "include", "expand", "select"])
_MOST_COMPARED = 20


def find_several(calls: Sequence[Recorded]) -> Several | None:
    """`calls` are one read's accepted calls. No part may be of an item that was not asked for."""
    for rule in dict.fromkeys(rule for call in calls[-20:] for rule in _candidates(call)):
        reads = [(items_of(rule, call.arguments), parts_of(rule, call.value)) for call in calls]
        pairs = [(items, list(parts)) for items, parts in reads if items is not None and parts is not None]
        if len(pairs) == len(calls) and all(set(given) <= set(items) for items, given in pairs):
            omits = any(len(given) < len(items) for items, given in pairs)
            return rule.model_copy(update={"order": _order(pairs), "omits": omits})
    return None


def _order(reads: Sequence[tuple[list[str], list[str]]]) -> str:
    """Agents mostly ask in the order that a list gave them, so only a pair that came both ways tells."""
    in_order = all(given == [item for item in items if item in given] for items, given in reads)
    pairs = {pair for _, given in reads for pair in combinations(given[:_MOST_COMPARED], 2)}
    return "own" if not in_order else "asked" if any(pair[::-1] in pairs for pair in pairs) else "unknown"


def _candidates(call: Recorded) -> Iterator[Several]:
    for name, given in call.arguments.items():
        separator = "," if isinstance(given, str) and "," in given else None
        items = items_of(Several(argument=name, separator=separator), call.arguments)
        if items and _PROJECTIONS.isdisjoint(words(name)):
            for place, key in _holders(call.value, items, ()):
                # A search by status that happened to find one record of each is no read of several items.
                if key is None or not _is_category(name, key, items):
                    yield Several(argument=name, separator=separator, at=paths.spell(place) or ".", key=key)


def _is_category(name: str, key: str, items: Sequence[str]) -> bool:
    return all(item.islower() and not is_id(item, name) for item in items) and "name" not in words(key)


def _holders(value: Json, items: Sequence[str], place: Place) -> Iterator[tuple[Place, str | None]]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        yield from ((place, key) for key, field in value[0].items() if str(field) in items)
    elif isinstance(value, dict) and value:
        yield from [(place, None)] if all(key in items for key in value) else []
        for key, inner in value.items() if len(place) < 2 else ():
            yield from _holders(inner, items, (*place, key))
