"""The entry point: gathers the commands, and turns a `RunbackError` into one message and exit code 2."""

import atexit
import gc
import importlib
import io
import os
import pkgutil
import sys
from typing import Annotated

import typer

from runback.cli import commands
from runback_proxy.errors import RunbackError
from runback_replay.basics.wording import printable

# The help lists the commands in the order in which a team meets them.
_ORDER = (
    "demo serve conversations show label ui import export traces prune jobs mine fidelity grade "
    "replay runs score pilot compare report worker bench leaderboard"
)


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
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_root)
    modules = {module.name.rstrip("_"): module.name for module in pkgutil.iter_modules(commands.__path__)}
    for name in sorted(modules, key=_ORDER.split().index):
        app.command(name)(importlib.import_module(f"{commands.__name__}.{modules[name]}").command)
    return app


def main() -> None:
    # By default, a third of a short command's time goes on searching freshly imported modules for garbage.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A terminal that is not UTF-8 must not end a run.
    try:
        try:
            build_app()(prog_name="runback")
        finally:
            sys.stdout.flush()
    except RunbackError as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        # The reader, such as `head`, has what it wants. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
