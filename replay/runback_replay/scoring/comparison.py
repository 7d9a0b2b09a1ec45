"""Two arms on the same scenarios: the difference, the decision, and the jobs that regressed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_replay.basics.open_rule import OpenRule
from runback_replay.scoring.decision import MOST_OPEN, Finding, Pair, Ruling, decide
from runback_replay.scoring.intervals import Estimate, difference
from runback_replay.scoring.job_changes import JobChange, clusters_of, job_changes
from runback_replay.scoring.scores import Results, Score, TrialResult, summarise, tally
from runback_replay.scoring.task_ids import check_instructions

DEFAULT_MARGIN = 0.05

Decision: TypeAlias = Literal[
    "better", "worse", "no worse", "matches more often", "matches less often", "matches as often", "undecided"
]
# Where a pass means only "same result as recorded", more passes are not better.
_WORDS: dict[Finding, tuple[Decision, Decision]] = {
    "higher": ("better", "matches more often"),
    "lower": ("worse", "matches less often"),
    "within margin": ("no worse", "matches as often"),
    "undecided": ("undecided", "undecided"),
}


class Arm(Struct, frozen=True):
    """One side of a comparison.

    `score` covers the paired scenarios. `unpaired` counts those that the other arm lacks.
    """

    name: str
    score: Score
    unpaired: int


class Comparison(Struct, frozen=True):
    """Differences are B minus A, with inconclusive and errored trials as not passed; `differences` is by k.

    A gate should read `ruling.finding` and `jobs`, and a person `decision` and `explanation`.
    `labelled` says that a pass means "correct" in every pair. `same_state` is the chance that a trial of each
    arm leaves a scenario in the same state, where states are known.
    """

    a: Arm
    b: Arm
    paired_by: Literal["scenario", "task"]
    pairs: tuple[Pair, ...]
    differences: dict[int, Estimate]
    margin: float
    labelled: bool
    ruling: Ruling
    decision: Decision
    explanation: str
    jobs: tuple[JobChange, ...]
    same_state: float | None
    warnings: tuple[str, ...]

    @property
    def regressed_jobs(self) -> list[str]:
        return [job.job for job in self.jobs if job.regressed]

    @property
    def doubtful_jobs(self) -> list[str]:
        return [job.job for job in self.jobs if job.in_doubt]

    @property
    def fallen_jobs(self) -> list[JobChange]:
        """Those whose pass^1 fell, by chance or not, the costliest fall first."""
        fallen = (job for job in self.jobs if job.difference.value < 0)
        return sorted(fallen, key=lambda job: job.difference.value * job.pairs)


def compare(
    a: Results, b: Results, margin: float = DEFAULT_MARGIN, rule: OpenRule | None = None
) -> Comparison:
    """`margin` is the drop in pass^1 that still counts as no worse. Without a `rule`, the suites' holds."""
    check_margin(margin)
    by_task = not _ids(a.trials) & _ids(b.trials)
    all_a, all_b = (_pooled_by_task(a.trials), _pooled_by_task(b.trials)) if by_task else (a.trials, b.trials)
    first = {trial.scenario: trial for trial in all_a}
    second = {trial.scenario: trial for trial in all_b}
    shared = sorted(first.keys() & second.keys())
    if not shared:
        raise RunbackError(f"{a.name} and {b.name} have no scenario or task in common.")
    instructions = ((first[s].task or s, first[s].instruction, second[s].instruction) for s in shared)
    mismatch = check_instructions(instructions, a.name, b.name)

    trials_a = [trial for trial in all_a if trial.scenario in second]
    trials_b = [trial for trial in all_b if trial.scenario in first]
    arm_a = Arm(a.name, summarise(trials_a), len(first) - len(shared))
    arm_b = Arm(b.name, summarise(trials_b), len(second) - len(shared))
    pairs = tuple(map(Pair, tally(trials_a), tally(trials_b)))
    clusters = clusters_of(pairs)
    stated = {a.open_rule, b.open_rule} - {None}
    ruling = decide(pairs, clusters, margin, rule or ("alike" if stated == {"alike"} else "worst"))
    labelled = not arm_a.score.unlabelled and not arm_b.score.unlabelled
    highest = min(arm_a.score.fewest_trials, arm_b.score.fewest_trials)
    warnings = [*a.warnings, *b.warnings, mismatch]
    if a.digest and b.digest and a.digest != b.digest:
        warnings.append(
            f"{a.name} and {b.name} ran on different suites, or on one that was edited in between."
        )
    if rule is None and len(stated) > 1:
        warnings.append(
            f"The suites of {a.name} and {b.name} count open trials by different rules, so `worst` was used. "
            "--open chooses one."
        )
    warnings += [
        f"Left out as unpaired: {arm.unpaired:,} of {len(shared) + arm.unpaired:,} scenarios in {arm.name}."
        for arm in (arm_a, arm_b)
        if arm.unpaired
    ]
    return Comparison(
        a=arm_a,
        b=arm_b,
        paired_by="task" if by_task else "scenario",
        pairs=pairs,
        differences={
            k: difference([p.difference(k) for p in pairs], clusters) for k in range(1, highest + 1)
        },
        margin=margin,
        labelled=labelled,
        ruling=ruling,
        decision=_WORDS[ruling.finding][0 if labelled else 1],
        explanation=_explain(ruling, margin, labelled),
        jobs=job_changes(pairs, ruling),
        same_state=_same_state(trials_a, trials_b),
        warnings=tuple(dict.fromkeys(filter(None, warnings))),
    )


