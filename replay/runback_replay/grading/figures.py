"""The numbers, dates, times and ids in a text, however people write them.

A figure can have several readings: `1.234` is a little over one in English, and over a thousand in German.
"""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Literal, TypeAlias

from babel.dates import get_day_names, get_month_names
from babel.numbers import NumberFormatError, list_currencies, parse_decimal

from runback_replay.grading.words import UNSPACED, fold

FigureKind: TypeAlias = Literal["number", "date", "time", "id"]

# Between them, these cover the ways to group digits and to mark decimals.
_NUMBER_LOCALES = ("en", "de", "en_IN")
_MONTH_LOCALES = "en de fr es it pt nl pl sv da nb fi cs tr ru uk el ro hu id ar he hi".split()
_START, _END = r"(?<![A-Za-z\d_])", r"(?![A-Za-z\d_])"
_CLOCK = r"(?P<hour>[012]?\d)(?::(?P<minute>[0-5]\d)(?::\d\d(?:\.\d+)?)?|[.h](?P<past>[0-5]\d))?"
_FIGURE = re.compile(
    rf"""{_START}(?:
    (?P<address>https?://[^\s<>"'\\)\]]{{1,500}}[\w/] | [A-Za-z\d][\w.+-]{{0,63}}@[\w-]+(?:\.[A-Za-z\d-]+)+)
  | (?P<ymd>\d{{4}}[-/.]\d\d?[-/.]\d\d?)(?:T|{_END}(?![-.]\d))
  | (?P<unspaced>(?:\d{{4}}\s?[年년]\s?)?\d\d?\s?[月월]\s?\d\d?)\s?[日일]
  | (?P<dmy>\d\d?(?P<mark>[-/.])\d\d?(?P=mark)(?:\d{{4}}|\d\d)){_END}(?![-.]\d)
  | (?P<spaced>\d{{1,3}}(?:[ \u00a0\u202f'’]\d{{3}}){{1,6}}(?:[.,]\d\d?)?){_END}
  | (?P<token>[A-Za-z\d]+(?:(?:[_-]|(?<=\d)[.,:](?=\d))[A-Za-z\d]+){{0,12}})
)|(?<=\dT)(?P<stamp>\d\d:\d\d)[\d:.]*(?:Z|[+-]\d\d:?\d\d)?""",
    re.VERBOSE,
)
_TIME = re.compile(rf"{_CLOCK}(?:\s?(?P<half>[ap])\.?m\b|\s?(?P<word>uhr|uur|h)\b|{_END})", re.IGNORECASE)
_NUMBER = r"\d+(?:[.,]\d+)*"
_WITH_UNIT = re.compile(rf"([A-Z]{{3}})?({_NUMBER})([A-Z]{{3}}|[KMGT]B|[a-z]{{1,4}}|(?:-[A-Za-z][a-z]+)+)?")
_RANGE = re.compile(rf"((?!0\d){_NUMBER})-((?!0\d){_NUMBER})(?:-?[a-z]+)?")
_MONEY_BEFORE = re.compile(r"(?:[$€£¥₹₩₺]|\b([A-Z]{3}))\s?$")
_MONEY_AFTER = re.compile(
    r"\s?(?:[$€£¥₹₩₺円元]|([A-Z]{3})(?![A-Za-z\d])|(?i:euro|dollar|pound|franc|peso|zł|kr\b))"
)
_CENTS = re.compile(r"\s?(?:¢|(?:cents?|centimes?|c[eé]ntimos?|centavos?|pence)\b)", re.IGNORECASE)
_MONTH, _YEAR = r"(?P<month>[^\W\d_]{3,12})\.?", r"(?:,?\s+(?:del?\s+)?(?P<year>\d{4})(?!\d))?"
_DAY = r"(?<![\w.,:])(?P<day>\d\d?)(?P<ordinal>st|nd|rd|th|er|º|\.(?!\d))?"
_NAMED_DATES = (
    re.compile(rf"{_DAY}[\s-]+(?:(?:of|de)\s+)?{_MONTH}{_YEAR}"),
    re.compile(rf"\b{_MONTH}\s+(?:the\s+)?{_DAY}(?![\w]|[.,:]\d(?!\d{{3}})){_YEAR}"),
)
_UNIT = re.compile(rf"[ *_-]{{0,4}}([{UNSPACED}]|[^\W\d_{UNSPACED}]{{2,30}})")
# One character for one, so that positions stay as they are.
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_SHORT_DATE = re.compile(r"(?<![\w.,/])([0-3]?\d)(?:/([0-3]?\d)(?![\w/]|[.,]\d)|\.([01]?\d)\.(?!\d))")


