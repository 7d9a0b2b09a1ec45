"""The text in which a phrase is looked for. The system prompt is left out, as it would match everything."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection

from runback_proxy.messages import Message, ToolCall, ToolResult
from runback_proxy.store import contents, tables
from runback_proxy.store.database import look_up


def bodies(connection: Connection, digests: Iterable[bytes]) -> dict[bytes, bytes]:
    wanted = {digest for digest in digests if digest[0] not in (contents.SYSTEM, contents.OTHER)}
    return look_up(connection, tables.contents.c.digest, tables.contents.c.body, wanted)


def texts_of(body: bytes) -> list[str]:
    """Case-folded."""
    message = contents.decode(body, Message)
    texts = [message.text]
    for part in message.parts:
        if isinstance(part, ToolCall):
            texts += (part.name, part.arguments)
        elif isinstance(part, ToolResult):
            texts.append(part.content)
    return [text.casefold() for text in texts]


def saying(connection: Connection, digests: Collection[bytes], phrase: str) -> set[bytes]:
    """Those of the messages that hold the case-folded phrase."""
    # Most messages can be ruled out as they are stored, without decoding them. A phrase may run on
    # from one part to the next, so one of several parts cannot.
    spelled = contents.encode(phrase)[1:-1] if phrase.isascii() and phrase.isprintable() else b""
    return {
        digest
        for digest, body in bodies(connection, digests).items()
        if (spelled in body.lower() or not body.isascii() or body.count(b'"type":') > 1)
        and any(phrase in text for text in texts_of(body))
    }
