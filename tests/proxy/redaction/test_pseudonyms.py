import json
import random
import re
from datetime import date, timedelta
from itertools import product
from string import ascii_lowercase

import pytest

from runback_proxy.redaction.detectors import passes_luhn
from runback_proxy.redaction.pseudonyms import DistinctPseudonyms, shows_first_scheme
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.redaction.settings import RedactionSettings

KEY = b"a key for the tests"
SETTINGS = RedactionSettings(fields=("name", "born", "contact"), patterns=(r"ACC-(\w+)",))
# What release 6a3e04e gave with this key and these settings.
RELEASED = {
    "Ana.Ruiz7@mail.test, a@b.test": "zir.dofu5@redacted.example, jipubeju@redacted.example",
    "(415) 555-0132 or +44 (0)20 7946 0958, call me at 555-0132": (
        "(444) 846-6290 or +44 (0)29 0032 3640, call me at 904-6769"
    ),
    "4111 1111 1111 1111, 3782 822463 10005": "9999 6789 5977 1111, 9999 509552 50005",
    "ACC-12345, ACC-x7k2, ACC-12345678901234": "ACC-41052, ACC-k3h6, ACC-72426558149324",
    'José Ruiz {"name": "José Ruiz"}': 'Gapo Dufo {"name": "Gapo Dufo"}',
    '{"name": "Иван 王小明", "born": "1990-04-05"}': '{"name": "Gavu fgv", "born": "1989-03-24"}',
    '{"contact": {"phone": {"number": "612345678", "mobile": "699111222"}}}': (
        '{"contact": {"phone": {"number": "172182600", "mobile": "709532646"}}}'
    ),
    'Telefon 612 34 56 78 {"contact": "612 34 56 78"}': 'Telefon 349 92 34 23 {"contact": "349 92 34 23"}',
}
pseudonyms = DistinctPseudonyms(KEY)


def card(first, last="4242"):
    return next(filter(passes_luhn, (f"{first}{check}{last}" for check in range(10))))


@pytest.mark.parametrize("text", RELEASED)
def test_the_first_scheme_gives_what_the_release_gave(text):
    assert Redactor(SETTINGS, KEY, 1).text(text) == RELEASED[text]


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("phone", [f"555-{n:04}" for n in range(4000)]),
        ("card", [card(f"41111{n:03}", "4242") for n in range(1000)]),
        ("email", [f"7@{n}.test" for n in range(3000)]),
        ("value", ["".join(pair) for pair in product(ascii_lowercase + "0123456789", repeat=2)]),
        ("value", [chr(code) for code in (*range(0x4E00, 0x5000), *range(0x3041, 0x3097))]),
        ("value", ["".join(pair) for pair in product("абвгдежзиклмнопрст", repeat=2)]),
        ("value", [(date(1990, 1, 1) + timedelta(days)).isoformat() for days in range(1200)]),
    ],
)
def test_different_values_get_different_pseudonyms_and_none_its_own(kind, values):
    made = [pseudonyms.of(kind, value) for value in values]
    assert len(set(made)) == len(values)
    assert all(old != new for old, new in zip(values, made, strict=True))


def test_a_date_moves_back_by_under_a_thousand_days():
    days = [date(1984, 2, 29) + timedelta(n) for n in range(0, 2000, 7)]
    assert all(0 < (day - date.fromisoformat(pseudonyms.of("value", str(day)))).days < 1000 for day in days)


def test_a_card_s_pseudonym_survives_a_second_redaction_in_any_layout():
    redactor, draw = Redactor(SETTINGS, KEY), random.Random(1)
    for _ in range(200):
        spaced = " ".join(re.findall("....", card(f"4{draw.randrange(10**10):010}")))
        once = redactor.text(spaced)
        assert once.startswith("99") and once.endswith("4242") and passes_luhn(once.replace(" ", ""))
        assert redactor.text(once) == once


def test_a_phone_stays_one_number_when_it_is_redacted_again():
    """Its pseudonym is seldom a valid number, so only the field still shows what it is."""
    redactor = Redactor(RedactionSettings(regions=("ES",)), KEY)
    text = 'Soy el 612 34 56 78 {"phone": 612345678}'
    for _ in range(3):
        text = redactor.text(text)
        said, _, field = text.partition("{")
        assert re.sub(r"\D", "", said) == str(json.loads("{" + field)["phone"]) != "612345678"


def test_an_email_shows_its_scheme():
    assert shows_first_scheme(Redactor(SETTINGS, KEY, 1).text("ana@mail.test"))
    assert not shows_first_scheme(Redactor(SETTINGS, KEY).text("ana@mail.test"))
