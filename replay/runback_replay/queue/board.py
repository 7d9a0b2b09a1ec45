"""What the waiting command and the workers tell each other.

A batch is one command's runs, and a Procrastinate queue whose jobs are trials. A shift is one worker's time
on one batch, and a Procrastinate worker. A job is fetched at most once: a trial that has to be run again gets
a new one, so a shift that was given up for dead finds its job gone.
"""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from importlib.metadata import version
from typing import LiteralString, TypeAlias, TypeVar

import msgspec
from msgspec import Struct
from procrastinate import PsycopgConnector
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job, Status
from procrastinate.manager import JobManager
from psycopg import AsyncConnection, OperationalError
from psycopg.conninfo import make_conninfo
from psycopg.errors import ForeignKeyViolation, RaiseException
from psycopg.sql import SQL, Identifier

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.store.database import StoreError
from runback_proxy.store.store import Store
from runback_replay.models.metering import Caller, Spend
from runback_replay.queue.schema import ensure_schema

# Seconds between heartbeats, and without one before a shift or a waiting command counts as dead.
BEAT = 0.5
SILENCE = 15.0
# How a shift ends a job.
STORED, HANDED_BACK, CAPPED = Status.SUCCEEDED, Status.ABORTED, Status.FAILED

Note: TypeAlias = Callable[[str], None]
SpendByRun: TypeAlias = dict[str, dict[Caller, Spend]]
T = TypeVar("T")


class TrialKey(Struct, frozen=True):
    run: str
    scenario: str
    number: int


class Ticket(Struct, frozen=True):
    """A trial's job. It is `lost` if the shift that took it has gone, or fallen silent."""

    id: int
    trial: TrialKey
    status: Status
    shift: int | None = None
    lost: bool = False


class Batch(Struct, frozen=True):
    """`spent` is what its runs had cost before it began."""

    id: str
    runs: tuple[str, ...]
    runback: str
    spent: float


class ShiftState(Struct, frozen=True):
    """`silence` is in seconds, and None once it has left. `problem` is why it could not go on."""

    id: int
    worker: str
    spent: float
    problem: str | None
    silence: float | None

    @property
    def active(self) -> bool:
        return self.problem is None and self.silence is not None and self.silence < SILENCE


class _Id(Struct):
    id: int | str


class _Unsettled(Struct):
    unsettled: str


