"""The trials of a run or pilot as a person sees them to give a verdict: with nothing that tells the arm.

A trial goes by a handle, which is a digest, and trials come in the order of their handles.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from msgspec.structs import replace

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.jsontext import JsonObject
from runback_proxy.messages import Message, Part, Text, ToolCall, ToolResult
from runback_proxy.store.store import Store
from runback_replay.basics.settlement import Decided
from runback_replay.basics.verdict import Grade
from runback_replay.grading.answer_judge import JUDGED
from runback_replay.pilots.results import load_pilot, load_pilot_or_run
from runback_replay.runs.repository import RunRepository
from runback_replay.specs.run_settings import SuiteSource
from runback_replay.suites import layout
from runback_replay.trials.record import PlannedScenario, RunRecord, TimedStep, TrialSummary
from runback_replay.trials.renaming import renamed_messages, undone

Which: TypeAlias = Literal["open", "failed", "passed", "judged", "all"]
# Each looks at the grader's verdict, so a trial stays in its list once a person has decided it.
_CHOICES: dict[Which, Callable[[Grade], bool]] = {
    "open": lambda grade: grade.verdict in ("inconclusive", "error"),
    "failed": lambda grade: grade.verdict == "fail",
    "passed": lambda grade: grade.verdict == "pass",
    "judged": lambda grade: JUDGED in grade.checks,
    "all": lambda grade: True,
}
_HANDLE_LENGTH = 12


@dataclass(frozen=True, slots=True)
class BlindTrial:
    """One trial under its handle. Whatever shows it must keep to the fields without an underscore."""

    handle: str
    _run: RunRecord
    _scenario: PlannedScenario
    _summary: TrialSummary

    @property
    def job(self) -> str | None:
        return self._scenario.job

    @property
    def decided(self) -> Decided | None:
        return self._summary.settled.verdict if self._summary.settled else None

    @property
    def note(self) -> str:
        return self._summary.settled.note if self._summary.settled else ""

    @property
    def is_open(self) -> bool:
        return _CHOICES["open"](self.grade)

    @property
    def grade(self) -> Grade:
        """The grader's. An error's own words are left out, as they may name a model, a host or a file."""
        grade = self._summary.settled.original if self._summary.settled else self._summary.grade
        if grade.verdict == "error":
            how = "before it was over" if self._summary.end_state is None else "while it was being graded"
            return Grade("error", f"an error came {how}", checks=grade.checks)
        reason = "the agent broke off with an error" if self._summary.ended == "agent-error" else grade.reason
        return Grade(grade.verdict, reason, grade.failure, grade.differences, checks=grade.checks)


@dataclass(frozen=True, slots=True)
class BlindView:
    """What a trial said, did and changed, beside its recording. Prompts, reasoning and times are left out."""

    messages: tuple[Message, ...]
    steps: tuple[TimedStep, ...]
    # None for a trial that broke off, which has no end state.
    changes: JsonObject | None
    recording: tuple[Message, ...]
    recorded_failure: bool


class BlindTrials:
    """Every finished trial of a run, or of all the arms of its pilot. `name` is that run's or pilot's id."""

    def __init__(self, store: Store, ref: str) -> None:
        results = load_pilot_or_run(store, ref)
        if (pilot := results.arms[0].run.pilot) not in (None, results.pilot.id):
            results = load_pilot(store, pilot or "")
        self.name, self._repository = results.pilot.id, RunRepository(store)
        planned = {scenario.id: scenario for scenario in results.arms[0].run.scenarios}
        trials = (
            BlindTrial(_handle(arm.run, trial), arm.run, planned[trial.scenario], trial)
            for arm in results.arms
            for trial in arm.trials
        )
        self._trials = sorted(trials, key=lambda trial: trial.handle)
        self._scenarios = planned.keys()

    def chosen(self, which: Which, scenario: str | None = None) -> list[BlindTrial]:
        if scenario and scenario not in self._scenarios:
            raise RunbackError(f"{self.name} has no scenario {scenario!r}. Give its whole id.")
        trials = (trial for trial in self._trials if not scenario or trial._scenario.id == scenario)
        return [trial for trial in trials if _CHOICES[which](trial.grade)]

    def find(self, handle: str) -> BlindTrial:
        """By its handle, or the start of one."""
        start = handle.strip().lower()
        found = [trial for trial in self._trials if start and trial.handle.startswith(start)]
        if len(found) != 1:
            some = f"{len(found)} trials that start with" if found else "no trial"
            raise RunbackError(f"{self.name} has {some} {handle!r}. `runback settle {self.name}` lists them.")
        return found[0]

    def view(self, trial: BlindTrial, suites: Sequence[Path] = ()) -> BlindView:
        """`suites` are where to look for the recording, if the run's own folder lacks it."""
        run, summary = trial._run, trial._summary
        transcript = self._repository.trial(run, summary.scenario, summary.number).transcript
        messages, places = _plain(renamed_messages(transcript.messages, undone(run.settings.agent.rename)))
        steps = tuple(
            replace(step, position=places[step.position], started=run.created, duration=0.0, shortcut=None)
            for step in transcript.steps
            if not step.by_customer and step.position in places
        )
        recording, _ = _plain(_recording(run, summary.scenario, suites))
        changes = None if summary.end_state is None else transcript.changes
        return BlindView(messages, steps, changes, recording, trial._scenario.outcome == "failure")

    def decide(self, trial: BlindTrial, verdict: Decided | None, note: str = "") -> None:
        """None takes a person's verdict back."""
        self._repository.settle(trial._run, trial._summary, verdict, note)


def next_undecided(trials: Sequence[BlindTrial], after: BlindTrial) -> BlindTrial | None:
    waiting = [trial for trial in trials if not trial.decided and trial.handle != after.handle]
    return next((trial for trial in waiting if trial.handle > after.handle), waiting[0] if waiting else None)


def _handle(run: RunRecord, trial: TrialSummary) -> str:
    """With the time, so that a verdict on one attempt cannot land on another that took its place."""
    identity = f"{run.id}/{trial.scenario}/{trial.number}/{trial.started.isoformat()}"
    return hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:_HANDLE_LENGTH]


def _plain(messages: Sequence[Message]) -> tuple[tuple[Message, ...], dict[int, int]]:
    """The dialogue without what marks a provider or a prompt, and the new position of each message kept."""
    kept: list[Message] = []
    places: dict[int, int] = {}
    ids: dict[str, str] = {}
    for position, message in enumerate(messages):
        parts: list[Part] = [Text(message.text)] if message.text else []
        for part in message.parts:
            if isinstance(part, ToolCall):
                arguments = part.arguments if (parsed := part.parsed()) is None else jsontext.dumps(parsed)
                own = ids.setdefault(part.id, str(len(ids)))
                parts.append(ToolCall(own, part.name, arguments, part.provider_run))
            elif isinstance(part, ToolResult):
                own = ids.setdefault(part.call_id, str(len(ids)))
                parts.append(ToolResult(own, part.content, None, part.is_error, part.provider_run))
        if message.role != "system":
            places[position] = len(kept)
            kept.append(Message(message.role, tuple(parts)))
    return tuple(kept), places


def _recording(run: RunRecord, scenario: str, suites: Sequence[Path]) -> Sequence[Message]:
    source = run.settings.source
    for folder in (Path(source.folder), *suites) if isinstance(source, SuiteSource) else ():
        path = folder / layout.recording_file(scenario)
        # A suite may come from somebody else's commit, and a link in it may lead anywhere.
        if path.is_file() and path.resolve().is_relative_to(folder.resolve()):
            return layout.load_recording(path).conversation.messages
    return ()
