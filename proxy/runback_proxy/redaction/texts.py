"""Every text in a message, a tool or a request's parameters that could hold personal data."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

from msgspec.structs import replace

from runback_proxy import jsontext
from runback_proxy.messages import Media, Message, Opaque, Part, ToolCall, ToolResult, ToolSpec, Verbatim

Change: TypeAlias = Callable[[str], str]
Holder = TypeVar("Holder", bound=Part | Message | ToolSpec)

# The protocol's own words, and what a provider signed or encrypted. A change would only break them.
_PROTOCOL_KEYS = frozenset(
    {"type", "role", "id", "call_id", "tool_use_id", "status", "field", "source_key", "model"}
    | {"signature", "thought_signature", "encrypted_content", "encrypted_index", "$ref"}
)
_MIN_ENCODED_LENGTH = 1000


def change_message(message: Message, change: Change) -> Message:
    parts = tuple(_change_part(part, change) for part in message.parts)
    # A participant's name is a field like any other, so naming the field `name` covers it.
    name = message.name
    if name and message.role == "user":
        name = _change_as_json({"name": name}, change).get("name", name)
    return _change_raw(replace(message, parts=parts, name=name), change)


def _change_part(part: Part, change: Change) -> Part:
    if isinstance(part, ToolCall):
        part = replace(part, arguments=change(part.arguments))
    elif isinstance(part, ToolResult):
        part = replace(part, content=change(part.content))
    elif isinstance(part, Media):
        source = part.source if part.source.startswith("data:") else change(part.source)
        part = replace(part, source=source, name=part.name and change(part.name))
    elif not isinstance(part, Opaque):
        part = replace(part, text=change(part.text))
    return _change_raw(part, change)


def _change_raw(holder: Holder, change: Change) -> Holder:
    return replace(holder, raw=_change_strings(holder.raw, change)) if holder.raw else holder


def change_tools(tools: Iterable[ToolSpec], change: Change) -> tuple[ToolSpec, ...]:
    return tuple(
        replace(
            _change_raw(tool, change),
            description=change(tool.description),
            parameters=_change_strings(tool.parameters, change),
        )
        for tool in tools
    )


def change_parameters(parameters: Verbatim, change: Change) -> Verbatim:
    """Named fields apply where the keys are the caller's own. Elsewhere `name` is a tool's or a schema's."""
    own: Verbatim = {key: parameters[key] for key in ("metadata", "user", "prompt") if key in parameters}
    rest = {key: value for key, value in parameters.items() if key not in own}
    changed: Verbatim = _change_strings(rest, change) | (_change_as_json(own, change) if own else {})
    return changed


def _change_as_json(value: Verbatim, change: Change) -> Verbatim:
    changed = jsontext.parse_or_text(change(jsontext.dumps(value)))
    return changed if isinstance(changed, dict) else {}


def _is_protocol(key: str, value: object) -> bool:
    return key in ("tool_choice", "required") or (
        key in _PROTOCOL_KEYS and isinstance(value, str) and "@" not in value
    )


def _change_strings(value: Any, change: Change) -> Any:
    if isinstance(value, str):
        encoded = len(value) >= _MIN_ENCODED_LENGTH and not any(mark in value for mark in ' "@\n')
        return value if encoded else change(value)
    if isinstance(value, list):
        return [_change_strings(item, change) for item in value]
    if isinstance(value, dict):
        return {
            change(key) if "@" in key else key: (
                item if _is_protocol(key, item) else _change_strings(item, change)
            )
            for key, item in value.items()
        }
    return value
