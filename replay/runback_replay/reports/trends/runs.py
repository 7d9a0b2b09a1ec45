"""The runs of one suite in order, each with its score and how it stands to an earlier one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from pathlib import PurePath

from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_replay.basics.wording import listed
from runback_replay.pilots.record import PilotRecord, find_pilot
from runback_replay.pilots.results import PilotResults
from runback_replay.reports.notices import stand_in_notice
from runback_replay.reports.setup import models_of
from runback_replay.reports.trends.changes import OF_THE_AGENT, Change, changes, conditions
from runback_replay.reports.trends.suite_outline import SuiteOutline, runs_of
from runback_replay.runs.repository import RunProgress, RunRepository
from runback_replay.runs.results import RunResults, load_run
from runback_replay.scoring.comparison import Comparison, compare
from runback_replay.scoring.scores import Point, Score, summarise
from runback_replay.specs.run_settings import RealAgentSettings
from runback_replay.trials.record import RunRecord

# How many of the suite's runs are searched for one to hold a run against.
_LOOK_BACK = 50


@dataclass(frozen=True, slots=True)
class RunPoint:
    """One run. `score` is None until a trial has finished.

    `changes` and `comparison` are against the run named by `against`. For a pilot's `candidate` that is the
    baseline. Nothing is ever held against a candidate, which may never have shipped.
    """

    run: RunRecord
    score: Score | None
    candidate: bool
    stand_in: bool
    against: str | None
    changes: Sequence[Change]
    comparison: Comparison | None

    @property
    def finished(self) -> bool:
        return self.score is not None and self.score.trials == self.run.planned

    @property
    def agent(self) -> str:
        """The rebuilt agent's models. A team's own agent may choose others than the recorded ones."""
        if self.is_own_agent:
            model = self.run.settings.agent.model.model
            return f"your agent on {model}" if model else "your agent"
        return listed(models_of(self.run)["agent"])

    @property
    def is_own_agent(self) -> bool:
        return isinstance(self.run.settings.agent, RealAgentSettings)

    @property
    def same_test(self) -> bool:
        """Whether its pass^k measures the same thing as that of the run which it is held against."""
        return self.against is not None and all(change.kind in OF_THE_AGENT for change in self.changes)

    def at(self, k: int, job: str | None = None) -> Point | None:
        """None unless every scenario has had k trials, as in `runback score`."""
        if self.score is None:
            return None
        curves = {None: self.score.curve} | {each.job: each.curve for each in self.score.jobs}
        return next((point for point in curves.get(job, ()) if point.k == k), None)


@dataclass(frozen=True, slots=True)
class History:
    """The latest runs of one suite, oldest first. `has_older` says that there are more."""

    suite: str | None
    points: Sequence[RunPoint]
    has_older: bool

    @property
    def highest_k(self) -> int:
        return max((len(point.score.curve) for point in self.points if point.score), default=0)

    @property
    def usual_k(self) -> int:
        """The k that most runs go up to, so that one quick run of a single trial does not empty the chart."""
        own = [len(p.score.curve) for p in self.points if p.score and p.score.curve and not p.candidate]
        return max(own, key=lambda k: (own.count(k), k), default=1)

    @property
    def jobs(self) -> list[str]:
        return sorted({s.job for point in self.points for s in point.run.scenarios if s.job is not None})


def run_history(store: Store, suite: SuiteOutline | None, limit: int) -> History:
    repository = RunRepository(store)
    progress: dict[str, RunProgress] = {}

    def remembered(each: RunProgress) -> RunRecord:
        progress[each.run.id] = each
        return each.run

    runs = list(islice(runs_of(suite, map(remembered, repository.newest_first())), limit + _LOOK_BACK))[::-1]
    pilots = {name: _pilot(store, name, runs) for name in {run.pilot for run in runs} if name}
    # The trials of only a few runs are held at once.
    load = lru_cache(4)(partial(load_run, store))

    def baseline_of(run: RunRecord) -> str | None:
        first = pilots[run.pilot].runs[0] if run.pilot else run.id
        return None if first == run.id else first

    def is_measured(run: RunRecord) -> bool:
        own = progress[run.id]
        return own.done == run.planned > own.verdicts.get("error", 0)

    tests = {run.id: _test(run) for run in runs}
    points = []
    for place, run in list(enumerate(runs))[-limit:]:
        if not (against := baseline_of(run)):
            recent = runs[max(0, place - _LOOK_BACK) : place]
            earlier = [each.id for each in reversed(recent) if is_measured(each) and not baseline_of(each)]
            # Nightly runs and pilots on the test split take turns, and each should follow its own kind.
            against = min(earlier, key=lambda other: _unlikeness(tests[run.id], tests[other]), default=None)
        pilot = pilots[run.pilot] if run.pilot and baseline_of(run) else None
        points.append(_point(repository, load(against) if against else None, load(run.id), pilot))
    name = suite.folder.resolve().name if suite else PurePath(runs[-1].provenance.name).name if runs else None
    return History(name, points, len(runs) > limit)


def _pilot(store: Store, name: str, runs: Sequence[RunRecord]) -> PilotRecord:
    """A pilot is stored just after its arms, and one with a single arm never is."""
    try:
        return find_pilot(store, name)
    except RunbackError:
        arms = [run for run in runs if run.pilot == name]
        return PilotRecord(id=name, created=arms[0].created, runs=tuple(arm.id for arm in arms))


def _test(run: RunRecord) -> tuple[object, ...]:
    """What makes two runs of a kind, the weightiest first."""
    return _is_stand_in(run), conditions(run), run.settings.split, run.settings.scenarios


def _unlikeness(one: tuple[object, ...], other: tuple[object, ...]) -> tuple[bool, int]:
    return one[0] != other[0], sum(a != b for a, b in zip(one, other, strict=True))


def _is_stand_in(run: RunRecord) -> bool:
    return stand_in_notice(PilotResults.of_run(RunResults(run, ()))) is not None


def _point(
    repository: RunRepository, before: RunResults | None, own: RunResults, pilot: PilotRecord | None
) -> RunPoint:
    """`pilot` is given for a candidate."""
    return RunPoint(
        run=own.run,
        score=summarise(own.results) if own.trials else None,
        candidate=pilot is not None,
        stand_in=_is_stand_in(own.run),
        against=before.run.id if before else None,
        changes=changes(repository, before, own) if before else (),
        comparison=_comparison(before, own, pilot) if before else None,
    )


def _comparison(before: RunResults, after: RunResults, pilot: PilotRecord | None) -> Comparison | None:
    """What the pilot's report or `runback compare` says, once both runs are complete."""
    if any(len(each.trials) < each.run.planned or each.all_errored for each in (before, after)):
        return None
    if pilot:
        return PilotResults(pilot, [before, after]).comparisons[1]
    if _is_stand_in(before.run) == _is_stand_in(after.run):
        with suppress(RunbackError):  # They have no scenario in common.
            return compare(before.for_comparison, after.for_comparison)
    return None
