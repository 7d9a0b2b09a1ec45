"""From a run's settings to its scenarios, agents and customers. A new kind of each is added here."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

from runback_proxy.errors import RunbackError
from runback_replay.agents.real import open_real_agents
from runback_replay.agents.rebuilt import RebuiltAgent
from runback_replay.agents.textual import TextualAgent
from runback_replay.customers.human import HumanCustomer, Person
from runback_replay.customers.prompts import manner_of
from runback_replay.customers.script import ScriptCustomer
from runback_replay.customers.simulated import SimulatedCustomer
from runback_replay.specs.bench_settings import BenchSource
from runback_replay.specs.run_settings import (
    AnyCustomerSettings,
    RealAgentSettings,
    RunSettings,
    SourceSettings,
)
from runback_replay.specs.scenario_set import ScenarioSet
from runback_replay.suites.suite import Suite
from runback_replay.tau.benchmark import Benchmark
from runback_replay.tau.customer import bench_customers
from runback_replay.trials.protocols import AgentFactory, CustomerFactory


def load_scenarios(source: SourceSettings) -> ScenarioSet:
    if isinstance(source, BenchSource):
        return Benchmark(source)
    return Suite(Path(source.folder), source.world, source.checks)


@asynccontextmanager
async def open_agents(run: RunSettings) -> AsyncIterator[AgentFactory]:
    """Open for the whole run, so that its trials can share a server or a process."""
    settings = run.agent
    settings.model.key()
    settings.model.filled_headers()
    if run.judge:
        run.judge.key()
    if isinstance(settings, RealAgentSettings):
        secrets = [name for model in run.models.values() for name in model.secret_variables]
        async with open_real_agents(settings, secrets) as agents:
            yield agents
    elif (strategy := settings.strategy) == "tool-calling":
        yield lambda trial: nullcontext(RebuiltAgent(trial, settings))
    else:
        yield lambda trial: nullcontext(TextualAgent(trial, settings.model, strategy))


def customers(
    settings: AnyCustomerSettings, person: Person | None = None, source: SourceSettings | None = None
) -> CustomerFactory:
    if isinstance(source, BenchSource):
        return bench_customers(settings, source)
    for persona in settings.personas:
        manner_of(persona, None)
    if settings.personas and settings.strategy in ("script", "human"):
        raise RunbackError(
            f"A persona needs a customer that a model plays, and `{settings.strategy}` is not one."
        )
    if settings.strategy == "script":
        return ScriptCustomer
    if settings.strategy == "human":
        if person is None:
            raise RunbackError("A `human` customer needs a person at the terminal: use `runback replay`.")
        return lambda trial: HumanCustomer(trial, person)
    model = settings.model
    if model is None:
        raise RunbackError(f"The `{settings.strategy}` customer needs a model.")
    model.key()
    return lambda trial: SimulatedCustomer(trial, settings, model)
