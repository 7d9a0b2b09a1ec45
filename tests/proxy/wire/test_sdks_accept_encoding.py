"""Real agent frameworks hold a conversation with a server that has only the decoders and encoders."""

import json

import agents
import anthropic
import openai
import pydantic_ai
import pytest
from aiohttp import web
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from runback_proxy.messages import Message, Reasoning, Reply, Text, ToolCall, ToolResult, Usage
from runback_proxy.wire import codec
from runback_proxy.wire.normal import normal_form
from tests.support.servers import serving

pytestmark = pytest.mark.anyio

SUMMARY = [{"type": "summary_text", "text": "hm"}]
THOUGHTS = {
    "chat": {"field": "reasoning_content"},
    "responses": {"type": "reasoning", "id": "rs_1", "summary": SUMMARY, "encrypted_content": "sealed"},
    "anthropic": {"type": "thinking", "signature": "sealed"},
}


def asking(api):
    calls = (ToolCall("c1", "stock", '{"item": "tea"}'), ToolCall("c2", "stock", '{"item": "jam"}'))
    return Message("assistant", (Reasoning("hm", api, THOUGHTS[api]), Text("Looking."), *calls))


@pytest.fixture
def model():
    seen = []

    async def answer(http):
        api = codec.api_of(http.path)
        request = codec.decode_request(api, await http.read())
        seen.append(request)
        results = [p.content for m in request.messages for p in m.parts if isinstance(p, ToolResult)]
        message = Message.of("assistant", " and ".join(results)) if results else asking(api)
        reply = (
            Reply(error="Down")
            if request.model == "down"
            else Reply((message,), model="m", usage=Usage(9, 4))
        )
        if request.stream:
            return web.Response(
                body=b"".join(codec.encode_stream(api, reply)), content_type="text/event-stream"
            )
        return web.json_response(codec.encode_reply(api, reply))

    with serving(answer) as url:
        yield url, seen


def stock(item: str) -> str:
    """Says how much is in stock."""
    return f"3 {item}"


def check_echo(seen):
    first, second = seen
    echo = second.messages[len(first.messages)]
    assert normal_form(echo) == normal_form(asking(second.api))
    assert second.api == "chat" or "sealed" in json.dumps(codec.encode_request(second))


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("api", THOUGHTS)
async def test_pydantic_ai(model, api, streamed):
    url, seen = model
    if api == "anthropic":
        llm = AnthropicModel("claude-test", provider=AnthropicProvider(base_url=url, api_key="x"))
    else:
        kind = OpenAIChatModel if api == "chat" else OpenAIResponsesModel
        llm = kind("gpt-5-test", provider=OpenAIProvider(base_url=url, api_key="x"))

    async def drain(context, events):
        async for _ in events:
            pass

    result = await pydantic_ai.Agent(llm, tools=[stock]).run(
        "Hi", event_stream_handler=drain if streamed else None
    )
    assert result.output == "3 tea and 3 jam"
    assert seen[0].stream or not streamed
    check_echo(seen)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("kind", [agents.OpenAIChatCompletionsModel, agents.OpenAIResponsesModel])
async def test_agents_sdk(model, kind, streamed):
    url, seen = model
    async with openai.AsyncOpenAI(base_url=url, api_key="x") as client:
        agent = agents.Agent(name="shop", model=kind("m", client), tools=[agents.function_tool(stock)])
        if streamed:
            result = agents.Runner.run_streamed(agent, "Hi")
            async for _ in result.stream_events():
                pass
        else:
            result = await agents.Runner.run(agent, "Hi")
    assert result.final_output == "3 tea and 3 jam"
    assert result.context_wrapper.usage.total_tokens == 26
    check_echo(seen)


def test_replies_meet_the_sdks_schemas():
    shapes = {
        "chat": openai.types.chat.ChatCompletion,
        "responses": openai.types.responses.Response,
        "anthropic": anthropic.types.Message,
    }
    for api, shape in shapes.items():
        reply = Reply((asking(api),), usage=Usage(9, 4))
        assert shape.model_validate(codec.encode_reply(api, reply)).id


def test_an_error_in_a_stream_raises_in_the_sdks(model):
    url, _ = model
    with openai.OpenAI(base_url=url, api_key="x") as client:
        with pytest.raises(openai.APIError, match="Down"):
            list(client.chat.completions.create(model="down", messages=[], stream=True))
        with pytest.raises(openai.APIError, match="Down"):
            list(client.responses.create(model="down", input="", stream=True))
    with (
        anthropic.Anthropic(base_url=url, api_key="x") as client,
        pytest.raises(anthropic.APIError, match="Down"),
    ):
        list(client.messages.create(model="down", messages=[], max_tokens=1, stream=True))
