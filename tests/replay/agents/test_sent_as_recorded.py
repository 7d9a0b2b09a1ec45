"""The rebuilt agent sends what the recorded one sent, on every call. The model is a rule-based stand-in."""

import itertools
import json
import re

import pytest

import runback
from runback_proxy.errors import RunbackError
from tests.support.proxy import files_holding
from tests.support.strict_provider import Reply, StrictProvider
from tests.support.wire_desk import PATHS, PROMPT, bodies, conversation, mined, replayed, stand_in, tools

pytestmark = pytest.mark.anyio
MARK = {"cache_control": {"type": "ephemeral"}}
FORCED = {
    "chat": {"type": "function", "function": {"name": "get_parcel"}},
    "responses": {"type": "function", "name": "get_parcel"},
    "anthropic": {"type": "tool", "name": "get_parcel"},
}
ANSWER = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
FORMATS = {
    "chat": {
        "response_format": {"type": "json_schema", "json_schema": {"name": "response", "schema": ANSWER}}
    },
    "responses": {"text": {"format": {"type": "json_schema", "name": "response", "schema": ANSWER}}},
    "anthropic": {"output_config": {"format": {"type": "json_schema", "schema": ANSWER}}},
}


def without_ids(requests):
    return [json.loads(re.sub(r"(call|fc|msg|toolu)_?\d+", "ID", json.dumps(body))) for body in requests]


async def assert_same(run_store, tmp_path, exchanges):
    results, provider = await replayed(run_store, mined(tmp_path, exchanges))
    assert provider.rejected == []
    assert without_ids(request.body for request in provider.requests) == without_ids(bodies(exchanges))
    assert results.trials[0].grade.verdict == "pass"
    return provider


@pytest.mark.parametrize("api", PATHS)
@pytest.mark.parametrize("forced", ["never", "on the first call", "as each turn opens"])
async def test_every_request_equals_the_recorded_one(api, forced, run_store, tmp_path):
    def change(body, turn, step):
        body["tools"] = tools(api, description="")
        if api != "anthropic":
            body["store"] = False
        if step == 0 and forced == "on the first call" and turn == 0:
            body["tool_choice"] = FORCED[api]
        elif step == 0 and forced == "as each turn opens" and turn < 2:
            body["tool_choice"] = {"type": "any"} if api == "anthropic" else "required"

    await assert_same(run_store, tmp_path, conversation(api, change))


def caching(body, turn, step):
    body["system"] = [
        {"type": "text", "text": PROMPT, **MARK},
        {"type": "text", "text": "The depot is busy."},
    ]
    body["tools"][-1] |= MARK
    for message in body["messages"]:
        if isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
    body["messages"][-1]["content"][-1] |= MARK


async def test_cache_markers_move_as_they_did_and_the_beta_header_is_sent(run_store, tmp_path):
    exchanges = conversation("anthropic", caching, headers={"anthropic-beta": "one-2026, two-2026"})
    provider = await assert_same(run_store, tmp_path, exchanges)
    assert {request.headers["anthropic-beta"] for request in provider.requests} == {"one-2026,two-2026"}


async def test_a_new_prompt_and_a_simulated_customer_are_cached_too(run_store, tmp_path):
    suite = mined(tmp_path, conversation("anthropic", caching))
    _, provider = await replayed(
        run_store, suite, customer="llm", agent={"prompt": "Be kind.\n\nThe depot is shut."}
    )

    first, second = (request.body for request in provider.requests if request.tools)
    assert first["system"] == [
        {"type": "text", "text": "Be kind.", **MARK},
        {"type": "text", "text": "The depot is shut."},
    ]
    assert [[("cache_control" in json.dumps(m)) for m in body["messages"]] for body in (first, second)] == [
        [True],
        [False, False, True],
    ]


async def test_examples_before_the_customer_are_given_and_not_expected(run_store, tmp_path):
    example = {
        "id": "x1",
        "type": "function",
        "function": {"name": "cancel_parcel", "arguments": '{"parcel":"P9"}'},
    }
    history = [
        {"role": "user", "content": "Drop P9."},
        {"role": "assistant", "content": None, "tool_calls": [example]},
        {"role": "tool", "tool_call_id": "x1", "content": '{"parcel": "P9", "status": "cancelled"}'},
        {"role": "assistant", "content": "Done."},
    ]
    await assert_same(run_store, tmp_path, conversation("chat", history=history))
    [scenario] = runback.load_suite(tmp_path / "suite").scenarios
    assert "P9" not in scenario.model_dump_json()


