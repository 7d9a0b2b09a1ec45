"""What a team's own agent imports: `AgentTurn`, `@runback.tool`, and which trial its code belongs to.

An agent imports this in production too, so it needs the standard library alone.
"""

import functools
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, TypeVar, cast, overload

from runback_replay.sandbox.addresses import NO_TRIAL, PREFIX, WORLD_VARIABLE, Address

_bound: ContextVar[Address | None] = ContextVar("runback_trial", default=None)
# One entry for each turn under way in this process. Appending and removing are atomic.
turns_under_way: list[Address] = []
F = TypeVar("F", bound=Callable[..., Any])

decorated: set[str] = set()


@contextmanager
def bound_to(address: Address) -> Iterator[None]:
    turns_under_way.append(address)
    token = _bound.set(address)
    try:
        yield
    finally:
        _bound.reset(token)
        turns_under_way.remove(address)


def bound_address() -> Address | None:
    return _bound.get()


def current_address() -> Address | None:
    """The trial of this task or thread, or else of this process."""
    world_url = os.environ.get(WORLD_VARIABLE)
    return _bound.get() or (Address.of_world(world_url) if world_url else None)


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


@dataclass(frozen=True, kw_only=True)
class AgentTurn:
    """One turn of one trial. The agent answers with the words that the customer hears.

    `messages` is the dialogue so far in OpenAI chat form, and ends with `text`. `now`, `context` and `prompt`
    are the recording's. `memory` lasts as long as the conversation, and is the agent's own to fill.
    """

    conversation: str
    text: str
    messages: list[Any]
    now: datetime
    context: Mapping[str, str]
    prompt: str
    model: str
    base_url: str
    anthropic_base_url: str
    api_key: str
    world_url: str
    mcp_url: str
    memory: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _SENT} | {"now": self.now.isoformat()}

    @classmethod
    def from_json(cls, body: Mapping[str, Any]) -> "AgentTurn":
        """The turn that a command read or an endpoint was sent."""
        given = {name: body[name] for name in _SENT if name != "now"}
        return cls(**given, now=datetime.fromisoformat(body["now"]))

    @contextmanager
    def active(self) -> Iterator[None]:
        """Send decorated tools to this turn's world. Only an HTTP endpoint has to ask for that."""
        address = Address.of_world(self.world_url)
        declare_tools(address)
        with bound_to(address):
            yield


_SENT = [each.name for each in fields(AgentTurn) if each.name != "memory"]
