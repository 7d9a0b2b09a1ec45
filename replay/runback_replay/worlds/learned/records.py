"""One trial's records. Nothing is changed in place, so trials can start from the same objects."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from runback_proxy import jsontext
from runback_replay.basics.values import same
from runback_replay.grading.diff import ABSENT
from runback_replay.specs.scenario import WorldStart
from runback_replay.worlds.learned import templates
from runback_replay.worlds.learned.expressions import Lookup, Unknown
from runback_replay.worlds.learned.history import Address, History, Record, Write
from runback_replay.worlds.learned.memory import Memory, rows_in
from runback_replay.worlds.learned.rules import LOG, Rules


class Records:
    """A record is from the first of: this trial, the scenario, its recording, other conversations."""

    def __init__(self, rules: Rules, memory: Memory, history: History, start: WorldStart) -> None:
        self._rules, self._memory, self._history = rules, memory, history
        self.complete = start.complete
        self._given: dict[Address, Record | None] = {}
        # Whatever else the scenario's state holds, which only a bound function uses.
        self.rest: dict[str, Any] = {}
        for name, records in start.state.items():
            if is_collection(records):
                self._given |= {(name, key): record for key, record in records.items()}
            elif name != LOG:
                self.rest[name] = records
        self._names = {*rules.collections, *start.state} - {*self.rest, LOG}
        self._names |= {tool.collection for tool in rules.tools.values() if tool.collection}
        self._changed: dict[Address, Record | None] = {}
        self.changes = 0
        self._unsure: set[Address] = set()
        self._partial: set[Address] = set()
        self.edits = [
            Write.of("", {}, address)
            for address, record in self._given.items()
            if not same(record, self._recorded(address))
        ]

    def _recorded(self, address: Address) -> Record | None:
        if address in self._history.start:
            return self._history.start[address]
        record, _ = self._memory.records.get(address, (None, False))
        return record if record is not None and self._agrees(address, record) else None

    def _agrees(self, address: Address, record: Record) -> bool:
        """Whether another conversation's record fits all that this one saw of it."""
        seen = dict(self._history.summaries.get(address, {}))
        first = next(
            (e for e in self._history.entries if e.address == address and not e.action.refused), None
        )
        if first and first.after:
            tool = self._rules.tool(first.action.tool)
            if tool.creates is not None:
                return False
            written = {path.split(".")[0] for path in (*tool.sets, *tool.appends)}
            seen = {name: value for name, value in first.after.items() if name not in written} | seen
        return all(same(value, record.get(name, value)) for name, value in seen.items())

    def at_start(self, address: Address) -> Record | None:
        if address in self._given:
            return self._given[address]
        return None if self.complete else self._recorded(address)

    def get(self, address: Address) -> Record | None:
        """The whole record, if it exists and is known."""
        if address in self._partial:
            return None
        return self._changed[address] if address in self._changed else self.at_start(address)

    def glimpse(self, address: Address) -> Record | None:
        """As much as is known of the record."""
        if address in self._changed:
            return self._changed[address]
        return self.at_start(address) or (
            None if self.is_missing(address) else self._history.summaries.get(address)
        )

    def is_missing(self, address: Address) -> bool:
        """Known not to exist, which is more than not being known."""
        for layer in (self._changed, self._given):
            if address in layer:
                return layer[address] is None
        return self.complete or self._history.start.get(address, {}) is None

    def is_sure(self, address: Address) -> bool:
        if address in self._changed:
            return address not in self._unsure
        if self.complete or any(edit.address == address for edit in self.edits):
            return True
        if address in self._history.start:
            return address not in self._history.late
        return self._memory.records.get(address, (None, False))[1]

    def is_touched(self, address: Address) -> bool:
        return address in self._changed or any(edit.address == address for edit in self.edits)

    def put(self, address: Address, record: Record | None, *, sure: bool, whole: bool = True) -> None:
        self.changes += record != self.glimpse(address)
        self._changed[address] = record
        self._names.add(address[0])
        (self._unsure.discard if sure else self._unsure.add)(address)
        (self._partial.discard if whole else self._partial.add)(address)

    @property
    def written(self) -> list[Address]:
        return list(self._changed)

    def local(self) -> dict[Address, Record]:
        """The whole records that the scenario, its recording or this trial has."""
        addresses = (*(() if self.complete else self._history.start), *self._given, *self._changed)
        return {address: record for address in addresses if (record := self.get(address)) is not None}

    def everywhere(self, collection: str) -> Iterator[tuple[Address, Record]]:
        local = self.local()
        yield from ((address, record) for address, record in local.items() if address[0] == collection)
        for address in () if self.complete else self._memory.records:
            if (
                address[0] == collection
                and address not in local
                and (record := self.get(address)) is not None
            ):
                yield address, record

    def rows(self, clue: str) -> Iterator[Record]:
        """The objects in the records that are no longer as they were recorded."""
        for address, record in self.local().items():
            if self.is_touched(address):
                yield from rows_in(record, {})

    def lookups(self) -> dict[str, Lookup]:
        def get(collection: str, key: object) -> Record:
            record = self.get((collection, str(key)))
            if record is None:
                raise Unknown
            return record

        return {name: Lookup(partial(get, name)) for name in self._names}

    def snapshot(self) -> dict[str, Any]:
        state: dict[str, Any] = {name: {} for name in sorted(self._names)}
        started = {*self._given, *(() if self.complete else self._history.start)}
        for address in sorted(started | self._changed.keys()):
            record = self.glimpse(address)
            before = (
                None if address in started else self.at_start(address) or self._history.summaries.get(address)
            )
            if before is not None:
                # The first snapshot could not list this record, so only what changed in it is listed now.
                if record is None:
                    state[address[0]][address[1]] = None
                    continue
                fields = {name: record.get(name, ABSENT) for name in before | record}
                record = {
                    name: new for name, new in fields.items() if not same(new, before.get(name, ABSENT))
                }
            if record or (record is not None and before is None):
                state[address[0]][address[1]] = templates.shown(record, graded=True)
        return state | {name: jsontext.loads(jsontext.dumps(value)) for name, value in self.rest.items()}


def is_collection(value: object) -> bool:
    return isinstance(value, dict) and all(item is None or isinstance(item, dict) for item in value.values())
