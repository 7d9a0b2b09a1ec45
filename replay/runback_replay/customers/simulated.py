"""The customer played by a model from the scenario's brief."""

from runback_proxy.messages import Message
from runback_replay.basics.verdict import Grade
from runback_replay.customers import prompts
from runback_replay.customers.fault_detection import Watch
from runback_replay.customers.language import needs_answer, only_farewells, split_stop
from runback_replay.customers.prompts import RECORDED, manner_of
from runback_replay.customers.voice import Voice
from runback_replay.models.settings import ModelSettings
from runback_replay.specs.run_settings import CustomerSettings
from runback_replay.trials.protocols import CustomerFault, Turn
from runback_replay.trials.trial import Trial


class SimulatedCustomer:
    """A customer whom a model plays from the scenario's brief."""

    def __init__(self, trial: Trial, settings: CustomerSettings, model: ModelSettings) -> None:
        self._trial = trial
        self._brief = brief = trial.scenario.customer
        personas = settings.personas or (RECORDED,)
        self._manner = manner_of(personas[(trial.number - 1) % len(personas)], brief.manner)
        self._voice = Voice(trial, model, settings.strategy)
        known = [
            brief.goal,
            *brief.facts,
            *brief.preferences,
            *brief.script,
            *trial.scenario.context.values(),
        ]
        self._watch = Watch("\n".join([*known, *(reaction.says for reaction in brief.reactions)]))
        self._said = ""

    async def speak(self, heard: str | None, /) -> Turn:
        trial = self._trial
        if heard is None:
            heard = f"{trial.setup.greeting or prompts.GREETING}\n\n{prompts.BEGIN}"
        agent_said = "\n".join(message.text for message in trial.messages if message.role == "assistant")
        written = await self._voice.answer(prompts.instructions(self._brief, self._manner, agent_said), heard)
        words, leaving = split_stop(written)
        leaving = leaving or only_farewells(self._said, heard, words)
        self._said = words
        said = (Message.of("user", words),) if words else ()
        try:
            self._watch.check(heard, words, leaving=leaving)
        except CustomerFault:
            # If this attempt is the last, its transcript should show what went wrong.
            trial.messages.extend(said)
            raise
        return Turn(said, leaving, wants_reply=not leaving or needs_answer(words))

    def doubt(self, failure: Grade, /) -> str | None:
        return None
