"""The part of the `links` and `hooks` tables that one batch works on, read as needed and written once.

It lives for one transaction under the write lock, so neither `prune` nor another recorder can outdate it.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from math import inf
from operator import itemgetter

import msgspec
from sqlalchemy import Connection, bindparam, insert, select, tuple_, update
from sqlalchemy.dialects import postgresql, sqlite

from runback_proxy.recorder.fingerprints import Fingerprint
from runback_proxy.store import tables
from runback_proxy.store.database import AnyRow, among, chunks, rows_for, run_many
from runback_proxy.store.tables import FREE

_PAGE = 32
_KEYS_AT_ONCE = 200

_hook, _link = tables.hooks.c, tables.links.c
_HOOKED = select(_hook.key, _hook.at, tables.links).join(tables.links, _link.call == _hook.call)
_BY_KEYS = _HOOKED.where(among(_hook.key)).order_by(_hook.key).limit(_KEYS_AT_ONCE)
_place, _cursor = tuple_(_hook.at, _hook.call), tuple_(bindparam("at"), bindparam("number"))
_ONE_KEY = _HOOKED.where(_hook.key == bindparam("key")).limit(_PAGE)
_BEFORE = _ONE_KEY.where(_place <= _cursor).order_by(_hook.at.desc(), _hook.call.desc())
_AFTER = _ONE_KEY.where(_place > _cursor).order_by(_hook.at, _hook.call)
_BY_NUMBERS = select(tables.links).where(among(_link.call))
_INSERT_LINK = insert(tables.links)
_UPDATE_LINK = update(tables.links).where(_link.call == bindparam("number"))
_INSERT_HOOK = {
    "sqlite": sqlite.insert(tables.hooks).on_conflict_do_nothing(),
    "postgresql": postgresql.insert(tables.hooks).on_conflict_do_nothing(),
}
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Fingerprint).decode

# A time and a call's number.
Entry = tuple[float, int]
_FIRST, _LAST = (-inf, 0), (inf, 0)
ANY_NUMBER = 2**62


@cache
def _by_keys(count: int) -> str:
    """`_BY_KEYS` for SQLite. Its parameters are the keys, the limit and the offset."""
    compiled = _BY_KEYS.compile(dialect=sqlite.dialect())
    return compiled.construct_expanded_state({"among": [b""] * count}).statement


class Node:
    """A call with its neighbours. `stored` is the neighbours and costs that the database has, if any."""

    __slots__ = ("_fingerprint", "next", "next_cost", "number", "previous", "previous_cost", "stored")

    def __init__(
        self,
        number: int,
        fingerprint: Fingerprint | bytes,
        stored: tuple[int | None, float, int | None, float] | None = None,
    ) -> None:
        self.number = number
        self._fingerprint = fingerprint
        self.stored = stored
        self.previous, self.previous_cost, self.next, self.next_cost = stored or (None, FREE, None, FREE)

    @property
    def fingerprint(self) -> Fingerprint:
        if isinstance(self._fingerprint, bytes):
            self._fingerprint = _decode(self._fingerprint)
        return self._fingerprint

    @property
    def changed(self) -> bool:
        return self.stored != (self.previous, self.previous_cost, self.next, self.next_cost)


class Graph:
    """The links between calls, and the keys by which calls are found, for one batch."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.nodes: dict[int, Node] = {}
        self._entries: dict[bytes, list[Entry]] = {}
        # Keys with all their hooks in `_entries`, and for the common keys the stretches of time that are,
        # in order and apart.
        self._whole: set[bytes] = set()
        self._stretches: dict[bytes, list[tuple[Entry, Entry]]] = {}
        # Stored calls whose fingerprint was changed.
        self.revised: list[Node] = []
        self._new_hooks: list[tuple[bytes, float, int]] = []

    def prefetch(self, keys: Iterable[bytes]) -> None:
        """Read the hooks of many keys together. Those of a very common key are left to `walk`."""
        wanted = sorted(set(keys).difference(self._whole, self._stretches))
        for chunk in chunks(wanted, _KEYS_AT_ONCE):
            while chunk:
                rows = self._hooked_on(chunk)
                if len(rows) < _KEYS_AT_ONCE:
                    done, chunk = chunk, []
                else:
                    last = rows[-1][0]
                    rows = [row for row in rows if row[0] != last]
                    common = len(rows) < _KEYS_AT_ONCE - _PAGE
                    if common:
                        self._stretches[last] = []
                    place = chunk.index(last)
                    done, chunk = chunk[:place], chunk[place + common :]
                self._take(rows)
                self._whole.update(done)

    def _hooked_on(self, keys: list[bytes]) -> Sequence[AnyRow]:
        """Each call asks for several keys, on which SQLAlchemy would spend longer than SQLite."""
        if self._connection.dialect.name == "sqlite":
            return self._connection.exec_driver_sql(_by_keys(len(keys)), (*keys, _KEYS_AT_ONCE, 0)).all()
        return self._connection.execute(_BY_KEYS, {"among": keys}).all()

    def _take(self, rows: Iterable[AnyRow]) -> None:
        for key, at, number, previous, previous_cost, following, next_cost, fingerprint in rows:
            if number not in self.nodes:
                self.nodes[number] = Node(
                    number, fingerprint, (previous, previous_cost, following, next_cost)
                )
            self._enter(key, (at, number))

    def _enter(self, key: bytes, entry: Entry) -> bool:
        entries = self._entries.get(key)
        if entries is None:
            self._entries[key] = [entry]
            return True
        place = bisect_left(entries, entry)
        if place < len(entries) and entries[place] == entry:
            return False
        insort(entries, entry, place, place)
        return True

    def hook(self, key: bytes, at: float, node: Node) -> None:
        if self._enter(key, (at, node.number)):
            self._new_hooks.append((key, at, node.number))

    def has(self, key: bytes) -> bool:
        if key not in self._whole and key not in self._stretches:
            self.prefetch([key])
        return key in self._entries or key in self._stretches

    def walk(self, key: bytes, at: float, *, forwards: bool) -> Iterator[tuple[float, Node]]:
        """The calls hooked on `key` after `at`, or up to it, nearest first, with the seconds between."""
        entry: Entry | None = at, ANY_NUMBER
        while entry and (entry := self.beyond(key, entry, forwards)):
            yield abs(entry[0] - at), self.nodes[entry[1]]

    def beyond(self, key: bytes, cursor: Entry, forwards: bool) -> Entry | None:
        """The hook on `key` that is next after `cursor`, or before it."""
        if not self.has(key):
            return None
        entries, stretches = self._entries.setdefault(key, []), self._stretches.get(key)
        while True:
            place = bisect_right(entries, cursor) if forwards else bisect_left(entries, cursor) - 1
            entry = entries[place] if 0 <= place < len(entries) else None
            if stretches is None:
                return entry
            low, high = (cursor, entry or _LAST) if forwards else (entry or _FIRST, cursor)
            within = bisect_right(stretches, (low, _LAST)) - 1
            if within >= 0 and high <= stretches[within][1]:
                return entry
            self._read_around(key, cursor, stretches)

    def _read_around(self, key: bytes, cursor: Entry, stretches: list[tuple[Entry, Entry]]) -> None:
        bounds = []
        for query, end in ((_BEFORE, _FIRST), (_AFTER, _LAST)):
            rows = self._connection.execute(query, {"key": key, "at": cursor[0], "number": cursor[1]}).all()
            self._take(rows)
            bounds.append((rows[-1][1], rows[-1][2]) if len(rows) == _PAGE else end)
        low, high = bounds
        start = bisect_left(stretches, low, key=itemgetter(1))
        stop = bisect_right(stretches, high, key=itemgetter(0))
        if start < stop:
            low, high = min(low, stretches[start][0]), max(high, stretches[stop - 1][1])
        stretches[start:stop] = [(low, high)]

    def load(self, numbers: Collection[int]) -> None:
        wanted = [number for number in numbers if number not in self.nodes]
        for number, *stored, fingerprint in rows_for(self._connection, _BY_NUMBERS, wanted):
            self.nodes[number] = Node(number, fingerprint, tuple(stored))

    def node(self, number: int) -> Node:
        self.load([number])
        return self.nodes[number]

    def save(self) -> None:
        columns = ("previous", "previous_cost", "next", "next_cost")
        new, changed = [], []
        for node in self.nodes.values():
            links = (node.previous, node.previous_cost, node.next, node.next_cost)
            if node.stored is None:
                new.append((node.number, *links, _encode(node.fingerprint)))
            elif node.stored != links:
                changed.append((*links, node.number))
        connection = self._connection
        run_many(connection, _INSERT_LINK, ("call", *columns, "clues"), new)
        run_many(connection, _UPDATE_LINK, (*columns, "number"), changed)
        revised = [(_encode(node.fingerprint), node.number) for node in self.revised]
        run_many(connection, _UPDATE_LINK, ("clues", "number"), revised)
        run_many(connection, _INSERT_HOOK[connection.dialect.name], ("key", "at", "call"), self._new_hooks)
