"""The help desk's three languages: their phrases, and their ways to write amounts and dates."""

import re
import tomllib
from datetime import date
from decimal import Decimal
from functools import cache
from pathlib import Path

from babel.dates import format_date, get_month_names
from babel.numbers import format_currency, get_currency_precision


class Language:
    def __init__(self, code: str) -> None:
        data = tomllib.loads((Path(__file__).parent / "phrases" / f"{code}.toml").read_text("utf-8"))
        self.code, self.locale, self.currency = code, data["locale"], data["currency"]
        self.customer: dict[str, list[str]] = data["customer"]
        self.requests: dict[str, list[str]] = data["requests"]
        self.agent: dict[str, list[str]] = data["agent"]
        self.statuses: dict[str, list[str]] = data["statuses"]
        self.topics: dict[str, str] = data["topics"]
        self.articles: dict[str, dict] = data["articles"]
        self.months: dict[int, str] = dict(get_month_names("wide", locale=self.locale))
        self.amount_styles: list[str] = data["amounts"]
        self.date_styles: list[str] = data["dates"]
        self._space: str = data["space"]

    def join(self, *sentences: str) -> str:
        return self._space.join(filter(None, sentences)).strip()

    def amount(self, minor_units: int, style: str) -> str:
        return _amount(minor_units, self.currency, style, self.locale)

    def date(self, day: str, style: str) -> str:
        return _date(day, style, self.locale)

    def month_of(self, day: str) -> str:
        return self.months[date.fromisoformat(day).month]


@cache
def _amount(minor_units: int, currency: str, style: str, locale: str) -> str:
    value = Decimal(minor_units).scaleb(-get_currency_precision(currency))
    return format_currency(value, currency, style, locale)


@cache
def _date(day: str, style: str, locale: str) -> str:
    return format_date(date.fromisoformat(day), style, locale)


LANGUAGES = {code: Language(code) for code in ("en", "de", "ja")}


@cache
def _pattern(phrase: str) -> re.Pattern[str]:
    # A gap at either end needs no match, and would make the search quadratic.
    phrase = re.sub(r"^\{(?!value)\w+\}", "", phrase)
    return re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.+?)", re.escape(phrase)))


def find(phrases: list[str], text: str) -> re.Match[str] | None:
    """Where the text has one of the phrases, with anything in their `{gaps}`."""
    return next(filter(None, (_pattern(phrase).search(text) for phrase in phrases if phrase)), None)


def has(text: str, value: str) -> bool:
    """Whether the text has the value, other than as part of a longer number or word."""
    after = r"(?![a-z])" if value[-1].isalpha() else r"(?![.,]?\d)"
    return value in text and re.search(rf"(?<!\d)(?<!\d[.,]){re.escape(value)}{after}", text) is not None
