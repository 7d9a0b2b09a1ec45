"""The copy that goes to the spool."""

import gzip
import time

import pytest

from runback_proxy.gateway import capture
from runback_proxy.gateway.handover import Handover
from runback_proxy.gateway.routing import find_route
from runback_proxy.gateway.upstreams import DEFAULT, Upstream
from runback_proxy.spool.counters import Counters
from runback_proxy.spool.reader import SpoolReader
from runback_proxy.spool.writer import SpoolWriter
from tests.support.playback import completion_events


@pytest.fixture
def spooled(tmp_path):
    """Shows a response to a capture, without its end, and returns the exchanges in the spool."""

    def spooled(chunks, headers=(), body=b"{}", content_type=b"text/event-stream", finish=False):
        route = find_route(
            {DEFAULT: Upstream("http://127.0.0.1", "/v1")}, "/v1/chat/completions", "", headers
        )
        handover = Handover(SpoolWriter(tmp_path, 1 << 30), Counters.create(1))
        copy = capture.Capture(handover, "chat", route, body)
        copy.start(200, [(b"content-type", content_type)])
        for chunk in chunks:
            copy.add(chunk)
        if finish:
            copy.finish("complete")
        return SpoolReader(tmp_path).read(time.time_ns()).records

    return spooled


def test_a_slow_stream_is_spooled_as_it_came(spooled, monkeypatch):
    monkeypatch.setattr(capture, "_SLOW_SECONDS", 0)
    events = completion_events({"content": "word " * 2000}, piece=5)
    (exchange,) = spooled(events, finish=True)
    assert exchange.response_body == b"".join(events)


def test_a_mislabelled_stream_is_spooled_at_its_final_event(spooled):
    assert len(spooled(completion_events({"content": "hi"}), content_type=b"application/json")) == 1


def test_a_response_past_the_limit_is_left_out(spooled, monkeypatch):
    monkeypatch.setattr(capture, "MAX_RESPONSE_BYTES", 10)
    (exchange,) = spooled([b"12345678"] * 3, finish=True)
    assert (exchange.status, exchange.response_body) == (200, b"")


def test_only_the_headers_that_recording_needs_are_kept(spooled):
    kept = {"traceparent": "00-a-b-01", "x-stainless-retry-count": "1"}
    headers = [(name.encode(), value.encode()) for name, value in (kept | {"x-other": "1"}).items()]
    assert spooled([], headers, finish=True)[0].request_headers == kept


def test_a_placeholder_key_is_not_cut_out_of_what_was_said(spooled):
    (exchange,) = spooled([], [(b"authorization", b"Bearer ollama")], b"I run ollama", finish=True)
    assert exchange.request_body == b"I run ollama"


def test_a_key_inside_a_compressed_request_is_removed(spooled):
    key = b"0123456789abcdef0123"
    headers = [(b"api-key", key), (b"content-encoding", b"gzip")]
    (exchange,) = spooled([], headers, gzip.compress(b"KEY=" + key), finish=True)
    assert (exchange.request_body, exchange.request_headers) == (b"KEY=[credential]", {})
