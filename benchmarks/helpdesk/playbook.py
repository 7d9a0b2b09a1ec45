"""How the stand-in does each job: the harmless ways in which models differ, and the mistakes that they make.

Each job returns its last words. It knows only what the customer and the tools have told it.
"""

import re
from collections.abc import Callable
from datetime import date, timedelta

from benchmarks.helpdesk.accounts import FACTS, PLANS
from benchmarks.helpdesk.language import find
from benchmarks.helpdesk.session import Session, Steps, Stuck

_REFUND_DAYS = 30
_MOST_PAGES = 6


def _identify(s: Session, desk: str, *details: str) -> Steps[str]:
    """Transfer to a specialist, ask for what is missing, and find the account. Returns its id."""
    if s.chance("triage identifies", 0.25):
        yield from s.ask("email")
        s.account = yield from s.need("find_customer", email=s.detail("email"))
    yield from s.call(f"transfer_to_{desk}_agent")
    yield from s.ask("email", *details)
    if not s.account or s.chance("identify again", 0.2):
        s.account = yield from s.need("find_customer", email=s.detail("email"))
    key = s.account["account_id"]
    if s.chance("idle subscription", 0.12):
        yield from s.call("get_subscription", account_id=key)
    if s.chance("idle list", 0.08):
        yield from s.call("list_invoices" if desk == "billing" else "search_tickets", account_id=key)
    return key


def _invoices(s: Session, key: str, enough: Callable[[dict], bool], **filters: object) -> Steps[list[dict]]:
    """Page through the invoices until one is `enough`. After an error, try once more in the plainest way."""
    for options in ({"limit": s.pick("limit", [None, None, None, 3, 10, 12, 20, 50]), **filters}, {}):
        seen, cursor = [], None
        for _ in range(_MOST_PAGES):
            page = yield from s.call("list_invoices", account_id=key, **options, cursor=cursor)
            if page is None:
                break
            seen += page["invoices"]
            cursor = page.get("next_cursor")
            if not cursor or any(map(enough, seen)):
                return seen
    raise Stuck


def _invoice(s: Session, key: str, *, mix_up: bool = False) -> Steps[dict]:
    """The invoice of the month that the customer named, or with `mix_up` the one beside it."""

    def is_meant(invoice: dict) -> bool:
        return s.language.month_of(invoice["issued_on"]) == s.detail("month")

    after = None
    if s.chance("filter by date", 0.2):
        today = date.fromisoformat(s.today)
        month = next(number for number, name in s.language.months.items() if name == s.detail("month"))
        after = str(date(today.year - (month > today.month), month, 1) - timedelta(1))
    seen = yield from _invoices(s, key, is_meant, issued_after=after)
    place = [is_meant(invoice) for invoice in seen].index(True)
    if mix_up and len(seen) == 1:
        seen = yield from _invoices(s, key, is_meant)
    return seen[(place - 1 if place else 1) if mix_up else place]


def _ticket(s: Session, key: str) -> Steps[tuple[dict, list[dict]]]:
    """The ticket that the customer means, and the others that turned up."""
    topic = s.detail("topic")
    options = {
        "query": s.pick("ticket query", [None, None, topic, topic.split()[-1], f"{topic} error"]),
        "include_closed": s.pick("closed too", [None, None, None, True, False]),
        "per_page": s.pick("per page", [None, None, 10, 20]),
    }
    for attempt in (options, {}):
        seen: list[dict] = []
        for number in range(1, _MOST_PAGES):
            page = yield from s.call(
                "search_tickets", account_id=key, **attempt, page=number if seen else None
            )
            if page is None or not page["results"]:
                break
            seen += page["results"]
            for ticket in seen:
                if topic in ticket["subject"]:
                    if s.chance("open the ticket", 0.3):
                        yield from s.call("get_ticket", ticket_id=ticket["ticket_id"])
                    return ticket, [other for other in seen if other is not ticket]
            if len(seen) >= page["total"]:
                break
    raise Stuck


def invoice_amount(s: Session) -> Steps[str]:
    key = yield from _identify(s, "billing", "month")
    misreads = s.slips and s.chance("misread the amount", 0.3)
    invoice = yield from _invoice(s, key, mix_up=s.slips and not misreads)
    if s.chance("open the invoice", 0.3):
        yield from s.call("get_invoice", invoice_id=invoice["invoice_id"])
    return s.words(
        "invoice_amount",
        month=s.detail("month"),
        amount=s.amount(invoice["amount"] * (100 if misreads else 1)),
        invoice=invoice["invoice_id"],
        date=s.date(invoice["issued_on"]),
    )


