"""Whether a text tells a value. `23` is not in `$1,234`, in `HAT023` or in `2024-05-23`."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

from runback_replay.basics.values import is_number
from runback_replay.grading.figures import Figure, figures_in, plain_id, without_figures
from runback_replay.grading.shown import statements
from runback_replay.grading.stances import undenied
from runback_replay.grading.words import UNSPACED, fold, language_of, spelled, stems
from runback_replay.specs.answers import Fact

Scalar: TypeAlias = str | int | float

_LETTER = rf"[^\W{UNSPACED}]"
_SPELLED_UP_TO = 100
_ONE_MOMENT = re.compile(r"\b(?:\w+ (?:moment|second|instant)\w*|(?:which|th(?:is|at|e)) one)\b")
# An id this long is often written in groups, as an account number is.
_GROUPED_ID = 10
_GROUP = 8


class Wording:
    """A text, read once, that can be asked for many values."""

    def __init__(self, text: str, context: str = "") -> None:
        """`context` is more of the same conversation, by which to tell a short text's language."""
        self.text, self._context = text, context

    @cached_property
    def figures(self) -> tuple[Figure, ...]:
        return figures_in(self.text)

    @cached_property
    def stems(self) -> set[str]:
        return stems(self.text)

    @cached_property
    def stated(self) -> "Wording":
        return Wording(statements(self.text), self._context)

    @cached_property
    def _undenied(self) -> "Wording":
        return Wording(undenied(self.stated.text), self._context)

    @cached_property
    def folded(self) -> str:
        return fold(self.text)

    @cached_property
    def language(self) -> str:
        return language_of(without_figures(f"{self.text}\n{self._context}"[:2000]))

    @cached_property
    def squeezed(self) -> str:
        """The letters and digits alone."""
        return plain_id(self.text)

    @cached_property
    def _readings(self) -> dict[str, Counter[Hashable]]:
        found: dict[str, Counter[Hashable]] = defaultdict(Counter)
        for figure in self.figures:
            found[figure.kind].update(figure.readings)
            if figure.kind == "date":
                found["day"].update(day[1:] for day in _dates(figure))
        return found

    def tells(self, value: Scalar) -> bool:
        if self.count(value):
            return True
        number = _as_number(value)
        if number is None or not number.is_integer() or not 1 <= number <= _SPELLED_UP_TO:
            return False
        text = Wording(_ONE_MOMENT.sub(" ", self.folded)) if number == 1 else self
        return any(text._count_phrase(words) for words in spelled(int(number), self.language))

    def words(self, words: Iterable[str]) -> list[str]:
        """Those of `words` that the text has, in any form."""
        return [word for word in words if stems(word) <= self.stems]

    def tells_fact(self, fact: Fact) -> bool:
        """Its words count only in a statement: "Which order do you mean?" says nothing about an order."""
        words = self._undenied if _can_be_denied(fact) else self.stated
        return self.tells_value(fact) or len(words.words(fact.words)) >= fact.at_least

    def tells_value(self, fact: Fact) -> bool:
        return any(map((self._undenied if _can_be_denied(fact) else self).tells, fact.any_of))

    def count(self, value: Scalar) -> int:
        """How often. Numbers match by value whatever their sign, and text as whole words."""
        if (number := _as_number(value)) is not None:
            grouped = number.is_integer() and self._has_grouped(f"{number:.0f}")
            return self._count_number(number) or grouped
        text = str(value).strip()
        figure = _as_figure(text)
        return (self.count_figure(figure) if figure else 0) or self._count_phrase(fold(text))

    def shows(self, value: Scalar) -> bool:
        """For a tool's result, where an amount may be in cents with nothing to say so."""
        return bool(self.count(value) or (is_number(value) and self.count(round(value * 100, 6))))

    def count_figure(self, figure: Figure) -> int:
        """By the figure's likeliest reading. A date with no year matches that day of any year."""
        wanted: Any = figure.readings[0]
        if figure.kind == "number":
            return self._count_number(wanted)
        if figure.kind == "date":
            dates = self._readings["date"]
            return dates[wanted] + dates[0, *wanted[1:]] if wanted[0] else self._readings["day"][wanted[1:]]
        return self._readings[figure.kind][wanted] or (figure.kind == "id" and self._has_grouped(wanted))

    def _has_grouped(self, plain: str) -> bool:
        if len(plain) < _GROUPED_ID or plain not in self.squeezed:
            return False
        groups = r"[\s().-]{0,2}".join(plain)
        return re.search(rf"(?<![a-z\d]){groups}(?![a-z\d])", self.folded) is not None

    def _count_number(self, number: float) -> int:
        """A value with more decimals than money has may be rounded."""
        numbers = self._readings["number"]
        places = range(1, 7) if round(number, 2) != round(number, 9) else ()
        rounded = {each for n in places if abs((each := round(number, n)) - number) < 0.02 * number}
        return sum(numbers[each] for each in {number, round(number, 9), *rounded})

    def _count_phrase(self, phrase: str) -> int:
        first, pattern = _phrase_pattern(phrase)
        return len(pattern.findall(self.folded)) if first in self.folded else 0


