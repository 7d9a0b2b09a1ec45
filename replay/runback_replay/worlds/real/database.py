"""Running a suite's SQL. A suite is only data, so its queries can read, for a while, and do nothing else."""

import asyncio
import re
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from datetime import date, datetime
from datetime import time as time_of_day
from decimal import Decimal
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from runback_proxy.errors import RunbackError, needs_extra
from runback_proxy.jsontext import Json
from runback_replay.basics.verdict import Grade
from runback_replay.specs.sql import SqlCheck

MOST_ROWS = 10_000
_LONGEST_VALUE = 2**24
_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_POSTGRES = re.compile(r"postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)
_ONLY_READS = "a check may only be one query that reads"
_VOLATILE = """
    SELECT proname FROM pg_proc WHERE provolatile = 'v' AND lower(proname) = ANY(%s)
    AND prorettype NOT IN ('trigger'::regtype, 'tsm_handler'::regtype)
"""
_Table = tuple[list[str], list[Sequence[Any]]]


class _CannotRun(Exception):
    """A query that was refused or failed."""


def check_address(address: str) -> None:
    if "://" in address and not (_POSTGRES.match(address) or address.startswith("sqlite:///")):
        raise RunbackError("The world's database is the path of a SQLite file, or a postgresql:// URL.")
    if _POSTGRES.match(address):
        try:
            import psycopg  # noqa: F401
        except ImportError:
            raise needs_extra("A SQL check on PostgreSQL", "postgres") from None


async def with_sql(grade: Grade, checks: Sequence[SqlCheck], address: str | None, timeout: float) -> Grade:
    """The grade once the checks count too. A check that was not run is never a pass."""
    if not checks:
        return grade
    if address is None:
        lack = "the SQL checks were not run: they need a real world and its `database`"
        if grade.verdict == "pass":
            return replace(grade, verdict="inconclusive", reason=lack)
        return replace(grade, notes=(*grade.notes, lack))
    failed = []
    for check in checks:
        try:
            columns, rows = await asyncio.to_thread(_query, address, check.query, timeout)
            failed.append(check.difference(columns, [[_as_json(cell) for cell in row] for row in rows]))
        except (_CannotRun, ValueError) as error:
            reason = f"the SQL check could not be run: {check.title}: {error}"
            return replace(grade, verdict="error", reason=reason, failure=None)
    found = tuple(text for text in failed if text)
    if not found:
        return (
            grade
            if grade.verdict != "pass"
            else replace(grade, reason=f"{grade.reason}; the SQL checks hold")
        )
    differences = (*grade.differences, *found)
    if grade.verdict != "pass":
        return replace(grade, differences=differences)
    reason = found[0] + (f" (and {len(found) - 1} more)" if len(found) > 1 else "")
    return replace(grade, verdict="fail", reason=reason, differences=differences)


def _query(address: str, query: str, timeout: float) -> _Table:
    if _POSTGRES.match(address):
        columns, rows = _from_postgres(_POSTGRES.sub("postgresql://", address, 1), query, timeout)
    else:
        columns, rows = _from_sqlite(Path(address.removeprefix("sqlite:///")), query, timeout)
    if len(rows) > MOST_ROWS:
        raise _CannotRun(f"it gives more than {MOST_ROWS:,} rows")
    return columns, rows


def _from_sqlite(path: Path, query: str, timeout: float) -> _Table:
    if not path.is_file():
        raise _CannotRun(f"there is no database at {path}")
    deadline = time.monotonic() + timeout

    def authorise(action: int, table: str | None, *_: str | None) -> int:
        # SQLite asks this of itself when it sets up a table function such as json_each.
        if action == sqlite3.SQLITE_UPDATE and table == "sqlite_master":
            return sqlite3.SQLITE_IGNORE
        return sqlite3.SQLITE_OK if action in _READS else sqlite3.SQLITE_DENY

    try:
        uri = f"{path.resolve().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, timeout=timeout, isolation_level=None)) as connection:
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
            connection.set_authorizer(authorise)
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
            cursor = connection.execute(query)
            if cursor.description is None:
                raise _CannotRun(_ONLY_READS)
            return [column[0] for column in cursor.description], cursor.fetchmany(MOST_ROWS + 1)
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_INTERRUPT:
            raise _CannotRun(f"it took longer than {timeout:g} s") from None
        barred = code == sqlite3.SQLITE_AUTH or "one statement" in str(error)
        raise _CannotRun(_ONLY_READS if barred else str(error)) from None


def _from_postgres(url: str, query: str, timeout: float) -> _Table:
    import psycopg

    if not re.match(r"(?is)(?:\s|\(|--[^\n]*+|/\*.*?\*/)*+(select|with|values|table)\b", query):
        raise _CannotRun(_ONLY_READS)
    try:
        with closing(psycopg.connect(url, connect_timeout=max(2, round(timeout)))) as connection:
            connection.read_only = True
            limit = str(max(1, round(timeout * 1000)))
            connection.execute("SELECT set_config('statement_timeout', %s, true)", [limit])
            # A read-only transaction still lets a function end sessions, write files or change settings.
            if found := connection.execute(_VOLATILE, [_called_names(query)]).fetchone():
                raise _CannotRun(f"{_ONLY_READS}, and the function {found[0]} is volatile")
            # The server itself refuses a cursor for anything but one SELECT.
            with connection.cursor("runback_check") as cursor:
                rows = cursor.execute(query.encode()).fetchmany(MOST_ROWS + 1)
                return [column.name for column in cursor.description or ()], list(rows)
    except psycopg.errors.QueryCanceled:
        raise _CannotRun(f"it took longer than {timeout:g} s") from None
    except psycopg.Error as error:
        cause = str(error).strip().partition("\n")[0]
        if isinstance(error, psycopg.ProgrammingError) and error.sqlstate is None:
            # The driver quotes a URL that it cannot read, password and all.
            cause = "the database's URL is not valid"
        raise _CannotRun(cause) from None


def _called_names(query: str) -> list[str]:
    """Every word that could name a function that the query calls: `f(x)`, `(x).f`, or beside a comment."""
    text = query.lower()
    if 'u&"' in text:
        raise _CannotRun("a name in a check cannot be written with Unicode escapes")
    if "--" in text or "/*" in text:
        return re.findall(r"[\w$]+", text)
    return re.findall(r'([\w$]+)"?\s*\(', text) + re.findall(r'\.\s*"?([\w$]+)', text)


def _as_json(cell: Any) -> Json:
    if isinstance(cell, Decimal):
        return int(cell) if cell.is_finite() and cell == int(cell) else float(cell)
    if isinstance(cell, (datetime, date, time_of_day)):
        return cell.isoformat()
    if isinstance(cell, (bytes, memoryview)):
        return cell.hex()
    if isinstance(cell, (list, tuple)):
        return [_as_json(item) for item in cell]
    return cell if cell is None or isinstance(cell, (str, int, float, dict)) else str(cell)
