"""The collections of records in tool results, their keys, and which tool has to do with which."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from runback_proxy.jsontext import Json
from runback_replay.basics import paths
from runback_replay.basics.values import Place, field_name, is_id, leaves, names_an_id, same, words
from runback_replay.basics.verdict import PREVIEW, Kind
from runback_replay.worlds.learned import expressions
from runback_replay.worlds.learned.history import Record
from runback_replay.worlds.learned.invented import IDS_TO_TRUST_A_FORMAT, id_format
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.rules import LOG, Collection
from runback_replay.worlds.learned.tool_names import kind_from_name

_FILLER = frozenset(["by", "details", "detail", "info", "id", "all", "for", "data"])
_ABOUT_THE_CALL = re.compile("request|trace|cursor|page|next", re.IGNORECASE)
_TAKEN = frozenset(
    [LOG, "args", "record", "records", "after", "item", "index", "other", "key", "message", "find"]
)


@dataclass(slots=True)
class _Spot:
    """The objects at one place in one tool's results, each with the call that gave it."""

    tool: str
    place: Place
    found: list[tuple[Recorded, Record]]
    fields: list[str]

    def argument_for(self, name: str) -> Place | None:
        """The argument that always equals this field."""
        first, record = self.found[0]
        for place, value in _scalar_arguments(first):
            if str(value) == str(record.get(name)) and all(
                str(paths.get(call.arguments, place)) == str(each.get(name)) for call, each in self.found
            ):
                return place
        return None


@dataclass(slots=True)
class _Group:
    """Results whose records look alike, and so may be one collection."""

    spots: list[_Spot]
    key: str | None = None
    keys: set[str] = field(default_factory=set)

    @property
    def fields(self) -> list[str]:
        return [name for name in self.spots[0].fields if all(name in spot.fields for spot in self.spots)]


@dataclass(slots=True)
class Layout:
    """The collections of records, and which tool has to do with which.

    `tools` has, for each tool, the keys of its rules that say which record it is about.
    """

    collections: dict[str, Collection]
    tools: dict[str, dict[str, Any]]


def _scalar_arguments(call: Recorded) -> list[tuple[Place, Json]]:
    return [
        (place, value) for place, value in leaves(call.arguments) if all(isinstance(p, str) for p in place)
    ]


def _id_arguments(call: Recorded) -> list[Place]:
    return [place for place, value in _scalar_arguments(call) if is_id(value, field_name(place))]


def _places(value: Json, place: Place = ()) -> list[Place]:
    """Where a record could be: the result itself, or inside a wrapper."""
    if isinstance(value, list):
        return [(*place, "*")] if value and isinstance(value[0], dict) else []
    if not isinstance(value, dict) or any(is_id(key) for key in value):
        return []
    inner = (
        [found for key, item in value.items() for found in _places(item, (*place, key))]
        if len(place) < 2
        else []
    )
    return [place, *inner] if not inner or not _wraps(value) else inner


def _wraps(value: Mapping[str, Json]) -> bool:
    """An object that has no id of its own, and little but what it holds."""
    plain = {key: item for key, item in value.items() if not isinstance(item, (dict, list))}
    inside = {str(leaf) for key, item in value.items() if key not in plain for _, leaf in leaves(item)}
    own = [key for key, item in plain.items() if is_id(item, key) and str(item) not in inside]
    return len(value) <= 4 and all(map(_ABOUT_THE_CALL.search, own))


def _spots(tool: str, calls: Sequence[Recorded]) -> list[_Spot]:
    values = [call.value for call in calls]
    spots = []
    for place in dict.fromkeys(place for value in values[:30] for place in _places(value)):
        found = [
            (call, item)
            for call, value in zip(calls, values, strict=True)
            for _, item in list(paths.select(value, place))[:20]
            if isinstance(item, dict)
        ]
        fields = [name for name in found[0][1] if all(name in item for _, item in found)]
        always = "*" in place or len(found) == len(calls)
        if always and 2 * len(fields) >= max(len(item) for _, item in found) and len(fields) >= 2:
            spots.append(_Spot(tool, place, found, fields))
    return spots


def _alike(left: Sequence[str], right: Sequence[str]) -> bool:
    return 4 * len(set(left) & set(right)) >= 3 * len(set(left) | set(right))


