"""`--gate`, and printing what the gates said."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from runback.cli.terminal import say

if TYPE_CHECKING:
    from runback_replay.pilots.gates import Check

Gates = Annotated[
    list[str] | None,
    typer.Option(
        "--gate",
        metavar="GATE",
        help="Exit 1 if it fails, 3 if undecided: pass^4=0.6, cost=0.02, regression, cost-ratio=0.8.",
    ),
]
_COLOURS = {"passed": "green", "failed": "red", "undecided": "yellow"}


def print_checks(checks: Sequence["Check"]) -> None:
    if checks:
        say()
    several = len({check.arm for check in checks}) > 1
    for check in checks:
        title = f"Gate {check.gate}{f' for {check.arm}' * several}"
        say(f"{title}: {check.status}. {check.reason}", style=_COLOURS[check.status])
