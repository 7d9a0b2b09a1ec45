"""A stretch of recorded calls, with their links, grouped by the agent that made them."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from sqlalchemy import Connection, select

from runback_proxy.messages import Message, ToolSpec
from runback_proxy.recorder.fingerprints import Rank
from runback_proxy.recorder.matching import rank_of
from runback_proxy.recorder.side_calls.signs import kind_named
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.store import tables
from runback_proxy.store.contents import ASSISTANT, DIGEST, USER, Loaded, cut_prompt, split, unpack_request
from runback_proxy.store.database import among, rows_for
from runback_proxy.store.handoffs import adds_to, wording, words_in
from runback_proxy.store.rows import StoredCall, stored_call

_link, _conversation = tables.links.c, tables.conversations.c
_CALLS = (
    select(tables.calls, _link.previous, _link.previous_cost)
    .join(tables.links, _link.call == tables.calls.c.number)
    .where(among(tables.calls.c.number))
)
_DIALOGUES = select(_conversation.number, _conversation.messages, _conversation.known).where(
    among(_conversation.number)
)
# A text that this many different requests share is the agent's own, and no customer's.
RECURRING = 3
# A prompt that is never the same twice is known by this many words at one of its ends.
_END = 6


@dataclass(slots=True, eq=False)
class Seen:
    """A call in a window. Messages are digests, and times are Unix time.

    `continues` says that it goes on from another call's reply, and `next` is the call that follows it.
    """

    call: StoredCall
    prompt: bytes
    body: list[bytes]
    start: float
    end: float
    continues: bool
    next: "Seen | None" = None
    # The messages after the last reply in its history.
    fresh: list[bytes] = field(init=False)

    def __post_init__(self) -> None:
        start = len(self.body)
        while start and self.body[start - 1][0] < ASSISTANT:
            start -= 1
        self.fresh = self.body[start:]

    @property
    def reply(self) -> bytes | None:
        return self.call.replies[:DIGEST] if self.call.replies and self.call.error is None else None

    @property
    def has_history(self) -> bool:
        return len(self.fresh) < len(self.body) or self.call.previous_response_id is not None

    @property
    def opens_turn(self) -> bool:
        return any(digest[0] == USER for digest in self.fresh)


@dataclass(eq=False)
class Caller:
    """The calls of one agent. `instruction` is what the first was told, and `ruling` a team's phrase.

    `sources` has the messages in which each of its calls was told what to do.
    """

    instruction: str
    ruling: str | None
    calls: list[Seen] = field(default_factory=list)
    sources: set[bytes] = field(default_factory=set)

    @cached_property
    def answered(self) -> list[Seen]:
        return [seen for seen in self.calls if seen.reply]


class Window:
    """Reads contents as they are needed, which for traffic without side calls is little but the prompts."""

    def __init__(self, connection: Connection, numbers: Sequence[int], redactor: Redactor | None) -> None:
        self._connection, self._redactor = connection, redactor
        self._messages: dict[bytes, Message] = {}
        rows = rows_for(connection, _CALLS, numbers)
        owners = rows_for(connection, _DIALOGUES, {row.conversation for row in rows} - {None})
        dialogues = {number: messages for number, messages, _ in owners}
        self._known = frozenset(key for _, _, known in owners if known for key in known.split())
        found: dict[int, Seen] = {}
        # A guardrail that is resent the history has its replies replaced too, so such a link shows nothing.
        links = {
            row.number: (row.previous, rank)
            for row in rows
            if row.previous is not None and (rank := rank_of(row.previous_cost)) != Rank.REPLACED
        }
        for row in rows:
            call = stored_call(row)
            prompt, body = cut_prompt(unpack_request(row.request, dialogues.get(call.conversation, b"")))
            start = call.at.timestamp()
            continues = call.number in links and links[call.number][1] >= Rank.HELD
            found[call.number] = Seen(
                call, prompt, split(body), start, start + (call.duration or 0), continues
            )
        for number, (previous, _) in links.items():
            if previous in found:
                found[previous].next = found[number]
        self.calls = sorted(found.values(), key=lambda seen: (seen.start, seen.call.id))

    def load(self, digests: Iterable[bytes | None]) -> None:
        wanted = [digest for digest in set(digests) if digest and digest not in self._messages]
        loaded = Loaded(self._connection, wanted)
        self._messages.update((digest, loaded.message(digest)) for digest in wanted)

    def message(self, digest: bytes) -> Message:
        return self._messages[digest]

    def comparable(self, digest: bytes) -> Message:
        """The message, without any name that redaction has learned nearby.

        A conversation is cleaned of the names that it shows. A copy of its words elsewhere still has them.
        """
        message = self._messages[digest]
        return (
            self._redactor.catch_up([message], self._known)[0] if self._redactor and self._known else message
        )

    def tools(self, digest: bytes | None) -> tuple[ToolSpec, ...]:
        return Loaded(self._connection, [digest]).tools(digest)

    def callers(self, phrases: Iterable[str]) -> list[Caller]:
        """Calls are one agent's when they have the same name, tools and instruction."""
        sources = {seen: _instructing(seen) for seen in self.calls}
        self.load(digest for digests in sources.values() for digest in split(digests))
        served: dict[bytes, set[bytes | None]] = defaultdict(set)
        for seen in self.calls:
            sources[seen] = self._without_customer(seen, sources[seen])
            served[sources[seen]].add(next((digest for digest in seen.body if digest[0] == USER), None))
        texts = {key: "\n".join(self.message(digest).text for digest in split(key)) for key in served}
        forms = _forms(texts, served, {source for seen, source in sources.items() if seen.call.tools})
        longest_first = sorted(phrases, key=len, reverse=True)
        ruled = {key: _phrase_in(text, longest_first) for key, text in texts.items()}
        callers: dict[object, Caller] = {}
        for seen, source in sources.items():
            name = seen.call.agent
            ruling = name if name in longest_first else ruled[source]
            key = (name, seen.call.tools, forms[source], ruling)
            if key not in callers:
                callers[key] = Caller(texts[source], ruling)
            callers[key].calls.append(seen)
            callers[key].sources.update(split(source))
        return list(callers.values())

    def _without_customer(self, seen: Seen, source: bytes) -> bytes:
        """After a history, the last message is a customer's unless it asks for a title or a summary."""
        if seen.has_history and source != seen.prompt:
            asked = self.message(source[-DIGEST:]).text
            is_task = kind_named(asked) in ("title", "summary") and len(words_in(asked)) > _END
            return source[-DIGEST:] if is_task else seen.prompt
        return source


