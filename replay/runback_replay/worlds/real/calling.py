"""Calling the team's functions: blocking ones off the event loop, and a refusal told from a fault."""

import asyncio
import contextvars
import inspect
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.jsontext import JsonObject
from runback_replay.basics.usercode import describe_error
from runback_replay.basics.world import Answer, WorldError
from runback_replay.worlds.learned import results, templates
from runback_replay.worlds.learned.expressions import Scope
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.real.session import TrialInfo, live_answer

Function = Callable[..., Any]


class Refused(Exception):
    """Raise this in a world's function to say no. The agent gets the message as the backend words errors."""


class Caller:
    """Runs one trial's functions, the blocking ones all in one thread, as a SQLite connection needs."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._jobs: queue.SimpleQueue[tuple[Future[Any], Function] | None] | None = None
        self._turn = asyncio.Lock()

    async def run(self, name: str, function: Function, *, expected: tuple[type[Exception], ...] = ()) -> Any:
        """Raises `WorldError` for any exception but the `expected`."""
        deadline = asyncio.timeout(None)
        try:
            async with self._turn, deadline:
                deadline.reschedule(asyncio.get_running_loop().time() + self._timeout)
                result = function() if inspect.iscoroutinefunction(function) else await self._submit(function)
                return await result if inspect.isawaitable(result) else result
        except (Exception, SystemExit) as error:
            if deadline.expired():
                raise WorldError(f"{name} took longer than {self._timeout:g} s") from None
            if isinstance(error, expected):
                raise
            raise WorldError(f"{name} raised {describe_error(error)}") from error

    def close(self) -> None:
        if self._jobs is not None:
            self._jobs.put(None)
            self._jobs = None

    def _submit(self, function: Function) -> asyncio.Future[Any]:
        if self._jobs is None:
            self._jobs = queue.SimpleQueue()
            # A daemon, unlike an executor's thread, lets the program end when a function never returns.
            threading.Thread(target=_work, args=(self._jobs.get,), daemon=True).start()
        done: Future[Any] = Future()
        self._jobs.put((done, partial(contextvars.copy_context().run, function)))
        return asyncio.wrap_future(done)


def _work(next_job: Callable[[], tuple[Future[Any], Function] | None]) -> None:
    for done, function in iter(next_job, None):
        if done.set_running_or_notify_cancel():
            try:
                done.set_result(function())
            except StopIteration as error:
                # A future cannot carry this one.
                done.set_exception(RuntimeError("StopIteration").with_traceback(error.__traceback__))
            except BaseException as error:
                done.set_exception(error)


class ToolFunction:
    """One of the team's functions, called as a tool.

    `function(state, **arguments)`. With a keyword-only parameter `trial`, it also gets the `TrialInfo`.
    """

    def __init__(self, name: str, function: object, rules: Rules, refusals: object = None) -> None:
        if not callable(function):
            raise RunbackError(f"{name} must be a function, and is a {type(function).__name__}.")
        self._name, self._function, self._rules = name, function, rules
        try:
            self._signature = inspect.signature(function)
            self._signature.bind_partial(None)
        except (TypeError, ValueError):
            raise RunbackError(
                f"The function for {name} must take the state as its first argument."
            ) from None
        wanted = self._signature.parameters.get("trial")
        self._wants_trial = wanted is not None and wanted.kind is wanted.KEYWORD_ONLY
        if refusals is None:
            refusals = getattr(inspect.getmodule(function), "REFUSALS", ())
        self._refusals: tuple[type[Exception], ...] = (Refused, *_exception_types(refusals))

    async def call(self, caller: Caller, state: object, arguments: JsonObject, trial: TrialInfo) -> Answer:
        # The function may keep its arguments in the state, and the transcript keeps them too.
        own: Any = jsontext.loads(jsontext.dumps(arguments))
        if self._wants_trial:
            own["trial"] = trial
        try:
            self._signature.bind(state, **own)
        except TypeError as error:
            return self._refusal(str(error))
        try:
            call = partial(self._function, state, **own)
            result = await caller.run(self._name, call, expected=self._refusals)
        except self._refusals as refusal:
            return self._refusal(refusal.args[0] if len(refusal.args) == 1 else str(refusal))
        return live_answer(self._content(result), arguments)

    def _refusal(self, message: object) -> Answer:
        if not isinstance(message, dict):
            message = templates.shown(templates.fill(self._rules.error, Scope({"message": str(message)})))
        return Answer(self._content(message), "live", refused=True)

    def _content(self, result: Any) -> str:
        if isinstance(result, str):
            return result
        try:
            value = result.model_dump(mode="json") if hasattr(result, "model_dump") else result
            return results.write(jsontext.loads(jsontext.dumps(value)), self._rules.style)
        except (TypeError, ValueError, RecursionError) as error:
            raise WorldError(f"{self._name} returned what is neither text nor JSON: {error}") from None


def _exception_types(given: Any) -> tuple[type[Exception], ...]:
    kinds = tuple(given) if isinstance(given, (list, tuple, set)) else (given,)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
        raise RunbackError("REFUSALS must list exception classes, as in REFUSALS = (ValueError,).")
    return kinds
