"""The structural diff of two states."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import Place, field_name, is_id, is_timestamp, leaves, rough_key, same, show

# In an expected state: there must be nothing here.
ABSENT = "<absent>"
# In a snapshot: something was written here, and the world cannot tell what.
UNKNOWN = "<unknown>"
_MANY, _NEAR = 50, 5


@dataclass(frozen=True, slots=True)
class Difference:
    """One place in which a state is not what was expected. One that is `waived` is no fault."""

    place: Place
    expected: Json
    got: Json
    waived: Literal["ignored", "excused"] | None = None

    def __str__(self) -> str:
        return f"{paths.spell(self.place)}: expected {describe(self.expected)}, got {describe(self.got)}"


def overlap(one: Place, other: Place) -> bool:
    """Whether either place, or pattern, holds the other."""
    return all("*" in (a, b) or str(a) == str(b) for a, b in zip(one, other, strict=False))


def describe(value: Json) -> str:
    if value == ABSENT:
        return "nothing"
    return "a value that the world does not know" if value == UNKNOWN else show(value)


@dataclass(frozen=True, slots=True)
class Differ:
    """Compares two states, apart from the places that it is told to ignore.

    `excused` is asked about each pair of plain values that differ.
    """

    ignore: Sequence[Place] = ()
    unordered: Sequence[Place] = ()
    excused: Callable[[Difference], bool] | None = None

    def ignores(self, place: Place) -> bool:
        return any(paths.covers(pattern, place) for pattern in self.ignore)

    def differences(self, expected: Json, got: Json, place: Place = ()) -> Iterator[Difference]:
        return (found for found in self.compare(expected, got, place) if not found.waived)

    def compare(self, expected: Json, got: Json, place: Place = ()) -> Iterator[Difference]:
        """The differences, and those that are waived too."""
        if same(expected, got):
            return
        if self.ignores(place):
            yield Difference(place, expected, got, "ignored")
        elif isinstance(expected, dict) and isinstance(got, dict):
            for key in expected | got:
                yield from self.compare(expected.get(key, ABSENT), got.get(key, ABSENT), (*place, key))
        elif isinstance(expected, list) and isinstance(got, list):
            yield from self._lists(expected, got, place)
        elif expected == ABSENT and isinstance(got, (dict, list)) and self._ignores_within(place):
            counts = any(self.differences(type(got)(), got, place))
            yield Difference(place, expected, got, None if counts else "ignored")
        else:
            is_excused = self.excused and self.excused(Difference(place, expected, got))
            yield Difference(place, expected, got, "excused" if is_excused else None)

    def _ignores_within(self, place: Place) -> bool:
        return any(paths.covers(pattern[: len(place)], place) for pattern in self.ignore)

    def _lists(self, expected: list[Json], got: list[Json], place: Place) -> Iterator[Difference]:
        if any(len(pattern) == len(place) and paths.covers(pattern, place) for pattern in self.unordered):
            pairs = self.pair(dict(enumerate(expected)), dict(enumerate(got)), place)
        else:
            pairs = {index: index for index in range(min(len(expected), len(got)))}
        for index, item in enumerate(expected):
            other = got[int(pairs[index])] if index in pairs else ABSENT
            yield from self.compare(item, other, (*place, pairs.get(index, index)))
        for index in sorted(set(range(len(got))) - set(pairs.values())):
            yield from self.compare(ABSENT, got[index], (*place, index))

    def pair(
        self, expected: Mapping[str | int, Json], got: Mapping[str | int, Json], place: Place
    ) -> dict[str | int, str | int]:
        """Which of `got` stands for each of `expected`: equal ones first, then the most alike."""
        pairs: dict[str | int, str | int] = {}
        free = dict(got)

        def take(key_of: Callable[[Json], Hashable], fits: Callable[[Json, str | int], bool]) -> None:
            alike: dict[Hashable, list[str | int]] = defaultdict(list)
            for other, item in free.items():
                alike[key_of(item)].append(other)
            for key, item in expected.items():
                others = [] if key in pairs else alike[key_of(item)]
                if (twin := next((other for other in others[:_NEAR] if fits(item, other)), None)) is not None:
                    pairs[key] = twin
                    others.remove(twin)
                    del free[twin]

        def is_excused(item: Json, other: str | int) -> bool:
            return not any(self._cost(item, free[other], (*place, other)))

        take(rough_key, lambda item, other: same(item, free[other]))
        if len(free) > _MANY:
            # Too many to hold each against each. Most will differ only in made-up ids and times.
            ours, theirs = ({leaf for _, leaf in leaves(list(side.values()))} for side in (expected, free))
            for ids in (ours & theirs, set[Json]()):
                take(partial(_lasting_part, ids), is_excused)
        others = list(free)
        costs = [
            (self._cost(expected[key], free[other], (*place, other)), key, other)
            for n, key in enumerate(key for key in expected if key not in pairs)
            for other in (others[max(n - _NEAR, 0) : n + _NEAR] if len(others) > _MANY else others)
        ]
        for _, key, other in sorted(costs, key=lambda cost: cost[0]):
            if key not in pairs and other in free:
                pairs[key] = other
                del free[other]
        return pairs

    def _cost(self, expected: Json, got: Json, place: Place) -> tuple[int, int]:
        found = list(self.differences(expected, got, place))
        return sum(difference.got != UNKNOWN for difference in found), len(found)


def _lasting_part(ids: Container[Json], value: Json) -> Hashable:
    """The value without its times, or any ids but these."""
    return frozenset(
        (place, rough_key(leaf))
        for place, leaf in leaves(value)
        if (leaf in ids or not is_id(leaf, field_name(place))) and not is_timestamp(leaf)
    )


def changes(start: JsonObject, end: JsonObject, ignore: Sequence[str] = ()) -> dict[str, Json]:
    """The `state` of an expectation that `end` meets: each change by its path, with lists given whole."""
    comparison = Differ([paths.parse(pattern) for pattern in ignore])
    found: dict[str, Json] = {}
    for difference in comparison.differences(start, end):
        place = difference.place
        place = place[: next((i for i, part in enumerate(place) if isinstance(part, int)), len(place))]
        found[paths.spell(place)] = paths.get(end, place, ABSENT)
    return found


def apply(start: Json, state: Mapping[str, Json]) -> Json:
    """The state that an expectation describes."""
    for path, value in state.items():
        start = paths.put(start, paths.parse(path), value, remove=value == ABSENT)
    return start
