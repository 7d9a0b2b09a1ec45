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

from runback.cli.terminal import console
from runback_proxy.errors import RunbackError
from runback_replay.basics.verdict import VERDICTS
from runback_replay.basics.wording import count, dollars, printable
from runback_replay.runs.endpoints import describe_endpoints, key_warnings
from runback_replay.trials.record import RunRecord, TrialRecord, TrialSummary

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
        self._resumed_by: list[str] = []
        self._unsaid: list[str] = []
        self._runs: list[RunRecord] = []
        self._said: set[str] = set()
        self._last_line = time.monotonic()

    @property
    def resume_hints(self) -> list[str]:
        return [f"`runback {command}` runs the rest." for command in dict.fromkeys(self._resumed_by)]

    @property
    def has_results(self) -> bool:
        return any(verdicts for _, verdicts in self._tasks.values())

    def started(self, run: RunRecord, done: Sequence[TrialSummary], /) -> None:
        self._runs.append(run)
        self._say_once(describe_endpoints([run]))
        self._say_once([f"Warning: {warning}" for warning in key_warnings(self._runs)])
        verdicts: Counter[str] = Counter(trial.grade.verdict for trial in done)
        name = printable(run.settings.name or run.id)
        task = self._progress.add_task(
            name, total=run.planned, completed=len(done), verdicts=_tally(verdicts)
        )
        self._tasks[run.id] = (task, verdicts)
        self._resumed_by.append(f"pilot --resume {run.pilot}" if run.pilot else f"replay --resume {run.id}")
        cost = f", roughly {dollars(run.estimate)} in all" if run.estimate and not done else ""
        self._unsaid.append(f"{run.id}: {count(run.planned - len(done), 'trial')} to run{cost}")
        if self._live:
            self._announce()
            self._progress.start()

    def finished(self, run: RunRecord, trial: TrialRecord, /) -> None:
        self._announce()
        self._say_once(trial.summary.adjusted)
        task, verdicts = self._tasks[run.id]
        verdicts[trial.summary.grade.verdict] += 1
        self._progress.update(task, advance=1, verdicts=_tally(verdicts))
        if not self._live and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.note(f"{run.id}: {verdicts.total():,} of {run.planned:,} done, {_tally(verdicts)}")

    def _say_once(self, lines: Sequence[str]) -> None:
        for line in lines:
            if line not in self._said:
                self._said.add(line)
                self.note(line)

    def _announce(self) -> None:
        """A log waits for the first result, so that a run which cannot start leaves only its error there."""
        while self._unsaid:
            self.note(self._unsaid.pop(0))

    def note(self, text: str) -> None:
        self._console.print(printable(text), soft_wrap=True)

    def close(self) -> None:
        if self._live:
            self._progress.stop()


def watch(work: Callable[[RunDisplay], Coroutine[object, object, T]], *, bar: bool = True) -> T:
    """Run `work`, which hands the display to the scheduler. Ctrl-C or SIGTERM says how to resume."""
    display = RunDisplay(bar=bar)
    allow_many_connections()

    async def until_terminated() -> T:
        task = asyncio.ensure_future(work(display))
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        return await task

    try:
        return asyncio.run(until_terminated())
    except (KeyboardInterrupt, asyncio.CancelledError):
        display.close()
        display.note(" ".join(["Stopped. Finished trials are kept.", *display.resume_hints]))
        raise typer.Exit(130) from None
    except RunbackError as error:
        if display.has_results:
            raise RunbackError(
                " ".join([f"{error}\nFinished trials are kept.", *display.resume_hints])
            ) from None
        raise
    finally:
        display.close()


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
