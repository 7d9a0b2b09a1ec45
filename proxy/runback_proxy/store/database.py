"""Transactions, with the database's errors translated once."""

import sqlite3
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Dialect,
    Insert,
    Row,
    Select,
    TypeDecorator,
    Update,
    bindparam,
    update,
)
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError

from runback_proxy.errors import RunbackError
from runback_proxy.store import tables
from runback_proxy.store.opening import bring_up_to_date, open_engine
from runback_proxy.store.tables import AnyText

T = TypeVar("T")
# Rows are read by column name, straight after the query that names the columns.
AnyRow = Row[*tuple[Any, ...]]
Query = Select[*tuple[Any, ...]]

_PROGRAM_LIMIT_EXCEEDED = "54000"
_state = tables.state.c
_LOCK = (
    update(tables.state)
    .values(revision=_state.revision + 1)
    .returning(_state.revision, _state.last_conversation, _state.last_call)
)
_SAVE_NUMBERS = update(tables.state)


class StoreError(RunbackError):
    """The database is locked, full, damaged or out of reach. It is safe to try again."""


class RefusedValueError(RunbackError):
    """The database works, and refused something that it was given. Trying again is of no use."""


@dataclass
class Write:
    """A transaction that holds the write lock."""

    connection: Connection
    revision: int
    last_conversation: int
    last_call: int
    # Work to be done once, however many batches the transaction holds.
    before_commit: set[Callable[["Write"], None]] = field(default_factory=set)

    def conversation_number(self) -> int:
        self.last_conversation += 1
        return self.last_conversation

    def call_number(self) -> int:
        self.last_call += 1
        return self.last_call


