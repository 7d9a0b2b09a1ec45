"""The arguments that choose a page, and what a result says around its rows."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from runback_proxy.jsontext import Json
from runback_replay.basics import paths
from runback_replay.basics.values import Place, is_number, leaves, same, words
from runback_replay.mining.tools.cases import ENOUGH
from runback_replay.mining.tools.search.calls import Call, Shape
from runback_replay.worlds.learned import expressions, templates
from runback_replay.worlds.learned.search.filters import Row, is_unset
from runback_replay.worlds.learned.search.pages import query_of, spell_cursor, whole_number
from runback_replay.worlds.learned.search_rules import Encoding, Paging, Search

_SIZES = """limit size count n k first take top pagesize perpage pagelimit maxresults maxitems maxcount
    numresults topk topn resultsperpage maxrecords maxrows"""
_NAMES = {
    "size": frozenset(_SIZES.split()),
    "offset": frozenset("offset skip start startat startindex from".split()),
    "page": frozenset("page pagenumber pagenum pageno pageindex".split()),
    "cursor": frozenset(
        """cursor pagetoken nexttoken nextpagetoken nextcursor startcursor pagecursor continuationtoken
        continuation marker startingafter afterid after""".split()
    ),
}
# These may as well be of a shoe, a party or an hour.
_VAGUE = frozenset("size count n k first start from".split())
_ONWARD = frozenset(["more", "next", "truncated"])
_POINTERS = frozenset(["cursor", "token", "next", "marker", "continuation", "after"])
_TOTALS = frozenset(["total", "count", "matches", "found", "hits"])
_ENCODINGS: tuple[Encoding | None, ...] = (None, "base64", "base64url")


@dataclass(frozen=True, slots=True)
class Result:
    """A call that gave a list. `around` is all else in its result, by place."""

    call: Call
    rows: list[Row]
    around: dict[Place, Json]


def results_of(calls: Sequence[Call], shape: Shape) -> list[Result]:
    found = []
    for call in calls:
        if (rows := shape.rows(call)) is not None:
            rest = paths.put(call.value, shape.place, None, remove=True) if shape.place else {}
            found.append(Result(call, rows, dict(_parts(rest))))
    return found


def _parts(value: Json, place: Place = ()) -> Iterator[tuple[Place, Json]]:
    if not isinstance(value, dict):
        yield place, value
    for key, item in value.items() if isinstance(value, dict) else ():
        yield from _parts(item, (*place, key))


def _earlier(results: Sequence[Result]) -> Iterator[tuple[Result, list[Result]]]:
    """Each result, with the last few before it in its conversation."""
    for index, result in enumerate(results):
        before = results[max(index - 10, 0) : index]
        yield result, [r for r in before if r.call.conversation == result.call.conversation]


def find_paging(
    results: Sequence[Result], schemas: Mapping[str, Mapping[str, Any]], key: str | None
) -> Paging:
    """A name suggests an argument's part, and the traffic can refute it, or show it under any name."""
    found: dict[str, Any] = {}
    names = dict.fromkeys((*(name for r in results for name in r.call.arguments), *schemas))
    fields = {name for result in results for row in result.rows[:1] for name in row}
    parts = {n: part for n in names for part, known in _NAMES.items() if "".join(words(n)) in known}
    for name in names:
        given = [(r.call.arguments[name], r) for r in results if not is_unset(r.call.arguments.get(name))]
        numbers = [(whole_number(value), len(r.rows)) for value, r in given]
        counts = all(n is not None for n, _ in numbers) and name not in fields
        counts &= bool(given) or schemas.get(name, {}).get("type") != "string"
        named = parts.get(name)
        if name.lower() in _VAGUE and len(set(parts.values())) < 2:
            filled = any(n == length for n, length in numbers)
            named = named if (filled if named == "size" else _follows_on(name, results)) else None
        caps = counts and all(not n or length <= n for n, length in numbers)
        about_rows = any(set(words(field)) <= set(words(name)) for field in fields)
        if caps and (named == "size" or (named is None and not about_rows and _is_mostly_full(numbers))):
            found.setdefault("size", name)
        elif counts and named in ("offset", "page"):
            found.setdefault(named, name)
        elif _is_handed_out(name, results) or (
            named == "cursor" and (name != "after" or _is_key(given, key, results))
        ):
            found.setdefault("cursor", name)
    if "page" in found:
        pages = [r.call.arguments.get(found["page"]) for r in results if r.rows]
        schema = schemas.get(found["page"], {})
        found["first_page"] = 0 if 0 in (*pages, schema.get("default"), schema.get("minimum")) else 1
    return Paging(**found)


