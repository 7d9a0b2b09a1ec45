"""Streams of the Responses API. The final event holds the whole reply; deltas matter when it never comes."""

from collections.abc import Iterator

from msgspec.structs import replace

from runback_proxy.messages import Reply, Verbatim
from runback_proxy.wire import responses, sse
from runback_proxy.wire.fields import count, mapping, present, string, without
from runback_proxy.wire.responses_items import CALL_PAYLOADS

_FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled")
# For each delta: the kind of item, the item's list that it grows in (if any), and the field that it adds to.
_DELTAS = {
    "output_text": ("message", "content", "text"),
    "refusal": ("message", "content", "refusal"),
    "reasoning_text": ("reasoning", "content", "text"),
    "reasoning_summary_text": ("reasoning", "summary", "text"),
    "function_call_arguments": ("function_call", "", "arguments"),
    "custom_tool_call_input": ("custom_tool_call", "", "input"),
    "mcp_call_arguments": ("mcp_call", "", "arguments"),
    "code_interpreter_call_code": ("code_interpreter_call", "", "code"),
}


def decode_stream(body: bytes) -> Reply:
    response: Verbatim = {}
    items: dict[int, Verbatim] = {}
    # The deltas of items that are not done yet.
    deltas: dict[int, list[Verbatim]] = {}
    error: object = None
    complete = False
    for name, event in sse.payloads(body):
        kind = string(event.get("type"), "the `type` of an event") or name
        if kind.endswith(".delta"):
            deltas.setdefault(count(event, "output_index") or 0, []).append(event)
        elif kind in ("response.output_item.added", "response.output_item.done") and event.get("item"):
            index = count(event, "output_index") or 0
            items[index] = mapping(event["item"], "`item`")
            deltas.pop(index, None)
        elif event.get("response") is not None:
            response = mapping(event["response"], "`response`")
            complete = kind in _FINAL_EVENTS
        elif kind == "error" or event.get("error"):
            error = event.get("error") or event or "unknown error"
    if not (complete and response.get("output")):
        for index, events in deltas.items():
            items[index] = _grown(items.get(index, {}), events)
        response = response | {"output": [items[index] for index in sorted(items) if items[index]]}
    reply = responses.decode_reply({"status": "in_progress"} | response | present(error=error))
    if complete:
        return reply
    return replace(reply, finish_reasons=(), complete=reply.error is not None)


def _grown(item: Verbatim, events: list[Verbatim]) -> Verbatim:
    pieces: dict[tuple[str, int], list[str]] = {}
    for event in events:
        name = string(event.get("type"), "`type`").removeprefix("response.").removesuffix(".delta")
        if name in _DELTAS:
            index = count(event, "content_index") or count(event, "summary_index") or 0
            pieces.setdefault((name, index), []).append(string(event.get("delta"), "`delta`"))
    grown: Verbatim = {}
    for (name, _), texts in pieces.items():
        kind, holder, field = _DELTAS[name]
        grown["type"] = item.get("type", kind)
        if holder:
            block = {"type": "summary_text" if holder == "summary" else name, field: "".join(texts)}
            grown.setdefault(holder, []).append(block)
        else:
            grown[field] = "".join(texts)
    return item | grown


def encode_stream(reply: Reply) -> list[bytes]:
    response = responses.encode_reply(reply)
    opening: Verbatim = response | {
        "status": "in_progress",
        "output": [],
        "usage": None,
        "incomplete_details": None,
    }
    events: list[tuple[str, Verbatim]] = [
        ("created", {"response": opening}),
        ("in_progress", {"response": opening}),
    ]
    for index, item in enumerate(response["output"]):
        events += ((kind, {"output_index": index, **fields}) for kind, fields in _item_events(item))
    events.append((response["status"], {"response": response}))
    return [
        sse.typed_event(f"response.{kind}", sequence_number=number, **fields)
        for number, (kind, fields) in enumerate(events)
    ]


def _item_events(item: Verbatim) -> Iterator[tuple[str, Verbatim]]:
    kind, owner = item.get("type"), {"item_id": item.get("id")}
    if kind in CALL_PAYLOADS:
        field = CALL_PAYLOADS[kind]
        yield "output_item.added", {"item": item | {field: "", "status": "in_progress"}}
        yield f"{kind}_{field}.delta", owner | {"delta": item[field]}
        yield f"{kind}_{field}.done", owner | {field: item[field]}
    elif kind == "message":
        yield "output_item.added", {"item": item | {"content": [], "status": "in_progress"}}
        for index, block in enumerate(item.get("content") or ()):
            yield from _block_events("content_part", owner | {"content_index": index}, block)
    elif kind == "reasoning":
        yield "output_item.added", {"item": without(item, {"content"}) | {"summary": []}}
        for index, block in enumerate(item.get("summary") or ()):
            yield from _block_events("reasoning_summary_part", owner | {"summary_index": index}, block)
        for index, block in enumerate(item.get("content") or ()):
            yield from _block_events("content_part", owner | {"content_index": index}, block)
    else:
        yield "output_item.added", {"item": item}
    yield "output_item.done", {"item": item}


def _block_events(frame: str, place: Verbatim, block: Verbatim) -> Iterator[tuple[str, Verbatim]]:
    name = "reasoning_summary_text" if "summary_index" in place else block.get("type", "output_text")
    field = "refusal" if name == "refusal" else "text"
    text = block.get(field, "")
    at = place | {"logprobs": []} if name == "output_text" else place
    yield f"{frame}.added", place | {"part": block | {field: ""}}
    yield f"{name}.delta", at | {"delta": text}
    yield f"{name}.done", at | {field: text}
    yield f"{frame}.done", place | {"part": block}