class Database:
    """An open and migrated database, which hands out transactions."""

    def __init__(self, db: str, *, create: bool, hold: bool = True) -> None:
        """Without `hold`, each transaction opens a SQLite file anew, so it may be replaced between them."""
        self.engine, self.name = open_engine(db, create=create, hold=hold)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        self._hold, self._opened = hold, self._file()
        try:
            with self._translated():
                bring_up_to_date(self.engine, self.name, create=create)
                if self.is_sqlite:
                    self._use_wal()
        except BaseException:
            self.engine.dispose()
            raise

    def close(self) -> None:
        if self._hold and self._file() != self._opened:
            # The WAL goes into the file that it belongs to. Left behind, it would be read as the new file's.
            with suppress(StoreError):
                self.scrub()
        self.engine.dispose()

    def _file(self) -> int | None:
        """Tells one SQLite file at the store's path from the next, as long as the first is open."""
        with suppress(OSError):
            return Path(self.engine.url.database or "").stat().st_ino if self.is_sqlite else None
        return None

    def _use_wal(self) -> None:
        # SQLite does not wait for the lock that this change takes, and first starts may be simultaneous.
        with self.engine.connect() as connection:
            for patience in reversed(range(100)):
                try:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                    return
                except DBAPIError as error:
                    if not patience or getattr(error.orig, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                        raise
                    time.sleep(0.05)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            too_large = getattr(error.orig, "sqlstate", None) == _PROGRAM_LIMIT_EXCEEDED
            if too_large or isinstance(error, (DataError, IntegrityError)):
                raise RefusedValueError(f"The store {self.name} refused a value: {cause}") from None
            raise StoreError(f"Cannot use the store {self.name}: {cause}") from None

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Queries that all see the same moment."""
        with self._translated(), self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Write]:
        """Writers take turns, so each sees all that came before it, and revisions commit in order."""
        file = self._file()
        with self._translated(), self.engine.begin() as connection:
            if not self.is_sqlite:
                # A writer that is frozen or cut off would otherwise keep all the others waiting.
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '5min'")
            write = Write(connection, *connection.execute(_LOCK).one())
            yield write
            for finish in write.before_commit:
                finish(write)
            connection.execute(
                _SAVE_NUMBERS, {"last_conversation": write.last_conversation, "last_call": write.last_call}
            )
        if not self._hold and self._file() != file:
            raise StoreError(
                f"The store {self.name} was deleted or replaced just now, and the change is lost."
            )

    def compact(self) -> bool:
        """Give back the space of deleted rows. On SQLite that also leaves no trace of them; see `scrub`."""
        with self._translated(), self.engine.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql("VACUUM")
        return self.scrub()

    def scrub(self) -> bool:
        """Empty SQLite's WAL, which keeps old copies of changed pages. False if a reader is in the way."""
        if not self.is_sqlite:
            return True
        with self._translated(), self.engine.connect() as connection:
            patience = connection.exec_driver_sql("PRAGMA busy_timeout").scalar_one()
            connection.exec_driver_sql("PRAGMA busy_timeout = 2000")
            try:
                return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {patience}")


def among(column: ColumnElement[Any]) -> ColumnElement[bool]:
    """The condition for a statement that is run by `for_each` or `rows_for`."""
    return column.in_(bindparam("among", expanding=True))


def chunks(values: Collection[T], size: int = 2000) -> Iterator[list[T]]:
    """Both databases limit the parameters of one statement."""
    remaining = iter(values)
    while chunk := list(islice(remaining, size)):
        yield chunk


def rows_for(connection: Connection, query: Query, values: Collection[object]) -> list[AnyRow]:
    return [row for chunk in chunks(values) for row in connection.execute(query, {"among": chunk}).all()]


def look_up(
    connection: Connection, key: Column[Any], value: Column[Any], keys: Collection[T]
) -> dict[T, bytes]:
    """Like `rows_for`, for thousands of numbers or digests, on which SQLAlchemy spends as long as SQLite."""
    start = f"SELECT {key.name}, {value.name} FROM {key.table.name} WHERE {key.name}"
    if connection.dialect.name != "sqlite":
        return dict(connection.exec_driver_sql(f"{start} = ANY(%s)", (list(keys),)).all())
    found: dict[T, bytes] = {}
    for chunk in chunks(keys):
        found.update(
            connection.exec_driver_sql(f"{start} IN ({','.join('?' * len(chunk))})", tuple(chunk)).all()
        )
    return found


def for_each(connection: Connection, statement: Any, values: Collection[object]) -> None:
    for chunk in chunks(values):
        connection.execute(statement, {"among": chunk})


def run_many(
    connection: Connection,
    statement: Insert | Update,
    names: tuple[str, ...],
    rows: Sequence[Sequence[object]],
) -> None:
    """Like `connection.execute(statement, dicts)`, for rows of the values that `names` lists.

    SQLAlchemy's handling of each row costs more than SQLite's. Here only our own column types get a turn.
    """
    if not rows:
        return
    sql, order, converted = _compiled(connection.dialect, statement, names)
    columns: list[Sequence[Any]] = list(zip(*rows, strict=True))
    for place, kind in converted:
        values = columns[place]
        if not isinstance(kind, AnyText) or not "".join(filter(None, values)).isprintable():
            columns[place] = [kind.process_bind_param(value, connection.dialect) for value in values]
    if order is None:
        connection.exec_driver_sql(
            sql, [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        )
    else:
        connection.exec_driver_sql(sql, list(zip(*[columns[place] for place in order], strict=True)))


@lru_cache(maxsize=64)
def _compiled(
    dialect: Dialect, statement: Insert | Update, names: tuple[str, ...]
) -> tuple[str, list[int] | None, list[tuple[int, TypeDecorator[Any]]]]:
    compiled = statement.compile(dialect=dialect, column_keys=list(names), for_executemany=True)
    order = [names.index(name) for name in compiled.positiontup] if compiled.positiontup else None
    kinds = [compiled.binds[name].type for name in names]
    return (
        str(compiled),
        order,
        [(n, kind) for n, kind in enumerate(kinds) if isinstance(kind, TypeDecorator)],
    )
