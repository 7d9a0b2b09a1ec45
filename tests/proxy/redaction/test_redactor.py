import ast
import json
import re
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runback_proxy.messages import Media, Message, Opaque, Reasoning, Text, ToolCall, ToolResult, ToolSpec
from runback_proxy.redaction.detectors import passes_luhn
from runback_proxy.redaction.redactor import Redactor, find_personal_data
from runback_proxy.redaction.settings import RedactionSettings
from runback_proxy.traffic import Call, Conversation

KEY = b"a key for the tests"
EMAIL = "ana.ruiz7@mail.test"
SETTINGS = RedactionSettings(
    fields=("first_name", "customer.name", "address", "born"), patterns=(r"ACC-(\d{5})",)
)
redactor = Redactor(SETTINGS, KEY)


def result(value):
    return Message("tool", (ToolResult("c", value if isinstance(value, str) else json.dumps(value)),))


def together(prose, value):
    """The prose and the later result, redacted as one conversation."""
    said, returned = redactor.messages([Message.of("user", prose), result(value)])
    return said.text, json.loads(returned.parts[0].content)


def shape(text):
    return re.sub("[a-z]", "a", re.sub("[A-Z]", "A", re.sub(r"\d", "0", text)))


@pytest.mark.parametrize(
    "text",
    [
        "(415) 555-0132",
        "415.555.0132",
        "1-415-555-0132",
        "+1 415 555 0132",
        "+14155550132",
        "+44 (0)20 7946 0958",
        "020 7946 0958",
        "01 23 45 67 89",
        "+91 98765 43210",
        "my phone number is 4155550132.",
        "call me at 555-0132",
        "phone: 415 555 0132 2 rings",
        '{"mobileNumber": 4155550132}',
        "4111 1111 1111 1111",
        "in 2024 4111 1111 1111 1111 12/25",
        "5555-5555-5555-4444",
        "3782 822463 10005",
        '{"pan": 4242424242424242}',
    ],
)
def test_numbers_are_replaced_in_their_own_layout(text):
    assert redactor.text(text) != text
    assert shape(redactor.text(text)) == shape(text)


@pytest.mark.parametrize(
    "text",
    [
        "order 4155550132, item 1234567890123456, ticket #415-555-0132, part AB-415-555-0132",
        "on 2024-05-20 10:30:00+01:00, or 05-20-2024 10 am, or 01.02.2024 15, at 1716200000000",
        "$1,234,567.89 or +1234567.89 or 0.4111111111111111 or 1 234 567,00 €",
        "550e8400-e29b-41d4-a716-446655440000, 192.168.100.200, v1.22.333.4444",
        "call me on 2024-05-20; the phone costs 1234567",
        '{"headphone": "4155550132", "phone_id": "4155550132", "name": "Desk Lamp", "n": 1.50}',
        "icon@2x.png, @mention, 3 @ 4.50, react@18.2.0",
    ],
)
def test_ids_dates_and_prices_are_left_alone(text):
    assert redactor.text(text) == text


def test_an_email_has_one_pseudonym_however_it_is_written():
    new = redactor.text(EMAIL)
    assert re.fullmatch(r"[a-z]{3}\.[a-z]{4}\d[a-z]{12}@redacted\.example", new)
    assert redactor.text(f"Write to '{EMAIL.upper()}'.") == f"Write to '{new}'."
    assert redactor.text("?to=ana.ruiz7%40mail.test&x") == f"?to={new.replace('@', '%40')}&x"
    assert json.loads(redactor.text('{"a": "hi\\nana.ruiz7\\u0040mail.test"}')) == {"a": f"hi\n{new}"}
    twice = json.dumps({EMAIL: json.dumps({"a": f"\t{EMAIL}"})})
    assert json.loads(json.loads(redactor.text(twice))[new]) == {"a": f"\t{new}"}


@pytest.mark.parametrize("frame", ["邮箱是{}谢谢", "_{}_", "-{}.Thanks", "<mailto:{}>", "...{}", "{}입니다"])
def test_what_touches_an_email_is_not_part_of_it(frame):
    assert redactor.text(frame.format(EMAIL)) == frame.format(redactor.text(EMAIL))


@pytest.mark.parametrize(
    "email", ["o'neil+a@Mail.Test", "zoë@bücher.test", "иван@почта.рф", "a_@b-c.co.test"]
)
def test_unusual_addresses_are_replaced_whole(email):
    assert re.fullmatch(r"[a-z_'+]+@redacted\.example", redactor.text(email))


