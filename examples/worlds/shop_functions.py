"""The demo shop's tools as functions. With no `reset`, a trial starts from its recording's records.

runback replay suite --world examples/worlds/shop_functions.py ...
"""

from datetime import date

from runback import Refused


def find_customer(state, email):
    if email not in state["customers"]:
        raise Refused("customer not found")
    return state["customers"][email]


def get_order(state, order_id):
    if order_id not in state["orders"]:
        raise Refused("order not found")
    return state["orders"][order_id]


def cancel_order(state, order_id, reason):
    order = _in_status(state, order_id, "pending")
    order.update(status="cancelled", cancel_reason=reason)
    return order


def change_address(state, order_id, address):
    order = _in_status(state, order_id, "pending")
    order["address"] = address
    return order


def refund_item(state, order_id, sku, to, *, trial):
    order = _in_status(state, order_id, "delivered")
    # The recording's time, so that the verdict is the same next month.
    if (trial.time.date() - date.fromisoformat(order["delivered_on"])).days > 30:
        raise Refused("too late for a refund")
    prices = {item["sku"]: item["price"] for item in order["items"]}
    if sku not in prices:
        raise Refused("item not found")
    order["refunds"].append({"sku": sku, "amount": prices[sku], "to": to})
    return order


def _in_status(state, order_id, status):
    order = get_order(state, order_id)
    if order["status"] != status:
        raise Refused(f"order is not {status}")
    return order
