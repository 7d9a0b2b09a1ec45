"""Paths that name nothing in the learned world. Such a check fails a right agent, or checks nothing.

They are only warned of, since no recording shows all that a backend can hold.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any, TypeAlias

from runback_proxy import jsontext
from runback_proxy.traffic import Conversation
from runback_replay.basics import paths
from runback_replay.basics.values import Place
from runback_replay.basics.wording import listed
from runback_replay.grading.diff import ABSENT
from runback_replay.grading.generated import mentions
from runback_replay.specs.expectation import LOG, Expectation
from runback_replay.specs.scenario import Scenario
from runback_replay.worlds.learned.backend import LearnedBackend

# The keys that were ever seen at a place, each with those under it. A list's items are all under `_ITEMS`.
Shape: TypeAlias = dict[str, "Shape"]
_ITEMS = "[]"
# Marks a place that a rule writes, where a trial may leave keys that no recording shows.
_WRITTEN = "[written]"
_NEARLY_THE_SAME = 0.8
_MOST_NAMED = 8


@dataclass(frozen=True, slots=True)
class _Path:
    """A path, and the keys that lead to it under `expect`. With `is_absent`, nothing is to be found there."""

    keys: Place
    place: Place
    is_absent: bool = False


class WorldPaths:
    """What the records of a suite's learned world can hold."""

    def __init__(self, backend: LearnedBackend, scenarios: Sequence[Scenario]) -> None:
        self._backend, self._scenarios = backend, scenarios
        tools = backend.rules.tools.values()
        self._created = {tool.collection for tool in tools if tool.creates is not None}

    def lacking(
        self, expect: Expectation, scenarios: Sequence[Scenario], recordings: Iterable[Conversation | None]
    ) -> Iterator[tuple[Place, str]]:
        """The keys of each path that none of these scenarios' worlds has, and what to say of it.

        Recordings are read only for a path that the files themselves do not show.
        """
        written = [scenario.world.state for scenario in scenarios]
        doubted = [
            path
            for path in _paths(expect)
            if path.place[0] != LOG
            and not any(any(paths.select(state, path.place)) for state in written)
            and not self._is_field(path.place)
        ]
        records: Shape = {}
        said: list[str] = []
        for scenario, recording in zip(scenarios, recordings, strict=True) if doubted else ():
            world = self._backend.open(scenario, recording)
            _add(records, world.state())
            for action in recording.actions if recording else ():
                arguments = action.call.parsed()
                if arguments is not None and self._backend.kind(action.call.name, arguments) == "write":
                    world.answer(action.call.name, arguments)
                said.append(f"{action.call.arguments} {action.result.content if action.result else ''}")
            _add(records, world.state())
            said.append(jsontext.dumps([scenario.customer.model_dump(), scenario.context]))
        # A record that a right trial creates is given whole.
        for path, value in expect.state.items():
            if len(place := paths.parse(path)) <= 2 and place[0] in self._created:
                _add(records, paths.put({}, place, value))
        for doubt in doubted:
            if cause := self._cause(doubt, records, "\n".join(said)):
                yield doubt.keys, cause

    def _is_field(self, place: Place) -> bool:
        """Whether it names a known field of every record, as in `orders.*.note`."""
        fields = self._fields.get(str(place[0])) if place[1:2] == ("*",) else None
        return bool(fields) and _within([fields or {}], place) is None

    def _cause(self, path: _Path, records: Shape, said: str) -> str | None:
        place, name = path.place, str(path.place[0])
        collections = self._fields.keys() | records.keys() - {LOG}
        if name == "*":
            each = (_Path(path.keys, (other, *place[1:]), path.is_absent) for other in collections)
            is_lacking = all(self._cause(other, records, said) for other in each)
            return f"the learned world has no {paths.spell(place)}." if is_lacking and place[1:] else None
        if name not in collections:
            return _lacks(place, 0, collections)
        if len(place) == 1:
            return None
        own, key = records.get(name, {}), str(place[1])
        may_be_new = len(place) == 2 and (path.is_absent or name in self._created)
        is_known = key in (*own, "*") or _ITEMS in own or (name, key) in self._backend.memory.records
        if not (is_known or may_be_new or mentions(said, key)):
            return _lacks(place, 1, own)
        shapes = [self._fields.get(name, {}), *own.values()]
        # Of a collection that no recording shows, nothing can be said.
        return _within(shapes, place) if any(shapes) else None

    @cached_property
    def _fields(self) -> Shape:
        """By collection, all that any of its records was seen to hold, or that a rule writes there."""
        rules = self._backend.rules
        found: Shape = {name: {field: {} for field in c.fields} for name, c in rules.collections.items()}
        for (name, _), (record, _) in self._backend.memory.records.items():
            _add(found.setdefault(name, {}), record)
        for name, records in (item for scenario in self._scenarios for item in scenario.world.state.items()):
            for record in records.values() if isinstance(records, dict) else ():
                _add(found.setdefault(name, {}), record)
        for tool in rules.tools.values():
            for effect in (effect for effect in (tool, *tool.also) if effect.collection):
                shape = found.setdefault(effect.collection or "", {})
                creates = tool.creates if effect is tool and isinstance(tool.creates, dict) else {}
                appended = {path: [value] for path, value in effect.appends.items()}
                for place, value in [
                    *((paths.parse(path), value) for path, value in (effect.sets | appended).items()),
                    *(((field,), value) for field, value in creates.items()),
                ]:
                    _add(shape, paths.put({}, place, value))
                    if "${" in jsontext.dumps(value):
                        _add(shape, paths.put({}, place, {_WRITTEN: None}))
        return found


