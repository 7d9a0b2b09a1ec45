"""A real agent as a callable, a command and an endpoint, and agents that do not use the gateway."""

import asyncio
import json
import os
import shlex
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path

import msgspec
import openai
import psutil
import pytest
from aiohttp import web

import runback
from runback_proxy.errors import RunbackError
from runback_replay.agents.real import CHECK_TEXT
from runback_replay.models.settings import Limits
from runback_replay.runs.factories import load_scenarios
from runback_replay.runs.planning import plan_run
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.scheduler import execute
from runback_replay.specs.run_settings import RunSettings
from tests.support.bike_hire import ASK_CONSENT, ASK_ID, DONE, PROMPT, TOOLS
from tests.support.proxy import wait_for
from tests.support.real_agents import provider, real_settings, replay_agent, say
from tests.support.servers import serving

pytestmark = pytest.mark.anyio

PROGRAM = Path(__file__).parents[2] / "support/agents/program.py"
CHAT_TOOLS = [{"type": "function", "function": tool} for tool in TOOLS]
POOL = openai.DefaultHttpxClient()
KEY = "sk-the-providers-own-key"


def plain(turn, base_url=None):
    sdk = openai.OpenAI(base_url=base_url or turn.base_url, api_key="k", http_client=POOL)
    reply = sdk.chat.completions.create(model="m", messages=turn.messages, tools=CHAT_TOOLS)
    return reply.choices[0].message.content


def by_urllib(base_url, turn, **fields):
    body = json.dumps({"model": "m", "messages": turn.messages, **fields}).encode()
    with urllib.request.urlopen(f"{base_url}/chat/completions", body) as response:
        return json.load(response)["choices"][0]["message"]["content"]


def verdicts(run):
    return [trial.grade.verdict for trial in run.results.trials]


def command(notes, habit="behaves"):
    return shlex.join([sys.executable, "-S", str(PROGRAM), str(notes), habit])


def noted(notes):
    return [json.loads(line) for line in notes.read_text().splitlines()]


