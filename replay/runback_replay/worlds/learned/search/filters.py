"""Whether a row passes a search's filters, and the order that rows come in."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, TypeAlias

from runback_proxy import jsontext
from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import is_number, same, words
from runback_replay.worlds.learned.search_rules import (
    LOWER_BOUNDS,
    REMEMBERED,
    TEXT_TESTS,
    UPPER_BOUNDS,
    Filter,
    Search,
)

Row: TypeAlias = dict[str, Any]
# A number or a moment, and whether it was given as a whole day.
_Point: TypeAlias = tuple[Any, bool]

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_NUMBER = re.compile(r"-?\d{1,18}(\.\d+)?")
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?")
_WORD = re.compile(r"\w+")
DIRECTIONS = {"asc": "", "ascending": "", "desc": "-", "descending": "-"}
_BOUNDS: dict[str, Callable[[Any, Any], bool]] = {
    "at_least": operator.ge,
    "above": operator.gt,
    "at_most": operator.le,
    "below": operator.lt,
}


def folded(value: Json) -> str:
    """One spelling for values that differ only in letter case, or in being a number or its text."""
    if isinstance(value, list):
        return jsontext.dumps(sorted(map(folded, value)))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return (value.strip() if isinstance(value, str) else jsontext.canonical(value)).casefold()


def values_of(row: Row, rule: Filter) -> list[Json]:
    """What the filter looks at. A field that is a list, such as tags, counts item by item."""
    found: list[Json] = []
    for place in rule.places:
        plain = len(place) == 1 and place[0] in row
        for value in [row[str(place[0])]] if plain else (value for _, value in paths.select(row, place)):
            found += value if isinstance(value, list) else [value]
    return found


def point(value: Json) -> _Point | None:
    """The value as something that has an order, if it is a number, a date or a time of day."""
    if is_number(value):
        return value, False
    return _point_in(value.strip()) if isinstance(value, str) and len(value) < 40 else None


@lru_cache(maxsize=16384)
def _point_in(text: str) -> _Point | None:
    if _NUMBER.fullmatch(text):
        return float(text), False
    if clock := _CLOCK.fullmatch(text):
        return tuple(int(part or 0) for part in clock.groups()), False
    try:
        moment = datetime.fromisoformat(text) if _DAY.match(text) else None
        if moment and moment.tzinfo:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
    except (ValueError, OverflowError):
        return None
    return (moment, len(text) == 10) if moment else None


def _comparable(value: Json, bound: Json, *, midnight: bool) -> tuple[Any, Any] | None:
    one, other = point(value), point(bound)
    if one is None or other is None:
        return None
    if type(one[0]) is not type(other[0]) and not (is_number(one[0]) and is_number(other[0])):
        return None
    by_day = one[1] or (other[1] and not midnight)
    return (one[0].date(), other[0].date()) if by_day else (one[0], other[0])


def passes(rule: Filter, wanted: Json, row: Row) -> bool:
    """A list of wanted values is a choice. A bound that cannot be read rules nothing out."""
    if not rule.fields:
        return True
    if isinstance(wanted, list):
        return any(passes(rule, one, row) for one in wanted)
    values = values_of(row, rule)
    if rule.test == "none_of":
        return set(map(folded, values)).isdisjoint(map(folded, rule.values))
    if rule.test in _BOUNDS:
        pairs = (_comparable(value, wanted, midnight=rule.midnight) for value in values)
        return point(wanted) is None or any(pair and _BOUNDS[rule.test](*pair) for pair in pairs)
    spell: Callable[[Any], str] = str if rule.exact_case else folded
    asked, texts = spell(wanted), [spell(value) for value in values if value is not None]
    if rule.test == "equal":
        return asked in texts
    if rule.test == "starts_with":
        return any(text.startswith(asked) for text in texts)
    whole = "\n".join(texts)
    if rule.test == "any_word":
        return relevance(rule, wanted, row) > 0
    return asked in whole if rule.test == "contains" else all(word in whole for word in asked.split())


def relevance(rule: Filter, wanted: Json, row: Row) -> int:
    """How many of the wanted words the row has."""
    have = set(_WORD.findall(" ".join(map(folded, values_of(row, rule)))))
    return len(have.intersection(_WORD.findall(folded(wanted))))


def is_clear(rule: Filter, wanted: Json, row: Row) -> bool:
    """Whether every backend with such a filter would judge the row alike.

    Backends differ on letter case, on what a search of text looks at, and on whether a bound is inside.
    """
    if rule.guess or isinstance(wanted, list) or not rule.fields or rule.test in TEXT_TESTS:
        return False
    values = values_of(row, rule)
    if rule.test in _BOUNDS:
        pairs = [_comparable(value, wanted, midnight=False) for value in values]
        return bool(pairs) and all(pair and pair[0] != pair[1] for pair in pairs)
    if rule.test == "none_of" or not passes(rule, wanted, row):
        return bool(values)
    return any(same(v, wanted) or (isinstance(v, str) and v.startswith(f"{wanted}T")) for v in values)


def filter_for(search: Search, name: str) -> Filter:
    """An argument that nobody knew of is taken to test the field of its name, if there is one."""
    if name in search.filters:
        return search.filters[name]
    if name in search.fields:
        return Filter(test="equal", fields=[paths.spell((name,))], guess=True)
    return Filter(test="ignored", guess=True)


def is_unset(value: Json) -> bool:
    return value is None or value in ([], {}) or (isinstance(value, str) and not value.strip())


def wanted_by(search: Search, arguments: JsonObject, defaults: Mapping[str, Json]) -> dict[str, Json]:
    """The filters that a call turns on, with their values."""
    given = {**defaults, **{name: value for name, value in arguments.items() if value is not None}}
    wanted = {}
    for name, value in given.items():
        rule = filter_for(search, name)
        off = is_unset(value) or folded(value) in map(folded, rule.all)
        if not off and rule.test != "ignored" and name not in (*search.paging.arguments, *search.sorts):
            wanted[name] = value
    return wanted


def matches(search: Search, wanted: Mapping[str, Json], row: Row) -> bool:
    """Whether the row passes every filter that its fields can answer."""
    return all(same(row.get(name, value), value) for name, value in search.only.items()) and all(
        passes(filter_for(search, name), value, row) for name, value in wanted.items()
    )


def fits(search: Search, wanted: Mapping[str, Json], seen_with: Mapping[str, Json]) -> bool:
    """Whether a row that a call with `seen_with` gave may pass the filters that no field shows."""
    for name, rule in search.filters.items():
        if rule.test in REMEMBERED:
            both = name in wanted and name in seen_with
            if both and folded(wanted[name]) != folded(seen_with[name]):
                return False
            if rule.test == "context" and (name in wanted) != (name in seen_with):
                return False
    return True


def narrows(search: Search, wanted: Mapping[str, Json], wider: Mapping[str, Json]) -> bool:
    """Whether all that `wanted` finds is among what `wider` finds, and the rows' fields tell which."""
    for name in wanted.keys() | wider.keys():
        rule = filter_for(search, name)
        if name not in wanted:
            return False
        if name in wider and _is_same(rule, wanted[name], wider[name]):
            continue
        if not rule.fields or (name in wider and not _is_inside(rule, wanted[name], wider[name])):
            return False
    return True


