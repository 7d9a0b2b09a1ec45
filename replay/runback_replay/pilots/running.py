"""Planning, running and resuming a pilot."""

import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.store.runs import PilotStore
from runback_proxy.store.store import Store
from runback_replay.models.settings import Limits
from runback_replay.pilots.gates import Gate
from runback_replay.pilots.record import PREFIX, PilotRecord, add_pilot
from runback_replay.pilots.results import PilotResults, load_pilot
from runback_replay.runs.factories import load_scenarios
from runback_replay.runs.planning import plan_run
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.runner import require_unchanged
from runback_replay.scoring.comparison import DEFAULT_MARGIN, check_margin
from runback_replay.specs.run_settings import AgentSettings, RunSettings
from runback_replay.specs.scenario_set import ScenarioSet
from runback_replay.trials.record import RunRecord

# Runs the trials that stored runs still lack: in this process, or through the queue.
Execute = Callable[[RunRepository, Sequence[RunRecord], ScenarioSet], Awaitable[object]]


@dataclass(frozen=True, slots=True)
class Plan:
    """A pilot that has cost nothing yet, and is not stored."""

    pilot: PilotRecord
    runs: Sequence[RunRecord]
    scenarios: ScenarioSet


async def plan_pilot(
    shared: RunSettings,
    arms: Mapping[str, AgentSettings],
    gates: Sequence[Gate] = (),
    margin: float = DEFAULT_MARGIN,
) -> Plan:
    """Arms differ in their agent and in nothing else, and take the test split whatever `shared` says."""
    if len(arms) < 2:
        raise RunbackError("A pilot needs two arms or more: today's agent first, then each candidate.")
    check_margin(margin)
    scenarios = load_scenarios(shared.source)
    name = f"{PREFIX}{secrets.token_hex(4)}"
    runs = [
        await plan_run(replace(shared, name=arm, agent=agent, split="test"), scenarios, pilot=name)
        for arm, agent in arms.items()
    ]
    ids = tuple(run.id for run in runs)
    pilot = PilotRecord(id=name, created=datetime.now(UTC), runs=ids, margin=margin, gates=tuple(gates))
    return Plan(pilot, runs, scenarios)


async def run_pilot(store: Store, plan: Plan, execute: Execute) -> PilotResults:
    repository = RunRepository(store)
    for run in plan.runs:
        repository.add(run)
    add_pilot(store, plan.pilot)
    try:
        await execute(repository, plan.runs, plan.scenarios)
    except RunbackError:
        # A pilot that could not start leaves nothing behind. Its arms stay or go together.
        arms = load_pilot(store, plan.pilot.id).arms
        if not any(arm.trials or any(spend.cost != 0 for spend in arm.spend.values()) for arm in arms):
            PilotStore(store).delete(plan.pilot.id)
            for run in plan.runs:
                repository.discard_if_empty(run)
        raise
    return load_pilot(store, plan.pilot.id)


async def resume_pilot(store: Store, stopped: PilotResults, limits: Limits, execute: Execute) -> PilotResults:
    """Run the trials that are missing or ended in an error. Only the limits may have changed."""
    runs = [replace(arm.run, settings=replace(arm.run.settings, limits=limits)) for arm in stopped.arms]
    scenarios = load_scenarios(runs[0].settings.source)
    require_unchanged(runs[0], scenarios)
    repository = RunRepository(store)
    await execute(repository, [repository.reopen(run) for run in runs], scenarios)
    return load_pilot(store, stopped.pilot.id)
