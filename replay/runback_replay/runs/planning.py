"""From settings to the record of a run that is about to start."""

import secrets
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from importlib.metadata import version

from runback_proxy.errors import RunbackError
from runback_replay.agents.rebuilt import refuse_unsafe_setup
from runback_replay.grading.verdict import Evidence
from runback_replay.runs.estimate import estimate_trial
from runback_replay.runs.record import PlannedScenario, RunRecord
from runback_replay.runs.settings import RebuiltAgentSettings, RunSettings
from runback_replay.scenarios.protocol import ScenarioSet
from runback_replay.scenarios.scenario import Scenario
from runback_replay.worlds.real.errors import WorldError


async def plan_run(settings: RunSettings, scenarios: ScenarioSet, *, pilot: str | None = None) -> RunRecord:
    """Calls no model and stores nothing. A fault in a scenario's set-up shows before money is spent."""
    planned = []
    for scenario in select_scenarios(settings, scenarios):
        setup = scenarios.setup(scenario, settings.agent.prompt)
        model = settings.agent.model.model or setup.model
        if model is None:
            raise RunbackError(
                f"The recording of {scenario.id} does not name its model. Give one with --model."
            )
        if isinstance(settings.agent, RebuiltAgentSettings):
            refuse_unsafe_setup(setup, settings.agent)
        recording = scenarios.recording(scenario)
        planned.append(
            PlannedScenario(
                id=scenario.id,
                cluster=scenario.cluster,
                task=scenario.task,
                job=scenario.job,
                model=model,
                api=setup.api,
                instruction=recording.instruction if recording else scenario.customer.goal,
                trusted=scenario.source.trusted,
                outcome=scenario.source.outcome,
                do_nothing=await passes_doing_nothing(scenario, scenarios),
                estimate=estimate_trial(settings, scenario, setup, recording),
            )
        )
    return RunRecord(
        id=f"run-{secrets.token_hex(4)}",
        created=datetime.now(UTC),
        runback=version("runback"),
        settings=settings,
        provenance=scenarios.provenance,
        scenarios=tuple(planned),
        pilot=pilot,
    )


def select_scenarios(settings: RunSettings, scenarios: ScenarioSet) -> list[Scenario]:
    name = scenarios.provenance.name
    chosen = [s for s in scenarios.scenarios if settings.split in (None, s.split)]
    if not chosen:
        raise RunbackError(
            f"{name} has no scenarios{f' in the {settings.split} split' * bool(settings.split)}."
        )
    for pattern in settings.scenarios:
        if not any(_matches(scenario, pattern) for scenario in chosen):
            raise RunbackError(f"No scenario in {name} has an id, job, task or tag that matches {pattern!r}.")
    return [s for s in chosen if any(_matches(s, pattern) for pattern in settings.scenarios or ("*",))]


async def passes_doing_nothing(scenario: Scenario, scenarios: ScenarioSet) -> bool:
    try:
        async with scenarios.open_world(scenario) as world:
            start = await world.snapshot()
            grade = await scenarios.grade(scenario, Evidence(start, start, (), ()), world)
    except WorldError:
        # The scenario's own trials will meet the fault, and report it.
        return False
    return grade.verdict == "pass"


def _matches(scenario: Scenario, pattern: str) -> bool:
    names = (scenario.id, scenario.job, scenario.task, *scenario.tags)
    return any(name and fnmatchcase(name.lower(), pattern.lower()) for name in names)
