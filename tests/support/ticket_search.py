"""A ticket system with one search, whose habits can be chosen, and agents that search it at random."""

import base64
import hashlib
import json
from dataclasses import dataclass
from itertools import count
from random import Random

from runback_proxy.messages import ToolSpec
from tests.support.actions import talk

SEARCH = "search_tickets"
STATUSES = ["open", "pending", "closed"]
THINGS = ["printer", "invoice", "laptop", "password", "router", "refund", "monitor", "badge"]
TROUBLES = ["broken", "missing", "slow", "wrong", "late"]
PAGING = ["none", "cap", "limit", "offset", "page", "token", "base64", "last_id"]
_PAGING_ARGUMENTS = {
    "limit": ["limit"],
    "offset": ["limit", "offset"],
    "page": ["per_page", "page"],
    "token": ["limit", "cursor"],
    "base64": ["limit", "cursor"],
    "last_id": ["limit", "starting_after"],
}


@dataclass(frozen=True)
class Habits:
    """`whose` tickets a call sees: `everyone`'s, those of the `account` that it names, or `signed_in`."""

    paging: str = "none"
    envelope: str = "bare"
    order: str | None = "-created"
    until: str = "whole day"
    exact_case: bool = False
    text: str = "contains"
    says_none: bool = False
    whose: str = "everyone"
    usual: int = 5
    largest: int = 100
    # How far back a search goes unless it is told.
    since: str = ""

    @classmethod
    def drawn(cls, random, paging):
        return cls(
            paging=paging,
            envelope=random.choice(["bare", "total", "more", "count"]),
            order=random.choice(["-created", "created", "ticket_id", "-priority", None]),
            until=random.choice(["whole day", "midnight", "before"]),
            exact_case=random.random() < 0.3,
            text=random.choice(["contains", "all_words"]),
            says_none=random.random() < 0.4,
            whose=random.choice(["everyone", "account", "signed_in"]),
            usual=random.choice([3, 5, 8]),
            largest=random.choice([8, 100]),
            since=random.choice(["", "", "", "2025-03-08"]),
        )

    @property
    def tools(self):
        names = ["status", "query", "min_priority", "created_from", "created_to"]
        names += ["account_id"] * (self.whose == "account") + _PAGING_ARGUMENTS.get(self.paging, [])
        numbers = ("min_priority", "limit", "offset", "page", "per_page")
        properties = {name: {"type": "integer" if name in numbers else "string"} for name in names}
        required = ["account_id"] * (self.whose == "account")
        return (ToolSpec(SEARCH, parameters={"properties": properties, "required": required}),)


def account(number):
    return f"AC-{700 + number}"


def tickets_of(habits, customer):
    """Each customer has tickets of their own, unless everyone sees the same."""
    owner = 0 if habits.whose == "everyone" else customer + 1
    random = Random(owner)
    numbers = random.sample(range(100), 30 if owner == 0 else random.randint(4, 16))
    return [
        {
            "ticket_id": f"T-{1000 + 100 * owner + number}",
            "subject": f"{random.choice(THINGS)} is {random.choice(TROUBLES)}".capitalize(),
            "status": random.choice(STATUSES),
            "priority": random.randint(1, 5),
            "created": f"2025-03-{random.randint(1, 28):02}T{random.randint(8, 18):02}:{number % 60:02}:00",
        }
        for number in numbers
    ]


