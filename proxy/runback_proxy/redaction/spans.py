"""Where in a text the personal values are, and which gives way when two overlap."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

Kind: TypeAlias = Literal["email", "phone", "card", "value"]


class Span(NamedTuple):
    """Where in a text a personal value is, and its kind."""

    start: int
    end: int
    kind: Kind


def apart(spans: Iterable[Span]) -> list[Span]:
    """In order and without overlap. A detector's span stays whole, and a value keeps what is left of it."""
    ordered = sorted(spans, key=lambda span: (span.start, -span.end))
    if len(ordered) < 2:
        return ordered
    kept: list[Span] = []
    reached = detected = 0
    for span in ordered:
        if span.kind == "value":
            if span.end > reached:
                kept.append(span._replace(start=max(span.start, reached)))
        elif span.start >= detected:
            detected = span.end
            cut = []
            while kept and kept[-1].end > span.start:
                cut.append(kept.pop())
            if cut and cut[-1].start < span.start:
                kept.append(cut[-1]._replace(end=span.start))
            kept.append(span)
            if cut and cut[0].end > span.end:
                kept.append(cut[0]._replace(start=span.end))
        reached = kept[-1].end
    return kept


def between(spans: Sequence[Span], length: int) -> list[Span]:
    starts, ends = [0, *(span.end for span in spans)], [*(span.start for span in spans), length]
    return [Span(start, end, "value") for start, end in zip(starts, ends, strict=True) if start < end]


def clear_of(spans: Iterable[Span], taken: Sequence[Span]) -> list[Span]:
    """Those that overlap none of `taken`, which are in order and apart."""
    ends = [span.end for span in taken]
    return [
        span
        for span in spans
        if (place := bisect_right(ends, span.start)) == len(taken) or taken[place].start >= span.end
    ]
