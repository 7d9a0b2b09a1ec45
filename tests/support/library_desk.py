"""A library's loans desk: its tools, its customers, and a rule-based stand-in for the model in any API."""

import json
import re

from tests.support.strict_provider import Call, Reply

POLICY = "You work at the loans desk of a library. Ask for the card, and confirm before you change a loan."
NOTICE = "This week the reading room is closed, and loans run for 21 days."
ANSWER_TOOL = "final_result"


def get_notices() -> str:
    return json.dumps({"notices": ["The reading room is closed."]})


def find_loans(card: str) -> str:
    """The loans on a library card."""
    return json.dumps({"card": card, "loans": [{"loan_id": f"L-7{card[-3:]}", "status": "due"}]})


def renew_loan(loan_id: str) -> str:
    """Extend a loan by 21 days."""
    return json.dumps({"loan_id": loan_id, "status": "renewed"})


# The first has no docstring, so the SDKs describe it with an empty text, a null or nothing.
TOOLS = (get_notices, find_loans, renew_loan)


def customer_lines(number):
    return ["Hello, I want to renew a book.", f"My card is C-{4100 + number}.", "Yes, please renew it."]


def stand_in(request):
    """It obeys `tool_choice`, as a model must, so a choice that stays forced never lets it speak."""
    kind, said = _last_input(request)
    if loan := kind == "result" and re.search(r"L-\d+", said):
        words = f"Loan {loan[0]} is renewed." if "renewed" in said else f"Shall I renew loan {loan[0]}?"
    elif kind == "result":
        words = "What is your card number?"
    elif card := re.search(r"C-\d+", said):
        return _calling(request, "find_loans", card=card[0])
    elif said.startswith("Yes"):
        return _calling(request, "renew_loan", loan_id=re.findall(r"L-\d+", json.dumps(request.messages))[-1])
    else:
        return _calling(request, "get_notices")
    if any(tool.get("function", tool).get("name") == ANSWER_TOOL for tool in request.tools):
        return _calling(request, ANSWER_TOOL, text=words, is_done="renewed" in words)
    if request.body.get("tool_choice") in ("required", {"type": "any"}):
        return _calling(request, "get_notices")
    return Reply(words)


def _calling(request, name, **arguments):
    thinking = "A tool will help." if request.body.get("reasoning") else ""
    return Reply(calls=[Call(name, arguments)], thinking=thinking)


def _last_input(request):
    last = request.messages[-1]
    if isinstance(last.get("content"), list):
        last = last["content"][-1]
    is_result = last.get("role") == "tool" or last.get("type") in ("function_call_output", "tool_result")
    said = last.get("output") or last.get("text") or last["content"]
    return "result" if is_result else "words", said if isinstance(said, str) else said[-1]["text"]
