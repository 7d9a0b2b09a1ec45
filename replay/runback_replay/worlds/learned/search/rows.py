"""The rows that a search may find: those of this recording, and other conversations' where that is safe."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from runback_proxy.jsontext import Json
from runback_replay.basics.values import ids_in_text
from runback_replay.worlds.learned import templates
from runback_replay.worlds.learned.history import Event, altering
from runback_replay.worlds.learned.memory import Memory, rows_in
from runback_replay.worlds.learned.recorded import ids_in
from runback_replay.worlds.learned.rules import ToolRules
from runback_replay.worlds.learned.search.filters import Row, fits, folded, matches, narrows, values_of
from runback_replay.worlds.learned.search.pages import Listing, Listings, Page, key_of, page_of
from runback_replay.worlds.learned.search_rules import REMEMBERED, Search
from runback_replay.worlds.learned.state import WorldState

# One call looks through no more of other conversations' rows than this.
_MOST_BORROWED = 5000


@dataclass(frozen=True, slots=True)
class Sighting:
    """A row, with the filters of the call that gave it."""

    row: Row
    wanted: Mapping[str, Json]


def sighting_of(search: Search, record: Row) -> Sighting | None:
    """Another tool's object as a row, if it has all of a row's fields and shows what no row does."""
    if search.rows != "objects" or search.key is None or not record.keys() >= set(search.fields):
        return None
    remembered = (name for name, rule in search.filters.items() if rule.test in REMEMBERED)
    shown = {name: record[name] for name in remembered if name in record}
    return Sighting({name: record[name] for name in search.fields}, shown)


class Catalogue:
    """What all the conversations' calls of one search showed. It is built once for a suite."""

    def __init__(self, memory: Memory, name: str, tool: ToolRules, search: Search) -> None:
        answers = memory.answers_of(name)
        pages = [(p, memory.is_sure(a)) for a in answers if (p := page_of(search, a.action, tool.defaults))]
        self.listings = Listings(search, pages)
        self._search = search
        found = [
            Sighting(row, listing.query.wanted)
            for listing in self.listings.by_name.values()
            for row in listing.positions.values()
        ]
        records = (record for at, (record, _) in memory.records.items() if at[0] == tool.collection)
        found += filter(None, (sighting_of(search, record) for record in records))
        remembered = [name for name, rule in search.filters.items() if rule.test in REMEMBERED]
        distinct = {(key_of(search, s.row), *(folded(s.wanted.get(n)) for n in remembered)): s for s in found}
        self._all = list(distinct.values())
        self.by_key = {key_of(search, each.row): each for each in self._all}
        self._index: dict[str, dict[str, list[Sighting]]] = {}
        for argument, rule in search.filters.items():
            if rule.test in ("equal", "context"):
                index = self._index[argument] = {}
                for each in self._all:
                    values = values_of(each.row, rule) if rule.fields else [each.wanted.get(argument)]
                    for value in set(map(folded, values)):
                        index.setdefault(value, []).append(each)

    def near(self, wanted: Mapping[str, Json]) -> Iterable[Sighting]:
        """All the rows that could match, and others."""
        indexed = [
            self._index[name].get(folded(value), [])
            for name, value in wanted.items()
            if name in self._index and not isinstance(value, list)
        ]
        return min([self._all, *indexed], key=len)[:_MOST_BORROWED]