class _Finder:
    """Finds the collections in the tools' results."""

    def __init__(self, calls: Mapping[str, Sequence[Recorded]], kinds: Mapping[str, Kind]) -> None:
        self._calls = {tool: found for tool, found in calls.items() if kinds[tool] in ("read", "write")}
        self._kinds = kinds
        self._spots = {tool: _spots(tool, found) for tool, found in self._calls.items()}
        # For each id argument of each tool, the values that it had.
        self._asked: dict[str, dict[Place, set[str]]] = {tool: {} for tool in self._calls}
        for tool, found in self._calls.items():
            for call in found:
                for place in _id_arguments(call):
                    self._asked[tool].setdefault(place, set()).add(str(paths.get(call.arguments, place)))

    def groups(self) -> list[_Group]:
        groups: list[_Group] = []
        outermost = [
            spot for spots in self._spots.values() for spot in spots if not self._is_inside(spot, spots)
        ]
        for spot in sorted(outermost, key=lambda spot: (self._kinds[spot.tool] != "read", -len(spot.fields))):
            group = next((group for group in groups if _alike(group.spots[0].fields, spot.fields)), None)
            if group:
                group.spots.append(spot)
            elif self._kinds[spot.tool] == "read" or self._is_listed(spot, groups):
                groups.append(_Group([spot]))
        kept: list[_Group] = []
        for group in sorted(groups, key=lambda group: -len(group.fields)):
            if self._find_key(group) and not any(self._sums_up(group.spots[0], other) for other in kept):
                kept.append(group)
        return kept

    @staticmethod
    def _is_inside(spot: _Spot, spots: list[_Spot]) -> bool:
        return any(other is not spot and spot.place[: len(other.place)] == other.place for other in spots)

    @staticmethod
    def _is_listed(spot: _Spot, groups: list[_Group]) -> bool:
        """Whether a read gives summaries of what this write returns."""
        return any("*" in group.spots[0].place and set(group.fields) <= set(spot.fields) for group in groups)

    def _find_key(self, group: _Group) -> bool:
        records = [record for spot in group.spots for _, record in spot.found]
        listed_only = all("*" in spot.place for spot in group.spots)
        askers = [t for t in self._asked if not listed_only or self._kinds[t] == "write"]
        asked = {value for tool in askers for values in self._asked[tool].values() for value in values}
        reads = [spot for spot in group.spots if self._kinds[spot.tool] == "read" and "*" not in spot.place]
        ranked = []
        for position, name in enumerate(group.fields):
            keys = {str(record[name]) for record in records}
            if (
                all(is_id(record[name], name) for record in records)
                and keys & asked
                and self._is_unique(group, name)
            ):
                fetched = any(spot.argument_for(name) for spot in reads)
                # A test backend may give every customer's booking one id, so its flights vary more. A field
                # that writes change, such as a payee, has more values than the record's id too.
                is_own = words(name) == ["id"] or (fetched and names_an_id(name))
                rank = (is_own, fetched and is_own, len(keys), names_an_id(name), fetched, -position)
                ranked += [(rank, name, keys)] if fetched or len(keys) > 1 else []
        if ranked:
            _, group.key, group.keys = max(ranked, key=lambda rank: rank[0])
        for spot in reads:
            sole = list(self._asked[spot.tool])
            if len(sole) == 1 and all(len(call.arguments) == 1 for call, _ in spot.found):
                in_record = any(spot.argument_for(name) for name in spot.fields)
                if not in_record and (group.key is None or not names_an_id(group.key)):
                    group.key, group.keys = None, self._asked[spot.tool][sole[0]]
        return bool(group.keys)

    @staticmethod
    def _is_unique(group: _Group, name: str) -> bool:
        for spot in group.spots:
            pairs = [(id(call), str(record[name])) for call, record in spot.found]
            if len(set(pairs)) < len(pairs):
                return False
        return True

    @staticmethod
    def _sums_up(spot: _Spot, group: _Group) -> bool:
        if group.key not in spot.fields or 2 * len(set(spot.fields) & set(group.fields)) <= len(spot.fields):
            return False
        return any(str(record[group.key]) in group.keys for _, record in spot.found)

    def place(self, tool: str, groups: Mapping[str, _Group]) -> dict[str, Any]:
        whole = [(s, n) for s in self._spots[tool] for n, g in groups.items() if _alike(s.fields, g.fields)]
        partly = [(s, n) for s in self._spots[tool] for n, g in groups.items() if self._sums_up(s, g)]
        if self._kinds[tool] == "write":
            partly = [(s, n) for s, n in partly if not self._makes_another(s, groups[n], groups)]
        for spot, name in (*whole, *partly):
            rules = self._returning(spot, name, groups[name])
            if rules and (self._kinds[tool] == "read" or "*" not in spot.place):
                return rules
        return self._aiming(tool, groups)

    @staticmethod
    def _makes_another(spot: _Spot, group: _Group, groups: Mapping[str, _Group]) -> bool:
        """A booking repeats much of its room, and a refund of its invoice, but each has a key of its own.

        That is another collection's key, or an id that comes before the key of the record that it names.
        """
        leading = takewhile(lambda name: name != group.key, spot.fields)
        keys = {name for name in leading if names_an_id(name) and not _ABOUT_THE_CALL.search(name)}
        keys |= {other.key for other in groups.values() if other.key}
        own = keys.intersection(spot.fields).difference(group.fields)
        return any(spot.argument_for(name) is None for name in own)

    def _returning(self, spot: _Spot, name: str, group: _Group) -> dict[str, Any] | None:
        rules: dict[str, Any] = {"collection": name, "returns": paths.spell(spot.place) or "."}
        argument = spot.argument_for(group.key) if group.key else self._overlap(spot.tool, group)[1]
        if self._kinds[spot.tool] == "write":
            if argument is None and (group.key is None or not _alike(spot.fields, group.fields)):
                return None
            return rules | {"key": expressions.spell("args", argument) if argument else _own_key(group)}
        where = self._where(spot)
        used = {expression.split(".")[1] for expression in where.values() if "." in expression}
        others = {name for call, _ in spot.found for name in call.arguments} - used
        if argument and "*" not in spot.place:
            # A result that depends on a further argument, such as a currency, is not the record.
            plain = all((name,) in self._asked[spot.tool] or name == argument[0] for name in others)
            return rules | {"key": expressions.spell("args", argument)} if plain else None
        return rules | ({"where": where} if not others else {}) if group.key else None

    def _where(self, spot: _Spot) -> dict[str, str]:
        return matching_fields([(call, record) for call, record in spot.found])

    def _overlap(self, tool: str, group: _Group) -> tuple[float, Place | None]:
        shares = [
            (len(values & group.keys) / len(values), place) for place, values in self._asked[tool].items()
        ]
        share, place = max(shares, key=lambda share: share[0], default=(0.0, None))
        return (share, place) if share >= 0.5 else (0.0, None)

    def _aiming(self, tool: str, groups: Mapping[str, _Group]) -> dict[str, Any]:
        """A tool whose result is no record may be about one. Of an order and its owner, take the order."""
        aims = []
        for name, group in groups.items():
            _, place = self._overlap(tool, group)
            if place:
                named = name.rstrip("s") in "".join(words(tool))
                owner = any(
                    set(self._values(group, field)) & other.keys
                    for other in groups.values()
                    if other is not group
                    for field in group.fields
                    if field != group.key
                )
                aims.append(((named, owner, len(group.fields)), name, place))
        if not aims:
            return {}
        _, name, place = max(aims, key=lambda aim: aim[0])
        if self._kinds[tool] == "read" and any(len(call.arguments) > 1 for call in self._calls[tool]):
            return {}
        return {"collection": name, "key": expressions.spell("args", place)}

    @staticmethod
    def _values(group: _Group, name: str) -> list[str]:
        return [str(record[name]) for _, record in group.spots[0].found[:20]]


