"""A conversation's calls, divided into the customer's turns. This imports no OpenTelemetry."""

from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from runback_proxy.messages import Message
from runback_proxy.telemetry.ids import place_of
from runback_proxy.traffic import Call, Conversation

_LONG_AGO = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Turn:
    """The agent's answer to one turn of the customer. `number` counts from 1; an opening greeting has 0.

    `said` is what the customer wrote. `calls` are in order, and include those whose reply is not part of the
    dialogue: failed attempts, guardrails, sub-agents and embeddings. `replies_seen` counts the agent's
    messages in this turn, whether or not their calls were recorded.
    """

    number: int
    said: tuple[Message, ...]
    calls: list[Call]
    replies_seen: int

    @property
    def replies(self) -> list[Call]:
        return [call for call in self.calls if call.position is not None]

    @property
    def anchor(self) -> Call:
        """The call that gives the turn its ids. A call outside the dialogue may still change turns."""
        return next(iter(self.replies), self.calls[0])

    @property
    def trace_id(self) -> str:
        """As tracing backends spell it."""
        return f"{place_of(self.anchor).trace:032x}"

    @property
    def awaits_tools(self) -> bool:
        last = [*self.replies[-1:], self.calls[-1]]
        return any(call.message and call.message.tool_calls and not call.error for call in last)

    @property
    def failure(self) -> Call | None:
        """The failed call that left the customer without an answer."""
        last = self.calls[-1]
        reply = self.replies[-1].message if self.replies else None
        answered = reply is not None and not reply.tool_calls
        return last if last.error and not answered else None


def turns_of(conversation: Conversation) -> list[Turn]:
    """Each is one trace. A turn of which no call was recorded has a number, and is left out."""
    messages = conversation.messages
    said: dict[int, list[Message]] = defaultdict(list)
    numbers: list[int] = []
    number, speaking = 0, False
    for message in messages:
        if message.role == "user":
            number += not speaking
            said[number].append(message)
        speaking = message.role == "user" or (speaking and message.role != "assistant")
        numbers.append(number)

    def turn_of(reply: Call) -> int:
        return numbers[min(reply.position or 0, len(numbers) - 1)] if numbers else 0

    calls = conversation.calls
    replies = [index for index, call in enumerate(calls) if call.position is not None]
    grouped: dict[int, list[Call]] = defaultdict(list)
    for index, call in enumerate(calls):
        place = bisect_right(replies, index)
        before = calls[replies[place - 1]] if place else None
        after = calls[replies[place]] if place < len(replies) else None
        if call.position is not None:
            owner = turn_of(call)
        elif after and (before is None or _leads_to(call, before, after)):
            owner = turn_of(after)
        elif before and not call.error:
            owner = turn_of(before)
        else:
            owner = number
        grouped[owner].append(call)
    seen = Counter(n for n, message in zip(numbers, messages, strict=True) if message.role == "assistant")
    return [Turn(n, tuple(said[n]), grouped[n], seen[n]) for n in sorted(grouped)]


def start_of(call: Call) -> datetime:
    return call.started or _LONG_AGO


def end_of(call: Call) -> datetime:
    return start_of(call) + timedelta(seconds=max(call.duration or 0, 0))


def _leads_to(call: Call, before: Call, after: Call) -> bool:
    """A failed call is an attempt at the next reply. Any other goes with the reply that is nearer in time."""
    return bool(call.error) or start_of(after) - end_of(call) < start_of(call) - end_of(before)