class Desk:
    """The real backend, for one conversation."""

    def __init__(self, habits, customer=0):
        self.habits, self.customer = habits, customer
        self.tickets = tickets_of(habits, customer)
        self._numbers = count()

    def call(self, tool, arguments):
        result = getattr(self, tool)(**arguments)
        return result if isinstance(result, str) else json.dumps(result)

    def get_ticket(self, ticket_id):
        found = (ticket for ticket in self.tickets if ticket["ticket_id"] == ticket_id)
        return next(found, {"error": f"No ticket {ticket_id}"})

    def close_ticket(self, ticket_id):
        self.get_ticket(ticket_id)["status"] = "closed"
        return self.get_ticket(ticket_id)

    def delete_ticket(self, ticket_id):
        self.tickets.remove(self.get_ticket(ticket_id))
        return "Deleted."

    def create_ticket(self, subject, priority):
        ticket = {"ticket_id": f"T-9{self.customer:02}{next(self._numbers)}", "subject": subject}
        self.tickets.append(
            ticket | {"status": "open", "priority": priority, "created": "2025-03-29T09:00:00"}
        )
        return self.tickets[-1]

    def count_tickets(self, **filters):
        return {"count": len(self._found(**filters))}

    def _found(self, account_id=None, status=None, query="", min_priority=0, created_from="", created_to="9"):
        habits = self.habits
        created_from = created_from or habits.since
        spell = str if habits.exact_case else str.lower
        end = created_to + {"whole day": "T23:59:59", "midnight": "T00:00:00", "before": ""}[habits.until]
        parts = [spell(query)] if habits.text == "contains" else spell(query).split()
        found = [
            ticket
            for ticket in self.tickets
            if status is None or spell(status) == ticket["status"]
            if all(part in spell(ticket["subject"]) for part in parts)
            if ticket["priority"] >= min_priority and created_from <= ticket["created"] <= end
        ]
        if habits.order:
            found.sort(key=lambda ticket: ticket[habits.order.lstrip("-")], reverse="-" in habits.order)
        return found

    def _cursor(self, found, end):
        last = found[end - 1]["ticket_id"]
        return {
            "token": hashlib.sha256(last.encode()).hexdigest()[:12],
            "base64": base64.b64encode(f"offset:{end}".encode()).decode(),
        }.get(self.habits.paging, last)

    def search_tickets(self, limit=None, per_page=None, offset=0, page=1, **filters):
        habits, cursor = self.habits, filters.pop("cursor", None) or filters.pop("starting_after", None)
        found = self._found(**filters)
        size = (
            len(found) if habits.paging == "none" else min(limit or per_page or habits.usual, habits.largest)
        )
        start = offset + (page - 1) * size
        if cursor:
            start = next((n for n in range(1, len(found) + 1) if self._cursor(found, n) == cursor), None)
            if start is None:
                return {"error": "Invalid cursor"}
        if not found and habits.says_none:
            return "No tickets found."
        rows = found[start : start + size]
        more = start + size < len(found)
        around = {
            "bare": {},
            "total": {"total": len(found)},
            "more": {"has_more": more},
            "count": {"count": len(rows)},
        }[habits.envelope]
        if habits.paging in ("token", "base64"):
            around["next_cursor"] = self._cursor(found, start + size) if more else None
        return {"tickets": rows, **around} if around else rows


def rows_in(content):
    value = json.loads(content) if content.startswith(("[", "{")) else []
    return value.get("tickets", []) if isinstance(value, dict) else value


def some_filters(random):
    def day():
        return f"2025-03-{random.randint(1, 28):02}"

    thing, trouble = random.choice(THINGS), random.choice(TROUBLES)
    choices = {
        "status": random.choice([*STATUSES, *STATUSES, "Open"]),
        "query": random.choice([thing, thing.capitalize(), trouble, trouble, f"{thing} {trouble}"]),
        "min_priority": random.randint(2, 5),
        "created_from": day(),
        "created_to": day(),
    }
    return dict(random.sample(sorted(choices.items()), random.choice([0, 0, 1, 1, 1, 2, 2, 3])))


def next_page(habits, arguments, content):
    """The call for the page after this result, or None where an agent would see that the list has ended."""
    rows, around = rows_in(content), json.loads(content) if content.startswith("{") else {}
    if not rows or around.get("has_more") is False or around.get("next_cursor", "") is None:
        return None
    step = {
        "offset": {"offset": arguments.get("offset", 0) + len(rows)},
        "page": {"page": arguments.get("page", 1) + 1},
        "token": {"cursor": around.get("next_cursor")},
        "base64": {"cursor": around.get("next_cursor")},
        "last_id": {"starting_after": rows[-1]["ticket_id"]},
    }.get(habits.paging)
    return step and arguments | step


def browse(habits, customer, random, call, searches=3, writes=0.0):
    """An agent that searches, turns pages, and with the chance `writes` makes or changes a ticket."""
    for _ in range(searches):
        arguments = some_filters(random)
        if habits.whose == "account":
            arguments["account_id"] = account(customer)
        if habits.paging in _PAGING_ARGUMENTS and random.random() < 0.6:
            arguments[_PAGING_ARGUMENTS[habits.paging][0]] = random.choice([1, 2, 4, 6, 10, 50])
        rows = []
        while arguments is not None:
            content = call(SEARCH, arguments)
            rows += rows_in(content)
            arguments = next_page(habits, arguments, content) if random.random() < 0.7 else None
        if random.random() < writes / 3:
            call(
                "create_ticket",
                {"subject": f"{random.choice(THINGS)} is late", "priority": random.randint(1, 5)},
            )
        elif rows and random.random() < writes:
            key = {"ticket_id": random.choice(rows)["ticket_id"]}
            call("get_ticket", key)
            call(random.choice(["close_ticket", "close_ticket", "delete_ticket"]), key)


def recording(habits, customer, agent):
    """The conversation in which `agent` is given a function that calls the real backend."""
    desk, actions = Desk(habits, customer), []

    def call(tool, arguments):
        actions.append((tool, arguments, desk.call(tool, arguments)))
        return actions[-1][2]

    agent(call)
    return talk(f"c{customer}", *actions, tools=habits.tools)


def traffic(habits, seed=0, customers=25, writes=0.0):
    random = Random(seed)
    return [
        recording(habits, n, lambda call, n=n: browse(habits, n, random, call, writes=writes))
        for n in range(customers)
    ]
