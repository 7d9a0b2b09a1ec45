"""Messages and tools in the JSON of the GenAI conventions."""

from collections.abc import Iterable, Sequence

from runback_proxy import jsontext
from runback_proxy.jsontext import JsonObject
from runback_proxy.messages import (
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Refusal,
    Request,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
)
from runback_proxy.telemetry import names
from runback_proxy.wire.codec import APIS

_FINISH_REASONS = {
    **dict.fromkeys(("end_turn", "stop_sequence", "completed"), "stop"),
    **dict.fromkeys(("tool_calls", "tool_use", "function_call"), "tool_call"),
    **dict.fromkeys(("max_tokens", "max_output_tokens"), "length"),
    "refusal": "content_filter",
}


def of_request(request: Request) -> dict[str, str]:
    """A system prompt stays among the messages where the API has it there."""
    messages, attributes = request.messages, {}
    if not APIS[request.api].system_in_messages and messages and messages[0].role == "system":
        attributes[names.SYSTEM_INSTRUCTIONS] = jsontext.dumps(_parts(messages[0]))
        messages = messages[1:]
    if request.tools:
        attributes[names.TOOL_DEFINITIONS] = jsontext.dumps([_tool(tool) for tool in request.tools])
    return attributes | {names.INPUT_MESSAGES: input_messages(messages)}


def input_messages(messages: Iterable[Message]) -> str:
    return jsontext.dumps([{"role": message.role, "parts": _parts(message)} for message in messages])


def output_message(reply: Message, finish_reasons: Sequence[str], *, failed: bool = False) -> str:
    given = next(iter(finish_reasons), "error" if failed else "stop")
    reason = _FINISH_REASONS.get(given, given)
    if reason == "stop" and reply.tool_calls:
        reason = "tool_call"
    return jsontext.dumps([{"role": reply.role, "parts": _parts(reply), "finish_reason": reason}])


def _parts(message: Message) -> list[JsonObject]:
    return [_part(part) for part in message.parts]


def _part(part: Part) -> JsonObject:
    match part:
        case Text() | Refusal():
            return {"type": "text", "content": part.text}
        case Reasoning():
            return {"type": "reasoning", "content": part.text}
        case ToolCall():
            parsed = part.parsed()
            arguments = part.arguments if parsed is None else parsed
            return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": arguments}
        case ToolResult():
            return {"type": "tool_call_response", "id": part.call_id, "response": part.content}
        case Media():
            # Its bytes would be sent again with every call, and neither they nor a signed URL are redacted.
            return {"type": "text", "content": f"[{part.kind}]"}
        case Opaque():
            return {"type": "text", "content": f"[{part.raw.get('type', 'part')}]"}


def _tool(tool: ToolSpec) -> JsonObject:
    definition = {"type": "function", "name": tool.name, "description": tool.description}
    return definition if tool.parameters is None else {**definition, "parameters": tool.parameters}
