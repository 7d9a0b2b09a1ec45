from pathlib import Path
from typing import Annotated

import typer

from runback.cli.options import DEFAULT_DB, AsJson, Config, Db
from runback.cli.selection import Agent, Outcome, Since, Tag, Until, require_conversations
from runback.cli.terminal import print_json, print_table, say
from runback_proxy.errors import RunbackError
from runback_replay.basics.wording import count, dollars, percent
from runback_replay.formats.selection import selection_of


def command(
    suite: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Take which tools write from this suite's tools file.")
    ] = None,
    outcome: Outcome = None,
    agent: Agent = None,
    tag: Tag = None,
    since: Since = None,
    until: Until = None,
    config: Config = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Group conversations by what was done, with each job's share of traffic, calls and cost."""
    from runback_proxy.pricing import read_prices
    from runback_proxy.store.store import Store
    from runback_replay.mining.jobs import list_jobs

    with Store.open(db, prices=read_prices(config)) as store:
        require_conversations(store)
        jobs = list_jobs(store, selection_of(outcome, agent, tag, None, since, until), suite)
    if not jobs:
        raise RunbackError("No conversation matches.")
    if as_json:
        print_json(jobs)
        return
    columns = [
        "Job",
        "Conversations",
        "Share",
        "Calls",
        "of calls",
        "Cost",
        "of cost",
        "Success",
        "Train",
        "Test",
    ]
    rows = []
    for job in jobs:
        labelled = job.conversations - job.outcomes.get("unknown", 0)
        rows.append(
            [
                job.name,
                f"{job.conversations:,}",
                percent(job.share),
                f"{job.calls:,}",
                "" if job.calls_share is None else percent(job.calls_share),
                dollars(job.cost),
                "" if job.cost_share is None else percent(job.cost_share),
                f"{job.outcomes.get('success', 0)} of {labelled}" if labelled else "unlabelled",
                job.train,
                job.test,
            ]
        )
    print_table(columns, rows, right=columns[1:])
    unpriced = sum(job.unpriced for job in jobs)
    if unpriced and any(job.cost is not None for job in jobs):
        say(f"\nThe costs leave out {count(unpriced, 'conversation')} whose price is unknown.")
    if unpriced:
        say("\nA model's price can be given under [prices] in runback.toml.", style="dim")
