"""The scenarios that a reader should look at: those in which a candidate fell, or in which a run failed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from runback_replay.basics.wording import count
from runback_replay.pilots.results import PilotResults
from runback_replay.reports.grid import trials_by_scenario
from runback_replay.runs.results import RunResults
from runback_replay.scoring.comparison import Comparison
from runback_replay.trials.record import RunRecord, TrialSummary


@dataclass(frozen=True, slots=True)
class Case:
    """A trial that failed, and one of the same scenario that passed: the baseline's, if there is one."""

    job: str | None
    tally: str
    failed: TrialSummary
    passed: TrialSummary | None


@dataclass(frozen=True, slots=True)
class Regressions:
    """The first `cases` differ in their job or their kind of failure, as far as they can."""

    title: str
    summary: str
    cases: Sequence[Case]
    reference: RunRecord
    run: RunRecord


def regressions(results: PilotResults) -> list[Regressions]:
    """One for each candidate that has trials to compare, or one for a single run."""
    baseline, *candidates = results.arms
    if not candidates:
        return [_failures(baseline)]
    return [
        _drops(baseline, arm, comparison)
        for arm, comparison in zip(candidates, results.comparisons[1:], strict=True)
        if comparison
    ]


def regressions_title(results: PilotResults) -> str:
    if len(results.arms) == 1:
        return "Failures"
    labelled = all(scenario.trusted for scenario in results.arms[0].run.scenarios)
    return "Regressions" if labelled else "Departures from the recordings"


def _drops(baseline: RunResults, arm: RunResults, comparison: Comparison) -> Regressions:
    a, b, pairs = comparison.a.name, comparison.b.name, comparison.pairs
    before, after = trials_by_scenario(baseline), trials_by_scenario(arm)
    regressed = set(comparison.regressed_jobs)
    # A drop that only inconclusive or errored trials explain has no failure to show.
    dropped = [pair for pair in pairs if pair.b.best() < pair.a.worst()]
    cases = [
        _case(
            pair.a.job,
            f"{a} {pair.a.passes}/{pair.a.trials}, {b} {pair.b.passes}/{pair.b.trials}",
            after[pair.a.scenario],
            before[pair.a.scenario],
        )
        for pair in sorted(dropped, key=lambda pair: (pair.a.job not in regressed, pair.difference()))
    ]
    fewer, more = sum(p.difference() < 0 for p in pairs), sum(p.difference() > 0 for p in pairs)
    summary = (
        f"Of {count(len(pairs), 'scenario')}, {b} passed less often than {a} in {fewer:,} and more often in "
        f"{more:,}."
    )
    if fewer > len(cases):
        summary += f" Inconclusive or errored trials could explain {fewer - len(cases):,} of the drops."
    summary += " A drop in one scenario can be chance." * bool(cases)
    return Regressions(f"{b} against {a}", summary, _varied(cases, regressed), baseline.run, arm.run)


def _failures(arm: RunResults) -> Regressions:
    jobs = {scenario.id: scenario.job for scenario in arm.run.scenarios}
    by_scenario = trials_by_scenario(arm)
    failing = [
        (sum(trial.grade.verdict == "pass" for trial in trials), scenario, trials)
        for scenario, trials in by_scenario.items()
        if any(trial.grade.verdict == "fail" for trial in trials)
    ]
    cases = [
        _case(jobs[scenario], f"{passes}/{len(trials)} passed", trials, trials)
        for passes, scenario, trials in sorted(failing, key=lambda entry: entry[0])
    ]
    summary = f"A trial failed in {len(cases):,} of {count(len(by_scenario), 'scenario')}."
    return Regressions("", summary if cases else "No trial failed.", _varied(cases, set()), arm.run, arm.run)


def _case(
    job: str | None, tally: str, trials: Sequence[TrialSummary], references: Sequence[TrialSummary]
) -> Case:
    passed = {trial.number: trial for trial in references if trial.grade.verdict == "pass"}
    # Trials with one number share their seed and persona, which leaves the agent as the difference.
    failed = min((t for t in trials if t.grade.verdict == "fail"), key=lambda t: t.number not in passed)
    return Case(job, tally, failed, passed.get(failed.number) or next(iter(passed.values()), None))


def _varied(cases: Sequence[Case], first: set[str]) -> list[Case]:
    """One case of each kind comes before the second of any. Jobs in `first` get twice the turns."""
    seen: Counter[object] = Counter()

    def turn(case: Case) -> int:
        kind = case.job, case.failed.grade.failure
        seen[kind] += 1
        return seen[kind] * (1 if case.job in first else 2)

    return sorted(cases, key=turn)
