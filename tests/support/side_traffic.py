"""Chats with the side calls that frameworks make, as exchanges. Each side call's id names its chat."""

import json
import random

from msgspec.structs import replace

from tests.support.exchanges import asked, calls_of, chat, result, said, user

TOOLS = {"tools": [{"type": "function", "function": {"name": "find_order"}}]}
STOCK = ["What are your opening hours?", "Do you deliver abroad?", "How do I return something that I bought?"]


def system(text):
    return {"role": "system", "content": text}


def dialogue(n, opening=None):
    return [
        system("You serve the customers of a bookshop."),
        user(opening or f'Hello, I would like to know about my order {n}.\nIt was "Über Bäume", for Zoë.'),
        asked("find_order", f"call_{n}", question=f"Where has order number {n} got to by now?"),
        result(f"Order {n} is on its way, and comes on Friday.", f"call_{n}"),
        said(f"Your order {n} has left our warehouse, and should be with you on Friday."),
        user("Thanks"),
        said("You are welcome."),
    ]


def _lines(messages):
    return "\n".join(f"{m['role'].upper()}: {m['content']}" for m in messages if m["content"])


_CHECK, _SAFE = system("Check whether the message is abusive."), '{"abusive": false}'
_PROSE = "The customer asked about an order, and was told when it would come."
# For a chat's messages: the kind, the call's time (the chat's own are at 0, 5 and 10), and its messages.
STYLES = {
    "bare message": lambda m: ("guardrail", 0.01, [_CHECK, m[1], said(_SAFE)]),
    "before the turn": lambda m: ("guardrail", -0.6, [_CHECK, m[1], said("SAFE")]),
    "no telling words": lambda m: ("other", 0.01, [system("Antworte mit A oder B."), m[1], said("A")]),
    "history, ahead of the agent": lambda m: ("guardrail", 9.5, [_CHECK, *m[1:6], said(_SAFE)]),
    "of a tool's result": lambda m: ("guardrail", 5.01, [_CHECK, *m[1:4], said(_SAFE)]),
    "of the output": lambda m: ("guardrail", 5.6, [_CHECK, user(m[4]["content"]), said(_SAFE)]),
    "escaped": lambda m: ("router", -0.6, [system("Route this."), user(json.dumps([m[1]])), said("orders")]),
    "in the prompt": lambda m: (
        "router",
        -0.6,
        [system(f"Classify the request '{m[1]['content']}' as orders or other."), user("Go"), said("orders")],
    ),
    "cut short": lambda m: (
        "title",
        5.6,
        [user(f"Write a title for this chat: {m[1]['content'][:52]}..."), said("An order")],
    ),
    "history and an instruction": lambda m: (
        "title",
        10.6,
        [*m, user("Give the conversation above a title of five words."), said("An order")],
    ),
    "transcript, much later": lambda m: (
        "summary",
        900,
        [system("Summarise the chat."), user(_lines(m[1:])), said(_PROSE)],
    ),
    "history, in another language": lambda m: (
        "other",
        10.6,
        [
            system("Olet avustaja."),
            *m[1:],
            user("Tiivistä yllä oleva keskustelu yhteen lauseeseen."),
            said(_PROSE),
        ],
    ),
    "facts, some time later": lambda m: (
        "other",
        100,
        [system("Extract facts."), user(json.dumps([[x["role"], x["content"]] for x in m[1:]])), said("[]")],
    ),
    "agent as a tool": lambda m: (
        "sub-agent",
        1,
        [
            system("You track parcels."),
            user(json.loads(m[2]["tool_calls"][0]["function"]["arguments"])["question"]),
            said(m[3]["content"]),
        ],
    ),
}


def visit(n, at, styles, *, opening=None, side_fields=None, **fields):
    messages = dialogue(n, opening)
    calls = [
        replace(call, id=f"chat {n} {turn}")
        for turn, call in enumerate(calls_of(messages, at, **{"settings": TOOLS} | fields))
    ]
    for style in styles:
        _, delay, sent = STYLES[style](messages)
        jitter = random.Random(f"{n} {style}").random() / 50
        calls.append(
            chat(sent[:-1], sent[-1], at + delay + jitter, id=f"side {n} {style}", **side_fields or {})
        )
    return calls


def visits(count, styles, *, gap=3.0, **fields):
    return [call for n in range(count) for call in visit(n, n * gap, styles, **fields)]


def attachments(store):
    """By the id of each side call: whether it is in its own chat, or None if it is in none."""
    calls = list(store.calls())
    chats = {call.conversation: call.id.split()[1] for call in calls if call.id.startswith("chat")}
    return {
        call.id: call.conversation and chats.get(call.conversation) == call.id.split()[1]
        for call in calls
        if call.id.startswith("side")
    }
