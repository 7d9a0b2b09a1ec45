"""The benchmark's own customer: its instructions, its stop rule, and in telecom its tools."""

import time
from datetime import UTC, datetime
from typing import cast

from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.messages import Message, Request, ToolCall, ToolResult
from runback_replay.basics.verdict import Grade
from runback_replay.customers.voice import Voice
from runback_replay.models.requests import result_message
from runback_replay.models.settings import ModelSettings
from runback_replay.specs.bench_settings import BenchSource
from runback_replay.specs.run_settings import CustomerSettings, RealAgentSettings, Strategy
from runback_replay.tau.benchmark import TaskWorld
from runback_replay.tau.protocol import STOP_TOKENS
from runback_replay.tau.tasks import Action
from runback_replay.trials.protocols import CustomerFactory, CustomerFault, Turn
from runback_replay.trials.record import TimedStep
from runback_replay.trials.trial import Trial


def bench_customers(settings: CustomerSettings, source: BenchSource) -> CustomerFactory:
    if source.solo:
        return NoCustomer
    model = settings.model
    if (
        settings.strategy not in ("llm", "react", "verify", "reflection")
        or settings.personas
        or model is None
    ):
        raise RunbackError(
            "τ-bench's customer is played by a model, from the benchmark's own instructions and with no "
            "persona. Choose from llm, react, verify and reflection."
        )
    model.key()
    return lambda trial: BenchCustomer(trial, settings.strategy, model)


class BenchCustomer:
    """The benchmark's own simulated customer."""

    def __init__(self, trial: Trial, strategy: Strategy, model: ModelSettings) -> None:
        self._trial = trial
        self._world = world = cast(TaskWorld, trial.world)
        self._tools = world.entry.installed.customer_tools
        if self._tools and strategy != "llm":
            raise RunbackError(f"Telecom's customer has tools, which the `{strategy}` customer cannot use.")
        self._model = replace(model, parameters=world.rules.customer_parameters | model.parameters)
        self._voice = Voice(trial, self._model, strategy)
        self._dialogue = [Message.of("system", world.entry.customer_prompt)]

    async def speak(self, heard: str | None, /) -> Turn:
        world = self._world
        if world.ending is not None:
            return Turn(leaving=True, wants_reply=False)
        if not world.rules.original:
            world.keep_limits()
        heard = world.entry.installed.greeting if heard is None else heard
        if self._tools:
            words = await self._act_and_answer(heard)
        else:
            words = await self._voice.answer(world.entry.customer_prompt, heard)
        if not words.strip():
            raise CustomerFault("said nothing", "")
        # The benchmark stops here, whatever else the message says.
        leaving = any(token in words for token in STOP_TOKENS)
        said = Message.of("user", words)
        self._trial.messages.append(said)
        world.keep_limits("user_stop" if leaving else None)
        return Turn((self._trial.messages.pop(),), leaving, wants_reply=not leaving)

    def doubt(self, failure: Grade, /) -> str | None:
        return None

    async def _act_and_answer(self, heard: str) -> str:
        self._dialogue.append(Message.of("user", heard.strip() or "(The agent sent an empty message.)"))
        while True:
            request = Request("chat", None, tuple(self._dialogue), self._tools)
            reply = (await self._trial.ask("customer", self._model, request)).choices[0]
            self._dialogue.append(reply)
            if not reply.tool_calls:
                return reply.text
            self._dialogue += [result_message(call, self._act(call)) for call in reply.tool_calls]
            self._world.customer_rounds += 1
            self._world.keep_limits()

    def _act(self, call: ToolCall) -> ToolResult:
        """The agent must not see this, so it is a step of the trial but none of its messages."""
        arguments = call.parsed()
        if arguments is None:
            raise CustomerFault("wrote a malformed tool call", call.name)
        started, clock = datetime.now(UTC), time.perf_counter()
        answer = self._world.act(Action(call.name, dict(arguments), "user"))
        self._trial.steps.append(
            TimedStep(
                call.name,
                dict(arguments),
                answer.content,
                answer.source,
                answer.refused,
                position=len(self._trial.messages),
                started=started,
                duration=time.perf_counter() - clock,
                by_customer=True,
            )
        )
        return ToolResult(call.id, answer.content, call.name)


class NoCustomer:
    """Solo mode: the agent gets one turn, in which to work through its ticket."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial

    async def speak(self, heard: str | None, /) -> Turn:
        agent, ticket = self._trial.settings.agent, cast(TaskWorld, self._trial.world).entry.task.ticket
        # The ticket is in the prompt, which a team's own agent may not read. And not every API takes a
        # request that has no message.
        if ticket and (isinstance(agent, RealAgentSettings) or agent.model.api != "chat"):
            return Turn((Message.of("user", ticket),), leaving=True)
        return Turn(leaving=True)

    def doubt(self, failure: Grade, /) -> str | None:
        return None
