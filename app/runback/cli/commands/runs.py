from typing import TYPE_CHECKING, Annotated

import typer

from runback.cli.options import DEFAULT_DB, AsJson, Db
from runback.cli.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from runback_replay.runs.repository import RunProgress


def command(
    run: Annotated[
        str | None, typer.Argument(metavar="RUN", help="A run's id, the start of one, or `last`.")
    ] = None,
    scenario: Annotated[str | None, typer.Argument(metavar="SCENARIO", help="A scenario's id.")] = None,
    trial: Annotated[
        int | None, typer.Argument(metavar="TRIAL", min=1, help="By default, the first that did not pass.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="List the latest N runs.")] = 20,
    full: Annotated[bool, typer.Option("--full", help="Do not shorten prompts and results.")] = False,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """List runs, show one run, or show one trial's transcript."""
    from runback.cli.run_report import print_run, print_trial
    from runback_proxy.store.store import Store
    from runback_replay.reports.as_json import run_json, trial_json
    from runback_replay.runs.repository import RunRepository
    from runback_replay.runs.results import load_run

    with Store.open(db) as store:
        if run is None:
            _list(RunRepository(store).latest(limit), as_json)
            return
        results = load_run(store, run)
        if scenario is None:
            print_json(run_json(results)) if as_json else print_run(results, every_scenario=True)
            return
        chosen = results.find_trial(scenario, trial)
        record = RunRepository(store).trial(results.run, chosen.scenario, chosen.number)
        print_json(trial_json(results.run, record)) if as_json else print_trial(record, full=full)


def _list(runs: "list[RunProgress]", as_json: bool) -> None:
    from runback_replay.reports.setup import describe_cast

    if as_json:
        print_json(
            [
                {
                    "run": entry.run.id,
                    "created": entry.run.created,
                    "suite": entry.run.provenance.name,
                    "status": entry.status,
                    "planned": entry.run.planned,
                    "verdicts": entry.verdicts,
                }
                for entry in runs
            ]
        )
    elif not runs:
        say("There are no runs yet. `runback replay DIR` makes one.")
    else:
        rows = (
            (
                entry.run.id,
                f"{entry.run.created.astimezone():%Y-%m-%d %H:%M}",
                entry.run.provenance.name,
                entry.status,
                f"{entry.done:,}/{entry.run.planned:,}",
                f"{entry.verdicts.get('pass', 0):,}",
                describe_cast(entry.run),
            )
            for entry in runs
        )
        print_table(
            ["run", "started", "suite", "status", "trials", "passed", ""], rows, right=["trials", "passed"]
        )
