"""Reading a shortcuts file, its shapes, and the check of arguments against a schema."""

import random

import pytest

from runback_proxy.errors import RunbackError
from runback_proxy.shortcuts import file
from runback_proxy.shortcuts.schema import is_valid
from runback_proxy.shortcuts.shapes import shape

GOOD = """\
version: 1
rules:
  order:
    kind: lookup
    enabled: true
    call: get_order
    arguments:
      order_id: {said: "#W{digits:7}", within: get_user.orders.*}
    when:
      after: [get_user]
agents:
  default:
    prompt: [{digest: h0, length: 0}]
    tools: {get_order: any, get_user: any}
"""


def load(tmp_path, text):
    path = tmp_path / "rules.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return file.load(path)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + GOOD.replace("\n", "\r\n\r\n"),
        GOOD.encode("utf-16"),
        GOOD.replace("lookup", "Lookup").replace("true", "yes"),
        GOOD.replace("[get_user]", "get_user"),
    ],
)
def test_ordinary_variants_read_the_same(tmp_path, text):
    assert load(tmp_path, text) == load(tmp_path, GOOD)
    assert load(tmp_path, text).rules["order"].when.after == [["get_user"]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("after:", "afer:", "line 10: rules.order.when.afer: unknown key"),
        (
            "[get_user]",
            "[get_usr]",
            "line 10: rules.order.when.after: the agent `default` has no tool `get_usr`",
        ),
        ("{digits:7}", "{digit:7}", "line 8: .*a run is"),
        ("{digits:7}", "{digits:700}", "line 8: .*1 to 64 characters"),
        ("{digits:7}", "{digits", "line 8: .*brace"),
        ("said:", "proposed:", "line 3: .*are for a write"),
        ('said: "#W{digits:7}", within', "result", "line 8: .*`result` and `like` go together"),
        ("kind: lookup", "kind: write", "line 3: .*a write needs"),
        ("kind: lookup", "kind: lookup\n    agent: sales", "line 5: .*has no `sales`"),
        ("kind: lookup", "kind: lookup\n    most: 500", "line 5: .*less than or equal to 20"),
        ("  order:", '  "or\\r\\nder":', "line 3: .*pattern"),
        ("enabled: true", "enabled: true\n    enabled: false", "line 6: .*duplicate key"),
        ("enabled: true", "enabled: !!python/name:os.system", "line 5: .*found a tag"),
        ("call: get_order", "call: &a get_order\n    note: *a", "line 7: .*without an alias"),
        ("call: get_order", "call: " + "[" * 5000, "line 6: nested too deeply"),
        ("version: 1", "version: 2", "needs a newer Runback"),
        ("rules:", "scenarios:", "not a shortcuts file"),
        ("version: 1", "#" * 1_000_000, "at most 1,000,000 bytes"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, message):
    with pytest.raises(RunbackError, match=f"rules.yaml.*{message}"):
        load(tmp_path, GOOD.replace(old, new))


def test_a_write_cannot_be_switched_on(tmp_path):
    write = (
        GOOD.replace("lookup", "write")
        .replace("said:", "proposed:")
        .replace("when:", "when:\n      words: go")
    )
    assert load(tmp_path, write.replace("true", "false")).rules["order"].kind == "write"
    with pytest.raises(RunbackError, match=r"line 3: .*a write runs only in shadow"):
        load(tmp_path, write)


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(RunbackError, match="no such file"):
        file.load(tmp_path / "none.yaml")
    with pytest.raises(RunbackError, match="not a regular file"):
        file.load(tmp_path)


def test_a_damaged_file_loads_or_is_refused_and_never_crashes(tmp_path):
    pick, refused = random.Random(3), 0
    for _ in range(300):
        at = pick.randrange(len(GOOD))
        noise = pick.choice([*"{}[]:,-?!&*|>'\"\n\t\0%", "1", "", "? [a]: ", "<<: ", "!!set ", "!!binary "])
        try:
            load(tmp_path, GOOD[:at] + noise + GOOD[at + pick.randrange(12) :])
        except RunbackError as error:
            refused += "rules.yaml" in str(error)
    assert refused > 200


@pytest.mark.parametrize(
    ("pattern", "text", "found"),
    [
        ("#W{digits:3}", "W123, #W456 and #W123; not XW789, W1234 or W999-1", ["#W123", "#W456"]),
        ("{digits:5}", "$12345, 12345.67, a-12345, 12345@x.org or 54321.", ["54321"]),
        ("{digits:5}", "郵便番号は12345です", ["12345"]),
        ("{email}", "It’s (a.b+c@mail.example.org).", ["a.b+c@mail.example.org"]),
        ("name's <{Name}> {Name}", "My NAME’S: Åsa Berg.", ["Åsa"]),
        ("name is {Name} <{Name}>", "name is Pat O'Neil", []),
        ("(a+)+$", "aaaa (a+)+$", ["(a+)+$"]),
    ],
)
def test_a_shape_finds_whole_values(pattern, text, found):
    assert shape(pattern).find(text) == found


def test_a_shape_that_would_stall_a_backtracking_engine_simply_fails():
    assert shape("{alnum}" * 16 + "!").find("a" * 100_000) == []
    assert shape("{alnum}-" * 14 + "!").find("a-" * 50_000) == []


@pytest.mark.parametrize(
    ("schema", "value", "valid"),
    [
        ({"type": "string", "pattern": "^#W\\d+$", "description": "An id"}, "#W1", True),
        ({"type": "string", "pattern": "^#W\\d+$"}, "W1", False),
        ({"type": "string", "pattern": "^(a+)+$"}, "a" * 60 + "!", False),
        ({"pattern": "(?=a)a"}, "a", False),
        ({"type": "integer"}, "7", False),
        ({"type": "integer"}, True, False),
        ({"type": "integer", "maximum": 5}, 7, False),
        ({"anyOf": [{"type": "string", "maxLength": 3}, {"type": "null"}]}, "abc", True),
        ({"type": "array", "items": {"enum": ["a"]}}, ["a", "b"], False),
        ({"$ref": "#/$defs/Id"}, "a", True),
        ({"$ref": "#/$defs/Loop"}, "a", False),
        ({"not": {"const": "b"}}, "a", False),
        ("nonsense", "a", False),
    ],
)
def test_arguments_are_valid_only_where_that_is_sure(schema, value, valid):
    known = {"Id": {"type": "string"}, "Loop": {"$ref": "#/$defs/Loop"}}
    assert is_valid({"x": value}, {"properties": {"x": schema}, "$defs": known}) is valid
