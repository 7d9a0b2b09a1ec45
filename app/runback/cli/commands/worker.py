from pathlib import Path
from typing import Annotated

import typer

from runback.cli.options import DEFAULT_DB, Db
from runback.cli.queue_option import require_queue
from runback.cli.terminal import note
from runback_proxy.errors import RunbackError


def command(
    suite: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="This machine's copy of a suite, if its path differs. Repeatable."),
    ] = None,
    concurrency: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="The most trials of one run or pilot to take at once."),
    ] = None,
    grace: Annotated[
        int, typer.Option(min=0, metavar="SECONDS", help="How long trials may go on after SIGTERM or Ctrl-C.")
    ] = 20,
    db: Db = DEFAULT_DB,
) -> None:
    """Run the trials that `replay --queue` and `pilot --queue` put on a shared PostgreSQL."""
    require_queue(db)
    for folder in suite or ():
        if not folder.is_dir():
            raise RunbackError(f"{folder} is not a suite: there is no such folder.")

    import asyncio

    from runback.cli.run_progress import allow_many_connections
    from runback_proxy.store.store import Store
    from runback_replay.queue.worker import WorkerSettings, work

    allow_many_connections()
    settings = WorkerSettings(tuple(folder.resolve() for folder in suite or ()), concurrency, grace)
    with Store.open(db, create=True) as store:
        asyncio.run(work(store, settings, note))
