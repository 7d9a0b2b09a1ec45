"""`runback worker`: a session, in a process of its own, for each batch that is waiting.

A fresh process imports the team's agent and world as they are now, not as an earlier run found them. It also
keeps one run's environment from another's, and lets the worker outlive a trial that crashes.
"""

import asyncio
import faulthandler
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path

from runback_proxy.errors import RunbackError
from runback_proxy.store.database import StoreError
from runback_proxy.store.store import Store
from runback_replay.queue.tables import (
    CONNECTION_PREFIX,
    DATABASE_ERRORS,
    SILENCE,
    Batch,
    Note,
    Queue,
    open_queue,
)

_POLL_SECONDS = 0.25
_SECONDS_TO_HAND_BACK = 5.0
_FALSE_STARTS = 3
_FINISH, _HAND_BACK = signal.SIGTERM, signal.SIGUSR1


@dataclass(frozen=True, slots=True)
class WorkerSettings:
    """The flags of `runback worker`. `concurrency` is for each batch, and `grace` is in seconds."""

    suites: tuple[Path, ...]
    concurrency: int | None
    grace: float


async def work(store: Store, settings: WorkerSettings, note: Note) -> None:
    """Serve until SIGTERM or SIGINT. `note` is sent to other processes, so must be a module's function."""
    async with open_queue(store, note) as queue:
        await _Worker(store, queue, settings, note).run()


class _Worker:
    """Starts a session for each live batch, starts another if it crashes, and passes signals on."""

    def __init__(self, store: Store, queue: Queue, settings: WorkerSettings, note: Note) -> None:
        self._store, self._queue, self._settings, self._note = store, queue, settings, note
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._children: dict[str, tuple[Batch, BaseProcess]] = {}
        self._refused: set[str] = set()
        self._deadline: float | None = None

    async def run(self) -> None:
        serving = asyncio.create_task(self._serve())
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stop, serving)
        self._note(f"Worker {self._name} is waiting for trials from {self._store.name}.")
        try:
            with suppress(asyncio.CancelledError):
                await serving
        finally:
            await self._signal_and_wait(_FINISH)
            self._deadline = time.monotonic() + _SECONDS_TO_HAND_BACK
            await self._signal_and_wait(_HAND_BACK)
            for session, (_, process) in self._children.items():
                process.kill()
                with suppress(*DATABASE_ERRORS):
                    await self._queue.end_session(session)

    def _stop(self, serving: asyncio.Task[None]) -> None:
        serving.cancel()
        grace = self._settings.grace if self._deadline is None else 0
        if grace and self._children:
            self._note(f"Stopping. Trials under way have {grace:g} s; another signal hands them back now.")
        self._deadline = time.monotonic() + grace

    async def _signal_and_wait(self, number: signal.Signals) -> None:
        processes = [process for _, process in self._children.values()]
        for process in processes:
            if process.pid and process.is_alive():
                os.kill(process.pid, number)
        while any(each.is_alive() for each in processes) and time.monotonic() < (self._deadline or 0):  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    async def _serve(self) -> None:
        while True:
            await self._queue.retry_on_outage(self._step)
            await asyncio.sleep(_POLL_SECONDS)

    async def _step(self) -> None:
        for session, (batch, process) in list(self._children.items()):
            if (code := process.exitcode) is not None:
                await self._clean_up(batch, session, code)
                del self._children[session]
        served = {batch.id for batch, _ in self._children.values()}
        for batch in await self._queue.batches():
            if batch.live and batch.id not in served | self._refused:
                self._start(batch, await self._queue.add_session(batch, self._name))

    def _start(self, batch: Batch, session: str) -> None:
        url = self._store.engine.url.update_query_dict({"application_name": CONNECTION_PREFIX + session})
        # These go through a pipe, so the password is in no command line.
        arguments = (url.render_as_string(hide_password=False), batch, session, self._settings, self._note)
        process = multiprocessing.get_context("spawn").Process(target=_session_main, args=arguments)
        # Ctrl-C reaches the whole group, and it is the worker that decides what follows.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            process.start()
        finally:
            signal.signal(signal.SIGINT, handler)
        self._children[session] = batch, process
        self._note(f"{batch}: taking trials.")

    async def _clean_up(self, batch: Batch, session: str, code: int) -> None:
        await self._queue.end_session(session)
        ours = [each for each in await self._queue.sessions(batch) if each.worker == self._name]
        if code:
            ending = f"signal {-code}" if code < 0 else f"exit code {code}"
            self._note(f"{batch}: the trials' process ended with {ending}.")
            # One that never asked for a trial cannot blame a trial.
            if sum(each.worker_id is None for each in ours) >= _FALSE_STARTS:
                await self._queue.give_up(session, f"Its process keeps ending with {ending}.")
                self._refused.add(batch.id)
        elif any(each.problem for each in ours):
            self._refused.add(batch.id)
        else:
            self._note(f"{batch}: no more to do.")


def _session_main(db: str, batch: Batch, name: str, settings: WorkerSettings, note: Note) -> None:
    # Unlike SIG_IGN, this is not passed on to an agent's command.
    signal.signal(signal.SIGINT, lambda *_: None)
    threading.Thread(target=_follow_parent, daemon=True).start()
    try:
        with Store.open(db) as store:
            asyncio.run(_run_session(store, batch, name, settings, note))
    except RunbackError as error:
        note(f"{batch}: {error}")
        sys.exit(1)


def _follow_parent() -> None:
    """Killing the worker ends its trials too."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), _HAND_BACK)
        time.sleep(_SECONDS_TO_HAND_BACK)
        os._exit(1)


def _exit_if_blocked() -> None:
    """If a trial blocks the event loop, say where, and exit. Its trials went to others long before."""
    faulthandler.dump_traceback_later(4 * SILENCE, exit=True)
    asyncio.get_running_loop().call_later(1, _exit_if_blocked)


async def _run_session(store: Store, batch: Batch, name: str, settings: WorkerSettings, note: Note) -> None:
    # The worker itself runs no trial, and is spared these imports.
    from runback_replay.queue.session import Session
    from runback_replay.runs.repository import RunRepository

    _exit_if_blocked()
    # The worker reports outages.
    async with open_queue(store, lambda _: None) as queue:
        try:
            session = Session(queue, RunRepository(store), batch, name, settings.concurrency)
            for number in (_FINISH, _HAND_BACK):
                stop = partial(session.stop, hand_back=number == _HAND_BACK)
                asyncio.get_running_loop().add_signal_handler(number, stop)
            await session.run(settings.suites)
        except StoreError:
            raise
        except RunbackError as error:
            note(f"{batch}: giving up. {error}")
            await queue.give_up(name, str(error))
