from pathlib import Path
from typing import Annotated

import typer

from runback.cli.options import DEFAULT_DB, AsJson, Config, Db, Redact
from runback.cli.terminal import print_json, say, warn
from runback_replay.basics.wording import count


def command(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="τ-bench results, chat JSON Lines, or Runback's own export."),
    ],
    redact: Redact = False,
    config: Config = None,
    db: Db = DEFAULT_DB,
    as_json: AsJson = False,
) -> None:
    """Load conversations from files: all of them, or none. Importing twice adds nothing."""
    from dataclasses import asdict

    from runback_replay.formats.importing import import_files, redactor_for

    redactor = redactor_for(db, config, redact)
    imported = import_files(files, db, redactor.conversation if redactor else None)
    if imported.empty:
        warn(f"Left out {count(imported.empty, 'trial')} that ended before the first message.")
    if imported.newer:
        warn(
            f"Left unchanged: {count(imported.newer, 'conversation')} that the files have with more messages "
            "or another outcome. `runback label` changes outcomes."
        )
    if as_json:
        print_json(asdict(imported) | {"redacted": redactor is not None})
        return
    redacted = ", redacted" if redactor and imported.added else ""
    known = f" Skipped {imported.known:,} that the store already has." if imported.known else ""
    say(f"Imported {count(imported.added, 'conversation')}{redacted}.{known}")
