"""Which API, URL, key and headers a replay uses, and what it does when an endpoint refuses them."""

import json
from datetime import timedelta

import pytest

import runback
from runback_proxy.errors import RunbackError
from runback_replay.agents.real import agent_variables
from runback_replay.models.endpoint import is_out_of_credit, rejected_parameter
from runback_replay.models.settings import ModelSettings
from runback_replay.runs.repository import RunRepository
from runback_replay.sandbox.addresses import PLACEHOLDER_KEY, Address
from tests.support.bike_hire import cancellation, mine_suite
from tests.support.proxy import files_holding
from tests.support.raw_http import Upstream
from tests.support.strict_provider import StrictProvider
from tests.support.wire_desk import conversation, mined, replayed, stand_in

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def suites(tmp_path_factory):
    def change(body, *_):
        body["temperature"] = 0.2

    apis = ("chat", "responses", "anthropic")
    return {api: mined(tmp_path_factory.mktemp(api), conversation(api, change)) for api in apis}


@pytest.fixture
def keys(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "openai-key")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropic-key")


def verdict(results):
    return results.trials[0].grade.verdict


@pytest.mark.parametrize(("api", "key"), [("responses", "openai-key"), ("anthropic", "anthropic-key")])
async def test_the_agent_and_the_customer_use_the_recorded_api(api, key, suites, keys, run_store):
    _, provider = await replayed(run_store, suites[api], StrictProvider(stand_in, key=key), customer="llm")

    assert {(request.api, request.status) for request in provider.requests} == {(api, 200)}
    if api == "responses":
        assert {request.body.get("store") for request in provider.requests if not request.tools} == {False}


@pytest.mark.parametrize("api", ["responses", "anthropic"])
async def test_an_endpoint_without_that_route_gets_chat_from_then_on(api, suites, keys, run_store):
    provider = StrictProvider(stand_in, apis=("chat",), key="openai-key")
    results, _ = await replayed(run_store, suites[api], provider, parameters={"max_tokens": 50})

    assert [request.status for request in provider.requests] == [404, *[200] * 5]
    assert provider.requests[1].body.items() >= {"temperature": 0.2, "max_tokens": 50}.items()
    assert "max_completion_tokens" not in provider.requests[1].body
    assert verdict(results) == "pass"
    assert "Chat Completions instead" in results.adjusted[0]


async def test_a_gateway_that_wants_its_own_key_gets_chat(suites, keys, run_store):
    results, provider = await replayed(
        run_store, suites["anthropic"], StrictProvider(stand_in, key="openai-key")
    )
    assert (verdict(results), provider.requests[-1].api) == ("pass", "chat")


async def test_an_api_that_was_named_has_no_fallback(suites, run_store):
    with pytest.raises(RunbackError, match="HTTP 404"):
        await replayed(run_store, suites["responses"], StrictProvider(apis=("chat",)), api="responses")


async def test_parameters_spelled_for_chat_still_work(suites, run_store):
    changes = {"max_completion_tokens": 50, "temperature": None}
    _, provider = await replayed(run_store, suites["responses"], parameters=changes)
    assert provider.requests[0].body.keys() & {*changes, "max_output_tokens"} == {"max_output_tokens"}
    _, provider = await replayed(run_store, suites["responses"], parameters={"frequency_penalty": 1})
    assert {request.api for request in provider.requests} == {"chat"}
    _, provider = await replayed(run_store, suites["responses"], parameters={"frequency_penalty": None})
    assert {request.api for request in provider.requests} == {"responses"}


@pytest.mark.parametrize(
    ("url", "api", "variable"),
    [
        ("https://api.anthropic.com", "anthropic", "ANTHROPIC_API_KEY"),
        ("https://api.anthropic.com/v1", "chat", "ANTHROPIC_API_KEY"),
        ("https://api.openai.com/v1", "anthropic", "OPENAI_API_KEY"),
        ("https://gateway.example.com/v1", "anthropic", "OPENAI_API_KEY"),
        ("https://api.anthropic.com.example.com/v1", "anthropic", "OPENAI_API_KEY"),
    ],
)
def test_anthropics_key_goes_only_where_it_belongs(url, api, variable, keys):
    assert ModelSettings(base_url=url, recorded_api=True).for_recording(api).key_variable == variable