def all_gone(notes):
    def running(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(running(pid) for note in noted(notes) for pid in note["pids"])


async def test_blocking_agents_run_side_by_side(run_store, cancel_suite):
    together = threading.Barrier(40, timeout=60)

    def agent(turn):
        if turn.text.startswith("Hello"):
            together.wait()
        return plain(turn)

    run = await replay_agent(
        run_store, cancel_suite, agent, run={"trials": 40}, limits=Limits(concurrency=40)
    )

    assert verdicts(run) == ["pass"] * 40


async def test_a_coroutine_that_blocks_does_not_hold_up_the_gateway(run_store, cancel_suite):
    async def agent(turn):
        return plain(turn)

    assert verdicts(await replay_agent(run_store, cancel_suite, agent, run={"trials": 2})) == ["pass"] * 2


async def test_only_the_gateway_has_the_key(run_store, cancel_suite, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    turns = []

    def agent(turn):
        turns.append(turn)
        assert KEY not in os.environ.values()
        return plain(turn)

    run = await replay_agent(run_store, cancel_suite, agent)

    assert run.grade.verdict == "pass"
    assert {headers["authorization"] for headers in run.seen.headers} == {f"Bearer {KEY}"}
    assert turns[-1].prompt == PROMPT
    assert [message["content"] for message in turns[-1].messages][1::2] == [ASK_ID, ASK_CONSENT]
    assert (os.environ["OPENAI_API_KEY"], os.environ.get("OPENAI_BASE_URL")) == (KEY, None)


async def test_arms_that_share_a_client_built_at_import_are_counted_apart(run_store, cancel_suite, tmp_path):
    (tmp_path / "arms.py").write_text(f"""
from openai import AsyncOpenAI
client = AsyncOpenAI()
async def today(turn):
    reply = await client.chat.completions.create(model="m", messages=turn.messages, tools={CHAT_TOOLS})
    return reply.choices[0].message.content
async def wrapper(turn):
    return {ASK_ID!r} if turn.text.startswith("Hello") else await today(turn)
""")
    repository = RunRepository(run_store)
    with provider() as one, provider() as other:
        runs = []
        for name, seen in (("today", one), ("wrapper", other)):
            settings = real_settings(cancel_suite, seen.url, f"{tmp_path}/arms.py:{name}", run={"trials": 10})
            stored = msgspec.json.decode(msgspec.json.encode(settings), type=RunSettings)
            scenarios = load_scenarios(stored.source)
            runs.append(await plan_run(stored, scenarios))
            repository.add(runs[-1])
        await execute(repository, runs, scenarios)

    each = [{(t.grade.verdict, t.spend["agent"].calls) for t in repository.summaries(run)} for run in runs]
    assert each == [{("pass", 5)}, {("pass", 4)}]
    assert (len(one.requests), len(other.requests)) == (50, 40)


async def test_an_sdk_that_is_pointed_elsewhere_is_stopped_before_it_sends(run_store, cancel_suite):
    with provider() as production, pytest.raises(RunbackError, match=r"past the replay gateway"):
        await replay_agent(run_store, cancel_suite, lambda turn: plain(turn, production.url), check=False)

    assert not production.requests


async def test_an_agent_that_ignores_the_gateway_never_hears_a_customer(run_store, cancel_suite):
    with provider() as production, pytest.raises(RunbackError, match="without calling the replay gateway"):
        await replay_agent(run_store, cancel_suite, lambda t: by_urllib(production.url, t), run={"trials": 9})

    assert [request.messages[-1].text for request in production.requests] == [CHECK_TEXT]


async def test_an_agent_that_sends_only_its_router_through_the_gateway_is_not_scored(run_store, cancel_suite):
    conversations = set()

    def agent(turn):
        conversations.add(turn.conversation)
        by_urllib(turn.base_url, turn)
        return DONE

    with pytest.raises(RunbackError, match="offered no tool"):
        await replay_agent(run_store, cancel_suite, agent, lambda _: say("billing"), run={"trials": 9})

    assert len(conversations) == 2, "the test message, and one trial"


async def test_an_agent_that_keeps_its_first_url_is_stopped(run_store, cancel_suite):
    kept = {}

    with pytest.raises(RunbackError, match="one conversation's URL in another"):
        await replay_agent(
            run_store, cancel_suite, lambda t: by_urllib(kept.setdefault("url", t.base_url), t)
        )


async def test_a_call_with_no_trials_token_is_refused(run_store, cancel_suite):
    statuses = []

    def agent(turn):
        origin = turn.base_url.partition("/runback/")[0]
        for base_url in (f"{origin}/v1", f"{origin}/runback/mistyped/v1"):
            with pytest.raises(urllib.error.HTTPError) as refusal:
                by_urllib(base_url, turn)
            statuses.append(refusal.value.code)
        return plain(turn)

    run = await replay_agent(run_store, cancel_suite, agent)

    assert (set(statuses), run.grade.verdict, len(run.seen.requests)) == ({403}, "pass", 5)


async def test_a_crash_fails_the_trial_and_says_where(run_store, cancel_suite):
    run = await replay_agent(run_store, cancel_suite, lambda t: {CHECK_TEXT: plain(t)}[t.text])

    assert run.grade.verdict == "fail"
    assert "the agent raised KeyError" in run.grade.reason
    assert Path(__file__).name in run.grade.reason


@pytest.mark.parametrize(
    ("agent", "problem"),
    [
        (lambda: "Hello", "Before its first model call, the agent raised TypeError"),
        (lambda turn: [plain(turn)], "reply is of type list"),
        ("tests.support.bike_hire:DONE", "cannot be called"),
        (lambda turn: POOL.post(f"{turn.base_url}/batches").text, "POST /batches"),
    ],
)
async def test_an_agent_that_cannot_work_stops_the_run(run_store, cancel_suite, agent, problem):
    with pytest.raises(RunbackError, match=problem):
        await replay_agent(run_store, cancel_suite, agent)


async def test_a_command_gets_its_trials_url_and_no_key(run_store, cancel_suite, tmp_path, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", KEY)
    notes = tmp_path / "notes"
    options = {"form": "command", "upstream": {"key_env": "TEAM_KEY"}, "run": {"trials": 2}}

    run = await replay_agent(run_store, cancel_suite, command(notes), **options)

    assert verdicts(run) == ["pass"] * 2
    assert KEY not in notes.read_text()
    seen = [note["environment"] for note in noted(notes)]
    assert len({each["OPENAI_BASE_URL"] for each in seen}) == 3
    assert all(each["OPENAI_BASE_URL"] == each["ANTHROPIC_BASE_URL"] + "/v1" for each in seen)
    wait_for(lambda: all_gone(notes))


@pytest.mark.parametrize(
    ("habit", "verdict", "reason"),
    [
        ("crashes", "fail", "exited with code 1 before it replied: no such table: rentals"),
        ("hangs", "error", "neither replied nor called the gateway"),
    ],
)
async def test_a_broken_command_is_explained_and_ended(
    run_store, cancel_suite, tmp_path, habit, verdict, reason
):
    notes = tmp_path / "notes"
    limits = Limits(timeout=1 if habit == "hangs" else 60)

    run = await replay_agent(
        run_store, cancel_suite, command(notes, habit), form="command", check=False, limits=limits
    )

    assert run.grade.verdict == verdict
    assert reason in run.grade.reason
    wait_for(lambda: all_gone(notes))


def test_a_command_does_not_outlive_a_killed_run(cancel_suite, tmp_path):
    notes = tmp_path / "notes"
    with provider() as seen:
        flags = ["--agent-command", command(notes, "hangs"), "--base-url", seen.url, "--customer", "script"]
        line = [
            sys.executable,
            "-m",
            "runback",
            "replay",
            cancel_suite,
            *flags,
            "--no-gateway-check",
            "-k",
            "1",
        ]
        with subprocess.Popen(line, cwd=tmp_path) as run:
            try:
                wait_for(lambda: notes.exists() and notes.read_text().endswith("\n"), 90)
                assert not all_gone(notes)
            finally:
                run.kill()

    wait_for(lambda: all_gone(notes))


async def test_an_endpoint_uses_decorated_tools_inside_its_turn(run_store, cancel_suite):
    @runback.tool
    def cancel_rental(rental_id):
        raise AssertionError

    def answer(turn):
        with turn.active():
            if turn.text.startswith("Yes"):
                return json.loads(cancel_rental("R1001"))["status"]
            return plain(turn)

    async def endpoint(http):
        turn = runback.AgentTurn.from_json(await http.json())
        return web.json_response({"reply": await asyncio.to_thread(answer, turn)})

    with serving(endpoint) as url:
        run = await replay_agent(run_store, cancel_suite, url, form="http")

    assert (run.grade.verdict, run.transcript.messages[-2].text) == ("pass", "cancelled")


@pytest.mark.parametrize(("status", "verdict"), [(500, "fail"), (503, "error")])
async def test_an_endpoints_own_fault_differs_from_an_outage(run_store, cancel_suite, status, verdict):
    async def endpoint(_):
        return web.Response(status=status, text="broken")

    with serving(endpoint) as url:
        run = await replay_agent(run_store, cancel_suite, url, form="http", check=False)

    assert run.grade.verdict == verdict
    assert f"HTTP {status}" in run.grade.reason
