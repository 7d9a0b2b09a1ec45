"""Stored runs, trials and pilots. What they say is replay's business: here it is text and bytes."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, update
from sqlalchemy.dialects import postgresql, sqlite

from runback_proxy.errors import RunbackError
from runback_proxy.store.database import Query, among, rows_for
from runback_proxy.store.store import Store
from runback_proxy.store.tables import pilots, runs, trials

_NEWEST_PILOTS = select(pilots.c.record).order_by(pilots.c.created.desc())
# A person's verdict counts in place of the grader's.
_VERDICT = func.coalesce(trials.c.settled_verdict, trials.c.verdict)


class StoredRun(NamedTuple):
    """A run's record, with the number of its trials by verdict."""

    id: str
    updated: datetime
    record: str
    verdicts: dict[str, int]


class StoredTrial(NamedTuple):
    """A row of `trials`."""

    scenario: str
    number: int
    verdict: str
    summary: str
    transcript: bytes
    settlement: str | None = None


class RunStore:
    """The runs of a store, with their trials."""

    def __init__(self, store: Store) -> None:
        self._database = store.database

    def add(self, run: str, created: datetime, record: str) -> None:
        with self._database.writing() as write:
            write.connection.execute(
                insert(runs).values(id=run, created=created, updated=created, record=record)
            )

    def update(
        self, run: str, record: str, *, drop_verdict: str | None = None, drop: Sequence[tuple[str, int]] = ()
    ) -> None:
        """Also deletes the run's trials that have `drop_verdict`, and those that `drop` names."""
        with self._database.writing() as write:
            _touch(write.connection, run, record=record)
            for scenario, number in drop:
                named = (trials.c.run == run, trials.c.scenario == scenario, trials.c.number == number)
                write.connection.execute(delete(trials).where(*named))
            if drop_verdict:
                write.connection.execute(
                    delete(trials).where(trials.c.run == run, _VERDICT.in_([drop_verdict]))
                )

    def delete(self, run: str) -> None:
        with self._database.writing() as write:
            write.connection.execute(delete(trials).where(trials.c.run == run))
            write.connection.execute(delete(runs).where(runs.c.id == run))

    def find(self, ref: str) -> StoredRun:
        """By id, by the start of an id with or without its `run-`, or `last`."""
        start = f"run-{ref.strip().lower().removeprefix('run-')}"
        if start == "run-last":
            found = self.latest(1)
        else:
            found = self._read(select(runs).where(func.substr(runs.c.id, 1, len(start)) == start).limit(2))
        if not found or start == "run-":
            raise RunbackError(
                f"There is no run {ref!r} in {self._database.name}. `runback runs` lists them."
            )
        if len(found) > 1:
            raise RunbackError(f"{ref!r} fits several runs, such as {found[0].id} and {found[1].id}.")
        return found[0]

    def latest(self, limit: int, offset: int = 0) -> list[StoredRun]:
        return self._read(select(runs).order_by(runs.c.created.desc(), runs.c.id).limit(limit).offset(offset))

    def add_trials(self, run: str, rows: Sequence[StoredTrial]) -> None:
        """A trial that is already there stays as it is."""
        dialect = sqlite if self._database.is_sqlite else postgresql
        with self._database.writing() as write:
            _touch(write.connection, run)
            if rows:
                statement = dialect.insert(trials).on_conflict_do_nothing()
                write.connection.execute(statement, [{"run": run, **row._asdict()} for row in rows])

    def settle(
        self, run: str, scenario: str, number: int, verdict: str | None, settlement: str | None
    ) -> bool:
        """Sets a person's verdict, or with None takes it back. False if there is no such trial."""
        statement = update(trials).where(
            trials.c.run == run, trials.c.scenario == scenario, trials.c.number == number
        )
        with self._database.writing() as write:
            done = write.connection.execute(statement.values(settled_verdict=verdict, settlement=settlement))
            return done.rowcount > 0

    def summaries(self, run: str) -> list[tuple[str, str | None]]:
        """Each trial's summary and settlement."""
        columns = (trials.c.scenario, trials.c.number, trials.c.summary, trials.c.settlement)
        query = select(*columns).where(trials.c.run == run)
        with self._database.reading() as connection:
            # Sorted here, since the two databases collate differently.
            return [row[2:] for row in sorted(map(tuple, connection.execute(query)))]

    def trial(self, run: str, scenario: str, number: int) -> StoredTrial | None:
        query = select(*(trials.c[name] for name in StoredTrial._fields)).where(
            trials.c.run == run, trials.c.scenario == scenario, trials.c.number == number
        )
        with self._database.reading() as connection:
            row = connection.execute(query).first()
        return StoredTrial(*row) if row else None

    def _read(self, query: Query) -> list[StoredRun]:
        keys = (trials.c.run, _VERDICT)
        counting = select(*keys, func.count()).where(among(trials.c.run)).group_by(*keys)
        verdicts: defaultdict[str, dict[str, int]] = defaultdict(dict)
        with self._database.reading() as connection:
            rows = connection.execute(query).all()
            for run, verdict, number in rows_for(connection, counting, [row.id for row in rows]):
                verdicts[run][verdict] = number
        return [StoredRun(row.id, row.updated, row.record, verdicts[row.id]) for row in rows]


def _touch(connection: Connection, run: str, **values: str) -> None:
    connection.execute(update(runs).where(runs.c.id == run).values(updated=datetime.now(UTC), **values))


class PilotStore:
    """The pilots of a store."""

    def __init__(self, store: Store) -> None:
        self._database = store.database

    def add(self, pilot: str, created: datetime, record: str) -> None:
        with self._database.writing() as write:
            write.connection.execute(insert(pilots), {"id": pilot, "created": created, "record": record})

    def delete(self, pilot: str) -> None:
        with self._database.writing() as write:
            write.connection.execute(delete(pilots).where(pilots.c.id == pilot))

    def latest(self, limit: int) -> list[str]:
        with self._database.reading() as connection:
            return list(connection.execute(_NEWEST_PILOTS.limit(limit)).scalars())

    def find(self, ref: str) -> str:
        """By id, by the start of one, or `last`."""
        ref = ref.strip().lower()
        query = (
            _NEWEST_PILOTS.limit(1)
            if ref == "last"
            else _NEWEST_PILOTS.where(pilots.c.id.startswith(ref, autoescape=True))
        )
        with self._database.reading() as connection:
            found = connection.execute(query).scalars().all()
        if len(found) != 1:
            many = f"{len(found)} pilots that start with" if found else "no pilot"
            raise RunbackError(f"{self._database.name} has {many} {ref!r}.")
        return str(found[0])
