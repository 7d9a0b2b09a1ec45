"""The messages and content blocks of Anthropic's Messages API."""

from collections.abc import Iterable, Sequence

from runback_proxy import jsontext
from runback_proxy.messages import (
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Refusal,
    Text,
    ToolCall,
    ToolResult,
    Verbatim,
)
from runback_proxy.wire.envelope import data_url, is_url, join_blocks, split_blocks, split_data_url
from runback_proxy.wire.fields import identifier, json_text, mappings, native, present, string, without

CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_CALL_KEYS = frozenset({"id", "name", "input"})
_RESULT_KEYS = frozenset({"type", "tool_use_id", "content", "is_error"})
_MESSAGE_KEYS = frozenset({"role", "content"})


def decode_message(message: Verbatim) -> list[Message]:
    """A user message holds the results of tools too, and each of those becomes a message of its own."""
    role, content = message.get("role"), message.get("content")
    if role not in ("user", "assistant", "system"):
        raise ValueError(f"unknown role {role!r}")
    results: list[Message] = []
    if role == "user" and isinstance(content, list):
        blocks = mappings(content, "`content`")
        results = [_decode_result(block) for block in blocks if block.get("type") == "tool_result"]
        content = [block for block in blocks if block.get("type") != "tool_result"]
        if results and not content:
            return results
    if role != "system" and message.keys() <= _MESSAGE_KEYS:
        return [*results, Message(role, decode_content(content))]
    # The role marks a system message as one of the list, and not the request's `system`.
    return [
        *results,
        Message(role, decode_content(content), api="anthropic", raw=without(message, {"content"})),
    ]


def decode_content(content: object) -> tuple[Part, ...]:
    if isinstance(content, str):
        return (Text(content),)
    return tuple(map(_decode_block, mappings(content, "`content`")))


def _decode_result(block: Verbatim) -> Message:
    rest, content = without(block, _RESULT_KEYS), block.get("content")
    others: list[Part] = []
    if isinstance(content, list):
        content, others, rest["content"] = split_blocks(mappings(content, "`content`"), _decode_block)
    call_id, failed = identifier(block.get("tool_use_id"), "`tool_use_id`"), bool(block.get("is_error"))
    result = ToolResult(
        call_id, json_text(content), None, failed, False, "anthropic" if rest else None, rest or None
    )
    return Message("tool", (result, *others))


def _decode_block(block: Verbatim) -> Part:
    kind = string(block.get("type"), "the `type` of a block")
    if kind == "text":
        return Text(string(block.get("text"), "`text`"), "anthropic", without(block, {"text"}))
    if kind in CALLS:
        rest = without(block, _CALL_KEYS)
        raw = None if rest == {"type": "tool_use"} else rest
        call_id, name = identifier(block.get("id"), "`id`"), string(block.get("name"), "`name`")
        arguments = json_text(block.get("input"))
        return ToolCall(call_id, name, arguments, kind != "tool_use", raw, "anthropic" if raw else None)
    if kind in ("thinking", "redacted_thinking"):
        return Reasoning(
            string(block.get("thinking"), "`thinking`"), "anthropic", without(block, {"thinking"})
        )
    if kind.endswith("_tool_result"):
        content = block.get("content")
        failed = block.get("is_error") or (
            isinstance(content, dict) and str(content.get("type")).endswith("_error")
        )
        call_id, rest = identifier(block.get("tool_use_id"), "`tool_use_id`"), without(block, {"content"})
        return ToolResult(call_id, jsontext.dumps(content), None, bool(failed), True, "anthropic", rest)
    return (_decode_media(block) if kind in ("image", "document") else None) or Opaque("anthropic", block)


def _decode_media(block: Verbatim) -> Media | None:
    origin = block.get("source")
    if not isinstance(origin, dict):
        return None
    if origin.get("type") == "base64":
        source = data_url(
            string(origin.get("media_type"), "`media_type`"), string(origin.get("data"), "`data`")
        )
    elif origin.get("type") in ("url", "file"):
        source = string(origin.get("url") or origin.get("file_id"), "the source of a block")
    else:
        return None
    name = string(block.get("title"), "`title`") or None
    return Media(
        "image" if block["type"] == "image" else "file", source, name, "anthropic", without(block, {"source"})
    )


def encode_messages(messages: Iterable[Message]) -> list[Verbatim]:
    """Results go into one user message, together with whatever the user says next."""
    encoded: list[Verbatim] = []
    results: list[Verbatim] = []
    for message in messages:
        if message.role == "tool":
            if not results:
                encoded.append({"role": "user", "content": results})
            results += [_encode_result(p, message.parts) for p in message.parts if isinstance(p, ToolResult)]
            continue
        if message.role == "assistant" and not _says_anything(message):
            # A model may well reply with nothing, but the API refuses that reply in a history.
            continue
        if message.role == "user" and results:
            results += encode_blocks(message.parts)
            encoded[-1] |= native(message, "anthropic")
        else:
            encoded.append(
                {"role": message.role, **native(message, "anthropic"), "content": encode_content(message)}
            )
        results = []
    return encoded


def _says_anything(message: Message) -> bool:
    return bool(encode_blocks(_without_blank_text(message)))


def _without_blank_text(message: Message) -> list[Part]:
    return [p for p in message.parts if not isinstance(p, (Text, Refusal)) or p.text.strip()]


def encode_content(message: Message) -> str | list[Verbatim]:
    if (
        len(message.parts) == 1
        and isinstance(only := message.parts[0], Text)
        and not native(only, "anthropic")
    ):
        return only.text
    return encode_blocks(_without_blank_text(message) if message.role == "assistant" else message.parts)


def _encode_result(result: ToolResult, parts: Sequence[Part]) -> Verbatim:
    raw = native(result, "anthropic")
    others = encode_blocks(part for part in parts if isinstance(part, (Media, Opaque)))
    content = join_blocks(result.content, others, raw.get("content"), "text")
    return raw | present(
        type="tool_result", tool_use_id=result.call_id, content=content, is_error=result.is_error or None
    )


def encode_blocks(parts: Iterable[Part]) -> list[Verbatim]:
    return [block for part in parts if (block := _encode_block(part))]


def _encode_block(part: Part) -> Verbatim | None:
    raw = native(part, "anthropic")
    if isinstance(part, (Text, Refusal)):
        # The API refuses an empty text block.
        return {"type": "text", **raw, "text": part.text} if part.text or raw else None
    if isinstance(part, ToolCall) and (raw or not part.provider_run):
        return {"type": "tool_use", **raw, "id": part.id, "name": part.name, "input": part.parsed() or {}}
    if isinstance(part, Media):
        return {
            "type": "image" if part.kind == "image" else "document",
            **raw,
            "source": _encode_source(part),
        }
    if isinstance(part, Reasoning) and raw.get("type") == "thinking":
        return raw | {"thinking": part.text}
    if isinstance(part, ToolResult) and raw:
        return raw | {"content": jsontext.parse_or_text(part.content)}
    return raw or None


def _encode_source(media: Media) -> Verbatim:
    if inline := split_data_url(media.source):
        return {"type": "base64", "media_type": inline[0], "data": inline[1]}
    return (
        {"type": "url", "url": media.source}
        if is_url(media.source)
        else {"type": "file", "file_id": media.source}
    )
