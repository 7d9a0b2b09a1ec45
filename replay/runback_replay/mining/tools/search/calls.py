"""A search's recorded calls, and where their results hold the rows."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import Place, is_id, leaves, names_an_id, same
from runback_replay.mining.tools.examples import wording
from runback_replay.worlds.learned import expressions, templates
from runback_replay.worlds.learned.history import Write
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.search.filters import Row, folded, point
from runback_replay.worlds.learned.search.pages import query_of, rows_of
from runback_replay.worlds.learned.search_rules import Search

_SAYS_NONE = re.compile(r"\b(no|none|nothing|0|zero|empty)\b|(not|n['’]t) (find|match)", re.I)
_SAYS_FAULT = re.compile(r"invalid|must|required|cannot|denied|unauthori|exception|traceback|provided", re.I)


@dataclass(frozen=True, slots=True)
class Call:
    """One recorded call. `writes` came before it. `pristine`: no id shows that they changed its result."""

    conversation: int
    action: Recorded
    value: Json
    writes: Sequence[Write]
    pristine: bool

    @property
    def arguments(self) -> JsonObject:
        return self.action.arguments


@dataclass(frozen=True, slots=True)
class Shape:
    """Where a tool's results hold their list, and what its items are."""

    place: Place
    items: str

    def rows(self, call: Call) -> list[Row] | None:
        return rows_of(self.items, paths.get(call.value, self.place))


def _shapes(value: Json, place: Place = ()) -> Iterator[Shape]:
    if isinstance(value, list) and value:
        yield Shape(place, "objects" if all(isinstance(item, dict) for item in value) else "values")
    elif isinstance(value, dict) and value:
        if all(point(key) for key in value):
            yield Shape(place, "entries")
        elif len(place) < 2:
            for key, item in value.items():
                yield from _shapes(item, (*place, key))


def find_shape(calls: Sequence[Call]) -> Shape | None:
    """The one list that nearly every accepted result has. A result with two is a record, not a list."""
    accepted = [call for call in calls if not call.action.refused and not isinstance(call.value, str)]
    found = dict.fromkeys(shape for call in accepted for shape in _shapes(call.value))
    usual = [s for s in found if 2 * sum(s.rows(call) is not None for call in accepted) > len(accepted)]
    objects = [shape for shape in usual if shape.items == "objects"]
    chosen = objects or usual
    return chosen[0] if len(chosen) == 1 else None


def find_key(lists: Sequence[list[Row]], fields: Sequence[str], known: str | None) -> str | None:
    """The field that tells one row from another."""

    def is_key(name: str) -> bool:
        unique = all(len({folded(row[name]) for row in rows}) == len(rows) for rows in lists)
        return unique and all(is_id(row[name], name) for rows in lists for row in rows)

    if known in fields:
        return known
    rows = [row for rows in lists for row in rows]
    keys = [name for name in fields if is_key(name)]
    return max(keys, key=lambda n: (names_an_id(n), len({folded(row[n]) for row in rows})), default=None)


def find_none(calls: Sequence[Call], shape: Shape, search: Search) -> Any:
    """The backend's answer when nothing matches, with the arguments that it repeats as holes."""

    def says_none(call: Call) -> bool:
        rows, content = shape.rows(call), call.action.content
        query = query_of(search, call.arguments, {})
        if query.start or query.cursor:
            # Past its end, a list still has a total.
            return False
        if rows is not None:
            return not rows
        if _SAYS_FAULT.search(content) or len(content) > 400:
            return False
        # "No account A-17" refuses the id, and says nothing of how an empty list is worded.
        ids = [str(value) for name, value in call.arguments.items() if is_id(value, name)]
        if call.action.refused and any(key in content for key in ids):
            return False
        return not call.action.refused or _SAYS_NONE.search(content) is not None

    empty = [call for call in calls if says_none(call)]
    if not empty:
        return None
    usual = Counter(wording(call.action) for call in empty).most_common(1)[0][0]
    alike = [call for call in empty if wording(call.action) == usual]
    made = _with_holes(alike)
    for name in ("page", "offset", "size"):
        if name in search.places and paths.get(made, search.places[name]) is not None:
            made = paths.put(made, search.places[name], templates.hole(name))
    return made


def _with_holes(calls: Sequence[Call]) -> Any:
    made: Any = templates.literal(calls[0].value)
    for place, _ in leaves(calls[0].value):
        for name, given in calls[0].arguments.items():
            hole, now = templates.hole(expressions.spell("args", (name,))), paths.get(made, place)
            pairs = [(call.arguments.get(name), paths.get(call.value, place)) for call in calls]
            quoted = all(
                isinstance(value, str) and len(value) > 2 and value in str(said) for value, said in pairs
            )
            if given and all(same(*pair) for pair in pairs):
                made = paths.put(made, place, hole)
            elif quoted and isinstance(now, str):
                pieces = re.split(rf"(?<![\w.]){re.escape(str(given))}(?!\w)", now)
                made = paths.put(made, place, hole.join(pieces))
    return made
