"""Where the marks of the charts over time go. The macro `timeline` draws them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC
from itertools import pairwise

from runback_replay.basics.wording import interval, percent
from runback_replay.reports.charts import Mark
from runback_replay.reports.trends.runs import RunPoint
from runback_replay.reports.trends.traffic import Figures
from runback_replay.reports.trends.view import RunTrend, TrafficTrend, marks_of, success_cell
from runback_replay.scoring.intervals import Estimate

_LEFT, _RIGHT, _TOP = 52, 356, 10
_MOST_TICKS = 4
_ROW = 15
# The rows under a chart of runs, and the changes that each one marks.
_ROWS = {
    "model": ("model",),
    "prompt": ("prompt",),
    "suite": ("suite",),
    "other": ("agent", "scenarios", "customer", "world", "grading"),
}


@dataclass(frozen=True, slots=True)
class Dot(Mark):
    """A `hollow` one is of an unfinished run or a partial week."""

    hollow: bool = False
    candidate: bool = False
    stand_in: bool = False


@dataclass(frozen=True, slots=True)
class Timeline:
    """Shares over time. `lines` join the dots that can be compared. `rows` mark the changes."""

    title: str
    bottom: float
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[tuple[float, str]]
    dots: Sequence[Dot]
    lines: Sequence[tuple[Dot, Dot]]
    rows: Sequence[tuple[str, float, Sequence[tuple[float, str]]]] = ()

    left, right, top = _LEFT, _RIGHT, _TOP

    @property
    def height(self) -> float:
        return self.bottom + 26 + _ROW * len(self.rows)


@dataclass(frozen=True, slots=True)
class _Axes:
    """`slots` evenly spaced places across, and shares from 0 to `ceiling` upwards."""

    slots: int
    bottom: float
    ceiling: float = 1

    def x(self, place: int) -> float:
        return round(_LEFT + (place + 0.5) * (_RIGHT - _LEFT) / self.slots, 1)

    def y(self, share: float) -> float:
        return round(self.bottom - share / self.ceiling * (self.bottom - _TOP), 1)

    def dot(self, place: int, estimate: Estimate, reach: float, title: str, **kinds: bool) -> Dot:
        y, low, high, top = map(self.y, (estimate.value, estimate.low, estimate.high, reach))
        return Dot(self.x(place), y, low, high, top, title, **kinds)

    def x_ticks(self, names: Sequence[str]) -> list[tuple[float, str]]:
        step = -(-self.slots // _MOST_TICKS)
        return [(self.x(place), names[place]) for place in range(step // 2, self.slots, step)]

    def y_ticks(self, spell: Callable[[float], str]) -> list[tuple[float, str]]:
        return [(self.y(share), spell(share)) for share in (self.ceiling * n / 4 for n in range(5))]


def runs_chart(trend: RunTrend) -> Timeline | None:
    """One place for each run, in order. None when no run has a figure."""
    points = trend.history.points
    axes, dots = _Axes(len(points), 170), {}
    for place, point in enumerate(points):
        if found := point.at(trend.k, trend.job):
            estimate = found.estimate
            name = ", ".join([point.run.id, *marks_of(point)])
            title = f"{name}: pass^{trend.k} is {estimate.value:.3f} ({interval(estimate)})"
            kinds = {"hollow": not point.finished, "candidate": point.candidate, "stand_in": point.stand_in}
            dots[point.run.id] = axes.dot(place, estimate, found.at_most.high, title, **kinds)
    if not dots:
        return None
    own = [(place, point) for place, point in enumerate(points) if not point.candidate]
    ends = ((dots.get(p.against or ""), dots.get(p.run.id)) for _, p in own if p.same_test and p.finished)
    lines = [(a, b) for a, b in ends if a and b and a.stand_in == b.stand_in]
    rows = [
        (
            name,
            axes.bottom + 32 + _ROW * row,
            [(axes.x(i), said) for i, p in own if (said := _said(p, marked))],
        )
        for row, (name, marked) in enumerate(_ROWS.items())
    ]
    days = [f"{point.run.created.astimezone(UTC):%b %d}" for point in points]
    y_ticks = axes.y_ticks(lambda share: f"{share:g}")
    return Timeline(
        f"pass^{trend.k}", axes.bottom, axes.x_ticks(days), y_ticks, [*dots.values()], lines, rows
    )


def _said(point: RunPoint, kinds: Sequence[str]) -> str:
    return "; ".join(f"{change.kind}: {change.detail}" for change in point.changes if change.kind in kinds)


def weekly_charts(trend: TrafficTrend) -> list[Timeline]:
    """Success, hand-offs and tool errors. A week without a figure has no dot, and breaks the line."""

    def success(figures: Figures) -> tuple[Estimate, str] | None:
        said = f"{success_cell(figures)}, from {figures.labelled:,} labelled of {figures.conversations:,}"
        return (figures.success, said) if figures.success else None

    def counted(number: int | None, figures: Figures) -> tuple[Estimate, str] | None:
        if number is None:
            return None
        share = number / figures.conversations
        return Estimate(share, share, share), f"{percent(share)}, {number:,} of {figures.conversations:,}"

    if not trend.shown:
        return []
    return [
        _weekly(trend, "Labelled success", success, least=1),
        _weekly(trend, "Hand-offs", lambda figures: counted(figures.hand_offs, figures)),
        _weekly(trend, "Tool errors", lambda figures: counted(figures.tool_errors, figures)),
    ]


def _weekly(
    trend: TrafficTrend, title: str, read: Callable[[Figures], tuple[Estimate, str] | None], least: float = 0
) -> Timeline:
    weeks = trend.shown
    values = [read(figures) if (figures := week.figures.of(trend.job)) else None for week in weeks]
    highest = max([least, *(value[0].high for value in values if value)])
    axes = _Axes(len(weeks), 130, next(top for top in (0.04, 0.1, 0.2, 0.4, 1) if top >= highest))
    dots = [
        value and axes.dot(place, value[0], value[0].high, f"{week.name}: {value[1]}", hollow=week.partial)
        for place, (week, value) in enumerate(zip(weeks, values, strict=True))
    ]
    x_ticks = axes.x_ticks([f"{week.start:%b %d}" for week in weeks])
    lines = [(a, b) for a, b in pairwise(dots) if a and b]
    return Timeline(title, axes.bottom, x_ticks, axes.y_ticks(percent), list(filter(None, dots)), lines)
