"""A run at the terminal: its progress on standard error, and stopping it."""

import asyncio
import signal
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import TypeVar

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from runback.cli.terminal import console, count, printable
from runback_replay.grading.verdict import VERDICTS
from runback_replay.runs.record import RunRecord, TrialRecord, TrialSummary

_SECONDS_BETWEEN_LINES = 15
T = TypeVar("T")


class RunDisplay:
    """A bar for each run on a terminal, and an occasional line in a log."""

    def __init__(self, *, bar: bool = True) -> None:
        self._console = console(stderr=True)
        self._live = bar and self._console.is_terminal
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.fields[verdicts]}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._tasks: dict[str, tuple[TaskID, Counter[str]]] = {}
        self._last_line = time.monotonic()

    @property
    def runs(self) -> list[str]:
        return list(self._tasks)

    def started(self, run: RunRecord, done: Sequence[TrialSummary], /) -> None:
        verdicts: Counter[str] = Counter(trial.grade.verdict for trial in done)
        name = printable(run.settings.name or run.id)
        task = self._progress.add_task(
            name, total=run.planned, completed=len(done), verdicts=_tally(verdicts)
        )
        self._tasks[run.id] = (task, verdicts)
        if self._live:
            self._progress.start()
        else:
            self.note(f"{run.id}: {count(run.planned - len(done), 'trial')} to run")

    def finished(self, run: RunRecord, trial: TrialRecord, /) -> None:
        task, verdicts = self._tasks[run.id]
        verdicts[trial.summary.grade.verdict] += 1
        self._progress.update(task, advance=1, verdicts=_tally(verdicts))
        if not self._live and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.note(f"{run.id}: {verdicts.total():,} of {run.planned:,} done, {_tally(verdicts)}")

    def note(self, text: str) -> None:
        self._console.print(printable(text), soft_wrap=True)

    def close(self) -> None:
        if self._live:
            self._progress.stop()


def watch(work: Callable[[RunDisplay], Coroutine[object, object, T]], *, bar: bool = True) -> T:
    """Run `work`, which hands the display to the scheduler. Ctrl-C or SIGTERM says how to resume."""
    display = RunDisplay(bar=bar)
    allow_many_connections()
    previous = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        return asyncio.run(work(display))
    except KeyboardInterrupt:
        display.close()
        for run in display.runs:
            display.note(f"Stopped. Finished trials are kept: `runback replay --resume {run}` runs the rest.")
        raise typer.Exit(130) from None
    finally:
        display.close()
        signal.signal(signal.SIGTERM, previous)


def allow_many_connections() -> None:
    """Each trial under way holds a socket, and the usual soft limit is 256 or 1,024 open files."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _tally(verdicts: Counter[str]) -> str:
    return ", ".join(f"{verdicts[verdict]:,} {verdict}" for verdict in VERDICTS if verdicts[verdict])
