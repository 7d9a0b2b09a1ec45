import asyncio
from itertools import groupby

import pytest
from aiohttp import web

from runback_proxy.errors import RunbackError
from runback_replay.basics.world import WorldError
from tests.support.repair_suite import attempt, book, desk_over_http, look
from tests.support.servers import serving

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("isolated", [True, False])
async def test_trials_overlap_only_where_the_backend_keeps_them_apart(desk, isolated):
    with desk_over_http(isolated=isolated) as server:
        suite = desk.load(server.url)
        assert suite.isolated is isolated
        grades = await asyncio.gather(
            *(attempt(suite, "one", [look(), book()][: n % 2 + 1]) for n in range(6))
        )
    assert [grade.verdict for grade in grades] == ["fail", "pass"] * 3
    turns = [trial for trial, _ in groupby(body["trial"] for _, body, _ in server.requests)]
    assert (len(turns) > len(set(turns))) is isolated
    assert list(server.states) == ([] if isolated else ["shared"])


async def test_two_runs_take_turns_at_one_shared_backend(desk):
    with desk_over_http(isolated=False) as server:
        grades = await asyncio.gather(*(attempt(desk.load(server.url), "one", [book()]) for _ in range(3)))
    assert {grade.verdict for grade in grades} == {"pass"}


async def test_the_recording_is_rehearsed_for_a_scenario_and_not_for_each_trial(desk):
    with desk_over_http(isolated=True) as server:
        suite = desk.load(server.url)
        await asyncio.gather(*(attempt(suite, "one", []) for _ in range(5)))
    assert sum(body.get("tool") == "book_repair" for _, body, _ in server.requests) == 2
    assert server.requests[0][1].keys() == {"trial", "scenario", "task", "time", "context", "state"}


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (lambda: web.Response(status=503, text="restarting"), "answered 503: restarting"),
        (lambda: web.Response(status=307, headers={"location": "/elsewhere"}), "answered 307"),
        (lambda: web.Response(text="<html>"), "without"),
        (lambda: web.Response(status=501), "no tool book_repair"),
        (lambda: asyncio.sleep(5), "took longer than 1 s"),
    ],
)
async def test_an_outage_is_a_fault_and_never_an_answer(desk, response, message):
    with desk_over_http(isolated=True) as server:
        suite = desk.load(server.url, timeout=1)
        assert (await attempt(suite, "one", [book()])).verdict == "pass"
        server.fault = lambda action, body: response() if action == "call" else None
        with pytest.raises(WorldError, match=message):
            await attempt(suite, "one", [book()])


async def test_an_outage_during_the_rehearsal_is_not_remembered(desk):
    with desk_over_http(isolated=True) as server:
        suite = desk.load(server.url)
        server.fault = lambda action, body: web.Response(status=500) if action == "call" else None
        with pytest.raises(WorldError, match="500"):
            await attempt(suite, "one", [book()])
        server.fault = lambda action, body: None
        assert (await attempt(suite, "one", [book()])).verdict == "pass"


async def test_a_server_that_is_no_world_is_bad_set_up_and_gets_no_call(desk):
    asked = []

    async def handle(request):
        asked.append(request.path)
        return web.Response(status=404)

    with serving(handle) as url, pytest.raises(RunbackError, match=r"Cannot use the world.*404"):
        await attempt(desk.load(url), "one", [book()])
    assert asked == ["/reset"]


async def test_the_token_is_sent_and_never_repeated(desk, monkeypatch):
    monkeypatch.setenv("DESK_TOKEN", "s3cret-value")
    with desk_over_http(isolated=True) as server:
        server.fault = lambda action, body: web.Response(status=500, text="bad header Bearer s3cret-value")
        with pytest.raises(WorldError) as raised:
            await attempt(desk.load(server.url, token_env="DESK_TOKEN"), "one", [])
    assert server.requests[0][2]["authorization"] == "Bearer s3cret-value"
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    "settings",
    [
        {"backend": "http://me:s3cret@127.0.0.1/"},
        {"backend": "mcp:http://127.0.0.1/mcp?api_key=s3cret"},
        {"backend": "mcp:server --token=s3cret"},
        {"database": "postgresql://me:s3cret@127.0.0.1/shop"},
        {"database": "postgresql://127.0.0.1/shop?password=s3cret"},
        {"token_env": "s3cret-value"},
    ],
)
def test_settings_that_hold_a_secret_are_refused_without_showing_it(desk, settings):
    with pytest.raises(RunbackError, match="variable") as raised:
        desk.load(**settings)
    assert "s3cret" not in str(raised.value)
