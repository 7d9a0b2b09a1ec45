"""Bringing the index up to date. The web app does that; the recorder never does."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
from sqlalchemy import Connection, delete, func, insert, select, tuple_, update

from runback_proxy.store import contents, tables
from runback_proxy.store.database import Database, chunks, run_many
from runback_proxy.store.search import blocks, texts
from runback_proxy.store.search.blocks import CONVERSATIONS, ROWS
from runback_proxy.store.search.signatures import SLICES, Bits, runs_of, slices_of

# A search reads this many conversations in a few hundredths of a second.
_FEW = 128
_conversation = tables.conversations.c
_INSERT_BITS = insert(tables.search_bits)


def is_due(database: Database) -> bool:
    with database.reading() as connection:
        indexed = blocks.revisions(connection)
        waiting = len(blocks.changed_since_indexed(connection, indexed))
        for block in _unindexed(connection, indexed):
            waiting += len(_members(connection, block))
            if waiting > _FEW:
                break
        return waiting > _FEW or bool(indexed and blocks.cleaned_digests(connection))


def bring_up_to_date(database: Database) -> None:
    """Newest first, and a block to a transaction, so recorders wait little and a stop loses little."""
    with database.reading() as connection:
        revision = _revision(connection)
        indexed = blocks.revisions(connection)
        shared = blocks.holders(connection, blocks.cleaned_digests(connection)) if indexed else []
        work: dict[int, set[int]] = defaultdict(set)
        for number in (*blocks.changed_since_indexed(connection, indexed), *shared):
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
        was = blocks.revisions(connection).get(block)
        filters = np.zeros((CONVERSATIONS, SLICES), np.uint8) if was is None else _load(connection, block)
        fresh = [n for n, changed in members.items() if was is None or changed > was or n in redone]
        for chunk in chunks(fresh, 64):
            _fill(connection, block, chunk, filters)
    rows = _rows(block, filters, members)
    with database.writing() as write:
        if blocks.revisions(write.connection).get(block, 0) > revision:
            return  # Another web app was quicker.
        # What was deleted or cleaned meanwhile must not come back into the store.
        now = _members(write.connection, block)
        if (same := members.items() & now.items()) != members.items():
            rows = _rows(block, filters, [number for number, _ in same])
        blocks.forget(write.connection, [block * CONVERSATIONS])
        write.connection.execute(insert(tables.search_blocks), {"number": block, "revision": revision})
        run_many(write.connection, _INSERT_BITS, ("number", "bits"), rows)


def _fill(connection: Connection, block: int, numbers: list[int], filters: Bits) -> None:
    query = select(_conversation.number, _conversation.id, _conversation.messages)
    rows = connection.execute(query.where(_conversation.number.in_(numbers))).all()
    bodies = texts.bodies(connection, (digest for row in rows for digest in contents.split(row.messages)))
    said = {digest: texts.texts_of(body) for digest, body in bodies.items()}
    for number, name, messages in rows:
        own = (text for digest in contents.split(messages) for text in said.get(digest, ()))
        filters[number % CONVERSATIONS] = 0
        filters[number % CONVERSATIONS][slices_of(runs_of([name.casefold(), *own]), block)] = 1


def _rows(block: int, filters: Bits, kept: Collection[int]) -> list[tuple[int, bytes]]:
    """Slices are only as wide as the block is full."""
    slices = np.zeros((max(kept, default=0) % CONVERSATIONS // 8 + 1, SLICES), np.uint8)
    for number in kept:
        place = number % CONVERSATIONS
        slices[place // 8] |= filters[place] * np.uint8(128 >> place % 8)
    return [(block * ROWS + index, row.tobytes()) for index, row in enumerate(slices.T.reshape(ROWS, -1))]


def _load(connection: Connection, block: int) -> Bits:
    number = tables.search_bits.c.number
    query = select(tables.search_bits.c.bits).where(number.between(block * ROWS, (block + 1) * ROWS - 1))
    slices = np.frombuffer(b"".join(connection.scalars(query.order_by(number))), np.uint8).reshape(SLICES, -1)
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
