import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from runback.cli.options import DEFAULT_DB, Config, Db
from runback.cli.selection import (
    Agent,
    Outcome,
    Search,
    Since,
    Split,
    Tag,
    Task,
    Until,
    require_conversations,
)
from runback.cli.terminal import say, warn
from runback_proxy.errors import RunbackError
from runback_replay.basics.wording import count
from runback_replay.formats.selection import selection_of


def command(
    calls: Annotated[
        bool, typer.Option("--calls", help="One line for each call, not each conversation.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE", help="Write here, not to standard output.")
    ] = None,
    outcome: Outcome = None,
    agent: Agent = None,
    tag: Tag = None,
    task: Task = None,
    since: Since = None,
    until: Until = None,
    search: Search = None,
    split: Split = None,
    config: Config = None,
    db: Db = DEFAULT_DB,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Write conversations or calls as JSON Lines, oldest first. `runback import` reads conversations back."""
    from runback_proxy.pricing import read_prices
    from runback_proxy.store.splits import places
    from runback_proxy.store.store import Store
    from runback_replay.formats.chat_lines import call_line, conversation_line

    selection = selection_of(outcome, agent, tag, task, since, until, search)
    noun = "call" if calls else "conversation"
    with Store.open(db, prices=read_prices(config)) as store:
        # Embeddings and undecoded calls belong to no conversation.
        if not calls or next(store.calls(), None) is None:
            require_conversations(store)
        if out and out.resolve() == Path(db).expanduser().resolve():
            raise RunbackError(f"--out {out} is the store itself.")
        side = None
        if split:
            from runback_replay.mining.jobs import side_of_split

            side = side_of_split(store, split)
        placed = places(store)
        lines = (
            (call_line(c) for c in store.calls(selection) if side is None or c.conversation in side)
            if calls
            else (
                conversation_line(c, placed.get(c.id))
                for c in store.conversations(selection)
                if side is None or c.id in side
            )
        )
        written = _write(lines, None if out == Path("-") else out)
    if not written:
        warn(f"No {noun} matches.")
    elif out not in (None, Path("-")) and not as_json:
        say(f"Wrote {count(written, noun)} to {out}.")


def _write(lines: Iterable[str], out: Path | None) -> int:
    from runback_proxy.textfile import write_text

    written = 0

    def counted() -> Iterator[str]:
        nonlocal written
        for line in lines:
            written += 1
            yield f"{line}\n"

    if out:
        write_text(out, counted())
    else:
        sys.stdout.buffer.writelines(map(str.encode, counted()))
    return written
