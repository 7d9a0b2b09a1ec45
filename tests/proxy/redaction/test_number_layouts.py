import re
import subprocess
import sys

import pytest

from runback_proxy.redaction.detectors import narrowed
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.redaction.settings import RedactionSettings

KEY = b"a key for the tests"
MANY = ("US", "GB", "DE", "ES", "BR", "RU", "IN")


def redacted(text, scheme=2, **settings):
    return Redactor(RedactionSettings(**settings), KEY, scheme).text(text)


def digits(text):
    return re.sub(r"\D", "", narrowed(text))


@pytest.mark.parametrize("scheme", [1, 2])
@pytest.mark.parametrize(
    "text",
    [
        "+49 89 / 765 43 21",
        "0033 6 12 34 56 78",
        "212-555-0188x305",
        "212 555 01 88",
        "ring 07400123456 after six",
        "Handy: 0160/7654321",
        "Il mio cellulare è 347 123 4567",
        "Mon téléphone est le 0612345678",
        "номер телефона 8 (495) 123-45-67",
        "联系电话：13912345678",
        "携帯は０８０ー９８７６ー５４３２",
        "+٩٦٦ ٥٠ ١٢٣ ٤٥٦٧",
        '{"phones": [{"type": "home", "value": "87654321"}]}',
        '{"mobile": {"countryCode": "47", "nationalNumber": 40612345}}',
        '{"phone_work": "87654321"}',
        '{"phone2": "87654321"}',
        '{"telecom": [{"system": "phone", "use": "home", "value": "87654321"}]}',
        "4242\u20094242\u20094242\u20094242",
        "3714 4963 5398 431",
        "5555 - 5555 - 5555 - 4444",
        "5555  5555-5555\n4444",
        "４２４２　４２４２　４２４２　４２４２",
        "it is 4 2 4 2 4 2 4 2 4 2 4 2 4 2 4 2 thanks",
    ],
)
def test_rarer_layouts_are_replaced_in_place(text, scheme):
    new = redacted(text, scheme)
    assert sum(a != b for a, b in zip(text, new, strict=True)) >= 4
    assert re.sub(r"\d", "0", new) == re.sub(r"\d", "0", text)


@pytest.mark.parametrize(
    ("region", "number"),
    [
        ("es", "612 34 56 78"),
        ("BR", "(21) 99876-5432"),
        ("DE", "0160/7654321"),
        ("ES", "0034612345678"),
        ("IN", "98765 43210"),
    ],
)
def test_a_region_s_own_numbers_need_no_cue(region, number):
    assert redacted(number) == number
    assert redacted(number, regions=(region,)) != number


def test_a_number_has_one_pseudonym_in_every_script_and_layout():
    assert digits(redacted("０７４００ １２３４５６"))[-9:] == digits(redacted("+44 7400 123456"))[-9:]
    assert digits(redacted("４２４２ - ４２４２ - ４２４２ - ４２４２")) == redacted("4242424242424242")


@pytest.mark.parametrize(
    "text",
    [
        "order 2125550188, item 9876543210, invoice 0000123456, 112-2125550-1880000",
        "256.67 - 226.49 = 30.18, or 4.00 (10.00 - 6.00), or 61234 - 56789",
        "612 345 678,00 € or 612.345.678 € or 612 345 000",
        "on 06/12/2024 10, or 2024/06/12 34, phone: 06/12/2024",
        "from 91.234.56.78, item 1684786391 \u2013 17 inch",
        '{"phone": {"imei": "490154203237518", "id": "612345678"}, "phone_model": "612345678"}',
        '{"order": {"number": "612345678"}, "microphone2": "612345678", "hotel1": "612345678"}',
        "1234 - 5678 - 9012 - 3456",
        "sizes 38 40 42 44, barcode 0012345678905",
        '[{"type": "phone", "id": "612345678"}, {"type": "order", "value": "612345678"}]',
    ],
)
def test_ids_dates_and_amounts_stay_with_many_regions(text):
    assert redacted(text, regions=MANY) == text


def test_an_email_address_in_full_width_has_its_usual_pseudonym():
    assert redacted("メールはａｎａ＠ｍａｉｌ．ｔｅｓｔです") == f"メールは{redacted('ana@mail.test')}です"


def test_two_fields_in_one_pair_of_quotes_both_count():
    assert {"first_name", "last_name"} <= {*RedactionSettings(fields=("first_name, last_name",)).fields}


def test_an_unknown_region_is_named():
    with pytest.raises(ValueError, match="'UK' is not a country"):
        RedactionSettings(regions=("UK",))


def test_the_library_is_not_loaded_until_a_number_needs_it():
    code = "import sys, runback_proxy.recorder.privacy; sys.exit('phonenumbers' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
