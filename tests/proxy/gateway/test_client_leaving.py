"""A client's leaving is noticed on either parser, after a body of any size, and ends no other call."""

import http.client
import json
import queue
import threading

import pytest

from tests.proxy.gateway.test_forwarding import stored
from tests.support.playback import question
from tests.support.raw_http import send

OFFER = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}


@pytest.mark.parametrize("padding", [0, 70_000, 1_000_000])
@pytest.mark.parametrize("headers", [{}, OFFER], ids=["httptools", "h11"])
def test_leaving_cancels_the_open_call_of_a_connection_that_was_used_before(
    proxy, upstream, headers, padding
):
    arrived, closed = threading.Event(), queue.Queue()

    def handle(request):
        if request.body == b"quick":
            request.answer(b"{}")
        else:
            arrived.set()
            closed.put(request.peer_closes())

    upstream.handler = handle
    key = f"left-{len(headers)}-{padding}"
    connection = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=30)
    connection.request("POST", "/v1/files", b"quick", headers)
    assert connection.getresponse().read() == b"{}"
    connection.request("POST", "/v1/chat/completions", json.dumps(question(key)) + " " * padding, headers)
    assert arrived.wait(30)
    # Another client comes and goes.
    assert send(proxy.port, "/v1/files", b"quick").read() == b"{}"
    assert closed.empty()
    connection.close()
    assert closed.get(timeout=30)
    assert "cancelled" in stored(proxy, key).error
