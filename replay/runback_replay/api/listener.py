"""The driver's link to whoever called it: a terminal, a script or a notebook."""

import asyncio
import signal
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

from runback_replay.customers.human import Person
from runback_replay.runs.endpoints import key_warnings
from runback_replay.trials.record import RunRecord, TrialRecord, TrialSummary

T = TypeVar("T")


class Listener:
    """Whoever asked for the work, and hears how it goes. This one is silent but for `warn`."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.warn = warn
        self.runs: list[RunRecord] = []
        self.has_results = False

    def started(self, run: RunRecord, done: Sequence[TrialSummary], /) -> None:
        self.has_results |= bool(done)
        said = key_warnings(self.runs)
        self.runs.append(run)
        for warning in key_warnings(self.runs):
            if warning not in said:
                self.warn(warning)

    def finished(self, run: RunRecord, trial: TrialRecord, /) -> None:
        self.has_results = True

    def note(self, text: str) -> None:
        """News that is no warning, such as a worker joining."""

    def person(self) -> Person | None:
        """Who plays a `human` customer."""
        return None

    def wait(self, work: Coroutine[object, object, T]) -> T:
        """Runs `work` to its end. Ctrl-C cancels it, and is raised once it has cleared up."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            return _wait_in_a_thread(work)
        return asyncio.run(work)


def _wait_in_a_thread(work: Coroutine[object, object, T]) -> T:
    """For a caller whose own event loop is running, as a notebook's is."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def finish() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([task]))

    with ExitStack() as stack:
        handler = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is threading.main_thread() and callable(handler):
            # The caller's handler may only schedule a cancellation, on the loop that this call is blocking.
            signal.signal(signal.SIGINT, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGINT, handler)
        thread = stack.enter_context(ThreadPoolExecutor(1))
        try:
            thread.submit(finish).result()
        except BaseException:
            if not task.done():
                loop.call_soon_threadsafe(task.cancel)
            raise
    return task.result()