class Board:
    """Every method raises `StoreError` when the database is out of reach, and may then be called again."""

    def __init__(self, connector: PsycopgConnector, schema: str, store: str, note: Note) -> None:
        self._connector = connector
        self._jobs = JobManager(connector)
        self._schema = schema
        self._store = store
        self._note = note
        self._down = False

    async def patiently(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Wait out an outage of the database."""
        while True:
            try:
                result = await attempt()
            except StoreError as error:
                if not self._down:
                    self._note(f"{str(error).rstrip('.')}. Trying again until it answers.")
                self._down = True
                await asyncio.sleep(BEAT)
                continue
            if self._down:
                self._note("The store answers again.")
            self._down = False
            return result

    async def open_batch(self, runs: Sequence[str], spent: float) -> Batch:
        batch = Batch(f"batch-{secrets.token_hex(6)}", tuple(runs), version("runback"), spent)
        await self._execute(
            "INSERT INTO batches VALUES (%(id)s, %(runs)s, %(runback)s, %(spent)s)",
            **msgspec.structs.asdict(batch) | {"runs": list(runs)},
        )
        return batch

    async def live_batches(self) -> list[Batch]:
        query = "SELECT * FROM batches WHERE open AND silence(heartbeat) < %(limit)s"
        return await self._rows(Batch, query, limit=SILENCE)

    async def batches_of(self, runs: Sequence[str]) -> list[Batch]:
        return await self._rows(
            Batch, "SELECT * FROM batches WHERE runs && %(runs)s::text[]", runs=list(runs)
        )

    async def renew(self, batch: Batch) -> bool:
        """The waiting command's heartbeat. False if another command has taken over."""
        query = "UPDATE batches SET heartbeat = now() WHERE id = %(batch)s AND open RETURNING id"
        return bool(await self._rows(_Id, query, batch=batch.id))

    async def close_batch(self, batch: Batch) -> None:
        await self._execute("UPDATE batches SET open = false WHERE id = %(batch)s", batch=batch.id)

    async def remove_batch(self, batch: Batch) -> list[SpendByRun]:
        """Gives what each of its shifts spent on trials that have no stored result."""
        query = """
            WITH jobs AS (DELETE FROM procrastinate_jobs WHERE queue_name = %(batch)s),
                workers AS (
                    DELETE FROM procrastinate_workers w USING shifts s
                    WHERE s.id = w.id AND s.batch = %(batch)s AND silence(w.last_heartbeat) > %(limit)s
                ),
                batch AS (DELETE FROM batches WHERE id = %(batch)s)
            SELECT unsettled FROM shifts WHERE batch = %(batch)s
        """
        rows = await self._rows(_Unsettled, query, batch=batch.id, limit=SILENCE)
        return [msgspec.json.decode(row.unsettled, type=SpendByRun) for row in rows]

    async def offer(self, batch: Batch, trials: Sequence[TrialKey], lock: str | None) -> None:
        """Trials with the same `lock` never run at once, whichever batch they are in."""
        jobs = [
            Job(
                queue=batch.id,
                lock=lock,
                queueing_lock=None,
                task_name="trial",
                task_kwargs=msgspec.structs.asdict(trial),
            )
            for trial in trials
        ]
        with self._translated():
            await self._jobs.batch_defer_jobs_async(jobs)

    async def tickets(self, batch: Batch) -> list[Ticket]:
        query = """
            SELECT j.id, args AS trial, status, worker_id AS shift,
                status = 'doing' AND coalesce(silence(last_heartbeat) > %(limit)s, true) AS lost
            FROM procrastinate_jobs j LEFT JOIN procrastinate_workers w ON w.id = worker_id
            WHERE queue_name = %(batch)s ORDER BY j.id
        """
        return await self._rows(Ticket, query, batch=batch.id, limit=SILENCE)

    async def withdraw(self, tickets: Sequence[Ticket]) -> None:
        query = "DELETE FROM procrastinate_jobs WHERE id = ANY(%(ids)s)"
        await self._execute(query, ids=[ticket.id for ticket in tickets])

    async def free_lock(self, lock: str) -> None:
        """The jobs of a command that was killed would hold the lock for ever."""
        query = """
            DELETE FROM procrastinate_jobs j USING batches b
            WHERE lock = %(lock)s AND b.id = queue_name AND silence(b.heartbeat) > 2 * %(limit)s
        """
        await self._execute(query, lock=lock, limit=SILENCE)

    def connection_name(self, shift: int) -> str:
        return f"runback worker {shift} {self._schema}"[:63]

    async def cut_off(self, shift: int) -> None:
        """A shift that froze while it stored a trial holds the store's write lock."""
        query = """
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE application_name = %(name)s AND state <> 'idle'
                AND datname = current_database() AND usename = current_user
        """
        await self._execute(query, name=self.connection_name(shift))

    async def shifts(self, batch: Batch) -> list[ShiftState]:
        query = """
            SELECT id, worker, spent, problem, silence(last_heartbeat) AS silence
            FROM shifts LEFT JOIN procrastinate_workers USING (id) WHERE batch = %(batch)s ORDER BY id
        """
        return await self._rows(ShiftState, query, batch=batch.id)

    async def silent_for(self, shift: int, seconds: float) -> bool:
        query = (
            "SELECT id FROM procrastinate_workers WHERE id = %(id)s AND silence(last_heartbeat) < %(limit)s"
        )
        return not await self._rows(_Id, query, id=shift, limit=seconds)

    async def join(self, batch: Batch, worker: str) -> int:
        with self._translated():
            shift = await self._jobs.register_worker()
        query = """
            INSERT INTO shifts (id, batch, worker)
            SELECT %(id)s, id, %(worker)s FROM batches WHERE id = %(batch)s FOR KEY SHARE
        """
        await self._execute(query, id=shift, batch=batch.id, worker=worker)
        return shift

    async def leave(self, shift: int) -> None:
        """Any job that it still holds is lost at once."""
        with self._translated():
            await self._jobs.unregister_worker(shift)

    async def give_up(self, shift: int, problem: str) -> None:
        text = problem.encode(errors="replace").decode().replace("\0", "")
        await self._execute("UPDATE shifts SET problem = %(text)s WHERE id = %(id)s", id=shift, text=text)

    async def beat(self, shift: int, spent: float, unsettled: SpendByRun) -> None:
        with self._translated():
            await self._jobs.update_heartbeat(shift)
        query = "UPDATE shifts SET spent = %(spent)s, unsettled = %(unsettled)s WHERE id = %(id)s"
        await self._execute(query, id=shift, spent=spent, unsettled=jsontext.dumps(unsettled))

    async def take(self, batch: Batch, shift: int) -> Ticket | None:
        with self._translated(expected=ForeignKeyViolation):
            job = await self._jobs.fetch_job([batch.id], shift)
            if job and job.id:
                return Ticket(job.id, msgspec.convert(job.task_kwargs, TrialKey), Status.DOING, shift)
        return None

    async def held(self, shift: int) -> set[int]:
        query = "SELECT id FROM procrastinate_jobs WHERE worker_id = %(id)s AND status = 'doing'"
        return {int(row.id) for row in await self._rows(_Id, query, id=shift)}

    async def finish(self, job: int, status: Status) -> None:
        """Does nothing if the job is gone, or finished."""
        with self._translated(expected=RaiseException):
            await self._jobs.finish_job_by_id_async(job, status, delete_job=False)

    async def _execute(self, query: LiteralString, **arguments: object) -> None:
        with self._translated():
            await self._connector.execute_query_async(query, **arguments)

    async def _rows(self, shape: type[T], query: LiteralString, **arguments: object) -> list[T]:
        with self._translated():
            rows = await self._connector.execute_query_all_async(query, **arguments)
        return [msgspec.convert(row, shape) for row in rows]

    @contextmanager
    def _translated(self, expected: type[Exception] | None = None) -> Iterator[None]:
        try:
            yield
        except ConnectorException as error:
            cause = error.__cause__
            if expected is None or not isinstance(cause, expected):
                kind = StoreError if isinstance(cause, OperationalError) else RunbackError
                line = str(cause or error).strip().partition("\n")[0]
                raise kind(f"Cannot use the queue in {self._store}: {line}") from None


@asynccontextmanager
async def open_board(store: Store, note: Note) -> AsyncIterator[Board]:
    _, parameters = store.engine.dialect.create_connect_args(store.engine.url)
    conninfo = make_conninfo(**{name: value for name, value in parameters.items() if name != "context"})
    schema = await asyncio.to_thread(ensure_schema, conninfo, store.name)

    async def configure(connection: AsyncConnection[object]) -> None:
        await connection.execute(SQL("SET search_path TO {}").format(Identifier(schema)))

    # An outage is told once by `patiently`, and not by the pool for each attempt.
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)
    connector = PsycopgConnector(
        conninfo=conninfo,
        # With no transaction left open, a frozen process holds no lock.
        kwargs={"autocommit": True},
        configure=configure,
        min_size=1,
        max_size=1,
        timeout=2,
        # The pool's pauses between attempts double, and would outgrow SILENCE.
        reconnect_timeout=1,
    )
    try:
        try:
            await connector.open_async()
        except OperationalError:
            raise StoreError(f"Cannot connect to the queue in {store.name}.") from None
        yield Board(connector, schema, store.name, note)
    finally:
        await connector.close_async()
