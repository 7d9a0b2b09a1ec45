"""Times that the agent chose, as it must when a customer asks for a reminder "on 2 January"."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache

from babel import Locale, units

from runback_replay.basics.values import is_timestamp
from runback_replay.grading.dictation import words_in
from runback_replay.grading.figures import figures_in, names_a_date
from runback_replay.grading.told import Wording
from runback_replay.grading.words import fold
from runback_replay.mining.arguments.sources import SourcedWrite, shown_by
from runback_replay.worlds.learned.recorded import Recorded

_LANGUAGES = "en de fr es it pt nl sv pl tr ru ja zh ko".split()
_HOURS = "one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
_CLOCK = re.compile(
    rf"(?<![\d:])\d\d?(?::\d\d|(?:\.\d\d)?\s?(?:[ap]\.?m\b|h(?:\d\d)?\b|uhr\b|時|点|시))"
    rf"|\bat (?:\d\d?|{_HOURS})\b(?![-/]\d)|o.clock",
    re.IGNORECASE,
)
_RELATIVE = re.compile(
    r"\b(earliest|latest|slots?|asap|now|tonight|(same|usual) time|as (soon|early|late) as|all.day)\b",
    re.IGNORECASE,
)
# The prompt's own clock says when it is now, and not when anything should be.
_NOW = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d\S*|\d\d:\d\d:\d\d")
_HOUR = re.compile(r"(?<![\w.,/-])\d{1,3}(?![\w/-]|[.,]\d)")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_A_DATE_ALONE = 60
_ENDS_OF_THE_DAY = ("00:00", "23:59")


@cache
def _lengths() -> frozenset[str]:
    spelled = (
        units.format_unit(count, unit, "long", locale=language)
        for language in _LANGUAGES
        for unit in ("duration-hour", "duration-minute")
        for count in (1, 2, 5)
    )
    found = (re.sub(r"\d", " ", text).split()[-1] for text in spelled)
    return frozenset([*found, "hr", "hrs", "min", "mins"])


@cache
def _days() -> frozenset[str]:
    """The words for today, tomorrow and spans of days."""
    spans = (
        units.format_unit(count, f"duration-{unit}", "long", locale=language)
        for language in _LANGUAGES
        for unit in ("day", "week")
        for count in (1, 2, 5)
    )
    near = (
        "today tomorrow yesterday heute morgen aujourd'hui demain hoy mañana oggi domani 今日 明日 今天 明天"
    )
    return frozenset([*(re.sub(r"\d", " ", text).split()[-1] for text in spans), *near.split()])


@cache
def _parts_of_the_day() -> frozenset[str]:
    periods = (Locale(language).day_periods["format"]["wide"] for language in _LANGUAGES)
    return frozenset(
        name.split()[-1] for names in periods for key, name in names.items() if key not in ("am", "pm")
    )


def _has_any(text: str, vocabulary: frozenset[str]) -> bool:
    spaced = f" {' '.join(words_in(text))} "
    # Korean joins a word to the number before it and the particle after it.
    return any(w in text if w[0] > "\u2e80" else _spaced(w) in spaced for w in vocabulary)


@cache
def _spaced(word: str) -> str:
    return f" {' '.join(words_in(word))} "


# Each of these reads one message or action, for `Earlier.each`.
def _time_signs(text: str) -> Iterator[str]:
    signs = {
        "relative": _RELATIVE.search(text),
        "length": _has_any(text, _lengths()),
        "part of the day": _has_any(text, _parts_of_the_day()),
    }
    yield from (name for name, found in signs.items() if found)
    yield from _HOUR.findall(text)


def _clocks(text: str) -> list[str]:
    return [match.casefold().removeprefix("at ") for match in _CLOCK.findall(text)]


def _set_clocks(prompt: str) -> list[str]:
    return _clocks(_NOW.sub(" ", prompt))


def _durations(action: Recorded) -> list[str]:
    return [name for name, _ in shown_by(action) if {"duration", "minutes", "length"} & set(words_in(name))]


def _day_signs(text: str) -> list[bool]:
    return [_has_any(text, _days()) or any(figure.kind == "date" for figure in figures_in(text))]


def _customers_day_signs(text: str) -> list[bool]:
    is_named = any(names_a_date(word.strip(".,;:!?")) for word in fold(text).split())
    return [is_named or bool(_RELATIVE.search(text)), *_day_signs(text)]


def _gives_today(action: Recorded) -> list[bool]:
    return [len(action.content) < _A_DATE_ALONE and bool(_DAY.search(action.content))]


def _call(action: Recorded) -> list[str]:
    return [action.call]


def _wording(action: Recorded) -> list[Wording]:
    return [Wording(action.content)]


def _unsourced(write: SourcedWrite) -> dict[str, bool]:
    """For each argument that is a time, whether nothing in the conversation bears on its time of day."""
    times = {name: value for name, value in write.action.arguments.items() if is_timestamp(value)}
    return {name: _is_unsourced(write, value, min(times.values())) for name, value in times.items()}


def _is_unsourced(write: SourcedWrite, value: str, start: str) -> bool:
    day, clock, hour = value[:10], value[11:16], int(value[11:13])
    results = write.earlier.text
    # An agent that looked at that day was fitting the time to what it saw.
    if clock in _ENDS_OF_THE_DAY or day in results or day in "\n".join(write.earlier.each(_call)):
        return False
    if clock in results or write.prompt.each(_set_clocks):
        return False
    signs = {*write.said.each(_time_signs), *write.proposed.each(_time_signs)}
    if signs & {"relative", "length", *(f"{zero}{n}" for n in (hour, hour % 12 or 12) for zero in ("", "0"))}:
        return False
    is_end = value > start and day == start[:10]
    clocks = {*write.said.each(_clocks), *write.proposed.each(_clocks)}
    # "For 90" may also be a length that a result gave, such as a treatment's.
    if is_end and ("length" in write.prompt.each(_time_signs) or write.earlier.each(_durations)):
        return False
    return len(clocks) <= is_end and (bool(clocks) or "part of the day" not in signs)


def made_up_days(write: SourcedWrite) -> list[str]:
    """The dates that the agent had to make up: nobody spoke of a day, and nothing said which day it was."""
    days = {name: str(value) for name, value in write.action.arguments.items() if _DAY.fullmatch(str(value))}
    if (
        not days
        or any(write.said.each(_customers_day_signs))
        or any(write.proposed.each(_day_signs) + write.prompt.each(_day_signs))
        or any(write.earlier.each(_gives_today))
    ):
        return []
    results = write.earlier.each(_wording)
    return [name for name, day in days.items() if not any(result.count(day) for result in results)]


class Times:
    """Where an argument's time is usually given, one that seems not to be was more likely paraphrased."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str, bool]] = Counter()

    def observe(self, write: SourcedWrite) -> None:
        self._counts.update((write.action.tool, name, free) for name, free in _unsourced(write).items())

    def free(self, write: SourcedWrite) -> list[str]:
        tool = write.action.tool
        return [
            name
            for name, free in _unsourced(write).items()
            if free and 3 * max(self._counts[tool, name, True], 1) >= self._counts[tool, name, False]
        ]
