"""Small makers and readers of model traffic, for the tests of the wire formats."""

import json

from runback_proxy.wire import codec


def stream(*events):
    return b"".join(b"data: %s\n\n" % (e if isinstance(e, bytes) else json.dumps(e).encode()) for e in events)


def streamed(api, *events):
    return codec.decode_reply(api, 200, "text/event-stream", stream(*events))


def reply_of(api, body, status=200):
    return codec.decode_reply(api, status, "application/json", json.dumps(body).encode())


def request_of(api, body):
    return codec.decode_request(api, json.dumps(body).encode())


def calls_of(reply):
    return [(call.id, call.name, call.arguments) for call in reply.message.tool_calls]
