"""What every agent offers to a trial."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeAlias

from runback_replay.runs.trial import Trial


class Agent(Protocol):
    """One trial's agent. It speaks with `trial.add`, acts with `trial.act`, and calls with `trial.ask`."""

    async def respond(self, said: str, /) -> str | None:
        """Take one whole turn, and give the words that the customer hears. None ends the conversation.

        `said` is already among the trial's messages. It is empty when there is no customer.
        """
        ...


AgentFactory: TypeAlias = Callable[[Trial], AbstractAsyncContextManager[Agent]]
