"""Each conversation's job, as the web app last counted them. Lists filter by it, and dealing goes by it.

Finding jobs takes a pass over all the traffic, so the result is kept where every web app can use it.
"""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import delete, insert, select

from runback_proxy.store import tables
from runback_proxy.store.database import Database, among, chunks, for_each, rows_for

_member, _conversation = tables.job_members.c, tables.conversations.c
_STORED = select(_conversation.id, _member.job, _member.lot, _member.oddity, _member.rank).join(
    tables.job_members, _member.conversation == _conversation.number
)
_NUMBERS = select(_conversation.id, _conversation.number).where(among(_conversation.id))


class Member(NamedTuple):
    """A job's conversations are dealt in the order of their `lot`, which is negative where it is not random.

    An unusual one has its `oddity` in words, and a `rank` among the unusual ones.
    """

    job: str
    lot: int
    oddity: str | None = None
    rank: int | None = None


def save(database: Database, members: Mapping[str, Member]) -> None:
    """By conversation id. Only what differs is written, a little at a time, so recorders wait little."""
    with database.reading() as connection:
        stored = {name: tuple(rest) for name, *rest in connection.execute(_STORED)}
    for names in chunks([name for name, member in members.items() if stored.get(name) != member]):
        with database.writing() as write:
            numbers = {row.number: members[row.id] for row in rows_for(write.connection, _NUMBERS, names)}
            for_each(write.connection, delete(tables.job_members).where(among(_member.conversation)), numbers)
            if rows := [{"conversation": number, **member._asdict()} for number, member in numbers.items()]:
                write.connection.execute(insert(tables.job_members), rows)
