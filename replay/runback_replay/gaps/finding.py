"""The distinct gaps of a run or a pilot, and the trials that supplied answers have outdated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from runback_proxy.jsontext import JsonObject
from runback_replay.basics.values import is_shallow, show
from runback_replay.basics.verdict import Kind, Step
from runback_replay.basics.world import Answer
from runback_replay.grading.checks import spell_action
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.results import RunResults
from runback_replay.specs.scenario import Scenario
from runback_replay.suites.suite import Suite
from runback_replay.trials.record import RunRecord, TimedStep, TrialRecord, TrialSummary
from runback_replay.worlds.learned.recorded import call_key
from runback_replay.worlds.learned.supplied import writes_before
from runback_replay.worlds.learned.world import LearnedWorld

# A run's id, a scenario's, and the trial's number.
TrialId = tuple[str, str, int]
_UNSURE = ("unknown", "guessed")


@dataclass
class Gap:
    """One call that the world could only guess at, or not answer, with the trials that made it.

    `after` has the trial's earlier writes that may have changed the answer. `guess` is what the world said,
    and None if it had no answer.
    """

    tool: str
    arguments: JsonObject
    kind: Kind
    after: tuple[str, ...]
    guess: str | None
    met: set[TrialId] = field(default_factory=set)
    left_open: set[TrialId] = field(default_factory=set)
    failed: set[TrialId] = field(default_factory=set)

    @property
    def scenarios(self) -> list[str]:
        return sorted({scenario for _, scenario, _ in self.met})

    def __str__(self) -> str:
        return f"{self.tool} {show(self.arguments)}"


@dataclass(frozen=True)
class Gaps:
    """`gaps` has first the one that left most trials open. `open` counts those open for any reason."""

    gaps: Sequence[Gap]
    trials: int
    open: int

    @property
    def open_after_gap(self) -> int:
        return len(set[TrialId]().union(*(gap.left_open for gap in self.gaps)))


def find_gaps(repository: RunRepository, arms: Sequence[RunResults], suite: Suite) -> Gaps:
    """A write is listed only where the verdict blames it, since most guesses about a write do no harm."""
    found: dict[tuple[str, tuple[str, ...]], Gap] = {}
    for run, scenario, trial in _trials(repository, arms, suite, _UNSURE):
        summary = trial.summary
        name, is_open = (run.id, scenario.id, summary.number), summary.grade.verdict == "inconclusive"
        for step, _, world in _walk(suite, scenario, trial):
            kind = suite.backend.kind(step.tool, step.arguments)
            is_blamed = is_open and spell_action(step) in summary.grade.reason
            if not step.is_unsure or not (kind in ("read", "compute") or is_blamed):
                continue
            guess = step.content if step.source == "guessed" else None
            after = () if kind != "read" else tuple(_writes_before(world, step, guess or ""))
            gap = Gap(step.tool, step.arguments, kind, after, guess)
            gap = found.setdefault((call_key(step.tool, step.arguments), after), gap)
            gap.met.add(name)
            gap.left_open.update([name] * is_open)
            gap.failed.update([name] * (summary.grade.verdict == "fail"))
    ranked = sorted(
        found.values(),
        key=lambda gap: (-len(gap.left_open), -len(gap.failed), -len(gap.met), str(gap), gap.after),
    )
    verdicts = [trial.grade.verdict for arm in arms for trial in arm.trials]
    return Gaps(ranked, len(verdicts), sum(verdict in ("inconclusive", "error") for verdict in verdicts))


def find_outdated(
    repository: RunRepository, arm: RunResults, suite: Suite
) -> Iterator[tuple[TrialRecord, TimedStep]]:
    """Each trial that the world would now answer otherwise, with the first such step.

    The verdict plays no part. Redoing only the trials that did not pass would give each a second chance.
    """
    for _, scenario, trial in _trials(repository, [arm], suite, (*_UNSURE, "supplied")):
        for step, now, _ in _walk(suite, scenario, trial):
            name = suite.backend.rules.name_of(step.tool, step.arguments)
            supplied, rules = suite.backend.supplied, suite.backend.rules
            # A search draws on the rows of every answer that it was given.
            is_answered = step.source in _UNSURE and (
                supplied.find(scenario.id, name, step.arguments)
                or (rules.tool(name).search and supplied.at_start(rules, scenario.id, name))
            )
            # A model may have filled in what the world itself still cannot answer.
            is_new = (now.content, now.source) != (step.content, step.source)
            if is_new and (step.source == "supplied" or (is_answered and now.source != "unknown")):
                yield trial, step
                break


def _writes_before(world: LearnedWorld, step: Step, content: str) -> list[str]:
    return list(dict.fromkeys(writes_before(world.world_state, step.tool, step.arguments, content)))


def _trials(
    repository: RunRepository, arms: Sequence[RunResults], suite: Suite, sources: Sequence[str]
) -> Iterator[tuple[RunRecord, Scenario, TrialRecord]]:
    """Those with an answer from one of these sources, whose scenario is still in the suite."""

    def has_source(trial: TrialSummary) -> bool:
        return any(source in trial.sources for source in sources)

    scenarios = {scenario.id: scenario for scenario in suite.scenarios}
    for arm in arms:
        for trial in filter(has_source, arm.trials):
            if trial.scenario in scenarios:
                whole = repository.trial(arm.run, trial.scenario, trial.number)
                yield arm.run, scenarios[trial.scenario], whole


def _walk(
    suite: Suite, scenario: Scenario, trial: TrialRecord
) -> Iterator[tuple[TimedStep, Answer, LearnedWorld]]:
    """Each step with the answer that the learned world gives it now, and the world after that."""
    world = suite.backend.open(scenario, suite.recording(scenario))
    for step in trial.transcript.steps:
        if is_shallow(step.arguments) and not (step.refused and (step.source == "live" or step.made_up)):
            yield step, world.answer(step.tool, step.arguments), world
