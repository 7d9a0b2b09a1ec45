"""Sending each trial's trace as the trial ends, without holding up the others."""

import queue
import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

from runback_proxy.telemetry.emitter import Emitter
from runback_proxy.telemetry.oneoff import Tally, send_patiently
from runback_proxy.telemetry.sender import Sender
from runback_proxy.telemetry.settings import Destination
from runback_replay.runs.record import RunRecord, TrialRecord, TrialSummary
from runback_replay.runs.scheduler import Observer
from runback_replay.runs.trial_spans import SERVICE, trial_bundles

_TRIALS_HELD = 1000
_TRIALS_PER_SEND = 20
_CLOSING_SECONDS = 30.0


class TrialTracer:
    """`unsent` counts, by run, the trials whose traces did not go out. `runback traces` can send those."""

    def __init__(self, destination: Destination, *, content: bool) -> None:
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

    def _keep_sending(self) -> None:
        with closing(self._sender):
            while True:
                taken = [self._queue.get()]
                while len(taken) < _TRIALS_PER_SEND and not self._queue.empty():
                    taken.append(self._queue.get())
                trials = [each for each in taken if each]
                if trials:
                    self.tally.failure = None
                    bundles = (bundle for run, trial in trials for bundle in trial_bundles(run, trial))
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
