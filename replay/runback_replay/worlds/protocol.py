"""What every world offers to a trial."""

from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

from runback_proxy.jsontext import JsonObject

Source: TypeAlias = Literal["recorded", "derived", "guessed", "unknown", "live"]


@dataclass(frozen=True, slots=True)
class Answer:
    """A tool's result and where it came from. `refused`: the backend said no and changed nothing."""

    content: str
    source: Source
    refused: bool = False


class World(Protocol):
    """One trial's backend. It is opened fresh for each trial, so opening is the reset."""

    async def call(self, tool: str, arguments: JsonObject, /) -> Answer: ...

    async def snapshot(self) -> JsonObject:
        """A copy of the state, which later calls do not change."""
        ...