def check_margin(margin: float) -> None:
    if not 0 <= margin < 1:
        raise RunbackError(f"The margin must be at least 0 and below 1, such as 0.05, not {margin:g}.")


def _ids(trials: Sequence[TrialResult]) -> set[str]:
    return {trial.scenario for trial in trials}


def _pooled_by_task(trials: Sequence[TrialResult]) -> list[TrialResult]:
    """A run and a benchmark's file name their scenarios differently, but may share tasks."""
    return [replace(trial, scenario=trial.task or trial.scenario) for trial in trials]


def _same_state(a: Sequence[TrialResult], b: Sequence[TrialResult]) -> float | None:
    states: dict[str, tuple[Counter[str], Counter[str]]] = defaultdict(lambda: (Counter(), Counter()))
    for side, trials in enumerate((a, b)):
        for trial in trials:
            if trial.state is not None:
                states[trial.scenario][side][trial.state] += 1
    chances = [
        sum(times * other[state] for state, times in one.items()) / (one.total() * other.total())
        for one, other in states.values()
        if one and other
    ]
    return fmean(chances) if chances else None


def _explain(ruling: Ruling, margin: float, labelled: bool) -> str:
    measure = "B's pass^1" if labelled else "B's rate of matching the recordings"
    low, high = ruling.low, ruling.high
    open_trials = ruling.worst != ruling.best
    proviso = open_proviso(ruling)
    if ruling.finding == "higher":
        return f"{measure} is above A's by at least {low:.3f}{proviso}."
    if ruling.finding == "lower":
        return f"{measure} is below A's by at least {-high:.3f}{proviso}."
    if ruling.finding == "within margin":
        below = "is below A's, but by" if high < 0 else "may be below A's, but by"
        return f"{measure} {below} at most {abs(low):.3f}, inside the margin of {margin:g}{proviso}."
    span = f"{measure} could be anywhere from {-low:.3f} below A's to {high:.3f} above"
    allowing = ", allowing for the inconclusive and errored trials" * open_trials
    span += f"{proviso if ruling.assumed else allowing}."
    if ruling.more_scenarios is not None:
        more = f"{ruling.more_scenarios:,} more scenario{'s' * (ruling.more_scenarios > 1)}"
        return f"{span} At these rates, about {more} would decide it at a margin of {margin:g}."
    if obstacle := open_obstacle(ruling, "A", "B"):
        return f"{span} {obstacle}"
    return f"{span} The difference is too near the margin of {margin:g} for more scenarios to decide it."


def open_proviso(ruling: Ruling) -> str:
    """What the ruling's bounds take for granted, as the end of a sentence."""
    if ruling.assumed:
        return ", if open trials go alike in both arms"
    return ", whichever way the inconclusive and errored trials fall" * (ruling.worst != ruling.best)


def open_obstacle(ruling: Ruling, a: str, b: str) -> str:
    """For a ruling that more scenarios would not decide: why not, if the open trials are why."""
    if ruling.too_open:
        return f"More scenarios will not decide it while over {MOST_OPEN:.0%} of an arm's trials stay open."
    if not ruling.assumed:
        return "More scenarios will not decide it while so many trials stay open." * any(ruling.open_shares)
    if ruling.is_lopsided:
        return f"More scenarios will not decide it until {a} and {b} leave trials open more equally."
    return ""
