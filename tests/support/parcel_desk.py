"""A parcel desk whose customers ask a question or redirect a parcel, with a stand-in that looks up more."""

import json
import re
from collections import Counter
from contextlib import contextmanager

from aiohttp import web
from typer.testing import CliRunner

from runback.command_line import build_app
from runback_proxy.errors import RunbackError
from runback_replay.basics import yamlfile
from tests.support.bike_hire import calls, says, user
from tests.support.playback import completion
from tests.support.strict_provider import serving_strictly

_ARGUMENTS = {
    "get_parcel": ["parcel_id"],
    "get_opening_hours": ["depot"],
    "redirect_parcel": ["parcel_id", "depot"],
    "transfer_to_human": ["summary"],
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "parameters": {
                "type": "object",
                "properties": {argument: {"type": "string"} for argument in arguments},
                "required": arguments,
            },
        },
    }
    for name, arguments in _ARGUMENTS.items()
]
DONE = "I have redirected it."


def parcel(number, **fields):
    return {"parcel_id": f"P{number}", "depot": "Quayside Depot", "fee": number % 100 + 10.5, **fields}


def action(tool, arguments, result):
    content = result if isinstance(result, str) else json.dumps(result)
    return [calls(tool, arguments), {"role": "tool", "tool_call_id": "call_1", "content": content}]


def question(number):
    return [
        user(f"How much is the fee for parcel P{number}?"),
        *action("get_parcel", {"parcel_id": f"P{number}"}, parcel(number)),
        says(f"The fee is ${parcel(number)['fee']:.2f}."),
    ]


def redirection(number, depot, *between):
    return [
        user(f"Please send parcel P{number} to {depot}."),
        *action("get_parcel", {"parcel_id": f"P{number}"}, parcel(number)),
        *between,
        *action("redirect_parcel", {"parcel_id": f"P{number}", "depot": depot}, parcel(number, depot=depot)),
        says(DONE),
    ]


def complaint():
    return [
        user("I want to speak to a person."),
        *action("transfer_to_human", {"summary": "asks"}, "Transferred"),
    ]


def write_traffic(path, dialogues):
    """`dialogues` is by task."""
    system = {"role": "system", "content": "You work at a parcel desk."}
    shared = {"tools": TOOLS, "model": "plain", "outcome": "success"}
    lines = (
        {"id": task, "task": task, "messages": [system, *messages], **shared}
        for task, messages in dialogues.items()
    )
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def command(*arguments, code=0):
    """Runs a command in this process. Gives its output, as a value under --json, or its error."""
    done = CliRunner().invoke(build_app(), list(map(str, arguments)))
    if code == 2 and isinstance(done.exception, RunbackError):
        return str(done.exception)
    if not isinstance(done.exception, (SystemExit, type(None))):
        raise done.exception
    assert done.exit_code == code, done.output
    return json.loads(done.stdout) if "--json" in arguments else done.output


def edit_scenarios(suite, tasks, **sections):
    """Replaces sections of the scenarios of these tasks, and gives their ids."""
    edited = []
    for path in sorted((suite / "scenarios").iterdir()):
        document = yamlfile.read(path)
        if document.get("task") in tasks:
            path.write_text(yamlfile.dump(document | sections))
            edited.append(document["id"])
    return edited


@contextmanager
def stand_in():
    """Yields its URL and a count of its calls. A model's name says how it goes about a redirection.

    `plain` does as the recordings did. The others first ask for the new depot's hours, but only in every
    second conversation about a parcel. Without an answer, `careful` gives up and `rash` goes on. With one,
    `careful` goes on and `rash` picks the wrong depot.
    """
    served = Counter()

    async def answer(request):
        body = await request.json()
        served["calls"] += 1
        return web.json_response(completion(_reply(body["model"], body["messages"], served), body["model"]))

    with serving_strictly(answer) as origin:
        yield f"{origin}/v1", served


def _reply(model, messages, served):
    asked = next(message["content"] for message in messages if message["role"] == "user")
    made = [call["function"]["name"] for message in messages for call in message.get("tool_calls") or ()]
    if not (key := re.search(r"P\d+", asked)):
        return says("Someone will call you.") if made else calls("transfer_to_human", {"summary": "asks"})
    if not made:
        return calls("get_parcel", {"parcel_id": key[0]})
    if not (depot := re.search(r" to (.+)\.", asked)):
        return says(f"The fee is ${json.loads(messages[-1]['content'])['fee']:.2f}.")
    if made[-1] == "redirect_parcel":
        return says(DONE)
    if made[-1] == "get_parcel":
        served[model, key[0]] += 1
        if model != "plain" and served[model, key[0]] % 2:
            return calls("get_opening_hours", {"depot": depot[1]})
    elif "error" in messages[-1]["content"].lower():
        if model == "careful":
            return says("I am sorry, I have to leave it there.")
    elif model == "rash":
        return calls("redirect_parcel", {"parcel_id": key[0], "depot": "Wrong Depot"})
    return calls("redirect_parcel", {"parcel_id": key[0], "depot": depot[1]})
