"""A run at the terminal: its progress, a person who plays the customer, and stopping it.

It all goes to standard error, so that `--json` stays clean.
"""

import asyncio
import os
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Coroutine, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TypeVar

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from runback.cli.terminal import console
from runback_proxy.errors import RunbackError
from runback_replay.api.listener import Listener
from runback_replay.basics.verdict import VERDICTS
from runback_replay.basics.wording import count, dollars, printable
from runback_replay.runs.endpoints import describe_endpoints
from runback_replay.specs.bench_settings import BenchSource
from runback_replay.specs.scenario import Scenario
from runback_replay.trials.record import RunRecord, TrialRecord, TrialSummary

_SECONDS_BETWEEN_LINES = 15
T = TypeVar("T")


class RunDisplay(Listener):
    """A bar for each run on a terminal, and an occasional line in a log."""

    def __init__(self) -> None:
        super().__init__(lambda text: self.note(f"Warning: {text}"))
        self._console = console(stderr=True)
        self._live = self._console.is_terminal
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
        self._said: set[str] = set()
        self._last_line = time.monotonic()

    @property
    def resume_hints(self) -> list[str]:
        return [f"`runback {command}` runs the rest." for command in dict.fromkeys(self._resumed_by)]

    def started(self, run: RunRecord, done: Sequence[TrialSummary], /) -> None:
        self._say_once(describe_endpoints([run]))
        super().started(run, done)
        verdicts: Counter[str] = Counter(trial.grade.verdict for trial in done)
        name = printable(run.settings.name or run.id)
        task = self._progress.add_task(
            name, total=run.planned, completed=len(done), verdicts=_tally(verdicts)
        )
        self._tasks[run.id] = (task, verdicts)
        command = (
            "pilot" if run.pilot else "bench" if isinstance(run.settings.source, BenchSource) else "replay"
        )
        self._resumed_by.append(f"{command} --resume {run.pilot or run.id}")
        cost = f", roughly {dollars(run.estimate)} in all" if run.estimate and not done else ""
        self._unsaid.append(f"{run.id}: {count(run.planned - len(done), 'trial')} to run{cost}")
        if self._live:
            self._announce()
            self._progress.start()

    def finished(self, run: RunRecord, trial: TrialRecord, /) -> None:
        super().finished(run, trial)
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

    def person(self) -> "TerminalPerson":
        self._live = False  # A bar would be drawn over what the person types.
        return TerminalPerson()

    def wait(self, work: Coroutine[object, object, T]) -> T:
        """SIGTERM stops the work as Ctrl-C does."""

        async def until_terminated() -> T:
            task = asyncio.ensure_future(work)
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
            return await task

        return asyncio.run(until_terminated())

    def close(self) -> None:
        if self._live:
            self._progress.stop()


@contextmanager
def watching(*, only_json: bool = False) -> Iterator[RunDisplay]:
    """Gives the driver's listener. When the work is stopped, this says how to resume it."""
    display = RunDisplay()
    allow_many_connections()
    try:
        # An agent in this process may print.
        with redirect_stdout(sys.stderr if only_json else sys.stdout):
            yield display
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


class TerminalPerson:
    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._spoken = False

    def begin(self, scenario: Scenario, number: int, /) -> None:
        self._spoken = False
        brief = scenario.customer
        self._show(
            f"\n{scenario.id}, trial {number}. You are the customer; an empty line ends the trial.", "bold"
        )
        self._show(f"Goal: {brief.goal}")
        for line in (*brief.facts, *brief.preferences):
            self._show(f"  - {line}")

    async def answer(self, heard: str | None, /) -> str:
        if heard is not None:
            self._show(f"\nagent> {heard}", "green")
        self._console.print("\nyou> ", end="", style="bold cyan")
        line = await asyncio.wrap_future(_read_line())
        if not line and not self._spoken:
            # With no one left to type, the agent would fail every remaining trial.
            raise RunbackError("The input ended before the last trial.")
        self._spoken = True
        return line.strip()

    def _show(self, text: str, style: str | None = None) -> None:
        self._console.print(printable(text), style=style, soft_wrap=True)


def _read_line() -> "Future[str]":
    """In a daemon thread, which unlike an executor's does not hold up the exit after Ctrl-C."""
    future: Future[str] = Future()
    future.set_running_or_notify_cancel()

    def read() -> None:
        line = b""
        while not line.endswith(b"\n") and (byte := os.read(sys.stdin.fileno(), 1)):
            line += byte
        future.set_result(line.decode(errors="replace"))

    threading.Thread(target=read, daemon=True).start()
    return future
