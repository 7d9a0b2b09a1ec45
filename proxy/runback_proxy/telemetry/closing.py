"""Which of the untraced calls are in a turn that has closed."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from runback_proxy.errors import RunbackError
from runback_proxy.store.untraced import Due
from runback_proxy.telemetry.spans import Bundle
from runback_proxy.telemetry.stored import StoredTraffic
from runback_proxy.telemetry.turns import Turn, turns_of
from runback_proxy.traffic import Call, Conversation

_log = logging.getLogger(__name__)
# A failed call is usually retried, and the retry is recorded only when it ends.
RETRY_WAIT = timedelta(seconds=30)
_AT_ONCE = timedelta(0)
_AFTER_A_FAULT = timedelta(hours=1)


@dataclass
class Closing:
    """Calls stored by `until` have settled; with None, every turn closes now.

    `idle` is how much longer an open turn waits. `postponed` gathers, by number, when to look at the other
    calls again.
    """

    traffic: StoredTraffic
    due: Due
    until: datetime | None
    idle: timedelta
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
                yield self.traffic.loose(call)

    def _closed_in(self, conversation: Conversation) -> Iterator[Bundle]:
        turns = turns_of(conversation)
        closed = [
            turn for turn in turns if self._has_closed(turn.calls, self._wait(turn, last=turn is turns[-1]))
        ]
        if closed:
            tracing = self.traffic.tracing(conversation, [call for turn in closed for call in turn.calls])
            for turn in closed:
                for bundle in tracing.bundles(turn):
                    # The rest were sent when the turn closed before, or came while tracing was off.
                    if bundle.call and bundle.call.id in self.due.waiting:
                        yield bundle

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
        if self.until is None or max(stored) + wait <= self.until:
            return True
        self._postpone(calls, max(stored) + wait)
        return False

    def _postpone(self, calls: Sequence[Call], when: datetime) -> None:
        self.postponed |= {
            self.due.waiting[call.id].number: when for call in calls if call.id in self.due.waiting
        }
