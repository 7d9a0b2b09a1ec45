"""The waiting command's side: offering trials to workers, and gathering their results.

The queue is topped up as trials end, and never holds more than the concurrency limit. That keeps the limit
and the arms' order across any number of workers, and leaves nothing to spend on if this process dies.
"""

import asyncio
import hashlib
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from msgspec.structs import replace
from procrastinate.jobs import Status as JobStatus

from runback_proxy.errors import RunbackError
from runback_proxy.store.database import StoreError
from runback_proxy.store.store import Store
from runback_replay.basics.verdict import Grade
from runback_replay.customers.human import Person
from runback_replay.models.metering import add_spends
from runback_replay.queue.board import BEAT, CAPPED, STORED, Batch, Board, Note, Ticket, TrialKey, open_board
from runback_replay.runs.repository import HEARTBEAT, RunRepository
from runback_replay.runs.runner import trial_seed
from runback_replay.runs.scheduler import Observer, interleave, spent_so_far
from runback_replay.specs.run_settings import SuiteSource
from runback_replay.specs.scenario_set import ScenarioSet
from runback_replay.trials.record import RunRecord, Status, Transcript, TrialRecord, TrialSummary

TRIES = 3
_POLL_SECONDS = 0.05
# Long enough for a worker that is running to notice the batch.
_SECONDS_FOR_A_WORKER = 3.0
_SECONDS_TO_STOP = 5.0


class _TakenOver(RunbackError):
    pass


async def execute_on_queue(
    store: Store,
    note: Note,
    repository: RunRepository,
    runs: Sequence[RunRecord],
    scenarios: ScenarioSet,
    *,
    observer: Observer | None = None,
    person: Person | None = None,
) -> list[RunRecord]:
    """As `scheduler.execute`, with the trials run by `runback worker`. `note` hears news of the workers."""
    runs = list(runs)
    status: Status | None = "stopped"
    try:
        if person or any(run.settings.customer.strategy == "human" for run in runs):
            raise RunbackError("A `human` customer needs this terminal, so run it without --queue.")
        async with open_board(store, note) as board:
            ids = [run.id for run in runs]
            for earlier in await board.batches_of(ids):
                await _wind_up(board, earlier, runs)
            done = {run.id: repository.summaries(run) for run in runs}
            lock = None if scenarios.isolated else _lock_of(runs[0])
            batch = await board.open_batch(ids, spent_so_far(runs, done))
            dispatcher = _Dispatcher(board, batch, repository, runs, done, lock, observer, note)
            try:
                status = await dispatcher.run()
            finally:
                # What cannot be cleared away now stops by itself, for want of a heartbeat.
                with suppress(StoreError):
                    if await board.renew(batch):
                        await _wind_up(board, batch, runs)
    except _TakenOver:
        status = None
        raise
    except (asyncio.CancelledError, KeyboardInterrupt):
        status = "interrupted"
        raise
    finally:
        if status:
            runs = [replace(run, status=status) for run in runs]
            for run in runs:
                repository.update(run)
    return runs


async def _wind_up(board: Board, batch: Batch, runs: list[RunRecord]) -> None:
    """Stop the batch's trials, and put what they had spent into `runs`."""
    await board.close_batch(batch)
    deadline = time.monotonic() + _SECONDS_TO_STOP
    while time.monotonic() < deadline:
        if not any(t.status == JobStatus.DOING and not t.lost for t in await board.tickets(batch)):
            break
        await asyncio.sleep(_POLL_SECONDS)
    unsettled = await board.remove_batch(batch)
    runs[:] = [
        replace(run, abandoned=add_spends([run.abandoned, *(shift.get(run.id, {}) for shift in unsettled)]))
        for run in runs
    ]


def _lock_of(run: RunRecord) -> str:
    source = run.settings.source
    backend = source.world.backend if isinstance(source, SuiteSource) else None
    return hashlib.sha256((backend or run.provenance.digest).encode(errors="replace")).hexdigest()[:16]


