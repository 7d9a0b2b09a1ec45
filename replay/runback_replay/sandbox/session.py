"""One trial's place at the gateway."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Container, Coroutine
from typing import Any, TypeVar

from runback_proxy.jsontext import JsonObject
from runback_proxy.messages import Message, Reply, Usage
from runback_proxy.wire.codec import APIS
from runback_replay.basics.world import Answer
from runback_replay.models.client import ModelError
from runback_replay.models.endpoint import worth_retrying
from runback_replay.sandbox.actions import Actions
from runback_replay.sandbox.addresses import Address
from runback_replay.sandbox.model_calls import Incoming, ModelCalls, Outgoing, encoded
from runback_replay.sandbox.tool_rules import refuse_unsafe_tools, require_live_control_tools
from runback_replay.specs.run_settings import RealAgentSettings
from runback_replay.trials.trial import AgentFault, StepLimit, Trial

T = TypeVar("T")

_MAX_REQUESTS_A_TURN = 500


class RefusedCall(Exception):
    """The agent's request gets an error, which its SDK should not retry."""

    def __init__(self, message: str, status: int = 403) -> None:
        super().__init__(message)
        self.status = status


class SandboxSession:
    """In a `rehearsal` the gateway answers by itself: no model is called and the trial is left untouched.

    `declared` has the tools that the agent has shown to use the served world.
    """

    def __init__(
        self,
        trial: Trial,
        agent: RealAgentSettings,
        address: Address,
        tools_seen: asyncio.Event,
        *,
        decorated: Container[str] = (),
        rehearsal: bool = False,
    ) -> None:
        self.trial = trial
        self.agent = agent
        self.address = address
        self.rehearsal = rehearsal
        self.actions = Actions(trial)
        self.declared: set[str] = set()
        self.called = asyncio.Event()
        self.broke_down = False
        self._tools_seen = tools_seen
        self._model_calls = ModelCalls(trial, agent, self.actions, (self.declared, decorated))
        self._failure: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self._rejection: ModelError | None = None
        self._under_way: set[asyncio.Task[Any]] = set()
        self._answers: dict[bytes, asyncio.Task[Outgoing]] = {}
        self._turn = 0
        self._requests = 0

    def fail(self, error: Exception) -> None:
        """End the trial with `error`, whatever the agent's own code makes of it."""
        if not self._failure.done():
            self._failure.set_result(error)

    def raise_failure(self) -> None:
        if self._failure.done():
            raise self._failure.result()

    async def model_call(self, incoming: Incoming, *, retry: bool) -> Outgoing:
        """An SDK's `retry`, after its time-out, gets the answer that the first attempt is waiting for."""
        self.called.set()
        if incoming.request.tools:
            self._tools_seen.set()
        if not retry or incoming.body not in self._answers:
            self._answers[incoming.body] = self._start(lambda: self._answer(incoming))
        return await asyncio.shield(self._answers[incoming.body])

    async def tool_call(self, name: str, arguments: JsonObject, defaults: Collection[str] = ()) -> Answer:
        self._tools_seen.set()
        if self.rehearsal:
            return Answer("Error: this is a connection check, and there is no world yet", "unknown", True)
        return await self.run(lambda: self.actions.serve(name, arguments, defaults))

    async def run(self, work: Callable[[], Coroutine[None, None, T]]) -> T:
        """Work that was begun is finished and counted, even if the agent hangs up."""
        return await asyncio.shield(self._start(work))

    async def take_turn(self, reply: Awaitable[str | None]) -> str | None:
        """Wait for the agent's reply. Raises what went wrong at the gateway in the meantime."""
        self._turn += 1
        self._requests, self._rejection = 0, None
        self._answers.clear()
        turn = asyncio.ensure_future(reply)
        try:
            await self._wait_for(turn)
            await self.settle()
            return turn.result()
        except AgentFault as fault:
            self.broke_down = True
            raise self._rejection or fault from None
        finally:
            if not turn.cancel() and not turn.cancelled():
                turn.exception()
            self.actions.end_turn()

    async def settle(self) -> None:
        while self._under_way and not self._failure.done():
            await asyncio.wait([*self._under_way, self._failure], return_when=asyncio.FIRST_COMPLETED)
        self.raise_failure()

    async def close(self) -> None:
        self.fail(RefusedCall("its trial has ended"))
        for task in self._under_way:
            task.cancel()
        await asyncio.gather(*self._under_way, return_exceptions=True)

    async def _wait_for(self, turn: asyncio.Future[str | None]) -> None:
        patience = self.trial.settings.limits.timeout
        awaited: list[asyncio.Future[Any]] = [turn, self._failure]
        while True:
            seen = (self._requests, len(self.trial.calls))
            done, _ = await asyncio.wait(awaited, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            if done:
                return
            if not self._under_way and seen == (self._requests, len(self.trial.calls)):
                raise TimeoutError(f"the agent neither replied nor called the gateway for {patience:g} s")

    def _start(self, work: Callable[[], Coroutine[None, None, T]]) -> asyncio.Task[T]:
        self._requests += 1
        if self._requests > _MAX_REQUESTS_A_TURN:
            self.fail(StepLimit(f"the agent was still going after {_MAX_REQUESTS_A_TURN} calls in one turn"))
        if self._failure.done():
            raise RefusedCall(f"Runback refused this call: {self._failure.result()}")
        task = asyncio.create_task(self._guarded(work))
        self._under_way.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._under_way.discard(task)
        if not task.cancelled():
            task.exception()

    async def _guarded(self, work: Callable[[], Coroutine[None, None, T]]) -> T:
        try:
            return await work()
        except RefusedCall:
            raise
        except Exception as error:
            status = error.response.status if isinstance(error, ModelError) else None
            if isinstance(error, ModelError) and status and not worth_retrying(status):
                # About this one request, such as its length. The agent may know what to do.
                self._rejection = error
                raise RefusedCall(error.response.reply.error or str(error), max(status, 400)) from None
            self.fail(error)
            raise RefusedCall(f"Runback stopped this trial: {error or type(error).__name__}") from None

    async def _answer(self, incoming: Incoming) -> Outgoing:
        request = incoming.request
        refuse_unsafe_tools(request, self.agent.live)
        require_live_control_tools(request, self.agent.live)
        if not self.rehearsal:
            outgoing = await self._model_calls.answer(incoming, self._turn)
            self._rejection = None
            return outgoing
        if not APIS[request.api].converses:
            raise RefusedCall("This is Runback's connection check, in which no model is called.")
        return encoded(
            request, Reply((Message.of("assistant", "OK"),), model=request.model, usage=Usage(0, 0))
        )
