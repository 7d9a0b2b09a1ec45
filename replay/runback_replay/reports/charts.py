"""Where the marks of a chart and the cells of the grid of trials go. Macros draw them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import floor, log10
from statistics import fmean
from typing import TypeVar

from runback_replay.basics.verdict import Verdict
from runback_replay.basics.wording import dollars, excerpt, interval
from runback_replay.runs.results import RunResults
from runback_replay.scoring.scores import Point, Score
from runback_replay.trials.record import PlannedScenario, RunRecord, TrialSummary

_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 430, 12, 222
_MOST_POINTS = 12
T = TypeVar("T")
Link = Callable[[RunRecord, TrialSummary], str | None]
_LONGEST_REASON = 120


@dataclass(frozen=True, slots=True)
class Mark:
    """A point, with its interval from `low` to `high`. `reach` is its end had the open trials passed."""

    x: float
    y: float
    low: float
    high: float
    reach: float
    title: str


@dataclass(frozen=True, slots=True)
class Series:
    """One arm's marks. `arm` chooses the colour, shape and dash."""

    name: str
    arm: int
    marks: Sequence[Mark]


@dataclass(frozen=True, slots=True)
class Chart:
    """Scores drawn from 0 to 1, for the macro `chart`. `floor` is the height of the do-nothing score."""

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


@dataclass(frozen=True, slots=True)
class GridCell:
    """One trial in the grid. `verdict` is None for a trial that has not run."""

    number: int
    verdict: Verdict | None = None
    reason: str = ""
    href: str | None = None


@dataclass(frozen=True, slots=True)
class Strip:
    """One arm's trials of one scenario. The counts include trials that have no cell."""

    cells: Sequence[GridCell]
    passes: int
    trials: int


@dataclass(frozen=True, slots=True)
class GridRow:
    """One scenario, with a strip for each arm."""

    scenario: PlannedScenario
    strips: Sequence[Strip]


@dataclass(frozen=True, slots=True)
class Grid:
    """Every trial's verdict, by scenario and arm, with the most troubled job first.

    `left_out` counts scenarios, of which `clean` always passed.
    """

    arms: Sequence[str]
    jobs: Sequence[tuple[str | None, Sequence[GridRow]]]
    left_out: int
    clean: int
    trials_shown: int
    trials: int


def trial_grid(
    arms: Sequence[RunResults],
    link: Link | None = None,
    *,
    most_rows: int | None = None,
    most_trials: int | None = None,
) -> Grid:
    """Where rows must go, those stay in which an arm fell below the first, then those with fewest passes."""
    first = arms[0].run
    by_arm = [trials_by_scenario(arm) for arm in arms]
    width = min(first.settings.trials, most_trials or first.settings.trials)

    def trouble(scenario: PlannedScenario) -> tuple[float, float]:
        rates = [_passes(own) / len(own) for trials in by_arm if (own := trials.get(scenario.id))] or [0]
        return min(rates) - rates[0], fmean(rates)

    def strip(run: RunRecord, trials: Sequence[TrialSummary]) -> Strip:
        cells = {trial.number: _cell(run, trial, link) for trial in trials if trial.number <= width}
        return Strip([cells.get(n) or GridCell(n) for n in range(1, width + 1)], _passes(trials), len(trials))

    ranked = sorted(first.scenarios, key=lambda scenario: (trouble(scenario), scenario.id))
    kept = ranked[:most_rows]
    jobs: dict[str | None, list[GridRow]] = defaultdict(list)
    for scenario in kept:
        strips = [strip(arm.run, own.get(scenario.id, ())) for arm, own in zip(arms, by_arm, strict=True)]
        jobs[scenario.job].append(GridRow(scenario, strips))
    return Grid(
        arms=[arm.run.settings.name or arm.run.id for arm in arms],
        jobs=list(jobs.items()),
        left_out=len(ranked) - len(kept),
        clean=sum(trouble(scenario)[1] == 1 for scenario in ranked[len(kept) :]),
        trials_shown=width,
        trials=first.settings.trials,
    )


def trials_by_scenario(arm: RunResults) -> dict[str, list[TrialSummary]]:
    found: dict[str, list[TrialSummary]] = {}
    for trial in arm.trials:
        found.setdefault(trial.scenario, []).append(trial)
    return found


def _passes(trials: Sequence[TrialSummary]) -> int:
    return sum(trial.grade.verdict == "pass" for trial in trials)


def _cell(run: RunRecord, trial: TrialSummary, link: Link | None) -> GridCell:
    grade = trial.grade
    reason = "" if grade.verdict == "pass" else excerpt(grade.reason, _LONGEST_REASON)
    return GridCell(trial.number, grade.verdict, reason, link(run, trial) if link else None)
