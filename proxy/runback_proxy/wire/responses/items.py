"""The items of OpenAI's Responses API, as messages. A run of the model's own items is one message."""

from collections.abc import Iterable

from runback_proxy.messages import (
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Refusal,
    Role,
    Text,
    ToolCall,
    ToolResult,
    Verbatim,
)
from runback_proxy.wire.envelope import decode_each, is_url, join_blocks, split_blocks
from runback_proxy.wire.fields import identifier, json_text, mappings, native, present, string, without

_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "user": "user"}
# The field that holds the arguments, for calls that the agent defined.
CALL_PAYLOADS = {"function_call": "arguments", "custom_tool_call": "input"}
# Built-in tools that the agent has to run itself.
_AGENT_CALLS = ("computer_call", "local_shell_call", "shell_call", "apply_patch_call")
_AGENT_ITEMS = ("mcp_approval_response", "compaction_trigger", "configuration_update")
_ARGUMENT_KEYS = ("arguments", "action", "actions", "operation", "queries", "code", "revised_prompt")
_RESULT_KEYS = ("output", "outputs", "results", "tools", "error")
_SOURCE_KEYS = ("image_url", "file_data", "file_url", "file_id")


def decode_input(items: object) -> list[Message]:
    messages: list[Message] = []
    reply: list[Part] = []

    def add(item: Verbatim) -> None:
        kind = string(item.get("type"), "`type`")
        if message := _decode_agent_item(kind, item, reply):
            if reply:
                messages.append(Message("assistant", tuple(reply)))
                reply.clear()
            messages.append(message)
        else:
            reply.extend(_decode_model_item(kind, item))

    decode_each(add, items, "input")
    return [*messages, Message("assistant", tuple(reply))] if reply else messages


def decode_output(items: object) -> Message:
    decoded = decode_each(
        lambda item: _decode_model_item(string(item.get("type"), "`type`"), item), items, "output"
    )
    parts = [part for each in decoded for part in each]
    return Message("assistant", tuple(parts))


def _decode_agent_item(kind: str, item: Verbatim, reply: list[Part]) -> Message | None:
    """None for an item that the model made."""
    spelled = string(item.get("role"), "`role`")
    if kind.endswith("_output"):
        return None if _answers_provider_call(item, reply) else _decode_result(kind, item)
    if spelled == "assistant" or not (spelled or kind in _AGENT_ITEMS):
        return None
    role = _ROLES.get(spelled or "user")
    if role is None:
        raise ValueError(f"unknown role {spelled!r}")
    if kind not in ("", "message"):
        return Message(role, (Opaque("responses", item),), api="responses", raw={"type": kind})
    content = item.get("content")
    blocks = content if isinstance(content, list) else None
    if blocks is None:
        parts: tuple[Part, ...] = (Text(string(content, "`content`")),)
    else:
        parts = tuple(map(_decode_block, mappings(blocks, "`content`")))
    if role == "user" and len(item) == 2:
        return Message(role, parts)
    # The role marks a system message as one of the items, and not the request's `instructions`.
    return Message(role, parts, api="responses", raw=without(item, {"content"}))


def _answers_provider_call(item: Verbatim, reply: list[Part]) -> bool:
    if item["type"].removesuffix("_output") in CALL_PAYLOADS:
        return False
    if item.get("execution") == "server" or item["type"] == "program_output":
        return True
    # Results follow their calls closely, and looking further back would be quadratic.
    recent = reply[-64:]
    return any(isinstance(p, ToolCall) and p.provider_run and p.id == item.get("call_id") for p in recent)


def _decode_result(kind: str, item: Verbatim) -> Message:
    call_id = identifier(item.get("call_id"), "`call_id`")
    output = item.get("output")
    others: list[Part] = []
    if kind.removesuffix("_output") not in CALL_PAYLOADS:
        rest, output = item, _first(item, _RESULT_KEYS)
        if kind == "computer_call_output":
            # A screenshot. It stays in `raw` alone, to be kept once.
            output = ""
    else:
        rest = without(item, {"call_id", "output"})
        if isinstance(output, list):
            output, others, rest["output"] = split_blocks(mappings(output, "`output`"), _decode_block)
    if rest == {"type": "function_call_output"}:
        return Message("tool", (ToolResult(call_id, json_text(output)),))
    return Message("tool", (ToolResult(call_id, json_text(output), api="responses", raw=rest), *others))


