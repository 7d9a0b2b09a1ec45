"""Redaction of messages and conversations.

It takes two passes. The first learns the personal values, as a name that a tool returns in a field was often
said earlier in prose. The second replaces them everywhere.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import TypeVar

from msgspec.structs import replace

from runback_proxy.messages import Message, ToolSpec, Verbatim
from runback_proxy.redaction import detectors, phones
from runback_proxy.redaction.detectors import CARD_PSEUDONYM
from runback_proxy.redaction.leaves import PROSE, Leaves, Place
from runback_proxy.redaction.pseudonyms import NEWEST_SCHEME, DistinctPseudonyms, Pseudonyms, is_pseudonym
from runback_proxy.redaction.settings import RedactionSettings
from runback_proxy.redaction.spans import Kind, Span, apart, between, clear_of
from runback_proxy.redaction.texts import Change, change_message, change_parameters, change_tools
from runback_proxy.redaction.vocabulary import Known, Vocabulary
from runback_proxy.traffic import ActiveAgent, Call, Conversation, SideCall

T = TypeVar("T")

NOTHING: Known = frozenset()
_STREAM = re.compile(r"^data:", re.MULTILINE)


class Redactor:
    """Learns the personal values in messages, and replaces them with pseudonyms."""

    def __init__(self, settings: RedactionSettings, key: bytes, scheme: int = NEWEST_SCHEME) -> None:
        """`scheme` is that of the pseudonyms which the new ones have to match."""
        self.settings, self.scheme, self._key = settings, settings.pseudonyms or scheme, key
        self._patterns = [re.compile(pattern) for pattern in settings.patterns]
        self._pseudonyms = Pseudonyms(key) if self.scheme == 1 else DistinctPseudonyms(key)
        self._pseudonym_of = _remembering(lambda value, kind: self._pseudonyms.of(kind, value))
        self._vocabulary = Vocabulary(self._pseudonyms)
        self._leaves = Leaves(settings.fields)
        self._learned_before = _remembering(self._learn)
        self._redacted_before = _remembering(self._redact)

    def varied(self, *, scheme: int | None = None, settings: RedactionSettings | None = None) -> "Redactor":
        """Another with the same key."""
        if settings is None and scheme in (None, self.scheme):
            return self
        return Redactor(settings or self.settings, self._key, scheme or self.scheme)

    def known_in(self, conversation: Conversation) -> Known:
        known = self.learn(_all_messages(conversation), conversation.parameters)
        return known | self._learn(conversation.instruction or "")

    def learn(self, messages: Iterable[Message], parameters: Verbatim | None = None) -> Known:
        """Keyed digests of the values to look for in prose. They may be stored; sets may be joined."""
        known: set[str] = set()

        def note(text: str) -> str:
            known.update(self._learned_before(text))
            return text

        for message in messages:
            change_message(message, note)
        change_parameters(parameters or {}, note)
        return frozenset(known)

    def messages(self, messages: Sequence[Message], known: Known = NOTHING) -> tuple[Message, ...]:
        """`known` is what was learned elsewhere in the conversation."""
        change = self._change(known | self.learn(messages))
        return tuple(change_message(message, change) for message in messages)

    def catch_up(self, redacted: Iterable[Message], known: Known) -> tuple[Message, ...]:
        """Replaces newly learned values in messages that were redacted before, and keeps their pseudonyms."""

        def visit(text: str, place: Place) -> str:
            if place.named or _is_field_name(text, place):
                return text
            emails = list(detectors.emails(text))
            spans = apart([*emails, *self._recognised(text, known)])
            spans = self._joined(spans, self._phones_in(text, known))
            return self._replaced(text, [span for span in spans if span.kind != "email"])

        change = partial(self._leaves.rewrite, visit=visit)
        return tuple(change_message(message, change) for message in redacted)

    def text(self, text: str, known: Known = NOTHING) -> str:
        return self._redact(text, known | self._learn(text))

    def parameters(self, parameters: Verbatim, known: Known = NOTHING) -> Verbatim:
        return change_parameters(parameters, self._change(known | self.learn((), parameters)))

    def tools(self, tools: Iterable[ToolSpec]) -> tuple[ToolSpec, ...]:
        """Learned values are not looked for: a tool is the same for every customer."""
        return change_tools(tools, self._change(NOTHING))

    def identifier(self, given: str) -> str:
        """A caller's id for a conversation, which may be an email address or a phone number."""
        spans = apart(_detect(given, PROSE, self.settings))
        # The first scheme's ids stay as they were, or a label posted for one would no longer find it.
        return self._replaced(given, spans if self.scheme == 1 else self._completed(spans, given, PROSE))

    def body(self, body: bytes) -> bytes:
        """A body that could not be decoded. Gives nothing for one that cannot be searched.

        That is one that is not text, or a stream, whose events cut values into pieces.
        """
        try:
            text = body.decode()
        except UnicodeError:
            return b""
        if "\0" in text or _STREAM.search(text):
            return b""
        return self.text(text).encode(errors="backslashreplace")

    def digest(self, data: bytes) -> bytes:
        """A hash of unredacted data that is safe to store: without the key, no guess can be tested on it."""
        return self._pseudonyms.digest(data)

    def conversation(self, conversation: Conversation) -> Conversation:
        known = self.known_in(conversation)
        changed = change_conversation(conversation, self._change(known), self.identifier)
        agents = tuple(replace(agent, tools=self.tools(agent.tools)) for agent in changed.agents)
        return replace(changed, tools=self.tools(conversation.tools), agents=agents)

    def _change(self, known: Known) -> Change:
        return lambda text: self._redacted_before(text, known)

    def _learn(self, text: str) -> Known:
        known: set[str] = set()

        def visit(value: str, place: Place) -> str:
            plain = self._found(value, place)
            spans, usual = self._completed(plain, value, place), set(plain)
            for start, end, kind in spans:
                if kind == "phone":
                    is_rare = (start, end, kind) not in usual
                    entry = self._vocabulary.rare_phone if is_rare else self._vocabulary.phone
                    known.add(entry(value[start:end]))
                elif kind == "value":
                    known.update(self._vocabulary.whole(value[start:end]))
            if place.named:
                for start, end, _ in between(spans, len(value)):
                    known.update(self._vocabulary.with_parts(value[start:end]))
            return value

        self._leaves.rewrite(text, visit)
        return frozenset(known)

    def _redact(self, text: str, known: Known) -> str:
        def visit(value: str, place: Place) -> str:
            spans = self._found(value, place)
            if known and not _is_field_name(value, place):
                spans = apart([*spans, *self._recognised(value, known)])
            spans = self._completed(spans, value, place, known)
            if place.named:
                spans = [span for span in spans if span.kind != "value"]
                spans = sorted([*spans, *between(spans, len(value))])
            return self._replaced(value, spans)

        return self._leaves.rewrite(text, visit)

    def _found(self, text: str, place: Place) -> list[Span]:
        spans = list(_detect(text, place, self.settings))
        for pattern in self._patterns:
            for match in pattern.finditer(text):
                groups = range(1, pattern.groups + 1) or (0,)
                spans += [Span(*match.span(group), "value") for group in groups if match[group]]
        return apart(spans)

    def _completed(self, spans: list[Span], text: str, place: Place, known: Known = NOTHING) -> list[Span]:
        """With the numbers in rarer layouts."""
        if (self.scheme == 1 and place.named) or not detectors.has_long_number(text):
            return spans
        return self._joined(
            spans, [*_detect_rarer(text, place, self.settings), *self._phones_in(text, known)]
        )

    def _joined(self, spans: list[Span], rarer: list[Span]) -> list[Span]:
        """To the first scheme, such a number is words if a field or a pattern has it, and has to stay so."""
        if not rarer:
            return spans
        first = spans if self.scheme == 1 else [span for span in spans if span.kind != "value"]
        cards = [] if self.scheme == 1 else [span for span in rarer if span.kind == "card"]
        return apart([*spans, *cards, *clear_of(rarer, first)])

    def _phones_in(self, text: str, known: Known) -> list[Span]:
        """Those that the conversation has shown, in any layout."""
        if not (known and detectors.has_long_number(text)):
            return []
        text, entries = detectors.narrowed(text), (self._vocabulary.phone, self._vocabulary.rare_phone)
        found = {*phones.numbers(text), *phones.bare_numbers(text)}
        return [
            span for span in found if any(entry(text[span.start : span.end]) in known for entry in entries)
        ]

    def _recognised(self, text: str, known: Known) -> Iterator[Span]:
        for span in phones.bare_numbers(text):
            if self._vocabulary.phone(text[span.start : span.end]) in known:
                yield span
        if self.settings.learns_words:
            yield from self._vocabulary.find(text, known)

    def _replaced(self, text: str, spans: Iterable[Span]) -> str:
        pieces: list[str] = []
        done = 0
        for start, end, kind in spans:
            pieces += (text[done:start], self._pseudonym_of(text[start:end], kind))
            done = end
        return "".join(pieces) + text[done:]


