import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Literal

import typer

from runback.cli import agent_options as own
from runback.cli import judge_options as judge
from runback.cli import run_options as run
from runback.cli.gates import Gates
from runback.cli.options import DEFAULT_DB, AsJson, Config, Db
from runback.cli.otlp import Otlp, tracing_trials
from runback.cli.queue_option import Queue, require_queue, scheduler_for
from runback.cli.terminal import print_json
from runback.cli.world_options import Bind, World, WorldModel, world_settings
from runback_proxy.errors import RunbackError

_OPEN_TO_A_RESUME = {
    "folder",
    "resume",
    *run.LIMITS,
    "gate",
    "otlp",
    "queue",
    "db",
    "as_json",
}


def command(
    context: typer.Context,
    folder: Annotated[Path | None, typer.Argument(metavar="DIR", help="The suite.")] = None,
    trials: run.Trials = None,
    scenario: run.Scenarios = None,
    split: Annotated[
        Literal["train", "test"] | None,
        typer.Option(case_sensitive=False, help="Only this side of the split."),
    ] = None,
    model: run.Model = None,
    base_url: run.BaseUrl = None,
    api: run.ModelApi = None,
    key_env: run.KeyEnv = None,
    header: run.Headers = None,
    param: run.Params = None,
    price: run.ModelPrice = None,
    prompt: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A new system prompt. Each scenario keeps its context."),
    ] = None,
    agent_code: own.AgentCode = None,
    agent_command: own.AgentCommand = None,
    agent_url: own.AgentUrl = None,
    served: own.Served = False,
    live: own.Live = None,
    no_gateway_check: own.NoGatewayCheck = False,
    customer: run.Customer = None,
    customer_model: run.CustomerModel = None,
    customer_base_url: run.CustomerBaseUrl = None,
    customer_key_env: run.CustomerKeyEnv = None,
    customer_param: run.CustomerParams = None,
    customer_price: run.CustomerPrice = None,
    persona: run.Personas = None,
    judge_model: judge.JudgeModel = None,
    judge_base_url: judge.JudgeBaseUrl = None,
    judge_key_env: judge.JudgeKeyEnv = None,
    judge_param: judge.JudgeParams = None,
    judge_price: judge.JudgePrice = None,
    world: World = None,
    bind: Bind = None,
    world_model: WorldModel = None,
    config: Config = None,
    seed: run.Seed = None,
    max_steps: run.MaxSteps = None,
    trial_timeout: run.TrialTimeout = None,
    concurrency: run.Concurrency = None,
    rate: run.Rate = None,
    retries: run.Retries = None,
    timeout: run.Timeout = None,
    max_cost: run.MaxCost = None,
    resume: Annotated[
        str | None, typer.Option(metavar="RUN", help="Finish a stopped run, given by its id or as `last`.")
    ] = None,
    queue: Queue = False,
    gate: Gates = None,
    otlp: Otlp = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Run k trials of each scenario in a suite, and report pass^k."""
    from runback.cli.person import TerminalPerson
    from runback.cli.run_progress import watch
    from runback.cli.run_report import print_checks, print_run
    from runback_proxy.store.store import Store
    from runback_replay.models.settings import Limits
    from runback_replay.pilots.gates import parse_gates
    from runback_replay.pilots.results import PilotResults
    from runback_replay.reports.as_json import run_json
    from runback_replay.runs import replay
    from runback_replay.runs.repository import RunRepository
    from runback_replay.specs.run_settings import CustomerSettings, RunSettings, SuiteSource
    from runback_replay.suites.suite import load_suite

    if queue:
        require_queue(db)
    limits = {name: context.params[name] for name in run.LIMITS}
    # An agent in this process may print.
    only_json = redirect_stdout(sys.stderr if as_json else sys.stdout)
    if resume is not None:
        run.refuse_changes(context, _OPEN_TO_A_RESUME)
        with Store.open(db) as store, tracing_trials(otlp) as traced, only_json:
            record = RunRepository(store).find(resume).run
            person = TerminalPerson() if record.settings.customer.strategy == "human" else None
            new_limits = run.limits_of(record.settings.limits, **limits)
            gates = parse_gates(gate or (), trials=record.settings.trials, arms=1)
            source = record.settings.source
            suite = load_suite(folder, source.world) if folder and isinstance(source, SuiteSource) else None
            results = watch(
                lambda display: replay.resume(
                    store,
                    record,
                    suite,
                    new_limits,
                    observer=traced(display),
                    person=person,
                    scheduler=scheduler_for(queue, store, display.note),
                ),
                bar=person is None,
            )
    elif folder is None:
        raise RunbackError("Name the suite to replay, as in `runback replay suite`, or a run to --resume.")
    else:
        agent = run.model_settings(
            model, base_url, key_env, param, price, api=api, headers=header, config=config
        )
        chosen = world_settings(world, bind, world_model, config, beside=agent)
        suite = load_suite(folder, chosen)
        simulator = None
        if customer not in ("script", "human"):
            simulator = run.model_settings(
                customer_model,
                customer_base_url,
                customer_key_env,
                customer_param,
                customer_price,
                beside=agent,
            )
        settings = RunSettings(
            source=SuiteSource(str(folder.resolve()), chosen),
            agent=own.agent_settings(
                agent,
                run.read_prompt(prompt) if prompt else None,
                python=agent_code,
                command=agent_command,
                url=agent_url,
                served=served,
                live=live,
                check=not no_gateway_check,
            ),
            customer=CustomerSettings(
                strategy=customer or "llm", model=simulator, personas=tuple(p.lower() for p in persona or ())
            ),
            judge=judge.judge_settings(
                judge_model, judge_base_url, judge_key_env, judge_param, judge_price, beside=agent
            ),
            scenarios=tuple(scenario or ()),
            split=split,
            trials=trials or (1 if customer == "human" else 4),
            seed=seed,
            max_steps=max_steps,
            trial_timeout=trial_timeout,
            limits=run.limits_of(Limits(), **limits),
        )
        gates = parse_gates(gate or (), trials=settings.trials, arms=1)
        person = TerminalPerson() if customer == "human" else None
        with Store.open(db, create=True) as store, tracing_trials(otlp) as traced, only_json:
            results = watch(
                lambda display: replay.replay(
                    store,
                    settings,
                    suite,
                    observer=traced(display),
                    person=person,
                    scheduler=scheduler_for(queue, store, display.note),
                ),
                bar=person is None,
            )
    gated = PilotResults.of_run(results, gates)
    if as_json:
        print_json(run_json(results) | {"gates": gated.checks})
    else:
        print_run(results)
        print_checks(gated.checks)
    if code := gated.exit_code or 3 * (results.run.status == "capped"):
        raise typer.Exit(code)
