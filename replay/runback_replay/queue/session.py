"""A worker's session on one batch: Procrastinate's worker, with a trial as its task."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from procrastinate import App, BaseRetryStrategy, JobContext, RetryDecision
from procrastinate.jobs import Job
from procrastinate.manager import JobManager

from runback_proxy.errors import RunbackError
from runback_replay.models.client import ModelClient
from runback_replay.models.endpoint import Endpoint
from runback_replay.models.metering import Budget, CapReached, MeteredCall, spend_by_caller
from runback_replay.models.settings import Limits
from runback_replay.queue.tables import BEAT, DATABASE_ERRORS, SILENCE, Batch, Queue
from runback_replay.runs.factories import load_scenarios
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.runner import Runner, open_runner
from runback_replay.specs.run_settings import SuiteSource
from runback_replay.specs.scenario_set import ScenarioSet
from runback_replay.trials.record import RunRecord

_ERRORS_IN_A_ROW = 10

# Procrastinate would print a traceback for each trial that is handed back or reaches the cap.
logging.getLogger("procrastinate").addHandler(logging.NullHandler())


class Session:
    """Runs one batch's trials on this worker, at most `most` at once.

    If it cannot go on, as with a bad key or another suite, it returns them to the queue and raises
    `RunbackError`.
    """

    def __init__(
        self, queue: Queue, repository: RunRepository, batch: Batch, session: str, most: int | None
    ) -> None:
        if batch.runback != version("runback"):
            raise RunbackError(f"It has Runback {version('runback')}, and the command has {batch.runback}.")
        self._queue = queue
        self._repository = repository
        self._batch = batch
        self._id = session
        self._runs = [repository.find(run).run for run in batch.runs]
        self._share = _SharedLimits(self._runs[0].settings.limits)
        self._most = most or self._share.limits.concurrency
        self._runners: dict[str, Runner] = {}
        self._worker: asyncio.Task[None] | None = None
        self._worker_id: int | None = None
        self._running: dict[asyncio.Task[Any], Job] = {}
        self._stopping = False
        self._failure: Exception | None = None
        self._errors = 0
        self._next_extra = 0.0
        self._reporting = asyncio.Lock()
        self._writing = asyncio.Lock()

    def stop(self, *, hand_back: bool) -> None:
        """Take no more trials. Those under way finish, unless they are to be handed back."""
        if self._worker and not self._stopping:
            self._worker.cancel()
        self._stopping = True
        if hand_back:
            self._cancel(self._running)

    async def run(self, suites: Sequence[Path]) -> None:
        async with AsyncExitStack() as stack:
            stack.callback(asyncio.create_task(self._keep_in_touch()).cancel)
            scenarios = await asyncio.to_thread(find_scenarios, self._runs[0], suites)
            for run in self._runs:
                client = await stack.enter_async_context(self._share.client(run.id))
                self._runners[run.id] = await stack.enter_async_context(open_runner(run, scenarios, client))
            self._worker = asyncio.create_task(self._queue.retry_on_outage(self._work))
            try:
                await asyncio.wait([self._worker])
            finally:
                self.stop(hand_back=True)
                with suppress(asyncio.CancelledError):
                    await self._worker
        if self._failure:
            raise self._failure

    async def _work(self) -> None:
        """Run Procrastinate's worker. In an outage it finishes its trials and ends, and is then run again."""
        app = App(connector=self._queue.connector)
        app.job_manager = _SessionJobs(self._queue, self._has_room, self._report)
        app.task(name="trial", pass_context=True, retry=_RetryUnlessCapped())(self._trial)
        while not self._stopping:
            await app.run_worker_async(
                queues=[self._batch.id],
                concurrency=self._most,
                delete_jobs="successful",
                install_signal_handlers=False,
                # No notification comes for a retry or a freed lock, and listening takes a connection.
                listen_notify=False,
                fetch_job_polling_interval=0.05,
                # It prunes other workers by this, and must not do so for an outage that all went through.
                stalled_worker_timeout=24 * 3600,
            )

    async def _has_room(self, worker_id: int) -> bool:
        """Up to an equal part of the run's limit, and now and then a trial that the others have left."""
        if worker_id != self._worker_id:
            self._worker_id = worker_id
            await self._report()
        part = math.ceil(self._share.limits.concurrency / self._share.workers)
        if len(self._running) < part or time.monotonic() > self._next_extra:
            self._next_extra = time.monotonic() + BEAT
            return True
        return False

    async def _trial(self, context: JobContext, run: str, scenario: str, number: int) -> None:
        task = asyncio.current_task()
        if self._stopping or task is None:
            raise asyncio.CancelledError
        runner, retry = self._runners[run], self._queue.retry_on_outage
        try:
            self._running[task] = context.job
            try:
                record = await runner.trial(scenario, number)
            finally:
                # A result is paid for, so nothing cancels its storing.
                del self._running[task]
            await retry(self._report)
            # After a freeze the result may be a mere time-out, and the trial is another's by now.
            if not await retry(partial(_still_held, self._queue.jobs, context.job)):
                return
            # Writers take turns in any case, and each that waited there would hold a connection.
            async with self._writing:
                await retry(partial(asyncio.to_thread, self._repository.add_trials, runner.run, [record]))
        except CapReached:
            raise
        except Exception as error:
            self._fail(error)
            raise
        for call in record.transcript.calls:
            self._share.unsettled[run].pop(call.id, None)
        grade = record.summary.grade
        self._errors = self._errors + 1 if grade.verdict == "error" else 0
        if self._errors >= _ERRORS_IN_A_ROW:
            # Errors come quickly, so one broken worker would take most of the trials.
            text = f"{self._errors} trials in a row ended in an error, the last as {grade.reason}"
            self._fail(RunbackError(text))

    def _fail(self, error: Exception) -> None:
        self._failure = self._failure or error
        self.stop(hand_back=True)

    def _cancel(self, trials: Iterable[asyncio.Task[Any]]) -> None:
        for task in trials:
            if task in self._running and not task.cancelling():
                task.cancel()

    async def _keep_in_touch(self) -> None:
        """Exchange spending, and drop the trials that nobody waits for or that were given to another."""
        heard = time.monotonic()
        while True:
            try:
                await self._report()
                if not any(each.id == self._batch.id and each.live for each in await self._queue.batches()):
                    self.stop(hand_back=True)
                running = dict(self._running)
                held = set(map(_try, await self._queue.jobs.list_jobs_async(queue=self._batch.id)))
                self._cancel(task for task, job in running.items() if _try(job) not in held)
                heard = time.monotonic()
            except DATABASE_ERRORS:
                if time.monotonic() - heard > SILENCE:
                    # By now these trials may be another's, and two must not share a backend.
                    self._cancel(self._running)
            await asyncio.sleep(BEAT)

    async def _report(self) -> None:
        # One at a time, so that older figures never overwrite newer ones.
        async with self._reporting:
            if self._worker_id:
                # Procrastinate's own heartbeat ends at its first failure, and while trials finish at a stop.
                await self._queue.jobs.update_heartbeat(self._worker_id)
            unsettled = {run: spend_by_caller(calls.values()) for run, calls in self._share.unsettled.items()}
            await self._queue.report(self._id, self._worker_id, self._share.spent, unsettled)
            sessions = await self._queue.sessions(self._batch)
        others = sum(session.spent for session in sessions if session.id != self._id)
        self._share.update(self._batch.spent + others, sum(session.active for session in sessions))


