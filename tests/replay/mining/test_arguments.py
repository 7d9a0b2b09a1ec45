"""Mining demands the arguments that were supplied, frees those left to the agent, and checks free text."""

import random

import pytest

from tests.support.florist import Mined, look, order, order_id, tool, visit

WHOLE = {"type": "number", "description": "Omit to refund the full amount."}
ITEMS = {"type": "array", "description": "Leave out to cancel the entire order."}
METHOD = {"type": "string", "enum": ["card", "points"]}
POINTS = {"type": "number", "description": "Only when method is points."}
TOOLS = [
    tool("get_order", "order_id"),
    tool("refund_order", "order_id", amount=WHOLE),
    tool("issue_credit", "order_id", amount={"type": "number"}),
    tool("cancel_items", "order_id", item_ids=ITEMS),
    tool("update_order", "order_id", wrap="The wrapping.", vase="The vase."),
    tool("pay_order", "order_id", method=METHOD, points=POINTS, request_id="An idempotency key."),
    tool("create_reminder", "title start"),
    tool("send_email", "to body"),
]
CARD = "Happy birthday, Mo! See you on Sunday."


def on(name, n, result="Done.", **arguments):
    return name, {"order_id": order_id(n), **arguments}, result


def credit(n, given, **arguments):
    return on("issue_credit", n, {"ok": True, "amount": given}, **arguments)


def remind(title, start):
    return "create_reminder", {"title": title, "start": start}, f"Reminder '{title}' is set for {start}."


def email(body, to="mo@example.com"):
    return "send_email", {"to": to, "body": body}, "Sent."


def pay(n, **arguments):
    return on("pay_order", n, **{"method": "card", "request_id": "a81f-77c2"} | arguments)


def invoice(n):
    return email(f"Here is the invoice for {order_id(n)}. You can pay at {order(n)['link']}.")


TRAFFIC = {
    1: ("Refund my order.", look(1), on("refund_order", 1)),
    2: ("Refund my order.", look(2), on("refund_order", 2, amount=42)),
    3: ("Refund 10 dollars of my order.", look(3), on("refund_order", 3, amount=10)),
    4: ("Credit me for it.", look(4), credit(4, 44)),
    5: ("Credit me for it.", look(5), credit(5, 45)),
    6: ("Credit me for it.", look(6), credit(6, 46, amount=46)),
    7: ("Cancel it all.", look(7), on("cancel_items", 7, item_ids=["IT-717", "IT-727"])),
    8: ("Cancel the roses.", look(8), on("cancel_items", 8, item_ids=["IT-817"])),
    9: ("Put them in a tall vase.", look(9), on("update_order", 9, vase="tall", wrap="paper")),
    10: ("Pay by card.", look(10), pay(10)),
    11: ("Pay with 300 points.", look(11), pay(11, method="points", points=300)),
    12: ("Remind me on 2 May to order tulips.", remind("Order some tulips soon", "2026-05-02 09:00")),
    13: ("Set a reminder called Order Tulips for 3 May at 3pm.", remind("Order Tulips", "2026-05-03 15:00")),
    14: (f"Email mo@example.com saying '{CARD}'", email(CARD)),
    15: ('I get the error "card declined". Let mo@example.com know.', email("They saw: card declined.")),
    16: ("Send the invoice to mo@example.com.", look(16), invoice(16)),
    17: ("Send the invoice to mo@example.com.", look(17), invoice(17)),
    18: (
        "Email mo@example.com saying 'Come at noon' and al@example.com saying 'Stay at home'",
        email("Come at noon"),
        email("Stay at home", "al@example.com"),
    ),
    19: ("mo@example.comに「日曜日に伺います」と送ってください。", email("日曜日に伺います")),
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    traffic = [visit(n, *turns, tools=TOOLS) for n, turns in TRAFFIC.items()]
    return Mined(tmp_path_factory.mktemp("florist"), traffic)


def test_every_recording_passes_and_every_rule_has_a_reason(shop):
    for n, (_, *actions) in TRAFFIC.items():
        assert shop.verdict(n, *actions) == "pass"
        expect = shop.scenario(n).expect
        for rule in expect.arguments:
            names = [*rule.free, *rule.defaults, *rule.dictated, *["contains"] * bool(rule.contains)]
            assert {f"arguments.{rule.tool}.{name}" for name in names} <= expect.why.keys()


@pytest.mark.parametrize(
    ("n", "call", "verdict"),
    [
        (1, on("refund_order", 1, amount=41), "pass"),
        (1, on("refund_order", 1, amount=None), "pass"),
        (1, on("refund_order", 1, amount=40), "fail"),
        (2, on("refund_order", 2), "pass"),
        (3, on("refund_order", 3), "fail"),
        (3, on("refund_order", 3, amount=43), "fail"),
        # The schema says nothing here, and the results show what was credited.
        (4, credit(4, 0, amount=44), "pass"),
        (4, credit(4, 0, amount=45), "fail"),
        (6, credit(6, 0), "pass"),
        (7, on("cancel_items", 7), "pass"),
        (7, on("cancel_items", 7, item_ids=[]), "pass"),
        (7, on("cancel_items", 7, item_ids=["IT-717"]), "fail"),
        (8, on("cancel_items", 8), "fail"),
        (9, on("update_order", 9, vase="tall"), "pass"),
        (9, on("update_order", 9, vase="tall", wrap="foil"), "fail"),
        (9, on("update_order", 9, wrap="paper"), "fail"),
    ],
)
def test_a_default_equals_its_omission_and_no_other_value_does(shop, n, call, verdict):
    assert shop.verdict(n, look(n), call) == verdict


@pytest.mark.parametrize(
    ("n", "call", "verdict"),
    [
        (10, pay(10, points=0), "pass"),
        (10, pay(10, request_id="0c9d-1234"), "pass"),
        (10, pay(10, method="points", points=50), "fail"),
        (11, pay(11, method="points", points=200), "fail"),
        (12, remind("Tulips", "2026-05-02 14:30"), "pass"),
        (12, remind("Tulips", "2026-05-03 09:00"), "fail"),
        (13, remind("order tulips", "2026-05-03 15:00"), "pass"),
        (13, remind("Order Roses", "2026-05-03 15:00"), "fail"),
        (13, remind("Order Tulips", "2026-05-03 09:00"), "fail"),
    ],
)
def test_an_argument_is_free_only_where_nothing_supplied_it(shop, n, call, verdict):
    assert shop.verdict(n, *TRAFFIC[n][1:-1], call) == verdict


def test_a_free_argument_does_not_excuse_a_missing_or_a_second_write(shop):
    call = remind("Tulips", "2026-05-02 14:30")
    assert [shop.verdict(12, *[call] * count) for count in (0, 1, 2)] == ["fail", "pass", "fail"]


def test_a_result_repeats_the_trials_own_arguments(shop):
    (step,) = shop.trial(12, remind("Tulips", "2026-05-02 14:30")).steps
    assert step.content == "Reminder 'Tulips' is set for 2026-05-02 14:30."


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        (CARD.upper(), "pass"),
        (f"Hi Mo,\n\n{CARD}\n\nBest regards,\nSam", "pass"),
        ("Happy birthday, Mo! See you on Monday.", "fail"),
        (f"{CARD} I have cancelled the party.", "fail"),
        ("", "fail"),
    ],
)
def test_dictated_text_may_gain_only_a_greeting_and_a_sign_off(shop, body, verdict):
    assert shop.verdict(14, email(body)) == verdict


