"""The conversations of a results file, with all that it takes to carry them out again.

An import keeps what the agent saw. This also keeps the customer's own tool calls, and how each trial ended.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from runback_proxy.errors import RunbackError
from runback_proxy.jsontext import Json, JsonObject
from runback_proxy.messages import Message, Verbatim
from runback_replay.agents.textual import read_action
from runback_replay.formats import tau2, tau_original
from runback_replay.formats.records import Record, reading
from runback_replay.formats.tau_original import HAND_OFF
from runback_replay.tau.protocol import STOP
from runback_replay.tau.tasks import Action, Side


@dataclass(frozen=True, slots=True)
class TauRecording:
    """One conversation of a results file.

    `actions` come with their recorded answers, if comparable. `ending` is None after an outage.
    """

    record: Record
    messages: tuple[Message, ...]
    actions: tuple[tuple[Action, str | None], ...]
    ending: str | None
    solo: bool = False


class _Call(Struct):
    name: str
    arguments: Verbatim = {}


class _Message(Struct):
    role: str
    content: str | None = None
    tool_calls: list[_Call] | None = None
    tool_messages: "list[_Message] | None" = None


class _Simulation(Struct):
    messages: list[_Message] | None = None
    termination_reason: str = "user_stop"
    ticks: list[Verbatim] | None = None


class _Agent(Struct):
    implementation: str = ""


class _Info(Struct):
    agent_info: _Agent = msgspec.field(default_factory=_Agent)


class _Results(Struct):
    simulations: list[_Simulation]
    info: _Info = msgspec.field(default_factory=_Info)


def recordings_in(path: Path, documents: list[tuple[str, Json]]) -> list[TauRecording]:
    recordings: list[TauRecording] = []
    for place, document in documents:
        if isinstance(document, dict) and tau2.recognises(document):
            with reading(str(path)):
                recordings += _from_tau2(path, document)
        elif isinstance(document, dict) and tau_original.recognises(document):
            with reading(place):
                recordings.append(_from_original(tau_original.read(place, document)))
        else:
            raise RunbackError(f"{place}: not τ-bench results: expected `traj` or `simulations`")
    if not recordings:
        raise RunbackError(f"{path}: the file holds no conversations")
    return recordings


def _from_tau2(path: Path, document: JsonObject) -> Iterator[TauRecording]:
    results = msgspec.convert(document, _Results, strict=False)
    solo = "solo" in results.info.agent_info.implementation
    for record, simulation in zip(tau2.read(str(path), document), results.simulations, strict=True):
        if simulation.ticks:
            raise ValueError("these are voice conversations, which cannot be regraded")
        messages = [inner for outer in simulation.messages or () for inner in outer.tool_messages or [outer]]
        answers = (message.content or "" for message in messages if message.role == "tool")
        sides: dict[str, Side] = {"user": "user", "assistant": "assistant"}
        actions = tuple(
            (Action(call.name, call.arguments, sides[message.role]), next(answers, None))
            for message in messages
            for call in message.tool_calls or ()
            if message.role in sides
        )
        ending = simulation.termination_reason.strip().lower()
        # A conversation that was finished and never graded can be graded now.
        outage = record.errored and ending not in ("user_stop", "agent_stop")
        yield TauRecording(record, record.conversation.messages, actions, None if outage else ending, solo)


def _from_original(record: Record) -> TauRecording:
    messages = record.conversation.messages
    if _is_textual(messages):
        messages = tuple(
            read_action(message.text, "") if message.role == "assistant" else message for message in messages
        )
    # The original carries out the first call of each reply, and no other.
    calls = [message.tool_calls[0] for message in messages if message.tool_calls]
    actions = tuple((Action(call.name, dict(call.parsed() or {})), None) for call in calls)
    ending: str | None = "max_steps"
    if record.errored:
        ending = None
    elif calls and calls[-1].name == HAND_OFF:
        ending = "agent_stop"
    elif messages and messages[-1].role == "user" and STOP in messages[-1].text:
        ending = "user_stop"
    return TauRecording(record, messages, actions, ending)


def _is_textual(messages: tuple[Message, ...]) -> bool:
    """Its ReAct and Act agents list their tools in the prompt, and write their actions as text."""
    return (
        bool(messages) and "#Available tools" in messages[0].text and not any(m.tool_calls for m in messages)
    )
