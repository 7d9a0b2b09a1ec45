"""Streams of Anthropic's Messages API."""

from msgspec.structs import replace

from runback_proxy import jsontext
from runback_proxy.messages import Reply, Verbatim
from runback_proxy.wire import anthropic, sse
from runback_proxy.wire.anthropic_blocks import CALLS
from runback_proxy.wire.fields import count, mapping, mappings, optional_mapping, present, string, without

# For each delta that grows a text: its own field, and the block's.
_GROWING = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "input_json_delta": ("partial_json", "input"),
}
_KNOWN_AT_THE_END = ("stop_reason", "stop_sequence", "stop_details", "container")


def decode_stream(body: bytes) -> Reply:
    message: Verbatim = {}
    usage: Verbatim = {}
    blocks: dict[int, tuple[Verbatim, list[Verbatim]]] = {}
    stopped = False
    for name, event in sse.payloads(body):
        kind = event.get("type") or name
        if kind == "content_block_delta":
            index = count(event, "index") or 0
            _, deltas = blocks.get(index) or blocks.setdefault(index, ({"type": "text"}, []))
            deltas.append(mapping(event.get("delta"), "`delta`"))
        elif kind == "content_block_start":
            blocks[count(event, "index") or 0] = (mapping(event.get("content_block"), "`content_block`"), [])
        elif kind == "message_start":
            message = mapping(event.get("message"), "`message`")
            # The output count here is a placeholder, and would be wrong for a stream that is cut short.
            usage = without(optional_mapping(message.get("usage"), "`usage`"), {"output_tokens"})
        elif kind == "message_delta":
            message |= optional_mapping(event.get("delta"), "`delta`")
            usage |= present(**optional_mapping(event.get("usage"), "`usage`"))
        elif kind == "message_stop":
            stopped = True
        elif kind == "error" or event.get("error"):
            message["error"] = event.get("error") or event or "unknown error"
    content = [*mappings(message.get("content"), "`content`"), *(_grown(*blocks[i]) for i in sorted(blocks))]
    reply = anthropic.decode_reply(message | {"content": content, "usage": usage})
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
            block |= without(delta, {"type"})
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
    message = anthropic.encode_reply(reply)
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
