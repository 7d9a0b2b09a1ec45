from typing import TYPE_CHECKING, Annotated

import typer

from runback.cli.options import DEFAULT_DB, AsJson, Config, Db
from runback.cli.selection import Agent, Outcome, Search, Since, Tag, Task, Until, require_conversations
from runback.cli.terminal import console, print_json, print_table, say
from runback_replay.basics.wording import count, dollars, printable
from runback_replay.formats.selection import selection_of

if TYPE_CHECKING:
    from runback_proxy.store.selection import Summary

_PAGE = 30
_NUMBERS = ("calls", "errors", "actions", "tokens", "cost")
# A narrow terminal gives these up, in this order, to keep room for the customer's words.
_DISPENSABLE = ("tokens", "actions", "task", "agent", "calls", "cost")


def command(
    outcome: Outcome = None,
    agent: Agent = None,
    tag: Tag = None,
    task: Task = None,
    since: Since = None,
    until: Until = None,
    search: Search = None,
    limit: Annotated[
        int | None,
        typer.Option(
            "--limit",
            "-n",
            min=1,
            max=10**9,
            metavar="N",
            help=f"At most this many.  [default: {_PAGE}; all with --json]",
        ),
    ] = None,
    config: Config = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """List conversations, newest first."""
    from runback_proxy.pricing import read_prices
    from runback_proxy.store.store import Store

    selection = selection_of(outcome, agent, tag, task, since, until, search)
    with Store.open(db, prices=read_prices(config)) as store:
        require_conversations(store)
        summaries = store.summaries(selection, limit if as_json else limit or _PAGE)
        total = store.count(selection)
    if as_json:
        print_json(summaries)
    elif not summaries:
        say("No conversation matches.")
    else:
        _print_summaries(summaries)
        shown = f"The newest {len(summaries):,} of " if len(summaries) < total else ""
        say(f"\n{shown}{count(total, 'conversation')}. `runback show ID` prints one.", style="dim")


def _print_summaries(summaries: "list[Summary]") -> None:
    cells = [_cells(summary) for summary in summaries]
    columns = {
        name: [row[name] or ("unknown" if name in ("started", "tokens", "cost") else "") for row in cells]
        for name in cells[0]
        if name in ("tokens", "cost") or any(row[name] for row in cells)
    }

    def room() -> int:
        return (
            console().width - sum(max(map(len, [name, *column])) + 2 for name, column in columns.items()) - 2
        )

    for name in _DISPENSABLE:
        if room() < 24:
            columns.pop(name, None)
    width = min(max(room(), 24), 80)
    columns["opening"] = [_shortened(summary.opening, width) for summary in summaries]
    print_table(list(columns), zip(*columns.values(), strict=True), right=_NUMBERS)


def _cells(summary: "Summary") -> dict[str, str | None]:
    """None where there is nothing to show. Such a column is left out, unless its silence could read as 0."""
    tokens = None
    if summary.input_tokens is not None and summary.output_tokens is not None:
        tokens = f"{summary.input_tokens + summary.output_tokens:,}"
    return {
        "id": summary.id,
        "started": f"{summary.started:%Y-%m-%d %H:%M}" if summary.started else None,
        "outcome": summary.outcome,
        "agent": summary.agent and _shortened(summary.agent, 20),
        "task": summary.task and _shortened(summary.task, 20),
        "calls": f"{summary.calls:,}",
        "errors": f"{summary.errors:,}" if summary.errors else None,
        "actions": f"{summary.actions:,}",
        "tokens": tokens,
        "cost": None if summary.cost is None else dollars(summary.cost),
    }


def _shortened(text: str, width: int) -> str:
    from rich.text import Text

    line = Text(printable(" ".join(text[: width * 10].split())))
    line.truncate(width, overflow="ellipsis")
    return line.plain
