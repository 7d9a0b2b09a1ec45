"""Agents on three real SDKs go from recording to a pilot, by the manual's commands.

The model is a rule-based stand-in behind the strict provider, so this tests the path and no model.
"""

import asyncio
import io
import json
import os
import re
import runpy
import sys
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass
from functools import cache, partial
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from tests.support.library_desk import NOTICE, POLICY, TOOLS, customer_lines, stand_in
from tests.support.proxy import running_proxy
from tests.support.strict_provider import StrictProvider

KEYS = {"OPENAI_API_KEY": "key-for-openai", "ANTHROPIC_API_KEY": "key-for-anthropic"}
BETA = "extended-cache-ttl-2025-04-11"
CUSTOMERS = 4

pytestmark = pytest.mark.timeout(600)


async def agents_sdk(root, lines, **settings):
    from agents import Agent, ModelSettings, OpenAIResponsesModel, Runner, function_tool
    from openai import AsyncOpenAI

    async with AsyncOpenAI(base_url=f"{root}/v1", api_key=KEYS["OPENAI_API_KEY"]) as client:
        agent = Agent(
            name="desk",
            instructions=POLICY,
            model=OpenAIResponsesModel("gpt-5-mini", client),
            tools=[function_tool(tool) for tool in TOOLS],
            model_settings=ModelSettings(**settings),
        )
        history = []
        for line in lines:
            history = (await Runner.run(agent, [*history, {"role": "user", "content": line}])).to_input_list()


@dataclass
class Answer:
    text: str
    is_done: bool


async def pydantic_ai(root, lines, api, output_type=str):
    from openai import AsyncOpenAI
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async with AsyncOpenAI(base_url=f"{root}/v1", api_key=KEYS["OPENAI_API_KEY"]) as client:
        kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
        model = kind("gpt-4.1", provider=OpenAIProvider(openai_client=client))
        agent = Agent(model, instructions=POLICY, tools=TOOLS, output_type=output_type)
        history = []
        for line in lines:
            history = (await agent.run(line, message_history=history)).all_messages()


async def anthropic_sdk(root, lines):
    from anthropic import AsyncAnthropic, beta_tool

    def marked(blocks, **marker):
        return [*blocks[:-1], blocks[-1] | {"cache_control": {"type": "ephemeral", **marker}}]

    tools = {tool.__name__: tool for tool in TOOLS}
    system = [*marked([{"type": "text", "text": POLICY}], ttl="1h"), {"type": "text", "text": NOTICE}]
    history = []
    async with AsyncAnthropic(base_url=root, api_key=KEYS["ANTHROPIC_API_KEY"]) as client:
        for line in lines:
            said = [{"type": "text", "text": line}]
            while said:
                reply = await client.beta.messages.create(
                    model="claude-sonnet-4-6",
                    max_tokens=500,
                    betas=[BETA],
                    system=system,
                    tools=marked([beta_tool(tool).to_dict() for tool in TOOLS], ttl="1h"),
                    messages=[*history, {"role": "user", "content": marked(said)}],
                )
                history += [
                    {"role": "user", "content": said},
                    {"role": "assistant", "content": reply.content},
                ]
                said = [
                    {"type": "tool_result", "tool_use_id": use.id, "content": tools[use.name](**use.input)}
                    for use in reply.content
                    if use.type == "tool_use"
                ]


AGENTS = {
    "agents-sdk": agents_sdk,
    "agents-sdk-forced-unstored": partial(
        agents_sdk,
        tool_choice="required",
        store=False,
        reasoning={"effort": "low"},
        response_include=["reasoning.encrypted_content"],
    ),
    "pydantic-ai": partial(pydantic_ai, api="chat"),
    "pydantic-ai-structured-chat": partial(pydantic_ai, api="chat", output_type=Answer),
    "pydantic-ai-structured-responses": partial(pydantic_ai, api="responses", output_type=Answer),
    "anthropic-cached": anthropic_sdk,
}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """The store, and the requests that each agent's SDK sent."""
    sent = {}
    folder = tmp_path_factory.mktemp("recording")
    with StrictProvider(stand_in) as provider, running_proxy(provider.url, folder) as proxy:
        for name, agent in AGENTS.items():
            start = len(provider.requests)
            for number in range(CUSTOMERS):
                asyncio.run(agent(f"{proxy.url}/agent/{name}", customer_lines(number)))
            sent[name] = provider.requests[start:]
    assert provider.rejected == []
    return proxy.db, sent


