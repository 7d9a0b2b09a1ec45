from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from runback.cli.options import DEFAULT_DB, AsJson, Db
from runback.cli.selection import Agent, Since, Tag, Until, require_conversations
from runback.cli.terminal import print_json, print_table, say
from runback_proxy.errors import RunbackError
from runback_replay.basics.wording import count
from runback_replay.formats.selection import selection_of

if TYPE_CHECKING:
    from runback_replay.mining.fidelity import Fidelity

_COLUMNS = ("actions", "right", "wrong", "guessed_right", "guessed_wrong", "silent", "first_reads")


def command(
    suite: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="A suite, whose edits to tools.yaml then count.")
    ] = None,
    agent: Agent = None,
    tag: Tag = None,
    since: Since = None,
    until: Until = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Report per tool how often the learned world is right, wrong or silent on held-out conversations."""
    from msgspec.structs import asdict

    from runback_proxy.store.store import Store
    from runback_replay.mining.fidelity import measure_fidelity
    from runback_replay.suites.ledger import Ledger, read_corrections
    from runback_replay.worlds.learned.rules import FILE

    if suite and not (suite / FILE).is_file():
        raise RunbackError(f"{suite} has no {FILE}. `runback mine --out {suite}` writes one.")
    corrections = read_corrections(suite, Ledger(suite)) if suite else {}
    selection = selection_of(agent=agent, tag=tag, since=since, until=until)
    with Store.open(db) as store:
        require_conversations(store)
        fidelity = measure_fidelity(lambda: store.conversations(selection), corrections)
    if as_json:
        totals = {column: fidelity.total(column) for column in _COLUMNS}
        tools = [asdict(tool) | {"actions": tool.actions} for tool in fidelity.tools]
        totals |= {"conversations": fidelity.conversations}
        print_json({**totals, "reading": fidelity.reading, "tools": tools})
    else:
        _print(fidelity)


def _print(fidelity: "Fidelity") -> None:
    headings = [column.replace("_", " ") for column in _COLUMNS]
    rows = [[t.tool, t.kind, *(f"{getattr(t, column):,}" for column in _COLUMNS)] for t in fidelity.tools]
    rows.append(["all", "", *(f"{fidelity.total(column):,}" for column in _COLUMNS)])
    print_table(["tool", "kind", *headings], rows, right=headings)
    say(
        f"\n{count(fidelity.conversations, 'conversation')} were held out. The world met each action knowing "
        "only the other tasks and what came before it, as it does when a trial leaves its recording."
    )
    advised = [tool for tool in fidelity.tools if tool.advice]
    if advised:
        say("\nWhat would help most:", style="bold")
        for tool in advised:
            say(f"  {tool.tool}: {tool.advice}")
        say("\nTo bind a tool: runback replay DIR --bind TOOL=FILE.py:NAME")
    say("\nWhat this means:", style="bold")
    for sentence in fidelity.reading:
        say(f"  {sentence}")
