"""One conversation's actions, read as a history of records: what was there first, and what each write did."""

import hashlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from msgspec import Struct, structs

from runback_proxy import jsontext
from runback_proxy.jsontext import Json, JsonObject
from runback_replay.basics import paths
from runback_replay.basics.values import ids_in_text, is_id
from runback_replay.worlds.learned import results
from runback_replay.worlds.learned.expressions import Scope, Unknown
from runback_replay.worlds.learned.recorded import Recorded, call_key, ids_in
from runback_replay.worlds.learned.rules import Effect, Rules
from runback_replay.worlds.learned.search_rules import Search

# A collection and a key.
Address: TypeAlias = tuple[str, str]
# Its values are JSON, and during a trial also guesses.
Record: TypeAlias = dict[str, Any]
T = TypeVar("T")
_NEAREST = 20


class Write(Struct, frozen=True):
    """An accepted write, or an edit to the start.

    `subjects` are the ids that it is about, `named` adds those in its lists, and `reach` is every id whose
    record it may have changed.
    """

    tool: str
    call: str
    address: Address | None
    subjects: frozenset[str]
    named: frozenset[str]
    reach: frozenset[str]

    @classmethod
    def of(cls, tool: str, arguments: JsonObject, address: Address | None, *records: Json) -> "Write":
        single = {name: value for name, value in arguments.items() if not isinstance(value, list)}
        subjects = ids_in(single).union(address[1:] if address else ())
        named = subjects | ids_in(arguments)
        reach = named.union(*map(ids_in, records))
        return cls(tool, call_key(tool, arguments), address, subjects if address else named, named, reach)

    @property
    def arguments(self) -> Any:
        return jsontext.loads(self.call[len(self.tool) :])

    def alters_rows(self, rules: Rules, collection: str | None, search: Search) -> bool:
        """Whether this may add, change or remove a row of a search.

        No id in a result tells that: the row may be on another page, or have left the list.
        """
        tool = rules.tool(self.tool)
        own = self.address[0] if self.address else tool.collection
        if collection is not None and collection in (own, *(effect.collection for effect in tool.also)):
            return True
        given = self.arguments.keys() & set(search.fields)
        return (own is None or collection is None) and (search.key in given or len(given) > 1)

    def answered(self, content: str) -> "Write":
        """A write that names no record reaches whatever its result names, such as a record that it made."""
        return (
            self
            if self.address
            else structs.replace(self, reach=self.reach.union(ids_in_text(content[:2000])))
        )

    def may_change(self, arguments: JsonObject, content: str, asked: frozenset[str] | None = None) -> bool:
        """Whether a call that once had this result may have another after this write. `asked` are its ids."""
        asked = ids_in(arguments) if asked is None else asked
        if not self.named or not arguments or not asked.isdisjoint(self.reach):
            return True
        return any(clue in content for clue in (self.subjects if asked else self.named))


@dataclass(slots=True)
class _AllWrites:
    """What many writes have named and reached, so that a call need not be held against each."""

    count: int = 0
    any_unnamed: bool = False
    subjects: set[str] = field(default_factory=set)
    named: set[str] = field(default_factory=set)
    reach: set[str] = field(default_factory=set)

    def add(self, write: Write) -> None:
        self.count += 1
        self.any_unnamed |= not write.named
        self.subjects |= write.subjects
        self.named |= write.named
        self.reach |= write.reach

    def may_change(self, arguments: JsonObject, content: str) -> bool:
        """Whether `Write.may_change` holds for any of them."""
        if not self.count:
            return False
        asked = ids_in(arguments)
        if self.any_unnamed or not arguments or not asked.isdisjoint(self.reach):
            return True
        return any(map(content.__contains__, self.subjects if asked else self.named))


@dataclass(slots=True)
class Event:
    """An action with the writes that came before it, and its record before and after, where seen."""

    action: Recorded
    writes_done: tuple[Write, ...]
    address: Address | None = None
    before: Record | None = None
    after: Record | None = None
    # A record that was read later, under an id that this write's result was the first to give.
    made: tuple[Address, Record] | None = None
    # A search that came after a write to its rows.
    rows_altered: bool = False
    # No write before it may have changed its result.
    pristine: bool = True
    # Among the history's entries.
    place: int = 0


