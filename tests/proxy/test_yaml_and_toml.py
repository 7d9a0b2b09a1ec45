import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict

from runback_proxy import yamltext
from runback_proxy.config import read_toml
from runback_proxy.errors import RunbackError, input_warnings

FILE = Path("f.yaml")


def refusal(text):
    with pytest.raises(RunbackError) as caught:
        yamltext.parse(text, FILE)
    return str(caught.value)


def doubling(levels, shape="[{0}, {0}]", first="[x]"):
    lines = [f"v{n}: &v{n} " + shape.format(f"*v{n - 1}") for n in range(1, levels + 1)]
    return "\n".join([f"v0: &v0 {first}", *lines])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (doubling(40), "line 16: the aliases stand for too much. The limit is 100,000 values"),
        (doubling(40, "{{<<: [{0}, {0}]}}", "{a: 1}"), "the aliases stand for too much"),
        (doubling(9, first="x" * 50_000), "line 8: the aliases stand for too much"),
        (doubling(200, "[{0}]"), "line 100: nested too deeply. The limit is 100 levels"),
        ("a: 1\nb: &b {c: [*b]}", "line 2: the alias *b is inside the value that it stands for"),
        ("a: 1\nb: " + "[" * 100_000 + "]" * 100_000, "line 2: nested too deeply"),
        ("a: " + "{a: " * 100_000, "line 1: nested too deeply"),
        ("- " * 100_000 + "x", "line 1: nested too deeply"),
        ("? " * 100_000 + "x", "line 1: nested too deeply"),
        ("a: " + "7" * 100_000, "line 1: invalid YAML: cannot read this as int"),
    ],
    ids=lambda value: value[:24],
)
def test_yaml_past_a_limit_is_refused_at_its_line(text, message):
    assert message in refusal(text)


def test_yaml_at_the_limits_is_read():
    deep = "[" * 100 + "]" * 100
    assert yamltext.parse(deep, FILE) == json.loads(deep)
    assert yamltext.parse("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}", FILE)["b"] == {"x": 1, "y": 3}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: [x, y\nc: [z]\nd: 2\n", "line 2: invalid YAML: the [ that opens here is not closed"),
        ("a: é😀\nb: {x: [1], y: 2\n\n\nc: {z: 1}\n", "line 2: invalid YAML: the { that opens here"),
        ("a: [\n  {x: 1},\n  {y: 2,\n  {z: 3}\n]\n", "line 3: invalid YAML: the { that opens here"),
        ('a: "hi\nb: 1\nc: ["x"]\n', "line 1: invalid YAML: the quote that opens here is not closed"),
        ("a: 1\nb: 'hi\nc: 1\n", "line 2: invalid YAML: the quote that opens here is not closed"),
        ('a: [\n  "x",\n  "y" "z"\n]\n', "line 3: invalid YAML: did not find expected ',' or ']'"),
        (
            "a: 1\n<<<<<<< HEAD\nb: 1\n=======\nb: 2\n>>>>>>> main\n",
            "line 2: a merge left its conflict markers",
        ),
        ("a:\n- {{email}}\n", "line 2: invalid YAML: found brackets in place of a key"),
        ("a:\n- *sighs*\n", "line 2: invalid YAML"),
        ("a:\n- !important\n", "line 2: invalid YAML: found a tag"),
        ("a: 1\nb: \x1b[0m\n", "line 2: invalid YAML: found a control character"),
        ("a: Order: 12\n", "Put a value that has a colon in quotes"),
        ("a: {b.c:renewed}\n", "Put a space after a key's colon"),
        ("a:\u00a01\nb: 2\n", "Line 1 has a no-break space"),
        ("```yaml\na: 1\n```\n", "Delete the line of backticks"),
    ],
)
def test_a_slip_is_blamed_on_its_own_line(text, message):
    assert message in refusal(text)


@pytest.mark.parametrize(
    ("line", "lost"),
    [
        ("- Storniere 😀 Bestellung #W59, bitte", "#W59, bitte"),
        ("- #W59", "#W59"),
        ("- order: #W59", "#W59"),
        ("- cancel order # 5918442", "# 5918442"),
        ("- cancel  # the usual case", None),
        ("- cancel # 2 of them", None),
        ("- 'cancel #W59'", None),
        ("- cancel#W59", None),
        ("- |\n  cancel #W59", None),
        ("#- left out", None),
    ],
)
def test_a_line_that_a_hash_cut_short_gets_a_warning(line, lost):
    with input_warnings() as warnings:
        yamltext.parse(f"\ufeffscript:\n{line}\n", FILE)
    assert [each.partition(" is read")[0] for each in warnings] == [f"f.yaml, line 2: `{lost}`"] * bool(lost)


