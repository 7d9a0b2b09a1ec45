"""The queue in PostgreSQL: Procrastinate's tables, and our two for batches and sessions.

They hold no result, and stand in a schema apart from the store's migrations.
"""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import LiteralString, TypeAlias, TypeVar

import msgspec
from msgspec import Struct
from procrastinate import PsycopgConnector
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job, Status
from procrastinate.manager import JobManager
from procrastinate.schema import SchemaManager
from psycopg import AsyncConnection, Connection, Error, OperationalError
from psycopg.conninfo import make_conninfo
from psycopg.errors import ForeignKeyViolation, RaiseException
from psycopg.sql import SQL, Identifier, Literal

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.store.database import StoreError
from runback_proxy.store.store import Store
from runback_replay.models.metering import Caller, Spend

# Seconds between heartbeats, and without one before a session or a waiting command counts as dead.
BEAT = 0.5
SILENCE = 15.0
DATABASE_ERRORS = (StoreError, ConnectorException)
# With its id, this names a session's connections.
CONNECTION_PREFIX = "runback worker "

Note: TypeAlias = Callable[[str], None]
SpendByRun: TypeAlias = dict[str, dict[Caller, Spend]]
T = TypeVar("T")

_CREATION_LOCK = int.from_bytes(b"rbqueue")
_TABLES = """
CREATE TABLE batches (
    id text PRIMARY KEY,
    runs text[] NOT NULL,
    runback text NOT NULL,
    spent double precision NOT NULL,
    open boolean NOT NULL DEFAULT true,
    heartbeat timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE sessions (
    id text PRIMARY KEY,
    batch text NOT NULL REFERENCES batches ON DELETE CASCADE,
    worker text NOT NULL,
    spent double precision NOT NULL DEFAULT 0,
    unsettled text NOT NULL DEFAULT '{}',
    problem text,
    heartbeat timestamptz,
    worker_id bigint
);
-- Nobody can be heard while the server is down, so silence counts from its start at the earliest.
CREATE FUNCTION silence(heartbeat timestamptz) RETURNS double precision LANGUAGE sql STABLE STRICT AS
    'SELECT extract(epoch FROM now() - greatest(heartbeat, pg_postmaster_start_time()))::double precision';
"""
_FROM_FORMAT_1 = """
ALTER TABLE shifts RENAME TO sessions;
ALTER TABLE sessions ALTER id TYPE text, ADD heartbeat timestamptz, ADD worker_id bigint;
"""


class Batch(Struct, frozen=True):
    """One waiting command's runs. `spent` is what they had cost before, and `runback` is its version."""

    id: str
    runs: tuple[str, ...]
    runback: str
    spent: float
    open: bool = True
    silence: float = 0.0

    def __str__(self) -> str:
        return ", ".join(self.runs)

    @property
    def live(self) -> bool:
        return self.open and self.silence < SILENCE

    @property
    def abandoned(self) -> bool:
        """Whether its command has been gone for so long that its workers have stopped too."""
        return self.silence > 2 * SILENCE


class SessionState(Struct, frozen=True):
    """What a session last reported. `silence` is the seconds since then, and None once it has ended.

    `problem` is why it gave up, and `worker_id` is the Procrastinate worker that it runs.
    """

    id: str
    worker: str
    spent: float
    problem: str | None
    worker_id: int | None
    silence: float | None

    @property
    def active(self) -> bool:
        return self.problem is None and self.silence is not None and self.silence < SILENCE


