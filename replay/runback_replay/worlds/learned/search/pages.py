"""A search's recorded results as pages, and the pages of one list put together."""

import base64
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from runback_proxy import jsontext
from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics import paths
from runback_replay.worlds.learned import results, templates
from runback_replay.worlds.learned.cursors import Cursors, Position, Query
from runback_replay.worlds.learned.expressions import Scope
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.search.filters import Row, filter_for, folded, is_unset, wanted_by
from runback_replay.worlds.learned.search_rules import Paging, Search


def whole_number(value: Json) -> int | None:
    text = folded(value)
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else None


def query_of(search: Search, arguments: JsonObject, defaults: Mapping[str, Json]) -> Query:
    paging = search.paging
    given = {**defaults, **{name: value for name, value in arguments.items() if not is_unset(value)}}
    size, offset, page = (whole_number(given.get(n or "")) for n in (paging.size, paging.offset, paging.page))
    size = min(size, paging.largest or size) if size else search.most
    usual = search.longest if search.longest_unsized is None else search.longest_unsized
    limits = (search.longest, search.most, paging.largest, whole_number(defaults.get(paging.size or "")))
    room = min(size, max(filter(None, limits), default=0)) if size else usual
    skipped = 0 if page is None else max(page - paging.first_page, 0)
    start = (offset or 0) + skipped * (size or usual or search.longest)
    exact = not skipped or size == room
    cursor = None if is_unset(given.get(paging.cursor or "")) else str(given[paging.cursor or ""])
    wanted = wanted_by(search, arguments, defaults)
    sorts = {name: folded(given[name]) for name in search.sorts if name in given}
    spelled = {name: v if filter_for(search, name).exact_case else folded(v) for name, v in wanted.items()}
    name, any_case = (jsontext.canonical([filters, sorts]) for filters in (wanted, spelled))
    return Query(name, any_case, wanted, sorts, size, room, start, exact, cursor)


def rows_of(shape: str, value: Any) -> list[Row] | None:
    """A list's items as objects: a plain item is `value`, and an object's entry is `key` and `value`."""
    if shape == "entries":
        return [{"key": k, "value": v} for k, v in value.items()] if isinstance(value, dict) else None
    if not isinstance(value, list):
        return None
    if shape == "values":
        return [{"value": item} for item in value]
    return value if all(isinstance(item, dict) for item in value) else None


def as_listed(shape: str, rows: list[Row]) -> Any:
    if shape == "entries":
        return {row["key"]: row["value"] for row in rows}
    return [row["value"] for row in rows] if shape == "values" else rows


def key_of(search: Search, row: Row) -> str:
    return str(row[search.key]) if search.key in row else jsontext.canonical(row)


