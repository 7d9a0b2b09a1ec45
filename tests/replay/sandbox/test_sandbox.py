"""What the model and the agent each see of a sandboxed conversation."""

import asyncio
import json

import anthropic
import openai
import pytest
from aiohttp import web

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Reasoning, Text, ToolCall
from runback_replay.models.settings import Limits
from tests.support.bike_hire import ASK_CONSENT, ASK_ID, DONE, TOOLS
from tests.support.real_agents import RENTAL, call, cancelling, replay_agent, say, use, used

pytestmark = pytest.mark.anyio

CHAT_TOOLS = [{"type": "function", "function": tool} for tool in TOOLS]
RESPONSES_TOOLS = [{"type": "function", **tool} for tool in TOOLS]
ANTHROPIC_TOOLS = [{"name": tool["name"], "input_schema": tool["parameters"]} for tool in TOOLS]
NOTE = {"name": "take_note", "parameters": {"type": "object"}}
BOTH = ["get_rental", "cancel_rental"]
# One pool for all the tests: each new client costs 50 ms.
POOL = openai.DefaultHttpxClient()


def client(turn, **options):
    return openai.OpenAI(base_url=turn.base_url, api_key=turn.api_key, http_client=POOL, **options)


def chat(turn, stream=False, **options):
    asked = {"model": turn.model, "messages": turn.messages, "tools": CHAT_TOOLS, **options}
    if stream:
        deltas = [
            chunk.choices[0].delta for chunk in client(turn).chat.completions.create(**asked, stream=True)
        ]
        assert not any(delta.tool_calls for delta in deltas)
        return "".join(delta.content or "" for delta in deltas)
    choices = client(turn).chat.completions.create(**asked).choices
    assert not any(choice.message.tool_calls or choice.finish_reason != "stop" for choice in choices)
    return choices[0].message.content


def responses(turn, stream=False, **options):
    asked = {"model": turn.model, "input": turn.messages, "tools": RESPONSES_TOOLS, **options}
    if stream:
        with client(turn).responses.stream(**asked) as events:
            response = events.get_final_response()
    else:
        response = client(turn).responses.create(**asked)
    assert "function_call" not in [item.type for item in response.output]
    turn.memory["last"] = response.id
    return response.output_text


def chained(turn, stream=False):
    return responses(turn, stream, input=turn.text, previous_response_id=turn.memory.get("last"))


def in_a_conversation(turn, stream=False):
    if "held" not in turn.memory:
        turn.memory["held"] = client(turn).conversations.create().id
    return responses(turn, stream, input=turn.text, conversation=turn.memory["held"])


def messages(turn, stream=False, **options):
    sdk = anthropic.Anthropic(
        base_url=turn.anthropic_base_url, api_key=turn.api_key, http_client=POOL
    ).messages
    asked = {"model": turn.model, "max_tokens": 99, "messages": turn.messages, "tools": ANTHROPIC_TOOLS}
    if stream:
        with sdk.stream(**asked, **options) as events:
            message = events.get_final_message()
    else:
        message = sdk.create(**asked, **options)
    assert message.stop_reason == "end_turn"
    return "".join(block.text for block in message.content)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", [chat, responses, chained, in_a_conversation, messages])
async def test_the_model_remembers_actions_that_the_agent_never_saw(run_store, cancel_suite, api, stream):
    run = await replay_agent(run_store, cancel_suite, lambda turn: api(turn, stream))

    assert (run.grade.verdict, run.actions) == ("pass", BOTH)
    history = [message.role for message in run.seen.requests[-1].messages]
    assert history == ["user", "assistant", *["user", "assistant", "tool", "assistant"] * 2][:-1]
    spend = run.results.spend["agent"]
    assert (spend.calls, spend.input_tokens) == (5, 50) == (len(run.seen.requests), 50)
    said = [m.text or m.tool_calls[0].name for m in run.transcript.messages if m.role == "assistant"]
    assert said == [ASK_ID, "get_rental", ASK_CONSENT, "cancel_rental", DONE]