def find_scenarios(run: RunRecord, suites: Sequence[Path]) -> ScenarioSet:
    """The run's own scenarios, from one of `suites` or from where the run was started."""
    source = run.settings.source
    places = [source]
    if isinstance(source, SuiteSource):
        places[:0] = [replace(source, folder=str(folder)) for folder in suites]
    faults = []
    for place in places:
        if isinstance(place, SuiteSource) and not Path(place.folder).is_dir():
            faults.append(f"There is no folder {place.folder}.")
            continue
        try:
            scenarios = load_scenarios(place)
        except RunbackError as error:
            faults.append(str(error))
            continue
        if scenarios.has_digest(run.provenance.digest):
            return scenarios
        faults.append(f"{scenarios.provenance.name} differs from what the run began with.")
    if isinstance(source, SuiteSource):
        faults.append("Give the worker an exact copy of the suite, with --suite DIR.")
    raise RunbackError(" ".join(dict.fromkeys(faults)))


class _RetryUnlessCapped(BaseRetryStrategy):
    """Puts a trial that was cut off back on the queue. So a failed job means that the cap was reached."""

    def get_retry_decision(self, *, exception: BaseException, job: Job) -> RetryDecision | None:
        return None if isinstance(exception, CapReached) else RetryDecision()


class _SessionJobs(JobManager):
    """The job manager of a session's worker. It takes only its share, and ends only a job that it holds.

    Procrastinate's own would let a frozen worker wake and end a job that another is running by now.
    """

    def __init__(
        self, queue: Queue, has_room: Callable[[int], Awaitable[bool]], report: Callable[[], Awaitable[None]]
    ) -> None:
        super().__init__(queue.connector)
        self._queue, self._has_room, self._report = queue, has_room, report

    async def fetch_job(self, queues: Iterable[str] | None, worker_id: int) -> Job | None:
        return await super().fetch_job(queues, worker_id) if await self._has_room(worker_id) else None

    async def finish_job(self, job: Job, *args: Any, **kwargs: Any) -> None:
        await self._release(job, partial(super().finish_job, job, *args, **kwargs))

    async def retry_job(self, job: Job, *args: Any, **kwargs: Any) -> None:
        await self._release(job, partial(super().retry_job, job, *args, **kwargs))

    async def _release(self, job: Job, release: Callable[[], Awaitable[None]]) -> None:
        async def attempt() -> None:
            # The waiting command adds up the spending as soon as no job is held.
            await self._report()
            if await _still_held(self, job):
                await release()

        await self._queue.retry_on_outage(attempt)


