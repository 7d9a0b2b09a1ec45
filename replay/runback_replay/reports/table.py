"""A table of plain text, which HTML and Markdown each draw in their own way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Cell:
    """`note` qualifies the text, as an interval does. `flag` is a warning."""

    text: str
    note: str = ""
    flag: str = ""


Row = Iterable[str | Cell]


@dataclass(frozen=True, slots=True)
class Table:
    """The first cell names its row. The others are figures, unless they are `words`."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    words: bool = False


def table(columns: Sequence[str], rows: Iterable[Row], note: str = "", *, words: bool = False) -> Table:
    """Short rows are filled with empty cells."""
    cells = [[cell if isinstance(cell, Cell) else Cell(cell) for cell in row] for row in rows]
    return Table(columns, [row + [Cell("")] * (len(columns) - len(row)) for row in cells], note, words)
