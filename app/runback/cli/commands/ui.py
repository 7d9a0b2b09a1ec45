from pathlib import Path
from typing import Annotated

import typer

from runback.cli.options import DEFAULT_DB, Config, Db, Redact
from runback_replay.basics.wording import printable


def command(
    suite: Annotated[
        Path, typer.Option(metavar="DIR", help="The suite to show, and to save scenarios in.")
    ] = Path("suite"),
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but a loopback address needs RUNBACK_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = 8788,
    trace_url: Annotated[
        str | None,
        typer.Option(
            envvar="RUNBACK_TRACE_URL",
            metavar="URL",
            help="Where your tracing backend shows a trace, with {trace} for its id.",
        ),
    ] = None,
    redact: Redact = False,
    config: Config = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Review traffic, scenarios and failed trials in a browser."""
    from runback.web.server import serve
    from runback.web.site import load_settings

    settings = load_settings(db, suite, host, trace_url, config, redact)
    signing_in = " Sign in with RUNBACK_TOKEN." * bool(settings.access.token)

    def announce(url: str) -> None:
        print(
            printable(f"Runback's web app is at {url}\nScenarios are saved in {suite}.{signing_in}"),
            flush=True,
        )

    serve(settings, host, port, announce)
