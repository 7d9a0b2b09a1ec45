"""Spans from the OTLP route, held beside the spool until their trace is complete, and then recorded."""

import logging
import sqlite3
import time
from collections.abc import Callable, Sequence
from math import inf
from pathlib import Path

from runback_proxy.exchange import DecodedCall, OtlpExport
from runback_proxy.intake.calls import Traced, read_trace
from runback_proxy.intake.exports.otlp import read_export
from runback_proxy.intake.pending import PendingSpans, disk_errors
from runback_proxy.spool.counters import Counters
from runback_proxy.spool.segments import PENDING_SPANS

# SDKs export every five seconds, so another service's part of a trace may come that long after its root.
_SETTLE_SECONDS = 6.0
# A trace whose root never comes is given up on after a silence, and one that never ends after a time.
_IDLE_SECONDS = 60.0
_LONGEST_SECONDS = 600.0
_TRACES_AT_ONCE = 100
_log = logging.getLogger(__name__)


class LiveTraces:
    """The file exists only while spans wait, so a proxy that gets none does nothing for them."""

    def __init__(self, spool: Path, counters: Counters) -> None:
        self._path = spool / PENDING_SPANS
        self._counters = counters
        self._pending: PendingSpans | None = None
        self._left_over = self._path.exists()
        self._logged: set[str] = set()

    def add(self, exports: Sequence[OtlpExport]) -> None:
        """They are on disk when this returns, so the spool may let go of them."""
        for export in exports:
            try:
                spans = read_export(export)
            except (ValueError, OverflowError, RecursionError):
                self._counters.add("damaged")  # The gateway checked it, so it has changed since.
                continue
            with disk_errors():
                self._open().add(spans, time.time())
        if exports and self._pending:
            with disk_errors():
                self._pending.commit()

    def release(self, record: Callable[[list[DecodedCall]], None], *, everything: bool) -> tuple[int, bool]:
        """Records the calls of some traces that are due, and gives their number and whether more may be."""
        if not (self._pending or self._left_over):
            return 0, False
        now = inf if everything else time.time()
        with disk_errors():
            pending = self._open()
            due = pending.due(
                settled=now - _SETTLE_SECONDS,
                idle=now - _IDLE_SECONDS,
                longest=now - _LONGEST_SECONDS,
                most=_TRACES_AT_ONCE,
            )
            done = []
            for trace, overdue in due:
                traced = _read(pending, trace)
                # Its messages may be in log records that are still on their way.
                if traced.uncaptured and not overdue:
                    pending.postpone(trace)
                else:
                    done.append((trace, traced))
            if calls := [call for _, traced in done for call in traced.calls]:
                record(calls)
            for trace, traced in done:
                pending.remove(trace)
                self._report(traced)
            pending.commit()
            if pending.is_empty():
                self.close()
                self._path.unlink(missing_ok=True)
        return len(calls), len(due) == _TRACES_AT_ONCE

    def close(self) -> None:
        if self._pending:
            self._pending.close()
        self._pending, self._left_over = None, False

    def _open(self) -> PendingSpans:
        if self._pending is None:
            try:
                self._pending = PendingSpans(str(self._path))
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError:
                _log.warning("%s was damaged. The spans that waited in it are lost.", self._path)
                self._counters.add("damaged")
                self._path.unlink()
                self._pending = PendingSpans(str(self._path))
        return self._pending

    def _report(self, traced: Traced) -> None:
        self._counters.add("otlp_calls", len(traced.calls))
        self._counters.add("otlp_left_out", len(traced.uncaptured) + len(traced.unreadable))
        notes = [
            f"Traces hold model calls without their messages. To capture them, {s}."
            for s in traced.uncaptured
        ]
        if traced.unreadable:
            # The cause may quote a customer, so it is not logged.
            notes.append(
                "Traces hold model calls that cannot be read, perhaps cut short by the SDK's limits. "
                "`runback import` on a file of them gives the cause."
            )
        for note in set(notes) - self._logged:
            self._logged.add(note)
            _log.warning("%s /runback/status counts them as `otlp_left_out`.", note)


def _read(pending: PendingSpans, trace: bytes) -> Traced:
    try:
        return read_trace(pending.spans(trace))
    except sqlite3.OperationalError:
        raise
    except Exception:
        # One trace must not stop all recording.
        _log.error("A trace could not be read, and was skipped.", exc_info=True)
        return Traced(unreadable=[""])
