import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from runback.cli import agent_options as own
from runback.cli import judge_options as judging
from runback.cli import run_options as run
from runback.cli.options import DEFAULT_DB, AsJson, Config, Db
from runback.cli.otlp import Otlp, tracing_trials
from runback.cli.terminal import print_json, say, warn
from runback_proxy.errors import RunbackError

if TYPE_CHECKING:
    from runback_replay.bench.regrading import Regrading
    from runback_replay.runs.results import RunResults
    from runback_replay.tau.benchmark import Benchmark

_OPEN_TO_A_RESUME = {"resume", "out", "otlp", "db", "as_json", *run.LIMITS}
_OPEN_TO_A_REGRADE = {
    *("regrade", "domain", "split", "task", "limit", "tasks", "package", "db", "as_json"),
    *("judge_model", "judge_base_url", "judge_key_env", "judge_param", *run.LIMITS[:-1]),
}


def command(
    context: typer.Context,
    domain: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="retail, airline or telecom. By default, all.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as train or test. By default, the standard set.")
    ] = None,
    task: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only these tasks; commas separate several.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only the first N tasks of each domain.")
    ] = None,
    tasks: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Task definitions, or a results file that holds them.")
    ] = None,
    solo: Annotated[bool, typer.Option("--solo", help="Telecom with a ticket, and no customer.")] = False,
    package: Annotated[
        Literal["tau2", "tau_bench"] | None,
        typer.Option(case_sensitive=False, help="Which to use, if both are installed."),
    ] = None,
    trials: run.Trials = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The agent's model.")] = None,
    base_url: run.BaseUrl = None,
    api: run.ModelApi = None,
    key_env: run.KeyEnv = None,
    header: run.Headers = None,
    param: run.Params = None,
    price: run.ModelPrice = None,
    strategy: Annotated[
        Literal["tool-calling", "react", "act"] | None,
        typer.Option(case_sensitive=False, help="How the agent acts. By default, tool-calling."),
    ] = None,
    agent: own.AgentCode = None,
    agent_command: own.AgentCommand = None,
    agent_url: own.AgentUrl = None,
    served: own.Served = False,
    live: own.Live = None,
    no_gateway_check: own.NoGatewayCheck = False,
    customer: Annotated[
        Literal["llm", "react", "verify", "reflection"] | None,
        typer.Option(case_sensitive=False, help="By default llm, which is the benchmark's own."),
    ] = None,
    customer_model: run.CustomerModel = None,
    customer_base_url: run.CustomerBaseUrl = None,
    customer_key_env: run.CustomerKeyEnv = None,
    customer_param: run.CustomerParams = None,
    customer_price: run.CustomerPrice = None,
    judge_model: judging.JudgeModel = None,
    judge_base_url: judging.JudgeBaseUrl = None,
    judge_key_env: judging.JudgeKeyEnv = None,
    judge_param: judging.JudgeParams = None,
    judge_price: judging.JudgePrice = None,
    seed: run.Seed = None,
    max_steps: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="In place of the benchmark's own step limit.")
    ] = None,
    trial_timeout: run.TrialTimeout = None,
    concurrency: run.Concurrency = None,
    rate: run.Rate = None,
    retries: run.Retries = None,
    timeout: run.Timeout = None,
    max_cost: run.MaxCost = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the results in τ²'s format.")
    ] = None,
    resume: Annotated[
        str | None, typer.Option(metavar="RUN", help="Finish a stopped run, or report on a finished one.")
    ] = None,
    regrade: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Carry out a results file again, and grade it.")
    ] = None,
    otlp: Otlp = None,
    config: Config = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Run τ-bench's own tasks in its own environments, and report pass^k."""
    from msgspec.structs import replace

    from runback.cli.run_progress import watch
    from runback_proxy.store.store import Store
    from runback_replay.bench import regrading
    from runback_replay.bench.results_file import write_results
    from runback_replay.bench.running import bench_settings
    from runback_replay.models.settings import Limits
    from runback_replay.runs import replay
    from runback_replay.runs.repository import RunRepository
    from runback_replay.specs.bench_settings import BenchSource, bench_source
    from runback_replay.specs.run_settings import CustomerSettings
    from runback_replay.tau.benchmark import Benchmark

    limits = {name: context.params[name] for name in run.LIMITS}
    judge_options = (judge_model, judge_base_url, judge_key_env, judge_param, judge_price)
    source = bench_source(
        domain or (), split, task or (), tasks, limit=limit, solo=solo, max_steps=max_steps, package=package
    )
    if regrade is not None:
        _refuse_all_but_regrading(context)
        judge = judging.judge_settings(*judge_options, beside=None)
        chosen = run.limits_of(Limits(), **limits)
        _print_regrading(
            watch(lambda _: regrading.regrade(regrade, source, judge, chosen), bar=False), as_json
        )
        return
    if out is not None and out.is_dir():
        raise RunbackError(f"{out} is a folder, and --out takes the name of a file.")

    if resume is not None:
        run.refuse_changes(context, _OPEN_TO_A_RESUME)
        with Store.open(db) as store:
            record = RunRepository(store).find(resume).run
        if not isinstance(record.settings.source, BenchSource):
            raise RunbackError(
                f"{record.id} is the run of a suite: use `runback replay --resume {record.id}`."
            )
        benchmark, new_limits = (
            Benchmark(record.settings.source),
            run.limits_of(record.settings.limits, **limits),
        )
    else:
        benchmark = Benchmark(source)
        thinker = run.model_settings(
            model, base_url, key_env, param, price, api=api, headers=header, config=config
        )
        speaker = run.model_settings(
            customer_model,
            customer_base_url,
            customer_key_env,
            customer_param,
            customer_price,
            beside=thinker,
        )
        tested = own.agent_settings(
            thinker,
            python=agent,
            command=agent_command,
            url=agent_url,
            served=served,
            live=live,
            check=not no_gateway_check,
        )
        simulated = CustomerSettings(strategy=customer or "llm", model=speaker)
        settings = replace(
            bench_settings(source, tested, strategy or "tool-calling", simulated),
            judge=judging.judge_settings(*judge_options, beside=thinker),
            trials=trials or 4,
            seed=seed,
            trial_timeout=trial_timeout,
            limits=run.limits_of(Limits(), **limits),
        )
        if settings.judge is None and benchmark.judged:
            warn(
                f"The reward of {benchmark.judged} of these tasks needs a judge. Without --judge-model, "
                "their trials can fail but not pass."
            )
    with Store.open(db, create=True) as store:
        # A team's own agent may print.
        with redirect_stdout(sys.stderr if as_json else sys.stdout), tracing_trials(otlp) as traced:
            results = watch(
                lambda display: (
                    replay.replay(store, settings, benchmark, observer=traced(display))
                    if resume is None
                    else replay.resume(store, record, benchmark, new_limits, observer=traced(display))
                )
            )
        _print_run(benchmark, results, as_json)
        for path in write_results(out, RunRepository(store), results, benchmark) if out else ():
            if not as_json:
                say(f"Wrote {path}.")
    if results.run.status == "capped" or results.all_errored:
        raise typer.Exit(3)


