"""The customer who says what the recorded one said, whatever the agent asks."""

import re
from collections import Counter

from runback_proxy.messages import Message
from runback_replay.basics.verdict import Grade
from runback_replay.customers.language import (
    asked_in,
    asks_consent,
    needs_answer,
    quote,
    split_stop,
    topic_words,
)
from runback_replay.customers.turns import RecordedTurn, recorded_turns
from runback_replay.trials.protocols import Turn
from runback_replay.trials.trial import Trial

_SHARED_TOPIC = 0.6
_CONSENT = re.compile(r"^\W*(yes|yeah|yep|sure|ok|okay)\b|\b(confirm|proceed|go ahead)\b", re.IGNORECASE)


class ScriptCustomer:
    """Notes where the agent asks something that the next line was not written for."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._lines = trial.scenario.customer.script or [trial.scenario.customer.goal]
        self._recorded = recorded_turns(trial.recording) if trial.recording else []
        replies = trial.recording.messages if trial.recording else ()
        self._unheard = Counter(reply.text.strip() for reply in replies if reply.role == "assistant")
        # An agent that gives structured output speaks through a tool's arguments.
        self._unheard.update(call.arguments.strip() for reply in replies for call in reply.tool_calls)
        self._closing = replies[-1].text if replies and replies[-1].role == "assistant" else ""
        self._spoken = 0
        # The first question that went unanswered, and how many actions came before it.
        self._misfit: tuple[str, int] | None = None

    async def speak(self, heard: str | None, /) -> Turn:
        index, self._spoken = self._spoken, self._spoken + 1
        line = self._lines[index] if index < len(self._lines) else ""
        recorded = self._recorded[index] if index < len(self._recorded) else None
        as_recorded = heard is None or self._strike_off(heard)
        if heard and not as_recorded and self._misfit is None:
            self._check_fit(heard, line, recorded)

        if index >= len(self._lines):
            farewell = (
                tuple(recorded.messages) if recorded and recorded.silent and not recorded.answered else ()
            )
            return Turn(farewell, leaving=True, wants_reply=False)
        words, stopped = split_stop(line)
        if recorded is None or recorded.words != words:
            said = (Message.of("user", words),) if words or not stopped else ()
            return Turn(said, leaving=stopped, wants_reply=not stopped or needs_answer(words))
        if recorded.answered or index + 1 < len(self._lines):
            return Turn(tuple(recorded.messages))
        # The recorded agent never answered these last words, so the expected state owes nothing to them. An
        # agent that is where the recorded one was ends here too. One that has asked something new may finish.
        waiting = heard is None or (not as_recorded and bool(asked_in(heard)))
        return Turn(tuple(recorded.messages), leaving=True, wants_reply=waiting and needs_answer(words))

    def doubt(self, failure: Grade, /) -> str | None:
        if self._misfit is None:
            return None
        question, actions_before = self._misfit
        acted_wrongly = failure.failure in ("unintended action", "wrong argument")
        if acted_wrongly and len(self._trial.steps) == actions_before:
            return None
        return f"the script has no answer to {quote(question)}"

    def _strike_off(self, heard: str) -> bool:
        """Whether the recorded agent said this too. Saying it once more than it did does not count."""
        self._unheard[heard.strip()] -= 1
        return self._unheard[heard.strip()] >= 0

    def _check_fit(self, heard: str, line: str, recorded: RecordedTurn | None) -> None:
        question = asked_in(heard)
        topic = topic_words(question)
        if not question or (asks_consent(question) and _CONSENT.search(line)):
            return
        expected = asked_in(recorded.heard if recorded else self._closing)
        if not topic or len(topic & topic_words(f"{expected} {line}")) < _SHARED_TOPIC * len(topic):
            self._misfit = (question, len(self._trial.steps))
