"""The store as the rest of Runback sees it."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Self, TypeVar

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection, Table, delete, func, insert, literal, select, text, tuple_

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Request
from runback_proxy.pricing import Prices
from runback_proxy.store import labels, reading, tables
from runback_proxy.store.contents import Loaded, split
from runback_proxy.store.database import AnyRow, Database, Query, among, for_each, rows_for
from runback_proxy.store.rows import import_conversations, stored_call
from runback_proxy.store.selection import Selection, Summary
from runback_proxy.store.tables import Moment
from runback_proxy.traffic import Call, Conversation, Outcome

T = TypeVar("T")

_ALL = Selection()
_PAGE = 250
_conversation = tables.conversations.c
_call = tables.calls.c
_CALLS = tables.calls.outerjoin(tables.conversations, _call.conversation == _conversation.number)
_FORMAT = text("(SELECT version_num FROM alembic_version)")
_KEY = (_conversation.at, _conversation.number)


class Store:
    """Recorded and imported traffic, on SQLite or PostgreSQL.

    Safe to share between threads. Every method raises `RunbackError` when the database cannot be used.
    """

    def __init__(self, database: Database, prices: Prices | None = None) -> None:
        """Calls that `prices` covers are read at those prices, whatever cost was stored with them."""
        self.prices = prices or {}
        self.database = database
        self.engine = database.engine
        # The path or URL, without any password.
        self.name = database.name

    @classmethod
    def open(cls, db: str, *, create: bool = False, prices: Prices | None = None, hold: bool = True) -> Self:
        return cls(Database(str(db), create=create, hold=hold), prices)

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add(self, conversations: Iterable[Conversation]) -> int:
        """Store all of them or none, skipping ids that are already there. Returns how many were new."""
        with self.database.writing() as write:
            added = import_conversations(write, conversations)
            labels.note_imported(write)
            return added

    def conversations(self, selection: Selection = _ALL) -> Iterator[Conversation]:
        """Oldest first, with their calls."""
        query = self._selected(select(tables.conversations), selection)
        return self._stream(query, tables.conversations, partial(reading.conversations, prices=self.prices))

    def conversation(self, ref: str, *, exact: bool = False) -> Conversation:
        """By id, former id, provider response id or, unless `exact`, the start of an id."""
        with self.database.reading() as connection:
            return reading.conversations(connection, self.named(connection, ref, exact=exact), self.prices)[0]

    def summary(self, ref: str) -> Summary:
        with self.database.reading() as connection:
            return reading.summaries(connection, self.named(connection, ref), self.prices)[0]

    def history(self, ref: str) -> labels.Standing:
        with self.database.reading() as connection:
            return labels.standing(connection, self.number_of(connection, ref))

    def named(self, connection: Connection, ref: str, *, exact: bool = False) -> Sequence[AnyRow]:
        number = self.number_of(connection, ref, exact=exact)
        return connection.execute(select(tables.conversations).where(_conversation.number == number)).all()

    def number_of(self, connection: Connection, ref: str, *, exact: bool = False) -> int:
        """The row number of the one conversation that `ref` names."""
        found = reading.named_by(connection, ref)
        if ref and not (found or exact):
            found = reading.starting_with(connection, ref, 4)
            if reading.was_pruned(connection, ref, found):
                raise RunbackError(f"There is no conversation {ref!r} in {self.name}: it was pruned.")
        if not found:
            raise RunbackError(f"There is no conversation {ref!r} in {self.name}.")
        if len(found) > 1:
            some = ", ".join(sorted(found.values())[:3])
            raise RunbackError(f"{ref!r} fits several conversations, such as {some}. Give the whole id.")
        return next(iter(found))

    def count(self, selection: Selection = _ALL) -> int:
        query = self._selected(select(func.count()).select_from(tables.conversations), selection)
        with self.database.reading() as connection:
            return int(connection.execute(query).scalar_one())

    def summaries(
        self, selection: Selection = _ALL, limit: int | None = None, offset: int = 0
    ) -> list[Summary]:
        """Newest first."""
        newest = (_conversation.at.desc(), _conversation.number.desc())
        # The skipped rows are counted off in an index, without reading them.
        page = self._selected(select(_conversation.number), selection).order_by(*newest).limit(limit)
        query = select(tables.conversations).where(
            _conversation.number.in_(page.offset(offset).correlate(None))
        )
        with self.database.reading() as connection:
            return reading.summaries(
                connection, connection.execute(query.order_by(*newest)).all(), self.prices
            )

    def calls(self, selection: Selection = _ALL) -> Iterator[Call]:
        """Oldest first. Includes calls that are in no conversation, unless more than a time is selected."""
        query: Query = select(tables.calls, _conversation.id.label("owner")).select_from(_CALLS)
        if selection != Selection(since=selection.since, until=selection.until):
            query = self._selected(query, selection).where(_call.conversation.is_not(None))
        else:
            at = func.coalesce(_conversation.at, _call.at)
            query = query.where(at >= selection.since) if selection.since else query
            query = query.where(at < selection.until) if selection.until else query

        def read(connection: Connection, rows: Sequence[AnyRow]) -> list[Call]:
            loaded = Loaded(connection, [row.replies for row in rows])
            return [reading.call_of(stored_call(row), row.owner, loaded, self.prices) for row in rows]

        return self._stream(query, tables.calls, read)

    def requests(self, call_ids: Sequence[str]) -> dict[str, Request]:
        """What each of these calls sent. Imported and undecoded calls are left out."""
        query = select(tables.calls, _conversation.messages).select_from(_CALLS).where(among(_call.id))
        with self.database.reading() as connection:
            return reading.requests(connection, rows_for(connection, query, call_ids))

    def undecoded(self, call_id: str) -> tuple[bytes, bytes] | None:
        """The request and response bodies of a call that could not be decoded. One that could is empty."""
        with self.database.reading() as connection:
            digests = connection.execute(select(_call.undecoded).where(_call.id == call_id)).scalar()
            if digests is None:
                return None
            request, response = map(Loaded(connection, [digests]).body, split(digests))
            return request, response

    def revision(self) -> int:
        """Take this before reading `Selection(changed_after=…)`, and no change falls between two looks."""
        with self.database.reading() as connection:
            return int(connection.execute(select(tables.state.c.revision)).scalar_one())

    def identity(self) -> tuple[str, int]:
        """What tells this store and its format from another, and its revision, which a backup has lower."""
        query = select(tables.state.c.identity, _FORMAT, tables.state.c.revision)
        with self.database.reading() as connection:
            identity, version, revision = connection.execute(query).one()
        return f"{identity} {version}", revision

    def traffic_version(self) -> tuple[int, int]:
        """Unlike `revision`, it changes only when a conversation or a label does."""
        with self.database.reading() as connection:
            return connection.scalar(select(func.max(_conversation.revision))) or 0, self.count()

    def find(self, key: str, *, tags: bool = True) -> list[str]:
        """The ids of the conversations with this id, else former id, else response id, else tag."""
        with self.database.reading() as connection:
            return list(reading.named_by(connection, key, tags=tags).values())

    def label(self, outcomes: Mapping[str, Outcome], source: labels.Source = "command") -> None:
        """Set all these outcomes or, if a conversation is missing, none. The start of an id will not do."""
        with self.database.writing() as write:
            numbered: dict[int, Outcome] = {}
            for key, outcome in outcomes.items():
                numbers = reading.named_by(write.connection, key)
                if not numbers:
                    raise RunbackError(f"There is no conversation {key!r} in {self.name}.")
                numbered |= dict.fromkeys(numbers, outcome)
            labels.set_outcomes(write, numbered, source)

    def note_scenarios(self, suite: str, sources: Mapping[str, str]) -> None:
        """Remember the conversation that each scenario came from, for `prune`."""
        mined = tables.mined
        rows = [{"suite": suite, "scenario": key, "conversation": source} for key, source in sources.items()]
        with self.database.writing() as write:
            for_each(
                write.connection,
                delete(mined).where(mined.c.suite == suite, among(mined.c.scenario)),
                sources,
            )
            if rows:
                write.connection.execute(insert(mined), rows)

    def _selected(self, query: Query, selection: Selection) -> Query:
        with self.database.reading() as connection:
            return query.where(*reading.conditions(connection, selection))

    def _stream(
        self, query: Query, table: Table, read: Callable[[Connection, Sequence[AnyRow]], list[T]]
    ) -> Iterator[T]:
        """Each page is a transaction of its own, so a slow consumer holds nothing up."""
        order = (table.c.at, table.c.number)
        page = query = query.order_by(*order).limit(_PAGE)
        while True:
            with self.database.reading() as connection:
                rows = connection.execute(page).all()
                items = read(connection, rows)
            yield from items
            if len(rows) < _PAGE:
                return
            page = query.where(
                tuple_(*order) > tuple_(literal(rows[-1].at, Moment()), literal(rows[-1].number))
            )


class Page(Struct, frozen=True):
    """One page of a list. It starts from a conversation, so new traffic does not move it.

    `summaries` are newest first. `onward` is the id to go on from in the same direction, if there is more.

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
        where = reading.conditions(connection, replace(selection, search=None))
        if beyond is not None:
            start = select(*_KEY).where(
                _conversation.number == store.number_of(connection, beyond, exact=True)
            )
            at, number = connection.execute(start).one()
            edge = tuple_(literal(at, Moment()), literal(number))
            where.append(tuple_(*_KEY) > edge if newer else tuple_(*_KEY) < edge)
        numbers: list[int] = []
        stopped_at = None
        if selection.search:
            # It brings numpy, which the recorder has no use for.
            from runback_proxy.store.search import matches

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
