"""OTLP sent to the real `serve`."""

import gzip
import json

import httpx
import psutil
import pytest
from google.rpc.status_pb2 import Status

from runback.demo.server import stand_in
from runback_proxy.exchange import OtlpExport
from runback_proxy.recorder import live_traces
from runback_proxy.spool.counters import Counters
from runback_proxy.spool.segments import PENDING_SPANS
from tests.support.made_spans import CHAT, DIALOGUE, chat_spans, otlp, span, words
from tests.support.proxy import files_holding, running_proxy, wait_for
from tests.support.traced_shop import outline, run_shop

PROTOBUF = {"content-type": "application/x-protobuf"}


def test_the_route_answers_as_the_protocol_says_and_records_under_redaction(tmp_path):
    (tmp_path / "runback.toml").write_text("[serve]\nmax_body_mb = 0.1\n")
    chat = [CHAT[0], {"role": "user", "content": "I am ada@example.com"}, *CHAT[2:]]
    spans = chat_spans(chat=chat, root={"session.id": "s1"})
    with (
        running_proxy(None, tmp_path, "--redact", env={"RUNBACK_TOKEN": "t"}) as proxy,
        httpx.Client(headers={"authorization": "Bearer t"}, timeout=60) as client,
    ):
        url = f"{proxy.url}/runback/otlp/v1/traces"
        zipped = {"content-type": "application/json; charset=utf-8", "content-encoding": "gzip"}
        for each in spans * 2:
            answer = client.post(
                url, content=gzip.compress(json.dumps(otlp([each])).encode()), headers=zipped
            )
            assert (answer.status_code, answer.json()) == (200, {})
        assert client.post(url, json=otlp(chat_spans(trace=2), scope="runback")).status_code == 200
        assert client.post(
            url, json=otlp([span(1, {"gen_ai.operation.name": "chat"}, 0, trace=3)])
        ).is_success
        empty = client.post(url, content=b"", headers=PROTOBUF)
        assert (empty.status_code, empty.content, empty.headers["content-type"]) == (
            200,
            b"",
            *PROTOBUF.values(),
        )
        bad = client.post(url, content=b"\xff\xff", headers=PROTOBUF)
        assert bad.status_code == 400
        assert "not OTLP traces" in Status.FromString(bad.content).message
        refused = [
            httpx.post(url, json={}),
            client.post(url, json={"spans": []}),
            client.post(url, content=b"{}", headers=zipped),
            client.post(url, content="{}", headers={"content-type": "text/plain"}),
            client.post(url, content=bytes(200_000), headers=PROTOBUF),
            client.post(url, content=gzip.compress(bytes(200_000)), headers=zipped),
            client.post(f"{proxy.base_url}/chat/completions", json={}),
        ]
        assert [each.status_code for each in refused] == [401, 400, 400, 415, 413, 413, 404]
        [checker] = proxy.children("worker")[0].children()
    assert not psutil.pid_exists(checker.pid)
    [conversation] = proxy.conversations()
    assert (conversation.id, conversation.agent, words(conversation.messages)[2:]) == (
        "s1",
        "workshop",
        DIALOGUE[2:],
    )
    assert len(proxy.calls()) == 2
    assert not files_holding(tmp_path, "ada@example.com")
    assert not (proxy.spool / PENDING_SPANS).exists()
    assert "CAPTURE_MESSAGE_CONTENT" in proxy.log.read_text()


def test_spans_that_were_accepted_survive_a_kill(tmp_path):
    spans = chat_spans(root={"session.id": "s1"})
    with running_proxy(None, tmp_path) as proxy:
        httpx.post(f"{proxy.url}/runback/otlp/v1/traces", json=otlp(spans[:3]), timeout=60).raise_for_status()
        wait_for((proxy.spool / PENDING_SPANS).exists)
        proxy.wait_until_drained()
        proxy.kill()
    with running_proxy(None, tmp_path) as proxy:
        httpx.post(f"{proxy.url}/runback/otlp/v1/traces", json=otlp(spans[3:]), timeout=60).raise_for_status()
    assert [(each.id, words(each.messages)) for each in proxy.conversations()] == [("s1", DIALOGUE)]


def test_a_trace_waits_for_its_root_and_its_log_records_but_not_for_ever(tmp_path, monkeypatch):
    traces, recorded = live_traces.LiveTraces(tmp_path, Counters.create(1)), []

    def at(seconds, *documents):
        monkeypatch.setattr(live_traces.time, "time", lambda: seconds)
        bodies = [json.dumps(each).encode() for each in documents]
        traces.add([OtlpExport(signal="traces", body=body, is_json=True, limit=10**6) for body in bodies])
        return traces.release(recorded.extend, everything=False)[0]

    spans = chat_spans()
    assert [at(0, otlp(spans[:3])), at(30), at(31, otlp(spans[3:])), at(38)] == [0, 0, 0, 2]
    assert recorded[0].agent == "workshop"
    assert [at(100, otlp(spans[:3])), at(159), at(161)] == [0, 0, 2]
    bare = span(1, {"gen_ai.operation.name": "chat"}, 0)
    ids = {"traceId": bare["trace_id"], "spanId": bare["span_id"]}
    records = [
        ids | {"eventName": "gen_ai.user.message", "body": {"stringValue": json.dumps(CHAT[1])}},
        ids | {"eventName": "gen_ai.choice", "body": {"stringValue": json.dumps({"message": CHAT[4]})}},
    ]
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}
    assert [at(200, otlp([bare])), at(210), at(220, logs, logs), at(227)] == [0, 0, 0, 1]
    assert words(recorded[-1].request.messages) == DIALOGUE[1:2]
    assert list(tmp_path.iterdir()) == []


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The stand-in's URL, and what the proxy records of a day that is traced too, which must count once."""
    with stand_in() as url:
        with running_proxy(url, tmp_path_factory.mktemp("shop")) as proxy:
            run_shop("openinference", proxy.base_url, f"{proxy.url}/runback/otlp", 6)
        assert not any(call.id.startswith("span-") for call in proxy.calls())
        yield url, outline(proxy.conversations())


@pytest.mark.parametrize("instrumentation", ["otel-logs", "otel-and-openinference", "pydantic-ai"])
def test_real_instrumentations_give_what_the_proxy_records(tmp_path, shop, instrumentation):
    url, recorded = shop
    with running_proxy(None, tmp_path) as proxy:
        run_shop(instrumentation, url, f"{proxy.url}/runback/otlp", 6)
    assert len(recorded) == 6
    assert outline(proxy.conversations()) == recorded
