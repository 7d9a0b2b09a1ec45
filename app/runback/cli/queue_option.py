"""`--queue`, for the commands that run trials."""

import re
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from runback_proxy.errors import RunbackError, needs_extra

if TYPE_CHECKING:
    from runback_proxy.store.store import Store
    from runback_replay.runs.scheduler import Scheduler

Queue = Annotated[
    bool, typer.Option("--queue", help="Leave the trials to `runback worker`, and wait. Needs PostgreSQL.")
]


def require_queue(db: str) -> None:
    """Before the store is opened, so that a refusal leaves no new file."""
    if not re.match(r"postgres(ql)?(\+\w+)?://", db, re.IGNORECASE):
        raise RunbackError(
            "Workers share a PostgreSQL database: give --db postgresql://USER@HOST/DATABASE, or set "
            "RUNBACK_DB. On one machine, `replay` and `pilot` need no queue and no worker."
        )
    if not all(map(find_spec, ("psycopg", "procrastinate"))):
        raise needs_extra("The queue", "postgres")


def scheduler_for(queue: bool, store: "Store", note: Callable[[str], None]) -> "Scheduler":
    if queue:
        from runback_replay.queue.dispatch import execute_on_queue

        return partial(execute_on_queue, store, note)
    from runback_replay.runs.scheduler import execute

    return execute
