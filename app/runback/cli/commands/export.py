import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from runback.cli.options import DEFAULT_DB, Db
from runback.cli.selection import (
    Agent,
    Outcome,
    Search,
    Since,
    Tag,
    Task,
    Until,
    require_conversations,
    selection_of,
)
from runback.cli.terminal import count, say, warn
from runback_proxy.errors import RunbackError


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
    db: Db = DEFAULT_DB,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Write conversations or calls as JSON Lines, oldest first. `runback import` reads conversations back."""
    from runback_proxy.store.store import Store
    from runback_replay.formats.chat_lines import call_line, conversation_line

    selection = selection_of(outcome, agent, tag, task, since, until, search)
    noun = "call" if calls else "conversation"
    with Store.open(db) as store:
        # Embeddings and undecoded calls belong to no conversation.
        if not calls or next(store.calls(), None) is None:
            require_conversations(store)
        if out and out.resolve() == Path(db).expanduser().resolve():
            raise RunbackError(f"--out {out} is the store itself.")
        lines = (
            map(call_line, store.calls(selection))
            if calls
            else map(conversation_line, store.conversations(selection))
        )
        written = _write(lines, None if out == Path("-") else out)
    if not written:
        warn(f"No {noun} matches.")
    elif out not in (None, Path("-")) and not as_json:
        say(f"Wrote {count(written, noun)} to {out}.")


def _write(lines: Iterable[str], out: Path | None) -> int:
    from runback_proxy.textfile import write_text

    if out:
        # Writing replaces the file in one step, which must not happen to a pipe or a device.
        if os.path.exists(out) and not os.path.isfile(out):  # noqa: PTH110, PTH113 (these never raise)
            raise RunbackError(f"--out {out} is not a regular file. Name one, or redirect standard output.")
        lines = list(lines)
        write_text(out, "".join(f"{line}\n" for line in lines))
        return len(lines)
    written = 0
    for line in lines:
        sys.stdout.buffer.write(f"{line}\n".encode())
        written += 1
    return written
