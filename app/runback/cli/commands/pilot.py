import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from runback.cli import run_options as run
from runback.cli.gates import Gates
from runback.cli.options import DEFAULT_DB, AsJson, Config, Db
from runback.cli.otlp import Otlp
from runback.cli.queue_option import Queue, require_queue, scheduler_for
from runback.cli.terminal import note, print_json, say

_OPEN_TO_A_RESUME = {*run.LIMITS, "resume", "report", "queue", "otlp", "db", "as_json"}


def command(
    context: typer.Context,
    target: Annotated[
        Path | None,
        typer.Argument(metavar="FILE|DIR", help="A pilot file, or a suite.  [default: pilot.toml]"),
    ] = None,
    arm: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[:KEY=VALUE,…]", help="An arm, as in cheap:model=small. The baseline first."
        ),
    ] = None,
    trials: run.Trials = None,
    scenario: run.Scenarios = None,
    base_url: run.BaseUrl = None,
    key_env: run.KeyEnv = None,
    header: run.Headers = None,
    customer: run.Customer = None,
    customer_model: run.CustomerModel = None,
    customer_base_url: run.CustomerBaseUrl = None,
    customer_key_env: run.CustomerKeyEnv = None,
    seed: run.Seed = None,
    gate: Gates = None,
    margin: Annotated[
        float | None, typer.Option(metavar="N", help="The drop in pass^1 that is no worse. By default, 0.05.")
    ] = None,
    report: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Write the report: .html, .md, .json or .xml.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Estimate the cost, and call no model.")] = False,
    concurrency: run.Concurrency = None,
    rate: run.Rate = None,
    retries: run.Retries = None,
    timeout: run.Timeout = None,
    max_cost: run.MaxCost = None,
    resume: Annotated[
        str | None,
        typer.Option(metavar="PILOT", help="Finish a stopped pilot, given by its id or as `last`."),
    ] = None,
    queue: Queue = False,
    otlp: Otlp = None,
    config: Config = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Compare candidates with today's agent on held-out scenarios, interleaved, with every call counted."""
    from functools import partial

    from runback.cli import pilot_file
    from runback.cli.otlp import tracing_trials
    from runback.cli.run_progress import RunDisplay, watch
    from runback.cli.run_report import print_pilot, print_plan
    from runback_proxy.store.store import Store
    from runback_replay.models.settings import Limits
    from runback_replay.pilots.results import PilotResults, load_pilot
    from runback_replay.pilots.running import resume_pilot, run_pilot
    from runback_replay.reports.setup import describe_plan
    from runback_replay.reports.writing import check_report_path, report_json, write_report

    if queue:
        require_queue(db)
    for path in report or ():
        check_report_path(path)
    limits = {name: context.params[name] for name in run.LIMITS}
    plan = None
    # An agent in this process may print.
    only_json = redirect_stdout(sys.stderr if as_json else sys.stdout)
    if resume is not None:
        run.refuse_changes(context, _OPEN_TO_A_RESUME)
    else:
        shared = {name: context.params[name] for name in ("trials", "base_url", "key_env", "seed", "margin")}
        shared |= {"scenarios": scenario, "gates": gate, "headers": run.headers_of(header or ()) or None}
        simulator = {"strategy": customer, "model": customer_model}
        simulator |= {"base_url": customer_base_url, "key_env": customer_key_env}
        asked = pilot_file.gather(target, arm or (), shared, simulator)
        with only_json:
            plan = watch(lambda _: pilot_file.plan(asked, run.limits_of(Limits(), **limits), config))
        if dry_run:
            print_plan(plan, as_json)
            return
        note(describe_plan(plan))

    async def work(display: RunDisplay) -> PilotResults:
        execute = partial(scheduler_for(queue, store, display.note), observer=traced(display))
        if plan:
            return await run_pilot(store, plan, execute)
        stopped = load_pilot(store, resume or "")
        new_limits = run.limits_of(stopped.arms[0].run.settings.limits, **limits)
        return await resume_pilot(store, stopped, new_limits, execute)

    with Store.open(db, create=resume is None) as store:
        with only_json, tracing_trials(otlp) as traced:
            results = watch(work)
        if as_json:
            print_json(report_json(results))
        else:
            print_pilot(results)
        for path in report or ():
            write_report(store, results, path)
    if not as_json:
        written = ", ".join(map(str, report or ()))
        say(f"\nThe report: {written or f'runback report {results.pilot.id} --out report.html'}", style="dim")
    raise typer.Exit(results.exit_code or 3 * (not results.finished))