def _is_same(rule: Filter, one: Json, other: Json) -> bool:
    return same(one, other) if rule.exact_case else folded(one) == folded(other)


def _is_inside(rule: Filter, value: Json, wider: Json) -> bool:
    if rule.test in (*LOWER_BOUNDS, *UPPER_BOUNDS):
        upper = rule.test in UPPER_BOUNDS
        # A whole day reaches further than any moment within it.
        ends = [f"{v} 23:59:59" if upper and _is_day(v) and not rule.midnight else v for v in (value, wider)]
        ends = [f"{v} 00:00" if _is_day(v) else v for v in ends]
        pair = _comparable(*ends, midnight=True)
        return pair is not None and bool(pair[0] <= pair[1] if upper else pair[0] >= pair[1])
    if rule.test == "all_words":
        return all(word in folded(value) for word in folded(wider).split())
    return rule.test == "contains" and folded(wider) in folded(value)


def _is_day(value: Json) -> bool:
    return isinstance(value, str) and _DAY.fullmatch(value) is not None


def order_for(search: Search, sorts: Mapping[str, str]) -> str | None:
    """The order that a call asks for. A value that nobody gave may still name a field, or a direction."""
    said = {word for value in sorts.values() for word in words(value)}
    learned = [search.sorts[name].get(value) for name, value in sorts.items() if value not in DIRECTIONS]
    fields = [name for name in search.fields if words(name) and said.issuperset(words(name))]
    sign = "-" * any(value.startswith("-") for value in sorts.values())
    named = [sign + paths.spell((name,)) for name in sorted(fields, key=len, reverse=True)]
    usual = [search.order, *(search.sorts[name].get(value) for name, value in sorts.items())]
    order = next(filter(None, (*learned, *named, *usual)), None)
    direction = next((DIRECTIONS[word] for word in sorted(said) if word in DIRECTIONS), None)
    return order if order is None or direction is None else direction + order.removeprefix("-")


def sort_key(order: str, row: Row) -> tuple[str, Any]:
    """Values of different kinds are never compared with each other."""
    value = paths.get(row, paths.parse(order.removeprefix("-")))
    found = point(value)
    if found is None:
        return "text", folded(value)
    return "number" if is_number(found[0]) else type(found[0]).__name__, found[0]


def in_order(rows: Iterable[Row], order: str | None) -> list[Row]:
    """`order` is a field, with a minus sign in front for the highest first."""
    if order is None:
        return list(rows)
    return sorted(rows, key=lambda row: sort_key(order, row), reverse=order.startswith("-"))
