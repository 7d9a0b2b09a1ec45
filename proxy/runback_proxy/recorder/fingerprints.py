"""What a call shows of its place in a conversation, as hashes that hold none of its text.

A call *wants* the call that gave the last reply in its history, and *offers* its own history and reply to the
next. Both are keys; where a want and an offer have the same key, the two calls may be neighbours.
"""

from collections.abc import Sequence
from enum import IntEnum
from hashlib import sha256
from itertools import repeat

from msgspec import Struct

from runback_proxy.messages import Media, Message, Request, Text, ToolCall
from runback_proxy.recorder.decoding import Decoded
from runback_proxy.store.contents import ASSISTANT, SYSTEM, TOOL, USER, encode
from runback_proxy.wire.codec import APIS
from runback_proxy.wire.normal import normal_form


class Rank(IntEnum):
    """Kinds of evidence, best first. They are stored."""

    AFTER_FAILURE = 0  # The same request has just failed.
    DECLARED_RETRY = 1  # The same request was just answered, and the SDK says that this is a retry.
    HELD = 2  # The provider holds the history, and this call names it.
    EXACT = 3  # The same history, and the same prompt, tool-call ids, media, labels and end user.
    SAME_WORDS = 4  # The same history in normal form.
    TRIMMED = 5  # The same last reply, after some of the same messages.
    REWRITTEN = 6  # The same last reply, after a summary or changed messages.
    GAP = 7  # The same history up to an earlier reply. This rank and the next two: 1 to 3 calls are missing.
    JOINED = 10  # The same turn, and the reply opens a message that goes on with a framework's own words.
    REPLACED = 11  # The same turn, but another reply stands in the place of the one that was given.


# As plain numbers, which are quicker to reach and to store.
_EXACT, _SAME_WORDS, _TRIMMED = int(Rank.EXACT), int(Rank.SAME_WORDS), int(Rank.TRIMMED)
_GAPS = range(Rank.GAP, Rank.GAP + 3)
_SYSTEM = bytes([SYSTEM])
_RESULT, _TWO_REPLIES = bytes([TOOL]), bytes([ASSISTANT, ASSISTANT])
_FORM = 12
_CACHED = 20_000
# A trail has this many bytes for each message: its role, its length up to 255, and a short hash.
MARK = 6
_TRAIL_HEAD, _TRAIL_HISTORY, _TRAIL_NEW = 3, 10, 6
# A turn's steps have this many bytes each: the role, the length and a shorter hash.
STEP = 4
_MOST_HEADS = 3
_END_USER = ("user", "safety_identifier", "prompt_cache_key")

# A rank and a key. A want also has how many of the request's messages would follow the neighbour's request.
Offer = tuple[int, bytes]
Want = tuple[int, bytes, int]


class Fingerprint(Struct, array_like=True, gc=False):
    """The hashes by which one call is linked to others.

    `asks` is the whole request, system prompt included, and `name` the explicit id.

    The request has `length` messages besides system ones, and its last reply ends the first `history` of
    them. `trail` is a sample of those messages, of which the first `heard` are from that history.

    `turn` is the history up to the customer's last message. If the reply is text alone, and so may end that
    turn, `steps` are the messages since, with the reply. `resumes` and `kept` are the same of the turn in
    which the history ends, and `heads` the replies that its last message may open with. They find a call
    whose turn was edited afterwards. Earlier releases stored none of these.
    """

    started: float
    ended: float
    answered: bool
    retried: bool
    name: bytes
    asks: bytes
    wants: list[Want]
    offers: list[Offer]
    trail: bytes
    heard: int
    history: int
    length: int
    tools: bytes = b""
    # A side call is linked to other side calls only, as in a sub-agent's tool loop.
    aside: bool = False
    turn: bytes = b""
    steps: bytes = b""
    resumes: bytes = b""
    kept: bytes = b""
    heads: bytes = b""
    setting: bytes = b""
    # The task and the end user, where the call names either.
    customer: bytes = b""

    @property
    def filed(self) -> bytes:
        """The key that its request is found by. Its turn's serves two ends, and so saves a row."""
        return self.turn if self.steps else self.asks

    def key(self, rank: float) -> bytes | None:
        return next((key for each, key, _ in self.wants if each == rank), None)


