"""A stand-in for a model: a few rules that follow the shop's policy, and sometimes slip.

It shows that recording, replay and grading work. Its scores say nothing about any real model.
"""

import json
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from runback.demo.shop import Record
from runback_proxy.jsontext import parse_or_text
from runback_proxy.messages import Message, ToolCall
from runback_proxy.traffic import pair_actions
from runback_replay.customers.language import STOP

_REFUND_DAYS = 30
_EMAIL = r"[\w.+-]+@[\w.-]*\w"
_CLOSING = "You're welcome. Is there anything else?"


@dataclass(frozen=True)
class Habits:
    """How often the stand-in slips: on any job, and on refunds."""

    slips: float
    refund_slips: float


MODELS = {
    "stand-in": Habits(slips=0.1, refund_slips=0.1),
    # The demo pilot's candidates: one differs only in its price, and one has a regression planted in one job.
    "stand-in-lite": Habits(slips=0.1, refund_slips=0.1),
    "stand-in-mini": Habits(slips=0.1, refund_slips=0.9),
    "stand-in-flawless": Habits(slips=0, refund_slips=0),
}


@dataclass(frozen=True)
class _Plan:
    """What to tell the customer, and the write that follows a yes."""

    words: str
    tool: str | None = None
    arguments: Record | None = None


def next_message(messages: Sequence[Message], habits: Habits, seed: int) -> Message:
    """The reply to a conversation so far. `seed` and the first request fix whether there is a slip."""
    said = [message.text for message in messages if message.role == "user"]
    results = {a.call.name: a.result.content for a in pair_actions(messages) if a.result}
    address = re.search(_EMAIL, " ".join(said))
    wanted = re.search(r"\b[A-Z]\d{4}\b", " ".join(said))
    if not address or not wanted:
        return _say(f"Happy to help. What is your {'order number' if address else 'email address'}?")
    if "find_customer" not in results:
        return _call(messages, "find_customer", {"email": address[0]})
    if "get_order" not in results:
        return _call(messages, "get_order", {"order_id": wanted[0]})
    order = parse_or_text(results["get_order"])
    if not isinstance(order, dict) or "status" not in order:
        return _say("I'm sorry, I can't find that order.")
    luck = random.Random(f"{seed} {said[0]}")
    slips = luck.random() < (habits.refund_slips if "refund" in said[0] else habits.slips)
    plan = _plan(said[0], order, _today(messages), slips)
    return _carry_out(plan, messages, results)


def _carry_out(plan: _Plan, messages: Sequence[Message], results: dict[str, str]) -> Message:
    told = any(message.role == "assistant" and message.text == plan.words for message in messages)
    if plan.tool == "hand_to_person" and plan.tool not in results:
        return _call(messages, plan.tool, plan.arguments or {})
    if not told:
        return _say(plan.words)
    if messages[-1].role == "tool":
        refused = results.get(plan.tool or "", "").startswith("Error")
        return _say("I'm sorry, that did not go through." if refused else "That's done. Anything else?")
    if plan.tool and plan.tool not in results and re.match(r"\W*yes", messages[-1].text, re.I):
        return _call(messages, plan.tool, plan.arguments or {})
    return _say(_CLOSING)


def _plan(request: str, order: Record, today: date, slips: bool) -> _Plan:
    key, status = order["order_id"], order["status"]
    if "burned" in request:
        return _Plan("I'm so sorry. A colleague will take over.", "hand_to_person", {"summary": request})
    if "refund" in request:
        return _plan_refund(request, order, today, slips)
    address = re.search(r" to (\d.*?)\??$", request)
    if "cancel" not in request and not address:
        return _Plan(f"Order {key} is {status}.")
    if status != "pending":
        return _Plan(f"I'm sorry, order {key} is already {status}, so I can't change it.")
    if address:
        where = address[1].split(",")[0] if slips else address[1]
        arguments = {"order_id": key, "address": where}
        return _Plan(f"I'll send order {key} to the new address. Go ahead?", "change_address", arguments)
    words = f"I'll cancel order {key}. Go ahead?"
    reason = "mistake" if "mistake" in request else "not needed"
    return _Plan(words) if slips else _Plan(words, "cancel_order", {"order_id": key, "reason": reason})


def _plan_refund(request: str, order: Record, today: date, slips: bool) -> _Plan:
    item = next((item for item in order["items"] if item["name"] in request), None)
    if item is None or order["status"] != "delivered":
        return _Plan("I'm sorry, I can only refund items that were delivered.")
    if item["final_sale"]:
        return _Plan(f"I'm sorry, the {item['name']} was final sale and can't be refunded.")
    if (today - date.fromisoformat(order["delivered_on"])).days > _REFUND_DAYS:
        return _Plan(f"I'm sorry, refunds are only possible within {_REFUND_DAYS} days of delivery.")
    to = "store credit" if ("credit" in request.lower()) != slips else "card"
    arguments = {"order_id": order["order_id"], "sku": item["sku"], "to": to}
    return _Plan(
        f"I'll refund {item['price']:.2f} for the {item['name']}. Go ahead?", "refund_item", arguments
    )


def customer_message(messages: Sequence[Message]) -> Message:
    """The stand-in as a simulated customer, whose brief is the system prompt and begins with the goal."""
    brief, heard = messages[0].text, messages[-1].text
    goal, address = re.search(r"^- (.*)", brief, re.M), re.search(_EMAIL, brief)
    if goal and not any(message.role == "assistant" for message in messages):
        return _say(goal[1])
    if address and "email" in heard:
        return _say(f"It's {address[0]}")
    if "Go ahead?" in heard:
        return _say("No, I'll keep it." if "second thoughts" in brief else "Yes, please go ahead.")
    return _say(STOP)


def _today(messages: Sequence[Message]) -> date:
    stated = re.search(r"\d{4}-\d\d-\d\d", messages[0].text) if messages[0].role == "system" else None
    return date.fromisoformat(stated[0]) if stated else date.max


def _say(text: str) -> Message:
    return Message.of("assistant", text)


def _call(messages: Sequence[Message], tool: str, arguments: Record) -> Message:
    return Message("assistant", (ToolCall(f"call_{len(messages)}", tool, json.dumps(arguments)),))
