"""What two trials changed, path by path. The macro `state_diff` draws it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import same, show
from runback_replay.grading.diff import ABSENT, UNKNOWN, Differ, describe

_LONGEST_VALUE = 400


@dataclass(frozen=True, slots=True)
class Change:
    """A value is None where that side left the path as it was."""

    path: str
    left: str | None
    right: str | None
    differs: bool


@dataclass(frozen=True, slots=True)
class StateDiff:
    """The changes that differ come first."""

    changes: Sequence[Change]
    left_out: int


def state_diff(left: JsonObject, right: JsonObject, *, most: int | None = None) -> StateDiff:
    """Each side maps paths to new values: a transcript's `changes`, or a scenario's `expect.state`."""
    changes = [change for path in {**left, **right} for change in _changes(path, left, right)]
    kept = sorted(changes, key=lambda change: not change.differs)[:most]
    return StateDiff(kept, len(changes) - len(kept))


def _changes(path: str, left: JsonObject, right: JsonObject) -> Iterator[Change]:
    if path not in left or path not in right:
        one, other = (_spell(side[path]) if path in side else None for side in (left, right))
        yield Change(path, one, other, True)
    elif same(left[path], right[path]):
        yield Change(path, _spell(left[path]), _spell(right[path]), False)
    else:
        # Lists and new records are stored whole, and often differ in one field.
        for found in Differ().differences(left[path], right[path]):
            inner = paths.spell(("_", *found.place))[1:]
            yield Change(path + inner, _spell(found.expected), _spell(found.got), True)


def _spell(value: Json) -> str:
    return describe(value) if value in (ABSENT, UNKNOWN) else show(value, _LONGEST_VALUE)
