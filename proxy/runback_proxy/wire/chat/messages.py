"""Messages and tools in OpenAI chat form, which is also how Runback imports and exports them.

What is decoded encodes to its source again, down to null against "" and fields that Runback does not know.
"""

from collections.abc import Iterable

from runback_proxy.jsontext import Json
from runback_proxy.messages import (
    Message,
    Part,
    Refusal,
    Role,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    Verbatim,
)
from runback_proxy.wire.chat import content as chat_content
from runback_proxy.wire.envelope import function_spec, join_blocks, split_blocks, unread_fields
from runback_proxy.wire.fields import (
    identifier,
    json_text,
    mapping,
    mappings,
    native,
    optional_mapping,
    present,
    string,
    without,
)

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_MESSAGE_KEYS = frozenset({"role", "content"})
_RESULT_KEYS = frozenset({"role", "content", "tool_call_id"})
_CALL_KEYS = frozenset({"id", "type", "function"})
_TOOL_KEYS = frozenset({"type", "function"})
_FUNCTION_KEYS = frozenset({"name", "description", "parameters", "strict"})
# The `type` given to a call or a tool in the form that came before `tool_calls` and `tools`.
LEGACY = "legacy_function"


def decode_message(raw: Json) -> Message:
    """Raises `ValueError`, with the cause, for something that is no message."""
    message = mapping(raw, "a message")
    spelled = string(message.get("role"), "`role`").lower()
    role = _ROLES.get(spelled)
    if role is None:
        cause = f"unknown role {message['role']!r}" if spelled else "the message has no `role`"
        raise ValueError(f"{cause}; the roles are {', '.join(_ROLES)}")
    if role == "tool":
        return _decode_result(message, spelled)
    content = message.get("content")
    parts = chat_content.decode_content(content, assistant=role == "assistant")
    if len(message) == 2 and content and role == spelled:
        return Message(role, tuple(parts))

    rest = without(message, _MESSAGE_KEYS)
    calls = _take_calls(rest)
    name = None
    if rest:
        name = string(rest.pop("name"), "`name`") if rest.get("name") else None
        parts = [*chat_content.take_reasoning(rest), *_provider_run(rest), *parts]
        parts += chat_content.take_audio(rest)
        if rest.get("refusal"):
            parts.append(Refusal(string(rest.pop("refusal"), "`refusal`")))
    if role != spelled:
        rest["role"] = spelled
    # With no `raw`, content that holds nothing is written as null. With one, `raw` says how it was written.
    if "content" in message and (content == [] or (content is None and rest)):
        rest["content"] = content
    if rest or "content" not in message:
        return Message(role, (*parts, *calls), name, "chat", rest)
    return Message(role, (*parts, *calls), name)


def _decode_result(message: Verbatim, spelled: str) -> Message:
    rest = without(message, _RESULT_KEYS)
    name = string(rest.pop("name"), "`name`") if rest.get("name") else None
    call_id = identifier(message.get("tool_call_id"), "`tool_call_id`")
    content = message.get("content")
    others: list[Part] = []
    if isinstance(content, list) and all(isinstance(block, dict) and "type" in block for block in content):
        if any(block["type"] == "text" or str(block["type"]) in block for block in content):
            content, others, rest["content"] = split_blocks(content, chat_content.decode_block)
    elif content is None:
        rest["content"] = None
    if spelled != "tool":
        rest["role"] = spelled
    result = ToolResult(call_id, json_text(content), name, api="chat" if rest else None, raw=rest or None)
    return Message("tool", (result, *others))


def _take_calls(rest: Verbatim) -> list[Part]:
    calls: list[Part] = []
    if rest.get("tool_calls"):
        calls += map(_decode_call, mappings(rest.pop("tool_calls"), "`tool_calls`"))
    # Some servers put an empty `function_call` in every reply.
    if rest and (legacy := optional_mapping(rest.get("function_call"), "`function_call`")).get("name"):
        del rest["function_call"]
        name, arguments = string(legacy["name"], "a function's `name`"), json_text(legacy.get("arguments"))
        calls.append(ToolCall("", name, arguments, raw={"type": LEGACY}, api="chat"))
    return calls


