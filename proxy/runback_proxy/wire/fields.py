"""Checked access to a provider's JSON. Whatever has the wrong shape raises `ValueError`, naming the field."""

import gc
from collections.abc import Set
from typing import Any, Protocol

from runback_proxy import jsontext
from runback_proxy.messages import Api, Verbatim

# Generated tool schemas reach a few dozen levels. A walk of 200 stays clear of the recursion limit.
MAX_JSON_DEPTH = 200
# What the store's integer columns hold.
_MAX_COUNT = 2**31 - 1
_EMPTY: tuple[object, ...] = (None, "", [], {})
_KINDS = {dict: "an object", list: "a list", str: "text", bool: "true or false", type(None): "null"}


class Native(Protocol):
    """Anything that keeps an API's own fields in `raw`."""

    @property
    def api(self) -> Api | None: ...

    @property
    def raw(self) -> Verbatim | None: ...


def parse(text: str | bytes) -> Any:
    """JSON of at most `MAX_JSON_DEPTH` levels."""
    value = jsontext.loads(text)
    if len(text) > 2 * MAX_JSON_DEPTH:
        # The collector lists the children of a whole level in one C call, far faster than a walk in Python.
        level = [value]
        for _ in range(MAX_JSON_DEPTH):
            level = gc.get_referents(*level)
            if not level:
                return value
        if any(isinstance(item, (dict, list)) for item in level):
            raise ValueError(f"JSON is nested more than {MAX_JSON_DEPTH} levels deep")
    return value


def parse_object(text: str) -> Verbatim | None:
    """The object that `text` spells, or None if it spells none."""
    try:
        value = parse(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def wrong(value: object, what: str, expected: str) -> ValueError:
    return ValueError(f"{what} must be {expected}, not {_KINDS.get(type(value), 'a number')}")


def mapping(value: object, what: str) -> Verbatim:
    if isinstance(value, dict):
        return value
    raise wrong(value, what, "an object")


def optional_mapping(value: object, what: str) -> Verbatim:
    return {} if value is None else mapping(value, what)


def mappings(value: object, what: str) -> list[Verbatim]:
    """A list of objects. Null reads as an empty one."""
    if value is None:
        return []
    if not isinstance(value, list):
        raise wrong(value, what, "a list")
    for item in value:
        if not isinstance(item, dict):
            raise wrong(item, f"each entry of {what}", "an object")
    return value


def string(value: object, what: str) -> str:
    """Null reads as empty text."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    raise wrong(value, what, "text")


def identifier(value: object, what: str) -> str:
    """An id, which some servers write as a number."""
    return str(value) if type(value) is int else string(value, what)


def json_text(value: object) -> str:
    """Arguments or a result as text, whether they came as text or as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else jsontext.dumps(value)


def count(holder: object, *path: str) -> int | None:
    """The whole number at `path`. Anything else is unknown: an odd count is no reason to lose a call."""
    for key in path:
        holder = holder.get(key) if isinstance(holder, dict) else None
    if isinstance(holder, float) and holder.is_integer():
        holder = int(holder)
    return holder if type(holder) is int and 0 <= holder <= _MAX_COUNT else None


def without(raw: Verbatim, keys: Set[str]) -> Verbatim:
    return {key: value for key, value in raw.items() if key not in keys}


def present(**values: object) -> Verbatim:
    return {key: value for key, value in values.items() if value is not None}


def updated(earlier: Verbatim, later: Verbatim) -> Verbatim:
    """A stream's later word on an object, with whatever it omits or leaves empty taken from the earlier one.

    0 and false are not empty.
    """
    merged = dict(later)
    for key, known in earlier.items():
        value = later.get(key)
        if value == known:
            continue
        if isinstance(known, dict) and isinstance(value, dict):
            merged[key] = updated(known, value)
        elif value in _EMPTY and known not in _EMPTY:
            merged[key] = known
    return merged


def native(holder: Native, api: Api) -> Verbatim:
    """What `holder` carries for this API. Another API's fields would be refused there."""
    return holder.raw if holder.api == api and holder.raw else {}


def error_text(error: object) -> str:
    """One line for an error in any of the usual shapes, with its code where it has one."""
    if isinstance(error, list) and error:
        error = error[0]
    if isinstance(error, dict) and isinstance(error.get("error"), dict):
        error = error["error"]
    if not isinstance(error, dict):
        return json_text(error) or "unknown error"
    message = json_text(error.get("message") or error.get("error") or error.get("detail") or error)
    code = error.get("code") or error.get("type")
    return f"{code}: {message}" if isinstance(code, str) and code != "error" else message
