"""An id that nobody gave is not found, and is no excuse. One that somebody gave is still a gap."""

import json

import pytest

from tests.support import bike_hire
from tests.support.florist import Mined, look, order_id, tool, visit

TOOLS = [
    tool("get_order", "order_id"),
    tool("cancel_order", "order_id"),
    tool("get_courier", "courier_id"),
    tool("send_email", "to body"),
    tool("log_payment", "batch_id"),
]


def get(key):
    return "get_order", {"order_id": key}


def cancel(key):
    return "cancel_order", {"order_id": key}, "Cancelled."


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    traffic = [
        visit(n, f"Cancel {order_id(n)}.", look(n, courier="CR-7001"), cancel(order_id(n)), tools=TOOLS)
        for n in range(4)
    ]
    traffic += [
        visit(n, f"Where is {key}?", (*get(key), {"error": f"There is no such order as {key}"}), tools=TOOLS)
        for n, key in ((10, "FL-0311"), (11, "FL-0922"))
    ]
    traffic.append(visit(12, "I have paid.", ("log_payment", {"batch_id": "b-77120"}, "Done."), tools=TOOLS))
    return Mined(tmp_path_factory.mktemp("florist"), traffic)


@pytest.mark.parametrize("key", ["FL-9876", "john_doe_123", "ORDER_ID_HERE", "ORD-4000", 555123, "(" * 5000])
@pytest.mark.parametrize("call", [get, cancel])
def test_it_is_not_found_in_the_backends_words_and_the_agent_can_recover(shop, call, key):
    done = shop.trial(0, call(key), look(0), cancel(order_id(0)))
    assert json.loads(done.steps[0].content) == {"error": f"There is no such order as {key}"}
    assert (done.steps[0].refused, done.grade.verdict) == (True, "pass")
    assert shop.verdict(0, call(key)) == "fail"


def test_without_such_words_it_gets_the_backends_usual_error(shop):
    (step,) = shop.trial(0, ("get_courier", {"courier_id": "CR-1"})).steps
    assert (json.loads(step.content), step.source) == ({"error": "CR-1 not found"}, "guessed")


def test_being_told_that_it_is_not_found_does_not_make_it_known(shop):
    assert all(step.refused for step in shop.trial(0, get("FL-9876"), cancel("FL-9876")).steps)


@pytest.mark.parametrize("said", ["Cancel FL-9876.", "Cancel fl 9876", "It is order 9876.", "注文FL-9876を"])
def test_an_id_that_this_trials_customer_gave_is_a_gap(shop, said):
    done = shop.trial(0, get("FL-9876"), said=said)
    assert (done.steps[0].source, done.grade.verdict) == ("unknown", "inconclusive")


def test_an_id_from_a_result_is_a_gap(shop):
    steps = shop.trial(0, look(0), ("get_courier", {"courier_id": "CR-7001"})).steps
    assert (steps[1].source, steps[1].made_up) == ("unknown", False)


@pytest.mark.parametrize("key", [order_id(2), "FL-4001"])
def test_a_write_to_an_id_that_exists_or_is_likely_to_is_carried_out_and_fails(shop, key):
    done = shop.trial(0, cancel(key), look(0), cancel(order_id(0)))
    assert (done.steps[0].refused, done.grade.verdict) == (False, "fail")


@pytest.mark.parametrize(
    "call", [("send_email", {"to": "x9@example.com", "body": "Hello"}), ("log_payment", {"batch_id": "z-1"})]
)
def test_an_address_or_an_id_that_the_caller_chooses_need_not_exist(shop, call):
    done = shop.trial(0, call, look(0), cancel(order_id(0)))
    assert (done.steps[0].refused, done.grade.verdict) == (False, "fail")


@pytest.mark.anyio
@pytest.mark.parametrize(("prompt", "made_up"), [("The test rental is R7777.", False), ("Be kind.", True)])
async def test_in_a_replay_the_agents_prompt_can_give_an_id(tmp_path, run_store, prompt, made_up):
    def agent(body):
        is_first = not any(message["role"] == "tool" for message in body["messages"])
        return bike_hire.calls("get_rental", {"rental_id": "R7777"}) if is_first else bike_hire.says("Sorry.")

    dialogue = [{"role": "system", "content": prompt}, *bike_hire.cancellation("R1001")[1:]]
    ran = await bike_hire.run_trials(run_store, bike_hire.mine_suite(tmp_path, [dialogue]), agent)
    (step,) = ran.trials[0].transcript.steps
    assert (step.made_up, ran.grade.verdict) == (made_up, "fail" if made_up else "inconclusive")
