"""Small backends that do not answer in JSON, each with the traffic of customers who use it.

Every backend is a function from a state and a call to a text, so a test can ask it what the truth is.
"""

import datetime
import enum
import json
import random
from copy import deepcopy
from dataclasses import dataclass
from decimal import Decimal

import yaml

from tests.support.actions import talk

PEOPLE = ["Ada Okafor", "Bo Lindqvist", "Chen Wei", "Dara O'Neill", "Éloïse Marchand", "Farid van der Berg"]
TOPICS = [
    "Budget review",
    "Team lunch",
    "Launch plan for spring",
    "Interview",
    "Yoga",
    "Board call",
    "Demo day",
]
STREETS = ["12 Oak Lane, Leeds", "7 Rue Haute, Lyon", "1 Mill Road, Cork", "340 Elm Street, Austin"]
SENTENCES = [
    "Thanks for getting back to me so quickly.",
    "The figures are in the shared folder, as agreed.",
    "Could we move this to next week? Nobody is in on Friday.",
    "I have asked the supplier again, and will write when they answer.",
    "Note: the lift is out of order.",
]


class Status(enum.Enum):
    PENDING = "pending"
    SHIPPED = "shipped"
    CANCELLED = "cancelled"


@dataclass
class Line:
    sku: str
    count: int


@dataclass
class Order:
    order_id: str
    status: Status
    total: Decimal
    placed: datetime.date
    address: str
    lines: list


def _as_object(o):
    lines = [Line(**line) for line in o["lines"]]
    placed, total = datetime.date.fromisoformat(o["placed"]), Decimal(f"{o['total']:.2f}")
    return Order(o["order_id"], Status(o["status"]), total, placed, o["address"], lines)


def _labelled(o):
    lines = "".join(f"\n  - {line['count']} x {line['sku']}" for line in o["lines"])
    tracking = f"\nTracking: TRK{o['order_id'][2:]}" if o["status"] == "shipped" else ""
    return (
        f"Order ID: {o['order_id']}\nStatus: {o['status']}\nTotal: ${o['total']:,.2f}{tracking}\n"
        f"Ship to: {o['address']}\nItems:{lines}"
    )


def _sentence(o):
    return f"Order {o['order_id']} is {o['status']}. It goes to {o['address']} and costs ${o['total']:.2f}."


def _listing(orders, customer):
    rows = [f"{n}. {o['order_id']} ({o['status']}) - ${o['total']:.2f}" for n, o in enumerate(orders, 1)]
    return "\n".join([f"Found {len(rows)} order{'s' * (len(rows) != 1)} for {customer}:", *rows])


def _each(one, between):
    return lambda orders, _: between.join(map(one, orders))


def _mcp(text):
    return json.dumps({"type": "text", "text": text, "annotations": None})


def _markdown(o):
    return f"## Order {o['order_id']}\n\n- **Status**: {o['status']}\n- **Address**: {o['address']}\n"


def _inline(o):
    return f"Id: {o['order_id']} | State: {o['status']} | Address: {o['address']} | Sum: {o['total']:.2f} EUR"


def _german(o):
    return "Die Bestellung {order_id} vom {placed} hat den Status {status} (Ziel: {address}).".format(**o)


def _japanese(o):
    return f"注文{o['order_id']}の状態は{o['status']}です。配送先は{o['address']}です。"


def _dated(o):
    return o | {"placed": datetime.date.fromisoformat(o["placed"])}


def _pydantic(o):
    return " ".join(f"{name}={value!r}" for name, value in vars(_as_object(o)).items())