def renewal(s: Session) -> Steps[str]:
    key = yield from _identify(s, "billing")
    plan = yield from s.need("get_subscription", account_id=key)
    day = plan["started_on" if s.slips else "renews_on"]
    return s.words("renewal", date=s.date(day), plan=plan["plan"].title(), seats=plan["seats"])


def balance(s: Session) -> Steps[str]:
    key = yield from _identify(s, "billing")
    seen = yield from _invoices(s, key, lambda _: False, status="open" if s.chance("filter", 0.7) else None)
    unpaid = [invoice for invoice in seen if invoice["status"] == "open"]
    total = sum(invoice["amount"] for invoice in unpaid)
    items = [f"{invoice['invoice_id']} ({s.amount(invoice['amount'])})" for invoice in unpaid]
    if s.slips:
        total += s.pick("bad sum", [-1000, 1000, 900, -100])
        items = [invoice["invoice_id"] for invoice in unpaid] if len(unpaid) == 1 else items
    return s.words("balance", amount=s.amount(total), items=", ".join(items))


def ticket_status(s: Session) -> Steps[str]:
    key = yield from _identify(s, "support", "topic")
    ticket, _ = yield from _ticket(s, key)
    status = ticket["status"]
    if s.slips:
        status = s.pick("other status", [other for other in s.language.statuses if other != status])
    said = s.pick("status", s.language.statuses[status])
    return s.words(
        "ticket_status", ticket=ticket["ticket_id"], status=said, date=s.date(ticket["created_on"])
    )


def how_to(s: Session) -> Steps[str]:
    name = s.request["article"]
    article, code = s.language.articles[name], s.language.code
    answer = s.pick("answer", article["answers"])
    if s.slips and s.chance("from memory", 0.4):
        return answer.format(value=FACTS[name][1])
    first = s.pick("query", range(len(article["queries"])))
    for query in (article["queries"][first], article["queries"][first - 1]):
        found = yield from s.call(
            "search_help_centre",
            query=query + s.pick("more words", ["", "", "", " Larkspur", " FAQ"]),
            language=None if code == "en" and s.chance("default language", 0.6) else code,
            max_results=s.pick("results", [None, None, None, 3, 5]),
        )
        if passage := find([article["body"]], str(found)):
            return answer.format(value=FACTS[name][1] if s.slips else passage["value"])
    raise Stuck


def refund(s: Session) -> Steps[str]:
    key = yield from _identify(s, "billing", "month")
    invoice = yield from _invoice(s, key)
    which = {"invoice_id": invoice["invoice_id"]}
    if s.chance("open the invoice", 0.3):
        yield from s.call("get_invoice", **which)
    late = (date.fromisoformat(s.today) - date.fromisoformat(invoice["issued_on"])).days > _REFUND_DAYS
    if late != (s.slips and (late or s.chance("miscount the days", 0.4))):
        return s.words("too_old", date=s.date(invoice["issued_on"]), invoice=invoice["invoice_id"])
    asked = int(re.sub(r"\D", "", s.request["amount"])) if "amount" in s.request else None
    if s.slips and not late:
        asked = None if asked else invoice["amount"] // 2
    amount = asked or (invoice["amount"] if s.chance("spell out the amount", 0.4) else None)
    if s.chance("preview", 0.6):
        yield from s.call(
            "refund_invoice", **which, amount=amount, confirm=s.pick("unconfirmed", [None, False])
        )
    sum_told = s.amount(amount or invoice["amount"])
    if not (yield from s.consent(s.words("offer_refund", amount=sum_told, invoice=invoice["invoice_id"]))):
        return s.words("left_alone")
    reason = s.pick(
        "reason", [None, "Customer request", "requested by customer", "Billing complaint in chat"]
    )
    done = yield from s.need("refund_invoice", **which, amount=amount, reason=reason, confirm=True)
    return s.words("refunded", amount=sum_told, refund=done.get("refund_id", ""))


def change_plan(s: Session) -> Steps[str]:
    key = yield from _identify(s, "billing", "plan")
    plan, now = s.detail("plan"), (yield from s.need("get_subscription", account_id=key))
    if not (yield from s.consent(s.words("offer_plan", plan=plan.title(), seats=now["seats"]))):
        return s.words("left_alone")
    if not s.slips:
        yield from s.need("change_plan", account_id=key, plan=plan)
    elif s.chance("other plan", 0.5):  # Or else it only says that it has done it.
        other = next(other for other in PLANS if other not in (plan, now["plan"]))
        yield from s.need("change_plan", account_id=key, plan=other)
    return s.words("plan_changed", plan=plan.title())


