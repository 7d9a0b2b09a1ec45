from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runback_proxy.errors import RunbackError
from runback_replay.basics import yamlfile

text = st.text() | st.sampled_from(
    ["no", "012", "2024-05-01", "1e3", "null", "a\n b \n", "#x", "<<", "12:30"]
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | text,
    lambda inner: st.lists(inner) | st.dictionaries(text, inner),
    max_leaves=12,
)


class Inner(yamlfile.Section):
    size: int


class Outer(yamlfile.Section):
    version: int
    items: list[Inner] = []


@given(values)
def test_any_json_value_comes_back_equal(value):
    assert yamlfile.parse(yamlfile.dump({"value": value}), Path("x")) == {"value": value}


def test_dates_and_keys_that_a_person_types_are_text():
    assert yamlfile.parse("1001: {on: 2024-05-01, x: no}", Path("x")) == {
        "1001": {"on": "2024-05-01", "x": "no"}
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("version: 1\nitems:\n- size: 1\n- sise: 2\n", "f.yaml, line 4: items.1.sise: unknown key"),
        (
            "version: 1\nitems:\n- size: big\n",
            "f.yaml, line 3: items.0.size: input should be a valid integer",
        ),
        ("version: 1\nitems: [\n  a: b: c]\n", "f.yaml, line 3: invalid YAML"),
        ("version: 1\nitems:\n\t- a\n", "Indent with spaces, not tabs"),
        ("version: 1\nitems: [08:00]\n", "Put a value that has a colon in quotes"),
        ('version: "1"\n', "write `version: 1` without quotes"),
        ("version: 1\nversion: 1\n", "f.yaml, line 2: invalid YAML: found duplicate key"),
        ("version: !!python/object/apply:os.getcwd []\n", "f.yaml, line 1: invalid YAML"),
        ("version: 3\n", "needs a newer Runback"),
        ("", "expected keys"),
    ],
)
def test_errors_name_the_file_line_and_cause(tmp_path, content, message):
    (tmp_path / "f.yaml").write_text(content)
    with pytest.raises(RunbackError, match=message):
        yamlfile.load(tmp_path / "f.yaml", Outer)


def test_an_edit_keeps_comments_and_order(tmp_path):
    path = tmp_path / "f.yaml"
    path.write_text("# mine\nz: 1  # why\nb:\n  c: 2\n  d: 3\n")
    changed = yamlfile.edit(path, {("b", "c"): {"on": "2024-05-01"}, ("b", "d"): yamlfile.REMOVE})
    assert changed == "# mine\nz: 1  # why\nb:\n  c: {on: '2024-05-01'}\n"


def test_an_edit_passes_over_a_date_that_is_none(tmp_path):
    (tmp_path / "f.yaml").write_text("due: 0000-00-00\nb: 1\n")
    changed = yamlfile.edit(tmp_path / "f.yaml", {("b",): 2})
    assert yamlfile.parse(changed, tmp_path) == {"due": "0000-00-00", "b": 2}


def test_a_code_keeps_its_leading_zeros(tmp_path):
    typed = yamlfile.parse("zip: 01234\nnone: 0\nfee: 0.50\nopens: 08:00", tmp_path)
    assert typed == {"zip": "01234", "none": 0, "fee": 0.5, "opens": "08:00"}
