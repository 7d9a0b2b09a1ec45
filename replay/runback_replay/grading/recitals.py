"""Telling an answer from a recital: an agent that reads out every value of a field has picked none."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property

from runback_replay.grading.shown import Cell
from runback_replay.grading.told import Scalar, Wording, Wordings

# An agent recites when it also tells this many of a field's other values, and this share of them.
_RECITED, _RECITED_SHARE = 2, 0.8
_LONGEST_VALUE = 80


class _Field:
    """The values that the results had in one field."""

    def __init__(self, texts: Sequence[str], said: Wording) -> None:
        self._cells, self._said = Wordings(texts), said
        self.holding = cache(self._holding)
        self.others_told = cache(self._others_told)

    def _holding(self, value: Scalar) -> list[Wording]:
        return list(self._cells.having(value, Wording.count))

    @cached_property
    def _told(self) -> dict[Wording, int]:
        """How often the agent told each value that it told, the rarest first."""
        counts = ((cell, self._said.count(cell.text)) for cell in self._cells.each)
        return dict(sorted((pair for pair in counts if pair[1]), key=lambda pair: pair[1]))

    def _others_told(self, known: frozenset[Scalar]) -> tuple[int, int]:
        """If it told nearly all the values but the known ones: how many, and how often the rarest."""
        right = {cell for value in known for cell in self.holding(value)}
        told = len(self._told) - sum(cell in self._told for cell in right)
        if told < max(_RECITED, _RECITED_SHARE * (len(self._cells.each) - len(right))):
            return 0, 0
        return told, next(count for cell, count in self._told.items() if cell not in right)


class Recitals:
    """The fields that one conversation's results had, and how much of each the agent `said`."""

    def __init__(self, cells: Iterable[Cell], said: Wording) -> None:
        fields: dict[tuple[str, str, bool], list[str]] = defaultdict(list)
        for cell in cells:
            if len(cell.text) <= _LONGEST_VALUE:
                fields[cell.tool, cell.key, False].append(cell.text)
                if cell.text.isdecimal():
                    fields[cell.tool, cell.key, True].append(f"{cell.text} cents")
        self._fields, self._said = [_Field(texts, said) for texts in fields.values()], said

    def beside(self, value: Scalar, known: frozenset[Scalar]) -> int:
        """How many of the same field's other values were told too, if that is nearly all and as often.

        `known` are the values that the agent was right to tell.
        """
        for field in (field for field in self._fields if field.holding(value)):
            told, times = field.others_told(known)
            if told and self._said.count(value) <= times:
                return told
        return 0