def test_pseudonyms_depend_on_the_key_and_the_whole_value():
    assert Redactor(SETTINGS, KEY).text(EMAIL) == redactor.text(EMAIL)
    assert Redactor(SETTINGS, b"another key").text(EMAIL) != redactor.text(EMAIL)
    assert redactor.text("a@one.test") != redactor.text("a@two.test")


def test_a_phone_has_one_pseudonym_in_every_layout():
    said, returned = together("It is 4155550132, so (415) 555-0132", {"phone": "+1 415-555-0132"})
    digits = re.sub(r"\D", "", returned["phone"])[1:]
    assert digits != "4155550132"
    assert re.sub(r"\D", "", said) == digits * 2


def test_a_card_stays_valid_and_keeps_its_last_digits():
    new = redactor.text("4111111111111111")
    assert passes_luhn(new)
    assert new.endswith("1111")
    assert redactor.text("4111 1111 1111 1111").replace(" ", "") == new


def test_a_name_from_a_later_result_is_replaced_in_earlier_prose():
    said, returned = together(
        "I am jose  RUIZ, id jose_ruiz_12. Ruiz!", {"customer": {"name": "José Ruiz"}, "firstName": "José"}
    )
    first, last = returned["customer"]["name"].split()
    assert (shape(first), shape(last), returned["firstName"]) == ("Aaaa", "Aaaa", first)
    assert last != "Ruiz"
    assert said == f"I am {first.lower()}  {last.upper()}, id jose_ruiz_12. {last}!"


def test_a_nested_field_is_replaced_whole_and_keeps_its_types():
    address = {"lines": ["975 Sunset Drive", "Suite 217"], "zip": 78750, "main": True, "note": None}
    said, returned = together(
        "975 sunset drive, 78750. I drive; it was $217 or $78750.", {"address": address, "total": 217}
    )
    new = returned["address"]
    assert shape(json.dumps(new)) == shape(json.dumps(address))
    assert not re.search("975|Sunset|217|78750", json.dumps(new))
    assert (new["main"], returned["total"]) == (True, 217)
    assert said == f"{new['lines'][0].lower()}, {new['zip']}. I drive; it was $217 or $78750."


def test_a_name_that_is_also_a_word_spares_the_word():
    said, returned = together(
        "May here. I may fly on May 20.", [{"first_name": "May"}, {"first_name": "Price", "price": 1}]
    )
    assert said == f"{returned[0]['first_name']} here. I may fly on May 20."
    assert returned[1]["price"] == 1


def test_a_name_is_found_in_text_without_spaces_and_as_a_key():
    said, returned = together("我是王小明。", {"first_name": "王小明", "seats": {"王小明": "4A"}})
    assert said == f"我是{returned['first_name']}。"
    assert "王" not in json.dumps(returned, ensure_ascii=False)


def test_a_date_in_a_field_stays_a_date():
    said, returned = together("Born 1990-04-05, flying 2024-04-05", {"born": "1990-04-05"})
    assert date.fromisoformat(returned["born"]) != date(1990, 4, 5)
    assert said == f"Born {returned['born']}, flying 2024-04-05"


def test_a_pattern_replaces_its_group_everywhere():
    said, returned = together("It is ACC-12345 or acc 12345", {"account": 12345})
    assert returned["account"] != 12345
    assert said == "It is ACC-{0} or acc {0}".format(returned["account"])


@pytest.mark.parametrize("numbers", [range(10), range(10, 100), range(100, 1000)])
def test_two_short_numbers_never_become_one(numbers):
    new = json.loads(redactor.text(json.dumps({"address": list(numbers)})))["address"]
    assert sorted(new) == list(numbers)
    assert all(a != b for a, b in zip(new, numbers, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        'Signed in: {"first_name": "Zelda"}. Greet Zelda.',
        '{"x": 1, "first_name": "Zelda',
        '{"x": oops, "first_name": "Zelda"}',
        '{\n  "First Name" : "Z\\u0065lda"\n}',
        json.dumps({"body": json.dumps({"first_name": "Zelda"})}),
        str({"at": date(2024, 1, 1), "first_name": "Zelda"}),
    ],
)
def test_fields_are_found_in_whatever_reads_like_json(text):
    assert "lda" not in redactor.text(text)


def test_a_python_literal_stays_one():
    new = ast.literal_eval(redactor.text(str({"first_name": 'O\'Neil "Z"', "n": None})))
    assert shape(new["first_name"]) == 'A\'Aaaa "A"'


VALUES = st.sampled_from(
    [EMAIL, "+1 415 555 0132", "4111111111111111", "ACC-01234", "Zoë", '"', "\\", "\n", "{"]
)
JSON = st.recursive(
    st.none()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.lists(VALUES | st.text(max_size=4)).map(" ".join),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["address", "a", "phone"]), inner)
        | inner.map(json.dumps)
    ),
    max_leaves=8,
)


