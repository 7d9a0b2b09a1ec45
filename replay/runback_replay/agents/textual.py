"""The ReAct and Act agents, which write their actions as text and so need no tool calling from a model."""

import json
import re
from typing import Literal

from msgspec.structs import replace

from runback_proxy import jsontext
from runback_proxy.messages import Message, Part, Reasoning, Request, Text, ToolCall, ToolResult
from runback_replay.models.requests import replayed
from runback_replay.models.settings import ModelSettings
from runback_replay.trials.trial import Trial

_RESPOND = "respond"
_LABEL = re.compile(r"[*_#]*\bAction[*_]*:[*_]*", re.IGNORECASE)
# Before plain words, only a label that starts its line is one.
_LINE_LABEL = re.compile(rf"^\W*{_LABEL.pattern}", re.IGNORECASE | re.MULTILINE)
_THOUGHT = re.compile(r"^\W*thought\W*:[*_]*\s*(.*)", re.IGNORECASE)
_THINK = "Thought:\n<one line on what you know and what to do next; the customer does not see it>\n"
_FORMAT = """\
# Tools
{tools}

# How to answer
Every answer of yours is exactly one action, written like this:

{thought}Action:
{{"name": "<a tool's name>", "arguments": <a JSON object>}}

The tool's result comes back after "Observation:". To speak to the customer, write this action:
{{"name": "respond", "arguments": {{"content": "<your message>"}}}}

The action must be valid JSON. Never make up an argument."""


class TextualAgent:
    """The model sees its own text. The transcript gets plain tool calls and replies, as from any agent."""

    def __init__(self, trial: Trial, model: ModelSettings, strategy: Literal["react", "act"]) -> None:
        self._trial = trial
        self._model = model
        setup = trial.setup
        self._tools = tuple(tool for tool in setup.tools if not tool.provider_run)
        listed = "\n".join(
            jsontext.dumps({"name": tool.name, "description": tool.description, "arguments": tool.parameters})
            for tool in self._tools
        )
        rules = _FORMAT.format(tools=listed, thought=_THINK * (strategy == "react"))
        self._history = [Message.of("system", f"{setup.prompt}\n\n{rules}".strip())]
        for said in (message for message in setup.opening if message.text):
            action = jsontext.dumps({"name": _RESPOND, "arguments": {"content": said.text}})
            self._history.append(
                Message.of(said.role, f"Action:\n{action}" if said.role == "assistant" else said.text)
            )
        after = setup.pattern.after
        self._given = [
            part.content for message in after for part in message.parts if isinstance(part, ToolResult)
        ]
        self._request = Request(setup.api, setup.model, (), (), replayed(setup.parameters))

    async def respond(self, said: str, /) -> str | None:
        trial = self._trial
        self._history.append(Message.of("user", said or "Begin."))
        while self._given:
            self._history.append(Message.of("user", f"Observation: {self._given.pop(0)}"))
        while True:
            request = replace(self._request, messages=tuple(self._history))
            written = (await trial.ask("agent", self._model, request)).choices[0].text
            self._history.append(Message.of("assistant", written or "(nothing)"))
            message = read_action(written, f"call_{len(trial.messages)}")
            trial.add(message)
            if not message.tool_calls:
                return message.text
            [call] = message.tool_calls
            result = await trial.act(call, self._tools)
            if call.name in trial.setup.closing and not result.is_error:
                return None
            self._history.append(Message.of("user", f"Observation: {result.content}"))


def read_action(written: str, call_id: str) -> Message:
    """The reply that the text stands for. Text that holds no action is said to the customer as it is."""
    for label in (*_LABEL.finditer(written), None):
        start = label.end() if label else 0
        if part := _action(written[start:], call_id):
            return _with_thought(written[: label.start()] if label else "", part)
    *before, rest = _LINE_LABEL.split(written)
    if not before and (thought := _THOUGHT.match(written)):
        before, rest = [thought.group()], written[thought.end() :]
    return _with_thought("".join(before), Text(rest.strip()))


def _action(text: str, call_id: str) -> Part | None:
    """Only the first action counts: a model may go on to imagine its result."""
    text = re.sub(r"^\s*(```\w*\s*)?", "", text)
    try:
        action, _ = json.JSONDecoder(strict=False).raw_decode(text)
    except (ValueError, RecursionError):
        # The agent is told of a broken call, which the customer should not have to read.
        named = re.match(r'\{\s*"name"\s*:\s*"([^"]+)"', text)
        return ToolCall(call_id, named[1], text) if named else None
    if not isinstance(action, dict) or not isinstance(name := action.get("name"), str):
        return None
    arguments = action.get("arguments", {})
    if name == _RESPOND and isinstance(arguments, dict) and isinstance(arguments.get("content"), str):
        return Text(arguments["content"])
    return ToolCall(call_id, name, arguments if isinstance(arguments, str) else jsontext.dumps(arguments))


def _with_thought(thought: str, part: Part) -> Message:
    thought = _THOUGHT.sub(r"\1", thought).strip()
    return Message("assistant", (Reasoning(thought, "chat"), part) if thought else (part,))
