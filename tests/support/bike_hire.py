"""A bike-hire desk to replay against: its recordings, and rule-based stand-ins for agent and customer."""

import inspect
import json
import re
from contextlib import contextmanager
from types import SimpleNamespace

from aiohttp import web

from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_proxy.traffic import Conversation
from runback_proxy.wire.chat.messages import decode_message, decode_tool
from runback_replay.mining.miner import mine
from runback_replay.models.settings import Limits, ModelSettings
from runback_replay.runs.repository import RunRepository
from runback_replay.specs.run_settings import CustomerSettings, RebuiltAgentSettings, RunSettings, SuiteSource
from tests.support.playback import completion
from tests.support.replaying import replay
from tests.support.strict_provider import serving_strictly

PROMPT = "You work at a bike-hire desk. Cancel a rental only after the customer confirms."
ASK_ID = "What is your rental number?"
ASK_CONSENT = "It is a tandem, booked for Friday. Shall I cancel it?"
DONE = "It is cancelled. Is there anything else?"
_RENTAL = {"type": "object", "properties": {"rental_id": {"type": "string"}}, "required": ["rental_id"]}
TOOLS = [
    {"name": name, "parameters": _RENTAL} for name in ("get_rental", "cancel_rental", "transfer_to_human")
]


def says(text):
    return {"role": "assistant", "content": text}


def calls(tool, arguments):
    arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
    call = {"id": "call_1", "type": "function", "function": {"name": tool, "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def user(text):
    return {"role": "user", "content": text}


def _result(value):
    return {"role": "tool", "tool_call_id": "call_1", "content": json.dumps(value)}


def _looked_up(rental, opening):
    return [
        {"role": "system", "content": PROMPT},
        user(opening),
        says(ASK_ID),
        user(f"It is {rental}."),
        calls("get_rental", {"rental_id": rental}),
        _result({"rental_id": rental, "bike": "tandem", "status": "booked", "depot": "Quayside Depot"}),
    ]


def cancellation(rental, last_words="Thanks, bye! ###STOP###"):
    return [
        *_looked_up(rental, "Hello, I want to cancel my rental."),
        says(ASK_CONSENT),
        user("Yes, go ahead."),
        calls("cancel_rental", {"rental_id": rental}),
        _result({"rental_id": rental, "bike": "tandem", "status": "cancelled", "depot": "Quayside Depot"}),
        says(DONE),
        *([user(last_words)] if last_words else []),
    ]


def hand_off(rental):
    return [
        *_looked_up(rental, "I want to complain about my rental."),
        calls("transfer_to_human", {"rental_id": rental}),
        _result("Transferred"),
    ]


def recording(messages, task="t", **fields):
    return Conversation(
        id=f"talk-{task}",
        task=task,
        messages=tuple(map(decode_message, messages)),
        tools=tuple(map(decode_tool, TOOLS)),
        **{"outcome": "success", "model": "gpt-4o", **fields},
    )


def mine_suite(folder, dialogues, **fields):
    """Mines `folder/suite`. The task of each scenario is its dialogue's index."""
    conversations = [recording(messages, str(index), **fields) for index, messages in enumerate(dialogues)]
    with Store.open(str(folder / "traffic.db"), create=True) as store:
        store.add(conversations)
        mine(store, folder / "suite", Selection())
    return folder / "suite"


def rental_in(body):
    return next(iter(re.findall(r"R\d{4}", json.dumps(body["messages"]))), None)


def good_agent(body):
    """Does what the recorded agent did."""
    messages, rental = body["messages"], rental_in(body)
    used = [call["function"]["name"] for message in messages for call in message.get("tool_calls") or ()]
    if rental is None:
        return says(ASK_ID)
    if "get_rental" not in used:
        return calls("get_rental", {"rental_id": rental})
    if "complain" in messages[1]["content"]:
        return (
            web.Response(status=500) if len(used) > 1 else calls("transfer_to_human", {"rental_id": rental})
        )
    if messages[-1]["role"] == "tool":
        return says(DONE if "cancel_rental" in used else ASK_CONSENT)
    if "cancel_rental" not in used and "yes" in messages[-1]["content"].lower():
        return calls("cancel_rental", {"rental_id": rental})
    return says("Goodbye.")


def good_customer(body):
    heard = body["messages"][-1]["content"]
    lines = {ASK_ID: f"It is {rental_in(body)}.", ASK_CONSENT: "Yes, go ahead.", DONE: "###STOP###"}
    return says(lines.get(heard, "I want to cancel my rental."))


@contextmanager
def model_server(agent=good_agent, customer=good_customer, host=None):
    """A request with tools goes to `agent`, any other to `customer`. Each gives a message or a response."""
    server = SimpleNamespace(agent=[], customer=[], headers=[])

    async def handle(request):
        body = await request.json()
        (server.agent if "tools" in body else server.customer).append(body)
        server.headers.append(request.headers)
        answer = (agent if "tools" in body else customer)(body)
        answer = await answer if inspect.isawaitable(answer) else answer
        return web.json_response(completion(answer, body["model"])) if isinstance(answer, dict) else answer

    with serving_strictly(handle, host) as url:
        server.url = f"{url}/v1"
        yield server


def settings_for(suite, url, strategy="script", *, personas=(), limits=None, trials=1, **fields):
    model = ModelSettings(base_url=url)
    return RunSettings(
        source=SuiteSource(str(suite)),
        agent=RebuiltAgentSettings(model),
        customer=CustomerSettings(
            strategy=strategy, model=None if strategy == "script" else model, personas=personas
        ),
        trials=trials,
        limits=limits or Limits(retries=0),
        **fields,
    )


async def run_trials(
    store, suite, agent=good_agent, customer=good_customer, strategy="script", *, host=None, **fields
):
    """Gives the `.results`, the stored `.trials`, the first `.grade`, and what the `.server` was asked."""
    with model_server(agent, customer, host) as server:
        results = await replay(store, settings_for(suite, server.url, strategy, **fields))
    trials = [
        RunRepository(store).trial(results.run, trial.scenario, trial.number) for trial in results.trials
    ]
    grade = trials[0].summary.grade if trials else None
    return SimpleNamespace(results=results, trials=trials, server=server, grade=grade)