class Queue:
    """A connection to the queue. Its SQL is for our tables; Procrastinate's are reached through `jobs`."""

    def __init__(self, connector: PsycopgConnector, store: str, note: Note) -> None:
        self.connector = connector
        self.jobs = JobManager(connector)
        self._execute = connector.execute_query_async
        self._store, self._note = store, note

    async def retry_on_outage(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat `attempt` until the database answers. It may be cut off anywhere, so must read afresh."""
        down = False
        while True:
            try:
                result = await attempt()
            except DATABASE_ERRORS as raised:
                # These two mean that another process has just taken a job or a worker away.
                if not isinstance(raised.__cause__, (RaiseException, ForeignKeyViolation)):
                    error = _translated(raised, self._store)
                    if not isinstance(error, StoreError):
                        raise error from None
                    if not down:
                        self._note(f"{str(error).rstrip('.')}. Trying again until it answers.")
                    down = True
                await asyncio.sleep(BEAT)
                continue
            if down:
                self._note("The store answers again.")
            return result

    async def stalled_jobs(self, batch: Batch) -> list[Job]:
        """The jobs whose worker has gone or fallen silent. Time when the server was down does not count."""
        server = await self.connector.execute_query_one_async("SELECT silence('epoch') AS uptime")
        jobs = await self.jobs.get_stalled_jobs(queue=batch.id, seconds_since_heartbeat=SILENCE)
        return [job for job in jobs if job.worker_id is None or server["uptime"] > SILENCE]

    async def remove_job(self, job: Job) -> None:
        """Delete a job that is waiting or running. One that has just ended is left alone."""
        try:
            await self.jobs.finish_job(job, Status.ABORTED, delete_job=True)
        except ConnectorException as error:
            if not isinstance(error.__cause__, RaiseException):
                raise

    async def add_batch(self, runs: Sequence[str], spent: float) -> Batch:
        batch = Batch(f"batch-{secrets.token_hex(6)}", tuple(runs), version("runback"), spent)
        query = "INSERT INTO batches VALUES (%(id)s, %(runs)s::text[], %(runback)s, %(spent)s)"
        await self._execute(query, id=batch.id, runs=list(runs), runback=batch.runback, spent=spent)
        return batch

    async def batches(self) -> list[Batch]:
        return await self._rows(Batch, "SELECT *, silence(heartbeat) FROM batches")

    async def renew(self, batch: Batch) -> bool:
        """The waiting command's heartbeat. False if another command has taken over."""
        query = "UPDATE batches SET heartbeat = now() WHERE id = %(id)s AND open RETURNING *"
        return bool(await self._rows(Batch, query, id=batch.id))

    async def close_batch(self, batch: Batch) -> None:
        await self._execute("UPDATE batches SET open = false WHERE id = %(id)s", id=batch.id)

    async def remove_batch(self, batch: Batch) -> list[SpendByRun]:
        """Gives what each of its sessions spent on trials that have no stored result."""
        query = """
            WITH removed AS (DELETE FROM batches WHERE id = %(id)s)
            SELECT unsettled FROM sessions WHERE batch = %(id)s
        """
        rows = await self.connector.execute_query_all_async(query, id=batch.id)
        return [msgspec.json.decode(row["unsettled"], type=SpendByRun) for row in rows]

    async def add_session(self, batch: Batch, worker: str) -> str:
        session = secrets.token_hex(8)
        query = """
            INSERT INTO sessions (id, batch, worker, heartbeat)
            SELECT %(id)s, id, %(worker)s, now() FROM batches WHERE id = %(batch)s FOR KEY SHARE
        """
        await self._execute(query, id=session, batch=batch.id, worker=worker)
        return session

    async def sessions(self, batch: Batch) -> list[SessionState]:
        query = "SELECT *, silence(heartbeat) FROM sessions WHERE batch = %(batch)s"
        return await self._rows(SessionState, query, batch=batch.id)

    async def report(self, session: str, worker_id: int | None, spent: float, unsettled: SpendByRun) -> None:
        query = """
            UPDATE sessions SET heartbeat = now(), worker_id = %(worker)s, spent = %(spent)s,
                unsettled = %(calls)s WHERE id = %(id)s
        """
        await self._execute(query, id=session, worker=worker_id, spent=spent, calls=jsontext.dumps(unsettled))

    async def give_up(self, session: str, problem: str) -> None:
        text = problem.encode(errors="replace").decode().replace("\0", "")
        await self._execute("UPDATE sessions SET problem = %(text)s WHERE id = %(id)s", id=session, text=text)

    async def end_session(self, session: str) -> None:
        """Any job that it still holds is stalled from now on, with no wait for silence."""
        query = "UPDATE sessions SET heartbeat = NULL WHERE id = %(id)s RETURNING worker_id"
        for row in await self.connector.execute_query_all_async(query, id=session):
            if row["worker_id"]:
                await self.jobs.unregister_worker(row["worker_id"])

    async def disconnect(self, worker_id: int) -> None:
        """End a stalled worker's transaction. If it froze while storing a trial, it holds the write lock."""
        query = """
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity, sessions
            WHERE worker_id = %(id)s AND application_name = %(prefix)s || id AND state <> 'idle'
                AND datname = current_database() AND usename = current_user
        """
        await self._execute(query, id=worker_id, prefix=CONNECTION_PREFIX)

    async def _rows(self, shape: type[T], query: LiteralString, **arguments: object) -> list[T]:
        rows = await self.connector.execute_query_all_async(query, **arguments)
        return [msgspec.convert(row, shape) for row in rows]


@asynccontextmanager
async def open_queue(store: Store, note: Note) -> AsyncIterator[Queue]:
    """Connect to the store's queue, which is made if it is not there. `note` hears of outages."""
    _, parameters = store.engine.dialect.create_connect_args(store.engine.url)
    conninfo = make_conninfo(**{name: value for name, value in parameters.items() if name != "context"})
    schema = await asyncio.to_thread(ensure_schema, conninfo, store.name)

    async def configure(connection: AsyncConnection[object]) -> None:
        await connection.execute(SQL("SET search_path TO {}").format(Identifier(schema)))

    # An outage is told once by `retry_on_outage`, and not by the pool for each attempt.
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
        yield Queue(connector, store.name, note)
    except ConnectorException as error:
        raise _translated(error, store.name) from None
    finally:
        await connector.close_async()


def ensure_schema(conninfo: str, store: str) -> str:
    """The name of the queue's schema, which is made or upgraded if need be."""
    newest = max(path.stem for path in Path(SchemaManager.get_migrations_path()).glob("*.sql"))
    released, label = (f"Runback's queue, format {n}, on Procrastinate's {newest}" for n in (1, 2))
    try:
        with Connection.connect(conninfo) as connection:
            [(home,)] = connection.execute("SELECT current_schema()")
            name = "runback_queue" if home == "public" else f"{home[:57]}_queue"
            schema = Identifier(name)
            # Several processes may start at once. Those that wait here find the work done.
            connection.execute("SET LOCAL idle_in_transaction_session_timeout = '30s'")
            connection.execute("SELECT pg_advisory_xact_lock(%s)", [_CREATION_LOCK])
            connection.execute(SQL("SET LOCAL search_path TO {}").format(schema))
            found = connection.execute(
                "SELECT obj_description(oid, 'pg_namespace') FROM pg_namespace WHERE nspname = %s", [name]
            ).fetchone()
            if found == (label,):
                return name
            if found is None:
                connection.execute(SQL("CREATE SCHEMA {}").format(schema))
                connection.execute(SchemaManager.get_schema())
                connection.execute(_TABLES)
            elif found == (released,):
                connection.execute(_FROM_FORMAT_1)
            else:
                raise RunbackError(
                    f"The schema {name} in {store} was not made by this version of Runback and "
                    "Procrastinate. Install the same versions everywhere. After an upgrade, stop the workers "
                    "and drop that schema: a queue holds no results, and is made again."
                )
            connection.execute(SQL("COMMENT ON SCHEMA {} IS {}").format(schema, Literal(label)))
    except Error as error:
        raise RunbackError(f"Cannot set up the queue in {store}: {_first_line(error)}") from None
    return name


def _translated(error: Exception, store: str) -> RunbackError:
    if isinstance(error, RunbackError):
        return error
    kind = StoreError if isinstance(error.__cause__, OperationalError) else RunbackError
    return kind(f"Cannot use the queue in {store}: {_first_line(error.__cause__ or error)}")


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
