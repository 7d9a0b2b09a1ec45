"""A parcel desk's agent, spelled out in each of the three APIs, and a rule-based stand-in for its model."""

import copy
import json
import re

from runback_proxy.recorder.recorder import Recorder
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_replay.mining.miner import mine
from runback_replay.models.settings import Limits, ModelSettings
from runback_replay.specs.run_settings import CustomerSettings, RebuiltAgentSettings, RunSettings, SuiteSource
from tests.support.exchanges import exchange
from tests.support.replaying import replay
from tests.support.strict_provider import Call, Reply, StrictProvider, encode
from tests.support.strict_rules import Request

PROMPT = "You work at a parcel desk. Look a parcel up before you change it."
TURNS = ("Where is parcel P1001?", "Please cancel it.", "Thanks.")
PATHS = {"chat": "/chat/completions", "responses": "/responses", "anthropic": "/v1/messages"}
MODELS = {"chat": "gpt-4o", "responses": "gpt-4o", "anthropic": "claude-sonnet-4-5"}
_SCHEMA = {"type": "object", "properties": {"parcel": {"type": "string"}}, "required": ["parcel"]}


def stand_in(request):
    if not request.tools:
        return "Where is parcel P1001?" if len(request.messages) < 3 else "###STOP###"
    last = json.dumps(request.messages[-1])
    if "status" in last:
        return Reply(f"It is {re.search('booked|cancelled', last)[0]}.")
    tool = "get_parcel" if "Where" in last else "cancel_parcel" if "cancel it" in last else None
    return Reply(calls=[Call(tool, {"parcel": "P1001"})]) if tool else Reply("Goodbye.")


def tools(api, **fields):
    named = [{"name": name, **fields} for name in ("get_parcel", "cancel_parcel")]
    if api == "anthropic":
        return [tool | {"input_schema": _SCHEMA} for tool in named]
    if api == "responses":
        return [{"type": "function", **tool, "parameters": _SCHEMA, "strict": False} for tool in named]
    return [{"type": "function", "function": tool | {"parameters": _SCHEMA}} for tool in named]


def conversation(api, change=None, *, history=(), headers=None):
    """The exchanges of one conversation. `change(body, turn, step)` edits each request in place."""
    history, exchanges = list(history), []
    for turn, words in enumerate(TURNS):
        history.append({"role": "user", "content": words})
        for step in range(2):
            body = copy.deepcopy(_body(api, history))
            if change:
                change(body, turn, step)
            request = Request(api, PATHS[api], {}, body)
            reply = stand_in(request)
            response = json.loads(encode(request, reply)[2])
            fields = {"path": PATHS[api], "request_headers": headers or {}}
            exchanges.append(exchange(body, response, len(exchanges), **fields))
            history += _continued(api, response, reply)
            if not reply.calls:
                break
    return exchanges


def _body(api, history):
    body = {"model": MODELS[api], "tools": tools(api)}
    if api == "anthropic":
        return body | {"max_tokens": 300, "system": PROMPT, "messages": history}
    if api == "responses":
        return body | {"instructions": PROMPT, "input": history}
    return body | {"messages": [{"role": "system", "content": PROMPT}, *history]}


def _continued(api, response, reply):
    done = "cancelled" if reply.calls and reply.calls[0].name == "cancel_parcel" else "booked"
    result = json.dumps({"parcel": "P1001", "status": done})
    if api == "responses":
        said = response["output"]
        answer = {"type": "function_call_output", "call_id": said[0].get("call_id"), "output": result}
    elif api == "anthropic":
        said = [{"role": "assistant", "content": response["content"]}]
        block = {"type": "tool_result", "tool_use_id": response["content"][0].get("id"), "content": result}
        answer = {"role": "user", "content": [block]}
    else:
        said = [response["choices"][0]["message"]]
        answer = {
            "role": "tool",
            "tool_call_id": said[0].get("tool_calls", [{}])[0].get("id"),
            "content": result,
        }
    return [*said, *[answer] * bool(reply.calls)]


def mined(folder, exchanges):
    with Store.open(str(folder / "traffic.db"), create=True) as store:
        Recorder(store).record(exchanges)
        mine(store, folder / "suite", Selection())
    return folder / "suite"


def bodies(exchanges):
    return [json.loads(each.request_body) for each in exchanges]


async def replayed(store, suite, provider=None, *, customer="script", agent=None, seed=None, **model):
    """One trial with no API named, as the command line would run it. Gives the results and the provider."""
    with provider or StrictProvider(stand_in, key=False) as provider:
        url = model.pop("base_url", "{origin}/v1").format(origin=provider.origin)
        model = ModelSettings(base_url=url, **{"recorded_api": "api" not in model} | model)
        settings = RunSettings(
            source=SuiteSource(str(suite)),
            agent=RebuiltAgentSettings(model, **agent or {}),
            customer=CustomerSettings(strategy=customer, model=None if customer == "script" else model),
            trials=1,
            seed=seed,
            limits=Limits(retries=1),
        )
        return await replay(store, settings), provider
