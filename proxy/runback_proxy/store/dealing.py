"""Dealing conversations to reviewers: a different one to each, and first those whose labels are worth most.

A deal is a row in the store, so it holds across browsers and web apps. It only keeps reviewers out of each
other's way. What protects a label is the check in `labels.change`.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, TypeAlias

from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, and_, case, delete, func, insert, or_, select, update

from runback_proxy.store import labels, reading, tables
from runback_proxy.store.database import AnyRow, Query, among, rows_for
from runback_proxy.store.labels import LabelEntry, Picked
from runback_proxy.store.search import is_one_of, matches
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_proxy.traffic import Outcome

Condition: TypeAlias = ColumnElement[bool]

# A conversation is under way until it has had no call for this long.
QUIET = timedelta(minutes=5)
HOLD = timedelta(minutes=15)
SKIP = timedelta(hours=12)
# Within a filter, the choice is made among this many of the newest, so that it stays quick.
_POOL, _SEARCH_POOL = 500, 50
_UNUSUAL_EVERY = 3
_conversation, _deal, _member = tables.conversations.c, tables.deals.c, tables.job_members.c
_NUMBERS = select(_conversation.number)
_NEWEST = (_conversation.at.desc(), _conversation.number.desc())
_OUTGROWN = _conversation.number.in_(select(tables.outgrown.c.conversation))
_IS_MEMBER = _member.conversation == _conversation.number
_MEMBERS = select(_conversation.number, _member.job, _member.lot, _member.oddity).join_from(
    tables.job_members, tables.conversations, _IS_MEMBER
)
_SIZES = select(_member.job, func.count()).group_by(_member.job)
_LABELLED = (
    select(_member.job, func.count())
    .select_from(tables.conversations.outerjoin(tables.job_members, _IS_MEMBER))
    .where(_conversation.outcome.in_(["success", "failure"]))
    .group_by(_member.job)
)


class Choice(NamedTuple):
    """A conversation to deal, how it was picked, and the reason in words."""

    number: int
    picked: Picked
    reason: str


class Left(NamedTuple):
    """The conversations that want a label, but cannot be dealt to this reviewer now."""

    under_way: int
    held: int
    skipped: int


def under_way(now: datetime | None = None) -> Condition:
    return and_(_conversation.origin != "imported", _conversation.ended > (now or datetime.now(UTC)) - QUIET)


def _unfinished(now: datetime | None = None) -> Condition:
    """Whoever labelled a conversation as it stands has said that it ended."""
    return and_(under_way(now), or_(_conversation.outcome == "unknown", _OUTGROWN))


def unsettled(connection: Connection, ids: Collection[str]) -> tuple[set[str], set[str]]:
    """Those of these conversations that are under way, and those that have changed since their label."""
    query = select(_conversation.id, _unfinished(), _OUTGROWN).where(among(_conversation.id))
    rows = rows_for(connection, query, ids)
    return {name for name, is_live, _ in rows if is_live}, {name for name, _, grew in rows if grew}


@dataclass(frozen=True)
class Reviewer:
    """One browser's way through a selection.

    A selection of successes or failures is a second look, at those that were labelled before it `began`.
    """

    store: Store
    name: str
    selection: Selection
    began: datetime
    now: datetime = field(default_factory=lambda: datetime.now(UTC))

    def deal(self) -> str | None:
        """The id of a conversation that is now kept for this reviewer."""
        while True:
            # A search may take long, so the choice is made without the write lock, and checked under it.
            with self.store.database.reading() as connection:
                choice = next(self._choices(connection), None)
            if choice is None:
                return None
            with self.store.database.writing() as write:
                still = (_conversation.number == choice.number, self._wanted(), *self._free())
                if (name := write.connection.scalar(select(_conversation.id).where(*still))) is not None:
                    self._keep(write.connection, choice, HOLD)
                    return str(name)

    def skip(self, name: str) -> None:
        with self.store.database.writing() as write:
            for number in reading.named_by(write.connection, name):
                self._keep(write.connection, self._dealt(write.connection, number), SKIP, skipped=True)

    def forget_skips(self) -> None:
        with self.store.database.writing() as write:
            write.connection.execute(delete(tables.deals).where(_deal.reviewer == self.name, _deal.skipped))

    def label(self, name: str, outcome: Outcome, shown: str | None) -> LabelEntry:
        """Raises `ChangeRefusedError` if the conversation is no longer as it was `shown`."""
        with self.store.database.writing() as write:
            number = next(iter(reading.named_by(write.connection, name)), 0)
            picked = self._dealt(write.connection, number).picked
            entry = labels.change(write, name, outcome, shown, self.name, picked)
            own = update(tables.deals).where(_deal.reviewer == self.name, _deal.conversation == number)
            write.connection.execute(own.values(until=self.now, skipped=False))
            return entry

    def undo(self, name: str, entry: int) -> LabelEntry:
        """The conversation is the reviewer's again, or another would be dealt it as they reread it."""
        with self.store.database.writing() as write:
            undone = labels.undo(write, name, entry, self.name)
            (number,) = reading.named_by(write.connection, name)
            self._keep(write.connection, self._dealt(write.connection, number), HOLD)
            return undone

    def status(self, connection: Connection, number: int) -> tuple[bool, bool, str]:
        """Whether a conversation is under way, whether another reviewer has it, and why it was dealt."""
        query = select(_unfinished(self.now), self._held()).where(_conversation.number == number)
        is_under_way, is_held = connection.execute(query).one()
        return bool(is_under_way), bool(is_held), self._dealt(connection, number).reason

    def waiting(self) -> int | None:
        """How many want a label. To count within a search, it would have to read every match."""
        if self.selection.search:
            return None
        with self.store.database.reading() as connection:
            counted = select(func.count()).select_from(tables.conversations).where(*self._filters(connection))
            # Apart, each can use an index.
            parts = [(self._unreviewed(),), (_OUTGROWN, self._wanted(), ~self._unreviewed())]
            return sum(connection.scalar(counted.where(*part)) or 0 for part in parts)

    def left(self) -> Left:
        with self.store.database.reading() as connection:
            where = [self._wanted(), *self._filters(connection)]
            if self.selection.search:
                where = [is_one_of(self._pool(connection, [*where, ~and_(*self._free())]))]
            kind = case((_unfinished(self.now), 0), (self._held(), 1), (self._skipped(), 2))
            kinds = connection.scalars(select(kind).select_from(tables.conversations).where(*where)).all()
        return Left(*map(kinds.count, range(3)))

    def _filters(self, connection: Connection) -> list[Condition]:
        where = reading.conditions(connection, replace(self.selection, outcome=None, search=None, job=None))
        if self.selection.job is not None:
            # Asked of each candidate, where the list would first gather all of a large job.
            member = tables.job_members.alias().c
            own = (member.conversation == _conversation.number, member.job == self.selection.job)
            where.append(select(member.job).where(*own).exists())
        return where

    @property
    def is_second_look(self) -> bool:
        return self.selection.outcome not in (None, "unknown")

    def _unreviewed(self) -> Condition:
        if self.is_second_look:
            return and_(_conversation.outcome == self.selection.outcome, _conversation.labelled < self.began)
        return _conversation.outcome == "unknown"

    def _wanted(self) -> Condition:
        outcome = self.selection.outcome
        returned = _OUTGROWN if outcome is None else and_(_OUTGROWN, _conversation.outcome == outcome)
        return or_(self._unreviewed(), returned)

    def _among_deals(self, *where: Condition) -> Condition:
        return _conversation.number.in_(select(_deal.conversation).where(_deal.until > self.now, *where))

    def _held(self) -> Condition:
        return self._among_deals(_deal.reviewer != self.name, ~_deal.skipped)

    def _skipped(self) -> Condition:
        return self._among_deals(_deal.reviewer == self.name, _deal.skipped)

    def _free(self) -> list[Condition]:
        return [~_unfinished(self.now), ~self._held(), ~self._skipped()]

    def _dealt(self, connection: Connection, number: int) -> Choice:
        own = (_deal.reviewer == self.name, _deal.conversation == number)
        row = connection.execute(select(_deal.picked, _deal.reason).where(*own)).first()
        return Choice(number, row.picked, row.reason) if row else Choice(number, "chosen", "")

    def _keep(
        self, connection: Connection, choice: Choice, time: timedelta, *, skipped: bool = False
    ) -> None:
        """A reviewer holds one conversation at a time. An ended deal still says how its label came about."""
        own = _deal.reviewer == self.name
        same = and_(own, _deal.conversation == choice.number)
        connection.execute(delete(tables.deals).where(or_(same, _deal.until < self.now - SKIP)))
        held = update(tables.deals).where(own, ~_deal.skipped, _deal.until > self.now)
        connection.execute(held.values(until=self.now))
        row = {"conversation": choice.number, "picked": choice.picked, "reason": choice.reason}
        kept = {"reviewer": self.name, "until": self.now + time, "skipped": skipped}
        connection.execute(insert(tables.deals), row | kept)

    def _pool(self, connection: Connection, where: list[Condition], size: int = _POOL) -> list[int]:
        if not self.selection.search:
            return list(connection.scalars(_NUMBERS.where(*where).order_by(*_NEWEST).limit(size)))
        numbers: list[int] = []
        for found, _ in matches(connection, self.selection.search, where, _NEWEST):
            numbers += found
            if len(numbers) >= min(size, _SEARCH_POOL):
                break
        return numbers[:size]

    def _choices(self, connection: Connection) -> Iterator[Choice]:
        """The best first. Only the first is taken, so the later queries seldom run."""
        free = [*self._free(), *self._filters(connection)]
        own = self._among_deals(_deal.reviewer == self.name, ~_deal.skipped)
        for number in self._pool(connection, [own, self._wanted(), *free], 1):
            yield self._dealt(connection, number)
        for number in self._pool(connection, [_OUTGROWN, self._wanted(), *free], 1):
            yield Choice(number, "chosen", "It has changed since it was labelled.")
        where = [self._unreviewed(), *free]
        if self.is_second_look:
            # Those that another reviewer has just confirmed come last.
            where = [is_one_of(self._pool(connection, where))] if self.selection.search else where
            for number in connection.scalars(
                _NUMBERS.where(*where).order_by(_conversation.labelled).limit(1)
            ):
                yield Choice(number, "filtered", "Of these, it was labelled longest ago.")
        elif replace(self.selection, outcome=None, job=None) == Selection():
            yield from self._by_worth(connection, where, self.selection.job)
        elif pool := self._pool(connection, where):
            for choice in self._by_worth(connection, [is_one_of(pool)], self.selection.job, at_random=False):
                yield choice._replace(picked="filtered")

    def _by_worth(
        self, connection: Connection, where: list[Condition], only: str | None, *, at_random: bool = True
    ) -> Iterator[Choice]:
        """The job with fewest labels, and within it a random draw, so that a rate by job stays fair."""

        def first(query: Query) -> list[AnyRow]:
            return list(connection.execute(query.where(*where).limit(1)))

        dealt = connection.scalar(select(func.count()).where(_deal.reviewer == self.name)) or 0
        if dealt % _UNUSUAL_EVERY == _UNUSUAL_EVERY - 1:
            for row in first(_MEMBERS.where(_member.rank.is_not(None)).order_by(_member.rank)):
                yield Choice(row.number, "unusual", f"It is unusual for the job “{row.job}”: {row.oddity}.")
        sizes, labelled = dict(connection.execute(_SIZES).all()), dict(connection.execute(_LABELLED).all())
        jobs = [only] if only in sizes else [job for job in sizes if sizes[job] > labelled.get(job, 0)]
        last = connection.scalar(select(func.max(_member.conversation))) or 0
        uncounted = "It is the newest whose job has not been counted yet."
        # What came after the count stands for one more job, None.
        for job in sorted([*jobs, None], key=lambda job: (labelled.get(job, 0), -sizes.get(job, 0))):
            if job is None:
                newest = _NEWEST if last == 0 else (_conversation.number.desc(),)
                for row in first(_NUMBERS.where(_conversation.number > last).order_by(*newest)):
                    yield Choice(row.number, "newest", uncounted)
                continue
            order = (_member.lot,) if at_random else _NEWEST
            for row in first(_MEMBERS.where(_member.job == job).order_by(*order)):
                has = f"{labelled.get(job, 0):,} of {sizes[job]:,}"
                reason = f"Of the jobs left to review, “{job}” has the fewest labels: {has}."
                yield Choice(row.number, "sampled" if row.lot >= 0 else "newest", reason)
        for row in first(_NUMBERS.order_by(*_NEWEST)):
            yield Choice(row.number, "newest", uncounted)