def outline(value):
    if isinstance(value, dict):
        return {key: outline(item) for key, item in value.items()}
    return [outline(item) for item in value] if isinstance(value, list) else type(value)


@given(JSON, st.booleans())
def test_json_stays_valid_and_loses_its_personal_data(value, ascii_only):
    new = redactor.text(json.dumps(value, ensure_ascii=ascii_only))
    assert outline(json.loads(new)) == outline(value)
    assert not re.search("ruiz7|555 0132|ACC-01234", new)


def planted():
    said = f"Zelda, {EMAIL}, 415-555-0132, 4111111111111111"
    reply = Message(
        "assistant",
        (
            Reasoning(
                said,
                "responses",
                {"type": "reasoning", "summary": [{"text": said}], "encrypted_content": "Zelda+"},
            ),
            Text(said, "anthropic", {"citations": [{"cited_text": said}]}),
            Opaque("responses", {"anything": [said]}),
            ToolCall("c", "find", json.dumps({"q": said})),
        ),
    )
    picture = Media("image", f"https://shop.test/?u={EMAIL}", "Zelda.png")
    return Conversation(
        id=EMAIL,
        messages=(
            Message.of("system", said),
            Message("user", (picture,), "Zelda"),
            reply,
            result({"first_name": "Zelda"}),
        ),
        tools=(ToolSpec("find", f"Such as {EMAIL}", {"properties": {"id": {"enum": [EMAIL]}}}),),
        task=said,
        instruction=said,
        tags=(f"user:{said}",),
        parameters={"user": EMAIL, "metadata": {"address": "1 Elm Row"}, "prediction": {"content": said}},
        calls=(Call(id="1", conversation=EMAIL, error=f"Bad: {said}"), Call(id="2", message=reply)),
    )


def test_every_place_in_a_conversation_is_covered():
    redacted = redactor.conversation(planted())
    assert re.findall(r"(?i)zelda\+?|ruiz|555-0132|41111111|elm row", repr(redacted)) == ["Zelda+"] * 2
    assert redacted.actions[0].call.name == "find"
    assert redacted.calls[0].conversation == redacted.id


def test_personal_data_is_reported_and_pseudonyms_are_not():
    assert find_personal_data(planted()) == {"email", "phone", "card"}
    assert find_personal_data(redactor.conversation(planted())) == set()


def test_redacting_twice_stays_consistent():
    once = redactor.conversation(planted())
    twice = redactor.conversation(once)
    name, email, _, card = twice.messages[0].text.split(", ")
    assert twice.id == once.id == email
    assert card in once.messages[0].text
    assert twice.actions[0].call.parsed() == {"q": twice.messages[0].text}
    assert json.loads(twice.actions[0].result.content) == {"first_name": name}


def test_stored_messages_catch_up_with_what_is_learned_later():
    earlier = [
        Message.of("user", f"Zelda Ruiz here: {EMAIL}, 212-555-0188 or 4155550132"),
        result({"address": "1 Elm Row"}),
    ]
    later = [result({"customer": {"name": "Zelda Ruiz"}, "phone": "415 555 0132"})]
    stored = redactor.messages(earlier)
    assert "Zelda" in stored[0].text
    known = redactor.learn(later)
    assert "zelda" not in str(known).lower()
    assert redactor.catch_up(stored, known) == redactor.messages(earlier + later)[:2]


def test_a_detector_can_be_turned_off():
    text = f"{EMAIL} 415-555-0132 4111111111111111"
    assert Redactor(RedactionSettings(emails=False, phones=False, cards=False), KEY).text(text) == text


def test_an_undecoded_body_is_redacted_or_dropped():
    body = json.dumps({"x": [[json.dumps({"first_name": "Zelda"})]], "y": f"Zelda\n{EMAIL}"}).encode()[:-1]
    assert not re.search(b"Zelda|ruiz", redactor.body(body))
    assert redactor.body(body).startswith(b'{"x": [[')
    assert redactor.body(b"\x1f\x8b\x08") == b""
    assert redactor.body(b'data: {"d": "ana.ruiz7"}\n\ndata: {"d": "@mail.test"}\n\n') == b""


@pytest.mark.parametrize(
    "unit", ["a", "a.", "a@", "1", "1 ", "+1-", "[", "['", '{"a":', '"', "\\", " ", "{ "]
)
def test_long_repeats_finish(unit):
    """A quadratic search would meet the time limit of the test run here."""
    text = f'{{"first_name": "Zelda"}} {unit * (100_000 // len(unit))} {EMAIL}'
    assert EMAIL not in redactor.text(text)
