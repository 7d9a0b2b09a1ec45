"""Each trial as one trace, sent as the trial ends and without holding up the others."""

import queue
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import cast

from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.redaction.redactor import Redactor
from runback_proxy.telemetry import names
from runback_proxy.telemetry.actions import ToolRun
from runback_proxy.telemetry.calls import Attributes, known
from runback_proxy.telemetry.sender import Emitter, Sender, Tally, send_patiently
from runback_proxy.telemetry.settings import Destination
from runback_proxy.telemetry.spans import Bundle, Event, Span, Tracing, call_span, session_marks
from runback_proxy.telemetry.turns import Place, end_of, new_trace, span_id, turns_of
from runback_proxy.traffic import Call, Conversation
from runback_replay.models.metering import MeteredCall
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.scheduler import Observer
from runback_replay.specs.run_settings import SuiteSource
from runback_replay.suites.ledger import Ledger, Redaction
from runback_replay.trials.record import RunRecord, Transcript, TrialRecord, TrialSummary

SERVICE = "runback-replay"
_SCORES = {"pass": 1.0, "fail": 0.0}
_TRIALS_HELD = 1000
_TRIALS_PER_SEND = 20
_CLOSING_SECONDS = 30.0


def trial_trace_id(run: RunRecord, trial: TrialSummary) -> str:
    """As tracing backends spell it."""
    return f"{_place(run, trial).trace:032x}"


def run_bundles(
    repository: RunRepository, run: RunRecord, redactor: Redactor | None = None
) -> Iterator[Bundle]:
    redactor = _needed(run, redactor)
    for summary in repository.summaries(run):
        yield from trial_bundles(run, repository.trial(run, summary.scenario, summary.number), redactor)


def _needed(run: RunRecord, redactor: Redactor | None) -> Redactor | None:
    """None if the run can have met only pseudonyms. A backend or a bound tool gives real values."""
    source = run.settings.source
    if (
        redactor
        and isinstance(source, SuiteSource)
        and source.world.kind == "learned"
        and not source.world.bind
    ):
        with suppress(RunbackError, OSError):
            ledger = Ledger(Path(source.folder))
            was = ledger.redaction
            # A suite that was mined again since may have been converted.
            if (
                was
                and was.key
                and not Redaction.of(redactor, None).lost_in(was)
                and ledger.predates(run.created)
            ):
                return None
    return redactor


def _redacted(trial: TrialRecord, redactor: Redactor) -> TrialRecord:
    """A trial is over when it is sent, so all that it reveals is known."""
    transcript, grade = trial.transcript, trial.summary.grade
    whole = Conversation(id="", messages=transcript.messages, calls=transcript.calls)
    reason, whole = redactor.text(grade.reason, redactor.known_in(whole)), redactor.conversation(whole)
    return TrialRecord(
        replace(trial.summary, grade=replace(grade, reason=reason)),
        replace(transcript, messages=whole.messages, calls=cast("tuple[MeteredCall, ...]", whole.calls)),
    )


def trial_bundles(run: RunRecord, trial: TrialRecord, redactor: Redactor | None = None) -> Iterator[Bundle]:
    trial = _redacted(trial, redactor) if redactor else trial
    summary, transcript = trial.summary, trial.transcript
    place, marks = _place(run, summary), _marks(run, summary)
    root = _root(trial, span_id("trial", place.trace), marks)
    yield Bundle(place, [root])
    conversation = _conversation(transcript)
    tracing = Tracing(conversation, {}, _runs(conversation, transcript), marks | {names.CALLER: "agent"})
    for turn in turns_of(conversation):
        yield from tracing.bundles(turn, Place(place.trace, root.id))
    in_turns = {call.id for call in conversation.calls}
    for call in transcript.calls:
        if call.id not in in_turns:
            yield Bundle(place, [call_span(call, None, root.id, marks | {names.CALLER: call.caller})])


def _place(run: RunRecord, trial: TrialSummary) -> Place:
    # A trial that ended in an error is run again under the same number.
    return new_trace(run.id, trial.scenario, trial.number, trial.started.isoformat())


def _marks(run: RunRecord, trial: TrialSummary) -> Attributes:
    marks = {
        names.RUN: run.id,
        names.PILOT: run.pilot,
        names.ARM: run.settings.name,
        names.SCENARIO: trial.scenario,
        names.JOB: next((planned.job for planned in run.scenarios if planned.id == trial.scenario), None),
        names.TRIAL: trial.number,
        names.VERDICT: trial.grade.verdict,
    }
    return known(marks) | session_marks(f"{run.id}/{trial.scenario}/{trial.number}")


