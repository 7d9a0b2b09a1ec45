"""`runback worker`: a process for each batch that is waiting.

A fresh process imports the team's agent and world as they are now, not as an earlier run found them. It also
keeps one run's environment from another's, and lets the worker outlive a trial that crashes.
"""

import asyncio
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path

from runback_proxy.errors import RunbackError
from runback_proxy.store.database import StoreError
from runback_proxy.store.store import Store
from runback_replay.queue.board import SILENCE, Batch, Board, Note, open_board

_POLL_SECONDS = 0.25
_SECONDS_TO_HAND_BACK = 5.0
_FALSE_STARTS = 3
_GAVE_UP = 78
_FINISH, _HAND_BACK = signal.SIGTERM, signal.SIGUSR1


@dataclass(frozen=True, slots=True)
class WorkerSettings:
    """`concurrency` is the most trials of one batch at once. `grace` is seconds for them after a signal."""

    suites: tuple[Path, ...]
    concurrency: int | None
    grace: float


@dataclass(slots=True)
class _Child:
    batch: Batch
    shift: int
    process: BaseProcess
    stuck: bool = False


async def work(store: Store, settings: WorkerSettings, note: Note) -> None:
    """Until SIGTERM or SIGINT. `note` is sent to other processes, so it must be a module's function."""
    async with open_board(store, note) as board:
        await _Worker(store, board, settings, note).run()


class _Worker:
    def __init__(self, store: Store, board: Board, settings: WorkerSettings, note: Note) -> None:
        self._store = store
        self._board = board
        self._settings = settings
        self._note = note
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._children: dict[str, _Child] = {}
        self._refused: set[str] = set()
        self._false_starts: Counter[str] = Counter()
        self._stop_by: float | None = None

    async def run(self) -> None:
        serving = asyncio.create_task(self._serve())
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stop, serving)
        self._note(f"Worker {self._name} is waiting for trials from {self._store.name}.")
        try:
            with suppress(asyncio.CancelledError):
                await serving
        finally:
            await self._end_children()

    def _stop(self, serving: asyncio.Task[None]) -> None:
        serving.cancel()
        if self._stop_by is None and self._children:
            grace = self._settings.grace
            self._note(f"Stopping. Trials under way have {grace:g} s; another signal hands them back now.")
        self._stop_by = time.monotonic() + (self._settings.grace if self._stop_by is None else 0)

    async def _serve(self) -> None:
        while True:
            await self._board.patiently(self._step)
            await asyncio.sleep(_POLL_SECONDS)

    async def _step(self) -> None:
        for child in list(self._children.values()):
            if child.process.is_alive():
                await self._kill_if_stuck(child)
            else:
                await self._bury(child)
        for batch in await self._board.live_batches():
            if batch.id not in self._children and batch.id not in self._refused:
                self._start(batch, await self._board.join(batch, self._name))

    def _start(self, batch: Batch, shift: int) -> None:
        url = self._store.engine.url.update_query_dict(
            {"application_name": self._board.connection_name(shift)}
        )
        # These go through a pipe, so the password is in no command line.
        arguments = (url.render_as_string(hide_password=False), batch, shift, self._settings, self._note)
        process = multiprocessing.get_context("spawn").Process(target=_shift_main, args=arguments)
        # Ctrl-C reaches the whole group, and it is the worker that decides what follows.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            process.start()
        finally:
            signal.signal(signal.SIGINT, handler)
        self._children[batch.id] = _Child(batch, shift, process)
        self._note(f"{_runs(batch)}: taking trials.")

    async def _kill_if_stuck(self, child: _Child) -> None:
        """Such as by an endless loop in a trial. It has lost its trials long before."""
        if await self._board.silent_for(child.shift, 4 * SILENCE):
            child.stuck = True
            child.process.kill()

    async def _bury(self, child: _Child) -> None:
        batch, code = child.batch, child.process.exitcode
        if code == _GAVE_UP:
            self._refused.add(batch.id)
        elif code == 0:
            self._note(f"{_runs(batch)}: no more to do.")
        else:
            ending = f"signal {-code}" if code and code < 0 else f"exit code {code}"
            fate = "had fallen silent, and was ended" if child.stuck else f"ended with {ending}"
            self._note(f"{_runs(batch)}: the trials' process {fate}.")
            self._false_starts[batch.id] += not (child.stuck or await self._board.held(child.shift))
            if self._false_starts[batch.id] >= _FALSE_STARTS:
                self._refused.add(batch.id)
                await self._board.give_up(child.shift, f"Its process keeps ending with {ending}.")
        await self._board.leave(child.shift)
        del self._children[batch.id]

    async def _end_children(self) -> None:
        self._signal(_FINISH)
        while self._any_alive() and time.monotonic() < (self._stop_by or 0):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        self._signal(_HAND_BACK)
        for child in self._children.values():
            await asyncio.to_thread(child.process.join, _SECONDS_TO_HAND_BACK)
            child.process.kill()
            with suppress(StoreError):
                await self._board.leave(child.shift)

    def _any_alive(self) -> bool:
        return any(child.process.is_alive() for child in self._children.values())

    def _signal(self, number: signal.Signals) -> None:
        for child in self._children.values():
            if child.process.pid and child.process.is_alive():
                os.kill(child.process.pid, number)


def _runs(batch: Batch) -> str:
    return ", ".join(batch.runs)


def _shift_main(db: str, batch: Batch, shift: int, settings: WorkerSettings, note: Note) -> None:
    # Unlike SIG_IGN, this is not passed on to an agent's command.
    signal.signal(signal.SIGINT, lambda *_: None)
    threading.Thread(target=_follow_parent, daemon=True).start()
    try:
        with Store.open(db) as store:
            code = asyncio.run(_run_shift(store, batch, shift, settings, note))
    except RunbackError as error:
        note(f"{_runs(batch)}: {error}")
        code = 1
    sys.exit(code)


def _follow_parent() -> None:
    """Killing the worker ends its trials too."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), _HAND_BACK)
        time.sleep(_SECONDS_TO_HAND_BACK)
        os._exit(1)


async def _run_shift(store: Store, batch: Batch, number: int, settings: WorkerSettings, note: Note) -> int:
    # The worker itself runs no trial, and is spared these imports.
    from runback_replay.queue.shift import Shift
    from runback_replay.runs.repository import RunRepository

    loop = asyncio.get_running_loop()
    # The worker reports outages.
    async with open_board(store, lambda _: None) as board:
        try:
            shift = Shift(board, RunRepository(store), batch, number, settings.concurrency)
            loop.add_signal_handler(_FINISH, shift.leave_within, settings.grace)
            loop.add_signal_handler(_HAND_BACK, shift.leave_within, 0)
            await shift.run(settings.suites)
        except StoreError:
            raise
        except RunbackError as error:
            note(f"{_runs(batch)}: giving up. {error}")
            await board.give_up(number, str(error))
            return _GAVE_UP
    return 0
