"""Planning, storing and resuming the runs of a pilot. A single run is a pilot of one arm."""

import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.store.runs import PilotStore, RunStore
from runback_proxy.store.store import Store
from runback_replay.basics.open_rule import OpenRule
from runback_replay.models.settings import Limits
from runback_replay.pilots.gates import Gate
from runback_replay.pilots.record import PREFIX, PilotRecord, add_pilot
from runback_replay.pilots.results import PilotResults, load_pilot_or_run
from runback_replay.runs.endpoints import refuse_shared_deployments
from runback_replay.runs.factories import load_scenarios
from runback_replay.runs.planning import plan_run
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.results import RunResults, load_run
from runback_replay.runs.runner import require_unchanged
from runback_replay.scoring.comparison import DEFAULT_MARGIN, check_margin
from runback_replay.specs.bench_settings import BenchSource
from runback_replay.specs.run_settings import AgentSettings, RunSettings
from runback_replay.specs.scenario_set import ScenarioSet
from runback_replay.trials.record import RunRecord

# Runs the trials that stored runs still lack: in this process, or through the queue.
Execute = Callable[[RunRepository, Sequence[RunRecord], ScenarioSet], Awaitable[object]]


@dataclass(frozen=True, slots=True)
class Plan:
    """Runs that are ready to go. Unless they are `resumed`, they have cost nothing and are not stored.

    A single run's `pilot` is never stored.
    """

    pilot: PilotRecord
    runs: Sequence[RunRecord]
    scenarios: ScenarioSet
    resumed: bool = False


async def plan_single(settings: RunSettings, scenarios: ScenarioSet, gates: Sequence[Gate] = ()) -> Plan:
    run = replace(await plan_run(settings, scenarios), gates=tuple(gates))
    return Plan(PilotResults.of_run(RunResults(run, ())).pilot, [run], scenarios)


async def plan_pilot(
    shared: RunSettings,
    arms: Mapping[str, AgentSettings],
    gates: Sequence[Gate] = (),
    margin: float = DEFAULT_MARGIN,
    scenarios: ScenarioSet | None = None,
    open_rule: OpenRule | None = None,
) -> Plan:
    """Arms differ in their agent and in nothing else, and take the test split whatever `shared` says."""
    check_margin(margin)
    scenarios = scenarios or load_scenarios(shared.source)
    name = f"{PREFIX}{secrets.token_hex(4)}"
    runs: list[RunRecord] = []
    for arm, agent in arms.items():
        settings = replace(shared, name=arm, agent=agent, split="test")
        runs.append(await plan_run(settings, scenarios, pilot=name, like=runs[0] if runs else None))
        _refuse_seen_scenarios(runs[-1])
    refuse_shared_deployments(runs)
    pilot = PilotRecord(
        id=name,
        created=datetime.now(UTC),
        runs=tuple(run.id for run in runs),
        margin=margin,
        gates=tuple(gates),
        open_rule=open_rule or scenarios.provenance.open_rule,
    )
    return Plan(pilot, runs, scenarios)


def _refuse_seen_scenarios(run: RunRecord) -> None:
    stored, seen = run.settings.agent.shortcuts, [s.id for s in run.scenarios if s.seen_by_shortcuts]
    if stored is None or not seen:
        return
    advice = (
        "Compile a new file from one domain's train split, and pilot only that domain, since task ids repeat."
        if isinstance(run.settings.source, BenchSource)
        else "Compile a new file with --split train, from the store that the suite was mined from."
    )
    raise RunbackError(
        f"The arm {run.settings.name} would prove nothing: {stored.name} was learned from {len(seen):,} "
        f"of the {len(run.scenarios):,} test scenarios, such as {seen[0]}, or from their tasks or customers. "
        f"{advice}"
    )


def plan_resume(stopped: PilotResults, limits: Limits, scenarios: ScenarioSet) -> Plan:
    """For the trials that are missing or ended in an error. Only the limits may have changed."""
    runs = [replace(arm.run, settings=replace(arm.run.settings, limits=limits)) for arm in stopped.arms]
    require_unchanged(runs[0], scenarios)
    if runs[0].pilot is None:
        runs[0] = replace(runs[0], gates=stopped.pilot.gates)
    return Plan(stopped.pilot, runs, scenarios, resumed=True)


async def run_pilot(store: Store, plan: Plan, execute: Execute) -> PilotResults:
    repository, runs = RunRepository(store), plan.runs
    if plan.resumed:
        runs = [repository.reopen(run) for run in runs]
    else:
        for run in runs:
            repository.add(run)
        if len(runs) > 1:
            add_pilot(store, plan.pilot)

    def results() -> PilotResults:
        return PilotResults(plan.pilot, [load_run(store, run.id) for run in runs])

    try:
        await execute(repository, runs, plan.scenarios)
    except RunbackError:
        # What could not start leaves nothing behind. A pilot's arms stay or go together.
        begun = (arm.trials or any(spend.cost != 0 for spend in arm.spend.values()) for arm in results().arms)
        if not plan.resumed and not any(begun):
            delete(store, plan.pilot)
        raise
    return results()


def find_deletable(store: Store, ref: str) -> PilotResults:
    """The run or the whole pilot that `ref` names. Raises for a pilot's arm, and for what is under way."""
    found = load_pilot_or_run(store, ref)
    for run in (arm.run for arm in found.arms):
        if run.pilot not in (None, found.pilot.id):
            raise RunbackError(
                f"{run.id} is the arm {run.settings.name} of {run.pilot}, and a pilot's arms go together. "
                f"To delete them all, give --run {run.pilot}."
            )
        if run.status == "running":
            raise RunbackError(
                f"{found.pilot.id} is under way. Stop it first. If it was killed, wait half a minute."
            )
    return found


def delete(store: Store, pilot: PilotRecord) -> None:
    """Deletes a pilot or a single run, with every trial."""
    PilotStore(store).delete(pilot.id)
    for run in pilot.runs:
        RunStore(store).delete(run)