def _instructing(seen: Seen) -> bytes:
    """The messages that may say what a call is for. Many a title prompt has no system message."""
    last = seen.body[-1] if seen.body and seen.body[-1][0] == USER else b""
    if seen.has_history:
        return seen.prompt + (b"" if seen.call.tools else last)
    return seen.prompt or (b"" if seen.call.tools and len(seen.body) > 1 else last)


def _forms(
    texts: Mapping[bytes, str], served: Mapping[bytes, set[bytes | None]], with_tools: Container[bytes]
) -> dict[bytes, object]:
    """What stays the same in each instruction.

    That is a fixed prompt that it adds to, or else all its words, or else those at its commoner end.
    Without tools, a fixed addition is taken for another job, such as "Now sum this chat up".
    """
    words = {key: wording(text) for key, text in texts.items()}
    openings: dict[tuple[str, ...], set[bytes | None]] = defaultdict(set)
    for key, each in words.items():
        openings[each] |= served[key]
    ends = Counter(end for each in openings for end in {each[:_END], each[-_END:]})
    # A message from the user's side holds a customer's words too, however often it recurs.
    fixed = {k for k, each in words.items() if not k or (len(openings[each]) >= RECURRING and k[0] != USER)}
    longest_first = sorted((words[key] for key in fixed), key=len, reverse=True)
    shortest_by_end = {end: each for each in longest_first for end in (each[:_END], each[-_END:])}
    forms: dict[bytes, object] = {}
    for key, each in words.items():
        bases = (shortest_by_end.get(end, ()) for end in (each[:_END], each[-_END:]))
        base = next((base for base in bases if adds_to(base, each)), None)
        if key in fixed:
            forms[key] = base if base and key in with_tools else each
        else:
            forms[key] = base or max(each[:_END], each[-_END:], key=ends.__getitem__)
    return forms


def _phrase_in(text: str, phrases: Sequence[str]) -> str | None:
    spelled = f" {' '.join(words_in(text))} " if phrases else ""
    return next((phrase for phrase in phrases if f" {' '.join(words_in(phrase))} " in spelled), None)