def spell_cursor(paging: Paging, last: Row, end: int, size: int | None) -> str | None:
    """The backend's cursor after `end` rows, where it is known how it makes them."""
    names = {"offset": end, "page": end // (size or end) + paging.first_page, "last": last}
    made = templates.fill(paging.cursor_is, Scope(names))
    if made is None or templates.has_guess(made):
        return None
    data = str(made).encode(errors="replace")
    if paging.encoding == "base64url":
        return base64.urlsafe_b64encode(data).decode().rstrip("=")
    return base64.b64encode(data).decode() if paging.encoding else str(made)


@dataclass(frozen=True, slots=True)
class Page:
    """One recorded result. `more` is None where nothing says whether the list goes on."""

    query: Query
    rows: list[Row]
    value: Json
    content: str
    total: int | None
    more: bool | None
    next_cursor: str | None

    @property
    def is_first(self) -> bool:
        return self.query.start == 0 and self.query.cursor is None


def page_of(search: Search, action: Recorded, defaults: Mapping[str, Json]) -> Page | None:
    """None for an error, which says nothing about the rows."""
    value, query = action.value, query_of(search, action.arguments, defaults)
    told = {name: paths.get(value, place) for name, place in search.places.items()}
    rows = rows_of(search.rows, told.get("records"))
    if rows is None:
        empty = search.none is not None and results.fits(search.none, value)
        return Page(query, [], value, action.content, None, False, None) if empty else None
    total = whole_number(told.get("total"))
    cursor = None if is_unset(told.get("cursor")) else str(told["cursor"])
    more: bool | None = None
    if isinstance(flag := told.get("more"), bool):
        more = flag
    elif pointers := [told[name] for name in ("cursor", "next_offset", "next_page") if name in told]:
        more = not all(map(is_unset, pointers))
    elif total is not None and query.cursor is None:
        more = query.start + len(rows) < total
    elif (pages := whole_number(told.get("pages"))) is not None and query.size:
        more = query.start + query.size < pages * query.size
    elif not rows or len(rows) < query.room:
        more = False
    return Page(query, rows, value, action.content, total, more, cursor)


def next_call(search: Search, page: Page, arguments: JsonObject) -> JsonObject | None:
    """The arguments that ask for the page after this one, if there is one."""
    paging = search.paging
    if not (page.more and page.rows):
        return None
    if paging.cursor and page.next_cursor:
        return {**arguments, paging.cursor: page.next_cursor}
    if paging.offset:
        return {**arguments, paging.offset: page.query.start + len(page.rows)}
    number = whole_number(arguments.get(paging.page or ""))
    return (
        {**arguments, paging.page: (paging.first_page if number is None else number) + 1}
        if paging.page
        else None
    )


@dataclass(slots=True)
class Listing:
    """What the pages of one list showed. `cursors` has the one that was given for each position."""

    query: Query
    pages: list[Page] = field(default_factory=list)
    positions: dict[int, Row] = field(default_factory=dict)
    cursors: dict[int, str] = field(default_factory=dict)
    total: int | None = None
    sure: bool = True

    @property
    def head(self) -> list[Row]:
        """The rows from the first, as far as none is missing."""
        rows: list[Row] = []
        while len(rows) in self.positions:
            rows.append(self.positions[len(rows)])
        return rows

    @property
    def complete(self) -> bool:
        return self.total == len(self.head)

    @property
    def goes_on(self) -> bool:
        """Whether the backend said that there are rows which nobody saw."""
        return not self.complete and (self.total is not None or any(page.more for page in self.pages))

    def add(self, page: Page, start: int, *, sure: bool) -> None:
        end = start + len(page.rows)
        self.pages.append(page)
        self.positions |= dict(enumerate(page.rows, start))
        self.sure &= sure and page.query.exact_start
        if page.next_cursor is not None:
            self.cursors[end] = page.next_cursor
        if page.total is not None:
            self.total = page.total
        elif page.more is False and (page.rows or start == 0 or start - 1 in self.positions):
            self.total = end


class Listings:
    """Pages put together, by the list that they are of."""

    def __init__(self, search: Search, pages: Iterable[tuple[Page, bool]]) -> None:
        """Each page comes with whether it is sure. They may be in any order."""
        self.by_name: dict[str, Listing] = {}
        self._any_case: dict[str, Listing] = {}
        self.cursors = Cursors()
        waiting = list(pages)
        # Two lists may have a cursor in common, so a page goes first to the list that has its very filters.
        for resume in (self.cursors.exact, self.cursors.resume):
            while len(left := [each for each in waiting if not self._add(search, *each, resume)]) < len(
                waiting
            ):
                waiting = left

    def _add(
        self, search: Search, page: Page, sure: bool, resume: Callable[[Query], Position | None]
    ) -> bool:
        place = resume(page.query) if page.query.cursor else (page.query, page.query.start)
        if place is None:
            return False
        query, start = place
        listing = self.by_name.setdefault(query.name, Listing(query))
        listing.add(page, start, sure=sure)
        self._any_case.setdefault(query.any_case, listing)
        if page.next_cursor is not None:
            self.cursors.add(page.next_cursor, query, start + len(page.rows), search)
        elif page.rows and search.paging.cursor and "cursor" not in search.places:
            # Some backends give no cursor, and take the key of the last row.
            self.cursors.add(key_of(search, page.rows[-1]), query, start + len(page.rows), search)
        return True

    def find(self, query: Query) -> Listing | None:
        return self.by_name.get(query.name) or self._any_case.get(query.any_case)
