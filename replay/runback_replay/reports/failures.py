"""What went wrong: the scenarios in which a candidate fell or a run failed, and each trial's reasons."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runback_replay.basics.verdict import VERDICTS, Grade, Verdict
from runback_replay.basics.wording import count, excerpt, listed
from runback_replay.pilots.results import PilotResults
from runback_replay.reports.charts import trials_by_scenario
from runback_replay.reports.tables import Table, table
from runback_replay.runs.results import RunResults
from runback_replay.scoring.comparison import Comparison
from runback_replay.trials.record import PlannedScenario, RunRecord, TrialSummary

_MOST_GROUPS = 8
_LONGEST_REASON = 200
_MOST_LINES = 20
_LONGEST_LINE = 1000


@dataclass(frozen=True, slots=True)
class Case:
    """A trial that failed, and one of the same scenario that passed: the baseline's, if there is one."""

    job: str | None
    tally: str
    failed: TrialSummary
    passed: TrialSummary | None


@dataclass(frozen=True, slots=True)
class Regressions:
    """Where one candidate fell, or one run failed. The first `cases` differ in job or kind, if they can."""

    title: str
    summary: str
    cases: Sequence[Case]
    reference: RunRecord
    run: RunRecord

    def table(self, most: int) -> Table:
        rows = (
            [case.failed.scenario, case.tally, excerpt(case.failed.grade.reason, _LONGEST_REASON)]
            for case in self.cases[:most]
        )
        left_out = len(self.cases) - most
        note = f"Left out: {count(left_out, 'scenario')}." * (left_out > 0)
        return table(["Scenario", "Trials", "One failure"], rows, note, words=True)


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


@dataclass(frozen=True, slots=True)
class Outcome:
    """A scenario as one test, for JUnit and pytest. It passes only if every planned trial passed.

    `verdict` is `error` for a scenario whose trials did not all run, unless one failed.
    """

    verdict: Verdict
    summary: str
    details: str


def outcome(scenario: PlannedScenario, trials: Sequence[TrialSummary], planned: int) -> Outcome:
    verdicts = Counter(trial.grade.verdict for trial in trials)
    missing = planned - len(trials)
    others = [f"{verdicts[verdict]:,} {verdict}" for verdict in VERDICTS[1:] if verdicts[verdict]]
    others += [f"{missing:,} not run"] * bool(missing)
    summary = f"{verdicts['pass']:,} of {count(planned, 'trial')} passed" + f" ({', '.join(others)})" * bool(
        others
    )
    lines = list(_details(trials))
    if verdicts["fail"] and not scenario.trusted:
        lines.append('The recording is unlabelled: here a failure means "not as recorded", not "wrong".')
    verdict: Verdict = "inconclusive" if verdicts["inconclusive"] else "pass"
    verdict = "fail" if verdicts["fail"] else "error" if verdicts["error"] or missing else verdict
    return Outcome(verdict, summary, "\n".join(excerpt(line, _LONGEST_LINE) for line in lines))


def findings(grade: Grade) -> list[str]:
    """What a grade found beyond its reason: the differences from the expected state, and its notes."""
    lines = [difference for difference in grade.differences if not grade.reason.endswith(difference)]
    lines += [f"Note: {note}" for note in grade.notes]
    left_out = len(lines) - _MOST_LINES
    return [excerpt(line, _LONGEST_LINE) for line in lines[:_MOST_LINES]] + [f"and {left_out:,} more"] * (
        left_out > 0
    )


def _details(trials: Sequence[TrialSummary]) -> Iterator[str]:
    """Trials that went wrong in the same way share their lines."""
    groups: dict[tuple[str, ...], list[TrialSummary]] = defaultdict(list)
    for trial in trials:
        if (grade := trial.grade).verdict != "pass":
            groups[grade.verdict, grade.reason, *grade.differences].append(trial)
    ordered = sorted(groups.values(), key=lambda group: VERDICTS.index(group[0].grade.verdict))
    for group in ordered[:_MOST_GROUPS]:
        grade, numbers = group[0].grade, listed([str(trial.number) for trial in group])
        yield f"Trial{'s' * (len(group) > 1)} {numbers}: {describe_grade(grade)}"
        yield from (f"    {line}" for line in findings(grade))
    if left_out := sum(map(len, ordered[_MOST_GROUPS:])):
        yield f"Left out: {count(left_out, 'more trial')}."


def describe_grade(grade: Grade) -> str:
    return f"{grade.verdict}{f' ({grade.failure})' if grade.failure else ''}: {grade.reason}"


def remarks(trial: TrialSummary) -> list[str]:
    """All that there is to say of one trial after its grade's reason, uncut."""
    grade = trial.grade
    lines = [difference for difference in grade.differences if difference not in grade.reason]
    lines += [f"Note: {note}" for note in grade.notes]
    if trial.blamed:
        lines.append(
            f"Note: the customer strayed in {count(len(trial.blamed), 'attempt')}: {', '.join(trial.blamed)}"
        )
    return lines