class _Together(Wording):
    """Has every value that one of its parts has, without reading them again."""

    def __init__(self, parts: Sequence[Wording]) -> None:
        super().__init__("")
        self.parts = parts
        self.folded = "\n".join(part.folded for part in parts)
        self._readings = defaultdict(Counter)
        for kind, readings in (pair for part in parts for pair in part._readings.items()):
            self._readings[kind].update(readings)

    @cached_property
    def squeezed(self) -> str:
        return " ".join(part.squeezed for part in self.parts)


class Wordings:
    """Many texts, in groups of groups, so that finding those with a value does not take asking each."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.each = list(map(Wording, texts))
        self._top = self.each
        while len(self._top) > _GROUP:
            self._top = [_Together(self._top[n : n + _GROUP]) for n in range(0, len(self._top), _GROUP)]

    def having(self, value: Scalar, test: Callable[[Wording, Scalar], int]) -> Iterator[Wording]:
        """In order. `test` is `Wording.count` or `Wording.shows`."""

        def within(texts: Sequence[Wording]) -> Iterator[Wording]:
            for text in (text for text in texts if test(text, value)):
                yield from within(text.parts) if isinstance(text, _Together) else [text]

        return within(self._top)


def was_told(value: Scalar, text: str) -> bool:
    return Wording(text).tells(value)


def _can_be_denied(fact: Fact) -> bool:
    """A status, which "it has not shipped yet" does not tell. "Not started" is told with its "not"."""
    spelled_out = (str(value).replace("_", " ") for value in fact.any_of)
    return bool(fact.rather_than) and all(undenied(words) == fold(words) for words in spelled_out)


def _dates(figure: Figure) -> list[tuple[int, ...]]:
    return [reading for reading in figure.readings if isinstance(reading, tuple)]


def _as_number(value: Scalar) -> float | None:
    if is_number(value):
        return abs(float(value))
    return float(value) if re.fullmatch(r"\s*(0|[1-9]\d{0,14})(\.\d+)?\s*", str(value)) else None


@lru_cache(4096)
def _as_figure(text: str) -> Figure | None:
    """The one date, time, id or sum of money that the text is."""
    for figure in figures_in(text)[:1]:
        rest = f"{text[: figure.start]} {text[figure.end :]}".split()
        if figure.readings and len(rest) <= figure.money:
            return figure
    return None


@lru_cache(4096)
def _phrase_pattern(phrase: str) -> tuple[str, re.Pattern[str]]:
    """`in_transit` is "in transit", and a comma or Markdown's stars between words make no difference."""
    pieces = [piece for piece in re.split(r"[\s_-]+|,\s", phrase) if piece] or [phrase]
    before, after = (re.match(_LETTER, edge) is not None for edge in (pieces[0][:1], pieces[-1][-1:]))
    body = r"[\s_,*-]+".join(map(re.escape, pieces))
    return pieces[0], re.compile(rf"(?<!{_LETTER})" * before + body + rf"(?!{_LETTER})" * after)
