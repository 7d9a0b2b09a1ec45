"""Finding a phrase in conversations, and the index that makes it quick.

The index only rules conversations out: each match is read to be sure. The web app keeps it up to date, and
the recorder never does.

It is a Bloom filter for each conversation, of every run of three and of six bytes in its text. A block's
filters are stored sideways: a slice holds one bit of each. A phrase therefore reads only the few slices that
its own runs fall into. A change to the runs, hashes or sizes needs a migration that empties the index.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    bindparam,
    delete,
    func,
    insert,
    select,
    tuple_,
    update,
)

from runback_proxy.messages import Message
from runback_proxy.store import contents, search_blocks, tables
from runback_proxy.store.database import Database, among, chunks, look_up, rows_for, run_many
from runback_proxy.store.search_blocks import CONVERSATIONS, ROWS
from runback_proxy.store.search_text import Match, first_match, fold, texts_of

Bits: TypeAlias = NDArray[np.uint8]
Runs: TypeAlias = NDArray[np.uint64]

_SLICES = 1 << 15
_SLICES_A_ROW = _SLICES // ROWS
_MOST_PROBES = 32
_GOLDEN = 0x9E3779B97F4A7C15
_conversation = tables.conversations.c
_DIALOGUES = select(_conversation.number, _conversation.id, _conversation.messages).where(
    among(_conversation.number)
)
# Fewer candidates than this are fetched and sorted. More are met soon enough by walking in order.
_SPARSE = 4000
_BATCH = 64
# A search reads this many conversations in a few hundredths of a second.
_FEW = 128
_INSERT_BITS = insert(tables.search_bits)


def _bodies(connection: Connection, digests: Iterable[bytes]) -> dict[bytes, bytes]:
    """The messages to search. The system prompt is left out, as it would match everything."""
    wanted = {digest for digest in digests if digest[0] not in (contents.SYSTEM, contents.OTHER)}
    return look_up(connection, tables.contents.c.digest, tables.contents.c.body, wanted)


def _texts_of(body: bytes) -> list[str]:
    return [fold(text) for _, text in texts_of(contents.decode(body, Message))]


def _saying(connection: Connection, digests: Collection[bytes], phrase: str) -> set[bytes]:
    """Those of the messages that hold the folded phrase."""
    # Most messages can be ruled out as they are stored, without decoding them. A phrase may run on
    # from one part to the next, so one of several parts cannot. Nor can one with escapes of its own.
    spelled = contents.encode(phrase)[1:-1] if phrase.isascii() and phrase.isprintable() else b""
    return {
        digest
        for digest, body in _bodies(connection, digests).items()
        if (spelled in body.lower() or not body.isascii() or body.count(b'"type":') > 1 or b"\\\\" in body)
        and any(phrase in text for text in _texts_of(body))
    }


def _runs_of(texts: Iterable[str]) -> Runs:
    """Each run as a number, the long ones first. They tell a phrase from its words in another order."""
    data = "\0".join(texts).encode(errors="surrogatepass")
    text = np.frombuffer(data, np.uint8).astype(np.uint64)
    short = text[:-2] << np.uint64(16) | text[1:-1] << np.uint64(8) | text[2:]
    return np.concatenate((short[:-3] << np.uint64(24) | short[3:], short))


def _probes_of(phrase: str) -> Runs:
    """There are none for a phrase of under three bytes, which then rules nothing out."""
    runs = _runs_of([phrase])
    if len(runs) <= _MOST_PROBES:
        return runs
    reach = max(len(runs) // 2 - 1, _MOST_PROBES)
    spread: Runs = runs[np.linspace(0, reach - 1, _MOST_PROBES).astype(int)]
    return spread


def _slices_of(runs: Runs, block: int) -> NDArray[np.intp]:
    """Each block hashes its own way, so a rare run that collides with a common one does so in few blocks."""
    mixed: Runs = (runs + np.uint64(block * _GOLDEN % 2**64)) * np.uint64(_GOLDEN)
    mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(_GOLDEN)
    return (mixed >> np.uint64(49)).astype(np.intp)


def is_one_of(numbers: Sequence[int]) -> ColumnElement[bool]:
    """Spelled into the statement, as there may be more than a database takes parameters."""
    return _conversation.number.in_(
        bindparam(None, numbers, BigInteger(), expanding=True, literal_execute=True)
    )


def matches(
    connection: Connection,
    phrase: str,
    where: Sequence[ColumnElement[bool]],
    order: Sequence[ColumnElement[Any]] = (),
) -> Iterator[tuple[list[int], int]]:
    """A batch at a time, in order: the numbers that match, and the last one that was looked at."""
    phrase = fold(phrase)
    possible = _possible(connection, phrase)
    query = select(_conversation.number).where(*where).order_by(*order)
    if np.count_nonzero(possible) < _SPARSE:
        query = query.where(is_one_of(np.flatnonzero(possible).tolist()))
    flags = possible.tobytes()
    with connection.execute(query, execution_options={"yield_per": 1000}) as walked:
        candidates = (number for number in walked.scalars() if flags[number])
        while batch := list(islice(candidates, _BATCH)):
            rows = rows_for(connection, _DIALOGUES, batch)
            held = {number: contents.split(messages) for number, _, messages in rows}
            said = _saying(connection, {digest for own in held.values() for digest in own}, phrase)
            named = {number for number, name, _ in rows if phrase in fold(name)}
            yield [n for n in batch if n in named or not said.isdisjoint(held[n])], batch[-1]


def excerpts(connection: Connection, ids: Collection[str], phrase: str) -> dict[str, Match]:
    """Where the phrase first comes in each of these conversations. One whose id alone has it is left out."""
    query = select(_conversation.id, _conversation.messages).where(among(_conversation.id))
    held = {name: contents.split(messages) for name, messages in rows_for(connection, query, ids)}
    found = {}
    for name, digests in held.items():
        bodies = _bodies(connection, digests)
        messages = (contents.decode(bodies[digest], Message) for digest in digests if digest in bodies)
        if match := first_match(messages, phrase):
            found[name] = match
    return found


def _possible(connection: Connection, phrase: str) -> NDArray[np.uint8]:
    """By conversation number: 0 where the index shows that the phrase is absent."""
    last = connection.execute(select(tables.state.c.last_conversation)).scalar_one()
    possible = np.ones((last // CONVERSATIONS + 1, CONVERSATIONS), np.uint8)
    indexed, probes = search_blocks.revisions(connection), _probes_of(phrase)
    if not indexed or not len(probes):
        return possible.ravel()
    wanted = {
        block: [
            divmod(block * ROWS * _SLICES_A_ROW + n, _SLICES_A_ROW)
            for n in _slices_of(probes, block).tolist()
        ]
        for block in indexed
    }
    keys = {key for places in wanted.values() for key, _ in places}
    rows = look_up(connection, tables.search_bits.c.number, tables.search_bits.c.bits, keys)
    for block, places in wanted.items():
        width = len(rows[places[0][0]]) // _SLICES_A_ROW
        joined = b"".join(rows[key][part * width : (part + 1) * width] for key, part in places)
        common = np.bitwise_and.reduce(np.frombuffer(joined, np.uint8).reshape(-1, width))
        possible[block] = np.unpackbits(common, count=CONVERSATIONS)
    flat = possible.ravel()
    flat[search_blocks.changed_since_indexed(connection, indexed)] = 1
    flat[
        search_blocks.holders(
            connection, _saying(connection, search_blocks.cleaned_digests(connection), phrase)
        )
    ] = 1
    return flat


def is_due(database: Database) -> bool:
    with database.reading() as connection:
        indexed = search_blocks.revisions(connection)
        waiting = len(search_blocks.changed_since_indexed(connection, indexed))
        for block in _unindexed(connection, indexed):
            waiting += len(_members(connection, block))
            if waiting > _FEW:
                break
        return waiting > _FEW or bool(indexed and search_blocks.cleaned_digests(connection))


def bring_up_to_date(database: Database) -> None:
    """Newest first, and a block to a transaction, so recorders wait little and a stop loses little."""
    with database.reading() as connection:
        revision = _revision(connection)
        indexed = search_blocks.revisions(connection)
        shared = (
            search_blocks.holders(connection, search_blocks.cleaned_digests(connection)) if indexed else []
        )
        work: dict[int, set[int]] = defaultdict(set)
        for number in (*search_blocks.changed_since_indexed(connection, indexed), *shared):
            work[number // CONVERSATIONS].add(number)
        untouched = [(number, was) for number, was in indexed.items() if number not in work]
        due = work.keys() | _unindexed(connection, indexed)
    for block in sorted(due, reverse=True):
        _index(database, block, work[block])
    with database.writing() as write:
        write.connection.execute(
            delete(tables.search_cleaned).where(tables.search_cleaned.c.revision <= revision)
        )
        for chunk in chunks(untouched):
            unchanged = tuple_(*tables.search_blocks.c).in_(chunk)
            write.connection.execute(update(tables.search_blocks).where(unchanged).values(revision=revision))


def _index(database: Database, block: int, redone: Collection[int]) -> None:
    with database.reading() as connection:
        revision, members = _revision(connection), _members(connection, block)
        was = search_blocks.revisions(connection).get(block)
        filters = np.zeros((CONVERSATIONS, _SLICES), np.uint8) if was is None else _load(connection, block)
        fresh = [n for n, changed in members.items() if was is None or changed > was or n in redone]
        for chunk in chunks(fresh, 64):
            _fill(connection, block, chunk, filters)
    rows = _rows(block, filters, members)
    with database.writing() as write:
        if search_blocks.revisions(write.connection).get(block, 0) > revision:
            return  # Another web app was quicker.
        # What was deleted or cleaned meanwhile must not come back into the store.
        now = _members(write.connection, block)
        if (same := members.items() & now.items()) != members.items():
            rows = _rows(block, filters, [number for number, _ in same])
        search_blocks.forget(write.connection, [block * CONVERSATIONS])
        write.connection.execute(insert(tables.search_blocks), {"number": block, "revision": revision})
        run_many(write.connection, _INSERT_BITS, ("number", "bits"), rows)


def _fill(connection: Connection, block: int, numbers: list[int], filters: Bits) -> None:
    query = select(_conversation.number, _conversation.id, _conversation.messages)
    rows = connection.execute(query.where(_conversation.number.in_(numbers))).all()
    bodies = _bodies(connection, (digest for row in rows for digest in contents.split(row.messages)))
    said = {digest: _texts_of(body) for digest, body in bodies.items()}
    for number, name, messages in rows:
        own = (text for digest in contents.split(messages) for text in said.get(digest, ()))
        filters[number % CONVERSATIONS] = 0
        filters[number % CONVERSATIONS][_slices_of(_runs_of([fold(name), *own]), block)] = 1


def _rows(block: int, filters: Bits, kept: Collection[int]) -> list[tuple[int, bytes]]:
    """Slices are only as wide as the block is full."""
    slices = np.zeros((max(kept, default=0) % CONVERSATIONS // 8 + 1, _SLICES), np.uint8)
    for number in kept:
        place = number % CONVERSATIONS
        slices[place // 8] |= filters[place] * np.uint8(128 >> place % 8)
    return [(block * ROWS + index, row.tobytes()) for index, row in enumerate(slices.T.reshape(ROWS, -1))]


def _load(connection: Connection, block: int) -> Bits:
    number = tables.search_bits.c.number
    query = select(tables.search_bits.c.bits).where(number.between(block * ROWS, (block + 1) * ROWS - 1))
    slices = np.frombuffer(b"".join(connection.scalars(query.order_by(number))), np.uint8).reshape(
        _SLICES, -1
    )
    return np.unpackbits(np.ascontiguousarray(slices.T), axis=0, count=CONVERSATIONS)


def _members(connection: Connection, block: int) -> dict[int, int]:
    """The revision of each conversation in the block."""
    within = _conversation.number.between(block * CONVERSATIONS, (block + 1) * CONVERSATIONS - 1)
    return dict(connection.execute(select(_conversation.number, _conversation.revision).where(within)).all())


def _unindexed(connection: Connection, indexed: Collection[int]) -> list[int]:
    first, last = (connection.scalar(select(end(_conversation.number))) for end in (func.min, func.max))
    if first is None or last is None:
        return []
    return [n for n in range(first // CONVERSATIONS, last // CONVERSATIONS + 1) if n not in indexed]


def _revision(connection: Connection) -> int:
    return int(connection.execute(select(tables.state.c.revision)).scalar_one())
