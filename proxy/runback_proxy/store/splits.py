"""Each conversation's side of the train and test split, stored so that it never moves."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, TypeAlias

from sqlalchemy import Connection, insert, select

from runback_proxy.store.store import Store
from runback_proxy.store.tables import splits

Side: TypeAlias = Literal["train", "test"]


class Place(NamedTuple):
    """Where a conversation is in the split.

    `group` is shared by the conversations of one task or customer, and says nothing about either.
    """

    side: Side | None
    group: str


def places(store: Store) -> dict[str, Place]:
    with store.database.reading() as connection:
        return _read(connection)


def place_of(store: Store, conversation: str) -> Place | None:
    query = select(splits.c.side, splits.c.cluster).where(splits.c.conversation == conversation)
    with store.database.reading() as connection:
        row = connection.execute(query).first()
    return Place(*row) if row else None


def extend(store: Store, place_new: Callable[[Mapping[str, Place]], Mapping[str, Place]]) -> dict[str, Place]:
    """Add the places that `place_new` gives, knowing the present ones, and return them all.

    It runs under the write lock, so two people who mine at once cannot part one customer's conversations.
    """
    with store.database.writing() as write:
        placed = _read(write.connection)
        new = place_new(placed)
        rows = [
            {"conversation": key, "side": place.side, "cluster": place.group} for key, place in new.items()
        ]
        if rows:
            write.connection.execute(insert(splits), rows)
    return {**placed, **new}


def _read(connection: Connection) -> dict[str, Place]:
    return {row.conversation: Place(row.side, row.cluster) for row in connection.execute(select(splits))}