@dataclass(frozen=True, slots=True)
class Reread:
    """A record that was read on both sides of one write, which was aimed at something else."""

    write: Event
    address: Address
    before: Record
    after: Record


def altering(rules: Rules, name: str, writes: Iterable[Write]) -> list[Write]:
    """The writes to the rows that a tool searches, or counts."""
    tool = rules.tool(name)
    if tool.search and tool.search.of:
        tool = rules.tool(tool.search.of)
    search = tool.search
    return [write for write in writes if write.alters_rows(rules, tool.collection, search)] if search else []


def digest(record: Json) -> str:
    return hashlib.sha256(jsontext.canonical(record).encode()).hexdigest()[:16]


def address_of(effect: Effect, scope: Scope) -> Address | None:
    try:
        key = scope.value(effect.key) if effect.key else None
    except Unknown:
        return None
    usable = isinstance(key, (str, int)) and not isinstance(key, bool)
    return (effect.collection, str(key)) if usable and effect.collection else None


def records_in(rules: Rules, action: Recorded) -> Iterator[tuple[Address, Record, bool]]:
    """The records in a result, and whether each is whole or a summary."""
    tool = rules.tool(action.tool)
    if tool.place is None or tool.collection is None or action.refused:
        return
    collection = rules.collections.get(tool.collection)
    for _, found in paths.select(action.value, tool.place):
        if not isinstance(found, dict):
            continue
        key = found.get(collection.key) if collection and collection.key else None
        address = address_of(tool, Scope({"args": action.arguments, "after": found}))
        address = (tool.collection, str(key)) if is_id(key, "id") else address
        if address:
            yield address, found, collection is None or all(name in found for name in collection.fields)


@dataclass(slots=True)
class History:
    """One conversation's actions, and the records that they show.

    `start` has each record as it was first seen, and None where the backend said that there is none.

    `summaries` has what was seen of other records. `late` are those first seen after a write that may have
    changed them.
    """

    entries: list[Event] = field(default_factory=list)
    by_call: dict[str, list[Event]] = field(default_factory=dict)
    start: dict[Address, Record | None] = field(default_factory=dict)
    summaries: dict[Address, Record] = field(default_factory=dict)
    late: set[Address] = field(default_factory=set)
    rereads: list[Reread] = field(default_factory=list)
    by_tool: dict[str, list[Event]] = field(default_factory=dict)
    # The reads to look values up in. One that shows the outcome of a write would give it away.
    untouched_reads: list[Recorded] = field(default_factory=list)
    _kept: dict[Hashable, Any] = field(default_factory=dict)

    def kept(self, name: Hashable, build: Callable[[], T]) -> T:
        """Something that is built from this history once, when it is first needed."""
        if name not in self._kept:
            self._kept[name] = build()
        built: T = self._kept[name]
        return built


