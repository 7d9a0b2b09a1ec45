"""The command `trends`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from runback.cli.flags import AsJson, Db, SuiteFlag
from runback.cli.terminal import note, print_json, print_table, say
from runback_proxy.errors import RunbackError
from runback_replay.api.options import DEFAULT_DB, named_suite
from runback_replay.basics.wording import count, listed

if TYPE_CHECKING:
    from collections.abc import Sequence

    from runback_replay.reports.notices import Notice
    from runback_replay.reports.tables import Table
    from runback_replay.reports.trends.view import RunTrend, TrafficTrend

# Reading more conversations than this takes long enough to say so.
_MANY = 2000


def trends(
    folder: Annotated[Path | None, typer.Argument(metavar="DIR", help="The suite.  [default: suite]")] = None,
    suite: SuiteFlag = None,
    job: Annotated[str | None, typer.Option(metavar="NAME", help="Show one job. JSON has them all.")] = None,
    k: Annotated[
        int | None,
        typer.Option("--k", "-k", min=1, metavar="K", help="Show pass^K. By default, as most runs have."),
    ] = None,
    limit: Annotated[
        int, typer.Option(min=1, max=10_000, metavar="N", help="Show the latest N runs and N weeks.")
    ] = 26,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Show pass^k across a suite's runs, live traffic by week, and the jobs that the suite lacks."""
    from runback_proxy.store.store import Store
    from runback_replay.reports.trends.as_json import trends_json
    from runback_replay.reports.trends.runs import run_history
    from runback_replay.reports.trends.suite_outline import SuiteOutline
    from runback_replay.reports.trends.traffic import live_traffic
    from runback_replay.reports.trends.view import RunTrend, TrafficTrend
    from runback_replay.suites import layout
    from runback_replay.suites.suite import Suite

    if as_json and (job or k):
        raise RunbackError("--json has every job and every k. Leave out --job and --k.")
    folder = named_suite(folder, suite) or (Path("suite") if Path("suite", layout.SUITE).is_file() else None)
    outline = SuiteOutline.of(Suite(folder, None, check_names=False)) if folder else None
    with Store.open(db) as store:
        history = run_history(store, outline, limit)
        RunTrend.of(history, k, None)  # A wrong k is refused before the long part.
        if (conversations := store.count()) > _MANY:
            note(f"Reading {count(conversations, 'conversation')} to find their jobs…")
        traffic = live_traffic(store, outline.tools if outline else None)
    job = _job_named(job, [*traffic.overall.jobs, *history.jobs]) if job else None
    runs, live = RunTrend.of(history, k, job), TrafficTrend(traffic, outline, limit, job)
    if as_json:
        print_json(trends_json(runs, live))
        return
    _print_runs(runs)
    _print_traffic(live)
    if history.has_older or live.has_older:
        say(f"\nThere is more than the latest {limit:,} runs and weeks: raise --limit.", style="dim")


def _job_named(name: str, jobs: list[str]) -> str:
    if found := [job for job in jobs if job.casefold() == name.strip().casefold()]:
        return name if name in found else found[0]
    known = f" There is {listed(list(dict.fromkeys(jobs)))}." * bool(jobs)
    raise RunbackError(f"No run or conversation has the job {name!r}.{known}")


def _print_runs(runs: "RunTrend") -> None:
    say(runs.title, style="bold")
    if not runs.history.points:
        say("There are none yet. `runback replay DIR` makes one.")
        return
    _print(runs.runs)
    _print(runs.jobs)
    _print_notices(runs.notices)


def _print_traffic(live: "TrafficTrend") -> None:
    say("\nLive traffic" + f": {live.job}" * bool(live.job), style="bold")
    if live.traffic.overall.of(live.job) is None:
        say("There is no finished conversation.")
    else:
        _print(live.weeks)
        _print(live.jobs)
    _print_notices(live.notices)
    if live.traffic.overall.total and live.job is None:
        say(f"\n{live.coverage}", style="bold")
        _print(live.uncovered)


def _print(view: "Table") -> None:
    """A note goes under its figure, since these tables are too wide to have it beside."""
    if view.rows:
        say()
        rows = (
            ["\n".join(filter(None, [f"{cell.flag.upper()} {cell.text}".strip(), cell.note])) for cell in row]
            for row in view.rows
        )
        print_table(view.columns, rows)
        if view.note:
            say(view.note, style="dim")


def _print_notices(notices: "Sequence[Notice]") -> None:
    for place, notice in enumerate(notices):
        say("\n" * (not place) + f"- {notice}", style="yellow" if notice.weight else None)