def _decode_call(call: Verbatim) -> ToolCall:
    custom = call.get("type") == "custom"
    key, payload = ("custom", "input") if custom else ("function", "arguments")
    inner = mapping(call.get(key), f"the `{key}` of a tool call")
    if not isinstance(name := inner.get("name"), str):
        raise ValueError("a tool call has no `name`")
    call_id, arguments = identifier(call.get("id"), "the `id` of a tool call"), json_text(inner.get(payload))
    if call.keys() <= _CALL_KEYS and len(inner) <= 2 and not custom:
        return ToolCall(call_id, name, arguments)
    raw = without(call, {"id"}) | {"type": key, key: without(inner, {"name", payload})}
    return ToolCall(call_id, name, arguments, raw=raw, api="chat")


def _provider_run(rest: Verbatim) -> list[Part]:
    """Groq lists the tools that it ran itself."""
    parts: list[Part] = []
    for tool in mappings(rest.get("executed_tools"), "`executed_tools`"):
        name = json_text(tool.get("name") or tool.get("type"))
        parts.append(ToolCall("", name, json_text(tool.get("arguments")), provider_run=True))
        if tool.get("output") is not None:
            parts.append(ToolResult("", json_text(tool["output"]), name, provider_run=True))
    return parts


def encode_message(message: Message) -> Verbatim:
    """Whatever chat has no form for is left out: another API's reasoning, and tools that a provider ran."""
    if message.role == "tool":
        return _encode_result(message)
    rest = native(message, "chat")
    raw: Verbatim = (
        {"role": message.role} if message.api == "chat" else {"role": message.role, "content": None}
    )
    raw |= rest
    if (content := chat_content.encode_content(message.parts)) is not None:
        raw["content"] = content
    if message.name:
        raw["name"] = message.name
    if message.role == "assistant":
        raw |= chat_content.encode_fields(message.parts)
    calls = []
    for call in message.tool_calls:
        if native(call, "chat").get("type") == LEGACY:
            raw["function_call"] = {"name": call.name, "arguments": call.arguments}
        else:
            calls.append(_encode_call(call))
    if calls:
        raw["tool_calls"] = calls
    return raw


def _encode_result(message: Message) -> Verbatim:
    results = [part for part in message.parts if isinstance(part, ToolResult)]
    result = results[0] if results else ToolResult("", message.text)
    rest = native(result, "chat")
    others = [b for p in message.parts if not isinstance(p, Text) and (b := chat_content.encode_block(p))]
    content = join_blocks(result.content, others, rest.get("content"), "text")
    return {
        "role": "tool",
        **({} if rest.get("role") == "function" else {"tool_call_id": result.call_id}),
        **present(name=result.name),
        **rest,
        "content": None if content == "" and rest.get("content", "") is None else content,
    }


def _encode_call(call: ToolCall) -> Verbatim:
    raw = native(call, "chat")
    custom = raw.get("type") == "custom" or native(call, "responses").get("type") == "custom_tool_call"
    key, payload = ("custom", "input") if custom else ("function", "arguments")
    inner = {"name": call.name, payload: call.arguments, **raw.get(key, {})}
    return {"id": call.id, "type": key, **raw, key: inner}


def encode_messages(messages: Iterable[Message]) -> list[Verbatim]:
    return [encode_message(message) for message in messages]


def decode_tool(raw: Json) -> ToolSpec:
    """Takes a bare function too. Raises `ValueError`, with the cause, for something that is no tool."""
    tool = mapping(raw, "a tool")
    kind = string(tool.get("type"), "the `type` of a tool") or "function"
    if kind == "custom":
        spec = function_spec(mapping(tool.get("custom", tool), "the `custom` of a tool"))
        return ToolSpec(spec.name, spec.description, raw=tool, api="chat")
    if kind != "function":
        return ToolSpec(kind, provider_run=True, raw=tool, api="chat")
    if "function" not in tool:
        return function_spec(tool)
    function = mapping(tool["function"], "the `function` of a tool")
    spec = function_spec(function)
    unread = unread_fields(function, _FUNCTION_KEYS)
    if not unread and tool.keys() <= _TOOL_KEYS:
        return spec
    rest = tool | {"type": kind, "function": unread}
    return ToolSpec(spec.name, spec.description, spec.parameters, spec.strict, raw=rest, api="chat")


def encode_tool(tool: ToolSpec) -> Verbatim:
    raw = native(tool, "chat")
    if raw and raw.get("type") not in ("function", LEGACY):
        return raw
    described = present(name=tool.name, description=tool.description or None)
    if native(tool, "responses").get("type") == "custom":
        return {"type": "custom", "custom": described}
    function = raw.get("function", {}) | described | present(parameters=tool.parameters, strict=tool.strict)
    return {**raw, "type": "function", "function": function}