def _follows_on(name: str, results: Sequence[Result]) -> bool:
    """Whether the argument was ever the number of rows that the call before had given."""
    return any(
        before and before[-1].rows and whole_number(result.call.arguments.get(name)) == len(before[-1].rows)
        for result, before in _earlier(results)
    )


def _is_mostly_full(numbers: Sequence[tuple[int | None, int]]) -> bool:
    full = [size for size, length in numbers if size == length]
    return len(set(full)) > 1 and len(full) > max(ENOUGH, len(numbers) / 2)


def _is_key(given: Sequence[tuple[Json, Result]], key: str | None, results: Sequence[Result]) -> bool:
    keys = {str(row.get(key or "")) for result in results for row in result.rows}
    return bool(given) and all(str(value) in keys for value, _ in given)


def _is_handed_out(name: str, results: Sequence[Result]) -> bool:
    """Whether the argument's value always came from an earlier result that was not given it."""
    came = [
        any(value in r.around.values() and r.call.arguments.get(name) != value for r in before)
        for result, before in _earlier(results)
        if isinstance(value := result.call.arguments.get(name), str) and value
    ]
    return bool(came) and all(came)


class Envelope:
    """Finds the expression for each part of a result that is not a row."""

    def __init__(self, search: Search, results: Sequence[Result], defaults: Mapping[str, Json]) -> None:
        self._search, self._defaults = search, defaults
        # An empty result may be worded in its own way.
        self._results = [result for result in results if result.rows]
        self._queries = [query_of(search, r.call.arguments, defaults) for r in self._results]
        given = (result.call.arguments.get(search.paging.cursor or "") for result in results)
        self._cursors = {cursor for cursor in given if isinstance(cursor, str)}
        self.unexplained = 0

    def keys(self, shape: Shape) -> dict[str, Any]:
        answer: Any = templates.literal(self._results[0].call.value)
        answer = paths.put(answer, shape.place, templates.hole("records"))
        omits = []
        for place in dict.fromkeys(place for result in self._results for place in result.around):
            values = [result.around.get(place) for result in self._results]
            answer = paths.put(answer, place, self._explained(place, values))
            omits += [] if all(place in result.around for result in self._results) else [paths.spell(place)]
        return {"answer": answer, "omits": omits}

    def _explained(self, place: Place, values: list[Any]) -> Any:
        named = set(words(str(place[-1])))
        found = self._onward(named, values) or self._counted(named, values) or self._echoed(place, values)
        if found:
            return templates.hole(found)
        conversations = {result.call.conversation for result in self._results}
        if all(same(values[0], value) for value in values) and len(conversations) > 2:
            return templates.literal(values[0])
        self.unexplained += 1
        return templates.hole(f"guess({expressions.spell('seen', place)})")

    def _onward(self, named: set[str], values: list[Any]) -> str | None:
        """What says whether, or where, the list goes on."""
        paging, given = self._search.paging, [value for value in values if not is_unset(value)]
        if given and all(isinstance(value, bool) for value in given):
            return "more" if named & _ONWARD else None
        if named & _POINTERS and all(isinstance(value, int) for value in given) and not paging.cursor:
            return "next_offset" if paging.offset else "next_page" if paging.page else None
        handed = any(isinstance(value, str) and value in self._cursors for value in given)
        echoed = bool(given) and self._echoed((paging.cursor or "",), values) is not None
        backward = not named.isdisjoint(("prev", "previous", "before"))
        return (
            "cursor" if paging.cursor and (handed or named & _POINTERS) and not (echoed or backward) else None
        )

    def _counted(self, named: set[str], values: list[Any]) -> str | None:
        if not all(map(is_number, values)):
            return None
        search, cases = self._search, list(zip(values, self._results, self._queries, strict=True))
        lengths = [len(result.rows) for result in self._results]
        if "pages" in named:
            return "pages"
        if named & _TOTALS and all(isinstance(v, int) and v >= q.start + len(r.rows) for v, r, q in cases):
            if values == lengths and sum(len(r.rows) == q.size for _, r, q in cases) > ENOUGH:
                # So many lists are not exactly as long as their page.
                return "len(records)"
            if values == lengths and "total" not in named:
                # Until a page has been cut short, the two readings agree.
                return "either(len(records), total)"
            # A total that is always far above its few rows is a sum of money.
            if values == lengths or self._may_be_cut(cases):
                return "total"
        if values == lengths and len(set(lengths)) > 1:
            return "len(records)"
        plain = [(value, query) for value, _, query in cases if query.cursor is None]
        first = search.paging.first_page
        if "offset" in named and all(value == query.start for value, query in plain):
            return "offset"
        numbered = all(value == q.start // (q.size or q.room or 1) + first for value, q in plain)
        if numbered and "page" in named and named.isdisjoint(("per", "size")):
            return "page"
        for name in search.fields if max(lengths) > 1 else ():
            columns = [[row[name] for row in result.rows] for result in self._results]
            if all(map(_adds_up, columns, values)):
                return f"round(sum({expressions.spell('records', (name,))}), 2)"
        sized = any(
            named == set(words(n)) for n in (search.paging.size or "", "limit", "page_size", "per_page")
        )
        return "size" if sized and all(query.size in (value, None) for value, _, query in cases) else None

    def _may_be_cut(self, cases: Sequence[tuple[Any, Result, Any]]) -> bool:
        """Whether each page that falls short of the total is a full one."""
        longest = self._search.longest
        return all(
            query.cursor or total == query.start + len(r.rows) or len(r.rows) in (query.room, longest)
            for total, r, query in cases
        )

    def _echoed(self, place: Place, values: list[Any]) -> str | None:
        calls = [{**self._defaults, **result.call.arguments} for result in self._results]
        names = sorted({name for call in calls for name in call}, key=lambda name: (name != place[-1], name))
        for name in names:
            telling = name == place[-1] or len(set(map(repr, values))) > 1
            if telling and all(
                same(call.get(name), value) for call, value in zip(calls, values, strict=True)
            ):
                return expressions.spell("args", (name,))
        return None


def _adds_up(column: Sequence[Any], total: float) -> bool:
    return all(map(is_number, column)) and bool(abs(sum(column) - total) < 0.005)


def find_cursor_spelling(paging: Paging, given: Sequence[tuple[str, Row, int, int | None]]) -> Paging:
    """`given` has each cursor with the row before it, how many rows that makes, and the page's size."""
    if not given:
        return paging
    cursor, last, end, size = given[0]
    parts: dict[str, Json] = {"offset": end, "page": end // (size or end) + paging.first_page}
    parts |= {expressions.spell("last", at): leaf for at, leaf in leaves(last) if len(at) == 1 and leaf}
    for encoding in _ENCODINGS:
        text = _decoded(cursor) if encoding else cursor
        for expression, part in parts.items():
            before, found, after = text.rpartition(str(part))
            spelling = f"{templates.literal(before)}{templates.hole(expression)}{templates.literal(after)}"
            tried = paging.model_copy(update={"cursor_is": spelling, "encoding": encoding})
            # One cursor fits any spelling, unless the part stands in it as a word of its own.
            tested = len({each[0] for each in given}) > 1 or not (
                before[-1:].isalnum() or after[:1].isalnum()
            )
            if found and tested and all(spell_cursor(tried, *each[1:]) == each[0] for each in given):
                return tried
    return paging


def _decoded(cursor: str) -> str:
    try:
        return base64.urlsafe_b64decode(cursor + "==").decode()
    except ValueError:
        return ""
