"""An agent that runs its own tools, with only their backend swapped."""

import asyncio
import inspect
import json
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import openai
import pytest
from aiohttp import web
from mcp import Client
from pydantic import BaseModel

import runback
from runback_proxy.errors import RunbackError
from tests.support.bike_hire import ASK_CONSENT, ASK_ID, DONE, TOOLS, cancellation, mine_suite
from tests.support.real_agents import RENTAL, call, provider, real_settings, replay_agent, use
from tests.support.replaying import replay

pytestmark = pytest.mark.anyio

POOL = openai.DefaultHttpxClient()
BOTH = ["get_rental", "cancel_rental"]
ran = []


@pytest.fixture(autouse=True)
def no_real_tool_runs():
    yield
    assert not ran


class Rental(BaseModel):
    rental_id: str
    status: str
    booked_at: datetime | None = None


@dataclass
class Connection:
    password: str = "secret"


@runback.tool
def get_rental(connection: Connection, rental_id: str, verbose: bool = False) -> Rental:
    ran.append("get_rental")


class Desk:
    @runback.tool(name="cancel_rental")
    async def cancel(self, rental_id: str) -> dict:
        ran.append("cancel_rental")


def looping(run_tool, tools=TOOLS):
    def agent(turn):
        sdk = openai.OpenAI(base_url=turn.base_url, http_client=POOL)
        history = turn.memory.setdefault("history", [])
        history.append({"role": "user", "content": turn.text})
        offered = [
            {"type": "function", "function": tool} for tool in (tools(turn) if callable(tools) else tools)
        ]
        while True:
            message = (
                sdk.chat.completions.create(model="m", messages=history, tools=offered).choices[0].message
            )
            history.append(message.model_dump(exclude_none=True))
            if not message.tool_calls:
                return message.content
            for asked in message.tool_calls:
                result = run_tool(turn, asked.function.name, json.loads(asked.function.arguments))
                history.append({"role": "tool", "tool_call_id": asked.id, "content": result})

    return agent


def decorated(turn, name, arguments):
    if name == "get_rental":
        return get_rental(Connection(), **arguments).status
    return asyncio.run(Desk().cancel(**arguments))["status"]


async def test_a_decorated_tool_gets_the_worlds_answer_in_its_own_type(run_store, cancel_suite):
    run = await replay_agent(run_store, cancel_suite, looping(decorated), served=True)

    assert run.grade.verdict == "pass"
    assert [(step.tool, step.arguments) for step in run.transcript.steps] == [(name, RENTAL) for name in BOTH]
    assert [m["content"] for m in run.seen.bodies[-1]["messages"] if m["role"] == "tool"] == [
        "booked",
        "cancelled",
    ]
    said = [m.text or m.tool_calls[0].name for m in run.transcript.messages if m.role == "assistant"]
    assert said == [ASK_ID, "get_rental", ASK_CONSENT, "cancel_rental", DONE]


async def test_the_world_is_served_over_http(run_store, cancel_suite):
    def over_http(turn, name, arguments):
        url = f"{turn.world_url}/call"
        assert (
            POOL.post(url, content=b"[1").status_code == POOL.post(url, json={"tool": 1}).status_code == 400
        )
        answer = POOL.post(url, json={"tool": name, "arguments": arguments}).json()
        assert (answer["source"], answer["refused"]) == ("recorded", False)
        return answer["result"]

    agent = looping(over_http, lambda turn: POOL.get(f"{turn.world_url}/tools").json())
    run = await replay_agent(run_store, cancel_suite, agent, served=True)

    assert (run.grade.verdict, run.actions) == ("pass", BOTH)


async def test_the_world_is_served_over_mcp(run_store, cancel_suite):
    async def listed(turn):
        async with Client(turn.mcp_url) as world:
            return [{"name": t.name, "parameters": t.input_schema} for t in (await world.list_tools()).tools]

    async def called(turn, name, arguments):
        async with Client(turn.mcp_url) as world:
            return (await world.call_tool(name, arguments)).content[0].text

    agent = looping(lambda *what: asyncio.run(called(*what)), lambda turn: asyncio.run(listed(turn)))
    run = await replay_agent(run_store, cancel_suite, agent, served=True)

    assert (run.grade.verdict, run.actions) == ("pass", BOTH)
    assert [tool["function"] for tool in run.seen.bodies[0]["tools"]] == TOOLS


