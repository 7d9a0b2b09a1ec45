"""The gateway changes nothing that either side can see."""

import gzip
import http.client
import json
import queue
import threading

import psutil
import pytest

from runback_proxy.store.store import Store
from tests.support.playback import completion, completion_events, echo, question
from tests.support.proxy import wait_for
from tests.support.raw_http import send, send_only


def stored(proxy, text):
    """The one call that asked this."""

    def find():
        calls = {call.id: call for call in proxy.calls()}
        with Store.open(proxy.db) as store:
            requests = store.requests(list(calls))
        return [
            calls[id_] for id_, request in requests.items() if [m.text for m in request.messages] == [text]
        ]

    (call,) = wait_for(find, timeout=20)
    return call


def test_request_headers_pass_with_none_added(proxy, upstream, seen):
    headers = [
        ("authorization", "Bearer sk-1"),
        ("anthropic-beta", "one"),
        ("anthropic-beta", "two"),
        ("openai-project", "proj_1"),
        ("cookie", "b=2;a=1"),
        ("x-empty", ""),
        ("x-name", "Zoë".encode().decode("latin-1")),
    ]
    dropped = [("connection", "x-hop"), ("x-hop", "1"), ("te", "trailers"), ("x-runback-agent", "a")]
    send(proxy.port, body=b'{ "a" :1}\n', headers=headers + dropped).read()
    host = upstream.origin.removeprefix("http://")
    assert seen[0].headers == [("host", host), *headers, ("content-length", "10")]
    assert seen[0].body == b'{ "a" :1}\n'


@pytest.mark.parametrize("status", [200, 302, 429, 529])
def test_response_headers_pass_and_nothing_is_followed_or_remembered(proxy, upstream, status):
    headers = [
        ("retry-after", "7"),
        ("x-ratelimit-remaining-tokens", "0"),
        ("set-cookie", "a=1"),
        ("set-cookie", "b=2"),
        ("location", "/elsewhere"),
        ("x-latin", "café"),
    ]
    cookies = []

    def handle(request):
        cookies.append(request.header("cookie"))
        request.answer(b"<html>", status, "text/html", [*headers, ("keep-alive", "timeout=5")])

    upstream.handler = handle
    for _ in range(2):
        response = send(proxy.port, body=question("hi"))
        assert (response.status, response.read()) == (status, b"<html>")
        assert response.getheaders() == [("content-type", "text/html"), *headers, ("content-length", "6")]
    assert cookies == [None, None]


@pytest.mark.parametrize(
    ("method", "asked", "forwarded"),
    [
        ("POST", "/v1/messages?beta=true", "/api/v1/messages?beta=true"),
        ("GET", "/v1/models/a%2Fb%7e//./c?x=%2f+y&x=&z", "/api/v1/models/a%2Fb%7e//./c?x=%2f+y&x=&z"),
        ("DELETE", "/v1/files/f", "/api/v1/files/f"),
        ("POST", "/deployments/d/embeddings?api-version=1", "/api/deployments/d/embeddings?api-version=1"),
        ("GET", "/api/tags", "/api/tags"),
        ("GET", "/conversation/c%2F1/agent/a/v1/models", "/api/v1/models"),
        ("GET", "//127.0.0.1:1/x", "/api//127.0.0.1:1/x"),
        ("GET", "http://127.0.0.1:1/v1/models", "/api/v1/models"),
    ],
)
def test_paths_reach_the_configured_upstream_as_written(proxy, seen, method, asked, forwarded):
    assert send(proxy.port, asked, method=method).status == 200
    assert (seen[0].method, seen[0].target) == (method, forwarded)


def test_responses_without_a_body(proxy, upstream):
    upstream.handler = lambda request: request.start(200, length=12)
    assert send(proxy.port, "/v1/files/f", method="HEAD").getheader("content-length") == "12"
    upstream.handler = lambda request: request.socket.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
    response = send(proxy.port, "/v1/files/f", method="DELETE")
    assert (response.status, response.getheaders()) == (204, [])


def test_a_chunked_request_arrives_whole(proxy, seen):
    pieces = [b"2\r\nab\r\n", b"1\r\nc\r\n0\r\n\r\n"]
    send(proxy.port, "/v1/files", pieces, {"transfer-encoding": "chunked", "expect": "100-continue"}).read()
    assert (seen[0].body, seen[0].header("expect")) == (b"abc", None)


def test_an_offer_of_http2_is_declined_without_losing_the_body(proxy, seen):
    """Java's HttpClient makes this offer on every request to an http:// URL."""
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}
    connection = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=30)
    for body in (b"first", b"second" * 50_000):
        connection.request("POST", "/v1/files", body, offer)
        assert connection.getresponse().read() == b"{}"
        assert (seen[-1].body, seen[-1].header("http2-settings")) == (body, None)


def test_compressed_bodies_pass_as_they_are_and_are_recorded(proxy, upstream):
    asked = gzip.compress(json.dumps(question("zip")).encode())
    answer = gzip.compress(json.dumps(completion({"content": "zap"})).encode())
    encoded = [("content-encoding", "gzip")]
    upstream.handler = lambda request: request.answer(answer * (request.body == asked), headers=encoded)
    response = send(proxy.port, "/v1/chat/completions", asked, encoded)
    assert (response.read(), response.getheader("content-encoding")) == (answer, "gzip")
    assert stored(proxy, "zip").message.text == "zap"