def nearest(entries: Sequence[Event], writes_done: int) -> Sequence[Event]:
    """Of a long recording's many like calls, those that were made after about as many writes."""
    if len(entries) <= _NEAREST:
        return entries
    middle = bisect_left(entries, writes_done, key=lambda entry: len(entry.writes_done))
    start = max(0, min(middle - _NEAREST // 2, len(entries) - _NEAREST))
    same_stage = bisect_right(entries, writes_done, key=lambda entry: len(entry.writes_done))
    return entries[start : max(start + _NEAREST, same_stage)]


class _Reader:
    """Builds a `History`, one action at a time."""

    def __init__(self, rules: Rules) -> None:
        self.history = History()
        self._rules = rules
        self._writes: list[tuple[Write, Event]] = []
        self._writes_done: tuple[Write, ...] = ()
        # Each record as last seen, and how many writes there had been by then.
        self._current: dict[Address, tuple[Record, int]] = {}
        # The write whose effect on a record has not been seen yet.
        self._pending: dict[Address, Event] = {}
        self._written: set[Address] = set()
        # The ids that were first heard of in a write's result.
        self._makers: dict[str, Event] = {}
        self._heard = bytearray()
        self._all_writes = _AllWrites()
        # The keys that were written, and what the writes that name no record have reached.
        self._keys: set[str] = set()
        self._reached: set[str] = set()
        # For each tool, how many of the writes are known to leave its rows alone, or None once one did not.
        self._harmless: dict[str, int | None] = {}

    def add(self, action: Recorded) -> None:
        tool = self._rules.tool(action.tool)
        entry = Event(action, self._writes_done, address_of(tool, Scope({"args": action.arguments})))
        since = self._harmless.get(action.tool, 0)
        entry.rows_altered = since is None or bool(
            altering(self._rules, action.tool, self._writes_done[since:])
        )
        self._harmless[action.tool] = None if entry.rows_altered else len(self._writes_done)
        entry.pristine = not (
            entry.rows_altered or self._all_writes.may_change(action.arguments, action.content)
        )
        is_untouched = tool.kind == "read" and not (entry.address and entry.address[1] in self._reached)
        if is_untouched and not any(map(action.content.__contains__, self._keys)):
            self.history.untouched_reads.append(action)
        self.history.by_tool.setdefault(action.tool, []).append(entry)
        entry.place = len(self.history.entries)
        self.history.entries.append(entry)
        self.history.by_call.setdefault(action.call, []).append(entry)
        if entry.address in self._current and entry.address not in self._pending:
            entry.before = self._current[entry.address][0]
        if action.refused:
            collection = self._rules.collections.get(tool.collection or "")
            missing = collection and collection.missing and results.fits(collection.missing, action.value)
            if missing and entry.address and entry.address not in self._written:
                self.history.start.setdefault(entry.address, None)
        elif tool.kind == "write":
            self._write(entry)
        else:
            for address, record, whole in records_in(self._rules, action):
                self._see(entry, address, record, whole)
        self._heard += f"{action.call} {action.content} ".encode(errors="replace")

    def _write(self, entry: Event) -> None:
        action = entry.action
        for address, record, whole in records_in(self._rules, action):
            if entry.address in (None, address) and not self._rules.tool(action.tool).lists:
                entry.address, entry.after = address, record if whole else None
        write = Write.of(action.tool, action.arguments, entry.address, entry.before, entry.after)
        write = write.answered(action.content)
        if entry.after is None:
            keys = (key for key in ids_in_text(action.content[:2000]) if key not in action.call)
            self._makers |= {key: entry for key in keys if self._heard.rfind(key.encode()) < 0}
        self._all_writes.add(write)
        self._reached |= frozenset() if write.address else write.reach
        self._writes_done += (write,)
        self._writes.append((write, entry))
        if entry.address:
            self._written.add(entry.address)
            self._keys.add(entry.address[1])
            self._pending.pop(entry.address, None)
            if entry.after is None:
                self._pending[entry.address] = entry
            else:
                self._current[entry.address] = entry.after, len(self._writes)

    def _see(self, entry: Event, address: Address, record: Record, whole: bool) -> None:
        if not whole:
            if address not in self._written and address[1] not in self._makers:
                self.history.summaries[address] = record | self.history.summaries.get(address, {})
            return
        if address == entry.address:
            entry.after = record
        if address in self._pending:
            self._pending.pop(address).after = record
        elif address in self._current:
            before, since = self._current[address]
            between = [found for write, found in self._writes[since:] if address[1] in write.reach]
            if len(between) == 1:
                self.history.rereads.append(Reread(between[0], address, before, record))
        elif address[1] in self._makers:
            if address not in self._written:
                self._makers[address[1]].made = address, record
        elif address not in self._written:
            self.history.start[address] = record
            if self._all_writes.any_unnamed or address[1] in self._all_writes.reach:
                self.history.late.add(address)
        self._current[address] = record, len(self._writes)


def read_history(rules: Rules, actions: Sequence[Recorded]) -> History:
    reader = _Reader(rules)
    for action in actions:
        reader.add(action)
    return reader.history
