"""What every world offers to a trial, and how a real one can fail through no fault of the agent."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias, runtime_checkable

from msgspec.structs import replace

from runback_proxy.jsontext import JsonObject
from runback_proxy.messages import Message, Text

Source: TypeAlias = Literal["recorded", "derived", "guessed", "unknown", "live", "supplied"]


@dataclass(frozen=True, slots=True)
class Answer:
    """A tool's result and where it came from. `refused`: the backend said no and changed nothing.

    `made_up`: the call had an id that nobody gave the agent, so the answer is no gap in the world.
    """

    content: str
    source: Source
    refused: bool = False
    made_up: bool = False


class World(Protocol):
    """One trial's backend. It is opened fresh for each trial, so opening is the reset."""

    async def call(self, tool: str, arguments: JsonObject, /) -> Answer: ...

    async def snapshot(self) -> JsonObject:
        """A copy of the state, which later calls do not change."""
        ...


@runtime_checkable
class Listener(Protocol):
    """A world that can be told what the agent heard elsewhere, so as not to take an id in it for made up."""

    def hear(self, text: str) -> None: ...


@runtime_checkable
class Counting(Protocol):
    """A world that can say whether its state has changed without making a snapshot."""

    def changes(self) -> int: ...


def given_in(messages: Iterable[Message]) -> str:
    """What an agent is given besides results: its prompt and the customer's words."""
    return "\n".join(message.text for message in messages if message.role in ("system", "user"))


def with_prompts(messages: Sequence[Message], prompts: Iterable[str]) -> tuple[Message, ...]:
    """With other agents' prompts added to the first one's, as they too are grounds for what is said and done.

    No message changes its position.
    """
    added = tuple(Text(f"\n\n{prompt}") for prompt in prompts if prompt)
    if not (added and messages and messages[0].role == "system"):
        return tuple(messages)
    return (replace(messages[0], parts=messages[0].parts + added), *messages[1:])


class WorldError(Exception):
    """The backend broke down or broke its contract. That costs one trial its verdict, which is `error`."""


class InvalidScenario(WorldError):
    """This backend cannot tell right from wrong in the scenario, so no trial of it is run."""


class Unreachable(WorldError):
    """Nothing answered as a backend would. Before any reset has worked, that is bad set-up."""


class NoSuchTool(WorldError):
    """The agent called a tool that the backend lacks."""

    def __init__(self, tool: str) -> None:
        super().__init__(f"the backend has no tool {tool}")
