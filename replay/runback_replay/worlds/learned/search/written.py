"""What a trial's own writes have done to the rows of a search."""

from collections.abc import Mapping
from typing import Any

from runback_proxy.jsontext import Json
from runback_replay.basics.values import words
from runback_replay.worlds.learned import templates
from runback_replay.worlds.learned.history import Write
from runback_replay.worlds.learned.search.filters import Row, filter_for, fits, matches, values_of
from runback_replay.worlds.learned.search.pages import key_of
from runback_replay.worlds.learned.search.rows import Sighting, sighting_of
from runback_replay.worlds.learned.search_rules import Search
from runback_replay.worlds.learned.state import WorldState

_REMOVING = frozenset(["delete", "remove", "trash", "erase", "destroy"])


class Written:
    """The rows that this trial, or an edit to its scenario, has changed, made or removed.

    Where nobody read a record after a write, no rule says what the write does. Its name and its arguments
    are then taken at their word, and `presumed` is set: a search that still found what the agent had just
    deleted would send it round in circles.
    """

    def __init__(self, world_state: WorldState, collection: str | None, search: Search) -> None:
        self._search = search
        self.changes: dict[str, Row | None] = {}
        self.guessed = self.presumed = False
        done = (*world_state.records.edits, *world_state.writes_done)
        self.writes = [write for write in done if write.alters_rows(world_state.rules, collection, search)]
        # The tools that did something to a row, and nobody knows what.
        self.unexplained = {write.tool for write in self.writes if write.tool}
        if search.key is None or search.rows != "objects":
            return
        records = world_state.records
        collections = {collection, *(write.address[0] for write in self.writes if write.address)}
        for address in (*(edit.address for edit in records.edits), *records.written):
            if address and address[0] in collections:
                record: Any = templates.shown(records.glimpse(address))
                self.changes[address[1]] = record
                # A made-up id or time may put the row anywhere in the order.
                made_up = templates.has_guess(records.glimpse(address)) or world_state.inventor.is_new(
                    str(record)
                )
                self.guessed |= made_up or not records.is_sure(address)
        for write in world_state.writes_done:
            tool = world_state.rules.tool(write.tool)
            ruled = tool.sets or tool.appends or tool.deletes or tool.creates is not None
            if ruled and collection is not None:
                self.unexplained.discard(write.tool)
            elif not ruled and tool.collection in (None, collection):
                self._presume(write, search.key)

    def _presume(self, write: Write, key_field: str) -> None:
        fields = self._search.fields
        arguments = write.arguments
        given = {name: value for name, value in arguments.items() if name in fields and value is not None}
        key = write.address[1] if write.address else given.get(key_field)
        if key is None:
            made = sorted(write.reach - write.named)
            if len(made) == 1 and given.keys() | {key_field} == set(fields):
                self.changes[made[0]], self.presumed = {key_field: made[0], **given}, True
            return
        if not _REMOVING.isdisjoint(words(write.tool)) and len(arguments) == 1:
            self.changes[str(key)], self.presumed = None, True
            self.unexplained.discard(write.tool)
            return
        others = [value for name, value in arguments.items() if name not in fields]
        # As in update(id, field="status", value="closed").
        for name, value in (others, others[::-1]) if len(others) == 2 else ():
            given |= {name: value} if name in fields else {}
        if given.keys() - {key_field} and _is_update(write.tool):
            self.changes[str(key)], self.presumed = (self.changes.get(str(key)) or {}) | given, True

    def applied(self, row: Row) -> Row | None:
        """The row as it is now. A summary may have a count where its record has a list."""
        change = self.changes.get(key_of(self._search, row), {})
        if change is None:
            return None
        return row | {name: new for name, new in change.items() if name in row and _alike(new, row[name])}

    def may_match(self, wanted: Mapping[str, Json]) -> set[str]:
        """The changed rows that pass the filters, or that do so in every field that was changed."""
        search, whole = self._search, self.sightings
        found = {
            key
            for key, each in whole.items()
            if fits(search, wanted, {**wanted, **each.wanted}) and matches(search, wanted, each.row)
        }
        for key, change in self.changes.items():
            if change and key not in whole:
                tested = {n: v for n, v in wanted.items() if values_of(change, filter_for(search, n))}
                found |= {key} if tested and matches(search, tested, change) else set()
        return found

    @property
    def sightings(self) -> Mapping[str, Sighting]:
        """The changed records of which all of a row's fields are known."""
        found = {key: record and sighting_of(self._search, record) for key, record in self.changes.items()}
        return {key: each for key, each in found.items() if each}


def _is_update(tool: str) -> bool:
    """A reply to a message has a `body` too, but does not change that message's."""
    return not {"update", "set", "edit", "modify", "change", "rename", "reschedule"}.isdisjoint(words(tool))


def _alike(new: Any, old: Any) -> bool:
    return old is None or isinstance(new, (dict, list)) == isinstance(old, (dict, list))
