"""Spans that wait on disk for the rest of their trace.

A trace's spans are scattered over files or requests, children first, and a call needs its ancestors for its
session and its agent.
"""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256

import msgspec

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.intake.spans import Span

_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS spans (trace BLOB, digest BLOB, body BLOB, UNIQUE (trace, digest));
CREATE TABLE IF NOT EXISTS traces (trace BLOB PRIMARY KEY, first REAL, last REAL, closed INT, tried INT);
"""
_NOTE = """
INSERT INTO traces VALUES (?1, ?2, ?2, ?3, 0)
ON CONFLICT (trace) DO UPDATE SET last = ?2, closed = closed OR ?3, tried = 0
"""
_DUE = """
SELECT trace, last <= :idle OR first <= :longest AS overdue FROM traces
WHERE overdue OR (closed AND NOT tried AND last <= :settled) ORDER BY rowid LIMIT :most
"""


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise RunbackError(f"Cannot keep spans and calls in a scratch file: {error}.") from None


def packed(value: object) -> bytes:
    """JSON, since MessagePack has no form for half a surrogate pair, in which truncated text may end."""
    return zlib.compress(jsontext.dumps(value).encode(), 1)


def unpacked(body: bytes) -> jsontext.Json:
    return jsontext.loads(zlib.decompress(body))


class PendingSpans:
    """With no `path`, they are in a temporary file that has no name, and so cannot outlive the process."""

    def __init__(self, path: str = "") -> None:
        self._db = sqlite3.connect(path)
        self._db.executescript(_SCHEMA)
        if not path:
            self._db.execute("PRAGMA journal_mode = OFF")

    def add(self, spans: Iterable[Span], now: float = 0.0) -> None:
        """A span that is there already adds nothing."""
        for span in spans:
            trace, body = span.trace.encode(errors="surrogatepass"), packed(span)
            self._db.execute(
                "INSERT OR IGNORE INTO spans VALUES (?, ?, ?)", (trace, sha256(body).digest(), body)
            )
            self._db.execute(_NOTE, (trace, now, span.entry))

    def traces(self) -> Iterator[bytes]:
        return (row[0] for row in self._db.execute("SELECT trace FROM traces ORDER BY rowid"))

    def due(self, *, settled: float, idle: float, longest: float, most: int) -> list[tuple[bytes, bool]]:
        """Traces that look complete since `settled`, or are overdue, with which of the two it is.

        Overdue are those with no span since `idle`, and those that began before `longest`.
        """
        return self._db.execute(
            _DUE, {"settled": settled, "idle": idle, "longest": longest, "most": most}
        ).fetchall()

    def spans(self, trace: bytes) -> list[Span]:
        rows = self._db.execute("SELECT body FROM spans WHERE trace = ? ORDER BY rowid", (trace,))
        return [msgspec.convert(unpacked(body), Span) for (body,) in rows]

    def postpone(self, trace: bytes) -> None:
        """It is not due again until more of it comes, or it is overdue."""
        self._db.execute("UPDATE traces SET tried = 1 WHERE trace = ?", (trace,))

    def remove(self, trace: bytes) -> None:
        self._db.execute("DELETE FROM spans WHERE trace = ?", (trace,))
        self._db.execute("DELETE FROM traces WHERE trace = ?", (trace,))

    def is_empty(self) -> bool:
        return self._db.execute("SELECT 1 FROM traces LIMIT 1").fetchone() is None

    def commit(self) -> None:
        self._db.commit()

    def close(self) -> None:
        self._db.close()
