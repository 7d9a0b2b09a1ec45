"""`@runback.tool`. A production agent imports this, so all that only a replay needs is imported late."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

from runback_replay.agents.binding import current_address, turns_under_way
from runback_replay.gateway.addresses import NO_TRIAL, PREFIX, Address

F = TypeVar("F", bound=Callable[..., Any])

decorated: set[str] = set()


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, name: str) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, *, name: str | None = None) -> F | Callable[[F], F]:
    """During a replay, the trial's world answers in the function's place. At any other time it just runs.

    `name` is what the model calls the tool, if that is not the function's name.
    """
    if function is None:
        return lambda function: _decorate(function, name)
    return _decorate(function, name)


def _decorate(function: F, name: str | None) -> F:
    streams = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
    if streams or not inspect.isroutine(function) or not callable(function):
        raise TypeError(
            "@runback.tool takes a function that returns its result. Put it below other decorators."
        )
    name = name or function.__name__
    if name not in decorated:
        decorated.add(name)
        if (address := current_address()) and PREFIX in address.root and address.token != NO_TRIAL:
            declare_tools(address)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if (address := _replaying(name)) is None:
            return function(*args, **kwargs)
        from runback_replay.agents.world_client import call_in_world

        return call_in_world(address, name, function, args, kwargs)

    @functools.wraps(function)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        if _replaying(name) is None:
            return await function(*args, **kwargs)
        import asyncio

        return await asyncio.to_thread(call, *args, **kwargs)

    return cast(F, call_async if inspect.iscoroutinefunction(function) else call)


def _replaying(name: str) -> Address | None:
    address = current_address()
    if (address is None and turns_under_way) or (address and PREFIX not in address.root):
        raise RuntimeError(
            f"{name} was called during a replay, but outside any trial, so it did not run. "
            "Call it inside `with turn.active():`, and start threads with contextvars.copy_context().run."
        )
    return address


def declare_tools(address: Address) -> None:
    """Tell the gateway which tools are safe to hand to this agent."""
    if decorated:
        from runback_replay.agents.world_client import exchange

        exchange("PUT", f"{address.world_url}/tools", sorted(decorated))
