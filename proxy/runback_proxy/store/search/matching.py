"""The conversations that hold a phrase."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import BigInteger, ColumnElement, Connection, bindparam, select

from runback_proxy.store import contents, tables
from runback_proxy.store.database import among, look_up, rows_for
from runback_proxy.store.search import blocks, texts
from runback_proxy.store.search.blocks import CONVERSATIONS, ROWS
from runback_proxy.store.search.signatures import SLICES_A_ROW, probes_of, slices_of

_conversation = tables.conversations.c
_DIALOGUES = select(_conversation.number, _conversation.id, _conversation.messages).where(
    among(_conversation.number)
)
# Fewer candidates than this are fetched and sorted. More are met soon enough by walking in order.
_SPARSE = 4000
_BATCH = 64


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
    phrase = phrase.casefold()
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
            said = texts.saying(connection, {digest for own in held.values() for digest in own}, phrase)
            named = {number for number, name, _ in rows if phrase in name.casefold()}
            yield [n for n in batch if n in named or not said.isdisjoint(held[n])], batch[-1]


def _possible(connection: Connection, phrase: str) -> NDArray[np.uint8]:
    """By conversation number: 0 where the index shows that the phrase is absent."""
    last = connection.execute(select(tables.state.c.last_conversation)).scalar_one()
    possible = np.ones((last // CONVERSATIONS + 1, CONVERSATIONS), np.uint8)
    indexed, probes = blocks.revisions(connection), probes_of(phrase)
    if not indexed or not len(probes):
        return possible.ravel()
    wanted = {
        block: [
            divmod(block * ROWS * SLICES_A_ROW + n, SLICES_A_ROW) for n in slices_of(probes, block).tolist()
        ]
        for block in indexed
    }
    keys = {key for places in wanted.values() for key, _ in places}
    rows = look_up(connection, tables.search_bits.c.number, tables.search_bits.c.bits, keys)
    for block, places in wanted.items():
        width = len(rows[places[0][0]]) // SLICES_A_ROW
        joined = b"".join(rows[key][part * width : (part + 1) * width] for key, part in places)
        common = np.bitwise_and.reduce(np.frombuffer(joined, np.uint8).reshape(-1, width))
        possible[block] = np.unpackbits(common, count=CONVERSATIONS)
    flat = possible.ravel()
    flat[blocks.changed_since_indexed(connection, indexed)] = 1
    flat[blocks.holders(connection, texts.saying(connection, blocks.cleaned_digests(connection), phrase))] = 1
    return flat