def runback(*arguments):
    """Runs a command in this process, which saves a second each time."""
    out = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    argv = patch.object(sys, "argv", ["runback", *map(str, arguments)])
    with argv, redirect_stdout(out), pytest.raises(SystemExit) as ended:
        runpy.run_module("runback", run_name="__main__")
    printed = out.buffer.getvalue().decode()
    assert not ended.value.code, printed
    return printed


@pytest.fixture(scope="module")
def walk(recorded, tmp_path_factory):
    """Takes one agent's recordings through the rest of the manual, once for all the tests."""
    db, sent = recorded

    @cache
    def walk(name):
        folder = tmp_path_factory.mktemp(name)
        variables = patch.dict(os.environ, KEYS | {"RUNBACK_DB": str(db)})
        with chdir(folder), variables, StrictProvider(stand_in) as provider:
            conversations = json.loads(runback("conversations", "--agent", name, "--json"))
            rows = [f"{conversation['id']},success" for conversation in conversations]
            (folder / "outcomes.csv").write_text("\n".join(["conversation,outcome", *rows]))
            runback("label", "outcomes.csv")
            runback("mine", "--out", "suite", "--outcome", "success", "--agent", name)
            flags = ("suite", "--base-url", provider.url, "--customer", "script", "--json")
            run = json.loads(runback("replay", *flags, "-k", 1))
            count = len(provider.requests)
            arms = ("--arm", "today", "--arm", "cheaper:model=small")
            pilot = json.loads(runback("pilot", *flags, *arms, "-k", 2, "--report", "report.html"))
        return SimpleNamespace(
            sent=sent[name],
            replayed=provider.requests[:count],
            piloted=provider.requests[count:],
            rejected=provider.rejected,
            run=run,
            pilot=pilot,
            report=(folder / "report.html").read_text(),
        )

    return walk


def essence(request):
    """The whole request, less its model, its transport, a pilot's seed and the numbers in the ids."""
    body = {key: value for key, value in request.body.items() if value not in (None, [])}
    body = {key: body[key] for key in body.keys() - {"model", "stream", "seed"}}
    text = re.sub(r"\b(call|call_|fc_|msg_|rs_|toolu_)\d+", r"\1", json.dumps(body))
    body = json.loads(text, object_hook=plain_call)
    return body | {"api": request.api, "beta": request.headers.get("anthropic-beta")}


def plain_call(part):
    """Pydantic AI writes a tool call out again, without the model's spaces or the item's id and status."""
    if "arguments" not in part:
        return part
    return part | {"arguments": json.loads(part["arguments"]), "id": None, "status": None}


def step(request):
    """The customer's card, once that is said, and the length of the history."""
    return re.findall(r"C-\d+", json.dumps(request.messages))[:1], len(request.messages)


@pytest.mark.parametrize("name", AGENTS)
def test_every_replayed_request_is_accepted_and_is_what_the_sdk_sent(name, walk):
    done = walk(name)
    assert done.rejected == []
    assert sorted(map(step, done.replayed)) == sorted(map(step, done.sent))
    assert {request.model for request in done.replayed} == {done.sent[0].model}
    assert {request.model for request in done.piloted} == {done.sent[0].model, "small"}
    for request in done.replayed + done.piloted:
        assert essence(request) == essence(next(sent for sent in done.sent if step(sent) == step(request)))


@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_that_does_as_it_did_passes_its_replay_and_its_pilot(name, walk):
    done = walk(name)
    assert [result["verdict"] for result in done.run["results"]] == ["pass"] * CUSTOMERS
    for arm in ("today", "cheaper"):
        assert done.pilot["arms"][arm]["score"]["pass_hat_k"] == {"1": 1.0, "2": 1.0}
        assert arm in done.report


def test_the_recordings_hold_what_a_replay_could_lose(recorded):
    """Otherwise a change in an SDK could leave the comparison with nothing to find."""
    sent = recorded[1]
    for name, (first, *_) in sent.items():
        assert not first.tools[0].get("function", first.tools[0]).get("description"), name
    forced = sent["agents-sdk-forced-unstored"]
    assert [request.body.get("tool_choice") for request in forced[:6]] == ["required", None] * 3
    assert {(request.api, request.body["store"]) for request in forced} == {("responses", False)}
    for request in sent["anthropic-cached"]:
        assert request.headers["anthropic-beta"] == BETA
        assert json.dumps(request.body).count("cache_control") == 3
        assert "cache_control" in request.messages[-1]["content"][-1]


def test_a_replay_names_the_version_of_the_api_that_the_sdk_named(walk):
    done = walk("anthropic-cached")
    assert done.replayed[0].headers["anthropic-version"] == done.sent[0].headers["anthropic-version"]
