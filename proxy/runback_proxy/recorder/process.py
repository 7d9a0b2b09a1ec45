"""The recorder's loop: from the spool to the store, through outages of either and through bad records."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from runback_proxy.errors import RunbackError
from runback_proxy.exchange import DecodedCall, Exchange, Label, OtlpExport
from runback_proxy.pricing import Prices
from runback_proxy.recorder.live_traces import LiveTraces
from runback_proxy.recorder.recorder import Observer, Recordable, Recorder
from runback_proxy.recorder.side_calls.sorting import Sorter
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.spool.counters import Counters
from runback_proxy.spool.reader import CrashCounts, SpoolReader
from runback_proxy.spool.segments import Progress, Record, list_segments, make_folder, try_lock
from runback_proxy.store.store import Store

_log = logging.getLogger(__name__)
# Waiting between reads gathers calls into batches, which cost far less per call.
_POLL_SECONDS = 0.25
_RETRY_SECONDS = 1.0
# How long a shutdown waits for a store that is down. The spool keeps what is left.
_GRACE_SECONDS = 10.0
_LOG_SECONDS = 60.0
# A recorder that fails lets go of the spool, and no attempt to reach the store takes this long.
_HELD_SECONDS = 45.0
# A record under which this many recorders died is taken to have killed them.
_STRIKES = 4
# Faults of the store or the disk, rather than of a record.
_OUTAGES = (RunbackError, OSError)


class RecorderProcess:
    """Moves records from the spool to the store until it is told to stop."""

    def __init__(
        self,
        db: str,
        spool: Path,
        redactor: Callable[[], Redactor | None],
        counters: Counters,
        *,
        traced: bool = False,
        prices: Prices | None = None,
        observer: Observer | None = None,
    ) -> None:
        self._db = db
        self._traced = traced
        self._prices = prices
        self._observer = observer
        self._spool = spool
        self._redactor = redactor
        self._counters = counters
        self._reader = SpoolReader(spool)
        self._stopped: int | None = None
        self._failing_since: float | None = None
        self._logged = 0.0

    def run(self, stop: threading.Event) -> None:
        """Record until `stop` is set and everything appended before then is stored."""
        while True:
            try:
                with self._hold_spool(stop) as held:
                    if not held or self._record_into_store(stop):
                        return
            except Exception as error:
                if not self._wait_out(error, stop):
                    return

    @contextlib.contextmanager
    def _hold_spool(self, stop: threading.Event) -> Iterator[bool]:
        """One recorder reads a spool at a time. Another, as in a rolling restart, waits for its turn.

        Gives False when this one is to stop, and the other has stored what it would have.
        """
        make_folder(self._spool)
        descriptor = os.open(self._spool, os.O_RDONLY)
        progress, since = Progress(self._spool), time.monotonic()
        try:
            if not (held := try_lock(descriptor)) and self._failing_since is None:
                _log.info("Another proxy records from %s. This one takes over when it stops.", self._spool)
            while not (held := held or try_lock(descriptor)):
                # After a failure of its own, it waits for a sign that the other does better.
                is_trusted = self._failing_since is None or time.monotonic() - since > _HELD_SECONDS
                if is_trusted or progress.has_moved():
                    self._succeeded([], 0)
                if stop.is_set():
                    waited = (time.time_ns() - (until := self._until(stop))) / 1e9
                    if waited > _GRACE_SECONDS or all(s.created > until for s in list_segments(self._spool)):
                        break
                time.sleep(_POLL_SECONDS)
            yield held
        finally:
            os.close(descriptor)

    def _record_into_store(self, stop: threading.Event) -> bool:
        """True when done, and False when the store's file was deleted or replaced and must be opened anew."""
        crashes = CrashCounts(self._spool)
        traces = LiveTraces(self._spool, self._counters)
        with Store.open(self._db, create=True) as store, contextlib.closing(traces):
            identity = self._file_identity()
            redactor = self._redactor()
            sorter = Sorter(store, redactor)
            recorder = Recorder(
                store,
                redactor,
                traced=self._traced,
                prices=self._prices,
                observer=self._observer,
                on_stored=sorter.notice,
            )
            while True:
                batch = self._reader.read(self._until(stop))
                if records := [each for each in batch.records if not isinstance(each, OtlpExport)]:
                    self._record(recorder, records, crashes)
                traces.add([each for each in batch.records if isinstance(each, OtlpExport)])
                # SQLite would go on writing to a file that nobody can open.
                if self._file_identity() != identity:
                    _log.warning("The store %s is gone or was replaced. Opening it again.", self._db)
                    return False
                self._reader.acknowledge(batch)
                self._succeeded(batch.records, batch.damaged)
                last = bool(self._stopped) and not batch.full
                released, more = traces.release(
                    partial(self._record, recorder, crashes=crashes), everything=last
                )
                calls = sum(not isinstance(record, Label) for record in records)
                sorter.catch_up(calls + released, now=last and not more)
                if not (batch.full or more):
                    if self._stopped:
                        return True
                    stop.wait(_POLL_SECONDS)

    def _record(self, recorder: Recorder, records: Sequence[Recordable], crashes: CrashCounts) -> None:
        """Halves a batch that fails, or under which a recorder died, until the record to blame is alone."""
        ids = [record.id for record in records if not isinstance(record, Label)]
        deaths = crashes.most(ids)
        if deaths < (_STRIKES if len(records) == 1 else 1):
            try:
                with crashes.attempt(ids):
                    recorder.record(records)
                return
            except _OUTAGES:
                raise
            except Exception:
                if len(records) == 1:
                    _log.error("Recording failed.", exc_info=True)
        if len(records) > 1:
            self._record(recorder, records[: len(records) // 2], crashes)
            self._record(recorder, records[len(records) // 2 :], crashes)
        elif not isinstance(records[0], Label):
            # If this fails too, the fault is not the record's, and the spool keeps everything.
            recorder.record([_without_content(records[0])])
            crashes.forget(ids)
            self._counters.add("unrecordable")
            _log.error("Call %s could not be recorded, and is stored without its content.", ids[0])
        else:
            _log.error("A posted outcome could not be recorded, and was skipped.")

    def _until(self, stop: threading.Event) -> int:
        """The time up to which to read. It stands still at a stop, since another proxy may write for ever."""
        if self._stopped is None and stop.is_set():
            self._stopped = time.time_ns()
        return self._stopped or time.time_ns()

    def _file_identity(self) -> int | None:
        with contextlib.suppress(OSError):
            return Path(self._db).stat().st_ino
        return None

    def _succeeded(self, records: Sequence[Record], damaged: int) -> None:
        if self._failing_since is not None:
            _log.info("Recording again after %.0f s.", time.monotonic() - self._failing_since)
            self._failing_since = None
        if damaged:
            _log.warning("Skipped %d torn or damaged record(s) in the spool.", damaged)
        self._counters.add("damaged", damaged)
        self._counters.add("recorded", sum(isinstance(record, Exchange) for record in records))
        self._counters.set("recording", 1)

    def _wait_out(self, error: Exception, stop: threading.Event) -> bool:
        """Pause after a failure, and say whether to try again."""
        now = time.monotonic()
        self._counters.set("recording", 0)
        if self._failing_since is None or now - self._logged > _LOG_SECONDS:
            self._failing_since, self._logged = self._failing_since or now, now
            message = "%s. Calls are still forwarded, and wait in the spool."
            if isinstance(error, _OUTAGES):
                _log.warning(message, str(error).rstrip("."))
            else:
                _log.error(message, "Recording failed", exc_info=error)
        if stop.is_set():
            if not list_segments(self._spool):
                return False
            if (time.time_ns() - self._until(stop)) / 1e9 > _GRACE_SECONDS:
                _log.warning("Calls remain in %s. The next start stores them.", self._spool)
                return False
        time.sleep(_RETRY_SECONDS)
        return True


def _without_content(exchange: Exchange | DecodedCall) -> Exchange:
    return Exchange(
        id=exchange.id,
        started=exchange.started,
        duration=exchange.duration,
        upstream=exchange.upstream,
        path="",
        request_body=b"",
        status=exchange.status if isinstance(exchange, Exchange) else None,
    )
