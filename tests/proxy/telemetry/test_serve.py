"""The real `runback serve`, with a collector."""

import json
import threading
import time
import urllib.request
from collections import Counter, defaultdict

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.collector import CONTENT, Collector, attributes_of
from tests.support.exchanges import asked, result, said, user
from tests.support.playback import playback_upstream
from tests.support.proxy import running_proxy, wait_for
from tests.support.raw_http import send

DIALOGUE = [
    user("I am ann@example.com"),
    asked("find", email="ann@example.com"),
    result("{}"),
    said("Hello."),
]
TURN = {"invoke_agent": 1, "chat": 2, "execute_tool": 1}


def call(proxy, messages, headers=None, **settings):
    with send(
        proxy.port, body={"model": "gpt-4o", "messages": messages, **settings}, headers=headers or {}
    ) as reply:
        assert reply.status == 200
        reply.read()


def metrics(proxy):
    with urllib.request.urlopen(f"{proxy.url}/metrics", timeout=30) as response:
        families = text_string_to_metric_families(response.read().decode())
    return {sample.name: sample.value for family in families for sample in family.samples}


@pytest.fixture
def upstream(tmp_path):
    (tmp_path / "runback.toml").write_text("[serve]\ntrace_settle = 0.2\n")
    with playback_upstream([DIALOGUE]) as upstream:
        yield upstream


def expected_turns(source):
    """From the file alone: each turn's replies, and its tools with any result that was sent back."""
    turns = []
    last = max(place for place, message in enumerate(source) if message["role"] == "assistant")
    for place, message in enumerate(source):
        if message["role"] == "user":
            turns.append((message["content"], [], []))
        elif message["role"] == "assistant":
            turns[-1][1].append(place)
            for tool in (call["function"] for call in message.get("tool_calls") or ()):
                answer = source[place + 1]["content"] if place < last else None
                turns[-1][2].append((tool["name"], tool["arguments"], answer, answer is None))
    return tuple((said, tuple(replies), tuple(tools)) for said, replies, tools in turns if replies)


def traced_turns(collector):
    under = defaultdict(list)
    for span in sorted(collector.spans, key=lambda span: span.start):
        under[span.trace, span.parent].append(span)
    conversations = defaultdict(list)
    for root in sorted(collector.of("invoke_agent"), key=lambda span: span["runback.turn"]):
        spans = under[root.trace, root.id]
        replies = [len(json.loads(s["gen_ai.input.messages"])) for s in spans if s.name.startswith("chat")]
        tools = [
            (
                s["gen_ai.tool.name"],
                s["input.value"],
                s["output.value"],
                bool(s["runback.tool.result_missing"]),
            )
            for s in spans
            if s.name.startswith("execute_tool")
        ]
        conversations[root["session.id"]].append((root["input.value"], tuple(replies), tuple(tools)))
    return Counter(map(tuple, conversations.values()))


@pytest.mark.parametrize(("protocol", "outage"), [("http/protobuf", True), ("grpc", False)])
def test_every_airline_call_and_action_has_one_span_under_its_turn(data, tmp_path, protocol, outage):
    sources = [trial["traj"] for trial in json.loads((data / "tau/airline-gpt-4o.json").read_text())]
    replies = [[at for at, m in enumerate(source) if m["role"] == "assistant"] for source in sources]
    collector = Collector(protocol)

    def load():
        for turn in range(max(map(len, replies))):
            for index, source in enumerate(sources):
                if turn < len(replies[index]):
                    call(proxy, source[: replies[index][turn]], {"x-playback": index}, stream=index % 2 == 1)

    with (
        playback_upstream(sources) as upstream,
        running_proxy(upstream.url, tmp_path, "--otlp", collector.url, env=collector.env | CONTENT) as proxy,
    ):
        if outage:
            load()
            wait_for(lambda: "out of reach" in proxy.log.read_text())
        with collector:
            if outage:
                wait_for(lambda: collector.spans)
            else:
                load()
            proxy.stop()

    counts = collector.counts()
    assert (counts["chat"], counts["execute_tool"]) == (2454, 1164)
    assert len({span.id for span in collector.spans}) == len(collector.spans)
    assert len({span.trace for span in collector.spans}) == counts["invoke_agent"]
    assert traced_turns(collector) == Counter(map(expected_turns, sources))
    assert proxy.log.read_text().count("WARNING") == outage


