import asyncio
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import httpx
import pytest
from aiohttp import web

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Message, Reply, Request, Usage
from runback_proxy.wire.codec import encode_reply
from runback_replay.models.client import ModelClient, ModelError
from runback_replay.models.endpoint import wait_before_retry
from runback_replay.models.metering import CapReached, spend_by_caller
from runback_replay.models.settings import Limits, ModelSettings, Price, find_base_url
from tests.support.bike_hire import model_server, says
from tests.support.playback import completion
from tests.support.servers import free_port, serving

pytestmark = pytest.mark.anyio
KEY = "sk-test-0123456789"


def refusal(status, message="no", **headers):
    return web.json_response(
        {"error": {"message": message}}, status=status, headers={"retry-after": "0"} | headers
    )


async def ask(url, limits=None, times=1, calls=None, model="gpt-4o", **settings):
    calls = [] if calls is None else calls
    settings = ModelSettings(base_url=url, **settings)
    request = Request(settings.api, model, (Message.of("user", "Hello"),))
    async with ModelClient(limits) as client:
        for _ in range(times):
            reply = await client.ask(settings, request, caller="agent", meter=calls.append)
    return reply, calls


def in_turn(*answers):
    remaining = iter(answers)
    return model_server(customer=lambda body: next(remaining))


async def test_passing_faults_are_retried_and_each_attempt_is_counted():
    empty = web.json_response({"choices": []}, headers={"retry-after": "0"})
    with in_turn(refusal(429), refusal(503), says("Hi"), empty, says("Hi")) as server:
        reply, calls = await ask(server.url, times=2)

    assert reply.message.text == "Hi"
    assert [(call.status, call.retry) for call in calls[:3]] == [(429, False), (503, True), (200, True)]
    spend = spend_by_caller(calls[:3])["agent"]
    assert (spend.calls, spend.retries, spend.input_tokens, spend.cost) == (3, 2, 120, calls[2].cost)
    assert len(calls) == 5


async def test_a_retry_waits_as_long_as_the_server_asks():
    with in_turn(refusal(429, **{"retry-after": "0.4"}), says("Hi")) as server:
        _, (first, second) = await ask(server.url)
    assert second.started - first.started >= timedelta(seconds=0.39)


def test_the_wait_follows_retry_after_or_else_backs_off():
    later = format_datetime(datetime.now(UTC) + timedelta(seconds=100), usegmt=True)
    assert 50 < wait_before_retry(0, httpx.Headers({"retry-after": later})) <= 100
    assert wait_before_retry(0, httpx.Headers({"retry-after-ms": "1500", "retry-after": "2"})) == 1.5
    assert wait_before_retry(0, httpx.Headers({"retry-after": "86400"})) is None
    waits = [
        wait_before_retry(attempt, httpx.Headers({"retry-after": "soon"})) for attempt in (0, 2, 4, 5000)
    ]
    assert waits[0] < waits[1] < waits[2]
    assert waits[3] <= 8


async def test_retries_are_bounded_and_a_bad_request_gets_none():
    with (
        model_server(customer=lambda body: refusal(500)) as server,
        pytest.raises(ModelError, match="3 attempts"),
    ):
        await ask(server.url, Limits(retries=2))
    with in_turn(refusal(400, "too long")) as server, pytest.raises(ModelError, match="HTTP 400, too long"):
        await ask(server.url)


async def test_a_silent_model_times_out_at_an_unknown_cost():
    calls = []
    with (
        model_server(customer=lambda body: asyncio.sleep(30)) as server,
        pytest.raises(ModelError, match="within"),
    ):
        await ask(server.url, Limits(retries=0, timeout=0.1), calls=calls)
    assert spend_by_caller(calls)["agent"].cost is None


async def test_a_bad_key_is_not_retried_or_repeated(monkeypatch):
    monkeypatch.setenv("DESK_KEY", KEY)
    calls = []
    with in_turn(refusal(401, f"Incorrect API key: {KEY}")) as server, pytest.raises(RunbackError) as raised:
        await ask(server.url, calls=calls, key_env="DESK_KEY")

    assert server.headers[0]["authorization"] == f"Bearer {KEY}"
    assert "DESK_KEY" in str(raised.value)
    assert KEY not in f"{raised.value} {calls}"