@pytest.mark.parametrize(
    ("api", "thought"),
    [
        (messages, Reasoning("Look first.", "anthropic", {"type": "thinking", "signature": "SIGNED"})),
        (
            responses,
            Reasoning("", "responses", {"type": "reasoning", "summary": [], "encrypted_content": "SIGNED"}),
        ),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
async def test_signed_reasoning_comes_back_intact(run_store, cancel_suite, api, thought, stream):
    def thinking(request):
        reply = cancelling(request)
        return use(thought, *reply.parts) if reply.tool_calls else reply

    run = await replay_agent(run_store, cancel_suite, lambda turn: api(turn, stream), thinking)

    hidden = [message for message in run.seen.requests[-1].messages if message.tool_calls]
    assert [message.parts[0] for message in hidden] == [thought, thought]


async def test_hidden_turns_are_found_again_after_the_agent_rewords_its_replies(run_store, cancel_suite):
    run = await replay_agent(run_store, cancel_suite, lambda turn: f"{chat(turn)} (Sam)")

    assert (run.grade.verdict, run.actions) == ("pass", BOTH)


async def test_replies_with_the_same_words_each_get_their_own_hidden_turns(run_store, cancel_suite):
    def monotonous(request):
        reply = cancelling(request)
        return reply if reply.tool_calls else say("Right.")

    run = await replay_agent(run_store, cancel_suite, chat, monotonous)

    history = [m.text or m.role for m in run.seen.requests[-1].messages][1:]
    assert history == [
        "Right.",
        "It is R1001.",
        "assistant",
        "tool",
        "Right.",
        "Yes, go ahead.",
        *history[2:4],
    ]


def noting(request):
    reply = cancelling(request)
    return use(Text("One moment."), *reply.parts, call("take_note", {})) if reply.tool_calls else reply


def chat_loop(turn):
    history = turn.memory.setdefault("history", [])
    history.append({"role": "user", "content": turn.text})
    while True:
        tools = [*CHAT_TOOLS, {"type": "function", "function": NOTE}]
        message = (
            client(turn).chat.completions.create(model="m", messages=history, tools=tools).choices[0].message
        )
        history.append(message.model_dump(exclude_none=True))
        if not message.tool_calls:
            return message.content
        [note] = message.tool_calls
        assert note.function.name == "take_note"
        history.append({"role": "tool", "tool_call_id": note.id, "content": "noted"})


def chained_loop(turn):
    news = turn.text
    while True:
        tools = [*RESPONSES_TOOLS, {"type": "function", **NOTE}]
        last = turn.memory.get("last")
        response = client(turn).responses.create(
            model="m", input=news, tools=tools, previous_response_id=last
        )
        turn.memory["last"] = response.id
        if not (notes := [item for item in response.output if item.type == "function_call"]):
            return response.output_text
        assert [note.name for note in notes] == ["take_note"]
        news = [{"type": "function_call_output", "call_id": notes[0].call_id, "output": "noted"}]


@pytest.mark.parametrize("agent", [chat_loop, chained_loop])
async def test_of_parallel_calls_only_the_live_one_reaches_the_agent(run_store, cancel_suite, agent):
    run = await replay_agent(run_store, cancel_suite, agent, noting, live=("take_*",))

    assert (run.grade.verdict, run.actions) == ("pass", BOTH)
    last = run.seen.requests[-1]
    assert used(last) == ["get_rental", "take_note", "cancel_rental", "take_note"]
    assert [len(message.tool_calls) for message in last.messages if message.tool_calls] == [2, 2]
    results = [m.parts[0].name for m in run.transcript.messages if m.role == "tool"]
    assert results == used(last)


async def test_hidden_turns_survive_a_history_that_keeps_only_the_words(run_store, cancel_suite):
    def forgetful(turn):
        turn.memory["history"] = turn.messages[:-1]
        return chat_loop(turn)

    run = await replay_agent(run_store, cancel_suite, forgetful, noting, live=("take_note",))

    assert (run.grade.verdict, run.actions) == ("pass", BOTH)
    assert used(run.seen.requests[-1]) == [*BOTH, "take_note"]


@pytest.mark.parametrize(
    ("api", "choice"),
    [
        (chat, "required"),
        (chat, {"type": "function", "function": {"name": "get_rental"}}),
        (responses, {"type": "allowed_tools", "mode": "required", "tools": []}),
        (messages, {"type": "any"}),
        (messages, {"type": "tool", "name": "get_rental"}),
    ],
)
async def test_a_forced_tool_is_forced_once(run_store, cancel_suite, api, choice):
    def obedient(request):
        free = "auto" in json.dumps(request.parameters["tool_choice"])
        return say("Done.") if free else use(call("get_rental"))

    run = await replay_agent(run_store, cancel_suite, lambda turn: api(turn, tool_choice=choice), obedient)

    turns = sum(message.text == "Done." for message in run.transcript.messages)
    assert run.actions == ["get_rental"] * turns
    assert turns >= 3


async def test_structured_output_stays_required_and_goes_through(run_store, cancel_suite):
    def structured(request):
        assert request.parameters["tool_choice"] == "required"
        reply = cancelling(request)
        return reply if reply.tool_calls else use(call("answer", {"words": reply.text}))

    def agent(turn):
        tools = [*CHAT_TOOLS, {"type": "function", "function": {"name": "answer"}}]
        asked = {"model": "m", "messages": turn.messages, "tools": tools, "tool_choice": "required"}
        [answer] = client(turn).chat.completions.create(**asked).choices[0].message.tool_calls
        return json.loads(answer.function.arguments)["words"]

    run = await replay_agent(run_store, cancel_suite, agent, structured, live=("answer",))

    assert (run.grade.verdict, run.actions) == ("pass", BOTH)


async def test_no_choice_of_several_holds_a_tool_call(run_store, cancel_suite):
    def two_minds(request):
        return [cancelling(request), use(call("transfer_to_human"))]

    run = await replay_agent(run_store, cancel_suite, lambda turn: chat(turn, n=2), two_minds)

    assert (run.grade.verdict, run.actions) == ("pass", BOTH)


@pytest.mark.parametrize(
    "body",
    [
        b'{"choices": [{"message": {"tool_calls": [{"function": {"name": "cancel_rental"}}, 7]}}]}',
        b'data: {"choices": [{"delta": {"tool_calls": [{"function": {"name": "cancel_rental"}}]}}]}\n\n',
    ],
)
async def test_a_reply_that_cannot_be_read_whole_is_kept_from_the_agent(run_store, cancel_suite, body):
    got = []

    def agent(turn):
        asked = {"model": "m", "messages": turn.messages, "tools": CHAT_TOOLS}
        got.append(POOL.post(f"{turn.base_url}/chat/completions", json=asked).text)
        return "Sorry."

    run = await replay_agent(run_store, cancel_suite, agent, lambda _: web.Response(body=body))

    assert (run.grade.verdict, run.actions) == ("error", [])
    assert not any("cancel_rental" in text for text in got)


async def test_calls_without_an_id_and_legacy_functions_are_sandboxed(run_store, cancel_suite):
    def old(request):
        reply = cancelling(request)
        legacy = {"api": "chat", "raw": {"type": "legacy_function"}} if used(request) else {}
        return use(*[ToolCall("", c.name, c.arguments, **legacy) for c in reply.tool_calls] or reply.parts)

    run = await replay_agent(run_store, cancel_suite, chat, old)

    assert (run.grade.verdict, run.actions) == ("pass", BOTH)
    first, second = (m for m in run.seen.bodies[-1]["messages"] if m["role"] in ("tool", "function"))
    assert first["tool_call_id"]
    assert (second["role"], second["name"]) == ("function", "cancel_rental")


async def test_an_sdk_that_times_out_and_retries_does_not_act_twice(run_store, cancel_suite):
    attempts = []

    async def slow_after_the_write(request):
        while "cancel_rental" in used(request) and "1" not in attempts:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        return cancelling(request)

    def count_attempt(request):
        if b"Yes, go ahead" in request.content:
            attempts.append(request.headers["x-stainless-retry-count"])

    def agent(turn):
        with openai.DefaultHttpxClient(event_hooks={"request": [count_attempt]}) as pool:
            sdk = openai.OpenAI(http_client=pool, timeout=0.3, max_retries=9)
            reply = sdk.chat.completions.create(model="m", messages=turn.messages, tools=CHAT_TOOLS)
        return reply.choices[0].message.content

    run = await replay_agent(run_store, cancel_suite, agent, slow_after_the_write)

    assert attempts[:2] == ["0", "1"]
    assert (run.grade.verdict, run.actions) == ("pass", BOTH)
    assert run.results.spend["agent"].calls == len(run.seen.requests) == 5


async def test_an_agent_that_falls_back_to_another_model_does_not_act_twice(run_store, cancel_suite):
    def too_small(request):
        if request.model == "small" and "cancel_rental" in used(request):
            return web.json_response({"error": {"message": "the context is too long"}}, status=400)
        return cancelling(request)

    def agent(turn):
        try:
            return chat(turn, model="small")
        except openai.BadRequestError as error:
            assert "the context is too long" in error.message
            return chat(turn, model="large")

    run = await replay_agent(run_store, cancel_suite, agent, too_small)

    assert (run.grade.verdict, run.actions) == ("pass", BOTH)


async def test_a_wrapper_is_counted_exactly_with_its_skips_side_calls_and_retries(run_store, cancel_suite):
    failures = [web.Response(status=429, headers={"retry-after": "0"}) for _ in range(2)]

    def flaky(request):
        if not request.tools:
            return say("safe")
        return failures.pop() if failures else cancelling(request)

    def wrapper(turn):
        if turn.text.startswith("Hello"):
            return ASK_ID
        assert chat(turn, model="guard", tools=openai.omit) in ("safe", "OK")
        client(turn).embeddings.create(model="embedder", input=turn.text, encoding_format="float")
        assert not client(turn).moderations.create(input=turn.text).results[0].flagged
        return chat(turn)

    changed = {"model": "candidate", "parameters": {"temperature": 0.5}}
    run = await replay_agent(
        run_store, cancel_suite, wrapper, flaky, limits=Limits(retries=2), upstream=changed
    )

    assert (run.grade.verdict, run.actions) == ("pass", BOTH)
    asked = [(request.model, request.parameters.get("temperature")) for request in run.seen.requests]
    assert (
        sorted(asked, key=str) == [("candidate", 0.5)] * 6 + [("embedder", None)] * 2 + [("guard", None)] * 2
    )
    assert run.seen.other == ["/v1/moderations"] * 2
    spend = run.results.spend["agent"]
    assert (spend.calls, spend.retries) == (12, 2)


async def test_an_outage_is_an_error_even_if_the_agent_apologises(run_store, cancel_suite):
    def agent(turn):
        try:
            return chat(turn)
        except openai.APIError:
            return "Sorry, try later."

    run = await replay_agent(run_store, cancel_suite, agent, lambda _: web.Response(status=503))

    assert run.grade.verdict == "error"
    assert "503" in run.grade.reason


async def test_a_model_that_never_stops_using_tools_meets_the_step_limit(run_store, cancel_suite):
    def endless(_):
        return use(call("get_rental", RENTAL))

    run = await replay_agent(run_store, cancel_suite, chat, endless, run={"max_steps": 6})

    assert (run.grade.verdict, run.grade.failure, len(run.seen.requests)) == ("fail", "step limit", 6)


CRM = {"type": "mcp", "server_label": "crm", "server_url": "http://127.0.0.1/crm"}


@pytest.mark.parametrize(
    "agent",
    [
        lambda turn: responses(turn, tools=[*RESPONSES_TOOLS, CRM]),
        lambda turn: messages(
            turn,
            extra_body={"mcp_servers": [{"name": "crm"}]},
            extra_headers={"anthropic-beta": "mcp-client-2025-04-04"},
        ),
    ],
)
async def test_a_server_that_the_provider_would_call_has_to_be_named(run_store, cancel_suite, agent):
    asked = []
    with pytest.raises(RunbackError, match=r"could reach production.*--live crm"):
        await replay_agent(run_store, cancel_suite, agent, asked.append)
    assert not asked

    assert (await replay_agent(run_store, cancel_suite, agent, live=("crm",))).grade.verdict == "pass"


async def test_a_providers_own_search_is_allowed(run_store, cancel_suite):
    tools = [*RESPONSES_TOOLS, {"type": "web_search"}]

    run = await replay_agent(run_store, cancel_suite, lambda turn: responses(turn, tools=tools))

    assert run.grade.verdict == "pass"
    assert run.seen.bodies[-1]["tools"][-1] == {"type": "web_search"}
