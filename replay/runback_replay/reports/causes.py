"""The trials that did not pass, counted by cause, with one example of each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from runback_replay.basics.verdict import Cause
from runback_replay.basics.wording import count, excerpt
from runback_replay.grading.causes import of_grade
from runback_replay.pilots.results import PilotResults
from runback_replay.reports.tables import Cell, Table, table
from runback_replay.trials.record import RunRecord, TrialSummary

_MOST_CAUSES = 8
_LONGEST_REASON = 300
# For a cause with a tool, with a field, and with both.
_WORDS = {
    "missing action": ("{tool} missing", "change to {field} missing", "{tool}: {field} missing"),
    "wrong argument": ("{tool}: wrong argument", "wrong {field}", "{tool}: wrong {field}"),
    "unintended action": (
        "{tool} unintended",
        "change to {field} unintended",
        "{tool} unintended, on {field}",
    ),
    "unknown value": (
        "the world does not know what {tool} did",
        "the world does not know {field}",
        "the world does not know {field} of {tool}",
    ),
    "no answer": ("the world had no answer to {tool}",) * 3,
    "guessed answer": ("the world guessed its answer to {tool}",) * 3,
}
_OTHER_WORDS = ("{tool}: {kind}", "{field}: {kind}", "{tool}: {kind} in {field}")


def describe(cause: Cause) -> str:
    """Names stand in backquotes, as in "`add_note` missing"."""
    if not (cause.tool or cause.field):
        return cause.kind or "no reason was given"
    words = _WORDS.get(cause.kind, _OTHER_WORDS)[bool(cause.tool) + 2 * bool(cause.field) - 1]
    return words.format(tool=f"`{cause.tool}`", field=f"`{cause.field}`", kind=cause.kind)


@dataclass(frozen=True, slots=True)
class Group:
    """The trials with one cause. `trials` counts them by arm, and `example` is a trial of `run`."""

    cause: Cause
    trials: dict[str, int]
    scenarios: int
    run: RunRecord
    example: TrialSummary

    @property
    def label(self) -> str:
        return describe(self.cause)

    @property
    def size(self) -> str:
        return count(sum(self.trials.values()), "errored trial" if self.cause.verdict == "error" else "trial")

    @property
    def spread(self) -> str:
        arms = ", ".join(f"{name} {number:,}" for name, number in self.trials.items())
        return f"{arms}; " * (len(self.trials) > 1) + f"in {count(self.scenarios, 'scenario')}"

    @property
    def where(self) -> str:
        arm = f" of {self.run.settings.name}" * (len(self.trials) > 1)
        return f"{self.example.scenario}, trial {self.example.number}{arm}"

    @property
    def reason(self) -> str:
        return excerpt(self.example.grade.reason, _LONGEST_REASON)

    def __str__(self) -> str:
        return f"{self.size}: {self.label}"


@dataclass(frozen=True, slots=True)
class Causes:
    """Failed trials or open ones, the commonest cause first. A trial counts once, under its first fault."""

    title: str
    groups: Sequence[Group]

    @property
    def shown(self) -> Sequence[Group]:
        return self.groups[:_MOST_CAUSES]

    @property
    def note(self) -> str:
        rest = self.groups[_MOST_CAUSES:]
        trials = count(sum(sum(group.trials.values()) for group in rest), "trial")
        return f"Left out: {trials}, with {count(len(rest), 'rarer cause')}." * bool(rest)

    def table(self) -> Table:
        rows = ([Cell(str(each), each.spread), Cell(f"{each.where}: {each.reason}")] for each in self.shown)
        return table([self.title, "For example"], rows, self.note, words=True)


def causes(results: PilotResults) -> list[Causes]:
    """The failed trials and then the open ones, where there are any."""
    found: dict[Cause, list[list[TrialSummary]]] = defaultdict(lambda: [[] for _ in results.arms])
    for index, arm in enumerate(results.arms):
        for trial in arm.trials:
            if trial.grade.verdict != "pass":
                found[of_grade(trial.grade)][index].append(trial)
    groups = sorted((_group(results, cause, by_arm) for cause, by_arm in found.items()), key=_rank)
    sections = (
        Causes("Failures by cause", [group for group in groups if group.cause.verdict == "fail"]),
        Causes("Open trials by cause", [group for group in groups if group.cause.verdict != "fail"]),
    )
    return [section for section in sections if section.groups]


def _group(results: PilotResults, cause: Cause, by_arm: Sequence[Sequence[TrialSummary]]) -> Group:
    worst = max(range(len(by_arm)), key=lambda index: (len(by_arm[index]), index))
    return Group(
        cause,
        {name: len(trials) for name, trials in zip(results.names, by_arm, strict=True)},
        len({trial.scenario for trials in by_arm for trial in trials}),
        results.arms[worst].run,
        min(by_arm[worst], key=lambda trial: (trial.scenario, trial.number)),
    )


def _rank(group: Group) -> tuple[int, str]:
    """By the arm that has most, so that what one candidate alone does is not outranked by what all do."""
    return -max(group.trials.values()), group.label
