"""Opening a store: from `--db` to an engine, and then migrating it.

The store's format version is the number of its last migration.
"""

import fcntl
import os
import re
import sqlite3
from contextlib import suppress
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError

from runback_proxy.errors import RunbackError, needs_extra

_URL = re.compile(r"([a-z][a-z0-9+]*)://", re.IGNORECASE)
_BUSY_SECONDS = 30
# A server that vanishes without closing its connections must not hold a recorder for ever.
_POSTGRESQL_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
    "application_name": "runback",
    "client_encoding": "utf8",
}
_MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = int.from_bytes(b"runback")


def open_engine(db: str, *, create: bool, hold: bool = True) -> tuple[Engine, str]:
    """The engine, and a name for it that is safe to print. `hold` keeps a SQLite file open between uses."""
    match = _URL.match(db)
    if match is None:
        return _sqlite(Path(db).expanduser(), create=create, hold=hold), db
    scheme = match.group(1).lower()
    if scheme.partition("+")[0] not in ("postgresql", "postgres"):
        raise RunbackError(f"--db takes a SQLite file's path or a postgresql:// URL, not a {scheme}:// URL.")
    return _postgresql(db)


def _sqlite(path: Path, *, create: bool, hold: bool) -> Engine:
    try:
        if path.is_dir():
            raise RunbackError(f"{path} is a folder. Name the store's file, such as {path / 'runback.db'}.")
        if not path.exists():
            if not create:
                raise no_store(str(path))
            _create_file(path.resolve())
    except OSError as error:
        raise RunbackError(
            f"Cannot open the store {path}: {(error.strerror or str(error)).lower()}"
        ) from None
    # Left to itself, a connection to a store that has been deleted would make an empty file in its place.
    address = f"{path.resolve().as_uri()}?mode=rw"
    engine = create_engine(
        URL.create("sqlite", database=str(path.resolve())),
        creator=lambda: sqlite3.connect(address, _BUSY_SECONDS, check_same_thread=False, uri=True),
        poolclass=None if hold else NullPool,
        hide_parameters=True,
    )
    event.listen(engine, "connect", _set_up_sqlite)
    return engine


def _create_file(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        # First starts may be simultaneous, and none may remove the WAL that another has begun.
        with suppress(OSError):
            fcntl.flock(folder, fcntl.LOCK_EX)
        if not path.exists():
            # Those of a deleted store, which any process that still has them open would share with this one.
            for suffix in ("-wal", "-shm"):
                Path(f"{path}{suffix}").unlink(missing_ok=True)
            # SQLite gives its WAL and shared-memory files the mode of this one.
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    finally:
        os.close(folder)


def _set_up_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    # The spool forgets a call once it is committed, so a commit has to survive a power cut.
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA secure_delete = ON")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA cache_size = -16000")


def _postgresql(db: str) -> tuple[Engine, str]:
    unreadable = RunbackError(
        "--db is not a valid PostgreSQL URL. The form is postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with "
        "characters such as @ and / in the password percent-encoded."
    )
    try:
        url = make_url(db)
    except (ArgumentError, ValueError):
        raise unreadable from None
    # An @ left in the password would put the rest of it into messages, as part of the host.
    if "@" in f"{url.host}{url.database}":
        raise unreadable
    name = URL.create("postgresql", url.username, None, url.host, url.port, url.database).render_as_string()
    url = url.set(drivername="postgresql+psycopg", query={**_POSTGRESQL_DEFAULTS, **url.query})
    try:
        return create_engine(url, pool_pre_ping=True, hide_parameters=True), name
    except ImportError:
        raise needs_extra("PostgreSQL", "postgres") from None
    except ArgumentError:
        raise unreadable from None


class NoStoreError(RunbackError):
    """Nothing has been recorded or imported there yet."""


def versions() -> list[str]:
    """Read from the file names, as importing Alembic takes longer than most commands do."""
    return sorted(path.name[:4] for path in (_MIGRATIONS / "versions").glob("[0-9][0-9][0-9][0-9]_*.py"))


def bring_up_to_date(engine: Engine, name: str, *, create: bool) -> None:
    with engine.connect() as connection:
        if _is_current(connection, name, create=create):
            return
    with engine.begin() as connection:
        # Several processes may start at once. Those that wait here find the work done.
        if engine.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
        if not _is_current(connection, name, create=create):
            _upgrade(connection)


def _is_current(connection: Connection, name: str, *, create: bool) -> bool:
    tables = set(inspect(connection).get_table_names())
    if not tables and not create:
        raise no_store(name)
    if not tables:
        return False
    if not tables >= {"alembic_version", "hooks"}:
        raise RunbackError(
            f"{name} is not a Runback store: it holds other tables. Use a database of its own."
        )
    version: str = connection.execute(text("SELECT version_num FROM alembic_version")).scalar_one()
    known = versions()
    if version not in known:
        raise RunbackError(
            f"{name} was written by a newer Runback: its format is {version}, and this version reads up to "
            f"{known[-1]}. Upgrade Runback."
        )
    return version == known[-1]


def no_store(name: str) -> NoStoreError:
    return NoStoreError(
        f"There is no store at {name}. Record traffic with `runback serve`, add some with `runback import`, "
        "or name another store with --db."
    )


def _upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
