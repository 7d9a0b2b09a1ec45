"""Answering one call of a search: find its rows, apply the trial's writes, and cut out the page."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import same
from runback_replay.basics.world import Answer
from runback_replay.worlds.learned import results, templates
from runback_replay.worlds.learned.cursors import Cursors, Query
from runback_replay.worlds.learned.expressions import Guess, Scope
from runback_replay.worlds.learned.history import Write, altering, digest
from runback_replay.worlds.learned.recorded import Recorded
from runback_replay.worlds.learned.search import filters
from runback_replay.worlds.learned.search.filters import Row, filter_for, in_order, matches
from runback_replay.worlds.learned.search.pages import (
    Listing,
    as_listed,
    key_of,
    page_of,
    query_of,
    spell_cursor,
    whole_number,
)
from runback_replay.worlds.learned.search.rows import KnownRows, sighting_of
from runback_replay.worlds.learned.search.written import Written
from runback_replay.worlds.learned.search_rules import Search
from runback_replay.worlds.learned.state import WorldState


@dataclass(frozen=True, slots=True)
class _Found:
    """A query's rows, of which the first `certain` are sure to be the backend's first.

    `total` is how many the backend has, where that is known. `source` is the list that they are from.
    """

    rows: list[Row]
    certain: int = 0
    total: int | None = None
    sure: bool = False
    source: Listing | None = None


class Searching:
    """One call of a search, as it is being answered."""

    def __init__(self, world_state: WorldState, name: str, arguments: JsonObject, own: Search) -> None:
        self._world_state, self._name, self._arguments, self._own = world_state, name, arguments, own
        # A count is of the rows of another tool.
        self._tool = world_state.rules.tool(own.of or name)
        self._search = self._tool.search or own
        self._known = KnownRows(world_state, own.of or name, self._search)
        self._query = query_of(self._search, arguments, world_state.rules.tool(name).defaults)

    @cached_property
    def _written(self) -> Written:
        return Written(self._world_state, self._tool.collection, self._search)

    def is_stale(self, action: Recorded, writes: Sequence[Write]) -> bool:
        """Whether the rows that a call found after `writes` may not be those that it finds now."""
        if self._world_state.has_done(writes) and not self._world_state.records.edits:
            return False
        then = [write.call for write in altering(self._world_state.rules, self._name, writes)]
        now = [write.call for write in self._written.writes]
        if then == now:
            return False
        page = None if self._own.of else page_of(self._search, action, self._tool.defaults)
        if page is None:
            return not action.refused
        if set(then) - set(now) or not page.is_first or page.more is not False or self._may_have_joined():
            return True
        return any(key not in action.content for key in self._written.may_match(self._query.wanted))

    def _may_have_joined(self) -> bool:
        """Whether a write whose effect is not known, or only guessed, could have put a row in this list."""
        return self._written.guessed or not self._written.unexplained.issubset(self._tool.follows)

    def answer(self) -> Answer | None:
        """None where the world has nothing to go on."""
        query, start = self._resumed()
        if any(name not in query.wanted for name in self._search.needs):
            return None
        found = self._found(query)
        if query.name != self._query.name:
            # The cursor is taken to stand for the filters that the call left out.
            found = replace(found, sure=False)
        adds_up = "records" in str(self._own.answer)
        if self._own.of and (found.total is None or (adds_up and found.total != len(found.rows))):
            # A count of some of the rows would be a made-up figure.
            return None
        if start is None:
            start = self._position(found.rows)
        if start is None or not (found.rows or found.total is not None or self._may_be_none(query)):
            return None
        return self._page(query, found, start)

    def _resumed(self) -> tuple[Query, int | None]:
        """The query, with the filters that its cursor stands for, and its start if that is known yet."""
        query = self._query
        if query.cursor is None:
            return query, query.start
        catalogue = self._known.catalogue(query.wanted)
        known = [self._cursors, self._known.own.cursors, *([catalogue.listings.cursors] if catalogue else [])]
        places = (*(cursors.exact(query) for cursors in known), *(cursors.resume(query) for cursors in known))
        place = next(filter(None, places), None)
        if place is None:
            return query, None
        return replace(place[0], size=query.size, room=query.room), place[1]

    @property
    def _cursors(self) -> Cursors:
        return self._world_state.cursors.setdefault(self._name, Cursors())

    def _position(self, rows: list[Row]) -> int | None:
        """Where a cursor that the agent made by itself points, such as the key of any row."""
        paging, query = self._search.paging, self._query
        ends = (
            end
            for end, row in enumerate(rows, 1)
            if spell_cursor(paging, row, end, query.size) == query.cursor
        )
        return next(ends, None)

    def _may_be_none(self, query: Query) -> bool:
        """To know no row is a reason to say "none" of a search that often finds none, or near a known one."""
        search = self._search
        if any(filter_for(search, name).test == "any_word" for name in query.wanted):
            return False
        return bool(query.wanted) and (search.often_empty or self._known.has_searched(query.wanted))

    def _found(self, query: Query) -> _Found:
        if self._world_state.records.complete and self._tool.collection:
            return self._from_scenario(query)
        listing = self._known.own.find(query)
        wider = self._known.covering(query.wanted)
        if wider and not (listing and listing.complete):
            return self._after_writes(query, self._narrowed(query, wider))
        if listing is None and (catalogue := self._known.catalogue(query.wanted)):
            listing = catalogue.listings.find(query)
        return self._after_writes(query, self._gathered(query, listing))

    def _from_scenario(self, query: Query) -> _Found:
        """The scenario says that it lists every record."""
        search, records = self._search, self._world_state.records
        listed: Any = {at: templates.shown(r) for at, r in records.everywhere(self._tool.collection or "")}
        rows = [
            {name: record[name] for name in search.fields if name in record}
            for record in listed.values()
            if matches(search, query.wanted, record) and self._fits(query, record)
        ]
        clear = all(self._is_clear(query, {}, record) for record in listed.values())
        sure = clear and all(map(records.is_sure, listed)) and all(len(r) == len(search.fields) for r in rows)
        return _Found(self._sorted(query, rows), len(rows), len(rows), sure and self._is_ordered(query, rows))

    def _fits(self, query: Query, record: Row) -> bool:
        each = sighting_of(self._search, record)
        return each is None or filters.fits(self._search, query.wanted, each.wanted)

    def _narrowed(self, query: Query, wider: Listing) -> _Found:
        head, asked = wider.head, wider.query.wanted
        rows = [row for row in head if matches(self._search, _changed(query.wanted, asked), row)]
        sure = wider.sure and all(self._is_clear(query, asked, row) for row in head)
        for name, value in _changed(query.wanted, asked).items():
            rule = filter_for(self._search, name)
            kept = sum(filters.passes(rule, value, row) for row in head)
            # Left out, a filter may have a default, such as the last 30 days or open tickets. And the
            # backend may refuse a value that it does not know, where we would find nothing.
            sure &= kept > 0 if rule.test == "equal" else name in asked or 0 < kept < len(head)
        if query.sorts != wider.query.sorts:
            rows, sure = self._sorted(query, rows), sure and len(rows) < 2
        return _Found(rows, len(rows), len(rows), sure, wider)

    def _is_clear(self, query: Query, asked: Mapping[str, Json], row: Row) -> bool:
        """One filter that plainly rules the row out is enough."""
        judged = [
            (filters.passes(rule, value, row), filters.is_clear(rule, value, row))
            for name, value in _changed(query.wanted, asked).items()
            for rule in [filter_for(self._search, name)]
        ]
        return (False, True) in judged or all(clear for _, clear in judged)

    def _gathered(self, query: Query, listing: Listing | None) -> _Found:
        """The start of this very list, as far as it was seen, and then whatever else is known to match."""
        search, head = self._search, listing.head if listing else []
        if listing is None:
            return _Found(self._sorted(query, self._known.matching(query.wanted)))
        sure = listing.sure and not _changed(query.wanted, listing.query.wanted)
        keys = {key_of(search, row) for row in head}
        others = [] if listing.complete else self._known.matching(query.wanted)
        rest = self._sorted(query, [row for row in others if key_of(search, row) not in keys])
        if head and (order := self._order(query)):
            # One that belongs among the rows that were seen, and was not there, is not in this list.
            rest = [row for row in rest if in_order([head[-1], row], order)[0] is head[-1]]
        return _Found((head + rest)[: listing.total], len(head), listing.total, sure, listing)

    def _after_writes(self, query: Query, found: _Found) -> _Found:
        search, written = self._search, self._written
        contents = " ".join(page.content for page in found.source.pages) if found.source else ""
        upsets = self._world_state.disturbances(self._arguments, contents)
        sure = found.sure and all(not w.tool or w.tool in self._tool.follows for w in upsets)
        if written.writes:
            # A row that nobody has seen may have left the list, or joined it.
            sure &= found.total == found.certain and not self._may_have_joined()
        if not written.changes:
            return replace(found, sure=sure)
        # A row that has been changed may now match, though it did not when it was seen.
        unchanged = {key_of(search, row) for row in found.rows}
        loose = {name: value for name, value in query.wanted.items() if not filter_for(search, name).fields}
        moved = [
            r for r in self._known.matching(loose) if key_of(search, r) in written.changes.keys() - unchanged
        ]
        now: dict[str, Row] = {}
        for row in (*found.rows, *moved):
            key, new = key_of(search, row), written.applied(row)
            if new is not None and (key not in written.changes or matches(search, query.wanted, new)):
                now[key] = new
        joining = written.may_match(query.wanted) - now.keys()
        for key, each in written.sightings.items():
            if key in joining and filters.fits(search, query.wanted, each.wanted):
                now[key] = each.row
            elif key in joining and not self._known.is_listed(key):
                # Nothing shows whose the new row is. It is most likely of the account that is being served.
                now[key], sure = each.row, False
        rows, joined = list(now.values()), bool(now.keys() - unchanged)
        sure &= now.keys() >= joining
        if rows == found.rows:
            return replace(found, sure=sure)
        if joined:
            rows = self._sorted(query, rows)
        sure &= (
            not (written.guessed or written.presumed)
            and found.total == len(found.rows)
            and (not joined or self._is_ordered(query, rows))
        )
        total = None if found.total is None else found.total + len(rows) - len(found.rows)
        return _Found(rows, len(rows), total, sure, found.source)

    def _order(self, query: Query) -> str | None:
        return filters.order_for(self._search, query.sorts)

    def _is_ordered(self, query: Query, rows: list[Row]) -> bool:
        order = self._order(query)
        return len(rows) < 2 or (
            not query.sorts
            and bool(order)
            and len({filters.sort_key(order or "", r) for r in rows}) == len(rows)
        )

    def _sorted(self, query: Query, rows: list[Row]) -> list[Row]:
        rows = in_order(rows, self._order(query))
        for name, value in query.wanted.items():
            if (rule := filter_for(self._search, name)).test == "any_word":
                scores = [-filters.relevance(rule, value, row) for row in rows]
                rows = [rows[index] for index in sorted(range(len(rows)), key=scores.__getitem__)]
        return rows

    def _page(self, query: Query, found: _Found, start: int) -> Answer:
        own, size = self._own, None if self._own.of else query.size
        rows = found.rows[start : start + size if size else None]
        end, total = start + len(rows), len(found.rows) if found.total is None else found.total
        whole = found.total == len(found.rows) == found.certain
        sure = found.sure and (whole or (end <= found.certain and len(rows) == size))
        sure &= query.exact_start and self._is_plain()
        # A longer page than any that was seen may be more than the backend gives, and past the end of a
        # list it may say anything.
        sure &= bool(own.of) or (len(rows) <= max(query.room, 1) and bool(rows or not start))
        last = found.source.pages[-1] if found.source else None
        # Rows that are known to exist count only while this page is full: the next one ends the list.
        goes_on = total > end or bool(last and last.more and found.total is None and end == found.certain)
        more = end < len(found.rows) or (goes_on and len(rows) == size)
        counted: Callable[[Any], Any] = Guess if found.total is None else _as_is
        onward: Callable[[Any], Any] = _as_is if whole or end < found.certain or goes_on else Guess
        step = size or max(query.room, len(rows), 1)
        page = start // step + self._search.paging.first_page
        names = {
            "records": as_listed(self._search.rows, rows),
            "total": counted(total),
            "size": size,
            "offset": start,
            "page": page,
            "pages": counted(-(-total // step)) if size else Guess(-(-total // step)),
            "more": onward(more),
            "next_offset": onward(end if more else None),
            "next_page": onward(page + 1 if more else None),
            "cursor": onward(self._cursor(query, found, end) if more and "cursor" in own.places else None),
            "seen": last.value if last else {},
        }
        return self._filled(names, sure=sure, empty=not found.rows and not total)

    def _is_plain(self) -> bool:
        """Whether the call has nothing in it that the backend might take otherwise than we do."""
        search, paging = self._search, self._search.paging
        for name, value in self._arguments.items():
            if filters.is_unset(value) or name == paging.cursor or name in search.sorts:
                continue
            if name in paging.arguments:
                least = {paging.size: 1, paging.page: paging.first_page}.get(name, 0)
                if not isinstance(value, int) or (whole_number(value) or 0) < least or value < 0:
                    return False
            elif (rule := filter_for(search, name)).test == "ignored" and rule.guess:
                return False
        return True

    def _cursor(self, query: Query, found: _Found, end: int) -> str | Guess:
        """A cursor that this world will take back. It is a guess unless it is the backend's own."""
        source = found.source if found.source and found.source.query.name == query.name else None
        own = spell_cursor(self._search.paging, found.rows[end - 1], end, query.size)
        own = own or (source.cursors.get(end) if source else None)
        cursor = own or digest([self._name, query.name, end])
        self._cursors.add(cursor, query, end, self._search)
        return own or Guess(cursor)

    def _filled(self, names: dict[str, Any], *, sure: bool, empty: bool) -> Answer:
        own, defaults = self._own, self._world_state.rules.tool(self._name).defaults
        given = {name: value for name, value in self._arguments.items() if value is not None}
        scope = Scope({**names, "args": {**dict.fromkeys(own.filters), **defaults, **given}})
        worded = empty and own.none is not None
        value = templates.fill(own.none if worded else own.answer, scope)
        sure &= not templates.has_guess(value)
        for place in map(paths.parse, own.omits):
            if templates.shown(paths.get(value, place)) is None:
                value = paths.put(value, place, None, remove=True)
        # How the backend says "none" is not known until it has said so.
        answer = self._world_state.answer(value, sure=sure and (worded or not empty or bool(own.of)))
        return replace(answer, refused=worded and results.sounds_refused(answer.content, self._arguments))


def _as_is(value: Any) -> Any:
    return value


def _changed(wanted: Mapping[str, Json], asked: Mapping[str, Json]) -> dict[str, Json]:
    return {name: value for name, value in wanted.items() if not same(value, asked.get(name))}
