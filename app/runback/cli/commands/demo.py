"""The command `demo`. `runback.cli.demo_tour` has its steps."""

from pathlib import Path
from typing import Annotated

import typer

from runback.cli.terminal import say
from runback_proxy.errors import RunbackError
from runback_replay.api.options import (
    KEY_ENV,
)


def demo(
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="DIR", help="Where the demo keeps its store and suite.")
    ] = Path(".runback/demo"),
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="A real model's endpoint, in place of the stand-in.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The real model.")] = None,
    key_env: Annotated[str | None, KEY_ENV] = None,
    serve: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, metavar="PORT", help="Only serve the stand-in, to try other commands on."
        ),
    ] = None,
) -> None:
    """Record, mine and replay a small shop's agent. Needs no key and no network."""
    if serve is not None:
        _serve_stand_in(serve)
        return

    from runback.cli.demo_tour import tour

    if (upstream is None) != (model is None):
        raise RunbackError(
            "A real model needs both --upstream and --model. Without either, a stand-in plays."
        )
    tour(out, {"model": model, "base_url": upstream, "key_env": key_env} if model else None)


def _serve_stand_in(port: int) -> None:
    import signal

    from runback.demo.server import stand_in
    from runback.demo.standin import MODELS

    stops = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)
    with stand_in(port) as url:
        say(f"The tea shop's stand-in is at {url}, as the models {', '.join(MODELS)}.")
        say("It follows a few rules, and is no model. Ctrl-C stops it.")
        signal.sigwait(stops)
