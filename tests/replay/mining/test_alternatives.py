"""Other successes of a task widen what its scenarios accept, and only that far."""

import copy
import shutil

import pytest

from runback_replay.suites.suite import load_suite
from tests.support.florist import Mined, look, order_id, tool, visit

WHOLE = {"type": "number", "description": "Omit to refund the full amount."}
TOOLS = [tool("refund_order", "order_id", amount=WHOLE), tool("send_voucher", "order_id kind")]
WILTED = "My flowers came wilted. Put it right."


def refund(n, **arguments):
    return "refund_order", {"order_id": order_id(n), **arguments}, "Refunded."


def resend(n):
    return "resend_order", {"order_id": order_id(n)}, "Sent again."


def voucher(n, kind):
    return "send_voucher", {"order_id": order_id(n), "kind": kind}, "Sent."


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    def of(task, name, said, *actions, **fields):
        return visit(name, said, *actions, task=task, tools=TOOLS, **fields)

    traffic = [
        of("wilted", "resent", WILTED, look(1), resend(1), voucher(1, "small")),
        of("wilted", "refunded", WILTED, look(1), refund(1)),
        of("wilted", "fobbed-off", WILTED, look(1), voucher(1, "large"), outcome="failure"),
        of("wilted", "unlabelled", WILTED, look(1), resend(1), outcome="unknown"),
        # One name for a kind of request, whose customers differ.
        of("refund", "ten", f"Refund 10 of {order_id(2)}.", look(2), refund(2, amount=10)),
        of("refund", "twenty", f"Refund 20 of {order_id(2)}.", look(2), refund(2, amount=20)),
        of("late", "mine", "It is late.", look(3), refund(3)),
        of("late", "theirs", "It is late.", look(4), refund(4)),
        of("late", "refused", "It is late.", look(6)),
        of("policy", "new", WILTED, look(5, age=1), refund(5)),
        of("policy", "old", WILTED, look(5, age=90)),
    ]
    return Mined(tmp_path_factory.mktemp("florist"), traffic)


def test_each_success_of_a_task_passes_the_others_scenario(shop):
    grade = shop.trial("resent", look(1), refund(1)).grade
    assert grade.verdict == "pass"
    assert "alternatives[0]" in grade.notes[-1]
    assert "refunded" in shop.scenario("resent").expect.why["alternatives"]
    assert shop.verdict("refunded", look(1), voucher(1, "small"), resend(1)) == "pass"


def test_an_alternative_has_its_own_defaults(shop):
    assert shop.verdict("resent", look(1), refund(1, amount=41)) == "pass"
    assert shop.verdict("resent", look(1), refund(1, amount=4)) == "fail"


def test_a_rule_for_the_whole_suite_holds_in_an_alternative_too(shop, tmp_path):
    ruled = copy.copy(shop)
    folder = shutil.copytree(shop.folder, tmp_path / "suite")
    (folder / "expect.yaml").write_text("all: {arguments: [{tool: refund_order, free: {amount: any value}}]}")
    ruled.suite = load_suite(folder)
    assert ruled.verdict("resent", look(1), refund(1, amount=4)) == "pass"


@pytest.mark.parametrize(
    "writes",
    [[], [refund(1), resend(1)], [refund(1), voucher(1, "small")], [voucher(1, "large")], [resend(1)]],
)
def test_a_mix_of_successes_fails_and_so_does_what_was_no_success(shop, writes):
    assert shop.verdict("resent", look(1), *writes) == "fail"


@pytest.mark.parametrize("name", ["ten", "twenty", "mine", "theirs", "new", "old"])
def test_a_success_with_another_request_or_other_records_is_no_alternative(shop, name):
    assert shop.scenario(name).expect.alternatives == []