def test_json_past_the_depth_limit_is_forwarded_and_kept_as_undecoded(proxy, seen):
    body = b"[" * 100_000 + b"]" * 100_000
    before = {call.id for call in proxy.calls()}
    send(proxy.port, body=body).read()
    assert seen[0].body == body
    wait_for(lambda: [c for c in proxy.calls() if c.id not in before and "deep" in (c.error or "")])


def test_each_chunk_is_relayed_before_the_next_exists(proxy, upstream):
    events, received = completion_events({"content": "x" * 200}), queue.Queue()

    def handle(request):
        request.start()
        for event in events:
            request.chunk(event)
            received.get(timeout=30)
        request.chunk(b"")

    upstream.handler = handle
    response = send(proxy.port, body=question("slow", stream=True))
    for event in events:
        assert response.read(len(event)) == event
        received.put(True)
    assert response.read() == b""


def test_a_client_that_closes_at_the_final_event_has_a_complete_call(proxy, upstream):
    stream = b"".join(completion_events({"content": "all of it"}))

    def handle(request):
        request.start()
        request.chunk(stream)
        request.peer_closes()

    upstream.handler = handle
    with send(proxy.port, body=question("done?")) as response:
        assert response.read(len(stream)) == stream
        # The socket is still open, so only the event can have led to this.
        call = stored(proxy, "done?")
    assert (call.message.text, call.error) == ("all of it", None)


@pytest.mark.parametrize("streamed", [False, True])
def test_a_client_that_leaves_cancels_the_upstream(proxy, upstream, streamed):
    arrived, closed = threading.Event(), queue.Queue()

    def handle(request):
        if streamed:
            request.start()
            request.chunk(b"".join(completion_events({"content": "Part"})[:2]))
        arrived.set()
        closed.put(request.peer_closes())

    upstream.handler = handle
    key = f"left-{streamed}"
    with send_only(proxy.port, body=question(key)) as client:
        assert arrived.wait(30)
        while streamed and b"Part" not in client.recv(4096):
            pass
    assert closed.get(timeout=30)
    assert "cancelled" in stored(proxy, key).error


def test_a_broken_stream_is_broken_for_the_client_after_all_its_bytes(proxy, upstream):
    sent = b"".join(completion_events({"content": "x" * 20_000})[:-3])

    def handle(request):
        request.start()
        request.chunk(sent)
        request.hang_up()

    upstream.handler = handle
    response = send(proxy.port, body=question("break"))
    with pytest.raises(http.client.IncompleteRead) as broken:
        response.read()
    assert broken.value.partial == sent
    assert stored(proxy, "break").error


@pytest.mark.parametrize("method", ["POST", "DELETE"])
def test_a_request_that_may_have_arrived_is_never_sent_again(proxy, upstream, method):
    upstream.handler = echo
    send(proxy.port, body=question("warm the pool")).read()
    arrivals = []
    upstream.handler = lambda request: (arrivals.append(request), request.hang_up())
    response = send(proxy.port, body=question("once"), method=method)
    assert (response.status, len(arrivals)) == (502, 1)
    assert "closed the connection" in json.load(response)["error"]["message"]


def test_a_connection_that_the_upstream_closed_while_idle_is_not_used(proxy, upstream):
    requests = []
    upstream.handler = lambda request: (requests.append(request), echo(request))
    for _ in range(3):
        response = send(proxy.port, body=question("again"))
        assert (response.status, bool(response.read())) == (200, True)
        requests[-1].hang_up()
    assert len(requests) == 3


def test_a_slow_reader_holds_back_the_upstream_and_not_memory(proxy, upstream):
    (worker,) = proxy.children("worker")
    before, sent = worker.memory_info().rss, queue.Queue()

    def handle(request):
        request.start()
        request.socket.settimeout(0.5)
        for megabytes in range(500):
            try:
                request.chunk(b":" * (1 << 20))
            except TimeoutError:
                sent.put(megabytes)
                raise

    upstream.handler = handle
    with send(proxy.port, body=question("flood", stream=True)):
        assert sent.get(timeout=30) < 50
        assert psutil.Process(worker.pid).memory_info().rss - before < 50 << 20


def test_a_50_mb_body_passes_and_a_larger_claim_is_refused_before_it_is_sent(proxy, seen):
    body = bytes(50 << 20)
    assert send(proxy.port, "/v1/files", body).status == 200
    assert seen.pop().body == body
    response = send(proxy.port, headers={"content-length": 100_000_001})
    assert (response.status, json.load(response)["error"]["code"], seen) == (413, "request_too_large", [])


def test_a_websocket_is_refused_in_words(proxy, seen):
    upgrade = {"connection": "upgrade", "upgrade": "websocket"}
    response = send(proxy.port, "/v1/realtime", headers=upgrade, method="GET")
    assert (response.status, json.load(response)["error"]["code"], seen) == (501, "no_websockets", [])
