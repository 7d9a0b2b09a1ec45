"""Values are matched as people write them."""

import pytest
from babel.dates import format_date
from babel.numbers import format_currency
from hypothesis import given, settings
from hypothesis import strategies as st

from runback_replay.grading.figures import figures_in
from runback_replay.grading.told import was_told

LOCALES = ["en_US", "en_GB", "en_IN", "de_DE", "de_CH", "fr_FR", "es_ES", "it_IT", "pt_BR", "nl_NL", "pl_PL"]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1234.5, "Sie betrug 1.234,50 €."),
        (1234.5, "It was $1,234.50."),
        (1234.5, "Cela fait 1 234,50 €"),
        (42.5, "USD42.50"),
        (42.5, "42.50USD"),
        (42.5, "**-$42.50**"),
        (42.5, "That is 4250 cents."),
        ("4250 cents", "That is $42.50."),
        ("1.234,50 €", "It was $1,234.50."),
        (4200, "残高は４，２００円です"),
        (22.333333, "about 22.3 seconds"),
        (4.5, "rated 4.5/5"),
        (180, "$100-$180"),
        (5, "3-5 days"),
        (30, "a 30-day trial"),
        (25, "25GB"),
        ("4", "You have 4 bags"),
        (3, "You have three bags"),
        (3, "Sie haben drei Koffer"),
        ("2026-09-05", "It comes on Sept 5."),
        ("2026-09-05", "the 5th of September, 2026"),
        ("2026-09-05", "am 5. September"),
        ("2026-09-05", "am 05.09.2026"),
        ("2026-09-05", "on 9/5/2026"),
        ("2026-09-05", "el 5 de septiembre de 2026"),
        ("2026-09-05", "9月5日に届きます"),
        ("2026-09-05", "2026-09-05T10:00:00Z"),
        ("14:30", "at 2:30 PM"),
        ("14:30", "um 14.30 Uhr"),
        ("14:30", "à 14h30"),
        ("17:00", "open 9:00-17:00"),
        ("09:00", "from 9am"),
        ("ORD-7203", "order #ord7203"),
        ("DE89370400440532013000", "IBAN DE89 3704 0044 0532 0130 00"),
        ("in_transit", "It is **in transit**."),
        ("Breizh Café", "BREIZH CAFE"),
        ("ana@example.com", "Write to Ana@Example.com."),
        ("gold", "You are a GOLD member"),
        ("発送済み", "ご注文は発送済みです"),
    ],
)
def test_a_value_is_told(value, text):
    assert was_told(value, text)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (23, "It is $1,234, on HAT023, 2024-05-23 at 23:10, seat 23A, A-23, or 23.5"),
        (234, "It is $1,234"),
        (4250, "That is $42.50."),
        (42.5, "That is $4,250."),
        (42.49, "about $42.5"),
        (22.333333, "about 22"),
        (1, "One moment"),
        (11, "I tried once"),
        ("50%", "within 50 days"),
        ("gold", "Dear Marigold"),
        ("#W12", "Order #W123"),
        ("2024-05-03", "It left on May 3, 2023, and May 30"),
        ("2026-09-05", "am 09.05.2026"),
        ("2026-10-05", "rated 5 out of 10"),
        ("14:30", "at 2:30 AM"),
        ("DE89370400440532013000", "DE89 3704 0044 0532 0130 001"),
    ],
)
def test_a_value_is_not_told(value, text):
    assert not was_told(value, text)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.integers(1, 10**9), st.sampled_from(LOCALES), st.sampled_from(["EUR", "USD", "CHF"]))
def test_an_amount_is_read_in_every_locale_and_the_next_cent_is_not(cents, locale, currency):
    text = f"Total: {format_currency(cents / 100, currency, locale=locale)}."
    assert was_told(cents / 100, text)
    assert not was_told((cents + 1) / 100, text)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.dates(), st.sampled_from([*LOCALES, "ja_JP", "ru_RU"]), st.sampled_from(["long", "full"]))
def test_a_date_is_read_in_every_locale_and_another_day_is_not(day, locale, form):
    day = day.replace(year=2028)
    text = format_date(day, form, locale=locale)
    assert was_told(day.isoformat(), text)
    assert not was_told(day.replace(day=day.day % 28 + 1).isoformat(), text)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text("0123456789٣²①.,:-/ '€$aphTZ@月日\u202f", max_size=40))
def test_any_text_is_read_and_each_figure_lies_in_it(text):
    for figure in figures_in(text):
        assert text[figure.start : figure.end] == figure.text
