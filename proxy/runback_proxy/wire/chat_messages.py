"""Messages and tools in OpenAI chat form, which is also how Runback imports and exports them."""

from collections.abc import Iterable

from runback_proxy import jsontext
from runback_proxy.jsontext import Json
from runback_proxy.messages import Message, Opaque, Part, Role, Text, ToolCall, ToolResult, ToolSpec, Verbatim

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
}


def decode_message(raw: Json) -> Message:
    """Raises `ValueError`, with the cause, for something that is no message."""
    if not isinstance(raw, dict):
        raise ValueError("a message must be an object")
    role = _ROLES.get(str(raw.get("role")).lower())
    if role is None:
        raise ValueError(f"unknown role {raw.get('role')!r}")
    parts = _decode_content(raw.get("content"))
    if role == "tool":
        text = "".join(part.text for part in parts if isinstance(part, Text))
        return Message(role, (ToolResult(raw.get("tool_call_id") or "", text, raw.get("name")),))
    for call in raw.get("tool_calls") or ():
        arguments = call["function"].get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else jsontext.dumps(arguments)
        parts.append(ToolCall(call.get("id") or "", call["function"]["name"], arguments))
    return Message(role, tuple(parts), raw.get("name"))


def _decode_content(content: Json) -> list[Part]:
    if isinstance(content, list):
        return [Text(p["text"]) if p.get("type") == "text" else Opaque("chat", p) for p in content]
    return [Text(content)] if isinstance(content, str) else []


def encode_message(message: Message) -> Verbatim:
    for part in message.parts:
        if message.role == "tool" and isinstance(part, ToolResult):
            name = {"name": part.name} if part.name else {}
            return {"role": "tool", "tool_call_id": part.call_id, **name, "content": part.content}
    has_text = any(isinstance(part, Text) for part in message.parts)
    raw: Verbatim = {"role": message.role, "content": message.text if has_text else None}
    if message.tool_calls:
        raw["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in message.tool_calls
        ]
    return raw


def encode_messages(messages: Iterable[Message]) -> list[Verbatim]:
    return [encode_message(message) for message in messages]


def decode_tool(raw: Json) -> ToolSpec:
    """Raises `ValueError`, with the cause, for something that is no tool."""
    function = raw.get("function", raw) if isinstance(raw, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ValueError("a tool must be an object with a name")
    return ToolSpec(
        function["name"],
        function.get("description") or "",
        function.get("parameters"),
        function.get("strict"),
    )


def encode_tool(tool: ToolSpec) -> Verbatim:
    function = {"description": tool.description or None, "parameters": tool.parameters, "strict": tool.strict}
    return {
        "type": "function",
        "function": {"name": tool.name}
        | {key: value for key, value in function.items() if value is not None},
    }
