"""The help desk's data before its first customer: accounts, their invoices and tickets, and the articles."""

import itertools
import random
from datetime import date, timedelta

from benchmarks.helpdesk.language import LANGUAGES, Language

FIRST_DAY = date(2026, 6, 15)
DAYS = 5
# A seat's price in cents, or in yen.
PLANS = {"starter": 600, "team": 1450, "business": 2900}
# What each article says, and a wrong answer that a model might give from memory or from the same article.
FACTS = {
    "trash": ("45", "30"),
    "upload": ("150", "50"),
    "links": ("21", "7"),
    "region": ("Helsinki", "Toronto"),
    "api": ("600", "1000"),
    "export": ("Data Takeout", "Backup Manager"),
}
_TREES = "alder aspen birch cedar elm fir hazel juniper larch linden maple oak pine rowan willow yew".split()
_PLACES = "bay brook cliff dale field gate hill lake mill ridge".split()
_TRADES = "studio labs legal dental media travel foods print".split()
MOST_ACCOUNTS = len(_TREES) * len(_PLACES) * len(_TRADES)

Rows = dict[str, list[dict]]


def opening_rows(accounts: int, luck: random.Random) -> Rows:
    rows: Rows = {"accounts": [], "invoices": [], "tickets": []}
    names = luck.sample(list(itertools.product(_TREES, _PLACES, _TRADES)), accounts)
    invoice_numbers = iter(luck.sample(range(100_000, 999_999), 11 * accounts))
    for number, (tree, place, trade) in zip(luck.sample(range(10_000, 99_999), accounts), names, strict=True):
        language = LANGUAGES[luck.choices(["en", "de", "ja"], [5, 3, 2])[0]]
        # Nobody is billed in the days of the traffic.
        billed = luck.choice([*range(1, FIRST_DAY.day), *range(FIRST_DAY.day + DAYS, 29)])
        last = _months_after(FIRST_DAY.replace(day=billed), -(billed > FIRST_DAY.day))
        days = [_months_after(last, -back) for back in range(luck.randint(3, 11))]
        account = {
            "account_id": f"AC-{number}",
            "company": f"{tree}{place} {trade}".title(),
            "email": f"{luck.choice(['office', 'it', 'admin', 'hello'])}@{tree}{place}-{trade}.example",
            "language": language.code,
            "currency": language.currency,
            "plan": luck.choice(list(PLANS)),
            "seats": luck.choice([2, 3, 5, 8, 12, 20, 35, 60, 90]),
            "status": "active",
            "started_on": str(days[-1]),
            "renews_on": str(_months_after(last, 1)),
            "ends_on": None,
        }
        rows["accounts"].append(account)
        unpaid = luck.sample(days[1:], luck.choice([0, 0, 1, 2, 2]))
        rows["invoices"] += [
            {
                "invoice_id": f"INV-{next(invoice_numbers)}",
                "account_id": account["account_id"],
                "issued_on": str(day),
                "amount": account["seats"] * PLANS[account["plan"]] + luck.randrange(0, 4000, 5),
                "currency": language.currency,
                "status": "open" if day in unpaid else "paid",
                "amount_refunded": 0,
            }
            for day in days
        ]
        for topic in luck.sample(list(language.topics), luck.choice([0, 1, 2, 2, 3, 4])):
            rows["tickets"].append(_ticket(4000 + len(rows["tickets"]), account, language, topic, luck))
    return rows


def _ticket(number: int, account: dict, language: Language, topic: str, luck: random.Random) -> dict:
    words = {"topic": language.topics[topic], "code": f"E-{luck.randint(1000, 9999)}"}
    return {
        "ticket_id": f"T-{number}",
        "account_id": account["account_id"],
        "subject": luck.choice(language.agent["fault_subject"]).format(**words),
        "description": luck.choice(language.agent["fault"]).format(**words),
        "priority": luck.choice(["normal", "normal", "high"]),
        "status": luck.choice([*language.statuses, "closed"]),
        "created_on": str(FIRST_DAY - timedelta(luck.randint(2, 50))),
    }


def _months_after(day: date, months: int) -> date:
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return day.replace(year=year, month=month + 1)
