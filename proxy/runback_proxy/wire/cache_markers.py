"""The markers with which a request tells its provider how much of it to cache."""

from typing import Any

from msgspec.structs import replace

from runback_proxy.messages import Api, Message, Part, Reasoning, Text, ToolResult, Verbatim
from runback_proxy.wire.codec import APIS
from runback_proxy.wire.fields import native, without

_KEYS = frozenset(key for api in APIS.values() for key in api.cache_markers.keys)
_RESULT_FIELDS = sorted({name for api in APIS.values() if (name := api.cache_markers.result_field)})


def marker_in(raw: Verbatim | None) -> Verbatim:
    """The marker among a part's own fields, with its key. Empty when there is none."""
    return {key: value for key, value in (raw or {}).items() if key in _KEYS and value}


def marker_of(message: Message) -> Verbatim:
    """The message's last marker, with its key. Empty when there is none."""
    raws = [raw for part in message.parts for raw in (*_inner_blocks(part), part.raw)]
    return next(filter(None, map(marker_in, reversed(raws))), {})


def unmarked(message: Message) -> Message:
    if not marker_of(message):
        return message
    parts = [replace(part, raw=_without_markers(part.raw)) if part.raw else part for part in message.parts]
    return replace(message, parts=tuple(parts))


def marked(message: Message, marker: Verbatim, api: Api) -> Message:
    """The message with `marker` at its end. One that has a marker, or nothing to hold it, stays as it is."""
    holders = [i for i, part in enumerate(message.parts) if not isinstance(part, Reasoning)]
    if not marker or not holders or marker_of(message):
        return message
    index = 0 if message.role == "tool" else holders[-1]
    part = message.parts[index]
    spelling = APIS[api].cache_markers
    text = {"type": spelling.text_type}
    if isinstance(part, ToolResult) and spelling.result_field:
        fields: Verbatim = {spelling.result_field: [text | marker]}
    elif isinstance(part, Text):
        fields = text | marker
    else:
        fields = marker
    part = replace(part, api=api, raw=native(part, api) | fields)
    return replace(message, parts=(*message.parts[:index], part, *message.parts[index + 1 :]))


def _inner_blocks(part: Part) -> list[Verbatim]:
    layout = next(filter(None, map(part.raw.get, _RESULT_FIELDS)), None) if part.raw else None
    is_layout = isinstance(part, ToolResult) and isinstance(layout, list)
    return [block for block in layout or () if isinstance(block, dict)] if is_layout else []


def _without_markers(raw: Any) -> Any:
    if isinstance(raw, list):
        return [_without_markers(block) for block in raw]
    if not isinstance(raw, dict):
        return raw
    return {
        key: _without_markers(value) if key in _RESULT_FIELDS else value
        for key, value in without(raw, _KEYS).items()
    }
