"""A list of conversations, a page at a time. Pages start from a conversation, so new traffic moves none."""

import time

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import literal, select, tuple_

from runback_proxy.store import filters, reading, tables
from runback_proxy.store.columns import Moment
from runback_proxy.store.search.matching import matches
from runback_proxy.store.selection import Selection, Summary
from runback_proxy.store.store import Store

_conversation = tables.conversations.c
_KEY = (_conversation.at, _conversation.number)


class Page(Struct, frozen=True):
    """`summaries` are newest first. `onward` is the id to go on from in the same direction, if there is more.

    `cut_short` says that a search ran out of time before the page was full.
    """

    summaries: list[Summary]
    onward: str | None
    cut_short: bool = False


def page(
    store: Store,
    selection: Selection,
    size: int,
    *,
    beyond: str | None = None,
    newer: bool = False,
    patience: float = 1.0,
) -> Page:
    """The conversations next older than `beyond`, or next `newer`. `patience` is in seconds."""
    deadline = time.monotonic() + patience
    order = [column.asc() if newer else column.desc() for column in _KEY]
    with store.database.reading() as connection:
        where = filters.conditions(connection, replace(selection, search=None))
        if beyond is not None:
            start = select(*_KEY).where(_conversation.number == store.number_of(connection, beyond))
            at, number = connection.execute(start).one()
            edge = tuple_(literal(at, Moment()), literal(number))
            where.append(tuple_(*_KEY) > edge if newer else tuple_(*_KEY) < edge)
        numbers: list[int] = []
        stopped_at = None
        if selection.search:
            for found, last in matches(connection, selection.search, where, order):
                numbers += found
                if len(numbers) > size:
                    break
                if time.monotonic() > deadline:
                    stopped_at = last
                    break
        else:
            query = select(_conversation.number).where(*where).order_by(*order).limit(size + 1)
            numbers += connection.scalars(query)
        shown = select(tables.conversations).where(_conversation.number.in_(numbers[:size]))
        rows = connection.execute(shown.order_by(*(column.desc() for column in _KEY))).all()
        end = numbers[size - 1] if len(numbers) > size else stopped_at
        onward = connection.scalar(select(_conversation.id).where(_conversation.number == (end or 0)))
        return Page(reading.summaries(connection, rows, store.prices), onward, stopped_at is not None)
