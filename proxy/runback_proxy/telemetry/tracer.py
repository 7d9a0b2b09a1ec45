"""The tracer's loop: from the store's queue of untraced calls to the collector.

A turn is sent whole, once it has closed. A call leaves the queue only after its spans were accepted, so the
loop holds nothing that it could lose.
"""

import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from runback_proxy.errors import RunbackError
from runback_proxy.redaction.settings import RedactionSettings
from runback_proxy.spool.counters import Counters
from runback_proxy.spool.segments import measure_backlog
from runback_proxy.store import untraced
from runback_proxy.store.store import Store
from runback_proxy.store.untraced import Due
from runback_proxy.telemetry.locks import Locks, open_locks
from runback_proxy.telemetry.metrics import Metrics
from runback_proxy.telemetry.sender import Emitter, Receipt, Sender
from runback_proxy.telemetry.settings import DRAIN_SECONDS, Telemetry
from runback_proxy.telemetry.spans import Bundle
from runback_proxy.telemetry.stored import StoredTraffic
from runback_proxy.telemetry.transport import NotAccepted
from runback_proxy.telemetry.turns import Turn, turns_of
from runback_proxy.traffic import Call, Conversation

_log = logging.getLogger(__name__)
# A failed call is usually retried, and the retry is recorded only when it ends.
RETRY_WAIT = timedelta(seconds=30)
# A span cannot be taken back, so the recorder gets this long to move a side call into its conversation.
_SORTING_WAIT = timedelta(seconds=15)
_AT_ONCE = timedelta(0)
_AFTER_A_FAULT = timedelta(hours=1)
# How long a shutdown waits for a collector or a store that is down.
_GRACE_SECONDS = 2.0
_POLL_SECONDS = 0.5
_LONGEST_PAUSE = 5.0
_LOG_SECONDS = 300.0
_PAGE = 300


@dataclass
class Closing:
    """Calls stored by `until` have settled; with None, every turn closes now.

    `idle` is how much longer an open turn waits. `postponed` gathers, by number, when to look at the other
    calls again. `redaction` is that with which the store is recorded.
    """

    traffic: StoredTraffic
    due: Due
    until: datetime | None
    idle: timedelta
    redaction: RedactionSettings | None = None
    postponed: dict[int, datetime] = field(default_factory=dict)

    def bundles(self) -> Iterator[Bundle]:
        for conversation in self.due.conversations:
            try:
                yield from self._closed_in(conversation)
            except RunbackError:
                raise
            except Exception:
                _log.error("Cannot make the spans of a conversation. The others go on.", exc_info=True)
                self._postpone(conversation.calls, datetime.now(UTC) + _AFTER_A_FAULT)
        for call in self.due.loose:
            if self._has_closed([call], min(self.idle, RETRY_WAIT) if call.error else _AT_ONCE):
                yield self.traffic.loose(call, self.redaction)

    def _closed_in(self, conversation: Conversation) -> Iterator[Bundle]:
        turns, unsettled = turns_of(conversation), self.redaction
        if unsettled and unsettled.spans == "delay":
            if not self._has_closed(conversation.calls, self.idle):
                return
            # A shutdown closes turns early, and their conversations may go on after it.
            unsettled = unsettled if self.until is None else None
        closed = [
            turn for turn in turns if self._has_closed(turn.calls, self._wait(turn, last=turn is turns[-1]))
        ]
        # The rest were sent when the turn closed before, or came while tracing was off.
        if calls := {call.id for turn in closed for call in turn.calls if call.id in self.due.waiting}:
            yield from self.traffic.bundles(conversation, calls, unsettled)

    def _wait(self, turn: Turn, *, last: bool) -> timedelta:
        if last and turn.awaits_tools and not turn.failure:
            return self.idle
        # A reply without a call went through a proxy that has yet to store it, or through none.
        if (last and turn.failure) or turn.replies_seen > len(turn.replies):
            return min(self.idle, RETRY_WAIT)
        return _AT_ONCE

    def _has_closed(self, calls: Sequence[Call], wait: timedelta) -> bool:
        stored = [self.due.waiting[call.id].stored for call in calls if call.id in self.due.waiting]
        if not stored:
            return False
        if self.due.has_side_calls:
            wait = max(wait, min(self.idle, _SORTING_WAIT))
        if self.until is None or max(stored) + wait <= self.until:
            return True
        self._postpone(calls, max(stored) + wait)
        return False

    def _postpone(self, calls: Sequence[Call], when: datetime) -> None:
        self.postponed |= {
            self.due.waiting[call.id].number: when for call in calls if call.id in self.due.waiting
        }