@pytest.mark.parametrize(
    ("values", "split"),
    [("1,234,567.50", "1,234,567.50"), ("x, 12,50", "12,50"), ("1, 234", None), ("'1,234',1,2", None)],
)
def test_a_number_that_a_comma_splits_gets_a_warning(values, split):
    with input_warnings() as warnings:
        yamltext.parse(f"said: 1,234\ntell: [{values}]\n", FILE)
    assert [each.partition(" is read")[0] for each in warnings] == [f"f.yaml, line 2: `{split}`"] * bool(
        split
    )


def test_a_day_that_no_calendar_has_does_not_hide_a_mistake():
    text = "values: [2026-02-30]\nsaid:\n"
    with pytest.raises(RunbackError, match="line 2: said: this has no value"):
        yamltext.validate(yamltext.parse(text, FILE), text, FILE, Typed)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("a = ['x'\n\nb = ['y']", "line 2: invalid TOML: the [ that opens here is not closed"),
        ("a = ['x]\n\nb = 'y'", "line 2: invalid TOML: the quote that opens here is not closed"),
        ("<<<<<<< HEAD\na = 1\n=======\n>>>>>>> main", "line 2: a merge left its conflict markers"),
        ('a = ["", "ACC-\\d+"]', "in single quotes"),
    ],
)
def test_a_slip_in_toml_is_blamed_on_its_own_line(tmp_path, lines, message):
    (tmp_path / "f.toml").write_text(f"[first]\n{lines}\n")
    with pytest.raises(RunbackError) as caught:
        read_toml(tmp_path / "f.toml")
    assert message in str(caught.value)


class Typed(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    said: list[str]
    named: dict[str, str] = {}
    values: list[object] = []


def test_a_number_in_a_place_for_text_keeps_its_spelling():
    said = ["02134", "12.50", "+12", "1e3", "0x1F", "1_000", "-007", "7", ".5"]
    text = (
        f"said: [{', '.join(said)}]\nnamed: {{v: 1.10}}\nvalues: [12.50, 1e3, +12, 02134, +4930123456, 12E45]"
    )
    read = yamltext.validate(yamltext.parse(text, FILE), text, FILE, Typed)
    assert (read.said, read.named) == (said, {"v": "1.10"})
    assert read.values == [12.5, 1000.0, 12, "02134", "+4930123456", "12E45"]


PIECES = [
    *"[]{}:,-?#&*!|>'\"\t\n\n\n  a1é=",
    "<<",
    ": ",
    "- ",
    "&a ",
    "*a",
    "!!int ",
    "!!omap ",
    "---",
    "\u2028",
]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
@settings(max_examples=600, derandomize=True, deadline=None)
def test_any_text_is_read_or_refused_with_a_line(text):
    with input_warnings():
        try:
            json.dumps(yamltext.parse(text, FILE))
        except RunbackError as error:
            assert str(error).startswith("f.yaml, line ")


@pytest.mark.parametrize(
    "line",
    [
        "a = " + "[" * 5000 + "]" * 5000,
        "a = " + "{a = " * 5000,
        "a" + ".a" * 100_000 + " = 1",
        "[a" + ' . "a"' * 100_000 + "]",
        "a = ['''x''''," + "[" * 5000,
    ],
    ids=lambda line: line[:14],
)
def test_toml_that_is_nested_too_deeply_is_refused_at_its_line(tmp_path, line):
    (tmp_path / "f.toml").write_text(f"first = 1\n{line}\n")
    with pytest.raises(RunbackError, match=r"f\.toml, line 2: nested too deeply\. The limit is 20 levels"):
        read_toml(tmp_path / "f.toml")


def test_brackets_and_dots_in_toml_strings_and_comments_are_no_nesting(tmp_path):
    noise = "[{." * 30
    text = (
        f"# {noise}\na = '{noise}\\'\nb = \"\\\"{noise}\"\nc = '''\n'{noise}'''\n"
        f'd = """\n\\"""{noise}"""\ne = [{"1.5, " * 30}]\n'
    )
    (tmp_path / "f.toml").write_text(text)
    assert read_toml(tmp_path / "f.toml") == tomllib.loads(text)