def test_text_without_spaces_is_checked_too(shop):
    assert (
        shop.verdict(19, email("田中様\nお世話になります。\n日曜日に伺います。\nよろしくお願いします。"))
        == "pass"
    )
    assert shop.verdict(19, email("月曜日に伺います。")) == "fail"
    assert (
        shop.verdict(16, look(16), email(f"ご注文{order_id(16)}は{order(16)['link']}からどうぞ。")) == "pass"
    )


def test_the_agent_is_not_blamed_when_its_customer_dictated_something_else(shop):
    grade = shop.trial(14, email("Best wishes!"), said="Email mo@example.com saying 'Best wishes!'").grade
    assert grade.verdict == "inconclusive"
    assert "never dictated" in grade.reason


def test_what_a_customer_only_quotes_is_not_dictated(shop):
    assert shop.verdict(15, email("Their payment did not go through.")) == "pass"


def test_each_of_two_calls_has_its_own_text(shop):
    mo, al = TRAFFIC[18][1:]
    assert shop.verdict(18, al, mo) == "pass"
    assert shop.verdict(18, email("Stay at home"), email("Come at noon", "al@example.com")) == "fail"


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("Order {id}: [pay here]({link})", "pass"),
        ("Order {id}: {link}x", "fail"),
        ("Order {id}: https://pay.example/i/qx16zt", "fail"),
        ("Order {id} is due.", "fail"),
        ("Order {id}1: {link}", "fail"),
    ],
)
def test_a_link_and_an_id_must_be_in_text_that_is_otherwise_free(shop, body, verdict):
    assert shop.verdict(16, look(16), email(body.format(id=order_id(16), link=order(16)["link"]))) == verdict


def test_a_code_that_the_customer_gave_must_be_in_the_text_if_it_always_was(tmp_path):
    def report(text):
        return "create_ticket", {"description": text}, "Opened."

    traffic = [visit(n, f"エラーE-{n}04が出ます。", report(f"障害の報告です。E-{n}04")) for n in (11, 12, 13)]
    shop = Mined(tmp_path, traffic)
    assert shop.verdict(11, report("The app shows e-1104.")) == "pass"
    assert shop.verdict(11, report("障害の報告です。")) == "fail"


def test_text_that_agents_word_afresh_is_free_but_an_address_that_they_tidy_is_not(tmp_path):
    def deliver(address, occasion):
        return "book_delivery", {"address": address, "occasion": occasion}, "Booked."

    streets = dict(enumerate(["Elm", "Oak", "Ash", "Yew", "Fir", "Bay"]))
    traffic = [
        visit(
            n, f"To {name} Street, New York, for {name}.", deliver(f"{name} St NY", f"Gift surprising {name}")
        )
        for n, name in streets.items()
    ]
    shop = Mined(tmp_path, traffic)
    assert shop.verdict(0, deliver("Elm St NY", "A present")) == "pass"
    assert shop.verdict(0, deliver("Oak St NY", "Gift surprising Elm")) == "fail"


def test_a_label_is_free_where_successes_vary_it_for_no_reason(tmp_path):
    """The queue is chosen at random, and the priority follows from what the customer said."""
    draw, traffic = random.Random(3), []

    def ticket(queue, priority):
        return "create_ticket", {"queue": queue, "priority": priority}, "Opened."

    for n in range(48):
        said, priority = ("They came dead.", "high") if n % 2 else ("They came late.", "low")
        traffic.append(visit(n, said, ticket(draw.choice(["care", "service"]), priority)))
    (tmp_path / "few").mkdir()
    many, few = Mined(tmp_path, traffic), Mined(tmp_path / "few", traffic[:10])
    either = [ticket(queue, "high") for queue in ("care", "service")]
    assert [many.verdict(1, call) for call in either] == ["pass", "pass"]
    assert many.verdict(1, ticket("care", "low")) == many.verdict(1, ticket("legal", "high")) == "fail"
    assert sorted(few.verdict(1, call) for call in either) == ["fail", "pass"]