@pytest.mark.parametrize(
    ("api", "base", "path"),
    [
        ("chat", "/openai/deployments/desk", "/openai/deployments/desk/chat/completions"),
        ("chat", "/openai", "/openai/deployments/gpt-4o/chat/completions"),
        ("responses", "/openai/deployments/desk", "/openai/responses"),
    ],
)
async def test_azure_gets_its_key_header_and_deployment(
    api, base, path, suites, keys, run_store, monkeypatch
):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    provider = StrictProvider(stand_in, key="azure-key")
    results, _ = await replayed(
        run_store, suites[api], provider, base_url=f"{{origin}}{base}?api-version=2025-04-01"
    )

    first = provider.requests[0]
    assert (verdict(results), first.path, first.headers["api-key"]) == ("pass", path, "azure-key")
    assert first.model == ("desk" if "desk" in base else "gpt-4o")


async def test_a_seed_that_only_runback_added_is_dropped(suites, run_store):
    results, provider = await replayed(run_store, suites["chat"], seed=1, model="gemini-2.5-flash")

    assert [request.status for request in provider.requests] == [400, *[200] * 5]
    assert (verdict(results), results.adjusted) == (
        "pass",
        ["gemini-2.5-flash refuses `seed`, so it is left out."],
    )


@pytest.mark.parametrize(
    ("api", "settings", "advice"),
    [
        ("responses", {"model": "gpt-5"}, "--param temperature=null"),
        ("responses", {"model": "gpt-5-typo"}, "model's name"),
        ("chat", {"model": "gemini-2.5-flash", "parameters": {"seed": 1}}, "--param seed=null"),
    ],
)
async def test_a_bad_request_that_every_call_would_get_stops_the_run(
    api, settings, advice, suites, run_store
):
    provider = StrictProvider(stand_in, key=False, models=("gpt-5", "gemini-2.5-flash"))
    with pytest.raises(RunbackError, match=advice):
        await replayed(run_store, suites[api], provider, **settings)
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("error", "name"),
    [
        ({"message": "Unsupported value.", "param": "temperature"}, "temperature"),
        ({"message": "temperature: range: 0..1"}, "temperature"),
        ({"message": "`temperature` is deprecated for this model."}, "temperature"),
        ({"message": 'Invalid JSON payload received. Unknown name "seed": Cannot find field.'}, "seed"),
        ({"message": "Unrecognized request argument supplied: seed"}, "seed"),
        ({"detail": [{"loc": ["body", "seed"], "type": "extra_forbidden"}]}, "seed"),
        ({"detail": [{"loc": ["body", "messages"], "input": {"seed": 4, "temperature": 0.2}}]}, None),
        ({"message": "input length and `max_tokens` exceed context limit"}, None),
        ({"message": "The seed catalogue is blocked by the content filter."}, None),
    ],
)
def test_the_parameter_that_an_error_names_is_found(error, name):
    assert (
        rejected_parameter(400, json.dumps({"error": error}), ["max_tokens", "seed", "temperature"]) == name
    )


