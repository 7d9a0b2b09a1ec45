"""Running the benchmark from Python."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, get_args

from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_replay.basics.usercode import anchored
from runback_replay.bench.report import BenchReport, report_on_run
from runback_replay.bench.results_file import write_results
from runback_replay.models.settings import Limits, ModelSettings
from runback_replay.runs.replay import replay
from runback_replay.runs.repository import RunRepository
from runback_replay.specs.bench_settings import AgentStrategy, BenchSource, PackageName, bench_source
from runback_replay.specs.run_settings import (
    AgentSettings,
    CustomerSettings,
    RealAgentSettings,
    RebuiltAgentSettings,
    RunSettings,
)
from runback_replay.tau.benchmark import Benchmark


def bench(
    model: ModelSettings,
    *,
    domains: Iterable[str] | str = (),
    split: str | None = None,
    task_ids: Iterable[str | int] | str = (),
    limit: int | None = None,
    tasks: str | Path | None = None,
    solo: bool = False,
    package: PackageName | None = None,
    strategy: AgentStrategy = "tool-calling",
    agent: str | None = None,
    customer: Literal["llm", "react", "verify", "reflection"] = "llm",
    customer_model: ModelSettings | None = None,
    judge: ModelSettings | None = None,
    trials: int = 4,
    seed: int | None = None,
    max_steps: int | None = None,
    concurrency: int = 8,
    max_cost: float | None = None,
    out: str | Path | None = None,
    db: str | Path = ".runback/runback.db",
) -> BenchReport:
    """Run τ-bench and store the run, as `runback bench` does. Each argument is the option of that name.

    `agent` names a team's own agent as `FILE.py:NAME`. The customer is played by `model`, without its
    parameters, unless `customer_model` is given.
    """
    if min(trials, concurrency) < 1:
        raise RunbackError("trials and concurrency must be at least 1.")
    if strategy not in get_args(AgentStrategy):
        raise RunbackError(
            f"There is no strategy {strategy!r}. Choose from {', '.join(get_args(AgentStrategy))}."
        )
    source = bench_source(
        domains, split, task_ids, tasks, limit=limit, solo=solo, max_steps=max_steps, package=package
    )
    chosen: AgentSettings = (
        RealAgentSettings(form="python", entry=anchored(agent), model=model)
        if agent
        else RebuiltAgentSettings(model)
    )
    speaker = customer_model or replace(model, parameters={})
    settings = bench_settings(source, chosen, strategy, CustomerSettings(strategy=customer, model=speaker))
    limits = Limits(concurrency=concurrency, max_cost=max_cost)
    settings = replace(settings, judge=judge, trials=trials, seed=seed, limits=limits)
    benchmark = Benchmark(source)
    with Store.open(str(db), create=True) as store:
        work = replay(store, settings, benchmark)
        if _loop_is_running():
            # As in a notebook.
            with ThreadPoolExecutor(1) as thread:
                results = thread.submit(asyncio.run, work).result()
        else:
            results = asyncio.run(work)
        if out is not None:
            write_results(Path(out), RunRepository(store), results, benchmark)
    return report_on_run(benchmark, results)


def bench_settings(
    source: BenchSource, agent: AgentSettings, strategy: AgentStrategy, customer: CustomerSettings
) -> RunSettings:
    if agent.model.model is None:
        raise RunbackError("Name the agent's model with --model.")
    if isinstance(agent, RebuiltAgentSettings):
        agent = replace(agent, strategy=strategy)
    elif strategy != "tool-calling":
        raise RunbackError("--strategy chooses among Runback's agents, and your own agent has its own.")
    if source.solo:
        customer = replace(customer, model=None)
    elif customer.model and customer.model.model is None:
        customer = replace(customer, model=replace(customer.model, model=agent.model.model))
    return RunSettings(source=source, agent=agent, customer=customer)


def _loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