class FingerprintReader:
    """Makes each call's fingerprint, and remembers the hashes of recent messages."""

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        # A function of the digest alone, so nothing that happens to the database can make it stale.
        self._forms: dict[bytes, tuple[bytes, bytes]] = {}

    def _hash(self, data: bytes) -> bytes:
        return sha256(self._secret + data).digest()[:10]

    def _form(self, digest: bytes, message: Message) -> tuple[bytes, bytes]:
        """The message in normal form, and with what the normal form leaves out that tells customers apart."""
        normal = normal_form(message)
        kind = min(digest[0], ASSISTANT)
        words = bytes((kind, min(max(len(normal) - len(message.role), 0), 255))) + self._hash(normal)
        details = [
            part.id if isinstance(part, ToolCall) else part.source
            for part in message.parts
            if isinstance(part, Media) or (isinstance(part, ToolCall) and not part.provider_run)
        ]
        if len(self._forms) >= _CACHED:
            self._forms.clear()
        form = self._forms[digest] = (
            words,
            words[:2] + self._hash(words + encode(details)) if details else words,
        )
        return form

    def _spelled(self, digests: Sequence[bytes], messages: Sequence[Message]) -> tuple[bytes, bytes, bytes]:
        """The messages' roles, and each of their two forms end to end, at `_FORM` bytes a message."""
        forms = list(map(self._forms.get, digests, repeat(())))
        place = -1
        for _ in range(forms.count(())):
            place = forms.index((), place + 1)
            forms[place] = self._form(digests[place], messages[place])
        words, exact = map(b"".join, zip(*forms, strict=True)) if forms else (b"", b"")
        return words[::_FORM], words, exact

    def _turn(self, said: bytes, words: bytes, exact: bytes, end: int) -> tuple[bytes, int]:
        """The key of the last turn to open among so many messages, and how many it opened with."""
        opened = said.rfind(USER, 0, end) + 1
        place = said.rfind(ASSISTANT, 0, opened) * _FORM
        page = words[place + 2 : place + 6] if place >= 0 else b""
        return (page + self._hash(exact[: opened * _FORM]) if opened else b""), opened

    def _heads(self, message: Message) -> bytes:
        """The Responses API, and many logs, make one message of replies that stand next to each other."""
        texts = [part for part in message.parts if isinstance(part, Text)][: _MOST_HEADS + 1]
        heads = (normal_form(Message("assistant", tuple(texts[:size]))) for size in range(1, len(texts)))
        return b"".join([self._hash(head)[:STEP] for head in heads])

    def read(
        self, decoded: Decoded, request: Request, sent: Sequence[bytes], replies: Sequence[bytes]
    ) -> Fingerprint:
        """`sent` and `replies` are the digests of the request's messages and of the reply's choices."""
        call, cached, digest = decoded.call, self._forms.get, self._hash
        kinds, all_words, all_exact = self._spelled(sent, request.messages)
        prompt = len(kinds) - len(kinds.lstrip(_SYSTEM))
        users = _end_users(request)
        caller = encode([call.named, call.agent, call.task, call.tags, *users])
        setting = digest(all_words[: prompt * _FORM] + caller)
        words, exact = _without_system(all_words, kinds), _without_system(all_exact, kinds)
        said = words[::_FORM]
        history = said.rfind(ASSISTANT) + 1

        def keys(words: bytes, exact: bytes) -> list[Offer]:
            # The keys around one reply start alike, so that they share a page of the index.
            reply = words[2 - _FORM :]
            page = reply[:4]
            return [
                (_EXACT, page + digest(setting + exact)),
                (_SAME_WORDS, page + digest(words)),
                (_TRIMMED, reply),
            ]

        turn = steps = resumes = kept = heads = b""
        wants: list[Want] = []
        held = request.previous_response_id or request.provider_conversation
        if held:
            wants.append((Rank.HELD, digest(encode(held)), len(sent) - prompt))
        elif history:
            end, place = history * _FORM, kinds.rfind(ASSISTANT)
            wants = [(rank, key, len(sent) - place) for rank, key in keys(words[:end], exact[:end])]
            if len(request.messages[place].parts) > 1:
                heads = self._heads(request.messages[place])
            for rank in _GAPS:
                end, place = (
                    (said.rfind(ASSISTANT, 0, end // _FORM - 1) + 1) * _FORM,
                    kinds.rfind(ASSISTANT, 0, place),
                )
                if not end:
                    break
                page = words[end - _FORM + 2 : end - _FORM + 6]
                wants.append((rank, page + digest(words[:end]), len(sent) - place))
            # A tool loop that is under way resumes no turn, unless it follows a reply that ended one.
            if (
                heads
                or said[history : history + 1] != _RESULT
                or said.find(_TWO_REPLIES, said.rfind(USER) + 1) >= 0
            ):
                resumes, opened = self._turn(said, words, exact, history)
                kept = _steps(exact[opened * _FORM : history * _FORM])

        offers: list[Offer] = []
        answered = call.error is None and bool(replies)
        if not answered:
            # Nothing came of it, so the conversation may still go on from where it was.
            offers = [(rank, key) for rank, key, _ in wants if rank < Rank.GAP]
        elif not held:
            for each, message in dict(zip(replies, decoded.reply.choices, strict=True)).items():
                form = cached(each) or self._form(each, message)
                offers += keys(words + form[0], exact + form[1])
        is_text = answered and replies[0][0] == ASSISTANT
        if not held and (is_text or not answered or decoded.retried):
            turn, opened = self._turn(said, words, exact, len(said))
            if turn and is_text:
                form = cached(replies[0]) or self._form(replies[0], decoded.reply.choices[0])
                steps = _steps(exact[opened * _FORM :] + form[1])
        if answered and APIS[request.api].keeps_history:
            names = (decoded.reply.id, request.provider_conversation)
            offers = [*((Rank.HELD, digest(encode(name))) for name in names if name), *offers]

        heard = words[: history * _FORM]
        heard = heard[: _TRAIL_HEAD * _FORM] + heard[_TRAIL_HEAD * _FORM :][-_TRAIL_HISTORY * _FORM :]
        sample = heard + words[history * _FORM :][-_TRAIL_NEW * _FORM :]
        started = call.at.timestamp()
        return Fingerprint(
            started=started,
            ended=started + (call.duration or 0),
            answered=answered,
            retried=decoded.retried,
            name=digest(encode(call.named)) if call.named else b"",
            asks=(wants[0][1][:4] if wants else b"")
            + digest(exact + setting + (wants[0][1] if held else b"")),
            wants=wants,
            offers=offers,
            trail=b"".join([sample[n : n + MARK] for n in range(0, len(sample), _FORM)]),
            heard=len(heard) // _FORM,
            history=history,
            length=len(said),
            tools=call.tools[-4:] if call.tools else b"",
            turn=turn,
            steps=steps,
            resumes=resumes,
            kept=kept,
            heads=heads,
            setting=setting[:4],
            customer=digest(encode([call.task, *users]))[:4] if call.task or any(users) else b"",
        )


def _without_system(forms: bytes, kinds: bytes) -> bytes:
    kept, start = [], 0
    for stretch in kinds.split(_SYSTEM):
        kept.append(forms[start * _FORM : (start + len(stretch)) * _FORM])
        start += len(stretch) + 1
    return b"".join(kept)


def _steps(forms: bytes) -> bytes:
    """The first `STEP` bytes of each."""
    return memoryview(forms).cast("I")[:: _FORM // STEP].tobytes()


def _end_users(request: Request) -> list[object]:
    metadata = request.parameters.get("metadata")
    user = metadata.get("user_id") if isinstance(metadata, dict) else None
    return [user, *map(request.parameters.get, _END_USER)]
