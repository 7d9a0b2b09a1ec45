"""What a pilot came to, and exactly what differs between its arms.

A single run is a pilot of one arm, so that reports and gates serve both.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec

from runback_proxy import jsontext
from runback_proxy.store.store import Store
from runback_replay.pilots.gates import Check, Costs, Gate, agent_costs, check, exit_code
from runback_replay.pilots.record import PREFIX, PilotRecord, find_pilot
from runback_replay.runs.results import RunResults, load_run
from runback_replay.scoring.comparison import Comparison, compare
from runback_replay.scoring.scores import Results, Score, summarise
from runback_replay.specs.run_settings import RebuiltAgentSettings
from runback_replay.trials.record import RunRecord

_NAMES = {
    "agent.model.model": "model",
    "agent.model.base_url": "base URL",
    "agent.model.key_env": "key variable",
    "agent.entry": "agent",
    "agent.kind": "kind of agent",
}


class SettingDifference(msgspec.Struct, frozen=True):
    """A setting that differs, with a value for each arm: None where it is as recorded or unset."""

    setting: str
    values: tuple[str | None, ...]


def differences(runs: Sequence[RunRecord]) -> list[SettingDifference]:
    arms = [dict(_settings(run)) for run in runs]
    paths = dict.fromkeys(path for arm in arms for path in arm)
    found = (SettingDifference(_name(path), tuple(arm.get(path) for arm in arms)) for path in paths)
    return [difference for difference in found if len(set(difference.values)) > 1]


def _settings(run: RunRecord) -> Iterator[tuple[str, str]]:
    settings = msgspec.to_builtins(run.settings)
    del settings["name"]
    # Naming the recorded model changes nothing.
    yield "agent.model.model", ", ".join(sorted({s.model for s in run.scenarios if s.model}))
    agent = run.settings.agent
    if agent.shortcuts:
        settings["agent"]["shortcuts"] = str(agent.shortcuts)
    if isinstance(agent, RebuiltAgentSettings):
        yield (
            "agent.model.api",
            ", ".join(sorted({agent.model.for_recording(s.api).api for s in run.scenarios})),
        )
    for key in ("model", "api", "recorded_api"):
        settings["agent"]["model"].pop(key, None)
    yield from _flatten(settings, "")


def _flatten(value: object, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flatten(inner, f"{path}.{key}" if path else key)
    elif value is not None or ".parameters." in path:
        yield path, value if isinstance(value, str) else jsontext.dumps(value)


def _name(path: str) -> str:
    return _NAMES.get(path) or path.removeprefix("agent.").removeprefix("model.")


@dataclass(frozen=True)
class PilotResults:
    """A pilot's arms, with their scores, costs and comparisons, and what the gates made of them.

    The first arm is the baseline. Every list here has one entry for each arm, but for `checks`.
    """

    pilot: PilotRecord
    arms: Sequence[RunResults]

    @classmethod
    def of_run(cls, results: RunResults, gates: Sequence[Gate] = ()) -> "PilotResults":
        """Without `gates`, it has those that the run was given."""
        run = results.run
        held = tuple(gates) or run.gates
        return cls(PilotRecord(id=run.id, created=run.created, runs=(run.id,), gates=held), [results])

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
            compare(baseline, candidate, self.pilot.margin, self.pilot.open_rule)
            if any(trial.scenario in begun for trial in candidate.trials)
            else None
            for candidate in candidates
        ]

    @cached_property
    def differences(self) -> list[SettingDifference]:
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
