"""The queue's tables. They hold no result, and stand in a schema apart from the store's migrations."""

from pathlib import Path

from procrastinate.schema import SchemaManager
from psycopg import Connection, Error
from psycopg.sql import SQL, Identifier, Literal

from runback_proxy.errors import RunbackError

_FORMAT = 1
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
CREATE TABLE shifts (
    id bigint PRIMARY KEY,
    batch text NOT NULL REFERENCES batches ON DELETE CASCADE,
    worker text NOT NULL,
    spent double precision NOT NULL DEFAULT 0,
    unsettled text NOT NULL DEFAULT '{}',
    problem text
);
-- Nobody can be heard while the server is down, so silence counts from its start at the earliest.
CREATE FUNCTION silence(heartbeat timestamptz) RETURNS double precision LANGUAGE sql STABLE STRICT AS
    'SELECT extract(epoch FROM now() - greatest(heartbeat, pg_postmaster_start_time()))::double precision';
"""


def ensure_schema(conninfo: str, store: str) -> str:
    """The name of the queue's schema, which is made if it is not there."""
    try:
        with Connection.connect(conninfo) as connection:
            [(home,)] = connection.execute("SELECT current_schema()")
            name = "runback_queue" if home == "public" else f"{home[:57]}_queue"
            # Several processes may start at once. Those that wait here find the work done.
            connection.execute("SET LOCAL idle_in_transaction_session_timeout = '30s'")
            connection.execute("SELECT pg_advisory_xact_lock(%s)", [_CREATION_LOCK])
            found = connection.execute(
                "SELECT obj_description(oid, 'pg_namespace') FROM pg_namespace WHERE nspname = %s", [name]
            ).fetchone()
            if found is None:
                _create(connection, name)
    except Error as error:
        cause = str(error).strip().partition("\n")[0]
        raise RunbackError(f"Cannot set up the queue in {store}: {cause}") from None
    if found is not None and found[0] != _label():
        raise RunbackError(
            f"The schema {name} in {store} was not made by this version of Runback and Procrastinate. "
            "Install the same versions everywhere. After an upgrade, stop the workers and drop that schema: "
            "a queue holds no results, and is made again."
        )
    return name


def _create(connection: Connection[tuple[object, ...]], name: str) -> None:
    schema = Identifier(name)
    connection.execute(SQL("CREATE SCHEMA {0}; SET LOCAL search_path TO {0}").format(schema))
    connection.execute(SchemaManager.get_schema())
    connection.execute(_TABLES)
    connection.execute(SQL("COMMENT ON SCHEMA {} IS {}").format(schema, Literal(_label())))


def _label() -> str:
    newest = max(path.stem for path in Path(SchemaManager.get_migrations_path()).glob("*.sql"))
    return f"Runback's queue, format {_FORMAT}, on Procrastinate's {newest}"