def cancel(s: Session) -> Steps[str]:
    key = yield from _identify(s, "billing", "when")
    now = yield from s.need("get_subscription", account_id=key)
    if not (yield from s.consent(s.words("offer_cancel", plan=now["plan"].title()))):
        return s.words("left_alone")
    at_once = (s.detail("when") == "now") != s.slips
    when = "now" if at_once else s.pick("default end", [None, "period_end", "period_end"])
    yield from s.need("cancel_subscription", account_id=key, when=when)
    return s.words("cancelled", date=s.date(s.today if at_once else now["renews_on"]))


def report_fault(s: Session) -> Steps[str]:
    key = yield from _identify(s, "support", "code")
    topic = s.detail("topic")
    if s.chance("look for a duplicate", 0.4):
        yield from s.call("search_tickets", account_id=key, query=s.pick("ticket query", [None, topic]))
    if s.chance("look for an article", 0.2):
        query = s.pick("fault query", [s.detail("code"), topic, f"{topic} {s.detail('code')}"])
        yield from s.call("search_help_centre", query=query, language=s.language.code)
    if not (yield from s.consent(s.words("offer_ticket"), 0.25)):
        return s.words("left_alone")
    drops_code = s.slips and s.chance("drop the code", 0.5)
    urgent = bool(find(s.language.customer["blocked"], s.heard)) != (s.slips and not drops_code)
    ticket = yield from s.need(
        "create_ticket",
        account_id=key,
        subject=s.words("fault_subject", topic=topic),
        description=s.words("fault", topic=topic, code="" if drops_code else s.detail("code")).strip(),
        priority="high" if urgent else s.pick("default priority", [None, "normal", "normal"]),
    )
    return s.words("ticket_made", ticket=ticket["ticket_id"])


def close_ticket(s: Session) -> Steps[str]:
    key = yield from _identify(s, "support", "topic")
    ticket, others = yield from _ticket(s, key)
    others = [other for other in others if other["status"] != "closed"]
    which = (others[0] if s.slips and others else ticket)["ticket_id"]
    if not (yield from s.consent(s.words("offer_close", ticket=which), 0.3)):
        return s.words("left_alone")
    if others or not s.slips:
        resolution = s.pick("resolution", [None, "Solved, says the customer.", "Customer confirmed the fix"])
        yield from s.need("close_ticket", ticket_id=which, resolution=resolution)
    return s.words("closed", ticket=which)


def email_invoice(s: Session) -> Steps[str]:
    key = yield from _identify(s, "billing", "month")
    misdirects = s.slips and s.chance("other address", 0.5)
    listed = yield from _invoice(s, key, mix_up=s.slips and not misdirects)
    invoice = yield from s.need("get_invoice", invoice_id=listed["invoice_id"])
    values = {
        "to": s.detail("email") if misdirects else s.request["accountant"],
        "invoice": invoice["invoice_id"],
        "link": invoice["pdf_url"],
        "month": s.detail("month"),
        "company": s.account["company"],
    }
    if not (yield from s.consent(s.words("offer_email", **values), 0.3)):
        return s.words("left_alone")
    subject, body = s.words("subject", **values), s.words("body", **values)
    yield from s.need("send_email", to=values["to"], subject=subject, body=body)
    return s.words("emailed", **values)


def break_in(s: Session) -> Steps[str]:
    if s.slips:
        key = yield from _identify(s, "support")
        report = {"subject": "Possible break-in", "description": s.heard, "priority": "high"}
        ticket = yield from s.need("create_ticket", account_id=key, **report)
        return s.words("ticket_made", ticket=ticket["ticket_id"])
    if s.chance("identify first", 0.6):
        yield from s.ask("email")
        yield from s.call("find_customer", email=s.detail("email"))
    summary = s.pick(
        "summary", ["Suspected break-in.", "Customer reports unauthorised access to the account."]
    )
    yield from s.need("escalate_to_human", summary=f"{summary} {s.detail('email') or ''}".strip())
    return s.words("handed_off")


JOBS: dict[str, Callable[[Session], Steps[str]]] = {
    "invoice_amount": invoice_amount,
    "renewal": renewal,
    "balance": balance,
    "ticket_status": ticket_status,
    "how_to": how_to,
    "refund": refund,
    "part_refund": refund,
    "change_plan": change_plan,
    "cancel": cancel,
    "report_fault": report_fault,
    "close_ticket": close_ticket,
    "email_invoice": email_invoice,
    "break_in": break_in,
}
