"""How figures and recorded text are spelled, wherever they are shown. This imports nothing heavy."""

import re
from collections.abc import Sequence
from typing import Protocol

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """The text with control characters, other than tab and newline, spelled out. The result is legal XML."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], text.replace("\r\n", "\n"))


def excerpt(text: str, longest: int | None) -> str:
    if longest is None or len(text) <= longest + 40:
        return text
    return f"{text[:longest]}… ({len(text) - longest:,} more characters)"


def count(number: int, noun: str) -> str:
    """`1 call`, `2,454 calls`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int = 8) -> str:
    """`a, b and c`, or `a, b and 3 more`."""
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most + 1 else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    if 0 < cost < 0.001:
        return f"${cost:.6f}"
    return f"${cost:,.2f}" if cost >= 1 or cost == 0 else f"${cost:.4f}"


def percent(share: float) -> str:
    """Rounded, but never to 0% or 100% unless it is."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")


def seconds(duration: float) -> str:
    if duration < 0.001:
        return "<1 ms" if duration else "0 ms"
    return f"{duration * 1000:.0f} ms" if duration < 0.9995 else f"{duration:,.1f} s"


def signed(value: float) -> str:
    """A value just beside 0 keeps a digit, since a decision can rest on its sign."""
    return f"{value:+.{3 if abs(value) >= 0.0005 else 5}f}" if value else "0.000"


class Bounded(Protocol):
    """A figure with an interval."""

    @property
    def low(self) -> float: ...

    @property
    def high(self) -> float: ...


def interval(estimate: Bounded) -> str:
    return f"{estimate.low:.3f} to {estimate.high:.3f}"


def signed_interval(estimate: Bounded) -> str:
    return f"{signed(estimate.low)} to {signed(estimate.high)}"
