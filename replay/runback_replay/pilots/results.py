"""What a pilot came to. A single run is a pilot of one arm, so that reports and gates serve both."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from runback_proxy.store.store import Store
from runback_replay.comparison import Comparison, compare
from runback_replay.pilots.costs import Costs, agent_costs
from runback_replay.pilots.differences import Difference, differences
from runback_replay.pilots.gates import Check, Gate, check, exit_code
from runback_replay.pilots.record import PREFIX, PilotRecord, find_pilot
from runback_replay.runs.results import RunResults, load_run
from runback_replay.scores import Results, Score, summarise


@dataclass(frozen=True)
class PilotResults:
    """The first arm is the baseline. Every list here has one entry for each arm, but for `checks`."""

    pilot: PilotRecord
    arms: Sequence[RunResults]

    @classmethod
    def of_run(cls, results: RunResults, gates: Sequence[Gate] = ()) -> "PilotResults":
        run = results.run
        return cls(PilotRecord(id=run.id, created=run.created, runs=(run.id,), gates=tuple(gates)), [results])

    @property
    def names(self) -> list[str]:
        return [arm.run.settings.name or arm.run.id for arm in self.arms]

    @property
    def finished(self) -> bool:
        return all(len(arm.trials) == arm.run.planned for arm in self.arms)

    @cached_property
    def scores(self) -> list[Score | None]:
        return [summarise(arm.results) if arm.trials else None for arm in self.arms]

    @cached_property
    def costs(self) -> list[Costs | None]:
        return [agent_costs(arm) for arm in self.arms]

    @cached_property
    def comparisons(self) -> list[Comparison | None]:
        """Each arm against the baseline: None for the baseline itself, and while no trials are paired."""
        baseline, *candidates = (
            Results(name, arm.results) for name, arm in zip(self.names, self.arms, strict=True)
        )
        begun = {trial.scenario for trial in baseline.trials}
        return [None] + [
            compare(baseline, candidate, self.pilot.margin)
            if any(trial.scenario in begun for trial in candidate.trials)
            else None
            for candidate in candidates
        ]

    @cached_property
    def differences(self) -> list[Difference]:
        return differences([arm.run for arm in self.arms])

    @cached_property
    def checks(self) -> list[Check]:
        """Gates are held against each candidate, or against the only arm."""
        if len(self.arms) == 1:
            return [check(gate, self.arms[0]) for gate in self.pilot.gates]
        return [
            check(gate, arm, self.arms[0], comparison)
            for arm, comparison in zip(self.arms[1:], self.comparisons[1:], strict=True)
            for gate in self.pilot.gates
        ]

    @property
    def exit_code(self) -> int:
        """An arm whose every trial errored has measured nothing, whether or not there is a gate."""
        return exit_code(check.status for check in self.checks) or 3 * any(
            arm.all_errored for arm in self.arms
        )


def load_pilot(store: Store, ref: str) -> PilotResults:
    pilot = find_pilot(store, ref)
    return PilotResults(pilot, [load_run(store, run) for run in pilot.runs])


def load_pilot_or_run(store: Store, ref: str) -> PilotResults:
    """`last` is the newest run, or the pilot of which that is an arm."""
    if ref.strip().lower().startswith(PREFIX):
        return load_pilot(store, ref)
    results = load_run(store, ref)
    if ref.strip().lower() == "last" and results.run.pilot:
        return load_pilot(store, results.run.pilot)
    return PilotResults.of_run(results)
