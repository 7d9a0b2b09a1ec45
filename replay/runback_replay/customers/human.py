"""The customer played by a person."""

from typing import Protocol

from runback_proxy.messages import Message
from runback_replay.basics.verdict import Grade
from runback_replay.customers.language import needs_answer, split_stop
from runback_replay.specs.scenario import Scenario
from runback_replay.trials.protocols import Turn
from runback_replay.trials.trial import Trial


class Person(Protocol):
    """Whoever plays the customer, at a terminal or elsewhere."""

    def begin(self, scenario: Scenario, number: int, /) -> None: ...

    async def answer(self, heard: str | None, /) -> str:
        """Empty text ends the conversation."""
        ...


class HumanCustomer:
    """A customer whose turns a person types."""

    def __init__(self, trial: Trial, person: Person) -> None:
        self._trial = trial
        self._person = person

    async def speak(self, heard: str | None, /) -> Turn:
        if heard is None:
            self._person.begin(self._trial.scenario, self._trial.number)
            heard = self._trial.setup.greeting
        words, stopped = split_stop(await self._person.answer(heard))
        if not words:
            return Turn(leaving=True, wants_reply=False)
        return Turn((Message.of("user", words),), stopped, wants_reply=not stopped or needs_answer(words))

    def doubt(self, failure: Grade, /) -> str | None:
        return None
