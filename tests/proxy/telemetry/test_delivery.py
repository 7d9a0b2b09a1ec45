"""Collectors that refuse, and the settings that find them."""

import pytest
from opentelemetry.sdk.trace import TracerProvider

from runback_proxy.errors import RunbackError
from runback_proxy.telemetry.settings import load_telemetry
from tests.support.collector import Collector
from tests.support.exchanges import calls_of, said, user

PROTOCOLS = pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])


def greetings(*names):
    return [call for name in names for call in calls_of([user(name), said("Hello.")], conversation=name)]


@PROTOCOLS
@pytest.mark.parametrize("status", [400, 500])
def test_a_span_that_is_refused_does_not_hold_up_the_others(send, protocol, status):
    picky = Collector(protocol, lambda spans: status if any(s["session.id"] == "c" for s in spans) else 200)
    got = send(greetings(*"abcdefg"), collector=picky)
    assert sorted(span["session.id"] for span in got.of("chat")) == list("abdefg")
    assert (got.tally.sent, got.tally.rejected, got.tally.failure) == (12, 2, None)


def test_a_span_that_is_too_large_goes_without_its_content(send):
    huge = calls_of([user("x" * 5_000_000), said("Long.")], conversation="huge")
    got = send([*greetings("a"), *huge], content=True, collector=Collector("grpc"))
    seen = {r["session.id"]: (r["input.value"], r["runback.content_omitted"]) for r in got.of("invoke_agent")}
    assert seen == {"a": ("a", None), "huge": (None, True)}


@PROTOCOLS
@pytest.mark.parametrize("status", [401, 405, 500, 503])
def test_a_collector_that_takes_nothing_is_reported_without_the_key(send, monkeypatch, protocol, status):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20s3cret, x-team = a=b")
    got = send(greetings(*"abcdefgh"), collector=Collector(protocol, lambda spans: status))
    assert got.url in got.tally.failure and "s3cret" not in got.tally.failure
    assert got.requests[0][1].items() >= {"authorization": "Bearer s3cret", "x-team": "a=b"}.items()
    assert len(got.requests) < 10


@PROTOCOLS
def test_the_standard_variables_apply(send, monkeypatch, protocol):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "shop")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=staging")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "20")
    root, _ = send(greetings("a" * 30), content=True, collector=Collector(protocol)).spans
    assert root.resource.items() >= {"service.name": "shop", "deployment.environment.name": "staging"}.items()
    assert root["input.value"] == "a" * 20


def test_only_our_own_cut_values_go_unlogged(send, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "20")
    send(greetings("a" * 30), content=True)
    assert not caplog.records
    agents = TracerProvider(shutdown_on_exit=False).get_tracer("agent")
    agents.start_span("own", attributes={"": "a key may not be empty"})
    assert "opentelemetry.attributes" in [record.name for record in caplog.records]


def load(monkeypatch, flag=None, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(name if name.startswith("OTEL") else f"OTEL_EXPORTER_OTLP_{name}", value)
    return load_telemetry(flag)


@pytest.mark.parametrize(
    ("flag", "variables", "traces", "metrics"),
    [
        ("http://c:4318/", {}, "http://c:4318/v1/traces", "http://c:4318/v1/metrics"),
        ("https://c/otel/v1/traces", {}, "https://c/otel/v1/traces", "https://c/otel/v1/metrics"),
        ("http://c:4317", {}, "http://c:4317 (gRPC)", "http://c:4317 (gRPC)"),
        ("http://c", {"TRACES_ENDPOINT": "http://d/t"}, "http://c/v1/traces", "http://c/v1/metrics"),
        (None, {"TRACES_ENDPOINT": "http://d/t"}, "http://d/t", None),
        (
            None,
            {"ENDPOINT": "http://u:pw@d?key=k", "OTEL_METRICS_EXPORTER": "none"},
            "http://d/v1/traces",
            None,
        ),
        (None, {"ENDPOINT": "d:9", "PROTOCOL": "GRPC", "INSECURE": "true"}, *["http://d:9 (gRPC)"] * 2),
    ],
)
def test_where_each_signal_goes(monkeypatch, flag, variables, traces, metrics):
    telemetry = load(monkeypatch, flag, **variables)
    assert (telemetry.traces.name, telemetry.metrics and telemetry.metrics.name) == (traces, metrics)


def test_tracing_is_off_unless_asked_for_and_when_disabled(monkeypatch):
    assert load(monkeypatch, ENDPOINT="") is None
    assert load(monkeypatch, "http://c", OTEL_SDK_DISABLED="TRUE") is None


def test_a_password_in_the_url_becomes_basic_authentication(monkeypatch):
    traces = load(monkeypatch, "https://pk:s%2Fk@c").traces
    assert (traces.url, traces.headers) == ("https://c/v1/traces", {"authorization": "Basic cGs6cy9r"})


@pytest.mark.parametrize(
    "variables",
    [
        {"ENDPOINT": "s3cret"},
        {"ENDPOINT": "http://u:s3cret/x@c"},
        {"HEADERS": "Bearer s3cret"},
        {"HEADERS": "a=s3cret%0Ab"},
        {"PROTOCOL": "s3cret"},
        {"TRACES_TIMEOUT": "s3cret"},
        {"CERTIFICATE": "s3cret"},
    ],
)
def test_a_bad_variable_is_named_and_not_quoted(monkeypatch, variables):
    with pytest.raises(RunbackError, match=f"OTEL_EXPORTER_OTLP_{next(iter(variables))}") as raised:
        load(monkeypatch, **{"ENDPOINT": "http://c"} | variables)
    assert "s3cret" not in str(raised.value)
