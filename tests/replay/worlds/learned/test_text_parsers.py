"""Reading and writing YAML, reprs and templates, on seeded random values and on damaged texts."""

import datetime
import json
import random
from decimal import Decimal

import pytest
import yaml

from runback_replay.worlds.learned.texts import template
from runback_replay.worlds.learned.texts.result_format import ResultFormat
from tests.support.text_backends import PEOPLE, SENTENCES, Line, Order, Status

AWKWARD = ["", " ", "007", "1e3", "12.50", "no", "null", "~", "a: b", "- x", "#1", "it's", '"', "2026-03-01"]
AWKWARD += ["注文", "😀", "a\nb", "\t", "\\", "{}", "x=1 y=2", "<A.B: 1>", "*a", " lead", "end\n", "1_000"]
YAML, PYTHON = ResultFormat(syntax="yaml", escaped=True), ResultFormat(syntax="python")
RECEIPT = ResultFormat.model_validate(
    {
        "text": [
            "Order {order_id:word} for {name}\nTotal: ${total:,.2f}",
            {"maybe": "\nPlaced: {placed:time}"},
            "\n{#count:d} {#count:line|lines}:\n",
            {"each": "lines", "text": "{#position:d}. {count:d} x {sku}", "between": "\n"},
            "\n\n{note:lines}",
        ]
    }
)


def any_text(draw):
    return " ".join(draw.choices(AWKWARD + PEOPLE + SENTENCES, k=draw.choice([1, 1, 2, 5])))


def any_value(draw, depth=0):
    kind = draw.randrange(6 if depth < 3 else 4) if depth else draw.choice([4, 5])
    if kind < 4:
        number = draw.choice([draw.randint(-9, 10**12), draw.randint(-999, 99999) / 100, 1e-07, 1e22])
        return [draw.choice([None, True, False]), number, any_text(draw), any_text(draw)][kind]
    items = [any_value(draw, depth + 1) for _ in range(draw.randrange(0 if depth else 2, 4))]
    keys = draw.sample(["id", "to", "12", "on", "a b", "é"], len(items))
    return items if kind == 4 else dict(sorted(zip(keys, items, strict=True), key=lambda pair: pair[0]))


def any_receipt(draw):
    return {
        "order_id": f"A-{draw.randrange(9999)}",
        "name": draw.choice([*PEOPLE, "Tea for two"]),
        "total": draw.randrange(10**8) / 100,
        "placed": draw.choice([None, "2026-03-01 09:30", "2026-03-01T09:30:00Z"]),
        "lines": [
            {"count": draw.randrange(30), "sku": draw.choice(["TEA-1", "2 x 2 tray", "é: 1."])}
            for _ in range(draw.randint(1, 4))
        ],
        "note": "\n\n".join(draw.sample(SENTENCES, draw.randint(1, 3))),
    }


def test_yaml_is_read_and_written_as_the_commonest_library_does():
    draw = random.Random(1)
    for value in (any_value(draw) for _ in range(300)):
        text = yaml.safe_dump(value).removesuffix("\n")
        assert json.dumps(YAML.read(text)) == json.dumps(value)
        assert YAML.write(value, {}) == text


def test_a_repr_is_read_and_written_as_python_does():
    draw = random.Random(2)
    for value in (any_value(draw) for _ in range(300)):
        assert json.dumps(PYTHON.read(repr(value))) == json.dumps(value)
        assert PYTHON.write(value, {}) == repr(value)


def test_objects_in_a_repr_keep_their_classes():
    draw = random.Random(3)
    for _ in range(50):
        total, day = Decimal(f"{draw.randrange(999)}.50"), datetime.date(2026, 3, draw.randint(1, 28))
        order = Order("A-1", draw.choice(list(Status)), total, day, any_text(draw), [Line(any_text(draw), 2)])
        spellings = []
        value = PYTHON.parse(repr(order), spellings)
        assert list(value.values())[1:5] == [order.status.value, float(total), str(day), order.address]
        assert ResultFormat(syntax="python", spelled=dict(spellings)).write(value, {}) == repr(order)


def test_a_template_gives_back_the_value_that_filled_it():
    draw = random.Random(4)
    for value in (any_receipt(draw) for _ in range(200)):
        assert RECEIPT.read(RECEIPT.write(value, {})) == value


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("result", [YAML, PYTHON, RECEIPT], ids=lambda result: result.syntax)
def test_a_damaged_text_gives_a_json_value_or_nothing(result):
    draw, read = random.Random(5), 0
    pieces = [*AWKWARD, *"[]{}(),:'!&|>?%@\0\r\ud800", "---", "1e999", "9" * 5000, ".nan", "b''", "1j"]
    for _ in range(400):
        text = result.write(any_receipt(draw), {})
        at = draw.randrange(len(text))
        value = result.read(text[:at] + draw.choice(pieces) + text[at + draw.choice([0, 1, 30]) :])
        if value is not None:
            read += 1
            again = result.read(result.write(json.loads(json.dumps(value, allow_nan=False)), {}))
            assert again == value or result is RECEIPT
    assert 0 < read < 400


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (YAML, "a: !!python/object/apply:os.getcwd []\nb: 1"),
        (YAML, "a: 1\na: 2"),
        (YAML, "a: 1\nb: 2\n---\nc: 3"),
        (YAML, "Sorry: we are closed"),
        (YAML, "[" * 5000 + "]" * 5000),
        (YAML, "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30))),
        (PYTHON, "[__import__('os').getcwd()]"),
        (PYTHON, "[9 ** 9 ** 9]"),
        (PYTHON, "[1e999]"),
        (PYTHON, "[" * 5000 + "]" * 5000),
    ],
    ids=range(10),
)
def test_what_is_not_plain_data_is_not_read(result, text):
    assert result.read(text) is None


def test_rows_may_share_a_date_and_a_list():
    shared = {"day": datetime.date(2026, 3, 1), "tags": ["new"]}
    text = yaml.safe_dump([shared | {"id": 1}, shared | {"id": 2}])
    assert "*id001" in text
    assert YAML.read(text)[1] == {"day": "2026-03-01", "tags": ["new"], "id": 2}


def test_a_long_list_that_nearly_fits_is_given_up():
    """A regular expression would not finish."""
    reader = template.Reader([template.Each(each=".", text="{a}, {b}", between=", "), "!"])
    with pytest.raises(ValueError, match="does not fit"):
        reader.read("x, " * 300)


def test_windows_line_ends_and_a_bom_change_no_value_in_yaml():
    value = any_receipt(random.Random(6))
    assert YAML.read("\ufeff" + YAML.write(value, {}).replace("\n", "\r\n")) == value
