"""The live agent: a triage agent and two specialists, each with its own prompt and tools.

A transfer works as in the OpenAI Agents SDK. It is a tool, after which the next call has the same history
under the specialist's prompt and tools.
"""

import json
from collections.abc import Callable

from benchmarks.helpdesk.accounts import PLANS
from benchmarks.helpdesk.backend import Backend
from benchmarks.helpdesk.visits import Customer, Visit

Model = Callable[[list[dict], list[dict]], dict]

_SHARED = """You work at the help desk of Larkspur, a file storage service. Today is {today}.
Answer in the customer's language. Identify the customer by email address before you discuss an account.
"""
_PROMPTS = {
    "triage": """You are the triage agent. Answer general questions from the help centre, never from memory.
Transfer invoices, refunds, plans and cancellations to the billing agent, and faults and tickets to the
support agent. A suspected break-in must always go to a person.""",
    "billing": """You are the billing agent. Amounts are in the currency's smallest unit.
Refund an invoice only within 30 days of its date. Get the customer's consent before a refund, a change of
plan or a cancellation. You may leave an internal note when it would help a colleague.""",
    "support": """You are the support agent. Put any error code in a new ticket's description. Its priority is
high if the customer cannot work, and otherwise normal. You may leave an internal note when it would help a
colleague.""",
}


def _tool(name: str, description: str, required: str = "", /, **properties: dict) -> dict:
    parameters = {"type": "object", "properties": properties, "required": required.split()}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def _of(kind: str, description: str = "", **more: object) -> dict:
    return {"type": kind, **({"description": description} if description else {}), **more}


_TEXT = _of("string")
_TOOLS = [
    _tool("find_customer", "Look up an account by its email address.", "email", email=_TEXT),
    _tool("get_subscription", "The account's plan, seats and dates.", "account_id", account_id=_TEXT),
    _tool(
        "list_invoices",
        "An account's invoices, newest first.",
        "account_id",
        account_id=_TEXT,
        status=_of("string", enum=["open", "paid", "refunded"]),
        issued_after=_of("string", "YYYY-MM-DD"),
        limit=_of("integer", default=5),
        cursor=_of("string", "next_cursor of the page before"),
    ),
    _tool("get_invoice", "One invoice, with the link to its PDF.", "invoice_id", invoice_id=_TEXT),
    _tool(
        "refund_invoice",
        "Refund a paid invoice. Without confirm, it only shows what would be refunded.",
        "invoice_id",
        invoice_id=_TEXT,
        amount=_of("integer", "In the smallest unit. Leave out to refund all that is left."),
        reason=_TEXT,
        confirm=_of("boolean", default=False),
    ),
    _tool(
        "change_plan",
        "Move an account to another plan.",
        "account_id plan",
        account_id=_TEXT,
        plan=_of("string", enum=list(PLANS)),
    ),
    _tool(
        "cancel_subscription",
        "End an account's subscription.",
        "account_id",
        account_id=_TEXT,
        when=_of("string", enum=["now", "period_end"], default="period_end"),
    ),
    _tool(
        "search_tickets",
        "An account's tickets, newest first.",
        "account_id",
        account_id=_TEXT,
        query=_of("string", "Words in the subject"),
        include_closed=_of("boolean", default=False),
        per_page=_of("integer", default=3),
        page=_of("integer", default=1),
    ),
    _tool("get_ticket", "One ticket in full.", "ticket_id", ticket_id=_TEXT),
    _tool(
        "create_ticket",
        "Report a fault to the engineers.",
        "account_id subject description",
        account_id=_TEXT,
        subject=_TEXT,
        description=_TEXT,
        priority=_of("string", enum=["normal", "high"], default="normal"),
    ),
    _tool("close_ticket", "Mark a ticket as solved.", "ticket_id", ticket_id=_TEXT, resolution=_TEXT),
    _tool(
        "search_help_centre",
        "Search the public help articles.",
        "query",
        query=_TEXT,
        language=_of("string", enum=["en", "de", "ja"], default="en"),
        max_results=_of("integer", default=2),
    ),
    _tool(
        "send_email", "Send an email from the desk.", "to subject body", to=_TEXT, subject=_TEXT, body=_TEXT
    ),
    _tool(
        "add_note", "Leave an internal note on an account.", "account_id text", account_id=_TEXT, text=_TEXT
    ),
    _tool("escalate_to_human", "Hand the conversation to a person.", "summary", summary=_TEXT),
    _tool("transfer_to_billing_agent", "Handoff to the Billing agent to handle the request."),
    _tool("transfer_to_support_agent", "Handoff to the Support agent to handle the request."),
]
_EVERYONES = "find_customer search_help_centre escalate_to_human"
_OWN = {
    "triage": "transfer_to_billing_agent transfer_to_support_agent",
    "billing": "get_subscription list_invoices get_invoice refund_invoice change_plan cancel_subscription "
    "send_email add_note",
    "support": "get_subscription search_tickets get_ticket create_ticket close_ticket send_email add_note",
}
_OFFERED = {
    agent: [tool for tool in _TOOLS if tool["function"]["name"] in f"{_EVERYONES} {own}".split()]
    for agent, own in _OWN.items()
}


def serve(visit: Visit, backend: Backend, model: Model) -> tuple[list[dict], list[dict]]:
    """Hold one conversation. Returns its messages under the first prompt, and every tool that was offered."""

    def prompt(agent: str) -> dict:
        return {"role": "system", "content": _SHARED.format(today=visit.today) + _PROMPTS[agent]}

    agent, customer, history = "triage", Customer(visit), []
    said: str | None = visit.opening
    while said:
        history.append({"role": "user", "content": said})
        while True:
            reply = model([prompt(agent), *history], _OFFERED[agent])
            history.append(reply)
            if not reply.get("tool_calls"):
                break
            for call in reply["tool_calls"]:
                name = call["function"]["name"]
                if name.startswith("transfer_to_"):
                    agent = name.split("_")[2]
                    result = json.dumps({"assistant": f"{agent.title()} agent"})
                else:
                    result = backend.call(name, json.loads(call["function"]["arguments"]))
                history.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        said = customer.answer(reply["content"])
    offered = [tool for tool in _TOOLS if tool in _OFFERED["triage"] or tool in _OFFERED[agent]]
    return [prompt("triage"), *history], offered
