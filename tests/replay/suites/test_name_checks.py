"""A misspelt name in a check is an error, since the check would otherwise test nothing."""

import pytest

from runback_proxy.errors import RunbackError
from runback_proxy.textfile import write_text
from runback_replay.suites.suite import load_suite

SCHEMAS = """\
tools:
- {name: list_cards}
- {name: freeze_card, parameters: {type: object, properties: {card_id: {}, reason: {}}}}
"""


def suite(folder, expect="{}", schemas=SCHEMAS, key="args.card_id"):
    files = {
        "suite.yaml": "",
        "agents/default.yaml": schemas,
        "tools.yaml": f"tools:\n  freeze_card:\n    kind: write\n    collection: cards\n    key: {key}\n",
        "scenarios/a.yaml": f"id: a\ncustomer: {{goal: g}}\nexpect:\n  {expect}\n",
    }
    for name, text in files.items():
        write_text(folder / name, f"version: 1\n{text}")
    return folder


@pytest.mark.parametrize(
    ("expect", "meant"),
    [
        ("forbid: [list_card]", "list_cards"),
        ("require: [list_card]", "list_cards"),
        ("forbid: [{tool: freeze_card, arguments: {reson: lost}}]", "reason"),
        ("order: [{first: list_cards, then: freez_card}]", "freeze_card"),
        ("state: {writes.freez_card: []}", "freeze_card"),
        ("state: {writes.freeze_card: [{reson: lost}]}", "reason"),
        ("state: {card.c1.state: frozen}", "cards"),
        ("assert: [{path: card.c1, exists: false}]", "cards"),
    ],
)
def test_a_slip_is_reported_with_its_line_and_the_nearest_name(tmp_path, expect, meant):
    with pytest.raises(RunbackError, match=rf"a\.yaml, line 5: expect\..* Did you mean {meant}\?"):
        load_suite(suite(tmp_path, expect), "learned")


def test_a_rule_may_use_only_arguments_that_a_schema_has(tmp_path):
    with pytest.raises(
        RunbackError, match=r"tools\.yaml, line 6: .*no argument cardid. Did you mean card_id"
    ):
        load_suite(suite(tmp_path, key="args.cardid"))


def test_names_that_cannot_be_checked_are_let_be(tmp_path):
    assert load_suite(suite(tmp_path, "forbid: [close_account]", schemas=""), "learned").scenarios
    assert load_suite(suite(tmp_path, "forbid: [{tool: list_cards, arguments: {all: true}}]")).scenarios
    assert load_suite(suite(tmp_path, "state: {card.c1.state: frozen}")).scenarios
