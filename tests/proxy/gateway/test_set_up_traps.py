import anthropic
import pytest

from runback_proxy.gateway.handover import other_api_of
from runback_proxy.gateway.routing import find_route
from runback_proxy.gateway.upstreams import UpstreamTable, make_upstream
from runback_proxy.spool.counters import Counters
from runback_proxy.wire.codec import api_of
from tests.support.proxy import running_proxy
from tests.support.raw_http import send

GEMINI = "/v1beta/models/gemini-2.5-flash:generateContent"
BEDROCK = "/model/us.amazon.nova-pro-v1%3A0/converse"


def target(url, path):
    """Where a request would go. Nothing is sent."""
    upstream = make_upstream(UpstreamTable(url), "--upstream")
    route = find_route({"default": upstream, "claude": upstream}, path, "", [])
    return route.upstream.origin + route.path


@pytest.mark.parametrize("ending", ["", "/"])
@pytest.mark.parametrize("base", ["", "/v1", "/claude", "/claude/v1", "/agent/support"])
@pytest.mark.parametrize("path", ["/v1/messages", "/v1/messages/count_tokens", "/v1/models"])
def test_the_anthropic_sdks_own_base_url_is_an_upstream(monkeypatch, ending, base, path):
    monkeypatch.delenv("ANTHROPIC_BASE_URL", raising=False)
    old = str(anthropic.Anthropic(api_key="x").base_url).rstrip("/")
    assert target(old + ending, base + path) == old + path


@pytest.mark.parametrize(
    ("url", "path", "sent"),
    [
        ("https://API.Anthropic.com:443", "/v1/messages", "https://api.anthropic.com:443/v1/messages"),
        ("https://api.anthropic.com/v1", "/v1/messages", "https://api.anthropic.com/v1/messages"),
        ("https://models.test", "/v1/chat/completions", "https://models.test/chat/completions"),
        ("https://models.test", "/v1/messages", "https://models.test/messages"),
        ("https://models.test/anthropic", "/v1/v1/messages", "https://models.test/anthropic/v1/messages"),
        ("https://api.anthropic.com.test", "/v1/messages", "https://api.anthropic.com.test/messages"),
    ],
)
def test_only_anthropics_bare_host_keeps_the_version(url, path, sent):
    assert target(url, path) == sent


@pytest.mark.parametrize(
    ("path", "name"),
    [
        (GEMINI, "Gemini"),
        ("/v1/projects/p/locations/l/publishers/google/models/g%3AstreamGenerateContent", "Gemini"),
        ("/v1beta/interactions", "Gemini"),
        ("/v1/projects/p/locations/l/publishers/anthropic/models/c@1:streamRawPredict", "Vertex"),
        (BEDROCK, "Bedrock"),
        ("/model/arn:aws:bedrock:us-east-1:1:inference-profile/p/invoke-with-response-stream", "Bedrock"),
        ("/api/chat", "Ollama"),
        ("/v2/chat", "Cohere"),
        ("/v1/threads/thread_1/runs", "Assistants"),
        ("/v1/completions/", "text completion"),
    ],
)
def test_a_model_call_in_another_api_is_known_by_its_path(path, name):
    assert api_of(path) is None
    assert name in other_api_of(path).name


@pytest.mark.parametrize(
    "path",
    [
        "/v1/files",
        "/v1/messages/count_tokens",
        "/v1/chat/completions/chatcmpl-1",
        "/v1/threads/thread_1/messages",
        "/v1beta/models/g:countTokens",
        "/v1/projects/p/locations/l/publishers/anthropic/models/count-tokens:rawPredict",
        "/model/m/count-tokens",
        "/api/show",
    ],
)
def test_other_requests_are_not_model_calls(path):
    assert other_api_of(path) is None


def test_unrecorded_calls_pass_are_counted_and_are_logged_once(upstream, seen, tmp_path):
    with running_proxy(upstream.origin, tmp_path) as proxy:
        paths = [f"{GEMINI}?key=a-secret", GEMINI, BEDROCK, "/files", "/chat/completions"]
        for path in paths:
            assert send(proxy.port, path, {}).read() == b"{}"
        send(proxy.port, GEMINI, {}, {"x-runback-replay": "1"}).read()
        send(proxy.port, GEMINI, method="GET").read()
        status, metrics = proxy.status(), send(proxy.port, "/metrics", method="GET").read()

    assert [request.target for request in seen[:5]] == paths
    assert (status["unrecorded"], status["calls"]) == (3, 1)
    assert b"\nrunback_calls_unrecorded_total 3\n" in metrics
    log = proxy.log.read_text()
    assert (log.count("/v1beta/openai"), log.count("SigV4"), log.count("a-secret")) == (1, 1, 0)
    assert "3 model calls passed unrecorded" in log


def test_one_worker_logs_for_all():
    first = Counters.create(2)
    second = Counters(first.descriptor, 1)
    turns = [(first, 0), (second, 0), (second, 2), (first, 2), (first, 0)]
    raised = [counters.raise_flag("unrecorded_logged", bit) for counters, bit in turns]
    assert raised == [True, False, True, False, False]
