"""What a run came to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_replay.basics.world import Source
from runback_replay.models.metering import Caller, Spend
from runback_replay.runs.repository import RunRepository, total_spend
from runback_replay.scoring.scores import Results, TrialResult
from runback_replay.specs.audit import Audit
from runback_replay.specs.run_settings import SuiteSource
from runback_replay.trials.record import RunRecord, TrialSummary


@dataclass(frozen=True, slots=True)
class RunResults:
    """`trials` has fewer than the run planned while it is unfinished."""

    run: RunRecord
    trials: Sequence[TrialSummary]

    @property
    def results(self) -> list[TrialResult]:
        planned = {scenario.id: scenario for scenario in self.run.scenarios}
        return [
            TrialResult(
                trial.scenario,
                (scenario := planned[trial.scenario]).cluster,
                trial.grade.verdict,
                task=scenario.task,
                job=scenario.job,
                trial=trial.number,
                trusted=scenario.trusted,
                handed_off=trial.grade.handed_off,
                instruction=scenario.instruction,
                state=trial.end_state,
                by_person=trial.settled.effect if trial.settled else None,
            )
            for trial in self.trials
        ]

    @property
    def for_comparison(self) -> Results:
        run, done = self.run, len(self.trials)
        unfinished = f"Only {done:,} of the {run.planned:,} trials of {run.id} have finished."
        warnings = (unfinished,) if done < run.planned else ()
        suite = run.provenance
        return Results(run.id, self.results, warnings, suite.digest, self.do_nothing, suite.open_rule)

    @property
    def spend(self) -> dict[Caller, Spend]:
        return total_spend(self.run, self.trials)

    @property
    def sources(self) -> Counter[Source]:
        """How many of the world's answers came from each source."""
        return sum((Counter(trial.sources) for trial in self.trials), Counter())

    @property
    def blamed(self) -> Counter[str]:
        """How many attempts the customer spoiled, by the kind of fault."""
        return Counter(kind for trial in self.trials for kind in trial.blamed)

    @property
    def adjusted(self) -> list[str]:
        """What had to change for an endpoint to take the calls."""
        return list(dict.fromkeys(note for trial in self.trials for note in trial.adjusted))

    @property
    def all_errored(self) -> bool:
        return bool(self.trials) and all(trial.grade.verdict == "error" for trial in self.trials)

    @property
    def do_nothing(self) -> float:
        """The score, at every k, of an agent that does nothing."""
        return sum(scenario.do_nothing for scenario in self.run.scenarios) / len(self.run.scenarios)

    @property
    def audit(self) -> Audit | None:
        """None for a benchmark, and for a run of Runback 0.1. A judge of answers may catch what it missed."""
        run = self.run
        found = {scenario.id: scenario.audit for scenario in run.scenarios if scenario.audit}
        if not found or not isinstance(run.settings.source, SuiteSource):
            return None
        return Audit(found, run.provenance.version, is_judged=run.settings.judge_answers)

    @property
    def known_wrong(self) -> list[str]:
        """The scenarios that expect what a failed conversation did, and that nobody has corrected."""
        return [s.id for s in self.run.scenarios if s.is_known_wrong]

    @property
    def traffic_share(self) -> float | None:
        """The share of the recorded conversations that became these scenarios. None for a benchmark."""
        conversations = self.run.provenance.conversations
        return min(1.0, len(self.run.scenarios) / conversations) if conversations else None

    def find_trial(self, scenario: str, number: int | None = None) -> TrialSummary:
        """`scenario` may be the start of an id. Without a number, a trial that did not pass comes first."""
        ids = [planned.id for planned in self.run.scenarios]
        matches = (
            [scenario] if scenario in ids else [i for i in ids if i.lower().startswith(scenario.lower())]
        )
        if len(matches) != 1:
            found = f"{len(matches)} scenarios that start with" if matches else "no scenario"
            raise RunbackError(
                f"{self.run.id} has {found} {scenario!r}. `runback runs {self.run.id}` lists them."
            )
        trials = [t for t in self.trials if t.scenario == matches[0] and number in (None, t.number)]
        if not trials:
            raise RunbackError(
                f"{self.run.id} has no finished trial{f' {number}' * bool(number)} of {matches[0]}."
            )
        return min(trials, key=lambda trial: (trial.grade.verdict == "pass", trial.number))


def load_run(store: Store, ref: str) -> RunResults:
    repository = RunRepository(store)
    stored = repository.find(ref)
    run = replace(stored.run, status=stored.status)
    return RunResults(run, repository.summaries(run))


def load_results(store: Store, ref: str) -> tuple[RunRecord, list[TrialResult]]:
    loaded = load_run(store, ref)
    return loaded.run, loaded.results
