"""Arguments that agents give only sometimes: what the backend does without them, and what is demanded."""

import json
import random

import pytest

from tests.support.florist import Mined, look, order_id, tool, visit

TOOLS = [
    tool("get_order", "order_id"),
    tool("issue_credit", "order_id", amount={"type": "number"}, reason="Why."),
]
REASONS = ["Customer request", "Customer request", "billing complaint"]


def credit(n, credited=None, **arguments):
    receipt = {"credit_id": f"CR-{7100 + 13 * n}", "amount": credited or arguments.get("amount")}
    return "issue_credit", {"order_id": order_id(n), **arguments}, receipt


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    calls = {n: credit(n, 40 + n) for n in range(1, 5)}
    calls |= {n: credit(n, amount=40 + n, reason=REASONS[n - 5]) for n in range(5, 8)}
    traffic = [visit(n, "Credit me for it.", look(n), call, tools=TOOLS) for n, call in calls.items()]
    traffic += [visit(n, f"Credit me {n}.", look(n), credit(n, amount=n), tools=TOOLS) for n in (8, 9)]
    return Mined(tmp_path_factory.mktemp("florist"), traffic)


def test_a_default_and_a_free_argument_may_both_be_left_out(shop):
    assert shop.verdict(5, look(5), credit(5)) == "pass"
    assert shop.verdict(5, look(5), credit(5, amount=44)) == "fail"


@pytest.mark.parametrize(("arguments", "credited"), [({"amount": 3}, 3), ({}, 48)])
def test_a_result_repeats_the_argument_or_else_its_default(shop, arguments, credited):
    answer = shop.trial(8, look(8), credit(8, **arguments)).steps[-1]
    assert json.loads(answer.content)["amount"] == credited


def test_a_label_is_not_freed_where_a_specialists_prompt_may_govern_it(tmp_path):
    draw, route = random.Random(3), ("transfer_to_care_agent", {}, {"assistant": "Care agent"})

    def ticket(queue):
        return "create_ticket", {"queue": queue}, "Opened."

    queues = [draw.choice(["front", "back"]) for _ in range(48)]
    mined = Mined(tmp_path, [visit(n, "They came late.", route, ticket(q)) for n, q in enumerate(queues)])
    assert sorted(mined.verdict(1, route, ticket(queue)) for queue in ("front", "back")) == ["fail", "pass"]
