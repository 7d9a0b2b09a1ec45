"""`--gate`."""

from typing import Annotated

import typer

Gates = Annotated[
    list[str] | None,
    typer.Option(
        "--gate",
        metavar="GATE",
        help="Exit 1 if it fails, 3 if undecided: pass^4=0.6, cost=0.02, regression, cost-ratio=0.8.",
    ),
]