async def test_a_tool_is_offered_only_once_the_recording_offered_it(run_store, tmp_path):
    def change(body, turn, step):
        body["messages"][0]["role"] = "developer"
        del body["tools"][1 + (turn + step > 0) :]

    await assert_same(run_store, tmp_path, conversation("chat", change))


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(PATHS, 2)))
async def test_translation_keeps_the_tool_choice_and_the_output_format(source, target, run_store, tmp_path):
    def change(body, turn, step):
        body |= FORMATS[source] | ({"tool_choice": FORCED[source]} if turn + step == 0 else {})

    suite = mined(tmp_path, conversation(source, change))
    results, provider = await replayed(run_store, suite, api=target, model="gpt-4o")

    first, second, *_ = (request.body for request in provider.requests)
    assert (provider.rejected, results.trials[0].grade.verdict) == ([], "pass")
    assert first.items() >= (FORMATS[target] | {"tool_choice": FORCED[target]}).items()
    assert "tool_choice" not in second
    if target == "responses":
        assert [tool["strict"] for tool in first["tools"]] == [False, False]


async def test_an_empty_reply_is_not_sent_back_to_anthropic(run_store, tmp_path):
    provider = StrictProvider(lambda request: Reply(), key=False)
    results, provider = await replayed(run_store, mined(tmp_path, conversation("anthropic")), provider)
    assert (provider.rejected, results.trials[0].grade.verdict) == ([], "fail")
    assert len(provider.requests) > 1


async def test_reasoning_that_the_provider_did_not_store_is_not_sent_back(run_store, tmp_path):
    def thinking(request):
        reply = stand_in(request)
        reply.thinking = "Hm."
        return reply

    suite = mined(tmp_path, conversation("responses", lambda body, *_: body.update(store=False)))
    results, provider = await replayed(run_store, suite, StrictProvider(thinking, key=False))
    assert (provider.rejected, results.trials[0].grade.verdict) == ([], "pass")


SECRET = "s3cr3tS3CR3T"
SERVER = f"https://me:{SECRET}@mcp.example.com/s/{SECRET}/mcp?key={SECRET}"


def remote_mcp(body, *_):
    if "input" in body:
        headers = {"headers": {"x-shop": SECRET}, "authorization": SECRET}
        body["tools"].append({"type": "mcp", "server_label": "shop", "server_url": SERVER, **headers})
    else:
        body["mcp_servers"] = [{"type": "url", "name": "shop", "url": SERVER, "authorization_token": SECRET}]


@pytest.mark.parametrize("api", ["responses", "anthropic"])
async def test_a_remote_mcp_tool_is_refused_and_its_secrets_are_not_kept(api, run_store, tmp_path):
    suite = mined(
        tmp_path, conversation(api, remote_mcp, headers={"anthropic-beta": "mcp-client-2025-11-20"})
    )
    assert files_holding(tmp_path, SECRET) == []
    assert files_holding(suite, "https://mcp.example.com/s/REMOVED/mcp")

    provider = StrictProvider(stand_in, key=False)
    with pytest.raises(RunbackError, match=r"could reach production.*--live shop"):
        await replayed(run_store, suite, provider)
    assert provider.requests == []

    with pytest.raises(RunbackError, match="test server's URL"):
        await replayed(run_store, suite, agent={"live": ("shop",)})
    results, translated = await replayed(run_store, suite, api="chat", model="gpt-4o")
    assert "mcp" not in json.dumps(translated.requests[0].body)
    assert results.adjusted == ["The agent went without shop, which only its recorded API has."]

    agent = suite / "agents" / "default.yaml"
    agent.write_text(agent.read_text().replace("/s/REMOVED", "/test"))
    _, allowed = await replayed(run_store, suite, agent={"live": ("shop",)})
    assert "mcp.example.com/test" in json.dumps(allowed.requests[0].body)