def test_live_spans_are_redacted_and_counted_and_old_traffic_stays_unsent(upstream, tmp_path):
    with running_proxy(upstream.url, tmp_path) as proxy:
        call(proxy, DIALOGUE[:1], {"x-runback-conversation": "old"})
        assert not proxy.children("tracer") and "runback_tracing" not in metrics(proxy)
    with Collector() as collector:
        env = CONTENT | {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
        with running_proxy(upstream.url, tmp_path, "--redact", env=env) as proxy:
            call(proxy, DIALOGUE[:1], stream=True)
            call(proxy, DIALOGUE[:3])
            wait_for(
                lambda: (
                    metrics(proxy)["runback_spans_sent_total"]
                    and not metrics(proxy)["runback_calls_untraced"]
                )
            )
            expected = {
                "runback_calls_total": 2,
                "runback_spans_sent_total": 4,
                "runback_calls_dropped_total": 0,
            }
            assert metrics(proxy).items() >= expected.items()
    assert collector.counts() == TURN
    assert "I am " in repr(collector.spans) and "ann@" not in repr(collector.spans)
    tokens = {
        attributes_of(p)["gen_ai.token.type"]: p.sum for p in collector.metrics["gen_ai.client.token.usage"]
    }
    assert tokens == {"input": 240, "output": 60}
    assert [point.count for point in collector.metrics["gen_ai.client.operation.duration"]] == [2]
    assert [point.count for point in collector.metrics["gen_ai.client.operation.time_to_first_chunk"]] == [1]


def test_a_stop_does_not_wait_for_a_collector_that_hangs_and_the_next_start_sends_the_spans(
    upstream, tmp_path
):
    released = threading.Event()
    with Collector(answer=lambda spans: released.wait() and 503) as collector:
        env = {"OTEL_EXPORTER_OTLP_TIMEOUT": "300", "OTEL_EXPORTER_OTLP_HEADERS": "x-key=s3cret"}
        with running_proxy(upstream.url, tmp_path, "--otlp", collector.url, env=env) as proxy:
            call(proxy, DIALOGUE[:1])
            call(proxy, DIALOGUE[:3])
        released.set()
    assert "The next start sends" in proxy.log.read_text() and "s3cret" not in proxy.log.read_text()
    with Collector() as collector, running_proxy(upstream.url, tmp_path, "--otlp", collector.url):
        pass
    assert collector.counts() == TURN


def test_a_kill_loses_and_repeats_nothing_and_a_collector_without_metrics_is_asked_once(upstream, tmp_path):
    with Collector(metrics_status=405) as collector:
        env = {"OTEL_METRIC_EXPORT_INTERVAL": "100"}
        with running_proxy(upstream.url, tmp_path, "--otlp", collector.url, env=env) as proxy:
            for sent, name in ((4, "sent"), (8, "sent too")):
                call(proxy, DIALOGUE[:1], {"x-runback-conversation": name})
                call(proxy, DIALOGUE[:3], {"x-runback-conversation": name})
                wait_for(lambda sent=sent: metrics(proxy)["runback_spans_sent_total"] == sent)
            assert [signal for signal, _ in collector.requests].count("metrics") == 1
            assert "WARNING" not in proxy.log.read_text()
            call(proxy, DIALOGUE[:1], {"x-runback-conversation": "open"})
            proxy.kill()
        with running_proxy(upstream.url, tmp_path, "--otlp", collector.url) as proxy:
            call(proxy, DIALOGUE[:3], {"x-runback-conversation": "open"})
    assert collector.counts() == {name: 3 * count for name, count in TURN.items()}
    assert not any(span["runback.tool.result_missing"] for span in collector.spans)


def test_an_abandoned_turn_closes_when_idle_and_a_late_call_joins_its_trace(upstream, tmp_path):
    (tmp_path / "runback.toml").write_text("[serve]\ntrace_settle = 0.1\ntrace_idle = 1\n")
    with Collector() as collector, running_proxy(upstream.url, tmp_path, "--otlp", collector.url) as proxy:
        call(proxy, DIALOGUE[:1])
        wait_for(lambda: collector.spans)
        assert collector.of("execute_tool")[0]["runback.tool.result_missing"]
        call(proxy, DIALOGUE[:3])
    assert collector.counts() == TURN
    assert {span.parent for span in collector.of("chat")} == {collector.of("invoke_agent")[0].id}


def test_proxies_that_share_a_store_send_each_span_once(upstream, tmp_path, db, request):
    def start(name):
        return running_proxy(upstream.url, tmp_path, "--otlp", collector.url, "--spool", name, db=db)

    def converse(names, opening, closing):
        for name in names:
            for proxy, length in ((opening, 1), (closing, 3)):
                if proxy:
                    call(proxy, DIALOGUE[:length], {"x-runback-conversation": name})

    # A slow answer leaves time for the other proxy to send the same spans.
    with Collector(answer=lambda spans: time.sleep(0.6) or 200) as collector, start("b") as second:
        with start("a") as first:
            converse("abc", first, second)
            wait_for(
                lambda: (
                    metrics(first)["runback_spans_sent_total"] + metrics(second)["runback_spans_sent_total"]
                    == 12
                )
            )
            if "://" in db:
                request.getfixturevalue("postgres").stop()
                request.getfixturevalue("postgres").start()
            converse("def", second, first)
            converse("g", first, None)
            # It has seen the open turn, so the first proxy is not the last one.
            wait_for(lambda: len(collector.spans) == 24 and metrics(second)["runback_calls_untraced"] == 1)
        converse("g", None, second)
    assert collector.counts() == {name: 7 * count for name, count in TURN.items()}
    assert not any(span["runback.tool.result_missing"] for span in collector.spans)