def _try(job: Job) -> tuple[object, ...]:
    """What tells one try of a job from the next."""
    return job.id, job.attempts, job.worker_id


async def _still_held(jobs: JobManager, job: Job) -> bool:
    return _try(job) in map(_try, await jobs.list_jobs_async(id=job.id))


class _SharedLimits(Budget):
    """This session's part of the spending cap and the rate.

    `spent` is its own spending in dollars. `unsettled` holds, by run, its calls that are in no stored trial.
    """

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits.max_cost)
        self.limits = limits
        self.spent = 0.0
        self.workers = 1
        self.unsettled: defaultdict[str, dict[str, MeteredCall]] = defaultdict(dict)
        self._endpoints: defaultdict[str, Endpoint] = defaultdict(lambda: _SharedEndpoint(self))

    def client(self, run: str) -> ModelClient:
        def count(call: MeteredCall) -> None:
            self.spent += call.cost or 0.0
            self.unsettled[run][call.id] = call

        return ModelClient(self.limits, budget=self, endpoints=self._endpoints, meter=count)

    def update(self, spent_by_others: float, workers: int) -> None:
        self._spent = spent_by_others + self.spent
        self.workers = max(1, workers)


class _SharedEndpoint(Endpoint):
    """An endpoint that is called at this session's part of the rate."""

    def __init__(self, share: _SharedLimits) -> None:
        super().__init__(share.limits.rate)
        self._share = share
        self._interval_alone = self._interval

    async def pace(self) -> None:
        self._interval = self._interval_alone * self._share.workers
        await super().pace()