def _decode_block(block: Verbatim) -> Part:
    kind = string(block.get("type"), "the `type` of a content part")
    if kind in ("input_text", "output_text", "text"):
        return Text(string(block.get("text"), "`text`"), "responses", without(block, {"text"}))
    if kind == "refusal":
        return Refusal(string(block.get("refusal"), "`refusal`"), "responses", without(block, {"refusal"}))
    key = next((key for key in _SOURCE_KEYS if block.get(key) and isinstance(block[key], str)), None)
    if key is None or kind not in ("input_image", "input_file"):
        return Opaque("responses", block)
    name = string(block.get("filename"), "`filename`") or None
    raw = without(block, {key}) | {"source_key": key}
    return Media("image" if kind == "input_image" else "file", block[key], name, "responses", raw)


def _decode_model_item(kind: str, item: Verbatim) -> list[Part]:
    if kind in CALL_PAYLOADS:
        payload = CALL_PAYLOADS[kind]
        rest = without(item, {"call_id", "name", payload})
        raw = None if rest == {"type": "function_call"} else rest
        call_id, name = identifier(item.get("call_id"), "`call_id`"), string(item.get("name"), "`name`")
        return [
            ToolCall(call_id, name, json_text(item.get(payload)), False, raw, "responses" if raw else None)
        ]
    if kind == "message" or (not kind and "role" in item):
        return _decode_said(item)
    if kind == "reasoning":
        content, summary = (mappings(item.get(key), f"`{key}`") for key in ("content", "summary"))
        blocks = content or summary
        return [Reasoning("\n\n".join(json_text(block.get("text")) for block in blocks), "responses", item)]
    if kind.endswith("_output"):
        call_id, output = (
            identifier(item.get("call_id"), "`call_id`"),
            _first(item, (*_RESULT_KEYS, "result")),
        )
        return [ToolResult(call_id, output, provider_run=True, api="responses", raw=item)]
    if kind.endswith("_call") or kind == "program":
        return _decode_built_in_call(kind, item)
    return [Opaque("responses", item)]


def _decode_said(item: Verbatim) -> list[Part]:
    """The first part carries the item's own fields, which is also how the next item is told from this one."""
    content = item.get("content")
    head = without(item, {"content"}) | {"role": "assistant"}
    if not isinstance(content, list):
        text = string(content, "`content`")
        return [Text(text) if len(head) == 1 else Text(text, "responses", {"item": head})]
    parts = [_decode_block(block) for block in mappings(content, "`content`")]
    said = [part for part in parts if isinstance(part, (Text, Refusal))]
    if not said or len(said) < len(parts):
        return [Opaque("responses", item)]
    first = type(said[0])(said[0].text, "responses", native(said[0], "responses") | {"item": head})
    return [first, *parts[1:]]


def _decode_built_in_call(kind: str, item: Verbatim) -> list[Part]:
    hosted = "container" in json_text(item.get("environment"))
    provider_run = not (item.get("execution") == "client" or (kind in _AGENT_CALLS and not hosted))
    call_id = identifier(item.get("call_id") or item.get("id"), "`call_id`")
    name = string(item.get("name"), "`name`") or kind.removesuffix("_call")
    key = next((key for key in _ARGUMENT_KEYS if item.get(key)), "arguments")
    value = item.get(key)
    arguments = json_text(value if key == "arguments" or isinstance(value, dict) else {key: value})
    call = ToolCall(call_id, name, arguments, provider_run, item, "responses")
    if provider_run and (output := _first(item, _RESULT_KEYS)):
        return [call, ToolResult(call_id, output, name, bool(item.get("error")), provider_run=True)]
    return [call]


