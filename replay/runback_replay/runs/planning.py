"""From settings to the record of a run that is about to start, with what it should cost."""

import secrets
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from importlib.metadata import version

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.messages import Message, Request, ToolResult, Usage
from runback_proxy.shortcuts.engine import ruled_out
from runback_proxy.traffic import Conversation
from runback_replay.agents.rebuilt import refuse_unsafe_setup
from runback_replay.agents.team import check_prompts, setup_for
from runback_replay.audit.auditor import audit_for_run
from runback_replay.customers.prompts import instructions
from runback_replay.models.metering import cost_of
from runback_replay.specs.bench_settings import BenchSource
from runback_replay.specs.digests import digests_of
from runback_replay.specs.run_settings import RebuiltAgentSettings, RunSettings
from runback_replay.specs.scenario import Scenario
from runback_replay.specs.scenario_set import AgentSetup, ScenarioSet
from runback_replay.trials.record import PlannedScenario, RunRecord
from runback_replay.trials.renaming import check_renames, renamed_setup

_CHARACTERS_A_TOKEN = 4
_CALLS_A_TURN = {"verify": 2, "reflection": 2}


async def plan_run(
    settings: RunSettings, scenarios: ScenarioSet, *, pilot: str | None = None, like: RunRecord | None = None
) -> RunRecord:
    """Calls no model and stores nothing. A fault in a scenario's set-up shows before money is spent.

    `like` is another arm of the same pilot, whose audit of the scenarios then serves this one too.
    """
    check_renames(settings.agent.rename, scenarios)
    chosen, planned = select_scenarios(settings, scenarios), []
    check_prompts(settings.agent, scenarios, chosen)
    known = {each.id: each.audit for each in (like.scenarios if like else ()) if each.audit}
    audits = known or await audit_for_run(scenarios, chosen)
    for scenario in chosen:
        setup = setup_for(scenarios, scenario, settings.agent)
        model = settings.agent.model.model or setup.model
        if model is None or not (settings.agent.model.model or all(each.model for each in setup.members)):
            raise RunbackError(
                f"The recording of {scenario.id} does not name its model. Give one with --model."
            )
        if isinstance(settings.agent, RebuiltAgentSettings):
            for member in setup.members:
                refuse_unsafe_setup(member, settings.agent)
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
                do_nothing=audits[scenario.id].passes_silence,
                estimate=estimate_trial(settings, scenario, setup, recording),
                audit=audits[scenario.id],
                seen_by_shortcuts=_is_seen(settings, scenario),
                digests=digests_of(scenario),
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


def shortcuts_mismatch(run: RunRecord, scenarios: ScenarioSet) -> str | None:
    """Why the run's shortcuts can apply nowhere. A team's own agent shows that only as it runs."""
    agent, chosen, cause = run.settings.agent, {scenario.id for scenario in run.scenarios}, None
    if agent.shortcuts is None or not isinstance(agent, RebuiltAgentSettings):
        return None
    for scenario in (each for each in scenarios.scenarios if each.id in chosen):
        for setup in renamed_setup(setup_for(scenarios, scenario, agent), agent.rename).members:
            request = Request(
                setup.api, None, tuple(setup.pattern.system_messages(setup.prompt)), setup.tools
            )
            if (cause := ruled_out(agent.shortcuts.shortcuts, request)) is None:
                return None
    return f"No rule in {agent.shortcuts.name} can apply: {cause}."


def _is_seen(settings: RunSettings, scenario: Scenario) -> bool:
    stored, task = settings.agent.shortcuts, scenario.task
    if stored is None:
        return False
    if task and isinstance(settings.source, BenchSource):
        # A results file gives a task's id without its domain.
        task = task.removeprefix(f"{scenario.job}-")
    learned = stored.shortcuts.learned_from
    return learned.has_seen(conversation=scenario.source.conversation, task=task, group=scenario.group)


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


def _matches(scenario: Scenario, pattern: str) -> bool:
    names = (scenario.id, scenario.job, scenario.task, *scenario.tags)
    return any(name and fnmatchcase(name.lower(), pattern.lower()) for name in names)


def estimate_trial(
    settings: RunSettings, scenario: Scenario, setup: AgentSetup, recording: Conversation | None
) -> float | None:
    """US dollars for the agent and the customer, with no caching or reasoning. None when unknown."""
    if recording is None:
        return None
    agent, customer = settings.agent.model, settings.customer.model
    dialogue = [message for message in recording.messages if message.role != "system"]
    # Of several agents, the one that this recording ended with will have made most of its calls.
    setup = setup.team[setup.handoffs[-1].to] if setup.team and setup.handoffs else setup.members[0]
    preamble = len(setup.prompt) + len(jsontext.dumps(setup.tools))
    usages = _usages(preamble, [(message.role == "assistant", _length(message)) for message in dialogue])
    costs = [cost_of(agent, agent.model or setup.model, usage) for usage in usages]
    if customer is not None:
        preamble = len(instructions(scenario.customer, scenario.customer.manner, ""))
        usages = _usages(preamble, [(message.role == "user", len(message.text)) for message in dialogue])
        usages *= _CALLS_A_TURN.get(settings.customer.strategy, 1)
        costs += [cost_of(customer, customer.model or setup.model, usage) for usage in usages]
    return None if None in costs else sum(filter(None, costs), 0.0)


def _usages(preamble: int, messages: list[tuple[bool, int]]) -> list[Usage]:
    """`messages` says of each whether this side wrote it, and how long it is. A call resends the rest."""
    usages, history = [], preamble
    for own, length in messages:
        if own:
            usages.append(Usage(history // _CHARACTERS_A_TOKEN, length // _CHARACTERS_A_TOKEN))
        history += length
    return usages


def _length(message: Message) -> int:
    results = sum(len(part.content) for part in message.parts if isinstance(part, ToolResult))
    return len(message.text) + results + sum(len(call.name + call.arguments) for call in message.tool_calls)
