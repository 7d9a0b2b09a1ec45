"""What a trial should cost, if it goes as its recording did."""

from runback_proxy import jsontext
from runback_proxy.messages import Message, ToolResult, Usage
from runback_proxy.traffic import Conversation
from runback_replay.customers.prompts import instructions
from runback_replay.models.budget import cost_of
from runback_replay.runs.settings import RunSettings
from runback_replay.scenarios.protocol import AgentSetup
from runback_replay.scenarios.scenario import Scenario

_CHARACTERS_A_TOKEN = 4
_CALLS_A_TURN = {"verify": 2, "reflection": 2}


def estimate_trial(
    settings: RunSettings, scenario: Scenario, setup: AgentSetup, recording: Conversation | None
) -> float | None:
    """US dollars for the agent and the customer, with no caching or reasoning. None when unknown."""
    if recording is None:
        return None
    agent, customer = settings.agent.model, settings.customer.model
    dialogue = [message for message in recording.messages if message.role != "system"]
    preamble = len(setup.prompt) + len(jsontext.dumps(setup.tools))
    usages = _usages(preamble, [(message.role == "assistant", _length(message)) for message in dialogue])
    costs = [cost_of(agent, agent.model or setup.model, usage) for usage in usages]
    if customer is not None:
        preamble = len(instructions(scenario.customer, scenario.customer.manner, ""))
        usages = _usages(preamble, [(message.role == "user", len(message.text)) for message in dialogue])
        usages *= _CALLS_A_TURN.get(settings.customer.strategy, 1)
        costs += [cost_of(customer, customer.model or setup.model, usage) for usage in usages]
    return None if None in costs else sum(filter(None, costs), 0.0)


def _usages(preamble: int, messages: list[tuple[bool, int]]) -> list[Usage]:
    """`messages` says of each whether this side wrote it, and how long it is. A call resends the rest."""
    usages, history = [], preamble
    for own, length in messages:
        if own:
            usages.append(Usage(history // _CHARACTERS_A_TOKEN, length // _CHARACTERS_A_TOKEN))
        history += length
    return usages


def _length(message: Message) -> int:
    results = sum(len(part.content) for part in message.parts if isinstance(part, ToolResult))
    return len(message.text) + results + sum(len(call.name + call.arguments) for call in message.tool_calls)
