"""Trace and span ids. They follow from the ids of calls, so sending anything twice gives the same ones."""

import re
from hashlib import sha256
from typing import NamedTuple

from runback_proxy.traffic import Call

_TRACEPARENT = re.compile(r"(?!ff)([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})(-.*)?")


class Place(NamedTuple):
    """A trace, and the span in it to go under. `sampled` is what a caller decided, if there is one."""

    trace: int
    parent: int | None = None
    sampled: bool | None = None


def span_id(*key: object) -> int:
    return _hash("span", *key) >> 64 or 1


def new_trace(*key: object) -> Place:
    return Place(_hash("trace", *key) or 1)


def caller_of(call: Call) -> Place | None:
    """The span that the call's `traceparent` header names. A malformed one counts for nothing."""
    match = _TRACEPARENT.fullmatch((call.traceparent or "").strip().lower())
    if match is None or (match[1] == "00" and match[5]):
        return None
    trace, parent, flags = (int(field, 16) for field in match.group(2, 3, 4))
    return Place(trace, parent, bool(flags & 1)) if trace and parent else None


def place_of(call: Call) -> Place:
    """Where the turn that this call opens belongs, or the call itself when it is in no turn."""
    return caller_of(call) or new_trace(call.id)


def _hash(*key: object) -> int:
    return int.from_bytes(sha256(ascii(key).encode()).digest()[:16])
