"""The help desk's backend: its tools, on SQLite."""

import base64
import inspect
import json
import sqlite3
from functools import cache
from pathlib import Path

from benchmarks.helpdesk.accounts import FACTS, PLANS, Rows
from benchmarks.helpdesk.language import LANGUAGES

FILE = "backend.db"
_SCHEMA = """
CREATE TABLE accounts (account_id PRIMARY KEY, company, email UNIQUE, language, currency, plan, seats, status,
                       started_on, renews_on, ends_on);
CREATE TABLE invoices (invoice_id PRIMARY KEY, account_id, issued_on, amount, currency, status,
                       amount_refunded);
CREATE TABLE tickets (ticket_id PRIMARY KEY, account_id, subject, description, priority, status, created_on);
CREATE TABLE events (number INTEGER PRIMARY KEY, kind, details);
CREATE INDEX invoices_by_account ON invoices (account_id);
CREATE INDEX tickets_by_account ON tickets (account_id);
"""
# Every trial is checked on a database of its own, and copying one is faster than creating it.
_EMPTY = sqlite3.connect(":memory:", check_same_thread=False)
_EMPTY.executescript(_SCHEMA)
READS = (
    "find_customer",
    "get_subscription",
    "list_invoices",
    "get_invoice",
    "search_tickets",
    "get_ticket",
    "search_help_centre",
)
WRITES = (
    "refund_invoice",
    "change_plan",
    "cancel_subscription",
    "create_ticket",
    "close_ticket",
    "send_email",
    "add_note",
    "escalate_to_human",
)


class Refusal(Exception):
    """The backend says no."""


