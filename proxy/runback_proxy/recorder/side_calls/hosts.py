"""Which conversation a call was made for, by what it quotes and when."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from statistics import median
from typing import NamedTuple, TypeVar

from runback_proxy.recorder.side_calls.quotes import Passage, Quotable, Quote, Words, passage, texts_in
from runback_proxy.recorder.side_calls.window import RECURRING, Caller, Seen, Window
from runback_proxy.store.contents import ASSISTANT, USER, split

T = TypeVar("T")

# How long before a conversation, and after it, a call can be about it.
_BEFORE_SECONDS, _AFTER_SECONDS = 60.0, 3600.0
# So many words are evidence by themselves. Fewer must be at least half of what the call was asked about.
_TELLING = 8
# Of a resent history, the first and the latest messages are compared. Of a stock phrase, the nearest uses.
_LATEST, _NEAREST = 12, 24
_LINES = 3


class Event(NamedTuple):
    """A text's first appearance in a dialogue: its time, the end of that turn, and the call.

    `is_said` is for the agent's own words to the customer. `exchange` is equal for calls that the linker
    cannot tell apart but by time.
    """

    start: float
    end: float
    seen: Seen
    exchange: object
    is_said: bool = False


@dataclass(slots=True)
class Lead:
    """A conversation that a call quotes. `words` counts the quoted words, and `of_agent` the agent's."""

    events: list[Event] = field(default_factory=list)
    words: int = 0
    of_agent: int = 0


@dataclass(slots=True)
class Clues:
    """`leads` are the conversations that a call quotes most. `tied` is a call of one that shares an id.

    `shares_input` says that a dialogue was given the call's last message at about the same time.
    """

    seen: Seen
    leads: list[Lead]
    tied: Seen | None
    shares_input: bool

    @property
    def quotes_follow_up(self) -> bool:
        """Whether it quotes a turn of a conversation other than the first."""
        events = (event for lead in self.leads for event in lead.events)
        nearest = min(events, key=lambda event: _order(self.seen, event), default=None)
        return nearest is not None and nearest.seen.has_history and nearest.seen.opens_turn

    @property
    def is_beside_a_turn(self) -> bool:
        """Whether a turn that it quotes was under way, or all but."""
        reach = 2 * (self.seen.end - self.seen.start)
        return any(_gap(self.seen, event) <= reach for lead in self.leads for event in lead.events)


