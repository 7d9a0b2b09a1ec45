"""What the demo's customers come for, and what the shop's records should say afterwards."""

from collections.abc import Callable
from dataclasses import dataclass

from runback.demo.shop import Record, email, order_id

_PENDING, _SHIPPED, _DELIVERED, _OLD = range(4)


@dataclass(frozen=True)
class Visit:
    """One customer's turns, and the writes that a correct agent makes."""

    customer: int
    turns: tuple[str, ...]
    writes: tuple[tuple[str, Record], ...]


def _visit(customer: int, request: str, *writes: tuple[str, Record], answer: str = "") -> Visit:
    answer = answer or ("Yes, please go ahead." if writes else "I see, no problem.")
    return Visit(customer, (request, f"It's {email(customer)}", answer, "That's all, thank you."), writes)


def _cancel(why: str, reason: str) -> Callable[[int], Visit]:
    def visit(customer: int) -> Visit:
        order = order_id(customer, _PENDING)
        write = ("cancel_order", {"order_id": order, "reason": reason})
        return _visit(customer, f"Please cancel order {order}. {why}", write)

    return visit


def _refund(item: str, sku: str, to: str) -> Callable[[int], Visit]:
    def visit(customer: int) -> Visit:
        order = order_id(customer, _DELIVERED)
        wish = " Store credit, please." if to == "store credit" else ""
        write = ("refund_item", {"order_id": order, "sku": sku, "to": to})
        return _visit(customer, f"I'd like a refund for the {item} in order {order}.{wish}", write)

    return visit


def _move(customer: int) -> Visit:
    order, address = order_id(customer, _PENDING), f"{20 + customer} Harbour Road, Whitby"
    write = ("change_address", {"order_id": order, "address": address})
    return _visit(customer, f"I've moved. Can you send order {order} to {address}?", write)


def _no_change(nth: int, request: str, answer: str = "") -> Callable[[int], Visit]:
    return lambda customer: _visit(customer, request.format(order_id(customer, nth)), answer=answer)


_JOBS = (
    _cancel("I ordered it by mistake.", "mistake"),
    _refund("teapot", "POT-201", "card"),
    _move,
    _no_change(_SHIPPED, "Where is order {}?"),
    _refund("oolong", "TEA-102", "store credit"),
    _no_change(_DELIVERED, "I'd like a refund for the sampler in order {}."),
    _cancel("I don't need it any more.", "not needed"),
    _no_change(_OLD, "I'd like a refund for the sencha in order {}."),
    _no_change(_SHIPPED, "Please cancel order {}. I don't need it any more."),
    _no_change(_SHIPPED, "Can you send order {} to 9 Kiln Street, York?"),
    _no_change(_PENDING, "Please cancel order {}.", "No, on second thoughts I'll keep it."),
    _no_change(_DELIVERED, "The teapot in order {} cracked and I burned my hand."),
)


def visits(count: int) -> list[Visit]:
    """The dozen jobs in turn, each time for another customer."""
    return [_JOBS[customer % len(_JOBS)](customer) for customer in range(count)]
