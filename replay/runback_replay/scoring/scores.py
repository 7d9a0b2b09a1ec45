"""From the verdicts of trials to pass^k."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import comb

from msgspec import Struct

from runback_proxy.errors import RunbackError
from runback_replay.basics.open_rule import OpenRule
from runback_replay.basics.settlement import Effect, count_effects
from runback_replay.basics.verdict import VERDICTS, Verdict
from runback_replay.scoring.intervals import Estimate, rate


def pass_hat(passes: int, trials: int, k: int) -> float:
    """The unbiased estimate, for one scenario, of the chance that k fresh trials all pass."""
    return comb(passes, k) / comb(trials, k)


class TrialResult(Struct, frozen=True, omit_defaults=True):
    """What scoring needs to know about one trial.

    `cluster` is the task or customer that the scenario belongs to. `trusted` is false when a pass means only
    "same result as recorded". `handed_off` is None where it is not known. `instruction` tells apart tasks
    that share an id. `state` is a digest of the state that the trial left. `by_person` is set where the
    verdict is a person's.
    """

    scenario: str
    cluster: str
    verdict: Verdict
    task: str | None = None
    job: str | None = None
    trial: int | None = None
    trusted: bool = True
    handed_off: bool | None = None
    instruction: str | None = None
    state: str | None = None
    by_person: Effect | None = None


class Results(Struct, frozen=True):
    """The trials of one run, arm or file. `warnings` are what a reader of their figures should know.

    A run also knows the `digest` of its suite, and the score of an agent that does nothing. `open_rule` is
    the suite's, and None for trials that came from no suite.
    """

    name: str
    trials: Sequence[TrialResult]
    warnings: tuple[str, ...] = ()
    digest: str | None = None
    do_nothing: float | None = None
    open_rule: OpenRule | None = None


class Tally(Struct, frozen=True):
    """The trials of one scenario. `open` counts those that might have passed: inconclusive or `errored`."""

    scenario: str
    cluster: str
    job: str | None
    trials: int
    passes: int
    open: int
    errored: int = 0

    def worst(self, k: int = 1) -> float:
        return pass_hat(self.passes, self.trials, k)

    def best(self, k: int = 1) -> float:
        return pass_hat(self.passes + self.open, self.trials, k)

    def passes_if(self, unjudged: float, errored: float) -> float:
        """The number of passes, if inconclusive trials and errored ones passed at these rates."""
        return self.passes + unjudged * (self.open - self.errored) + errored * self.errored


class Point(Struct, frozen=True):
    """pass^k for one k, over the `scenarios` that have at least k trials.

    `estimate` counts inconclusive and errored trials as not passed, and `at_most` counts them as passed.
    """

    k: int
    scenarios: int
    estimate: Estimate
    at_most: Estimate


class JobScore(Struct, frozen=True):
    """The score of one job."""

    job: str
    scenarios: int
    curve: tuple[Point, ...]


class Score(Struct, frozen=True):
    """pass^k and the verdicts behind it, for a set of trials.

    `curve` is empty when every trial errored. `coverage` is the share of trials that did not.

    `unlabelled` counts the scenarios in which a pass means only "same result as recorded". `hand_off_rate` is
    None where hand-offs are not known.
    """

    scenarios: int
    clusters: int
    trials: int
    fewest_trials: int
    most_trials: int
    verdicts: dict[Verdict, int]
    people: dict[Effect, int]
    coverage: float
    inconclusive_rate: float
    hand_off_rate: float | None
    unlabelled: int
    curve: tuple[Point, ...]
    jobs: tuple[JobScore, ...]

    @property
    def pass_hat_k(self) -> dict[int, float]:
        return {point.k: point.estimate.value for point in self.curve}


def tally(results: Iterable[TrialResult]) -> list[Tally]:
    """One tally for each scenario, in the order of their ids."""
    by_scenario: dict[str, list[TrialResult]] = defaultdict(list)
    for result in results:
        by_scenario[result.scenario].append(result)
    return [
        Tally(
            scenario,
            trials[0].cluster,
            trials[0].job,
            len(trials),
            sum(trial.verdict == "pass" for trial in trials),
            sum(trial.verdict in ("inconclusive", "error") for trial in trials),
            sum(trial.verdict == "error" for trial in trials),
        )
        for scenario, trials in sorted(by_scenario.items())
    ]


def summarise(results: Iterable[TrialResult], k: int | None = None) -> Score:
    """pass^1 to pass^k. Without `k`, as far as every scenario has trials for."""
    results = list(results)
    tallies = tally(results)
    if not tallies:
        raise RunbackError("There are no trials to score.")
    fewest, most = min(t.trials for t in tallies), max(t.trials for t in tallies)
    if k is not None and k < 1:
        raise RunbackError(f"k must be at least 1, not {k}.")
    if k is not None and k > most:
        raise RunbackError(f"pass^{k} needs {k} trials of a scenario, and no scenario has more than {most}.")
    verdicts = Counter(result.verdict for result in results)
    highest = 0 if verdicts["error"] == len(results) else k or fewest
    hand_offs = [r.handed_off for r in results if r.handed_off is not None and r.verdict != "error"]
    by_job: dict[str, list[Tally]] = defaultdict(list)
    for scenario in tallies:
        if scenario.job is not None:
            by_job[scenario.job].append(scenario)
    return Score(
        scenarios=len(tallies),
        clusters=len({t.cluster for t in tallies}),
        trials=len(results),
        fewest_trials=fewest,
        most_trials=most,
        verdicts={verdict: verdicts[verdict] for verdict in VERDICTS},
        people=count_effects(result.by_person for result in results),
        coverage=1 - verdicts["error"] / len(results),
        inconclusive_rate=verdicts["inconclusive"] / len(results),
        hand_off_rate=sum(hand_offs) / len(hand_offs) if hand_offs else None,
        unlabelled=len({result.scenario for result in results if not result.trusted}),
        curve=_curve(tallies, highest),
        jobs=tuple(JobScore(job, len(own), _curve(own, highest)) for job, own in sorted(by_job.items())),
    )


def _curve(tallies: Sequence[Tally], highest: int) -> tuple[Point, ...]:
    points = []
    for k in range(1, highest + 1):
        if enough := [t for t in tallies if t.trials >= k]:
            clusters = [t.cluster for t in enough]
            worst, best = [t.worst(k) for t in enough], [t.best(k) for t in enough]
            points.append(Point(k, len(enough), rate(worst, clusters), rate(best, clusters)))
    return tuple(points)