async def test_a_404_stops_the_run_only_if_the_model_never_answered():
    with in_turn(refusal(404)) as server, pytest.raises(RunbackError, match="model's name"):
        await ask(server.url)
    with in_turn(says("Hi"), refusal(404)) as server, pytest.raises(ModelError):
        await ask(server.url, times=2)


async def test_an_empty_account_stops_the_run():
    spent = refusal(429, "You exceeded your current quota")
    with in_turn(spent) as server, pytest.raises(RunbackError, match="no credit"):
        await ask(server.url)


async def test_a_url_that_serves_web_pages_stops_the_run():
    page = web.Response(text="<html>Welcome</html>", content_type="text/html")
    with in_turn(page) as server, pytest.raises(RunbackError, match="ends in its version"):
        await ask(server.url)


async def test_an_unreachable_endpoint_stops_the_run():
    with pytest.raises(RunbackError, match="Cannot reach"):
        await ask(f"http://127.0.0.1:{free_port()}/v1")


async def test_calls_are_spaced_to_the_rate_limit():
    with model_server(customer=lambda body: says("Hi")) as server:
        before = datetime.now(UTC)
        _, calls = await ask(server.url, Limits(rate=600), times=4)
    assert calls[-1].started - before >= timedelta(seconds=0.29)


async def test_no_call_starts_once_the_cap_is_spent():
    with model_server(customer=lambda body: says("Hi")) as server, pytest.raises(CapReached):
        await ask(server.url, Limits(max_cost=0.2), times=9, model="home-made", price=Price(1000, 1000))
    assert len(server.customer) == 2


async def test_a_cap_that_cannot_be_kept_is_refused():
    with in_turn() as server, pytest.raises(RunbackError, match="price of home-made is unknown"):
        await ask(server.url, Limits(max_cost=1), model="home-made")
    unmetered = web.json_response(completion(says("Hi")) | {"usage": None})
    with in_turn(unmetered) as server, pytest.raises(RunbackError, match="does not report its token usage"):
        await ask(server.url, Limits(max_cost=1))


@pytest.mark.parametrize(
    ("api", "path", "header"),
    [("responses", "responses", "authorization"), ("anthropic", "messages", "x-api-key")],
)
async def test_the_other_apis_are_spoken_too(api, path, header, monkeypatch):
    monkeypatch.setenv("DESK_KEY", KEY)
    seen = []

    async def handle(request):
        seen.append((request.path_qs, request.headers[header]))
        return web.json_response(
            encode_reply(api, Reply((Message.of("assistant", "Hi"),), usage=Usage(3, 1)))
        )

    with serving(handle) as url:
        reply, _ = await ask(f"{url}/v1/?api-version=1", api=api, key_env="DESK_KEY")
    assert reply.message.text == "Hi"
    assert seen[0][0] == f"/v1/{path}?api-version=1"
    assert seen[0][1].endswith(KEY)


@pytest.mark.parametrize(
    "settings",
    [
        {"base_url": f"http://me:{KEY}@127.0.0.1/v1"},
        {"base_url": f"http://127.0.0.1/v1?api_key={KEY}"},
        {"base_url": "http://127.0.0.1/v1", "key_env": KEY},
        {"base_url": "127.0.0.1:8000"},
        {"base_url": "http://127.0.0.1:port/v1"},
    ],
)
def test_settings_that_are_wrong_or_hold_a_key_are_refused_without_showing_it(settings):
    with pytest.raises(RunbackError) as raised:
        ModelSettings(**settings)
    assert KEY not in str(raised.value)


def test_there_is_no_default_endpoint(monkeypatch):
    with pytest.raises(RunbackError, match="--base-url"):
        find_base_url(None)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    assert find_base_url(None) == "http://127.0.0.1:1/v1"
