"""Server-sent events, as the HTML standard defines them."""

from collections.abc import Iterator

from runback_proxy import jsontext
from runback_proxy.messages import Verbatim
from runback_proxy.wire.fields import mapping, parse

DONE = "[DONE]"


def events(body: bytes) -> Iterator[tuple[str, str, bool]]:
    """Each event's name and data, and whether its closing blank line arrived."""
    text = body.decode("utf-8-sig", errors="replace")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    blocks = text.split("\n\n")
    for number, block in enumerate(blocks, 1):
        if block.startswith("data: ") and "\n" not in block:
            yield "", block[6:], number < len(blocks)
            continue
        name, data = "", []
        # Not splitlines(): it also breaks at U+2028 and the like, which JSON text may hold.
        for line in block.split("\n"):
            field, _, value = line.partition(":")
            if field == "data":
                data.append(value.removeprefix(" "))
            elif field == "event":
                name = value.removeprefix(" ")
        if data:
            yield name, "\n".join(data), number < len(blocks)


def payloads(body: bytes) -> Iterator[tuple[str, Verbatim]]:
    """Each event's name and JSON object. OpenAI's end marker comes as the name `DONE`; pings are left out.

    The standard drops an event that lacks its blank line. Some servers end that way, so it is kept if whole.
    """
    for name, data, closed in events(body):
        if data.lstrip().startswith("{"):
            try:
                payload = parse(data)
            except ValueError as error:
                if closed:
                    raise ValueError(f"an event of the stream is not valid JSON: {error}") from None
                return
            yield name, mapping(payload, "an event")
        elif data.strip() == DONE:
            yield DONE, {}
        elif name == "error":
            yield name, {"error": data}


def event(payload: Verbatim, name: str | None = None) -> bytes:
    head = f"event: {name}\n" if name else ""
    return f"{head}data: {jsontext.dumps(payload)}\n\n".encode()


def typed_event(kind: str, **fields: object) -> bytes:
    """An event that states its kind both as its name and as its `type`."""
    return event({"type": kind, **fields}, kind)