def _print_run(benchmark: "Benchmark", results: "RunResults", as_json: bool) -> None:
    from runback.cli.bench_report import bench_json, print_bench
    from runback.cli.run_report import print_spend
    from runback_replay.bench.report import report_on_run
    from runback_replay.reports.as_json import run_json

    report, record = report_on_run(benchmark, results), results.run
    if as_json:
        print_json(run_json(results) | bench_json(report))
        return
    print_bench(report)
    errors = [trial.grade.reason for trial in results.trials if trial.grade.verdict == "error"]
    if errors:
        say(f"The first error: {errors[0]}", style="yellow")
    if errors or len(results.trials) < record.planned:
        more = " --max-cost DOLLARS" * (record.status == "capped")
        say(
            f"{len(results.trials) - len(errors):,} of {record.planned:,} trials are done. "
            f"`runback bench --resume {record.id}{more}` runs the rest.",
            style="yellow",
        )
    print_spend(results.spend)
    say()
    say(f"Every task, with reasons and transcripts: runback runs {record.id}", style="dim")


def _print_regrading(regrading: "Regrading", as_json: bool) -> None:
    from runback.cli.bench_report import print_agreement, print_bench, regraded_json

    for warning in regrading.warnings:
        warn(warning)
    if as_json:
        for line in regrading.conversations:
            print_json(regraded_json(line))
    else:
        print_bench(regrading.report)
        print_agreement(regrading.conversations)


def _refuse_all_but_regrading(context: typer.Context) -> None:
    for name, value in context.params.items():
        if name not in _OPEN_TO_A_REGRADE and value is not False and value not in (None, (), []):
            raise RunbackError(
                f"--regrade runs no agent and no customer, so drop --{name.replace('_', '-')}."
            )
