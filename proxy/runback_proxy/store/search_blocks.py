"""Which conversations the search index covers, and what writers of traffic must tell it.

It is apart from `search.py` so that the recorder need not import numpy.

The index is kept in blocks of consecutive conversation numbers. A conversation is covered while its block
exists and is of no lower a revision than it is. So to drop a block is always safe.
"""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection, delete, insert, select

from runback_proxy.store import tables
from runback_proxy.store.contents import split
from runback_proxy.store.database import among, rows_for

CONVERSATIONS = 1024
ROWS = 8192
_conversation = tables.conversations.c


def revisions(connection: Connection) -> dict[int, int]:
    return dict(connection.execute(select(tables.search_blocks)).all())


def changed_since_indexed(connection: Connection, indexed: dict[int, int]) -> list[int]:
    """The conversations that have a block, and are newer than it."""
    if not indexed:
        return []
    query = select(_conversation.number, _conversation.revision)
    rows = connection.execute(query.where(_conversation.revision > min(indexed.values())))
    return [number for number, revision in rows if revision > indexed.get(number // CONVERSATIONS, revision)]


def cleaned_digests(connection: Connection) -> set[bytes]:
    return {
        digest
        for digests in connection.scalars(select(tables.search_cleaned.c.digests))
        for digest in split(digests)
    }


def holders(connection: Connection, digests: set[bytes]) -> list[int]:
    """The conversations that have any of these messages. It looks at every conversation."""
    if not digests:
        return []
    query = select(_conversation.number, _conversation.messages)
    rows = connection.execute(query, execution_options={"yield_per": 2000})
    return [number for number, messages in rows if not digests.isdisjoint(split(messages))]


def forget(connection: Connection, conversations: Iterable[int]) -> None:
    wanted = {number // CONVERSATIONS for number in conversations}
    for (block,) in rows_for(
        connection, select(tables.search_blocks.c.number).where(among(tables.search_blocks.c.number)), wanted
    ):
        connection.execute(delete(tables.search_blocks).where(tables.search_blocks.c.number == block))
        connection.execute(
            delete(tables.search_bits).where(
                tables.search_bits.c.number.between(block * ROWS, (block + 1) * ROWS - 1)
            )
        )


def forget_cleaned(connection: Connection, digests: Collection[bytes]) -> None:
    """For a transaction that has rewritten these messages, after it has written their conversations."""
    if digests:
        revision = connection.execute(select(tables.state.c.revision)).scalar_one()
        connection.execute(
            insert(tables.search_cleaned), {"revision": revision, "digests": b"".join(digests)}
        )
        written = select(_conversation.number).where(_conversation.revision == revision)
        forget(connection, connection.scalars(written).all())