class _Dispatcher:
    """Each step reads the queue afresh and can be repeated, since an outage may cut it off anywhere."""

    def __init__(
        self,
        board: Board,
        batch: Batch,
        repository: RunRepository,
        runs: Sequence[RunRecord],
        done: dict[str, list[TrialSummary]],
        lock: str | None,
        observer: Observer | None,
        note: Note,
    ) -> None:
        self._board = board
        self._batch = batch
        self._repository = repository
        self._runs = {run.id: run for run in runs}
        self._lock = lock
        self._observer = observer
        self._note = note
        self._width = 1 if lock else runs[0].settings.limits.concurrency
        self._waiting = deque(TrialKey(run.id, name, number) for run, name, number in interleave(runs, done))
        # The trials that have left `_waiting` and have no result, in order.
        self._started: dict[TrialKey, None] = {}
        self._losses: Counter[TrialKey] = Counter()
        self._counted: set[int] = set()
        self._capped = False
        self._told: set[str] = set()
        self._checked = 0.0
        self._attended = time.monotonic()
        if observer:
            for run in runs:
                observer.started(run, done[run.id])

    async def run(self) -> Status:
        alive = asyncio.create_task(self._keep_runs_alive())
        try:
            while await self._board.patiently(self._step):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            alive.cancel()
        return "capped" if self._started or self._waiting else "finished"

    async def _keep_runs_alive(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT.total_seconds())
            for run in self._runs.values():
                with suppress(StoreError):
                    await asyncio.to_thread(self._repository.add_trials, run, [])

    async def _step(self) -> bool:
        """Whether there is more to wait for."""
        if time.monotonic() - self._checked > BEAT:
            await self._check_on_workers()
            self._checked = time.monotonic()
        tickets = await self._board.tickets(self._batch)
        pending = [t for t in tickets if t.status in (JobStatus.TODO, JobStatus.DOING) and not t.lost]
        if over := [ticket for ticket in tickets if ticket not in pending]:
            # All of them first: storing an error would wait for the lock that any one may hold.
            for shift in {ticket.shift for ticket in over if ticket.lost and ticket.shift}:
                await self._board.cut_off(shift)
            for ticket in over:
                await self._settle(ticket)
            await self._board.withdraw(over)
        if self._capped:
            return any(ticket.status == JobStatus.DOING for ticket in pending)
        if trials := self._next({ticket.trial for ticket in pending}):
            await self._board.offer(self._batch, trials, self._lock)
        return bool(self._started)

    def _next(self, offered: set[TrialKey]) -> list[TrialKey]:
        while self._waiting and len(self._started) < self._width:
            self._started[self._waiting.popleft()] = None
        # A trial that crashes its process takes its neighbours along, so a last try is made alone.
        suspect = next((trial for trial in self._started if self._losses[trial] == TRIES - 1), None)
        if suspect:
            return [] if offered else [suspect]
        return [trial for trial in self._started if trial not in offered]

    async def _settle(self, ticket: Ticket) -> None:
        trial = ticket.trial
        self._capped |= ticket.status == CAPPED
        if trial not in self._started:
            return
        run = self._runs[trial.run]
        # A shift may have stored its result, and died or been stopped before it could say so.
        record = await asyncio.to_thread(self._stored, run, trial)
        if record is None and (ticket.lost or ticket.status == STORED):
            if ticket.id not in self._counted:
                self._counted.add(ticket.id)
                self._losses[trial] += 1
                again = "It will be run again." if self._losses[trial] < TRIES else "It ends as an error."
                self._note(f"Trial {trial.number} of {trial.scenario} was lost with its worker. {again}")
            if self._losses[trial] == TRIES:
                await asyncio.to_thread(self._repository.add_trials, run, [_given_up(run, trial)])
                record = await asyncio.to_thread(self._stored, run, trial)
        if record:
            del self._started[trial]
            if self._observer:
                self._observer.finished(run, record)

    def _stored(self, run: RunRecord, trial: TrialKey) -> TrialRecord | None:
        try:
            return self._repository.trial(run, trial.scenario, trial.number)
        except StoreError:
            raise
        except RunbackError:
            return None

    async def _check_on_workers(self) -> None:
        if not await self._board.renew(self._batch):
            raise _TakenOver(f"Another command has resumed {', '.join(self._runs)}, and goes on with it.")
        if self._lock:
            await self._board.free_lock(self._lock)
        shifts = await self._board.shifts(self._batch)
        problems = [f"Worker {shift.worker} gave up: {shift.problem}" for shift in shifts if shift.problem]
        if any(shift.active for shift in shifts):
            self._attended = time.monotonic()
            self._tell(problems)
        elif time.monotonic() - self._attended > _SECONDS_FOR_A_WORKER:
            if problems and all(shift.problem for shift in {s.worker: s for s in shifts}.values()):
                raise RunbackError("\n".join(["No worker can run these trials.", *problems]))
            state = "No worker is left" if shifts else "No worker has come yet"
            self._tell([*problems, f"{state}. Waiting for one: start `runback worker` with the same --db."])

    def _tell(self, news: Sequence[str]) -> None:
        for text in news:
            if text not in self._told:
                self._told.add(text)
                self._note(text)


def _given_up(run: RunRecord, trial: TrialKey) -> TrialRecord:
    summary = TrialSummary(
        scenario=trial.scenario,
        number=trial.number,
        seed=trial_seed(run.settings.seed, trial.scenario, trial.number),
        grade=Grade("error", f"its worker died or froze in each of {TRIES} tries"),
        started=datetime.now(UTC),
        duration=0.0,
    )
    return TrialRecord(summary, Transcript())