@dataclass(frozen=True, slots=True)
class Figure:
    """One figure and its place in the text.

    A reading is a float, a date as (year or 0, month, day), minutes since midnight, or an id's letters and
    digits. The likeliest comes first.
    """

    kind: FigureKind
    readings: tuple[Hashable, ...]
    start: int
    end: int
    text: str
    money: bool = False
    # `4.2.` and `4/5` can be dates, but are more often numbers.
    doubtful: bool = False

    def overlaps(self, other: "Figure") -> bool:
        return self.start < other.end and other.start < self.end

    def value(self, reading: Any = None) -> str | int | float:
        """As a suite writes it: by this reading, or else the likeliest."""
        reading = next(iter(self.readings), None) if reading is None else reading
        if isinstance(reading, float):
            return int(reading) if reading.is_integer() else reading
        if self.kind == "date" and reading[0]:
            return "{:04}-{:02}-{:02}".format(*reading)
        return f"{reading // 60:02}:{reading % 60:02}" if self.kind == "time" else self.text


@lru_cache(4096)
def figures_in(text: str) -> tuple[Figure, ...]:
    """In order. Where words make a date, as in `May 3`, its digits are also given as numbers."""
    if not any(map(str.isdigit, text)) and "@" not in text and "://" not in text:
        return ()
    text = text if text.isascii() else text.translate(_FULL_WIDTH)
    found = [figure for match in _FIGURE.finditer(text) for figure in _read(match, text)]
    return tuple(sorted([*found, *_dates_in_words(text)], key=lambda figure: (figure.start, -figure.end)))


def without_figures(text: str) -> str:
    characters = list(text)
    for figure in figures_in(text):
        characters[figure.start : figure.end] = " " * (figure.end - figure.start)
    return "".join(characters)


def names_a_date(word: str) -> bool:
    """Whether a folded word is a month or a day of the week."""
    return word in _months() or word in _weekdays()


@cache
def _weekdays() -> frozenset[str]:
    return frozenset(fold(day) for locale in _MONTH_LOCALES for day in get_day_names(locale=locale).values())


def unit_after(text: str, end: int) -> str:
    """The word that follows a figure, as "days" follows 14. In a script without spaces, one character."""
    found = _UNIT.match(text, end)
    return fold(found[1]) if found else ""


def plain_id(text: str) -> str:
    return re.sub(r"[\W_]+", "", fold(text))


def _read(match: re.Match[str], text: str) -> Iterator[Figure]:
    name = "dmy" if match["dmy"] else str(match.lastgroup)
    written, (start, end) = match[name], match.span(name)
    if name == "address":
        yield Figure("id", (plain_id(written),), start, end, written)
    elif name == "spaced":
        whole = _values(re.sub(r"[^\d.,]", "", written))
        # "2 100 W bulbs" is two numbers.
        parts = written.split(" ") if written.replace(" ", "").isdigit() else []
        yield _number((*whole, *map(float, parts)), start, end, text)
    elif name in ("ymd", "unspaced", "dmy"):
        days = _days(name, [int(part) for part in re.findall(r"\d+", written)], match["mark"])
        yield Figure("date" if days else "id", days or (plain_id(written),), start, end, written)
    elif any(map(str.isdigit, written)):
        yield from _token(start, end, text)


def _token(start: int, end: int, text: str) -> Iterator[Figure]:
    written = text[start:end]
    if times := list(_times(start, end, text)):
        yield from times
        if ":" in written:
            return
    unit = _WITH_UNIT.fullmatch(written)
    codes = (
        [code for code in (unit[1], unit[3]) if code and len(code) == 3 and code.isupper()] if unit else []
    )
    if unit and _currencies().issuperset(codes) and not re.fullmatch(r"0\d{2,}|\d{16,}", unit[2]):
        values = _values(unit[2])
        if values:
            yield _number(values, start + unit.start(2), start + unit.end(2), text)
        else:
            yield from (_number((float(p[0]),), *p.span(), text) for p in _parts(start, end, text))
    elif span := _RANGE.fullmatch(written):
        yield from (
            _number(_values(span[n]), start + span.start(n), start + span.end(n), text) for n in (1, 2)
        )
    elif not times:
        yield Figure("id", (plain_id(written),), start, end, written)


