"""Every trial's verdict, by scenario and arm. The macro `grid` draws it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from runback_replay.basics.verdict import Verdict
from runback_replay.basics.wording import excerpt
from runback_replay.runs.results import RunResults
from runback_replay.trials.record import PlannedScenario, RunRecord, TrialSummary

Link = Callable[[RunRecord, TrialSummary], str | None]
_LONGEST_REASON = 120


@dataclass(frozen=True, slots=True)
class Cell:
    """`verdict` is None for a trial that has not run."""

    number: int
    verdict: Verdict | None = None
    reason: str = ""
    href: str | None = None


@dataclass(frozen=True, slots=True)
class Strip:
    """One arm's trials of one scenario. The counts include trials that have no cell."""

    cells: Sequence[Cell]
    passes: int
    trials: int


@dataclass(frozen=True, slots=True)
class Row:
    scenario: PlannedScenario
    strips: Sequence[Strip]


@dataclass(frozen=True, slots=True)
class Grid:
    """`jobs` has the most troubled job first. `left_out` counts scenarios, of which `clean` always passed."""

    arms: Sequence[str]
    jobs: Sequence[tuple[str | None, Sequence[Row]]]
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
        return Strip([cells.get(n) or Cell(n) for n in range(1, width + 1)], _passes(trials), len(trials))

    ranked = sorted(first.scenarios, key=lambda scenario: (trouble(scenario), scenario.id))
    kept = ranked[:most_rows]
    jobs: dict[str | None, list[Row]] = defaultdict(list)
    for scenario in kept:
        strips = [strip(arm.run, own.get(scenario.id, ())) for arm, own in zip(arms, by_arm, strict=True)]
        jobs[scenario.job].append(Row(scenario, strips))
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


def _cell(run: RunRecord, trial: TrialSummary, link: Link | None) -> Cell:
    grade = trial.grade
    reason = "" if grade.verdict == "pass" else excerpt(grade.reason, _LONGEST_REASON)
    return Cell(trial.number, grade.verdict, reason, link(run, trial) if link else None)
