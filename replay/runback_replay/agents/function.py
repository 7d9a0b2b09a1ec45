"""A real agent that is a Python callable.

None of its code runs on the run's own event loop: a blocking call there would wait for the gateway, which
would wait for it. Plain functions get a thread for each conversation, and coroutines share a second loop.
"""

import asyncio
import concurrent.futures
import contextvars
import inspect
import queue
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from typing import Any, TypeAlias

from runback_proxy.errors import RunbackError
from runback_replay.agents.guest import AgentTurn, bound_to
from runback_replay.agents.interception import intercept_model_calls
from runback_replay.basics.usercode import describe_error, load_object
from runback_replay.basics.variables import overridden
from runback_replay.sandbox.addresses import Address
from runback_replay.trials.trial import AgentFault

_Job: TypeAlias = tuple[Callable[[], object], "concurrent.futures.Future[object]"]


async def load_agent(ref: str) -> Callable[..., Any]:
    intercept_model_calls()
    agent = await asyncio.to_thread(load_object, ref)
    instances_answer = not inspect.isclass(agent) or any("__call__" in vars(base) for base in agent.__mro__)
    if not callable(agent) or not instances_answer:
        raise RunbackError(
            f"{ref} cannot be called. Name a function that takes the turn and returns the reply, "
            "or a class whose instances do."
        )
    return agent


@asynccontextmanager
async def open_function(
    agent: Callable[..., Any], address: Address, variables: Mapping[str, str]
) -> AsyncIterator[Callable[[AgentTurn], Awaitable[object]]]:
    """One conversation. A class gives it an instance of its own."""
    jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
    instance: Callable[[], Any] = cache(agent) if inspect.isclass(agent) else lambda: agent

    @contextmanager
    def as_the_agent() -> Iterator[None]:
        # A thread cannot be stopped, so one that outlives its run keeps the safeguards up by itself.
        with overridden(variables), bound_to(address):
            try:
                yield
            except (Exception, SystemExit) as error:
                raise AgentFault(f"the agent raised {describe_error(error)}") from error

    def begin(turn: AgentTurn) -> object:
        with as_the_agent():
            return instance()(turn)

    async def finish(pending: Awaitable[object]) -> object:
        with as_the_agent():
            return await pending

    async def reply(turn: AgentTurn) -> object:
        begun: concurrent.futures.Future[object] = concurrent.futures.Future()
        jobs.put((lambda: begin(turn), begun))
        result = await asyncio.wrap_future(begun)
        if not inspect.isawaitable(result):
            return result
        running = contextvars.Context().run(asyncio.run_coroutine_threadsafe, finish(result), _agents_loop())
        return await asyncio.wrap_future(running)

    threading.Thread(target=_work, args=(jobs,), name="runback-agent", daemon=True).start()
    try:
        yield reply
    finally:
        jobs.put(None)


def _work(jobs: "queue.SimpleQueue[_Job | None]") -> None:
    for work, outcome in iter(jobs.get, None):
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)


@cache
def _agents_loop() -> asyncio.AbstractEventLoop:
    """One for the life of the process, since a client that was built at import is tied to its first loop."""
    loop = asyncio.new_event_loop()
    # Frameworks run blocking tools and nodes here, and the default has only a few threads.
    loop.set_default_executor(concurrent.futures.ThreadPoolExecutor(1024, "runback-agent"))
    threading.Thread(target=loop.run_forever, name="runback-agents", daemon=True).start()
    return loop
