"""The options that choose conversations, for every command that works on some of them."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from runback_proxy.errors import RunbackError

if TYPE_CHECKING:
    from runback_proxy.store.store import Store

Outcome = Annotated[
    str | None,
    typer.Option("--outcome", metavar="WORD", help="Only this outcome: success, failure or unknown."),
]
Agent = Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Only this agent.")]
Tag = Annotated[str | None, typer.Option("--tag", metavar="TAG", help="Only those with this tag.")]
Task = Annotated[str | None, typer.Option("--task", metavar="ID", help="Only this task.")]
Since = Annotated[
    str | None,
    typer.Option(
        "--since",
        metavar="TIME",
        help="Only from this time on: 2026-03-01, 2026-03-01T09:30 (UTC), 12h or 7d.",
    ),
]
Until = Annotated[
    str | None,
    typer.Option("--until", metavar="TIME", help="Only up to this time. A date includes that day."),
]
Search = Annotated[
    str | None, typer.Option("--search", metavar="TEXT", help="Only those whose messages hold this text.")
]
Split = Annotated[
    Literal["train", "test"] | None,
    typer.Option(
        "--split", case_sensitive=False, help="Only this side of the split. Candidates learn from train."
    ),
]


def require_conversations(store: "Store") -> None:
    if not store.count():
        raise RunbackError(
            "The store holds no conversations. Record some with `runback serve`, or load some with "
            "`runback import`."
        )
