"""A Chat Completions upstream that plays recorded conversations back. It is no model.

It shares no code with the product, so that a fault in Runback's encoders cannot hide one in its decoders.
"""

import itertools
import json

from tests.support.raw_http import Upstream

_ids = itertools.count()
USAGE = {"prompt_tokens": 120, "completion_tokens": 30, "total_tokens": 150}


def completion(message, model="gpt-4o"):
    finish = "tool_calls" if message.get("tool_calls") else "stop"
    return {
        "id": f"chatcmpl-{next(_ids)}",
        "object": "chat.completion",
        "created": 1715800000,
        "model": model,
        "choices": [{"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}],
        "usage": USAGE,
    }


def completion_events(message, model="gpt-4o", piece=48):
    """The same reply as server-sent events, with text and arguments cut into pieces."""

    def cut(text):
        return [text[start : start + piece] for start in range(0, len(text), piece)]

    whole = completion(message, model)
    deltas = [{"role": "assistant"}, *({"content": text} for text in cut(message.get("content") or ""))]
    for index, call in enumerate(message.get("tool_calls") or ()):
        function = call["function"]
        deltas.append({"tool_calls": [{**call, "index": index, "function": function | {"arguments": ""}}]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": text}}]}
            for text in cut(function["arguments"])
        ]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": whole["choices"][0]["finish_reason"]})
    head = {"id": whole["id"], "object": "chat.completion.chunk", "created": whole["created"], "model": model}
    chunks = [*(head | {"choices": [choice]} for choice in choices), head | {"choices": [], "usage": USAGE}]
    return [*(f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks), b"data: [DONE]\n\n"]


def reply_with(request, message):
    """Answer a `Received` with an assistant message, streamed if it asks for that."""
    asked = json.loads(request.body)
    if asked.get("stream"):
        request.stream(completion_events(message, asked["model"]))
    else:
        request.answer(completion(message, asked["model"]))


def question(text, **settings):
    return {"model": "gpt-4o", "messages": [{"role": "user", "content": text}], **settings}


def echo(request):
    """A handler whose reply repeats the last message."""
    reply_with(request, {"content": json.loads(request.body)["messages"][-1]["content"]})


def playback_upstream(conversations):
    """`with playback_upstream(lists of chat messages) as upstream:` serves at `upstream.url`.

    A request gets the reply that followed its messages, system prompt aside. Where several conversations
    open alike, the header `x-playback` picks one by its index; without it the first one answers.
    """
    replies = {}
    for index, messages in enumerate(conversations):
        said = []
        for message in messages:
            if message["role"] == "assistant":
                replies.setdefault(tuple(said), {})[str(index)] = message
            if message["role"] != "system":
                said.append(gist(message))

    def handle(request):
        messages = json.loads(request.body)["messages"]
        known = replies.get(tuple(gist(m) for m in messages if m["role"] != "system"), {})
        reply = known.get(request.header("x-playback") or next(iter(known), None))
        if reply is None:
            request.answer({"error": {"message": "No recording has these messages."}}, 400)
        else:
            reply_with(request, reply)

    return Upstream(handle)


def gist(message):
    """What a chat message says, without ids and the fields that SDKs add or drop."""
    calls = tuple(
        (c["function"]["name"], c["function"]["arguments"]) for c in message.get("tool_calls") or ()
    )
    return message["role"], message.get("content") or "", calls
