"""Work that reads all the traffic, kept out of the way of pages."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Generic, TypeVar, cast

from runback_proxy.errors import RunbackError
from runback_proxy.store.search import bring_up_to_date
from runback_proxy.store.store import Store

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
        self._version_done: object = None
        self._rested = 0.0

    @property
    def working(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def is_for(self, version: object) -> bool:
        """Whether `value` was worked out for this version of the traffic."""
        return version == self._version_done

    def refresh(
        self,
        work: Callable[[], T],
        version: object,
        *,
        wait: float = 0,
        now: bool = False,
        aged: bool = False,
    ) -> None:
        """Start `work`, unless it is under way, or has been done for this `version` and has not `aged`."""
        with self._lock:
            is_due = (version != self._version or aged or self.problem) and time.monotonic() >= self._rested
            if (now or is_due) and not self.working:
                self._version = version
                self._thread = threading.Thread(target=self._run, args=(work, version), daemon=True)
                self._thread.start()
            thread = self._thread
        if thread:
            thread.join(wait)

    def _run(self, work: Callable[[], T], version: object) -> None:
        start = time.monotonic()
        try:
            self.value, self.problem, self._version_done = work(), None, version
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


def update_index(db: str) -> None:
    with Store.open(db, hold=False) as store:
        bring_up_to_date(store.database)
