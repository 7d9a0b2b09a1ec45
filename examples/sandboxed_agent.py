"""The demo shop's agent on the OpenAI Agents SDK. In the sandbox, its tools need no change and never run.

runback replay suite --agent examples/sandboxed_agent.py:respond --base-url URL
"""

from typing import Literal

from agents import Agent, OpenAIResponsesModel, Runner, function_tool
from openai import AsyncOpenAI

import runback
from runback.demo.shop import PROMPT

client = AsyncOpenAI()


@function_tool
def find_customer(email: str) -> str:
    """Find a customer and their orders."""
    raise RuntimeError("this would have reached production")


@function_tool
def get_order(order_id: str) -> str:
    """Look up an order."""
    raise RuntimeError("this would have reached production")


@function_tool
def cancel_order(order_id: str, reason: Literal["mistake", "not needed"]) -> str:
    """Cancel a pending order."""
    raise RuntimeError("this would have reached production")


@function_tool
def change_address(order_id: str, address: str) -> str:
    """Change where a pending order goes."""
    raise RuntimeError("this would have reached production")


@function_tool
def refund_item(order_id: str, sku: str, to: Literal["card", "store credit"]) -> str:
    """Refund one item."""
    raise RuntimeError("this would have reached production")


@function_tool
def hand_to_person(summary: str) -> str:
    """Transfer the customer to a human colleague."""
    raise RuntimeError("this would have reached production")


async def respond(turn: runback.AgentTurn) -> str:
    agent = Agent(
        name="Kettle & Leaf",
        instructions=PROMPT.format(now=turn.now),
        model=OpenAIResponsesModel(turn.model, client),
        tools=[find_customer, get_order, cancel_order, change_address, refund_item, hand_to_person],
    )
    result = await Runner.run(agent, turn.messages)
    return str(result.final_output)