def find_personal_data(conversation: Conversation) -> set[Kind]:
    """Which of `email`, `phone` and `card` the conversation holds, other than as pseudonyms.

    A phone number's pseudonym looks like any other number, so none counts beside an email's pseudonym.
    """
    kinds: set[Kind] = set()
    redacted: set[Kind] = set()
    everything, leaves = RedactionSettings(), Leaves(())

    def visit(text: str, place: Place) -> str:
        spans = list(_detect(text, place, everything))
        if detectors.has_long_number(text):
            spans += clear_of(_detect_rarer(text, place, everything), apart(spans))
        spans = apart(spans)
        for start, end, kind in spans:
            (redacted if is_pseudonym(kind, text[start:end]) else kinds).add(kind)
        return text

    look = lru_cache(None)(partial(leaves.rewrite, visit=visit))
    change_conversation(conversation, look, look)
    return kinds - {"phone"} if "email" in redacted else kinds


def _remembering(work: Callable[..., T]) -> Callable[..., T]:
    """Agents resend their history, so most texts have been seen. Keeps many short ones, and few long."""
    short, long = lru_cache(4096)(work), lru_cache(64)(work)
    return lambda text, *rest: (short if len(text) <= 4096 else long if len(text) <= 2**18 else work)(
        text, *rest
    )


