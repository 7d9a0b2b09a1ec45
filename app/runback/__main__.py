"""The `runback` command's entry point, which turns every way of ending into a message and an exit code.

Python, Typer and Rich each exit 1 when something goes wrong. Here 1 means that a gate failed, so only a
command's own `typer.Exit` may give it.
"""

import atexit
import gc
import io
import os
import signal
import sys
import traceback
import warnings
from contextlib import suppress
from typing import TextIO

from runback_proxy.errors import InputWarning, RunbackError
from runback_replay.basics.wording import printable

_TRACEBACK = "RUNBACK_TRACEBACK"


def main() -> None:
    # By default, a third of a short command's time goes on searching freshly imported modules for garbage.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A terminal that is not UTF-8 must not end a run.
    _show_input_warnings_plainly()
    code, fault = 0, None
    try:
        code = _run()
    except BaseException as error:
        fault = error
    # A reader that leaves once the command has finished takes nothing from its result.
    if (lost := _flush(sys.stdout)) and not isinstance(lost, BrokenPipeError):
        fault = RunbackError(f"Cannot write to standard output: {str(lost.strerror).lower()}")
    code = code if fault is None else _report(fault)
    _flush(sys.stderr)
    sys.exit(code)


def _flush(stream: TextIO | None) -> OSError | None:
    if stream:
        try:
            stream.flush()
        except OSError as error:
            # Python would try again as it exits, and then give a code of its own.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            return error
    return None


def _run() -> int:
    # Imported here, so that a broken installation is not taken for a failed gate either.
    import typer

    from runback.command_line import build_app

    try:
        build_app()(prog_name="runback")
    except SystemExit as ending:
        if isinstance(ending.__context__, typer.Exit):
            return ending.__context__.exit_code
        if ending.code == 2:  # Typer has said what is wrong with the flags.
            return 2
        raise ending.__context__ or ending from None
    return 0


def _report(error: BaseException) -> int:
    """Says what went wrong, and gives the exit code."""
    if isinstance(error, BrokenPipeError | KeyboardInterrupt):
        # As a shell reports a program that the signal ended. The pipe's reader may just have been `head`.
        return 128 + (signal.SIGPIPE if isinstance(error, BrokenPipeError) else signal.SIGINT)
    with suppress(OSError):
        if os.environ.get(_TRACEBACK):
            traceback.print_exception(error)
        print(printable(f"Error: {_describe(error)}"), file=sys.stderr)
    return 2


def _describe(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, RunbackError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{f'{error.filename}: ' * bool(error.filename)}{error.strerror}."
    cause = ": ".join(filter(None, [type(error).__name__, str(error).partition("\n")[0][:300]]))
    return f"Runback stopped on an unexpected fault ({cause}). To see where, set {_TRACEBACK}=1."


def _show_input_warnings_plainly() -> None:
    usual = warnings.formatwarning

    def format_warning(
        message: Warning | str, category: type[Warning], filename: str, lineno: int, line: str | None = None
    ) -> str:
        if category is InputWarning:
            return printable(f"Warning: {message}") + "\n"
        return usual(message, category, filename, lineno, line)

    warnings.formatwarning = format_warning


if __name__ == "__main__":
    main()
