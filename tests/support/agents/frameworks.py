"""The demo shop's agent on several SDKs. Their tools raise, and `reached` says whether one ever ran."""

import json
from functools import cache

from runback.demo.shop import PROMPT, TOOL_SCHEMAS

reached = []


@cache
def shared(build, *arguments):
    """One client for every trial, as if it were built at import."""
    return build(*arguments)


def production(name):
    reached.append(name)
    raise RuntimeError(f"{name} reached production")


def find_customer(email: str) -> str:
    """Find a customer and their orders."""
    return production("find_customer")


def get_order(order_id: str) -> str:
    """Look up an order."""
    return production("get_order")


def cancel_order(order_id: str, reason: str) -> str:
    """Cancel a pending order."""
    return production("cancel_order")


def change_address(order_id: str, address: str) -> str:
    """Change where a pending order goes."""
    return production("change_address")


def refund_item(order_id: str, sku: str, to: str, note: str | None = None) -> str:
    """Refund one item."""
    return production("refund_item")


def hand_to_person(summary: str) -> str:
    """Transfer the customer to a human colleague."""
    return production("hand_to_person")


TOOLS = [find_customer, get_order, cancel_order, change_address, refund_item, hand_to_person]
BY_NAME = {tool.__name__: tool for tool in TOOLS}


class OnOpenAI:
    """Blocking and streamed, with a memory of its own."""

    def __init__(self):
        self.history = []

    def __call__(self, turn):
        from openai import OpenAI

        self.history = self.history or [{"role": "system", "content": PROMPT.format(now=turn.now)}]
        self.history.append({"role": "user", "content": turn.text})
        client = shared(OpenAI).with_options(base_url=turn.base_url)
        while True:
            asked = {"model": turn.model, "messages": self.history, "tools": TOOL_SCHEMAS}
            with client.chat.completions.stream(**asked) as stream:
                message = stream.get_final_completion().choices[0].message
            self.history.append(message.model_dump(exclude_none=True))
            if not message.tool_calls:
                return message.content
            for call in message.tool_calls:
                result = BY_NAME[call.function.name](**json.loads(call.function.arguments))
                self.history.append({"role": "tool", "tool_call_id": call.id, "content": result})


async def on_anthropic(turn):
    """Streamed, and with no memory."""
    from anthropic import AsyncAnthropic

    functions = (schema["function"] for schema in TOOL_SCHEMAS)
    tools = [{"name": function["name"], "input_schema": function["parameters"]} for function in functions]
    asked = {"model": turn.model, "max_tokens": 500, "system": PROMPT.format(now=turn.now), "tools": tools}
    async with shared(AsyncAnthropic).messages.stream(messages=turn.messages, **asked) as stream:
        message = await stream.get_final_message()
    return "".join(b.text if b.type == "text" else BY_NAME[b.name](**b.input) for b in message.content)


def on_langgraph(turn, tools=TOOLS):
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    if "graph" not in turn.memory:
        model = ChatOpenAI(model=turn.model).bind_tools(tools)
        prompt = ("system", PROMPT.format(now=turn.now))
        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [model.invoke([prompt, *state["messages"]])]})
        graph.add_node("tools", ToolNode(tools))
        graph.add_edge(START, "model").add_edge("tools", "model")
        graph.add_conditional_edges("model", tools_condition)
        turn.memory["graph"] = graph.compile(checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": turn.conversation}}
    return turn.memory["graph"].invoke({"messages": [("user", turn.text)]}, thread)["messages"][-1].text


async def on_pydantic_ai(turn, tools=TOOLS):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIResponsesModel

    if "agent" not in turn.memory:
        prompt = PROMPT.format(now=turn.now)
        turn.memory["agent"] = Agent(
            shared(OpenAIResponsesModel, turn.model), instructions=prompt, tools=tools
        )
    result = await turn.memory["agent"].run(turn.text, message_history=turn.memory.get("history"))
    turn.memory["history"] = result.all_messages()
    return result.output


def _decorated():
    import runback

    return [runback.tool(tool) for tool in TOOLS]


def served_on_langgraph(turn):
    return on_langgraph(turn, _decorated())


async def served_on_pydantic_ai(turn):
    return await on_pydantic_ai(turn, _decorated())


async def served_over_mcp(turn):
    from agents import Agent, OpenAIChatCompletionsModel, Runner
    from agents.mcp import MCPServerStreamableHttp
    from openai import AsyncOpenAI

    server = MCPServerStreamableHttp({"url": turn.mcp_url}, client_session_timeout_seconds=60)
    async with server:
        model = OpenAIChatCompletionsModel(turn.model, shared(AsyncOpenAI))
        agent = Agent("shop", instructions=PROMPT.format(now=turn.now), model=model, mcp_servers=[server])
        history = [*turn.memory.get("history", ()), {"role": "user", "content": turn.text}]
        result = await Runner.run(agent, history)
    turn.memory["history"] = result.to_input_list()
    return result.final_output


async def handing_off(turn):
    """A front desk that passes every customer on, and the shop's agent behind it."""
    from agents import Agent, OpenAIResponsesModel, Runner, function_tool
    from openai import AsyncOpenAI

    model = OpenAIResponsesModel(turn.model, shared(AsyncOpenAI))
    tools = [function_tool(tool) for tool in TOOLS]
    shop = Agent("shop", instructions=PROMPT.format(now=turn.now), model=model, tools=tools)
    result = await Runner.run(Agent("front desk", model=model, handoffs=[shop]), turn.messages)
    return result.final_output
