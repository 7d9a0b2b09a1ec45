"""JSON as real traffic has it.

msgspec does the work. It refuses lone surrogates and `NaN`, which models and tools do produce, so the
standard library takes over for those.
"""

import json
from collections.abc import Mapping, Sequence
from typing import TypeAlias, cast

import msgspec

Json: TypeAlias = "Mapping[str, Json] | Sequence[Json] | str | int | float | bool | None"
JsonObject: TypeAlias = Mapping[str, Json]

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


def loads(text: str | bytes) -> Json:
    """Parse JSON, or raise `ValueError` (a `json.JSONDecodeError` where there is a place to name)."""
    try:
        try:
            return cast(Json, _decode(text))
        except (msgspec.DecodeError, UnicodeError):
            return cast(Json, json.loads(text))
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def parse_or_text(text: str) -> Json:
    """What a tool result holds: its JSON value, or the text itself when it is not JSON."""
    try:
        return loads(text)
    except ValueError:
        return text


def dumps(value: object) -> str:
    """Compact JSON of plain values and Structs. The result always encodes as UTF-8 and holds no raw NUL."""
    try:
        return _encode(value).decode()
    except UnicodeError:
        return json.dumps(msgspec.to_builtins(value), separators=(",", ":"))


def canonical(value: Json) -> str:
    """One spelling per value, for keys and hashes: sorted keys, and `25.0` written as `25`."""
    return dumps(_normal(value))


def _normal(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _normal(value[key]) for key in sorted(value)}
    if isinstance(value, (list, tuple)):
        return [_normal(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value