def _paths(expect: Expectation) -> Iterator[_Path]:
    for path, value in expect.state.items():
        yield _Path(("state", path), paths.parse(path), value == ABSENT)
    for index, test in enumerate(expect.assertions):
        yield _Path(("assert", index), paths.parse(test.path), test.exists is False)
    for key, patterns in (("ignore", expect.ignore), ("unordered", expect.unordered)):
        yield from (_Path((key, index), paths.parse(path)) for index, path in enumerate(patterns))


def _add(shape: Shape, value: Any) -> None:
    if isinstance(value, dict):
        for key, inner in value.items():
            _add(shape.setdefault(key, {}), inner)
    elif isinstance(value, list):
        items = shape.setdefault(_ITEMS, {})
        for item in value:
            _add(items, item)


def _within(shapes: list[Shape], place: Place) -> str | None:
    """Follows the path through all the shapes that its record may have."""
    is_written = False
    for depth, part in enumerate(map(str, place[2:]), 2):
        is_written |= any(_WRITTEN in shape for shape in shapes)
        names = {name for shape in shapes for name in shape} - {_WRITTEN}
        fitting = (
            names if part == "*" else names & {part, "*", _ITEMS if re.fullmatch(r"-?\d+", part) else part}
        )
        if not fitting:
            is_slip = get_close_matches(part, names, 1, _NEARLY_THE_SAME) and not re.search(r"\d", part)
            # Nothing is known of the items of a list that was always empty.
            is_unseen = not names and isinstance(place[depth - 1], int)
            is_new = (is_written and not is_slip and _ITEMS not in names) or is_unseen
            return None if is_new else _lacks(place, depth, names)
        shapes = [shape[name] for shape in shapes for name in fitting if name in shape]
    return None


def _lacks(place: Place, depth: int, there: Iterable[str]) -> str:
    """`there` are the keys that the world has where the path leaves it."""
    names, above = sorted(there), place[:depth]
    lacks = f"the learned world has no {paths.spell(place[: depth + 1])}."
    if _ITEMS in names:
        first = paths.spell((*above, 0, *place[depth:]))
        return f"{lacks} {paths.spell(above)} is a list: did you mean {first}?"
    for near in get_close_matches(str(place[depth]), names, 1, 0.5):
        return f"{lacks} Did you mean {paths.spell((*above, near, *place[depth + 1 :]))}?"
    if not names:
        return f"{lacks} The nearest path is {paths.spell(above)}." if above else lacks
    return f"{lacks} {paths.spell(above) or 'It'} has {listed(names, _MOST_NAMED)}."