class Hosts:
    """All that was said in the dialogues of some agents, with when."""

    def __init__(self, window: Window, calls: Iterable[Seen]) -> None:
        self._window = window
        self._passages: dict[bytes, list[Passage]] = {}
        self._events: dict[Words, list[Event]] = defaultdict(list)
        self._ids: dict[str, list[Seen]] = defaultdict(list)
        new = {seen: seen.fresh if seen.continues else seen.body for seen in calls if seen.call.conversation}
        window.load(digest for seen, digests in new.items() for digest in (*digests, seen.reply))
        ends: dict[Seen, float] = {}
        for seen in sorted(new, key=lambda seen: -seen.start):
            after = seen.next
            end = ends[seen] = ends[after] if after and after in ends and not after.opens_turn else seen.end
            reply = window.message(seen.reply) if seen.reply else None
            exchange = len(seen.body), reply and (reply.text, [call.id for call in reply.tool_calls])
            for digest in new[seen]:
                self._add(digest, Event(seen.start, end, seen, exchange))
            if seen.reply:
                self._add(seen.reply, Event(seen.end, end, seen, exchange))
            for key in _ids(seen, seen.call.response_id):
                self._ids[key].append(seen)
        for events in self._events.values():
            events.sort(key=_start)
        for sharing in self._ids.values():
            sharing.reverse()
        self._quotable = Quotable(self._events)

    def _add(self, digest: bytes, event: Event) -> None:
        texts = {each.words for each in self._read(digest)}
        if digest[0] == USER and "\n" in self._window.message(digest).text:
            # The agent may have put context around what the customer wrote.
            lines = self._window.comparable(digest).text.strip().split("\n")
            texts.update(w for line in lines[:_LINES] + lines[-_LINES:] if len(w := passage(line).words) > 3)
        has_said = digest[0] >= ASSISTANT and self._window.message(digest).text
        said = [text.words for text in self._read(digest)[:1]] if has_said else []
        for words in filter(None, texts):
            self._events[words].append(event._replace(is_said=True) if words in said else event)

    def _read(self, digest: bytes) -> list[Passage]:
        if digest not in self._passages:
            self._passages[digest] = list(map(passage, texts_in(self._window.comparable(digest))))
        return self._passages[digest]

    def clues(self, caller: Caller) -> list[Clues]:
        sent = {
            seen: (*split(seen.prompt), *seen.body[:1], *seen.body[1:][-_LATEST:]) for seen in caller.calls
        }
        self._window.load(digest for digests in sent.values() for digest in digests)
        requests = set(sent.values())
        constant = _common(requests)
        template = _common(
            [{w for d in each for text in self._read(d) for w in text.words} for each in requests]
        )
        quotes: dict[bytes, list[Quote]] = {}
        found = []
        for seen, digests in sent.items():
            # Where every customer opens alike, their words are constant too, and are all that it was sent.
            own = [digest for digest in digests if digest not in constant] or seen.body[-1:]
            for digest in own:
                if digest not in quotes:
                    texts = self._read(digest)
                    quotes[digest] = [q for text in texts for q in self._quotable.quotes(text, template)]
            quoting = (text for digest in own if quotes[digest] for text in self._read(digest))
            size = sum(word not in template for text in quoting for word in text.words)
            leads = self._leads(seen, (quote for digest in own for quote in quotes[digest]))
            most = max((lead.words for lead in leads), default=0)
            is_enough = most >= _TELLING or 2 * most >= size
            best = [lead for lead in leads if lead.words == most and is_enough]
            last = quotes.get(digests[-1], ()) if digests else ()
            shares = any(_gap(seen, e) < _BEFORE_SECONDS for q in last for e in self._near(seen, q))
            found.append(Clues(seen, best, self._tied(seen), shares))
        return found

    def _leads(self, seen: Seen, quotes: Iterable[Quote]) -> list[Lead]:
        leads: dict[int | None, Lead] = defaultdict(Lead)
        for quote in quotes:
            counted = set()
            for event in self._near(seen, quote):
                lead = leads[owner := event.seen.call.conversation]
                lead.events.append(event)
                if owner not in counted:
                    counted.add(owner)
                    lead.words += quote.length
                    lead.of_agent += quote.length * event.is_said
        return list(leads.values())

    def _near(self, seen: Seen, quote: Quote) -> Iterator[Event]:
        for source in quote.sources:
            events = self._events[source]
            place = bisect_left(events, seen.start, key=_start)
            for event in events[max(place - _NEAREST, 0) : place + _NEAREST]:
                if event.start <= seen.end + _BEFORE_SECONDS and seen.start <= event.end + _AFTER_SECONDS:
                    yield event

    def _tied(self, seen: Seen) -> Seen | None:
        """A trace may hold a whole batch of conversations, and then says nothing."""
        for key in _ids(seen, seen.call.previous_response_id):
            sharing = self._ids.get(key, [])
            if sharing and all(each.call.conversation == sharing[0].call.conversation for each in sharing):
                return min(sharing, key=lambda each: abs(each.start - seen.start))
        return None


