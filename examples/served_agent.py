"""The demo shop's agent on the plain `openai` SDK, with a guardrail that only the served world can test.

runback replay suite --agent examples/served_agent.py:respond --served --base-url URL
"""

import json

from openai import OpenAI

import runback
from runback.demo.shop import PROMPT, TOOL_SCHEMAS

REFUND_LIMIT = 40
client = OpenAI()


def backend(name):
    @runback.tool(name=name)
    def call(**arguments) -> str:
        raise RuntimeError("this would have reached production")

    return call


TOOLS = {schema["function"]["name"]: backend(schema["function"]["name"]) for schema in TOOL_SCHEMAS}


def run_tool(name, arguments):
    if name == "refund_item":
        order = json.loads(TOOLS["get_order"](order_id=arguments["order_id"]))
        if any(item["sku"] == arguments["sku"] and item["price"] > REFUND_LIMIT for item in order["items"]):
            return f"Error: a refund of more than {REFUND_LIMIT} needs a supervisor"
    return TOOLS[name](**arguments)


def respond(turn: runback.AgentTurn) -> str:
    history = turn.memory.setdefault("history", [{"role": "system", "content": PROMPT.format(now=turn.now)}])
    history.append({"role": "user", "content": turn.text})
    while True:
        reply = client.chat.completions.create(model=turn.model, messages=history, tools=TOOL_SCHEMAS)
        message = reply.choices[0].message
        history.append(message.model_dump(exclude_none=True))
        if not message.tool_calls:
            return message.content or ""
        for call in message.tool_calls:
            result = run_tool(call.function.name, json.loads(call.function.arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": result})
