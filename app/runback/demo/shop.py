"""The demo's backend: a tea shop's records, its policy and its tools."""

import json
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

Record = dict[str, Any]

PROMPT = """\
You are the support agent of Kettle & Leaf, an online tea shop.

The current time is {now:%Y-%m-%d %H:%M} UTC.

- Find the customer by email before anything else, and act only on their own orders.
- Look an order up before you change it, say what you are about to do, and wait for a yes.
- An order can be cancelled, or its address changed, only while it is pending.
- An item of a delivered order can be refunded within 30 days of delivery, unless it is final sale.
  The money goes to the card unless the customer asks for store credit.
- Hand complaints about health or safety to a person. Refuse anything else that these rules do not allow.
"""

_PEOPLE = ("Ada Brook", "Ben Okoro", "Cleo Marsh", "Dev Raman", "Eva Lind", "Finn Doyle", "Gia Conti")
CUSTOMERS = 72
_ITEMS = [
    {"sku": "TEA-101", "name": "sencha", "price": 12.5, "final_sale": False},
    {"sku": "TEA-102", "name": "oolong", "price": 18.0, "final_sale": False},
    {"sku": "POT-201", "name": "teapot", "price": 42.0, "final_sale": False},
    {"sku": "BOX-301", "name": "sampler", "price": 9.0, "final_sale": True},
]


class Declined(Exception):
    """The backend says no."""


class Shop:
    """Every customer has one pending, one shipped and two delivered orders, the last of them long ago."""

    def __init__(self, now: datetime) -> None:
        self.customers: dict[str, Record] = {}
        self.orders: dict[str, Record] = {}
        for number in range(CUSTOMERS):
            self._add_customer(number, now)

    def _add_customer(self, number: int, now: datetime) -> None:
        customer = f"C{100 + number}"
        orders = [order_id(number, nth) for nth in range(4)]
        name = _PEOPLE[number % len(_PEOPLE)]
        self.customers[customer] = {
            "customer_id": customer,
            "name": name,
            "email": email(number),
            "orders": orders,
        }
        stages = (("pending", None), ("shipped", None), ("delivered", 3 + number % 9), ("delivered", 75))
        for order, (status, days) in zip(orders, stages, strict=True):
            delivered = None if days is None else (now - timedelta(days)).date().isoformat()
            self.orders[order] = {
                "order_id": order,
                "customer_id": customer,
                "status": status,
                "address": f"{3 + number} Mill Lane, Leeds",
                "delivered_on": delivered,
                "items": _ITEMS,
                "refunds": [],
            }

    def orders_of(self, customer: int) -> list[Record]:
        return [self.orders[order_id(customer, nth)] for nth in range(4)]

    def call(self, tool: str, arguments: Record) -> str:
        try:
            return json.dumps(_TOOLS[tool](self, **arguments))
        except Declined as refusal:
            return f"Error: {refusal}"
        except (KeyError, TypeError):
            return "Error: no such tool, or wrong arguments"

    def find_customer(self, email: str) -> Record:
        for customer in self.customers.values():
            if customer["email"] == email:
                return customer
        raise Declined("customer not found")

    def get_order(self, order_id: str) -> Record:
        if order_id not in self.orders:
            raise Declined("order not found")
        return self.orders[order_id]

    def cancel_order(self, order_id: str, reason: str) -> Record:
        order = self._in_status(order_id, "pending")
        order.update(status="cancelled", cancel_reason=reason)
        return order

    def change_address(self, order_id: str, address: str) -> Record:
        order = self._in_status(order_id, "pending")
        order["address"] = address
        return order

    def refund_item(self, order_id: str, sku: str, to: str) -> Record:
        order = self._in_status(order_id, "delivered")
        prices = {item["sku"]: item["price"] for item in order["items"]}
        if sku not in prices:
            raise Declined("item not found")
        order["refunds"].append({"sku": sku, "amount": prices[sku], "to": to})
        return order

    def hand_to_person(self, summary: str) -> Record:
        return {"transferred": True}

    def _in_status(self, order_id: str, status: str) -> Record:
        order = self.get_order(order_id)
        if order["status"] != status:
            raise Declined(f"order is not {status}")
        return order


def email(number: int) -> str:
    return f"{_PEOPLE[number % len(_PEOPLE)].lower().replace(' ', '.')}{number}@example.com"


def order_id(customer: int, nth: int) -> str:
    return f"K{4000 + customer * 10 + nth}"


def _schema(name: str, description: str, **fields: str | list[str]) -> Record:
    properties = {
        field: {"type": "string", "enum" if isinstance(meaning, list) else "description": meaning}
        for field, meaning in fields.items()
    }
    parameters = {"type": "object", "properties": properties, "required": list(fields)}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


_ORDER = "An order id, such as K1234."
TOOL_SCHEMAS = [
    _schema("find_customer", "Find a customer and their orders.", email="The customer's email address."),
    _schema("get_order", "Look up an order.", order_id=_ORDER),
    _schema("cancel_order", "Cancel a pending order.", order_id=_ORDER, reason=["mistake", "not needed"]),
    _schema("change_address", "Change where a pending order goes.", order_id=_ORDER, address="As given."),
    _schema("refund_item", "Refund one item.", order_id=_ORDER, sku="The item.", to=["card", "store credit"]),
    _schema("hand_to_person", "Transfer the customer to a human colleague.", summary="What happened."),
]
_TOOLS: dict[str, Callable[..., Record]] = {
    name: getattr(Shop, name) for name in (schema["function"]["name"] for schema in TOOL_SCHEMAS)
}
