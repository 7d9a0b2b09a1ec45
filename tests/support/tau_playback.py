"""Plays both sides of τ-bench conversations back over Chat Completions. It is no model.

A run's `--seed` gives each trial a seed of its own, and that is how a request finds its conversation. The
model's name, `agent`, `customer` or `judge`, says which side is asking.
"""

import json
from contextlib import contextmanager

from aiohttp import web

from runback_replay.runs.runner import trial_seed
from tests.support.playback import completion
from tests.support.strict_provider import serving_strictly

SEED = 7
STOP = {"content": "###STOP###"}


def seed_of(scenario, number=1):
    return trial_seed(SEED, scenario, number)


def say(text):
    return {"content": text}


def call(name, arguments=None):
    function = {"name": name, "arguments": json.dumps(arguments or {})}
    return {"content": None, "tool_calls": [{"id": f"call_{name}", "type": "function", "function": function}]}


def recorded_scripts(records, domain="airline"):
    """By seed, from the records of an original results file."""
    return {
        seed_of(f"{domain}-{record['task_id']}", record["trial"] + 1): {
            "agent": [
                {"content": m.get("content"), "tool_calls": m.get("tool_calls")}
                for m in record["traj"]
                if m["role"] == "assistant"
            ],
            "customer": [say(m["content"]) for m in record["traj"] if m["role"] == "user"],
        }
        for record in records
    }


def gold_script(task, solo=False):
    """Each side performs its own gold actions, and the agent tells what it must."""
    criteria = task["evaluation_criteria"]
    agent, customer = [], [say("Hello.")]
    for action in criteria["actions"] or ():
        made = call(action["name"], action["arguments"])
        if solo or action.get("requestor", "assistant") == "assistant":
            agent.append(made)
        else:
            agent.append(say("Please try the next step."))
            customer += [made, say("Done.")]
    told = say(" and ".join(["That is all", *(criteria.get("communicate_info") or ())]))
    return {"agent": [*agent, call("done") if solo else told], "customer": [*customer, STOP]}


def handler(scripts, requests=None):
    """Past the end of its script, the agent says goodbye and the customer stops."""

    async def handle(request):
        asked = await request.json()
        if requests is not None:
            requests.append(asked)
        side, roles = asked["model"], [message["role"] for message in asked["messages"]]
        greeted = side == "agent" and roles[1:3] == ["assistant", "user"]
        turn = roles.count("assistant") - greeted
        script = scripts[asked["seed"]][side]
        reply = script[turn] if turn < len(script) else STOP if side == "customer" else say("Goodbye.")
        return web.json_response(completion(reply, side))

    return handle


@contextmanager
def playing(scripts, requests=None):
    """Yields the base URL. `requests` gathers what was asked."""
    with serving_strictly(handler(scripts, requests)) as url:
        yield f"{url}/v1"
