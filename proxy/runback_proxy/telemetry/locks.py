"""How the tracers of several proxies on one store take turns. A lock ends when its process does."""

import fcntl
import os
from pathlib import Path
from typing import Protocol

from sqlalchemy import Connection, text
from sqlalchemy.exc import SQLAlchemyError

from runback_proxy.spool.segments import try_lock
from runback_proxy.store.database import Database, StoreError

_PRESENT, _SENDING = int.from_bytes(b"tracers"), int.from_bytes(b"sending")


class Locks(Protocol):
    """Opening these shows the others that this tracer is there."""

    def may_send(self) -> bool:
        """True for one tracer at a time, until its `release`."""
        ...

    def release(self) -> None: ...

    def leave(self) -> bool:
        """Whether this tracer was the last one."""
        ...

    def close(self) -> None: ...


def open_locks(database: Database) -> Locks:
    return _Files(Path(database.engine.url.database or "")) if database.is_sqlite else _Advisory(database)


class _Files:
    """Not on the store's own file, since closing that would drop SQLite's locks."""

    def __init__(self, store: Path) -> None:
        self._present, self._sending = (
            os.open(f"{store}.{name}.lock", os.O_CREAT | os.O_RDONLY, 0o600)
            for name in ("tracers", "sending")
        )
        fcntl.flock(self._present, fcntl.LOCK_SH)

    def may_send(self) -> bool:
        return try_lock(self._sending)

    def release(self) -> None:
        fcntl.flock(self._sending, fcntl.LOCK_UN)

    def leave(self) -> bool:
        fcntl.flock(self._present, fcntl.LOCK_UN)
        last = try_lock(self._present)
        fcntl.flock(self._present, fcntl.LOCK_UN)
        return last

    def close(self) -> None:
        os.close(self._present)
        os.close(self._sending)


class _Advisory:
    """The locks on PostgreSQL."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._connection: Connection | None = None
        self._call("pg_advisory_lock_shared", _PRESENT)

    def may_send(self) -> bool:
        return self._call("pg_try_advisory_lock", _SENDING)

    def release(self) -> None:
        self._call("pg_advisory_unlock", _SENDING)

    def leave(self) -> bool:
        self._call("pg_advisory_unlock_shared", _PRESENT)
        return self._call("pg_try_advisory_lock", _PRESENT) and self._call("pg_advisory_unlock", _PRESENT)

    def close(self) -> None:
        if self._connection:
            # Back in the pool, the connection would keep its locks.
            self._connection.invalidate()
            self._connection.close()

    def _call(self, function: str, key: int) -> bool:
        try:
            if self._connection is None:
                self._connection = self._database.engine.connect()
                self._connection.execution_options(isolation_level="AUTOCOMMIT")
            return bool(self._connection.execute(text(f"SELECT {function}(:key)"), {"key": key}).scalar())
        except SQLAlchemyError:
            raise StoreError(f"Lost the connection to the store {self._database.name}.") from None
