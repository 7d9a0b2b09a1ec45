"""The recorded agent, rebuilt as a plain loop over its prompt, tools and parameters."""

from collections import Counter

from msgspec.structs import replace

from runback_proxy.messages import Message, Request, ToolCall
from runback_proxy.traffic import Conversation
from runback_replay.models.client import ModelError
from runback_replay.models.parameters import replay_parameters
from runback_replay.models.settings import ModelSettings
from runback_replay.runs.trial import AgentFault, Trial
from runback_replay.worlds.learned.names import kind_from_name

# How servers that parse a model's tool calls themselves say that they could not.
_UNPARSED_CALL = (b"tool_use_failed", b"error parsing tool call")


class RebuiltAgent:
    def __init__(self, trial: Trial, model: ModelSettings) -> None:
        self._trial = trial
        self._model = model
        setup = trial.setup
        parameters = replay_parameters(setup.parameters, setup.api, model.api)
        # A tool that is no plain function exists only in the API that it was recorded in.
        tools = tuple(tool for tool in setup.tools if setup.api == model.api or not tool.provider_run)
        if not tools:
            parameters.pop("tool_choice", None)
            parameters.pop("parallel_tool_calls", None)
        self._request = Request(model.api, setup.model, (), tools, parameters)
        self._closing_tools = _closing_tools(trial.recording)
        self._used: Counter[str] = Counter()

    async def respond(self, said: str, /) -> str | None:
        while True:
            message = await self._next_message()
            self._trial.add(message)
            if not message.tool_calls:
                return message.text
            for call in message.tool_calls:
                result = await self._trial.act(call, self._request.tools)
                self._used[call.name] += not result.is_error
            closed = any(self._used[name] for name in self._trial.setup.closing)
            if closed or (self._closing_tools and self._closing_tools <= self._used):
                return None

    async def _next_message(self) -> Message:
        trial = self._trial
        try:
            reply = await trial.ask(
                "agent", self._model, replace(self._request, messages=tuple(trial.messages))
            )
        except ModelError as error:
            # Some servers refuse a history that holds the broken call which their model wrote.
            refused_history = error.response.status in (400, 422) and self._last_reply_was_broken()
            if refused_history or any(sign in error.response.body for sign in _UNPARSED_CALL):
                raise AgentFault(
                    f"the agent wrote a malformed tool call: {error.response.reply.error}"
                ) from None
            raise
        message = reply.choices[0]
        # A result is matched to its call by id, and some servers give none.
        parts = tuple(
            replace(part, id=f"call_{len(trial.messages)}_{index}")
            if isinstance(part, ToolCall) and not part.id
            else part
            for index, part in enumerate(message.parts)
        )
        return replace(message, parts=parts)

    def _last_reply_was_broken(self) -> bool:
        replies = [message for message in self._trial.messages if message.role == "assistant"]
        return bool(replies) and any(call.parsed() is None for call in replies[-1].tool_calls)


def _closing_tools(recording: Conversation | None) -> Counter[str]:
    """The tools after which the recorded agent never called its model again, such as a hand-off.

    The rebuilt agent stops at the same point: once it has used each of them as often as the recording did.
    A recording that merely broke off, after a read or a write, stops it only once it has done all the rest.
    """
    if recording is None:
        return Counter()
    last = next((m for m in reversed(recording.messages) if m.role in ("assistant", "user")), None)
    closing = {call.name for call in last.tool_calls} if last else set()
    used = Counter(action.call.name for action in recording.actions)
    if any(kind_from_name(name) not in ("handoff", None) for name in closing):
        return used
    return Counter({name: used[name] for name in closing})
