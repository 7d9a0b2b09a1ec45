"""OpenAI's Responses API."""

import re

from msgspec.structs import replace

from runback_proxy.messages import Message, Reasoning, Request, ToolSpec, Verbatim
from runback_proxy.wire import openai, sse
from runback_proxy.wire.description import (
    CacheMarkers,
    ModelApi,
    Setting,
    Streaming,
    read_choice,
    read_format,
)
from runback_proxy.wire.fields import native
from runback_proxy.wire.responses import bodies, stream


def _typed(kind: str, fields: Verbatim) -> Verbatim:
    return {"type": kind, **fields}


def _error_event(message: str) -> bytes:
    # The SDK raises on `error`; the specification puts the message beside it.
    return sse.typed_event("error", **openai.encode_error(message), message=message, sequence_number=0)


def _adopt_tool(tool: ToolSpec) -> ToolSpec:
    # Unless told otherwise, this API makes a tool strict, and with that every argument required.
    schema = tool.parameters or {"type": "object", "properties": {}}
    return replace(tool, strict=bool(tool.strict), parameters=schema)


def _sendable(request: Request) -> Request:
    unstored = request.parameters.get("store") is False
    messages = (_without_loose_reasoning(message, unstored=unstored) for message in request.messages)
    return replace(request, messages=tuple(messages))


def _without_loose_reasoning(message: Message, *, unstored: bool) -> Message:
    """The API refuses reasoning that nothing follows, or that it did not store."""
    parts = list(message.parts)
    while parts and isinstance(parts[-1], Reasoning):
        parts.pop()
    if unstored:
        parts = [p for p in parts if not isinstance(p, Reasoning) or _holds_its_thought(p)]
    return message if len(parts) == len(message.parts) else replace(message, parts=tuple(parts))


def _holds_its_thought(part: Reasoning) -> bool:
    raw = native(part, "responses")
    return bool(raw.get("encrypted_content") or raw.get("content") or "id" not in raw)


API = ModelApi(
    title="the Responses API",
    provider=openai.PROVIDER,
    path="responses",
    azure_deployment="model",
    decode_request=bodies.decode_request,
    encode_request=bodies.encode_request,
    decode_reply=bodies.decode_reply,
    encode_reply=bodies.encode_reply,
    encode_error=openai.encode_error,
    streaming=Streaming(
        decode=stream.decode_stream,
        encode=stream.encode_stream,
        encode_error=_error_event,
        final_event=re.compile(rb'"type" ?: ?"response\.(?:completed|failed|incomplete)"'),
    ),
    keeps_history=True,
    settings={
        "temperature": Setting("temperature"),
        "top_p": Setting("top_p"),
        "limit": Setting("max_output_tokens"),
        "effort": Setting("reasoning.effort"),
        "verbosity": Setting("text.verbosity"),
        "format": Setting("text.format", read_format),
        "tool_choice": Setting(
            "tool_choice", read_choice, lambda choice: openai.write_choice(choice, _typed)
        ),
        "parallel": Setting("parallel_tool_calls"),
        "store": Setting("store"),
    },
    free_choice=openai.free_choice,
    cache_markers=CacheMarkers(
        keys=("prompt_cache_breakpoint",), text_type="input_text", result_field="output"
    ),
    adopt_tool=_adopt_tool,
    sendable=_sendable,
    answerable_tools=("function", "custom"),
    stored_prompt="prompt",
)