def _first(item: Verbatim, keys: Iterable[str]) -> str:
    return json_text(next((item[key] for key in keys if item.get(key)), None))


def encode_input(messages: Iterable[Message]) -> list[Verbatim]:
    items: list[Verbatim] = []
    # A result made elsewhere must take the kind of its call.
    custom: set[str | None] = set()
    for message in messages:
        raw = native(message, "responses")
        if message.role == "assistant":
            items += (said := encode_output(message))
            custom = {item.get("call_id") for item in said if item.get("type") == "custom_tool_call"}
        elif message.role == "tool":
            items += [_encode_result(p, message, custom) for p in message.parts if isinstance(p, ToolResult)]
        elif raw.get("type") not in (None, "", "message"):
            items += [part.raw for part in message.parts if isinstance(part, Opaque)]
        elif all(isinstance(part, Text) and not native(part, "responses") for part in message.parts):
            items.append({"role": message.role, **raw, "content": message.text})
        else:
            items.append({"role": message.role, **raw, "content": _encode_blocks(message.parts)})
    return items


def _encode_result(result: ToolResult, message: Message, custom: set[str | None]) -> Verbatim:
    raw = native(result, "responses")
    kind = raw.get("type") or (
        "custom_tool_call_output" if result.call_id in custom else "function_call_output"
    )
    if raw and kind.removesuffix("_output") not in CALL_PAYLOADS:
        return raw | {"call_id": result.call_id} if "call_id" in raw else raw
    others = _encode_blocks(part for part in message.parts if not isinstance(part, Text))
    output = join_blocks(result.content, others, raw.get("output"), "input_text")
    return {**raw, "type": kind, "call_id": result.call_id, "output": output}


def _encode_blocks(parts: Iterable[Part]) -> list[Verbatim]:
    blocks = []
    for part in parts:
        raw = native(part, "responses")
        if isinstance(part, Text):
            blocks.append({"type": "input_text", **raw, "text": part.text})
        elif isinstance(part, Media):
            blocks.append(_encode_media(part, raw))
        elif isinstance(part, Opaque) and raw:
            blocks.append(raw)
    return blocks


def _encode_media(media: Media, raw: Verbatim) -> Verbatim:
    if raw:
        return without(raw, {"source_key"}) | {raw["source_key"]: media.source}
    if media.kind == "image":
        key = "image_url" if is_url(media.source) else "file_id"
        return {"type": "input_image", "detail": "auto", key: media.source}
    if media.source.startswith("data:"):
        return {"type": "input_file", "file_data": media.source, "filename": media.name or "file"}
    return {"type": "input_file", "file_url" if is_url(media.source) else "file_id": media.source}


def encode_output(message: Message) -> list[Verbatim]:
    items: list[Verbatim] = []
    blocks: list[Verbatim] = []
    for part in message.parts:
        raw = native(part, "responses")
        if isinstance(part, (Text, Refusal)):
            if "type" not in raw:
                items.append({"role": "assistant", **raw.get("item", {}), "content": part.text})
                continue
            if "item" in raw or not items or items[-1].get("content") is not blocks:
                blocks = []
                items.append({"role": "assistant", **raw.get("item", {}), "content": blocks})
            blocks.append(
                without(raw, {"item"}) | {"text" if isinstance(part, Text) else "refusal": part.text}
            )
        elif isinstance(part, ToolCall) and (raw or not part.provider_run):
            items.append(_encode_call(part))
        elif raw:
            items.append(raw)
    return items


def _encode_call(call: ToolCall) -> Verbatim:
    raw = native(call, "responses")
    custom = native(call, "chat").get("type") == "custom"
    kind = raw.get("type") or ("custom_tool_call" if custom else "function_call")
    if kind not in CALL_PAYLOADS:
        return raw
    return raw | present(type=kind, call_id=call.id, name=call.name) | {CALL_PAYLOADS[kind]: call.arguments}