class Tracer:
    """Sends the spans of stored calls until it is told to stop.

    `settle` and `idle` are the seconds after its last call at which a finished or an open turn is sent.
    """

    def __init__(
        self,
        db: str,
        spool: Path,
        telemetry: Telemetry,
        counters: Counters,
        *,
        settle: float,
        idle: float,
        redaction: RedactionSettings | None = None,
    ) -> None:
        self._db = db
        self._spool = spool
        self._counters = counters
        self._redaction = redaction
        if redaction and redaction.learns_words and redaction.spans == "withhold" and telemetry.content:
            _log.warning(
                "Spans hold no messages, since a later one may show any word to be a name under [redact]. "
                'To send them once their conversation has gone quiet, set spans = "delay" there.'
            )
        self._settle = timedelta(seconds=settle)
        self._idle = timedelta(seconds=max(idle - settle, 0))
        emitter = Emitter("runback")
        traces, metrics = telemetry.traces, telemetry.metrics
        self._sender = traces and Sender(traces, emitter, content=telemetry.content)
        self._metrics = metrics and Metrics(metrics, emitter.resource, telemetry.metric_interval)
        self._opened = self._progress = time.monotonic()
        self._stopped: float | None = None
        self._failures = 0
        self._logged: dict[str, float] = {}

    def run(self, stop: threading.Event) -> None:
        """Until `stop` is set, which must come after the recorder has ended."""
        self._counters.set("tracing", 1)
        while True:
            try:
                self._trace_store(stop)
                break
            except Exception as error:
                if not self._wait_out(error, stop):
                    break
        if self._metrics:
            self._metrics.send()

    def _trace_store(self, stop: threading.Event) -> None:
        with Store.open(self._db, create=True) as store, closing(open_locks(store.database)) as locks:
            self._opened, last = time.monotonic(), False
            file = Path(self._db).stat() if store.database.is_sqlite else None
            while True:
                if file and not os.path.samestat(file, Path(self._db).stat()):
                    raise RunbackError(f"The store {self._db} was replaced.")
                stopping = self._stopping(stop)
                # Open turns go on through another proxy, if there is one.
                last = last or (stopping and locks.leave())
                try:
                    if self._take_turn(store, locks, stop, everything=last) and stopping:
                        return
                except NotAccepted as refusal:
                    if not self._wait_out(refusal, stop):
                        return
                if stopping and (not last or self._overdue()):
                    return
                if self._metrics:
                    self._metrics.send_if_due()
                if stop.wait(_POLL_SECONDS) and stopping:
                    time.sleep(0.1)

    def _take_turn(self, store: Store, locks: Locks, stop: threading.Event, *, everything: bool) -> bool:
        """Send what is due, unless another tracer is doing so."""
        self._counters.set("untraced", untraced.count(store.database))
        if not locks.may_send():
            return False
        try:
            until, after = None if everything else self._horizon(), 0
            # An attempt that will probably fail is made with little.
            while page := untraced.due(store.database, until, after, 1 if self._failures else _PAGE):
                due, after = page
                self._send(store, due, until)
                if self._metrics:
                    self._metrics.send_if_due()
                if self._overdue() or (stop.is_set() and self._stopped is None):
                    return False
            if self._failures and not untraced.count(store.database):
                self._succeeded()
            return True
        finally:
            locks.release()

    def _horizon(self) -> datetime:
        """Calls that were stored before this have settled.

        A turn is not idle while its next call may be in the spool, or in another proxy's after an outage.
        """
        if time.monotonic() - self._opened < self._settle.total_seconds():
            return datetime.fromtimestamp(0, UTC)
        behind = timedelta(seconds=measure_backlog(self._spool).oldest_seconds)
        return datetime.now(UTC) - self._settle - behind

    def _send(self, store: Store, due: untraced.Due, until: datetime | None) -> None:
        closing_turns = Closing(StoredTraffic(store), due, until, self._idle, self._redaction)
        bundles = closing_turns.bundles()
        receipts = self._sender.send(bundles) if self._sender else [Receipt(list(bundles))]
        for receipt in receipts:
            calls = [bundle.call for bundle in receipt.bundles if bundle.call]
            numbers = [due.waiting[call.id].number for call in calls]
            if receipt.again:
                untraced.settle(store.database, (), dict.fromkeys(numbers, datetime.now(UTC) + RETRY_WAIT))
                self._warn("The collector failed on some spans. They are kept, and will be tried again.")
                continue
            untraced.settle(store.database, numbers, {})
            self._count(receipt, calls)
            if self._overdue():
                break
        untraced.settle(store.database, due.pruned, closing_turns.postponed)

    def _count(self, receipt: Receipt, calls: list[Call]) -> None:
        self._succeeded()
        self._counters.add("spans_sent", receipt.sent)
        self._counters.add("spans_rejected", receipt.rejected)
        if receipt.rejected:
            self._warn("The collector refused some spans for good. /metrics counts them.")
        if self._metrics:
            for call in calls:
                self._metrics.count(call)

    def _succeeded(self) -> None:
        if self._failures:
            _log.info("Sending spans again.")
            self._logged.clear()
        self._failures, self._progress = 0, time.monotonic()
        self._counters.set("tracing", 1)

    def _wait_out(self, error: Exception, stop: threading.Event) -> bool:
        """Pause after a failure, and say whether to try again."""
        self._failures += 1
        self._counters.set("tracing", 0)
        if isinstance(error, (RunbackError, OSError)):
            self._warn(f"{str(error).rstrip('.')}. Spans wait in the store, and are sent later.")
        else:
            self._warn("Tracing failed. Spans wait in the store.", error)
        if not self._stopping(stop):
            stop.wait(min(_LONGEST_PAUSE, 0.25 * self._failures))
        elif self._overdue() or time.monotonic() - self._progress > _GRACE_SECONDS:
            _log.warning("Stopping without sending what waits in the store. The next start sends it.")
            return False
        else:
            time.sleep(_POLL_SECONDS)
        return True

    def _stopping(self, stop: threading.Event) -> bool:
        if self._stopped is None and stop.is_set():
            self._stopped = self._progress = time.monotonic()
        return self._stopped is not None

    def _overdue(self) -> bool:
        return self._stopped is not None and time.monotonic() - self._stopped > DRAIN_SECONDS

    def _warn(self, message: str, error: Exception | None = None) -> None:
        now = time.monotonic()
        if now - self._logged.get(message, -_LOG_SECONDS) >= _LOG_SECONDS:
            self._logged[message] = now
            _log.warning("%s", message, exc_info=error)
