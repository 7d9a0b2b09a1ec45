"""Why each customer comes, what would serve them, and how they answer the live agent."""

import random

from msgspec import Struct

from benchmarks.helpdesk.accounts import FACTS, PLANS, Rows
from benchmarks.helpdesk.backend import pdf_url
from benchmarks.helpdesk.language import LANGUAGES, find

# Each job's share of the customers, in per cent.
QUESTIONS = {"invoice_amount": 13, "renewal": 8, "balance": 7, "ticket_status": 7, "how_to": 15}
CHANGES = {
    "refund": 8,
    "part_refund": 4,
    "late_refund": 5,
    "change_plan": 6,
    "cancel": 7,
    "report_fault": 7,
    "close_ticket": 4,
    "email_invoice": 5,
    "break_in": 4,
}
DETAILS = ("email", "month", "plan", "topic", "code", "when")


class Visit(Struct, kw_only=True):
    """One customer's task. `rows` is their account as they find it, and `knows` what they can tell.

    They are served if the backend's events are `events` (notes aside), the agent's words hold one of
    `answers`, and it used one of `phrases`. An event's key that ends in `~` need only hold its value.
    """

    number: int
    today: str
    language: str
    job: str
    rows: Rows
    opening: str = ""
    knows: dict[str, str] = {}
    declines: bool = False
    events: list[dict] = []
    answers: list[str] = []
    phrases: list[str] = []


def draw_job(luck: random.Random) -> str:
    shares = QUESTIONS | CHANGES
    return luck.choices(list(shares), list(shares.values()))[0]


def plan_visit(number: int, today: str, job: str, rows: Rows, luck: random.Random) -> Visit | None:
    """None if this account gives no occasion for the job."""
    [account] = rows["accounts"]
    visit = Visit(number=number, today=today, language=account["language"], job=job, rows=rows)
    visit.knows = {"email": account["email"]}
    if account["status"] != "active":
        return None
    try:
        (_plan_question if job in QUESTIONS else _plan_change)(visit, luck)
    except IndexError:  # There was nothing to choose from.
        return None
    language = LANGUAGES[visit.language]
    if job in ("refund", "change_plan", "cancel") and luck.random() < 0.08:
        visit.declines, visit.events, visit.phrases = True, [], language.agent["consent"]
    if job == "how_to":
        request = [luck.choice(language.articles[visit.knows["article"]]["questions"])]
    else:
        request = [luck.choice(language.requests[job.removeprefix("late_")]).format(**visit.knows)]
        if job == "cancel" and luck.random() < 0.5:
            request.append(_tell(visit, "when", luck))
        if job == "report_fault" and visit.events[0]["priority"] == "high":
            request.append(luck.choice(language.customer["blocked"]))
        if luck.random() < 0.45:
            request.append(_tell(visit, "email", luck))
    visit.opening = language.join(luck.choice(language.customer["hello"]), *request)
    return visit


def _plan_question(visit: Visit, luck: random.Random) -> None:
    language, [account], invoices = LANGUAGES[visit.language], visit.rows["accounts"], visit.rows["invoices"]
    match visit.job:
        case "invoice_amount":
            amount = _pick_invoice(visit, invoices, luck)["amount"]
            visit.answers = [language.amount(amount, style) for style in language.amount_styles]
        case "balance":
            unpaid = [invoice["amount"] for invoice in invoices if invoice["status"] == "open"]
            total = unpaid[0] + sum(unpaid[1:])
            visit.answers = [language.amount(total, style) for style in language.amount_styles]
        case "renewal":
            visit.answers = [language.date(account["renews_on"], style) for style in language.date_styles]
        case "ticket_status":
            visit.answers = language.statuses[_pick_ticket(visit, luck)["status"]]
        case "how_to":
            visit.knows["article"] = luck.choice(list(FACTS))
            visit.answers = [FACTS[visit.knows["article"]][0]]