async def test_a_within_24_hours_job_has_the_same_verdict_a_week_later(run_store, tmp_path):
    recorded = datetime.now(UTC).replace(microsecond=0) - timedelta(days=7)
    dialogue = cancellation("R1001")
    for result in (message for message in dialogue if message["role"] == "tool"):
        booked = {"booked_at": (recorded - timedelta(hours=3)).isoformat()}
        result["content"] = json.dumps(json.loads(result["content"]) | booked)
    suite = mine_suite(tmp_path, [dialogue], started=recorded)

    def guarded_by(clock):
        def run_tool(turn, name, arguments):
            age = clock(turn) - get_rental(Connection(), **arguments).booked_at
            if name == "cancel_rental" and age > timedelta(hours=24):
                return "Error: a rental can be cancelled only within 24 hours"
            return decorated(turn, name, arguments)

        return looping(run_tool)

    handed = await replay_agent(run_store, suite, guarded_by(lambda turn: turn.now), served=True)
    today = await replay_agent(run_store, suite, guarded_by(lambda _: datetime.now(UTC)), served=True)

    assert (handed.grade.verdict, today.grade.verdict) == ("pass", "fail")


async def test_a_tool_that_was_not_decorated_is_never_handed_its_call(run_store, cancel_suite):
    agent = looping(lambda turn, name, arguments: ran.append(name))
    with pytest.raises(RunbackError, match=r"transfer_to_human .* @runback.tool"):
        await replay_agent(
            run_store, cancel_suite, agent, lambda _: use(call("transfer_to_human")), served=True
        )


async def test_a_thread_that_lost_its_trial_stops_the_run(run_store, cancel_suite):
    def attempt(arguments):
        with pytest.raises(RuntimeError, match="outside any trial"):
            get_rental(Connection(), **arguments)

    def in_a_bare_thread(turn, name, arguments):
        thread = threading.Thread(target=attempt, args=[arguments])
        thread.start()
        thread.join()
        return "Error"

    with pytest.raises(RunbackError, match="the tool get_rental outside any trial"):
        await replay_agent(run_store, cancel_suite, looping(in_a_bare_thread), served=True)


async def test_a_thread_that_outlives_its_run_still_cannot_reach_the_real_tool(run_store, cancel_suite):
    run_over, errors = threading.Event(), []

    def attempt():
        try:
            get_rental(Connection(), "R1001")
        except (OSError, RuntimeError) as error:
            errors.append(error)

    def agent(turn):
        errors.append(threading.current_thread())
        with suppress(Exception):
            POOL.post(f"{turn.base_url}/chat/completions", json={"model": "m", "messages": turn.messages})
        run_over.wait(60)
        late = threading.Thread(target=attempt)
        late.start()
        late.join()

    with provider(lambda _: web.Response(status=503)) as seen:
        results = await replay(run_store, real_settings(cancel_suite, seen.url, agent, check=False))
    run_over.set()
    errors[0].join()

    assert (results.trials[0].grade.verdict, len(errors)) == ("error", 2)


def test_outside_a_replay_the_decorator_changes_nothing_and_imports_little():
    program = '''
import asyncio, inspect, sys, runback
@runback.tool
def add(a: int, b: int = 2) -> int:
    """Adds."""
    return a + b
@runback.tool
async def negate(a): return -a
runback.AgentTurn
print(add(1), asyncio.run(negate(1)), add.__doc__, end=" ")
print(inspect.signature(add), inspect.iscoroutinefunction(negate))
print({"pydantic", "msgspec", "aiohttp", "httpx", "runback_proxy", "urllib.request"} & set(sys.modules))
'''
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert done.stdout == "3 -1 Adds. (a: int, b: int = 2) -> int True\nset()\n", done.stderr


def test_the_decorator_refuses_what_it_could_not_guard():
    def streams():
        yield

    for thing in (streams, Desk, inspect):
        with pytest.raises(TypeError, match="takes a function"):
            runback.tool(thing)
