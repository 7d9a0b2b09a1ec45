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
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace
from procrastinate.jobs import Job

from runback_proxy.errors import RunbackError
from runback_proxy.store.database import StoreError
from runback_proxy.store.store import Store
from runback_replay.basics.verdict import Grade
from runback_replay.customers.human import Person
from runback_replay.models.metering import add_spends
from runback_replay.queue.tables import BEAT, DATABASE_ERRORS, Batch, Note, Queue, open_queue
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
    """Another command has resumed these runs, so this one must leave their records alone."""


class QueuedTrial(Struct, frozen=True):
    """The arguments of a job."""

    run: str
    scenario: str
    number: int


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
        async with open_queue(store, note) as queue:
            ids = [run.id for run in runs]
            for earlier in await queue.batches():
                if set(earlier.runs) & set(ids):
                    await _wind_up(queue, earlier, runs)
            done = {run.id: repository.summaries(run) for run in runs}
            lock = None if scenarios.isolated else _lock_of(runs[0])
            batch = await queue.add_batch(ids, spent_so_far(runs, done))
            order = deque(QueuedTrial(run.id, name, number) for run, name, number in interleave(runs, done))
            width = 1 if lock else runs[0].settings.limits.concurrency
            by_id = {run.id: run for run in runs}
            dispatcher = _Dispatcher(queue, batch, repository, by_id, order, width, lock, observer, note)
            if observer:
                for run in runs:
                    observer.started(run, done[run.id])
            try:
                status = await dispatcher.run()
            finally:
                # What cannot be cleared away now stops by itself, for want of a heartbeat.
                with suppress(*DATABASE_ERRORS):
                    if await queue.renew(batch):
                        await _wind_up(queue, batch, runs)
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


async def _wind_up(queue: Queue, batch: Batch, runs: list[RunRecord]) -> None:
    """Stop the batch's trials, and put what they had spent into `runs`."""
    await queue.close_batch(batch)
    deadline = time.monotonic() + _SECONDS_TO_STOP
    while time.monotonic() < deadline:
        doing = list(await queue.jobs.list_jobs_async(queue=batch.id, status="doing"))
        if len(doing) <= len(await queue.stalled_jobs(batch)):
            break
        await asyncio.sleep(_POLL_SECONDS)
    for job in await queue.jobs.list_jobs_async(queue=batch.id):
        await queue.remove_job(job)
    await queue.jobs.delete_old_jobs(0, batch.id, include_failed=True, include_aborted=True)
    unsettled = await queue.remove_batch(batch)
    runs[:] = [
        replace(run, abandoned=add_spends([run.abandoned, *(each.get(run.id, {}) for each in unsettled)]))
        for run in runs
    ]


def _trial_of(job: Job) -> QueuedTrial:
    return msgspec.convert(job.task_kwargs, QueuedTrial)


def _lock_of(run: RunRecord) -> str:
    source = run.settings.source
    backend = source.world.backend if isinstance(source, SuiteSource) else None
    return hashlib.sha256((backend or run.provenance.digest).encode(errors="replace")).hexdigest()[:16]


