"""The list of `runback`'s commands.

`ui` is here because it joins the command line to the web app, and neither of those imports the other.
"""

from pathlib import Path
from typing import Annotated, Any

import typer

from runback.cli.commands import audit, demo, gaps, results, running, settle, suites, traffic, transfer
from runback.cli.commands.compile import compile_
from runback.cli.commands.shortcuts import shortcuts
from runback.cli.commands.trends import trends
from runback.cli.flags import (
    Command,
    Commands,
    Config,
    Db,
    Redact,
    SuiteFlag,
    with_flags,
)
from runback_replay.api.options import (
    DEFAULT_DB,
    named_suite,
)
from runback_replay.basics.wording import printable


def ui(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="DIR", help="The suite to show, and to save scenarios in.  [default: suite]"),
    ] = None,
    suite: SuiteFlag = None,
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

    suite = named_suite(folder, suite) or Path("suite")
    settings = load_settings(db, suite, host, trace_url, config, redact)
    signing_in = " Sign in with RUNBACK_TOKEN." * bool(settings.access.token)

    def announce(url: str) -> None:
        print(
            printable(f"Runback's web app is at {url}\nScenarios are saved in {suite}.{signing_in}"),
            flush=True,
        )

    serve(settings, host, port, announce)


# The help lists the commands under these topics, in the order in which a team meets them.
_COMMANDS: dict[str, list[Any]] = {
    "Start here": [demo.demo],
    "Record and review": [traffic.serve, traffic.conversations, traffic.show, traffic.label, ui],
    "Build a suite": [suites.jobs, suites.mine, audit.audit, suites.fidelity, suites.grade],
    "Run trials": [running.replay, running.pilot, gaps.gaps, running.bench, running.worker],
    "Save model calls": [compile_, shortcuts],
    "Read results": [
        results.runs,
        results.score,
        results.compare,
        results.report,
        trends,
        settle.settle,
        results.leaderboard,
    ],
    "Move and delete data": [transfer.import_, transfer.export, transfer.traces, transfer.prune],
}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"runback {version('runback')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Record a live agent, replay its jobs against simulated customers, and report pass^k."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=Commands,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_root)
    for topic, functions in _COMMANDS.items():
        for command in functions:
            app.command(command.__name__.rstrip("_"), cls=Command, rich_help_panel=topic)(with_flags(command))
    return app