def matching_fields(found: Sequence[tuple[Recorded, Record]]) -> dict[str, str]:
    """For each argument that always equals one field of the record found: the field and the argument."""
    where = {}
    for name in dict.fromkeys(name for call, _ in found for name in call.arguments):
        given = [(call.arguments[name], record) for call, record in found if name in call.arguments]
        places = [place for place, leaf in leaves(given[0][1]) if same(leaf, given[0][0])]
        fitting = [p for p in places if all(same(paths.get(record, p), value) for value, record in given)]
        if fitting:
            best = max(fitting, key=lambda place: field_name(place) == name)
            where[paths.spell(best)] = expressions.spell("args", (name,))
    return where


def _own_key(group: _Group) -> str:
    return expressions.spell("after", (group.key or "",))


def _name(group: _Group, taken: Mapping[str, object]) -> str:
    spot = group.spots[0]
    arguments = [field_name(place) for place in _id_arguments(spot.found[0][0])]
    stems = [words(name)[:-1] for name in (group.key or "", *arguments) if names_an_id(name)]
    nouns = [word for word in words(spot.tool.split("_by_")[0].split("By")[0]) if word not in _FILLER]
    nouns = [word for index, word in enumerate(nouns) if index or not kind_from_name(word)]
    by_key = stems[0] if stems and ("*" not in spot.place or names_an_id(group.key or "")) else []
    for stem in (by_key, nouns, ["record", str(len(taken))]):
        name = "_".join(stem)
        name = (
            name if name.endswith("s") else name[:-1] + "ies" if re.search("[^aeiou]y$", name) else name + "s"
        )
        if stem and name.isidentifier() and name not in taken and name not in _TAKEN:
            return name
    return f"records_{len(taken)}"


def find_layout(calls: Mapping[str, Sequence[Recorded]], kinds: Mapping[str, Kind]) -> Layout:
    # What a preview shows is no record yet.
    calls = {tool: found for tool, found in calls.items() if not tool.endswith(PREVIEW)}
    finder = _Finder(calls, kinds)
    groups: dict[str, _Group] = {}
    for group in finder.groups():
        groups[_name(group, groups)] = group
    tools = {tool: finder.place(tool, groups) for tool in calls if kinds[tool] in ("read", "write")}
    used = Counter(rules.get("collection") for rules in tools.values() if "returns" in rules)
    collections = {
        name: Collection(
            key=group.key,
            fields=group.fields,
            key_format=id_format(group.keys) if len(group.keys) >= IDS_TO_TRUST_A_FORMAT else None,
        )
        for name, group in groups.items()
        if used[name]
    }
    return Layout(collections, {tool: r for tool, r in tools.items() if r.get("collection") in collections})