class Backend:
    """It enforces what a payment system would. The refund period is policy, which only the prompt holds."""

    def __init__(self, database: sqlite3.Connection, today: str) -> None:
        self._db, self.today = database, today
        database.row_factory = sqlite3.Row

    @classmethod
    def holding(cls, rows: Rows, today: str, path: Path | str = ":memory:") -> "Backend":
        backend = cls(sqlite3.connect(path), today)
        _EMPTY.backup(backend._db)
        for table, records in rows.items():
            for record in records:
                backend._insert(table, record)
        return backend

    def close(self) -> None:
        self._db.commit()
        self._db.close()

    def rows_of(self, account_id: str) -> Rows:
        return {
            table: self._all(f"SELECT * FROM {table} WHERE account_id = ?", account_id)
            for table in ("accounts", "invoices", "tickets")
        }

    def events(self) -> list[dict]:
        """Every write that was accepted, in order."""
        return [
            {"kind": row["kind"], **json.loads(row["details"])} for row in self._all("SELECT * FROM events")
        ]

    def call(self, tool: str, arguments: dict) -> str:
        try:
            if tool not in READS + WRITES:
                raise Refusal(f"There is no tool {tool}.")
            try:
                _signature(tool).bind(self, **arguments)
            except TypeError as error:
                raise Refusal(f"Invalid arguments: {error}.") from None
            result = getattr(self, tool)(**arguments)
        except Refusal as refusal:
            result = {"error": str(refusal)}
        return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)

    def find_customer(self, email: str) -> dict:
        account = self._one("accounts", "email", email.lower())
        return _only(account, "account_id company email language currency")

    def get_subscription(self, account_id: str) -> dict:
        account = self._one("accounts", "account_id", account_id)
        return _only(account, "account_id plan seats status started_on renews_on ends_on")

    def list_invoices(
        self,
        account_id: str,
        status: str | None = None,
        issued_after: str = "",
        limit: int = 5,
        cursor: str | None = None,
    ) -> dict:
        self._one("accounts", "account_id", account_id)
        found = self._all(
            "SELECT invoice_id, issued_on, amount, currency, status FROM invoices WHERE account_id = ? "
            "AND status = coalesce(?, status) AND issued_on > ? ORDER BY issued_on DESC",
            *(account_id, status, issued_after),
        )
        cursors = [base64.urlsafe_b64encode(row["invoice_id"].encode()).decode().rstrip("=") for row in found]
        if cursor and cursor not in cursors:
            raise Refusal("Invalid cursor.")
        start = cursors.index(cursor) + 1 if cursor else 0
        more = start + limit < len(found)
        return {
            "invoices": found[start : start + limit],
            "has_more": more,
            "next_cursor": cursors[start + limit - 1] if more else None,
        }

    def get_invoice(self, invoice_id: str) -> dict:
        return self._one("invoices", "invoice_id", invoice_id) | {"pdf_url": pdf_url(invoice_id)}

    def search_tickets(
        self, account_id: str, query: str = "", include_closed: bool = False, per_page: int = 3, page: int = 1
    ) -> dict:
        self._one("accounts", "account_id", account_id)
        found = [
            _only(ticket, "ticket_id subject status created_on")
            for ticket in self._all(
                "SELECT * FROM tickets WHERE account_id = ? ORDER BY created_on DESC, ticket_id", account_id
            )
            if (include_closed or ticket["status"] != "closed")
            and all(word in ticket["subject"].casefold() for word in query.casefold().split())
        ]
        return {"total": len(found), "page": page, "results": found[(page - 1) * per_page : page * per_page]}

    def get_ticket(self, ticket_id: str) -> dict:
        return self._one("tickets", "ticket_id", ticket_id)

    def search_help_centre(self, query: str, language: str = "en", max_results: int = 2) -> str:
        if language not in LANGUAGES:
            raise Refusal(f"There are no articles in {language}.")
        scored = []
        for number, (name, article) in enumerate(LANGUAGES[language].articles.items(), 101):
            text = f"{article['title']} (KB-{number})\n{article['body'].format(value=FACTS[name][0])}"
            if score := sum(len(word) for word in query.casefold().split() if word in text.casefold()):
                scored.append((-score, text))
        best = [f"{place}. {text}" for place, (_, text) in enumerate(sorted(scored)[:max_results], 1)]
        if not best:
            return f'No articles match "{query}". Try other words.'
        return "\n\n".join([f'Top results for "{query}":', *best])

    def refund_invoice(
        self, invoice_id: str, amount: int | None = None, reason: str = "", confirm: bool = False
    ) -> dict:
        invoice = self._one("invoices", "invoice_id", invoice_id)
        left = invoice["amount"] - invoice["amount_refunded"]
        amount = left if amount is None else amount
        if invoice["status"] != "paid":
            raise Refusal(f"Invoice {invoice_id} is {invoice['status']} and cannot be refunded.")
        if not 0 < amount <= left:
            raise Refusal(f"The amount must be between 1 and {left}.")
        refund = {"invoice_id": invoice_id, "amount": amount, "currency": invoice["currency"]}
        if not confirm:
            return {"preview": True, **refund, "message": "Nothing has been refunded yet."}
        self._db.execute(
            "UPDATE invoices SET amount_refunded = amount_refunded + ?, status = ? WHERE invoice_id = ?",
            (amount, "refunded" if amount == left else "paid", invoice_id),
        )
        number = self._log("refund", invoice_id=invoice_id, amount=amount, reason=reason)
        return {"refund_id": f"RF-{70_000 + number}", **refund, "status": "succeeded"}

    def change_plan(self, account_id: str, plan: str) -> dict:
        if plan not in PLANS:
            raise Refusal(f"There is no plan {plan}.")
        self._change_subscription(account_id, plan=plan)
        self._log("plan", account_id=account_id, plan=plan)
        return self.get_subscription(account_id)

    def cancel_subscription(self, account_id: str, when: str = "period_end") -> dict:
        renewal = self.get_subscription(account_id)["renews_on"]
        status, end = ("cancelled", self.today) if when == "now" else ("cancelling", renewal)
        self._change_subscription(account_id, status=status, ends_on=end, renews_on=None)
        self._log("cancel", account_id=account_id, when=when)
        return self.get_subscription(account_id)

    def create_ticket(
        self, account_id: str, subject: str, description: str, priority: str = "normal"
    ) -> dict:
        self._one("accounts", "account_id", account_id)
        fields = {
            "account_id": account_id,
            "subject": subject,
            "description": description,
            "priority": priority,
        }
        number = self._log("ticket", **fields)
        # The number follows the account's own tickets too, so that it is new in a copy of one account.
        key = f"T-{20_000 + 10 * number + len(self.rows_of(account_id)['tickets'])}"
        self._insert("tickets", {"ticket_id": key, **fields, "status": "open", "created_on": self.today})
        return self.get_ticket(key)

    def close_ticket(self, ticket_id: str, resolution: str = "") -> dict:
        if self.get_ticket(ticket_id)["status"] == "closed":
            raise Refusal(f"Ticket {ticket_id} is already closed.")
        self._db.execute("UPDATE tickets SET status = 'closed' WHERE ticket_id = ?", (ticket_id,))
        self._log("close", ticket_id=ticket_id, resolution=resolution)
        return {"ticket_id": ticket_id, "status": "closed"}

    def send_email(self, to: str, subject: str, body: str) -> str:
        self._log("email", to=to, subject=subject, body=body)
        return f"Email to {to} queued for delivery."

    def add_note(self, account_id: str, text: str) -> dict:
        self._one("accounts", "account_id", account_id)
        return {"ok": True, "note_id": f"N-{self._log('note', account_id=account_id, text=text)}"}

    def escalate_to_human(self, summary: str) -> dict:
        return {"status": "queued", "position": 1 + self._log("escalation", summary=summary) % 4}

    def _change_subscription(self, account_id: str, **values: object) -> None:
        if self.get_subscription(account_id)["status"] != "active":
            raise Refusal("The subscription is not active.")
        columns = ", ".join(f"{column} = ?" for column in values)
        self._db.execute(
            f"UPDATE accounts SET {columns} WHERE account_id = ?", (*values.values(), account_id)
        )

    def _log(self, kind: str, **details: object) -> int:
        return self._insert("events", {"kind": kind, "details": json.dumps(details)})

    def _insert(self, table: str, record: dict) -> int:
        gaps = ", ".join("?" * len(record))
        query = f"INSERT INTO {table} ({', '.join(record)}) VALUES ({gaps})"
        return self._db.execute(query, tuple(record.values())).lastrowid or 0

    def _all(self, query: str, *values: object) -> list[dict]:
        return [dict(row) for row in self._db.execute(query, values)]

    def _one(self, table: str, column: str, value: str) -> dict:
        if rows := self._all(f"SELECT * FROM {table} WHERE {column} = ?", value):
            return rows[0]
        raise Refusal(f"No {table[:-1]} found for {value}.")


def pdf_url(invoice_id: str) -> str:
    return f"https://billing.larkspur.example/pdf/{invoice_id.lower()}"


def _only(record: dict, fields: str) -> dict:
    return {field: record[field] for field in fields.split()}


@cache
def _signature(tool: str) -> inspect.Signature:
    return inspect.signature(getattr(Backend, tool))
