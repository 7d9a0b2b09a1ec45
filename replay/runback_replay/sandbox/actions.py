"""A real agent's tool calls: performed in the trial's world, and written into its transcript."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile

from msgspec.structs import replace

from runback_proxy import jsontext
from runback_proxy.jsontext import JsonObject
from runback_proxy.messages import Message, Request, ToolCall, ToolResult, ToolSpec
from runback_replay.basics.world import Answer
from runback_replay.trials.trial import Trial


class Actions:
    """The tool calls of a team's own agent in one trial.

    `tools` has the recorded tools, and over them those that the agent has offered its model.
    """

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self.tools = {tool.name: tool for tool in trial.setup.tools if not tool.provider_run}
        self._has_own_prompt = False
        # Calls that the agent was handed, and that have not reached the world.
        self._handed: list[ToolCall] = []
        self._one_at_a_time = asyncio.Lock()

    def note_request(self, request: Request) -> None:
        """Take from a request what only the agent knows: its prompt, its tools, and its own results."""
        messages = self._trial.messages
        if request.tools and not self._has_own_prompt:
            self._has_own_prompt = True
            if messages and request.messages and messages[0].role == request.messages[0].role == "system":
                messages[0] = Message.of("system", request.messages[0].text)
        self.tools |= {tool.name: tool for tool in request.tools if not tool.provider_run}
        newest = list(takewhile(lambda message: message.role != "assistant", reversed(request.messages)))
        for result in (part for m in reversed(newest) for part in m.parts if isinstance(part, ToolResult)):
            if call := next((call for call in self._handed if call.id == result.call_id), None):
                self._handed.remove(call)
                own = ToolResult(call.id, result.content, call.name)
                self._trial.add(Message("assistant", (call,)), Message("tool", (own,)))

    def hand_over(self, calls: Sequence[ToolCall]) -> None:
        self._handed += calls

    def end_turn(self) -> None:
        """Calls that were never answered, such as structured output, still belong in the transcript."""
        if self._handed:
            self._trial.messages.append(Message("assistant", tuple(self._handed)))
            self._handed.clear()

    async def perform(self, reply: Message, offered: Sequence[ToolSpec]) -> list[ToolResult]:
        """For a reply that the agent does not see."""
        async with self._one_at_a_time:
            self._trial.add(reply)
            return [await self._trial.act(call, offered) for call in reply.tool_calls]

    async def serve(self, name: str, arguments: JsonObject, defaults: Collection[str] = ()) -> Answer:
        """For a call from the agent's own code. `defaults` names the arguments that have their default."""
        same_name = [call for call in self._handed if call.name == name]
        asked = max(same_name, key=lambda call: _agreement(call.parsed() or {}, arguments), default=None)
        if asked:
            self._handed.remove(asked)
        if defaults:
            # Frameworks fill in defaults, and the world knows a call as the model wrote it.
            recorded = self._trial.recording.actions if self._trial.recording else []
            models = [asked] if asked else [action.call for action in recorded if action.call.name == name]
            written = {key for call in models for key in call.parsed() or ()}
            arguments = {key: v for key, v in arguments.items() if key in written or key not in defaults}
        call = ToolCall(f"call_{len(self._trial.messages)}", name, jsontext.dumps(arguments))
        async with self._one_at_a_time:
            call = replace(call, id=asked.id) if asked and asked.id else call
            self._trial.add(Message("assistant", (call,)))
            await self._trial.act(call)
            step = self._trial.steps[-1]
        return Answer(step.content, step.source, step.refused)


def _agreement(written: Mapping[str, object], given: Mapping[str, object]) -> int:
    return sum(key in given and given[key] == value for key, value in written.items())