def _detect(text: str, place: Place, settings: RedactionSettings) -> Iterator[Span]:
    # A named field is redacted whatever it holds, and in the shape of what it holds.
    if settings.emails or place.named:
        yield from detectors.emails(text)
    if detectors.has_long_number(text):
        if settings.cards or place.named:
            yield from detectors.plain_cards(text)
        if settings.phones or place.named:
            yield from _outside_card_pseudonyms(phones.plain_phones(text, place.key), text)


def _detect_rarer(text: str, place: Place, settings: RedactionSettings) -> Iterator[Span]:
    text = detectors.narrowed(text)
    if settings.cards or place.named:
        yield from (span for span, digits in detectors.card_shapes(text) if detectors.is_card(digits))
    if settings.phones or place.named:
        yield from _outside_card_pseudonyms(phones.other_phones(text, place.key, settings.regions), text)


def _outside_card_pseudonyms(found: Iterable[Span], text: str) -> list[Span]:
    """The later groups of one may read as a phone number when it is redacted again."""
    spans = list(found)
    shapes = detectors.card_shapes(text) if spans else ()
    cards = (span for span, digits in shapes if digits.startswith(CARD_PSEUDONYM) and len(digits) > 14)
    return clear_of(spans, apart(card for card in cards if not text[card.start : card.end].isdigit()))


def _is_field_name(text: str, place: Place) -> bool:
    """A customer called Price must not rename the field `price`. Other keys may be people's names."""
    return place.is_key and text[:1].islower() and " " not in text


def _all_messages(conversation: Conversation) -> list[Message]:
    return [
        *conversation.messages,
        *(call.message for call in conversation.calls if call.message),
        *(message for call in conversation.calls if call.side for message in call.side.messages),
        *(message for agent in conversation.agents for message in agent.prompt),
    ]


def change_conversation(conversation: Conversation, change: Change, change_id: Change) -> Conversation:
    def change_all(messages: Iterable[Message]) -> tuple[Message, ...]:
        return tuple(change_message(message, change) for message in messages)

    def change_agent(agent: ActiveAgent) -> ActiveAgent:
        return replace(
            agent,
            name=agent.name and change_id(agent.name),
            prompt=change_all(agent.prompt),
            parameters=change_parameters(agent.parameters, change),
        )

    def change_call(call: Call) -> Call:
        side = call.side
        return replace(
            call,
            side=side
            and SideCall(side.kind, change_all(side.messages), side.agent and change_id(side.agent)),
            conversation=call.conversation and change_id(call.conversation),
            error=call.error and change(call.error),
            message=call.message and change_message(call.message, change),
        )

    return replace(
        conversation,
        id=change_id(conversation.id),
        messages=change_all(conversation.messages),
        agents=tuple(map(change_agent, conversation.agents)),
        task=conversation.task and change(conversation.task),
        agent=conversation.agent and change_id(conversation.agent),
        instruction=conversation.instruction and change(conversation.instruction),
        tags=tuple(map(change, conversation.tags)),
        parameters=change_parameters(conversation.parameters, change),
        calls=tuple(map(change_call, conversation.calls)),
    )
