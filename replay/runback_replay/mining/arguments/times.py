"""Times that the agent chose, as it must when a customer asks for a reminder "on 2 January"."""

import re
from collections import Counter
from functools import cache

from babel import Locale, units

from runback_replay.basics.values import is_timestamp
from runback_replay.grading.dictation import words_in
from runback_replay.grading.figures import figures_in, names_a_date
from runback_replay.grading.told import Wording
from runback_replay.grading.words import fold
from runback_replay.mining.arguments.sources import SourcedWrite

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
    return any(w in text if w[0] > "\u2e80" else f" {' '.join(words_in(w))} " in spaced for w in vocabulary)


def _unsourced(write: SourcedWrite) -> dict[str, bool]:
    """For each argument that is a time, whether nothing in the conversation bears on its time of day."""
    times = {name: value for name, value in write.action.arguments.items() if is_timestamp(value)}
    return {name: _is_unsourced(write, value, min(times.values())) for name, value in times.items()}


def _is_unsourced(write: SourcedWrite, value: str, start: str) -> bool:
    day, clock, hour = value[:10], value[11:16], int(value[11:13])
    dialogue = f"{write.customer}\n{write.proposed}"
    # An agent that looked at that day was fitting the time to what it saw.
    if clock in _ENDS_OF_THE_DAY or any(day in a.call or day in a.content for a in write.earlier):
        return False
    if clock in write.results or _CLOCK.search(_NOW.sub(" ", write.prompt)) or _RELATIVE.search(dialogue):
        return False
    if re.search(rf"(?<![\w.,/-])0?({hour}|{hour % 12 or 12})(?![\w/-]|[.,]\d)", dialogue):
        return False
    is_end = value > start and day == start[:10]
    clocks = {match.casefold().removeprefix("at ") for match in _CLOCK.findall(dialogue)}
    if len(clocks) > is_end or _has_any(f"{dialogue} {write.prompt if is_end else ''}", _lengths()):
        return False
    # "For 90" may also be a length that a result gave, such as a treatment's.
    lasts = any({"duration", "minutes", "length"} & set(words_in(name)) for name, _ in write.shown)
    return not (is_end and lasts) and (bool(clocks) or not _has_any(dialogue, _parts_of_the_day()))


def made_up_days(write: SourcedWrite) -> list[str]:
    """The dates that the agent had to make up: nobody spoke of a day, and nothing said which day it was."""
    days = [name for name, value in write.action.arguments.items() if _DAY.fullmatch(str(value))]
    words = f"{write.customer}\n{write.proposed}\n{write.prompt}"
    if not days or _has_any(words, _days()) or _RELATIVE.search(write.customer):
        return []
    is_dated = any(figure.kind == "date" for figure in figures_in(words))
    is_named = any(names_a_date(word.strip(".,;:!?")) for word in fold(write.customer).split())
    knows_today = any(_DAY.search(a.content) and len(a.content) < _A_DATE_ALONE for a in write.earlier)
    if is_dated or is_named or knows_today:
        return []
    return [name for name in days if not Wording(write.results).count(str(write.action.arguments[name]))]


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
