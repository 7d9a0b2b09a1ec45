"""Runs and trials in the store."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from runback_proxy import jsontext
from runback_proxy.errors import RunbackError
from runback_proxy.store.runs import RunStore, StoredRun, StoredTrial
from runback_proxy.store.store import Store
from runback_replay.basics.settlement import Decided, Settlement
from runback_replay.models.metering import Caller, Spend, add_spends, spend_by_caller
from runback_replay.trials.record import (
    RECORD_VERSION,
    RunRecord,
    Status,
    Transcript,
    TrialRecord,
    TrialSummary,
)

HEARTBEAT = timedelta(seconds=5)
_PAGE = 100
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class RunProgress:
    """`updated` is the last sign of life from whatever runs it."""

    run: RunRecord
    verdicts: dict[str, int]
    updated: datetime

    @property
    def done(self) -> int:
        return sum(self.verdicts.values())

    @property
    def status(self) -> Status:
        """A process that was killed could not say so."""
        dead = self.run.status == "running" and datetime.now(UTC) - self.updated > 6 * HEARTBEAT
        return "interrupted" if dead else self.run.status


class RunRepository:
    def __init__(self, store: Store) -> None:
        self._rows = RunStore(store)

    def add(self, run: RunRecord) -> None:
        self._rows.add(run.id, run.created, jsontext.dumps(run))

    def update(self, run: RunRecord) -> None:
        self._rows.update(run.id, jsontext.dumps(run))

    def find(self, ref: str) -> RunProgress:
        """By id, by the start of one, or `last`."""
        return _progress(self._rows.find(ref))

    def latest(self, limit: int) -> list[RunProgress]:
        return [_progress(row) for row in self._rows.latest(limit)]

    def newest_first(self) -> Iterator[RunProgress]:
        """Every run, read a page at a time. One that starts meanwhile is left out."""
        seen: set[str] = set()
        for offset in count(0, _PAGE):
            rows = self._rows.latest(_PAGE, offset)
            yield from (_progress(row) for row in rows if row.id not in seen)
            if len(rows) < _PAGE:
                return
            seen.update(row.id for row in rows)

    def add_trials(self, run: RunRecord, trials: Iterable[TrialRecord]) -> None:
        """A trial that is already stored keeps its first result. With no trials, this is a heartbeat."""
        rows = [
            StoredTrial(
                trial.summary.scenario,
                trial.summary.number,
                trial.summary.grade.verdict,
                jsontext.dumps(trial.summary),
                zlib.compress(jsontext.dumps(trial.transcript).encode(), 1),
            )
            for trial in trials
        ]
        self._rows.add_trials(run.id, rows)

    def summaries(self, run: RunRecord) -> list[TrialSummary]:
        """By scenario, then by number."""
        return [_summary(*texts) for texts in self._rows.summaries(run.id)]

    def trial(self, run: RunRecord, scenario: str, number: int) -> TrialRecord:
        row = self._rows.trial(run.id, scenario, number)
        if row is None:
            raise RunbackError(f"Run {run.id} has no trial {number} of {scenario}.")
        return TrialRecord(
            _summary(row.summary, row.settlement), _decode(zlib.decompress(row.transcript), Transcript)
        )

    def settle(self, run: RunRecord, trial: TrialSummary, verdict: Decided | None, note: str = "") -> None:
        """Stores a person's verdict beside the grader's. None takes it back."""
        text = None
        if verdict:
            original = trial.settled.original if trial.settled else trial.grade
            note = " ".join(note.split())
            text = jsontext.dumps(
                Settlement(verdict=verdict, note=note, time=datetime.now(UTC), original=original)
            )
        if not self._rows.settle(run.id, trial.scenario, trial.number, verdict, text):
            raise RunbackError("That trial is being run again, or was deleted.")

    def drop_trials(self, run: RunRecord, trials: Sequence[tuple[str, int]]) -> None:
        """Stores the record, and in the same transaction deletes these trials, by scenario and number."""
        self._rows.update(run.id, jsontext.dumps(run), drop=trials)

    def reopen(self, run: RunRecord) -> RunRecord:
        """Ready a run to go on. Its errored trials will be run again, and what they spent still counts."""
        trials = self.summaries(run)
        errored = (trial.spend for trial in trials if trial.grade.verdict == "error")
        abandoned = add_spends([run.abandoned, *errored])
        run = replace(run, status="running", abandoned=abandoned, beginnings=run.waiting(trials))
        self._rows.update(run.id, jsontext.dumps(run), drop_verdict="error")
        return run


def total_spend(run: RunRecord, trials: Sequence[TrialSummary]) -> dict[Caller, Spend]:
    waiting = (spend_by_caller(beginning.calls) for beginning in run.waiting(trials))
    return add_spends([run.abandoned, *waiting, *(trial.spend for trial in trials)])


def _progress(row: StoredRun) -> RunProgress:
    document = jsontext.loads(row.record)
    try:
        if isinstance(document, dict) and document.get("version") == RECORD_VERSION:
            return RunProgress(msgspec.convert(document, RunRecord), row.verdicts, row.updated)
    except msgspec.ValidationError:
        pass  # A kind of agent or customer that this version does not have.
    raise RunbackError(f"Run {row.id} was stored by a newer Runback. Upgrade to read it.")


def _summary(text: str, settlement: str | None) -> TrialSummary:
    summary = _decode(text, TrialSummary)
    if settlement is None:
        return summary
    settled = _decode(settlement, Settlement)
    return replace(summary, grade=settled.grade, settled=settled)


def _decode(text: str | bytes, shape: type[T]) -> T:
    return msgspec.convert(jsontext.loads(text), shape)