class KnownRows:
    """The rows that one trial's world knows of for one search, before the trial's own writes."""

    def __init__(self, world_state: WorldState, name: str, search: Search) -> None:
        self._world_state, self._name, self._search = world_state, name, search
        self._tool = world_state.rules.tool(name)
        self._done = {write.call for write in world_state.writes_done}

    def _is_early(self, entry: Event) -> bool:
        """Whether the result may show a write that this trial has yet to do."""
        action = entry.action
        undone = [write for write in entry.writes_done if write.call not in self._done]
        return bool(altering(self._world_state.rules, self._name, undone)) or any(
            write.may_change(action.arguments, action.content) for write in undone
        )

    @cached_property
    def _pages(self) -> list[tuple[Event, Page]]:
        entries = self._world_state.history.by_tool.get(self._name, ())
        return [(e, page) for e in entries if (page := page_of(self._search, e.action, self._tool.defaults))]

    @cached_property
    def own(self) -> Listings:
        """The scenario's lists. One that its recording read again after a write is taken as it first was."""
        first: dict[str, int] = {}
        pages = []
        for entry, page in self._pages:
            if self._is_early(entry):
                continue
            writes = 0 if entry.pristine else len(entry.writes_done)
            if first.setdefault(page.query.name, writes) == writes or page.query.cursor:
                pages.append((page, entry.pristine))
        given = (
            page_of(self._search, a, self._tool.defaults) for a in self._world_state.supplied(self._name)
        )
        # A team's answer may be of a later day. So it completes a list, but makes no other answer sure.
        seen = {page.query.name for page, _ in pages if page.is_first and page.more is False}
        pages += [(page, False) for page in given if page and page.query.name not in seen]
        return Listings(self._search, pages)

    def catalogue(self, wanted: Mapping[str, Json]) -> Catalogue | None:
        """Other conversations' rows, if a call with these filters may be shown them."""
        shared, memory = self._search.shared, self._world_state.memory
        if not shared or (isinstance(shared, list) and not wanted.keys() >= set(shared)):
            return None
        return memory.kept(self._name, lambda: Catalogue(memory, self._name, self._tool, self._search))

    def covering(self, wanted: Mapping[str, Json]) -> Listing | None:
        """The recording's narrowest complete list that holds all that these filters find."""
        whole = (listing for listing in self.own.by_name.values() if listing.complete)
        wider = [listing for listing in whole if narrows(self._search, wanted, listing.query.wanted)]
        return min(wider, key=lambda listing: (not listing.sure, len(listing.positions)), default=None)

    def matching(self, wanted: Mapping[str, Json]) -> list[Row]:
        """Every known row that may match, from the nearest source that has it."""
        search = self._search
        found: dict[str, Row] = {}
        for each in self._listed():
            if fits(search, wanted, each.wanted) and matches(search, wanted, each.row):
                found.setdefault(key_of(search, each.row), each.row)
        catalogue = self.catalogue(wanted)
        listed = {key_of(search, each.row) for each in self._listed() if fits(search, wanted, each.wanted)}
        for each in (*self._elsewhere(), *(catalogue.near(wanted) if catalogue else ())):
            key = key_of(search, each.row)
            if key in listed or not (fits(search, wanted, each.wanted) and matches(search, wanted, each.row)):
                continue
            listed.add(key)
            if key not in self._made and not self._is_disproved(key, each, wanted):
                found[key] = each.row
        return list(found.values())

    def public(self, key: str) -> Row | None:
        """The row that other conversations saw under this key, if any call at all may be shown it."""
        catalogue = self.catalogue({})
        each = catalogue.by_key.get(key) if catalogue else None
        return None if each is None or key in self._made else each.row

    def is_listed(self, key: str) -> bool:
        return any(key_of(self._search, each.row) == key for each in self._listed())

    def has_searched(self, wanted: Mapping[str, Json]) -> bool:
        """Whether the recording searched for the same subject, such as an account, with other filters."""
        search = self._search
        context = (name for name, rule in search.filters.items() if rule.test == "context")
        subject = {*search.needs, *context, *(name for name in wanted if ids_in({name: wanted[name]}))}
        return any(
            all(folded(page.query.wanted.get(name)) == folded(wanted.get(name)) for name in subject)
            for _, page in self._pages
        )

    def _listed(self) -> Iterator[Sighting]:
        for listing in self.own.by_name.values():
            yield from (Sighting(row, listing.query.wanted) for row in listing.positions.values())
        for entry, page in self._pages:
            rows = (row for row in page.rows if not self._gives_away(entry, row))
            yield from (Sighting(row, page.query.wanted) for row in rows)

    def _gives_away(self, entry: Event, row: Row) -> bool:
        """Whether the row was made or changed by a write that this trial has yet to do."""
        key = key_of(self._search, row)
        undone = (write for write in entry.writes_done if write.call not in self._done)
        return any(key in (write.subjects if write.address else write.reach) for write in undone)

    @cached_property
    def _made(self) -> set[str]:
        """The ids that the recording's writes made. A later conversation may have seen them."""
        made: set[str] = set()
        heard: set[str] = set()
        for entry in self._world_state.history.entries:
            action = entry.action
            heard.update(ids_in_text(action.call))
            told = ids_in_text(action.content)
            if self._world_state.rules.kind(action.tool) == "write" and not action.refused:
                made |= set(told) - heard
            heard.update(told)
        return made

    def _elsewhere(self) -> Iterator[Sighting]:
        """The rows in the scenario's records, and in the results of the recording's other reads."""
        world_state = self._world_state
        found = [
            templates.shown(record)
            for (collection, _), record in world_state.records.local().items()
            if collection == self._tool.collection
        ]
        for entry in world_state.history.entries:
            action = entry.action
            if action.tool != self._name and world_state.rules.kind(action.tool) == "read":
                found += [row for row in rows_in(action.value, {}) if not self._gives_away(entry, row)]
        records = (record for record in found if isinstance(record, dict))
        return filter(None, (sighting_of(self._search, record) for record in records))

    def _is_disproved(self, key: str, each: Sighting, wanted: Mapping[str, Json]) -> bool:
        """Whether a complete list of the recording's would have had this row, had it been there."""
        search, shown = self._search, {**wanted, **each.wanted}
        for listing in self.own.by_name.values():
            asked = listing.query.wanted
            unshown = (n for n, rule in search.filters.items() if rule.test in REMEMBERED and n in asked)
            alike = fits(search, asked, shown) and all(name in shown for name in unshown)
            if alike and listing.complete and matches(search, asked, each.row):
                return True
        return False