class Timing:
    """When an agent makes its calls: as the quoted turn starts, just before that, or as it ends.

    This is learned from the calls that quote one conversation alone, and then tells apart customers who said
    the same. So it needs no setting, whether a model takes milliseconds or minutes.
    """

    def __init__(self, clues: Sequence[Clues]) -> None:
        quoting = [each for each in clues if each.leads]
        sure = [each for each in quoting if len(each.leads) == 1]
        pairs = [
            (
                each.seen,
                min((e for lead in each.leads for e in lead.events), key=lambda e: _order(each.seen, e)),
            )
            for each in (sure if len(sure) >= RECURRING else quoting)
        ]
        duration = median(each.seen.end - each.seen.start for each in clues)
        fits: list[tuple[float, int, float]] = []
        for way, offsets in enumerate(zip(*(_offsets(*pair) for pair in pairs), strict=True)):
            usual = median(offsets)
            errors = sorted(abs(offset - usual) for offset in offsets)
            fits.append((errors[(len(errors) - 1) * 9 // 10], way, usual))
        spread, self._way, self._usual = min(fits, default=(0.0, 0, 0.0))
        self._tolerance = 3 * spread + duration
        # A call that is moved out of the traffic altogether would fit worse, whatever it is.
        span = clues[-1].seen.start - clues[0].seen.start
        self._shift = max(min(20 * duration + 10 * spread, span / 8 or inf), 0.01)

    def _error(self, seen: Seen, events: Iterable[Event], shift: float = 0) -> float:
        return min(abs(_offsets(seen, event)[self._way] + shift - self._usual) for event in events)

    def beats_chance(self, clues: Clues) -> bool:
        """Whether the call fits worse if moved earlier or later. One that merely asks the same does not."""
        events = [event for lead in clues.leads for event in lead.events]
        if not any(_gap(clues.seen, event) < _BEFORE_SECONDS for event in events):
            return False
        error, *moved = (self._error(clues.seen, events, by) for by in (0, -self._shift, self._shift))
        return 2 * error < min(moved)

    def host(self, clues: Clues) -> Seen | None:
        """A call of the one conversation that fits. None if several do."""
        seen, name = clues.seen, clues.seen.call.named
        if clues.tied or name:
            return clues.tied
        # A long quotation that fits one conversation alone may come late.
        is_telling = len(clues.leads) == 1 and clues.leads[0].words >= _TELLING
        tolerance = 10 * self._tolerance + 5 if is_telling else self._tolerance
        fits = [(self._error(seen, [event]), event) for lead in clues.leads for event in lead.events]
        if not fits:
            return None
        least, host = min(fits, key=lambda fit: (fit[0], fit[1].seen.call.id))
        # The worse the best one fits, the more it has to lead by.
        is_contested = any(
            error <= tolerance + 2 * least or _may_be_swapped(host, other)
            for error, other in fits
            if other.seen.call.conversation != host.seen.call.conversation
        )
        return None if least > tolerance or is_contested else host.seen


def _may_be_swapped(one: Event, other: Event) -> bool:
    """Two equal calls that waited for their next at the same time may each be in the other's conversation."""
    wait = max((each.next.start - each.end for each in (one.seen, other.seen) if each.next), default=0.0)
    return one.exchange == other.exchange and abs(one.seen.end - other.seen.end) < 2 * wait


def _ids(seen: Seen, response: str | None) -> list[str]:
    trace = (seen.call.traceparent or "").lower().split("-")[1:2]
    given = {"name": seen.call.named, "response": response, "trace": "".join(trace).strip("0")}
    return [f"{kind} {value}" for kind, value in given.items() if value]


def _common(groups: Collection[Iterable[T]]) -> set[T]:
    """What nearly all of them have."""
    counts = Counter(item for group in groups for item in set(group))
    return {item for item, times in counts.items() if times >= max(RECURRING, 0.9 * len(groups))}


def _offsets(seen: Seen, event: Event) -> tuple[float, float, float]:
    return seen.start - event.start, seen.end - event.start, seen.start - event.end


def _gap(seen: Seen, event: Event) -> float:
    return max(0, event.start - seen.end, seen.start - event.end)


def _order(seen: Seen, event: Event) -> tuple[float, float]:
    return _gap(seen, event), abs(seen.start - event.start)


def _start(event: Event) -> float:
    return event.start