def _parts(start: int, end: int, text: str) -> Iterator[re.Match[str]]:
    """Of a list with no spaces, such as `1,2,3`."""
    return re.compile(r"\d{1,15}(?:\.\d+)?").finditer(text, start, end)


def _times(start: int, end: int, text: str) -> Iterator[Figure]:
    """One time, or the two of `9:00-17:00`."""
    for begin in (start, *(start + dash.end() for dash in re.finditer("-", text[start:end]))):
        clock = _TIME.match(text, begin)
        if not clock or not (clock["minute"] or clock["half"] or clock["word"] or "h" in clock[0]):
            return
        hour, minute = int(clock["hour"]), int(clock["minute"] or clock["past"] or 0)
        hours = [hour % 12 + 12 * (clock["half"].lower() == "p")] if clock["half"] else [hour]
        if not clock["half"] and len(clock["hour"]) == 1 and not clock["word"]:
            hours.append(hour + 12)
        yield Figure("time", tuple(60 * each + minute for each in hours), begin, clock.end(), clock[0])


def _number(values: tuple[float, ...], start: int, end: int, text: str) -> Figure:
    marks = (_MONEY_BEFORE.search(text[max(start - 5, 0) : start]), _MONEY_AFTER.match(text, end))
    money = any(mark and (not mark[1] or mark[1] in _currencies()) for mark in marks)
    if _CENTS.match(text, end):
        values, money = (*(value / 100 for value in values), *values), True
    elif money:
        # No common currency has three decimals.
        values = tuple(sorted(values, key=lambda value: round(value, 2) != value))
    return Figure("number", values, start, end, text[start:end], money)


@lru_cache(16384)
def _values(written: str) -> tuple[float, ...]:
    if len(written) > 40:
        return ()
    if written.isdigit():
        return (float(written),)
    found = []
    for locale in _NUMBER_LOCALES:
        try:
            found.append(float(parse_decimal(written, locale=locale, strict=True)))
        except NumberFormatError:
            continue
    return tuple(dict.fromkeys(found))


def _days(form: str, parts: list[int], mark: str | None = None) -> tuple[tuple[int, int, int], ...]:
    if form == "dmy":
        first, second, year = parts
        year += 2000 * (0 < year < 100)
        days = [(year, second, first)] + [(year, first, second)] * (mark != ".")
    else:
        days = [(parts[0] if len(parts) == 3 else 0, parts[-2], parts[-1])]
    # With the year first, even an impossible date is meant as one.
    return tuple(d for d in dict.fromkeys(days) if form == "ymd" or (1 <= d[1] <= 12 and 1 <= d[2] <= 31))


def _dates_in_words(text: str) -> Iterator[Figure]:
    for pattern in _NAMED_DATES:
        for match in pattern.finditer(text):
            year, day = int(match["year"] or 0), int(match["day"])
            days = tuple((year, month, day) for month in _months().get(fold(match["month"]), ()))
            # With a year or an ordinal's ending, even an impossible day is meant as one.
            if days and (1 <= day <= 31 or year or (match["ordinal"] or "").isalpha()):
                yield Figure("date", days, *match.span(), match[0])
    for match in _SHORT_DATE.finditer(text):
        if days := _days("dmy", [int(match[1]), int(match[2] or match[3]), 0], "/" if match[2] else "."):
            yield Figure("date", days, *match.span(), match[0], doubtful=True)


@cache
def _months() -> dict[str, list[int]]:
    """A name can be another month in another language. "5 out of 10" is not Portuguese for October 5."""
    found: dict[str, dict[int, None]] = {"sept": {9: None}}
    for locale in _MONTH_LOCALES:
        for width, context in (("wide", "format"), ("wide", "stand-alone"), ("abbreviated", "format")):
            for month, name in get_month_names(width, context, locale).items():  # type: ignore[arg-type]
                found.setdefault(fold(name).rstrip("."), {})[month] = None
    return {name: list(months) for name, months in found.items() if name not in ("out", "set", "des")}


@cache
def _currencies() -> frozenset[str]:
    return frozenset(list_currencies())
