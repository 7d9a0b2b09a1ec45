"""Deleting traffic, with the contents that nothing else uses, and naming what was made from it."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection, and_, delete, insert, select, update

from runback_proxy.store import contents, reading, rows, search_blocks, tables
from runback_proxy.store.contents import OTHER, split
from runback_proxy.store.database import AnyRow, Query, StoreError, among, for_each, rows_for
from runback_proxy.store.store import Store
from runback_proxy.store.tables import splits, trials

_call, _conversation, _content = tables.calls.c, tables.conversations.c, tables.contents.c
_CALL_CONTENTS = select(
    _call.number, _call.request, _call.replies, _call.tools, _call.parameters, _call.undecoded, _call.results
)
_CONVERSATION_CONTENTS = select(
    *(_conversation[name] for name in ("number", "messages", "tools", "parameters", "agents"))
)
_MOST_LONGER_IDS = 10_000


class Scenario(Struct, frozen=True, order=True):
    """A scenario that was mined from a conversation."""

    suite: str
    id: str
    conversation: str


class Pruned(Struct, frozen=True):
    """What a prune deleted, or would delete.

    `scenarios` and `runs` hold copies of what was deleted, and are left for the user to deal with.

    `remains` says why the database's files could not be cleared of the deleted rows, if they could not.
    """

    conversations: list[str]
    calls: int
    messages: int
    scenarios: list[Scenario]
    runs: list[str]
    dry_run: bool = True
    remains: str | None = None


def prune(
    store: Store, refs: Sequence[str] = (), *, before: datetime | None = None, dry_run: bool = False
) -> Pruned:
    """Delete the conversations that `refs` name, and whatever was last active before `before`."""
    database = store.database
    if dry_run:
        with database.reading() as connection:
            return _Plan(store, connection, refs, before).report()
    with database.writing() as write:
        plan = _Plan(store, write.connection, refs, before)
        report = plan.report()
        plan.carry_out()
    try:
        remains = None if database.compact() else "Another program is reading the store."
    except StoreError as error:
        remains = str(error)
    return replace(report, dry_run=False, remains=remains)


class _Plan:
    """What a prune would delete, as of one moment."""

    def __init__(
        self, store: Store, connection: Connection, refs: Sequence[str], before: datetime | None
    ) -> None:
        self._connection = connection
        self._before = before
        numbers = {store.number_of(connection, ref) for ref in refs}
        self._named = self._column(select(_conversation.id).where(among(_conversation.number)), numbers)
        self._calls: set[int] = set()
        if before is not None:
            numbers.update(
                connection.scalars(select(_conversation.number).where(_conversation.ended < before))
            )
            loose = and_(_call.conversation.is_(None), _call.at < before)
            self._calls.update(connection.scalars(select(_call.number).where(loose)))
        self._numbers = numbers
        self._calls.update(self._column(select(_call.number).where(among(_call.conversation)), numbers))
        self._ids = self._column(select(_conversation.id).where(among(_conversation.number)), numbers)
        former = self._column(select(tables.aliases.c.alias).where(among(tables.aliases.c.call)), self._calls)
        self._names = {*self._ids, *former}
        self._unused = self._unused_contents()

    def _column(self, query: Query, values: Collection[object]) -> list[Any]:
        return [row[0] for row in rows_for(self._connection, query, values)]

    def _scan(self, query: Query) -> Iterator[AnyRow]:
        yield from self._connection.execute(query, execution_options={"yield_per": 2000})

    def _references(self, *, doomed: bool) -> Iterator[list[bytes]]:
        """The digests in each row that is to go, or in each that is to stay."""
        for number, *held in self._scan(_CONVERSATION_CONTENTS):
            if (number in self._numbers) == doomed:
                yield split(b"".join(filter(None, held)))
        for number, request, *held in self._scan(_CALL_CONTENTS):
            if (number in self._calls) == doomed:
                # The rest of a request is its conversation's messages, which are counted above.
                yield split(
                    b"".join(filter(None, [request and contents.unpack_request(request, b""), *held]))
                )

    def _unused_contents(self) -> set[bytes]:
        """Found by looking at every row, as counting uses would slow down each call that is recorded."""
        if not self._calls and not self._numbers:
            return set()
        unused = {digest for digests in self._references(doomed=True) for digest in digests}
        for digests in self._references(doomed=False):
            unused.difference_update(digests)
        dropped: set[bytes] = set()
        kept: set[bytes] = set()
        for digest, media in self._scan(
            select(_content.digest, _content.media).where(_content.media.is_not(None))
        ):
            (dropped if digest in unused else kept).update(split(media))
        return (unused | dropped) - kept

    def report(self) -> Pruned:
        mined = select(tables.mined).where(among(tables.mined.c.conversation))
        scenarios = sorted(Scenario(*row) for row in rows_for(self._connection, mined, self._names))
        # By the scenario's id alone, since a suite may have been moved or copied before it was run.
        tried = select(trials.c.run).where(among(trials.c.scenario)).distinct()
        affected = sorted(set(self._column(tried, {scenario.id for scenario in scenarios})))
        messages = sum(digest[0] != OTHER for digest in self._unused)
        return Pruned(sorted(self._ids), len(self._calls), messages, scenarios, affected)

    def carry_out(self) -> None:
        connection = self._connection
        self._cut_links()
        for column, values in (
            (_call.number, self._calls),
            (tables.links.c.call, self._calls),
            (tables.aliases.c.call, self._calls),
            (_content.digest, self._unused),
            (tables.mined.c.conversation, self._names),
            (splits.c.conversation, self._names),
            (tables.labels.c.conversation, self._names),
            (tables.early_labels.c.key, self._names),
            (tables.outgrown.c.conversation, self._numbers),
            (tables.deals.c.conversation, self._numbers),
            (tables.job_members.c.conversation, self._numbers),
            (tables.spent_prefixes.c.conversation, self._numbers),
        ):
            for_each(connection, delete(column.table).where(among(column)), values)
        rows.delete_conversations(connection, self._numbers)
        search_blocks.forget(connection, self._numbers)
        if self._calls:
            linked = select(tables.links.c.call).where(tables.links.c.call == tables.hooks.c.call)
            connection.execute(delete(tables.hooks).where(~linked.exists()))
        if self._before is not None:
            connection.execute(delete(tables.early_labels).where(tables.early_labels.c.posted < self._before))
            label = tables.labels.c
            owned = select(_conversation.number).where(_conversation.id == label.conversation).exists()
            connection.execute(delete(tables.labels).where(label.at < self._before, ~owned))
        self._spend_prefixes()

    def _spend_prefixes(self) -> None:
        """Or a second `prune T-17` would delete T-170. Nothing of the deleted id is kept but its length."""
        spent = tables.spent_prefixes
        wanted = {
            (number, len(name))
            for name in self._named
            for number in reading.starting_with(self._connection, name, _MOST_LONGER_IDS)
        }
        known = select(spent).where(among(spent.c.conversation))
        wanted -= {tuple(row) for row in rows_for(self._connection, known, {number for number, _ in wanted})}
        if wanted:
            self._connection.execute(
                insert(spent), [{"conversation": n, "length": size} for n, size in wanted]
            )

    def _cut_links(self) -> None:
        """A link may lead out of a conversation, where an explicit id changed on the way."""
        link = tables.links.c
        pairs = rows_for(
            self._connection, select(link.previous, link.next).where(among(link.call)), self._calls
        )
        for place, side in enumerate(("next", "previous")):
            staying = {pair[place] for pair in pairs} - self._calls - {None}
            freed = (
                update(tables.links).where(among(link.call)).values({side: None, f"{side}_cost": tables.FREE})
            )
            for_each(self._connection, freed, staying)
