"""Messages, tool lists and other bulky values, each stored once under its digest.

A digest's first byte says what it names: a message's role, or for a reply the number of its tool calls. So
a conversation can be counted and linked from its digests alone.
"""

import re
from collections.abc import Collection, Iterable
from hashlib import sha256
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, select
from sqlalchemy.dialects import postgresql, sqlite

from runback_proxy import jsontext
from runback_proxy.messages import Media, Message, ToolSpec, Verbatim
from runback_proxy.store import tables
from runback_proxy.store.database import among, rows_for, run_many

T = TypeVar("T")

DIGEST = 16
SYSTEM, USER, TOOL, OTHER = b"sutx"
ASSISTANT = 0x80
_ROLES = {"system": b"s", "user": b"u", "tool": b"t"}
_LARGE_MEDIA = 1024
# Several times quicker than slicing in a loop.
_each_digest = re.compile(b".{%d}" % DIGEST, re.DOTALL).findall

_table = tables.contents
_PRESENT = select(_table.c.digest).where(among(_table.c.digest))
_LOAD = select(_table).where(among(_table.c.digest))
_INSERT = {
    "sqlite": sqlite.insert(_table).on_conflict_do_nothing(),
    "postgresql": postgresql.insert(_table).on_conflict_do_nothing(),
}
_encode = msgspec.json.Encoder().encode
_Piece = tuple[int, int] | bytes
_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(list[_Piece]).decode


def encode(value: object) -> bytes:
    try:
        return _encode(value)
    except UnicodeError:
        return jsontext.dumps(value).encode()


def decode(body: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.DecodeError:
        return msgspec.convert(jsontext.loads(body), shape)


def split(digests: bytes | None) -> list[bytes]:
    return _each_digest(digests) if digests else []


def digest_of(value: object, key: bytes = b"") -> bytes:
    """With a `key`, the digest gives nothing away about a text that was stored only in redacted form."""
    if isinstance(value, Message):
        kind = _ROLES.get(value.role) or bytes([ASSISTANT + min(len(value.tool_calls), 127)])
        body = encode(value)
    else:
        kind, body = b"x", value if isinstance(value, bytes) else encode(value)
    return kind + sha256(key + body).digest()[: DIGEST - 1]


def missing(connection: Connection, digests: Collection[bytes]) -> set[bytes]:
    return set(digests).difference(row[0] for row in rows_for(connection, _PRESENT, digests))


def save(connection: Connection, values: dict[bytes, object]) -> None:
    """Store the values. One that the store has already is left as it is there."""
    rows: list[tuple[bytes, bytes | None, bytes]] = []
    media: dict[bytes, bytes] = {}
    for digest, value in values.items():
        sources = None
        if isinstance(value, Message) and any(map(_is_large, value.parts)):
            value, sources = _without_media(value, media)
        rows.append((digest, sources, value if isinstance(value, bytes) else encode(value)))
    rows += [(digest, None, media[digest]) for digest in missing(connection, media) if digest not in values]
    run_many(connection, _INSERT[connection.dialect.name], ("digest", "media", "body"), rows)


def _is_large(part: object) -> bool:
    return isinstance(part, Media) and len(part.source) > _LARGE_MEDIA


def _without_media(message: Message, media: dict[bytes, bytes]) -> tuple[Message, bytes]:
    """The same picture comes with different words, so every source of this message is stored apart."""
    bodies = [encode(part.source) for part in message.parts if isinstance(part, Media)]
    digests = [digest_of(body) for body in bodies]
    media.update(zip(digests, bodies, strict=True))
    parts = tuple(replace(part, source="") if isinstance(part, Media) else part for part in message.parts)
    return replace(message, parts=parts), b"".join(digests)


class Loaded:
    """Contents read in one go, and decoded once however often they are asked for."""

    def __init__(self, connection: Connection, lists: Iterable[bytes | None]) -> None:
        rows = rows_for(connection, _LOAD, {digest for digests in set(lists) for digest in split(digests)})
        self._media = {digest: split(media) for digest, media, _ in rows if media}
        rows += rows_for(connection, _LOAD, {digest for media in self._media.values() for digest in media})
        self._bodies: dict[bytes, bytes] = {digest: body for digest, _, body in rows}
        self._decoded: dict[bytes, Any] = {}

    def body(self, digest: bytes) -> bytes:
        return self._bodies[digest]

    def message(self, digest: bytes) -> Message:
        message: Message | None = self._decoded.get(digest)
        if message is None:
            message = decode(self._bodies[digest], Message)
            if digest in self._media:
                sources = (decode(self._bodies[source], str) for source in self._media[digest])
                parts = [
                    replace(p, source=next(sources)) if isinstance(p, Media) else p for p in message.parts
                ]
                message = replace(message, parts=tuple(parts))
            self._decoded[digest] = message
        return message

    def messages(self, digests: bytes | None) -> tuple[Message, ...]:
        return tuple(map(self.message, split(digests)))

    def tools(self, digest: bytes | None) -> tuple[ToolSpec, ...]:
        if digest is None:
            return ()
        if digest not in self._decoded:
            self._decoded[digest] = decode(self._bodies[digest], tuple[ToolSpec, ...])
        tools: tuple[ToolSpec, ...] = self._decoded[digest]
        return tools

    def parameters(self, digest: bytes | None) -> Verbatim:
        return decode(self._bodies[digest], Verbatim) if digest else {}


def cut_prompt(messages: bytes) -> tuple[bytes, bytes]:
    """The opening system messages, and the rest."""
    kinds = messages[::DIGEST]
    size = (len(kinds) - len(kinds.lstrip(bytes([SYSTEM])))) * DIGEST
    return messages[:size], messages[size:]


def pack_request(request: bytes, dialogue: bytes) -> bytes:
    """A call's request, written as spans of its conversation's messages.

    A request that resends the history is one span, whatever its length. Only the messages that the
    conversation does not hold, such as a changed system prompt or a summary, are spelled out as digests.
    """
    if dialogue.startswith(request):
        return _pack([(0, len(request) // DIGEST)])
    pieces: list[_Piece] = []
    start = end = 0
    # From the end, as that is where a trimmed request and its conversation agree.
    for digest in reversed(split(request)):
        if start < end and dialogue.endswith(digest, 0, start):
            start -= DIGEST
            continue
        if start < end:
            pieces.append((start // DIGEST, end // DIGEST))
        start = end = dialogue.rfind(digest)
        if start < 0 or start % DIGEST:
            pieces.append(digest)
        else:
            end += DIGEST
    if start < end:
        pieces.append((start // DIGEST, end // DIGEST))
    return _pack(pieces[::-1])


def unpack_request(packed: bytes, dialogue: bytes) -> bytes:
    return b"".join(
        piece if isinstance(piece, bytes) else dialogue[piece[0] * DIGEST : piece[1] * DIGEST]
        for piece in _unpack(packed)
    )
