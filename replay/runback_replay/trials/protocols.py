"""What an agent and a customer each offer to a trial."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from runback_proxy.messages import Message
from runback_replay.basics.verdict import Grade
from runback_replay.trials.trial import Trial


class Agent(Protocol):
    """One trial's agent. It speaks with `trial.add`, acts with `trial.act`, and calls with `trial.ask`."""

    async def respond(self, said: str, /) -> str | None:
        """Take one whole turn, and give the words that the customer hears. None ends the conversation.

        `said` is already among the trial's messages. It is empty when there is no customer.
        """
        ...


AgentFactory: TypeAlias = Callable[[Trial], AbstractAsyncContextManager[Agent]]


@dataclass(frozen=True, slots=True)
class Turn:
    """What a customer adds to the conversation. The agent answers it unless `wants_reply` is false."""

    messages: tuple[Message, ...] = ()
    leaving: bool = False
    wants_reply: bool = True

    @property
    def text(self) -> str:
        return "\n\n".join(message.text for message in self.messages if message.role == "user")


class CustomerFault(Exception):
    """The customer strayed, so the trial says nothing about the agent and is run again."""

    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(f"the customer {kind}: {detail}" if detail else f"the customer {kind}")
        self.kind = kind


class Customer(Protocol):
    """One trial's customer."""

    async def speak(self, heard: str | None, /) -> Turn:
        """Answer what the agent said. `heard` is None for the opening turn."""
        ...

    def doubt(self, failure: Grade, /) -> str | None:
        """Why this failure may be the customer's doing, which makes it inconclusive."""
        ...


CustomerFactory: TypeAlias = Callable[[Trial], Customer]
