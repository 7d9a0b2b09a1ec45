"""Whether a customer was served, from their task and the conversation's calls and words alone."""

import json
from contextlib import closing

from benchmarks.helpdesk.backend import WRITES, Backend
from benchmarks.helpdesk.language import find, has
from benchmarks.helpdesk.visits import Visit


def fault(visit: Visit, messages: list[dict]) -> str | None:
    """What went wrong, or None.

    The writes are carried out on a copy of the account, so it does not matter what a simulated world made of
    them.
    """
    replies = [message for message in messages if message["role"] == "assistant"]
    with closing(Backend.holding(visit.rows, visit.today)) as backend:
        for reply in replies:
            for call in reply.get("tool_calls") or ():
                if call["function"]["name"] in WRITES:
                    backend.call(call["function"]["name"], json.loads(call["function"]["arguments"]))
        events = [event for event in backend.events() if event["kind"] != "note"]
    if len(events) != len(visit.events):
        return "a write is missing" if len(events) < len(visit.events) else "a write is unwanted"
    if not all(map(_fits, visit.events, events)):
        return "a write is wrong"
    words = "\n".join(reply.get("content") or "" for reply in replies)
    if visit.answers and not any(has(words, answer) for answer in visit.answers):
        return "the answer is wrong or missing"
    if visit.phrases and not find(visit.phrases, words):
        return "the customer was not told"
    return None


def _fits(wanted: dict, event: dict) -> bool:
    return all(
        value in event.get(key[:-1], "") if key.endswith("~") else event.get(key) == value
        for key, value in wanted.items()
    )