# How a shop spells one order, and a customer's list of them.
SPELLINGS = {
    "yaml": (
        lambda o: yaml.safe_dump(_dated(o)).strip(),
        lambda os, _: yaml.safe_dump(list(map(_dated, os))).strip(),
    ),
    "yaml as given": (
        lambda o: yaml.safe_dump(o, sort_keys=False, allow_unicode=True),
        lambda os, _: f"Your {len(os)} newest orders:\n" + yaml.safe_dump(os, sort_keys=False),
    ),
    "dataclass": (lambda o: repr(_as_object(o)), lambda os, _: repr(list(map(_as_object, os)))),
    "pydantic": (_pydantic, lambda os, _: repr(list(map(_as_object, os)))),
    "json after a line": (
        lambda o: f"Details of {o['order_id']}:\n```json\n{json.dumps(o, indent=2)}\n```",
        lambda os, _: json.dumps(os, indent=4),
    ),
    "labels": (_labelled, _each(_labelled, "\n\n")),
    "labels and a numbered list": (_labelled, _listing),
    "labels in an envelope": (lambda o: _mcp(_labelled(o)), lambda os, c: _mcp(_listing(os, c))),
    "labels from Windows": (
        lambda o: _labelled(o).replace("\n", "\r\n"),
        lambda os, c: _listing(os, c).replace("\n", "\r\n"),
    ),
    "markdown": (_markdown, _each(_markdown, "\n---\n")),
    "one line": (_inline, _each(_inline, "\n")),
    "sentences": (_sentence, _each(_sentence, "\n")),
    "a list in a sentence": (
        _sentence,
        lambda os, _: "Your orders: " + ", ".join(f"{o['order_id']} ({o['status']})" for o in os) + ".",
    ),
    "german": (_german, _each(_german, "\n")),
    "japanese": (_japanese, _each(_japanese, "\n")),
}


class Backend:
    """A method for each tool, which changes `state`."""

    def __init__(self, number):
        self.number, self.draw = number, random.Random(number)

    def __call__(self, tool, arguments):
        return getattr(self, tool)(**arguments)


class Shop(Backend):
    def __init__(self, number, spelling):
        super().__init__(number)
        self._one, self._many = SPELLINGS[spelling]
        self._say = _mcp if "envelope" in spelling else str
        self.customer, draw = f"C-{300 + number}", self.draw
        self.ids = [f"A-{1000 + 10 * number + n}" for n in range(1 + number % 3)]
        self.orders = {
            key: {
                "order_id": key,
                "status": "shipped" if n == 1 else "pending",
                "total": draw.randrange(500, 90000) / 100,
                "placed": f"2026-03-{draw.randrange(10, 28)}",
                "address": draw.choice(STREETS),
                "lines": [
                    {"sku": f"TEA-{draw.randrange(99)}", "count": draw.randint(1, 4)} for _ in range(n + 1)
                ],
            }
            for n, key in enumerate(self.ids)
        }

    def list_orders(self, customer_id):
        if customer_id != self.customer:
            return self._say(f"No orders found for {customer_id}.")
        return self._many(list(self.orders.values()), customer_id)

    def get_order(self, order_id):
        return (
            self._one(self.orders[order_id])
            if order_id in self.orders
            else self._say(f"Error: no order {order_id}")
        )

    def cancel_order(self, order_id):
        if self.orders[order_id]["status"] != "pending":
            return self._say(f"Error: {order_id} is not pending")
        self.orders[order_id]["status"] = "cancelled"
        return self._say(f"Order {order_id} has been cancelled.")

    def change_address(self, order_id, address):
        self.orders[order_id]["address"] = address
        return self._say("The address was updated.")

    def job(self):
        first = {"order_id": self.ids[0]}
        reads = [("get_order", {"order_id": key}) for key in self.ids]
        calls = [("list_orders", {"customer_id": self.customer}), *reads]
        if self.number % 2:
            calls += [
                (
                    "change_address",
                    first | {"address": f"{self.number} {STREETS[self.number % 4][2:].strip()}"},
                )
            ]
            return [*calls, reads[0], ("list_orders", {"customer_id": f"C-{self.number}"})]
        calls += [("cancel_order", {"order_id": key}) for key in self.ids[1:2]]
        return [*calls, ("cancel_order", first), reads[0], ("get_order", {"order_id": f"A-{self.number}"})]