def quota(name):
    violation = {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": name}]}
    retry = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.4s"}
    return json.dumps(
        [{"error": {"message": "You exceeded your current quota", "details": [violation, retry]}}]
    )


async def test_geminis_limit_for_the_minute_is_waited_out(suites, run_store):
    answers = iter([(429, "application/json", quota("GenerateRequestsPerMinutePerProjectPerModel"))])
    provider = StrictProvider(lambda request: next(answers, None) or stand_in(request), key=False)
    results, _ = await replayed(run_store, suites["chat"], provider)

    first, second, *_ = (
        RunRepository(run_store).trial(results.run, results.trials[0].scenario, 1).transcript.calls
    )
    assert verdict(results) == "pass"
    assert second.started - first.started >= timedelta(seconds=0.39)
    assert is_out_of_credit(429, quota("GenerateRequestsPerDayPerProjectPerModel"))


async def test_a_proxy_may_be_given_as_host_and_port(suites, run_store, monkeypatch):
    targets = []

    def proxy(request):
        targets.append(request.target)
        request.answer(b"{}", 401)

    with Upstream(proxy) as server, pytest.raises(RunbackError, match="HTTP 401"):
        for name in ("no_proxy", "NO_PROXY", "http_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HTTP_PROXY", server.url.removeprefix("http://").partition("/")[0])
        await replayed(run_store, suites["chat"], base_url="http://models.invalid/v1")
    assert targets == ["http://models.invalid/v1/chat/completions"]


def test_a_sandboxed_agent_sees_no_providers_key(monkeypatch):
    hidden = (
        "GOOGLE_API_KEY",
        "GOOGLE_GENERATIVE_AI_API_KEY",
        "AWS_BEARER_TOKEN_BEDROCK",
        "CO_API_KEY",
        "HF_TOKEN",
    )
    for name in (*hidden, "PINECONE_API_KEY"):
        monkeypatch.setenv(name, "real")
    variables = agent_variables(Address.of("http://127.0.0.1:1", "token"), ["DESK_KEY"])

    assert {variables.get(name) for name in (*hidden, "DESK_KEY")} == {PLACEHOLDER_KEY}
    assert "PINECONE_API_KEY" not in variables


def test_the_command_says_where_calls_go_and_sends_headers(suites, keys, cli, tmp_path):
    with StrictProvider(stand_in) as agent, StrictProvider(stand_in) as customer:
        done = cli(
            *(
                "replay",
                suites["responses"],
                "-k",
                1,
                "--base-url",
                agent.url,
                "--customer-base-url",
                customer.url,
            ),
            *("--header", "X-Team: desk", "--header", "Gateway-Auth=Bearer ${GATE}"),
            env={"GATE": "gate-secret"},
        )

    first, second, warning, *_ = done.stderr.splitlines()
    assert first == f"For the agent: the Responses API at {agent.url}, with the key in OPENAI_API_KEY."
    assert second.startswith(f"For the customer: Chat Completions at {customer.url}")
    assert warning.startswith("Warning: OPENAI_API_KEY is for") and "--customer-key-env" in warning
    assert (
        agent.requests[0].headers.items() >= {"x-team": "desk", "gateway-auth": "Bearer gate-secret"}.items()
    )
    assert "x-team" not in customer.requests[0].headers
    assert files_holding(tmp_path, "gate-secret") == []


@pytest.mark.parametrize("header", ["api-key: sk-12345678", "sk-12345678", "x-note: a\r\nb: sk-12345678"])
def test_a_header_that_holds_a_key_or_is_malformed_is_refused(header, suites, cli):
    done = cli("replay", suites["chat"], "--base-url", "http://127.0.0.1:1/v1", "--header", header, code=2)
    assert "header" in done.stderr.lower() and "sk-12345678" not in done.stderr


@pytest.mark.parametrize(("trials", "code", "most"), [(2, 3, 4), (200, 2, 40)])
def test_a_run_in_which_every_trial_is_refused_does_not_exit_0(trials, code, most, suites, cli):
    refusal = (400, "application/json", {"error": {"message": "No."}})
    with StrictProvider(lambda request: refusal if request.messages[2:] else "Hi.", key=False) as provider:
        cli(
            "replay",
            suites["chat"],
            "-k",
            trials,
            "--base-url",
            provider.url,
            "--customer",
            "script",
            code=code,
        )
    assert len(provider.requests) <= most


async def test_a_route_that_the_model_does_not_support_gives_way_to_chat(suites, run_store):
    refusal = (
        400,
        "application/json",
        {"error": {"message": "This model does not support the Responses API."}},
    )
    provider = StrictProvider(lambda asked: stand_in(asked) if asked.api == "chat" else refusal, key=False)
    results, _ = await replayed(run_store, suites["responses"], provider)
    assert (verdict(results), provider.requests[-1].api) == ("pass", "chat")


def test_two_models_cannot_be_compared_on_one_azure_deployment(tmp_path):
    suite = mine_suite(tmp_path, [cancellation(f"R100{number}") for number in range(4)])
    url = "http://127.0.0.1:1/openai/deployments/desk?api-version=1"
    with pytest.raises(RunbackError, match="all calls would go to the deployment desk"):
        runback.pilot(
            suite, base_url=url, arms={"today": {}, "cheap": {"model": "mini"}}, db=tmp_path / "x.db"
        )
