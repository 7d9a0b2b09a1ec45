"""Whether a figure that an agent said has grounds: it was shown it, or could work it out from what it was."""

import math
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import cached_property
from typing import Any

from runback_replay.grading.figures import Figure, figures_in
from runback_replay.grading.shown import Cell
from runback_replay.grading.told import Wording

# Counts, positions in a list and short spans of time come from nowhere in particular.
_SMALL = 12
_MOST_OPERANDS = 40
_DAYS_APART = 400
# Where a zone is named, a time may have been moved to another.
_ZONE = re.compile(
    r":\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)\b(?!-)|\b(?:UTC|GMT|[A-Z]{1,2}[SDE]T)\b|(?i:time.?zone)"
)


class Grounds:
    """All that one agent was given: `cells` from its results, and the `words` of its prompt and customer."""

    def __init__(self, cells: Sequence[Cell], words: str, said: Wording) -> None:
        self._cells, self._said = cells, said
        self._asked = Wording(words)
        self._given = Wording("\n".join([words, *(cell.text for cell in cells)]))

    @cached_property
    def unfounded(self) -> list[Figure]:
        figures = self._said.figures
        dates = [each for each in figures if each.kind == "date" and self._is_founded(each)]
        sure = (each for each in figures if each.readings and not each.doubtful)
        return [each for each in sure if not self._is_founded(each) and not any(map(each.overlaps, dates))]

    def gives(self, value: str | int | float) -> bool:
        return self._given.tells(value)

    def _is_founded(self, figure: Figure) -> bool:
        readings: Any = figure.readings
        if figure.kind == "id":
            return readings[0] in self._given.squeezed
        if figure.kind == "time":
            step = 30 if self._names_a_zone else 24 * 60
            return any((m - known) % step == 0 for m in readings for known in self._by_kind["time"])
        if figure.kind == "date":
            return any(self._is_known_day(day) for day in readings)
        # The end of a card's number, or a part of a phone's.
        if len(figure.text) >= 3 and not figure.money and figure.text in self._ids:
            return True
        places = len(re.sub(r"^\d+$|.*\D", "", figure.text))
        return any(self._is_known_number(number, places) for number in readings)

    @cached_property
    def _by_kind(self) -> dict[str, list[Any]]:
        found: dict[str, list[Any]] = defaultdict(list)
        for figure in self._given.figures:
            found[figure.kind] += figure.readings
        return found

    @cached_property
    def _names_a_zone(self) -> bool:
        return _ZONE.search(f"{self._given.text} {self._said.text}") is not None

    @cached_property
    def _ids(self) -> str:
        return " ".join(self._by_kind["id"])

    @cached_property
    def _days(self) -> list[date]:
        return sorted({day for reading in self._by_kind["date"] if (day := _day(*reading))})

    def _is_known_day(self, reading: tuple[int, int, int]) -> bool:
        """A day that was given, or one that lies a given number of days from such a day."""
        if any(
            reading[1:] == known[1:] and reading[0] in (0, known[0] or reading[0])
            for known in self._by_kind["date"]
        ):
            return True
        spans = {1, 7, *(number for number in self._operands if number < _DAYS_APART)}
        days = ((_day(reading[0] or known.year, *reading[1:]), known) for known in self._days)
        return any(day and abs((day - known).days) in spans for day, known in days)

    def _is_known_number(self, number: float, places: int) -> bool:
        if number <= _SMALL and number.is_integer() and not places:
            return True
        if number in self._numbers:
            return True
        near = 10.0**-places
        start, end = (bisect(self._worked_out, each) for each in (number - near, number + near))
        return any(round(known, places) == number for known in self._worked_out[start:end])

    @cached_property
    def _numbers(self) -> set[float]:
        """Those given, also as cents, and the parts of dates."""
        given = self._by_kind["number"]
        parts = (float(part) for day in self._by_kind["date"] for part in day)
        return {*given, *(number / 100 for number in given), *parts}

    @cached_property
    def _operands(self) -> list[float]:
        """What a sum starts from: the given numbers that the agent repeated, and the customer's own."""
        said = (n for n in _numbers_in(self._said.figures) if n in self._numbers or n <= _SMALL)
        asked = reversed(list(_numbers_in(self._asked.figures)))
        return list(dict.fromkeys([*said, *asked]))[:_MOST_OPERANDS]

    @cached_property
    def _worked_out(self) -> list[float]:
        """In order: one step of arithmetic from the operands, or two where the agent said the first."""
        columns: dict[tuple[str, str], list[float]] = defaultdict(list)
        for cell in self._cells:
            columns[cell.tool, cell.key] += list(_numbers_in(figures_in(cell.text)))[:1]
        totals = [n for c in columns.values() if c for n in (math.fsum(c), math.fsum(c) / len(c), len(c))]
        spans = {float((late - early).days) for late in self._days[-20:] for early in self._days[-20:]}
        given = list(dict.fromkeys(self._by_kind["number"]))
        operands = [*self._operands, *(given if len(given) <= _SMALL else ())]
        found = {*given, *totals, *(total / 100 for total in totals), *spans, *_combined(operands)}
        found |= {each * times for each in given for times in self._operands if times <= _SMALL}
        found |= {each * months for each in self._operands for months in (12, 1 / 12)}
        rounded = {round(number, 2) for number in found}
        steps = [n for n in dict.fromkeys(_numbers_in(self._said.figures)) if n in rounded]
        return sorted(filter(math.isfinite, found.union(_combined(steps[:_MOST_OPERANDS]))))


def _numbers_in(figures: Iterable[Figure]) -> Iterator[float]:
    return (r for figure in figures for r in figure.readings[:1] if isinstance(r, float))


def _combined(numbers: Sequence[float]) -> Iterator[float]:
    yield math.fsum(numbers)
    for index, one in enumerate(numbers):
        for other in numbers[index:]:
            yield from (one + other, abs(one - other), one * other, one * other / 100)
            for part, whole in ((one, other), (other, one)):
                yield from (part / whole, 100 * part / whole, 100 * abs(part / whole - 1)) if whole else ()


def _day(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day)
    except ValueError:
        return None
