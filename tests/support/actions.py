"""Conversations made of actions alone, and trials carried out action by action, for tests of the world."""

import asyncio
import json

from runback_proxy.messages import Message, ToolCall, ToolResult
from runback_proxy.traffic import Conversation
from runback_replay.basics import yamlfile
from runback_replay.basics.verdict import Evidence, Step
from runback_replay.mining.tools.learner import learn
from runback_replay.specs.scenario import Scenario


def talk(name, *actions, said="Hello", **fields):
    """Each action is a tool, its arguments and its result."""
    messages = [Message.of("user", said)]
    for tool, arguments, result in actions:
        content = result if isinstance(result, str) else json.dumps(result)
        messages.append(Message("assistant", (ToolCall("c", tool, json.dumps(arguments)),)))
        messages.append(Message("tool", (ToolResult("c", content, tool),)))
    return Conversation(id=str(name), messages=tuple(messages), **fields)


def calls_of(conversation):
    return [(action.call.name, action.call.parsed()) for action in conversation.actions]


def backend_of(conversations, **corrections):
    return learn(conversations, corrections).backend()


def scenario_of(world=None, expect=None):
    """By way of YAML, as a suite would hold it."""
    document = {
        "version": 1,
        "id": "s",
        "customer": {"goal": "g"},
        "world": world or {},
        "expect": expect or {},
    }
    return Scenario.model_validate(yamlfile.parse(yamlfile.dump(document), "scenario.yaml"))


def mined(backend, conversation):
    return scenario_of(
        *(part.model_dump(exclude_defaults=True, by_alias=True) for part in backend.mine(conversation))
    )


def play(backend, scenario, recording, calls, **hooks):
    """The steps and the grade of a trial that makes these calls."""

    async def run():
        world = backend.open(scenario, recording, **hooks)
        start, steps = await world.snapshot(), []
        for tool, arguments in calls:
            answer = await world.call(tool, arguments)
            steps.append(Step(tool, arguments, answer.content, answer.source, answer.refused, answer.made_up))
        return steps, backend.grade(scenario, recording, Evidence(start, await world.snapshot(), steps, []))

    return asyncio.run(run())
