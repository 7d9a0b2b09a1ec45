"""Exchanges as the gateway would spool them, for tests and benchmarks that feed the recorder directly."""

import itertools
import json

from runback_proxy.exchange import Exchange
from tests.support.playback import completion, completion_events

START = 1_750_000_000.0
SYSTEM = {"role": "system", "content": "Follow the policy."}
_ids = itertools.count()


def user(text):
    return {"role": "user", "content": text}


def said(text):
    return {"role": "assistant", "content": text}


def asked(name, call_id="call_1", /, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": call_id, "type": "function", "function": function}],
    }


def result(content, call_id="call_1"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def exchange(request, response, at, **fields):
    """`at` is in seconds from `START`. Bodies are bytes, or values to send as JSON."""
    bodies = [body if isinstance(body, bytes) else json.dumps(body).encode() for body in (request, response)]
    defaults = {
        "id": f"call-{next(_ids):09d}",
        "duration": 0.5,
        "upstream": "https://api.openai.com/v1",
        "path": "/chat/completions",
        "status": 200,
    }
    return Exchange(started=START + at, request_body=bodies[0], response_body=bodies[1], **defaults | fields)


def chat(messages, reply, at, *, settings=None, retry=0, **fields):
    """A Chat Completions call. With no `reply` it fails."""
    request = {"model": "gpt-4o", "messages": messages, **(settings or {})}
    if reply is None:
        response, fields = {"error": {"message": "Overloaded"}}, {"status": 500} | fields
    else:
        response = b"".join(completion_events(reply)) if request.get("stream") else completion(reply)
    fields.setdefault("request_headers", {"x-stainless-retry-count": str(retry)})
    return exchange(request, response, at, **fields)


def calls_of(messages, at=0.0, *, pace=5.0, send=None, **fields):
    """One call for each reply in `messages`. `send(history)` is what the agent makes of its history."""
    places = [place for place, message in enumerate(messages) if message["role"] == "assistant"]
    return [
        chat((send or list)(messages[:place]), messages[place], at + turn * pace, **fields)
        for turn, place in enumerate(places)
    ]