def _root(trial: TrialRecord, own_id: int, marks: Attributes) -> Span:
    """The reason for a verdict may quote a customer's data, so it counts as content."""
    summary, grade = trial.summary, trial.summary.grade
    verdict = {
        names.EVALUATION_NAME: "verdict",
        names.EVALUATION_LABEL: grade.verdict,
        names.EVALUATION_VALUE: _SCORES.get(grade.verdict),
        names.EVALUATION_EXPLANATION: grade.failure,
    }
    opening = next((message.text for message in trial.transcript.messages if message.role == "user"), "")
    own = {names.PHOENIX_KIND: "CHAIN", names.ERROR_TYPE: "_OTHER" if grade.verdict == "error" else None}
    return Span(
        name=f"trial {summary.scenario}",
        id=own_id,
        parent=None,
        started=summary.started,
        ended=summary.started + timedelta(seconds=summary.duration),
        attributes=known(own) | marks,
        content=lambda: {names.INPUT_VALUE: opening, names.OUTPUT_VALUE: f"{grade.verdict}: {grade.reason}"},
        detail=grade.reason,
        event=Event(names.EVALUATION, known(verdict), {names.EVALUATION_EXPLANATION: grade.reason}),
    )


def _conversation(transcript: Transcript) -> Conversation:
    """The agent's calls in the last attempt, each with the reply that it gave."""
    messages = transcript.messages
    own = [call for call in transcript.calls if call.caller == "agent" and call.position is not None]
    answering = {call.position: call for call in own if call.error is None}
    calls: list[Call] = []
    for call in own:
        place = call.position or 0
        if answering.get(place) is call and place < len(messages) and messages[place].role == "assistant":
            calls.append(replace(call, message=messages[place]))
        else:
            calls.append(replace(call, position=None))
    return Conversation(id="", messages=messages, calls=tuple(calls))


def _runs(conversation: Conversation, transcript: Transcript) -> dict[str, list[ToolRun]]:
    """A malformed call never reached the world, so it has no step and takes no time."""
    steps = {step.position: step for step in transcript.steps}
    replies = [call for call in conversation.calls if call.position is not None]
    runs: dict[str, list[ToolRun]] = {}
    for action in conversation.actions if replies else ():
        # An agent's own code may call a tool that no model asked for.
        asker = next(
            (call for call in reversed(replies) if (call.position or 0) <= action.asked_at), replies[0]
        )
        step = steps.get(action.answered_at or -1)
        started = step.started if step else end_of(asker)
        run = ToolRun(
            call=action.call,
            result=action.result,
            started=started,
            ended=started + timedelta(seconds=step.duration if step else 0),
            failed=step.refused if step else action.result is not None and action.result.is_error,
            source=step.source if step else None,
        )
        runs.setdefault(asker.id, []).append(run)
    return runs


class TrialTracer:
    """`unsent` counts, by run, the trials whose traces did not go out. `runback traces` can send those."""

    def __init__(self, destination: Destination, *, content: bool, redactor: Redactor | None = None) -> None:
        self._redactor = redactor
        self._redactors: dict[str, Redactor | None] = {}
        self.tally = Tally()
        self.unsent: dict[str, int] = {}
        self._sender = Sender(destination, Emitter(SERVICE), content=content)
        self._queue: queue.SimpleQueue[tuple[RunRecord, TrialRecord] | None] = queue.SimpleQueue()
        self._counting = threading.Lock()
        self._thread = threading.Thread(target=self._keep_sending, daemon=True)
        self._thread.start()

    def beside(self, observer: Observer) -> Observer:
        return _Beside(self, observer)

    def add(self, run: RunRecord, trial: TrialRecord) -> None:
        self._count(run, 1)
        if self._queue.qsize() < _TRIALS_HELD:
            self._queue.put((run, trial))

    def close(self) -> None:
        self._queue.put(None)
        self._thread.join(_CLOSING_SECONDS)

    def _count(self, run: RunRecord, change: int) -> None:
        with self._counting:
            self.unsent[run.id] = self.unsent.get(run.id, 0) + change

    def _bundles(self, run: RunRecord, trial: TrialRecord) -> Iterator[Bundle]:
        if run.id not in self._redactors:
            self._redactors[run.id] = _needed(run, self._redactor)
        return trial_bundles(run, trial, self._redactors[run.id])

    def _keep_sending(self) -> None:
        with closing(self._sender):
            while True:
                taken = [self._queue.get()]
                while len(taken) < _TRIALS_PER_SEND and not self._queue.empty():
                    taken.append(self._queue.get())
                trials = [each for each in taken if each]
                if trials:
                    self.tally.failure = None
                    bundles = (bundle for run, trial in trials for bundle in self._bundles(run, trial))
                    send_patiently(self._sender, bundles, self.tally)
                for run, _ in trials if self.tally.failure is None else ():
                    self._count(run, -1)
                if taken[-1] is None:
                    return


@dataclass(frozen=True, slots=True)
class _Beside:
    tracer: TrialTracer
    observer: Observer

    def started(self, run: RunRecord, done: Sequence[TrialSummary], /) -> None:
        self.observer.started(run, done)

    def finished(self, run: RunRecord, trial: TrialRecord, /) -> None:
        self.tracer.add(run, trial)
        self.observer.finished(run, trial)
