"""Rules about arguments that a person writes: in `expect`, and `ignored` in tools.yaml."""

import pytest

from runback_replay.worlds.learned.previews import with_previews_named
from tests.support.actions import backend_of, mined, play, scenario_of, talk
from tests.support.florist import look, order_id

LINK = "https://pay.example/i/CaEwYYT1EY"


def email(body, to="mo@example.com"):
    return "send_email", {"to": to, "body": body}


@pytest.mark.parametrize(
    ("calls", "verdict"),
    [
        ([email(f"Bitte zahlen Sie hier: {LINK}")], "pass"),
        ([email("Bitte zahlen Sie.")], "fail"),
        ([email(LINK, to="al@example.com")], "fail"),
        ([email(LINK), email(LINK)], "fail"),
        ([], "fail"),
    ],
)
def test_an_assertion_can_test_the_free_text_of_a_write(calls, verdict):
    recording = talk(1, (*email(f"Here is your invoice: {LINK}"), "Sent."))
    expect = {
        "state": {"writes.send_email": [{"to": "mo@example.com"}]},
        "assert": [{"path": "writes.send_email[0].body", "contains": LINK}],
    }
    assert play(backend_of([recording]), scenario_of(expect=expect), recording, calls)[1].verdict == verdict


@pytest.mark.parametrize(
    ("skus", "verdict"), [(["rose"], "pass"), (["fern"], "fail"), (["fern", "rose"], "fail")]
)
def test_an_assertion_on_the_last_item_lets_that_item_change_and_no_other(skus, verdict):
    rule = {
        "kind": "write",
        "collection": "carts",
        "key": "args.cart",
        "appends": {"items": [{"sku": "${args.sku}"}]},
    }
    backend = backend_of(
        [talk(1, ("add_item", {"cart": "C1", "sku": "rose"}, "Added."))],
        add_item=rule | {"logged": []},
    )
    scenario = scenario_of(
        {"state": {"carts": {"C1": {"items": [{"sku": "lily"}]}}}},
        {"assert": [{"path": "carts.C1.items[-1].sku", "equals": "rose"}]},
    )
    calls = [("add_item", {"cart": "C1", "sku": sku}) for sku in skus]
    assert play(backend, scenario, None, calls)[1].verdict == verdict


def test_a_read_that_differs_only_in_what_is_ignored_gets_the_recorded_answer():
    def ask(postcode, why):
        return "get_delivery_days", {"postcode": postcode, "purpose": why}

    traffic = [talk(n, look(n), (*ask(f"N{n}", f"for {order_id(n)}"), f"{n} days")) for n in (1, 2)]
    calls = [ask(postcode, "the customer asked") for postcode in ("N1", "N2", "N3")]

    def answers(**rule):
        backend = backend_of(traffic, get_delivery_days={"kind": "read", **rule})
        steps, _ = play(backend, mined(backend, traffic[0]), traffic[0], calls)
        return [step.content if step.source == "recorded" else None for step in steps]

    assert answers() == [None, None, None]
    assert answers(ignored=["purpose"]) == ["1 days", "2 days", None]


def test_a_check_may_name_a_preview_by_its_arguments():
    rules = backend_of([talk(1, look(1))], refund={"kind": "write", "preview": {"confirm": [False]}}).rules
    first, then = ({"tool": "refund", "arguments": {"confirm": each}} for each in (False, True))
    scenario = scenario_of(expect={"order": [{"first": first, "then": then}], "require": ["refund"]})
    expect = with_previews_named(scenario, rules).expect
    assert (expect.order[0].first.tool, expect.order[0].then.tool, expect.require[0].tool) == (
        "refund (preview)",
        "refund",
        "refund",
    )


@pytest.mark.parametrize(("error", "refused"), [("the reading is too low", True), ("date is missing", False)])
def test_an_optional_argument_does_not_get_round_a_refusal_that_is_not_about_it(error, refused):
    reading = {"meter_id": "M-100", "value": 5}
    recording = talk(1, ("submit_reading", reading, f"Error: {error}"))
    backend = backend_of([recording, talk(2, ("submit_reading", {"meter_id": "M-200", "value": 9}, "OK"))])
    calls = [("submit_reading", reading | {"date": "2026-05-01"})]
    assert play(backend, mined(backend, recording), recording, calls)[0][0].refused is refused
