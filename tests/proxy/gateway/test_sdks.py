"""Real SDKs and frameworks finish a conversation that uses a tool, with only the base URL changed."""

import pytest

from tests.support.proxy import wait_for
from tests.support.weather_model import ARGUMENTS, weather_model

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def weather(city: str) -> str:
    """The weather in a city."""
    return "sunny"


async def openai_chat(url, prompt, azure=False):
    import openai

    client = (
        openai.AzureOpenAI(azure_endpoint=url, api_key="none", api_version="2024-10-21")
        if azure
        else openai.OpenAI(base_url=f"{url}/v1", api_key="none")
    )
    messages = [{"role": "user", "content": prompt}]
    tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
    reply = client.chat.completions.create(model="gpt-4o", messages=messages, tools=tools).choices[0].message
    messages += [reply, {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "sunny"}]
    stream = client.chat.completions.create(model="gpt-4o", messages=messages, tools=tools, stream=True)
    return "".join(choice.delta.content or "" for chunk in stream for choice in chunk.choices)


async def openai_azure(url, prompt):
    return await openai_chat(url, prompt, azure=True)


async def openai_responses(url, prompt):
    import openai

    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none")
    settings = {"model": "gpt-4o", "tools": [{"type": "function", "name": "weather", "parameters": SCHEMA}]}
    first = client.responses.create(input=prompt, **settings)
    result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "sunny"}
    with client.responses.stream(input=[result], previous_response_id=first.id, **settings) as stream:
        return stream.get_final_response().output_text


async def anthropic_messages(url, prompt):
    import anthropic

    client = anthropic.Anthropic(base_url=url, api_key="none")
    settings = {"model": "claude", "max_tokens": 99, "tools": [{"name": "weather", "input_schema": SCHEMA}]}
    messages = [{"role": "user", "content": prompt}]
    with client.messages.stream(messages=messages, **settings) as stream:
        content = stream.get_final_message().content
    result = {"type": "tool_result", "tool_use_id": content[0].id, "content": "sunny"}
    messages += [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
    return client.messages.create(messages=messages, **settings).content[0].text


async def openai_agents(url, prompt):
    import agents
    import openai

    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none") as client:
        model, tools = agents.OpenAIResponsesModel("gpt-4o", client), [agents.function_tool(weather)]
        agent = agents.Agent(name="Forecaster", instructions="Be brief.", model=model, tools=tools)
        return (await agents.Runner.run(agent, prompt)).final_output


async def langgraph(url, prompt):
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    model = ChatOpenAI(model="gpt-4o", base_url=f"{url}/v1", api_key="none", streaming=True)
    model = model.bind_tools([weather])
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([weather]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return graph.compile().invoke({"messages": [("user", prompt)]})["messages"][-1].content


async def pydantic_ai(url, prompt):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=f"{url}/v1", api_key="none"))
    return (await Agent(model, instructions="Be brief.", tools=[weather]).run(prompt)).output


@pytest.mark.anyio
@pytest.mark.parametrize(
    "run",
    [openai_chat, openai_azure, openai_responses, anthropic_messages, openai_agents, langgraph, pydantic_ai],
)
async def test_the_conversation_is_finished_and_stored_as_one(proxy, upstream, run):
    upstream.handler = weather_model
    prompt = f"What is the weather, {run.__name__}?"
    assert await run(proxy.url, prompt) == "It is sunny."

    def stored():
        found = [c for c in proxy.conversations() if any(m.text == prompt for m in c.messages)]
        return sum(len(conversation.calls) for conversation in found) == 2 and found

    (conversation,) = wait_for(stored, timeout=20)
    (action,) = conversation.actions
    assert (action.call.name, action.call.parsed(), action.result.content) == ("weather", ARGUMENTS, "sunny")
    assert conversation.messages[-1].text == "It is sunny."
    assert [tool.name for tool in conversation.tools] == ["weather"]