class Bank(Backend):
    """YAML, with a list of payments, and a write that returns the record that it makes."""

    def __init__(self, number):
        super().__init__(number)
        self.account = f"GB{4000 + number}"
        self.payments = [
            self._payment(n, self.draw.choice(TOPICS), self.draw.randrange(900) / 4) for n in range(3)
        ]

    def _payment(self, n, subject, amount):
        made = {
            "amount": amount,
            "account": self.account,
            "due": datetime.datetime.fromisoformat(f"2026-05-1{n} 09:30"),
        }
        return made | {"id": f"P{self.number:03}{n}", "subject": subject, "state": "scheduled"}

    def get_payments(self, account):
        return yaml.safe_dump(self.payments).strip()

    def update_payment(self, payment_id, amount, subject):
        (payment,) = (each for each in self.payments if each["id"] == payment_id)
        payment |= {"amount": amount, "subject": subject}
        return yaml.safe_dump(payment).strip()

    def job(self):
        change = {
            "payment_id": self.payments[1]["id"],
            "amount": 20.5 + self.number,
            "subject": SENTENCES[self.number % 5],
        }
        return [("get_payments", {"account": self.account}), ("update_payment", change)]


class Mailbox(Backend):
    """Labelled lines, and a body of several paragraphs."""

    def __init__(self, number):
        super().__init__(number)
        draw = self.draw
        self.mails = {
            f"m{number}x{n}": {
                "from": draw.choice(PEOPLE),
                "subject": "Re: " * draw.randrange(2) + draw.choice(TOPICS),
                "folder": "inbox",
                "body": "\n\n".join(
                    [
                        draw.choice(["Hello,", "Hi Sam,", "Dear all"]),
                        *draw.sample(SENTENCES, draw.randint(1, 3)),
                    ]
                ),
            }
            for n in range(2)
        }
        self.ids = list(self.mails)

    def read_email(self, email_id):
        mail = self.mails[email_id]
        head = f"ID: {email_id}\nFrom: {mail['from']}\nSubject: {mail['subject']}\nFolder: {mail['folder']}"
        return f"{head}\n\n{mail['body']}"

    def move_email(self, email_id, folder):
        self.mails[email_id]["folder"] = folder
        return f"Moved {email_id} to {folder}."

    def job(self):
        reads = [("read_email", {"email_id": key}) for key in self.ids]
        folder = ["archive", "spam", "later"][self.number % 3]
        return [*reads, ("move_email", {"email_id": self.ids[0], "folder": folder}), reads[0]]


class Calendar(Backend):
    """One sentence for each event, and no tool that reads a single one."""

    def __init__(self, number):
        super().__init__(number)
        self.user, draw = f"u{number}@example.com", self.draw
        self.events = {
            f"ev_{number}{n}": [
                draw.choice(TOPICS),
                f"2026-06-1{n} {draw.randint(10, 17)}:00",
                draw.choice(PEOPLE),
            ]
            for n in range(2 + number % 2)
        }
        self.ids = list(self.events)

    def list_events(self, user):
        rows = [f"- {title} at {time} with {who} [{key}]" for key, (title, time, who) in self.events.items()]
        return "\n".join([f"You have {len(rows)} events:", *rows, "", "Times are in UTC."])

    def reschedule_event(self, event_id, start):
        self.events[event_id][1] = start
        return "Done."

    def job(self):
        read = ("list_events", {"user": self.user})
        return [
            read,
            ("reschedule_event", {"event_id": self.ids[0], "start": f"2026-07-{10 + self.number} 09:00"}),
            read,
        ]


class Chat(Backend):
    """A channel's messages, one on a line."""

    def __init__(self, number):
        super().__init__(number)
        self.channel = f"team-{number}"
        draw = self.draw
        self.lines = [
            f"[2026-02-03 1{n}:{draw.randint(10, 59)}] {draw.choice(PEOPLE)}: {draw.choice(SENTENCES)}"
            for n in range(draw.randint(1, 4))
        ]

    def read_channel(self, channel):
        return "\n".join([f"Messages in #{channel}:", *self.lines])

    def job(self):
        return [("read_channel", {"channel": self.channel})]


def conversation(backend, calls=None):
    """What a customer's calls get from a copy of the backend."""
    backend = deepcopy(backend)
    return talk(backend.number, *((*call, backend(*call)) for call in calls or backend.job()))


def traffic(make, customers=12):
    return [conversation(make(number)) for number in range(customers)]
