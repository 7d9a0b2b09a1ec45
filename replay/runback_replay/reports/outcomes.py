"""A scenario as one test, for JUnit and pytest. It passes only if every planned trial passed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from runback_replay.basics.verdict import VERDICTS, Grade, Verdict
from runback_replay.basics.wording import count, excerpt, listed
from runback_replay.trials.record import PlannedScenario, TrialSummary

_MOST_GROUPS = 8
_MOST_LINES = 20
_LONGEST_LINE = 1000


@dataclass(frozen=True, slots=True)
class Outcome:
    """`verdict` is `error` for a scenario whose trials did not all run, unless one failed."""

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
        kind = f" ({grade.failure})" if grade.failure else ""
        yield f"Trial{'s' * (len(group) > 1)} {numbers}: {grade.verdict}{kind}: {grade.reason}"
        yield from (f"    {line}" for line in findings(grade))
    if left_out := sum(map(len, ordered[_MOST_GROUPS:])):
        yield f"Left out: {count(left_out, 'more trial')}."
