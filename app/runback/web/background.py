"""Work that reads all the traffic, kept out of the way of pages."""

import multiprocessing
import os
import signal
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Generic, TypeVar, cast

from runback_proxy.errors import RunbackError
from runback_proxy.pricing import Prices
from runback_proxy.store.search import bring_up_to_date
from runback_proxy.store.store import Store
from runback_proxy.traffic import Outcome

T = TypeVar("T")

_SPAWN = multiprocessing.get_context("spawn")
# Work is repeated only after a rest this many times as long as it took.
_REST = 10


class Answer(Generic[T]):
    """The latest result of slow work. A page shows what there is, and never waits long for more."""

    def __init__(self) -> None:
        self.value: T | None = None
        self.problem: str | None = None
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._version: object = None
        self._rested = 0.0

    @property
    def working(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def refresh(self, work: Callable[[], T], version: object, *, wait: float = 0, now: bool = False) -> None:
        """Start `work`, unless it is under way, or has been done for this `version` of the traffic."""
        with self._lock:
            is_due = (version != self._version or self.problem) and time.monotonic() >= self._rested
            if (now or is_due) and not self.working:
                self._version = version
                self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
                self._thread.start()
            thread = self._thread
        if thread:
            thread.join(wait)

    def _run(self, work: Callable[[], T]) -> None:
        start = time.monotonic()
        try:
            self.value, self.problem = work(), None
        except RunbackError as error:
            self.problem = str(error)
        self._rested = time.monotonic() + (time.monotonic() - start) * _REST


def in_process(function: Callable[..., T], *arguments: object) -> T:
    """In a thread, Python's own work would hold up every query of every page. The process ends with ours."""
    ours, theirs = _SPAWN.Pipe()
    process = _SPAWN.Process(target=_work, args=(theirs, function, arguments), daemon=True)
    with ours:
        with theirs:
            process.start()
        try:
            result = ours.recv()
        except (EOFError, OSError):
            raise RunbackError("The work was stopped before it was done.") from None
        finally:
            process.join()
    if isinstance(result, RunbackError):
        raise result
    return cast(T, result)


def _work(pipe: Connection, function: Callable[..., object], arguments: tuple[object, ...]) -> None:
    def leave_with_parent() -> None:
        pipe.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()
    os.nice(5)
    try:
        pipe.send(function(*arguments))
    except RunbackError as error:
        pipe.send(error)


@dataclass
class JobTotal:
    """One job's conversations, added up. `cost` is None when none has a price. `example` is the newest."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    cost: float | None = None
    unpriced: int = 0
    example: str = ""


def update_index(db: str) -> None:
    with Store.open(db) as store:
        bring_up_to_date(store.database)


def count_jobs(db: str, suite: Path | None, prices: Prices) -> list[tuple[str, JobTotal]]:
    """The commonest first. Unlike `runback jobs`, this puts no conversation on a side of the split."""
    from runback_replay.mining.jobs import survey_store

    jobs: dict[str, JobTotal] = defaultdict(JobTotal)
    with Store.open(db, prices=prices) as store:
        for profile in survey_store(store, suite):
            job = jobs[profile.job]
            job.outcomes[profile.outcome] += 1
            job.example = profile.id
            job.unpriced += profile.cost is None
            if profile.cost is not None:
                job.cost = (job.cost or 0) + profile.cost
    return sorted(jobs.items(), key=lambda item: (-item[1].outcomes.total(), item[0]))
