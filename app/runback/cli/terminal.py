"""Printing. Recorded text is neither markup nor a source of escape sequences."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from runback_replay.basics.wording import printable

if TYPE_CHECKING:
    from rich.console import Console


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    # Without a terminal there is no width to fit, and a cut id is of no use to a script.
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 200
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def say(text: str = "", *, style: str | None = None) -> None:
    console().print(printable(text), style=style, soft_wrap=True)


def note(text: str) -> None:
    """Progress, which stays out of a command's output."""
    console(stderr=True).print(printable(text), soft_wrap=True)


def warn(text: str) -> None:
    console(stderr=True).print(printable(f"Warning: {text}"), style="yellow", soft_wrap=True)


def print_json(value: object) -> None:
    """One line of JSON."""
    from runback_proxy import jsontext

    sys.stdout.flush()
    sys.stdout.buffer.write(jsontext.dumps(value).encode() + b"\n")


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], *, right: Sequence[str] = ()
) -> None:
    """A plain table. `right` names the columns that hold numbers."""
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        table.add_column(column, justify="right" if column in right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    console().print(table)