@dataclass
class _Dispatcher:
    """Keeps a batch's queue topped up in order, retries stalled jobs, and counts each trial once."""

    _queue: Queue
    _batch: Batch
    _repository: RunRepository
    _runs: dict[str, RunRecord]
    _waiting: deque[QueuedTrial]
    _width: int
    _lock: str | None
    _observer: Observer | None
    _note: Note

    def __post_init__(self) -> None:
        # The trials that have left `_waiting` and have no result, in order.
        self._started: dict[QueuedTrial, None] = {}
        self._losses: Counter[QueuedTrial] = Counter()
        self._counted: set[tuple[int | None, int]] = set()
        self._told: set[str] = set()
        self._checked = 0.0
        self._attended = time.monotonic()

    async def run(self) -> Status:
        alive = asyncio.create_task(self._keep_runs_alive())
        try:
            while await self._queue.retry_on_outage(self._step):  # noqa: ASYNC110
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
            await self._recover(await self._queue.stalled_jobs(self._batch))
            self._checked = time.monotonic()
        jobs = list(await self._queue.jobs.list_jobs_async(queue=self._batch.id))
        offered = set(map(_trial_of, jobs))
        # A worker stores the result and then deletes the job.
        for trial in [trial for trial in self._started if trial not in offered]:
            if record := await asyncio.to_thread(self._stored, trial):
                del self._started[trial]
                if self._observer:
                    self._observer.finished(self._runs[trial.run], record)
        if any(job.status == "failed" for job in jobs):
            # The cap is reached. Calls under way finish, since they are paid for.
            return any(job.status == "doing" for job in jobs)
        if trials := self._next(offered):
            # Jobs with the same lock never run at once, whichever batch they are in.
            job = partial(Job, queue=self._batch.id, task_name="trial", lock=self._lock, queueing_lock=None)
            await self._queue.jobs.batch_defer_jobs_async([job(task_kwargs=asdict(each)) for each in trials])
        return bool(self._started)

    def _next(self, offered: set[QueuedTrial]) -> list[QueuedTrial]:
        while self._waiting and len(self._started) < self._width:
            self._started[self._waiting.popleft()] = None
        # A trial that crashes its process takes its neighbours along, so a last try is made alone.
        suspect = next((trial for trial in self._started if self._losses[trial] == TRIES - 1), None)
        if suspect:
            return [] if offered else [suspect]
        return [trial for trial in self._started if trial not in offered]

    async def _recover(self, stalled: Sequence[Job]) -> None:
        # All of them first: storing an error would wait for the lock that any one may hold.
        for worker_id in {job.worker_id for job in stalled if job.worker_id}:
            await self._queue.disconnect(worker_id)
        for job in stalled:
            trial = _trial_of(job)
            # A worker may have stored its result, and died before it could say so.
            if not await asyncio.to_thread(self._stored, trial):
                if (job.id, job.attempts) not in self._counted:
                    # `job.attempts` also counts hand-backs, which are no fault of the trial.
                    self._counted.add((job.id, job.attempts))
                    self._losses[trial] += 1
                    again = "It will be run again." if self._losses[trial] < TRIES else "It ends as an error."
                    self._note(f"Trial {trial.number} of {trial.scenario} was lost with its worker. {again}")
                if self._losses[trial] < TRIES - 1:
                    await self._queue.jobs.retry_job(job)
                    continue
                if self._losses[trial] >= TRIES:
                    run = self._runs[trial.run]
                    await asyncio.to_thread(self._repository.add_trials, run, [_given_up(run, trial)])
            # `_next` offers a last try anew, once it can run alone.
            await self._queue.remove_job(job)

    def _stored(self, trial: QueuedTrial) -> TrialRecord | None:
        try:
            return self._repository.trial(self._runs[trial.run], trial.scenario, trial.number)
        except StoreError:
            raise
        except RunbackError:
            return None

    async def _check_on_workers(self) -> None:
        if not await self._queue.renew(self._batch):
            raise _TakenOver(f"Another command has resumed {', '.join(self._runs)}, and goes on with it.")
        if self._lock:
            # The jobs of a command that was killed would hold the lock for ever.
            abandoned = {batch.id for batch in await self._queue.batches() if batch.abandoned}
            for job in await self._queue.jobs.list_jobs_async(lock=self._lock):
                if job.queue in abandoned:
                    await self._queue.remove_job(job)
        sessions = await self._queue.sessions(self._batch)
        problems = [f"Worker {each.worker} gave up: {each.problem}" for each in sessions if each.problem]
        if any(session.active for session in sessions):
            self._attended = time.monotonic()
            self._tell(problems)
        elif time.monotonic() - self._attended > _SECONDS_FOR_A_WORKER:
            if problems and {s.worker for s in sessions} == {s.worker for s in sessions if s.problem}:
                raise RunbackError("\n".join(["No worker can run these trials.", *problems]))
            state = "No worker is left" if sessions else "No worker has come yet"
            self._tell([*problems, f"{state}. Waiting for one: start `runback worker` with the same --db."])

    def _tell(self, news: Sequence[str]) -> None:
        for text in news:
            if text not in self._told:
                self._told.add(text)
                self._note(text)


def _given_up(run: RunRecord, trial: QueuedTrial) -> TrialRecord:
    summary = TrialSummary(
        scenario=trial.scenario,
        number=trial.number,
        seed=trial_seed(run.settings.seed, trial.scenario, trial.number),
        grade=Grade("error", f"its worker died or froze in each of {TRIES} tries"),
        started=datetime.now(UTC),
        duration=0.0,
    )
    return TrialRecord(summary, Transcript())
