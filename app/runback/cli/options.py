"""Options that several commands share, so that they are spelled and explained one way."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_DB = ".runback/runback.db"

Db = Annotated[
    str,
    typer.Option(
        "--db", envvar="RUNBACK_DB", metavar="PATH|URL", help="The store: a SQLite file or a PostgreSQL URL."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
Config = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The project's settings.  [default: runback.toml]"),
]
Redact = Annotated[
    bool, typer.Option("--redact", help="Write pseudonyms for emails, phone numbers and card numbers.")
]
