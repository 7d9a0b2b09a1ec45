"""A world of Python functions over a state."""

import copy
import inspect
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

from runback_proxy.errors import RunbackError
from runback_proxy.jsontext import JsonObject
from runback_replay.basics.usercode import load_object
from runback_replay.basics.world import Answer, NoSuchTool, WorldError
from runback_replay.worlds.learned.rules import Rules
from runback_replay.worlds.real.calling import Caller, ToolFunction
from runback_replay.worlds.real.session import BackendSession, TrialInfo, as_state

_HOOKS = ("reset", "snapshot", "close")


class FunctionBackend:
    """A world made of the team's Python functions.

    `ref` names a module, or a dict of functions by name. `tools` are the names that the suite knows.
    """

    def __init__(self, ref: str, rules: Rules, tools: Collection[str], timeout: float) -> None:
        source = load_object(ref)
        functions = _functions(ref, source)
        self.hooks: dict[str, Any] = {name: functions.pop(name) for name in _HOOKS if name in functions}
        refusals = getattr(source, "REFUSALS", None)
        self.tools = {
            name: ToolFunction(name, function, rules, refusals)
            for name, function in functions.items()
            if name in tools
        }
        if tools and not self.tools:
            raise RunbackError(f"{ref} has no function named as a tool: {', '.join(sorted(tools))}.")
        # A candidate may have tools that were never recorded. A function that takes no state is not one.
        for name in functions.keys() - self.tools.keys():
            with suppress(RunbackError):
                self.tools[name] = ToolFunction(name, functions[name], rules, refusals)
        self._timeout = timeout
        self._last_state: object = None

    @asynccontextmanager
    async def connect(self, trial: TrialInfo) -> AsyncIterator[BackendSession]:
        caller = Caller(self._timeout)
        try:
            state: object = trial.state
            if "reset" in self.hooks:
                state = await caller.run("reset", partial(self.hooks["reset"], trial))
            if isinstance(state, dict):
                state = await caller.run("reset", partial(_own_copy, state))
            elif "snapshot" not in self.hooks:
                raise WorldError("reset must return the state as a dict, unless there is a snapshot function")
            # Nothing, or the same object as before, means that the state is kept where all trials see it.
            isolated = state is not None and state is not self._last_state
            self._last_state = state
            try:
                yield _FunctionSession(self, caller, trial, state, isolated)
            finally:
                if "close" in self.hooks:
                    await caller.run("close", partial(self.hooks["close"], state))
        finally:
            caller.close()


@dataclass(frozen=True, slots=True)
class _FunctionSession:
    """One trial's state in a world of Python functions."""

    backend: FunctionBackend
    caller: Caller
    trial: TrialInfo
    state: object
    isolated: bool

    async def call(self, tool: str, arguments: JsonObject, /) -> Answer:
        if tool not in self.backend.tools:
            raise NoSuchTool(tool)
        return await self.backend.tools[tool].call(self.caller, self.state, arguments, self.trial)

    async def snapshot(self) -> JsonObject:
        hook = self.backend.hooks.get("snapshot")
        return as_state(await self.caller.run("snapshot", partial(hook, self.state)) if hook else self.state)


def _functions(ref: str, source: object) -> dict[str, object]:
    if isinstance(source, Mapping):
        return dict(source)
    if not isinstance(source, ModuleType):
        raise RunbackError(f"{ref} is a {type(source).__name__}. A world is a module or a dict of functions.")
    # A suite chooses which names are called, so what the module merely imports must be out of its reach.
    own = {
        name: value
        for name, value in vars(source).items()
        if inspect.isfunction(value)
        and not name.startswith("_")
        and (value.__module__ == source.__name__ or name in _HOOKS)
    }
    listed = getattr(source, "TOOLS", None)
    named = {name: value for name, value in listed.items() if callable(value)} if type(listed) is dict else {}
    return own | named


def _own_copy(state: dict[str, Any]) -> dict[str, Any]:
    """A reset may well return one dict every time. One that holds a connection cannot be copied."""
    with suppress(TypeError):
        return copy.deepcopy(state)
    return state
