"""Streams of Anthropic's Messages API."""

from msgspec.structs import replace

from runback_proxy import jsontext
from runback_proxy.messages import Reply, Verbatim
from runback_proxy.wire import sse
from runback_proxy.wire.anthropic import bodies
from runback_proxy.wire.anthropic.blocks import CALLS
from runback_proxy.wire.fields import count, mapping, mappings, optional_mapping, string, updated, without

# For each delta that grows a text: its own field, and the block's.
_GROWING = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "input_json_delta": ("partial_json", "input"),
}
_KNOWN_AT_THE_END = ("stop_reason", "stop_sequence", "stop_details", "container")


class _Block:
    """One content block, as its deltas arrive.

    `incomplete` is the server's word that the block is no part of the reply, and is not to be run.
    """

    def __init__(self, start: Verbatim) -> None:
        self.start = start
        self.deltas: list[Verbatim] = []
        self.incomplete = False

    def announced_by(self, start: Verbatim) -> bool:
        """Whether a second start at its index is this block's again."""
        if self.incomplete:
            return False
        return (
            start["id"] == self.start.get("id")
            if start.get("id")
            else start == self.start and not self.deltas
        )


def decode_stream(body: bytes) -> Reply:
    message: Verbatim = {}
    blocks: list[_Block] = []
    # An index may be used again, and then means its latest block.
    at: dict[int, _Block] = {}
    stopped = False
    for name, event in sse.payloads(body):
        kind = event.get("type") or name
        index = count(event, "index") or 0
        if kind == "content_block_delta":
            delta = mapping(event.get("delta"), "`delta`")
            if index not in at:
                thinks = delta.get("type") in ("thinking_delta", "signature_delta")
                at[index] = _Block({"type": "thinking" if thinks else "text"})
                blocks.append(at[index])
            at[index].deltas.append(delta)
        elif kind == "content_block_start":
            start = mapping(event.get("content_block"), "`content_block`")
            if index in at and at[index].announced_by(start):
                at[index].start = updated(at[index].start, start)
            else:
                at[index] = _Block(start)
                blocks.append(at[index])
            if start.get("type") == "fallback":
                # Another model takes over, and it is the one that an unstreamed reply names.
                message = updated(message, {"model": optional_mapping(start.get("to"), "`to`").get("model")})
        elif kind == "content_block_stop" and index in at:
            at[index].incomplete = event.get("incomplete") is True
        elif kind == "message_start":
            opening = mapping(event.get("message"), "`message`")
            # The output count here is a placeholder, and would be wrong for a stream that is cut short.
            usage = without(optional_mapping(opening.get("usage"), "`usage`"), {"output_tokens"})
            message = updated(message, opening | {"usage": usage})
        elif kind == "message_delta":
            delta = optional_mapping(event.get("delta"), "`delta`")
            message = updated(message, updated(delta, without(event, {"type", "delta"})))
        elif kind == "message_stop":
            stopped = True
        elif kind == "error" or event.get("error"):
            message["error"] = event.get("error") or event or "unknown error"
    grown = (_grown(block.start, block.deltas) for block in blocks if not block.incomplete)
    content = [*mappings(message.get("content"), "`content`"), *grown]
    reply = bodies.decode_reply(message | {"content": content})
    # A client may leave on the stop reason, and then it has had everything.
    if stopped or reply.finish_reasons or reply.error is not None:
        return reply
    return replace(reply, choices=reply.choices if content else (), complete=False)


def _grown(block: Verbatim, deltas: list[Verbatim]) -> Verbatim:
    block = dict(block)
    pieces: dict[str, list[str]] = {}
    citations = []
    for delta in deltas:
        kind = string(delta.get("type"), "the `type` of a delta")
        if kind in _GROWING:
            source, field = _GROWING[kind]
            pieces.setdefault(field, []).append(string(delta.get(source), f"`{source}`"))
        elif kind == "citations_delta":
            citations.append(delta.get("citation"))
        else:
            block |= updated(block, without(delta, {"type"}))
    for field, texts in pieces.items():
        if field != "input":
            block[field] = string(block.get(field), f"`{field}`") + "".join(texts)
        elif any(texts):
            # Left as the text that the model wrote, which may be cut short.
            block[field] = "".join(texts)
    if citations:
        block["citations"] = [*mappings(block.get("citations"), "`citations`"), *citations]
    return block


def encode_stream(reply: Reply) -> list[bytes]:
    message = bodies.encode_reply(reply)
    ending = {key: message[key] for key in _KNOWN_AT_THE_END if key in message}
    opening: Verbatim = (
        message | dict.fromkeys(ending) | {"content": [], "usage": message["usage"] | {"output_tokens": 0}}
    )
    events = [sse.typed_event("message_start", message=opening)]
    for index, block in enumerate(message["content"]):
        empty, deltas = _split(block)
        events.append(sse.typed_event("content_block_start", index=index, content_block=block | empty))
        events += (sse.typed_event("content_block_delta", index=index, delta=delta) for delta in deltas)
        events.append(sse.typed_event("content_block_stop", index=index))
    events.append(sse.typed_event("message_delta", delta=ending, usage=message["usage"]))
    return [*events, sse.typed_event("message_stop")]


def _split(block: Verbatim) -> tuple[Verbatim, list[Verbatim]]:
    """The fields that start empty, and the deltas that fill them. Clients read these from deltas alone."""
    kind = block.get("type")
    if kind == "text":
        return {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
    if kind in CALLS:
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": jsontext.dumps(block["input"])}]
    if kind == "thinking":
        return {"thinking": "", "signature": ""}, [
            {"type": "thinking_delta", "thinking": block["thinking"]},
            {"type": "signature_delta", "signature": block.get("signature", "")},
        ]
    return {}, []
