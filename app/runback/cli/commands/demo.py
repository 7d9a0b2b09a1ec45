from pathlib import Path
from typing import Annotated

import typer

from runback.cli import run_options as run
from runback_proxy.errors import RunbackError


def command(
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="DIR", help="Where the demo keeps its store and suite.")
    ] = Path(".runback/demo"),
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="A real model's endpoint, in place of the stand-in.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The real model.")] = None,
    key_env: run.KeyEnv = None,
) -> None:
    """Record, mine and replay a small shop's agent. Needs no key and no network."""
    from runback.cli.demo_tour import tour

    if (upstream is None) != (model is None):
        raise RunbackError(
            "A real model needs both --upstream and --model. Without either, a stand-in plays."
        )
    tour(out, run.model_settings(model, upstream, key_env) if model else None)