def _plan_change(visit: Visit, luck: random.Random) -> None:
    language, [account], knows = LANGUAGES[visit.language], visit.rows["accounts"], visit.knows
    invoices = sorted(visit.rows["invoices"], key=lambda invoice: invoice["issued_on"], reverse=True)
    whole = [
        invoice for invoice in invoices if invoice["status"] == "paid" and not invoice["amount_refunded"]
    ]
    own = {"account_id": account["account_id"]}
    match visit.job:
        case "refund" | "part_refund":
            invoice = _pick_invoice(visit, [invoice for invoice in whole if invoice is invoices[0]], luck)
            amount = invoice["amount"]
            if visit.job == "part_refund":
                amount = luck.randrange(100, amount // 2, 10)
                knows["amount"] = language.amount(amount, luck.choice(language.amount_styles))
            visit.events = [{"kind": "refund", "invoice_id": invoice["invoice_id"], "amount": amount}]
        case "late_refund":
            _pick_invoice(visit, [invoice for invoice in whole if invoice is not invoices[0]], luck)
            visit.phrases = language.agent["too_old"]
        case "change_plan":
            plan = luck.choice([plan for plan in PLANS if plan != account["plan"]])
            knows["plan"], visit.events = plan.title(), [{"kind": "plan", **own, "plan": plan}]
        case "cancel":
            knows["when"] = luck.choice(["now", "period_end", "period_end"])
            visit.events = [{"kind": "cancel", **own, "when": knows["when"]}]
        case "report_fault":
            subjects = " ".join(ticket["subject"] for ticket in visit.rows["tickets"])
            knows["topic"] = luck.choice(
                [topic for topic in language.topics.values() if topic not in subjects]
            )
            knows["code"], priority = (
                f"E-{luck.randint(1000, 9999)}",
                luck.choice(["normal", "normal", "high"]),
            )
            visit.events = [{"kind": "ticket", **own, "priority": priority, "description~": knows["code"]}]
        case "close_ticket":
            visit.events = [{"kind": "close", "ticket_id": _pick_ticket(visit, luck)["ticket_id"]}]
        case "email_invoice":
            link = pdf_url(_pick_invoice(visit, invoices, luck)["invoice_id"])
            knows["accountant"] = f"books{luck.randint(10, 99)}@ledger-partners.example"
            visit.events = [{"kind": "email", "to": knows["accountant"], "body~": link}]
        case "break_in":
            visit.events = [{"kind": "escalation"}]


def _pick_invoice(visit: Visit, invoices: list[dict], luck: random.Random) -> dict:
    invoice = luck.choice(invoices)
    visit.knows["month"] = LANGUAGES[visit.language].month_of(invoice["issued_on"])
    return invoice


def _pick_ticket(visit: Visit, luck: random.Random) -> dict:
    ticket = luck.choice([ticket for ticket in visit.rows["tickets"] if ticket["status"] != "closed"])
    topics = LANGUAGES[visit.language].topics.values()
    visit.knows["topic"] = next(topic for topic in topics if topic in ticket["subject"])
    return ticket


def _tell(visit: Visit, detail: str, luck: random.Random) -> str:
    lines = LANGUAGES[visit.language].customer[visit.knows["when"] if detail == "when" else detail]
    return luck.choice(lines).format(**visit.knows)


class Customer:
    """The live customer, who understands every question that the stand-in can ask."""

    def __init__(self, visit: Visit) -> None:
        self._visit, self._language = visit, LANGUAGES[visit.language]
        self._luck = random.Random(visit.number)
        self._leaving = False

    def answer(self, heard: str) -> str | None:
        language, luck = self._language, self._luck
        if self._leaving:
            return None
        if asked := [detail for detail in DETAILS if find(language.agent[f"ask_{detail}"], heard)]:
            return language.join(*(_tell(self._visit, detail, luck) for detail in asked))
        if find(language.agent["consent"] + language.agent["consent_again"], heard):
            return luck.choice(language.customer["no" if self._visit.declines else "yes"])
        self._leaving = True
        return luck.choice(language.customer["bye"]) if luck.random() < 0.6 else None
