"""Where the marks of a chart go. The macro `chart` draws them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, log10
from typing import TypeVar

from runback_replay.basics.wording import dollars, interval
from runback_replay.scoring.scores import Point, Score

_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 430, 12, 222
_MOST_POINTS = 12
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Mark:
    """`low` and `high` end the interval. `reach` is where it would end if the open trials had passed."""

    x: float
    y: float
    low: float
    high: float
    reach: float
    title: str


@dataclass(frozen=True, slots=True)
class Series:
    """`arm` chooses the colour, shape and dash."""

    name: str
    arm: int
    marks: Sequence[Mark]


@dataclass(frozen=True, slots=True)
class Chart:
    """The vertical axis runs from 0 to 1. `floor` is the height of the do-nothing score."""

    x_title: str
    y_title: str
    x_ticks: Sequence[tuple[float, str]]
    series: Sequence[Series]
    floor: float | None

    left, right, top, bottom = _LEFT, _RIGHT, _TOP, _BOTTOM

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        return [(_height(step / 4), f"{step / 4:g}") for step in range(5)]

    @property
    def has_open_trials(self) -> bool:
        return any(mark.reach < mark.high for series in self.series for mark in series.marks)


def curve_chart(arms: Sequence[tuple[str, Score | None]], do_nothing: float | None = None) -> Chart | None:
    """pass^k against k for each named score. None when no arm has a figure."""
    curves = [(arm, name, score.curve) for arm, (name, score) in enumerate(arms) if score and score.curve]
    if not curves:
        return None
    highest = max(len(curve) for _, _, curve in curves)
    shown = spread(range(1, highest + 1), _MOST_POINTS)
    margin = (_RIGHT - _LEFT) / len(shown) / 2
    # Arms stand a little apart, so that one's interval does not hide another's.
    gap = min(10, margin * 1.4 / len(curves))

    def across(k: int) -> float:
        share = (k - 1) / (highest - 1) if highest > 1 else 0.5
        return round(_LEFT + margin + share * (_RIGHT - _LEFT - 2 * margin), 1)

    series = [
        Series(
            name,
            arm,
            [
                _mark(across(point.k) + (place - (len(curves) - 1) / 2) * gap, point, name)
                for point in curve
                if point.k in shown
            ],
        )
        for place, (arm, name, curve) in enumerate(curves)
    ]
    ticks = [(across(k), str(k)) for k in shown]
    return Chart("k, the trials that must all pass", "pass^k", ticks, series, _floor(do_nothing))


def cost_chart(
    arms: Sequence[tuple[str, Score | None, float | None]], do_nothing: float | None = None
) -> Chart | None:
    """pass^k, at the highest k that all arms have, against dollars a conversation. None without a price."""
    priced = [
        (arm, name, score.curve, cost)
        for arm, (name, score, cost) in enumerate(arms)
        if score and score.curve and cost is not None
    ]
    if not (dearest := max((cost for *_, cost in priced), default=0)):
        return None
    k = min(len(curve) for _, _, curve, _ in priced)
    power = 10.0 ** floor(log10(dearest / 4))
    step = next(power * times for times in (1, 2, 5, 10, 20) if power * times * 4 >= dearest * 1.05)
    steps = floor(dearest * 1.02 / step) + 1

    def across(cost: float) -> float:
        return round(_LEFT + cost / (steps * step) * (_RIGHT - _LEFT - 24), 1)

    places = max(2, -floor(log10(step) + 1e-9))
    ticks = [(across(n * step), f"${n * step:,.{places}f}" if n else "$0") for n in range(steps + 1)]
    series = [
        Series(name, arm, [_mark(across(cost), curve[k - 1], f"{name}, {dollars(cost)}")])
        for arm, name, curve, cost in priced
    ]
    return Chart("the agent's cost per conversation", f"pass^{k}", ticks, series, _floor(do_nothing))


def spread(items: Sequence[T], most: int) -> list[T]:
    """At most `most` of the items, evenly spaced, with the first and the last."""
    if len(items) <= most:
        return list(items)
    return [items[round(index * (len(items) - 1) / (most - 1))] for index in range(most)]


def _mark(x: float, point: Point, name: str) -> Mark:
    estimate = point.estimate
    heights = map(_height, (estimate.value, estimate.low, estimate.high, point.at_most.high))
    y, low, high, reach = heights
    title = f"{name}: pass^{point.k} is {estimate.value:.3f} ({interval(estimate)})"
    return Mark(round(x, 1), y, low, high, reach, title)


def _floor(do_nothing: float | None) -> float | None:
    return _height(do_nothing) if do_nothing else None


def _height(share: float) -> float:
    return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)
