"""One worker's time on one batch: taking trials, running them and storing them."""

import asyncio
import math
import time
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path

from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.store.database import StoreError
from runback_replay.models.metering import CapReached
from runback_replay.queue.board import BEAT, CAPPED, HANDED_BACK, SILENCE, STORED, Batch, Board, Ticket
from runback_replay.queue.sharing import Share, sharing_client
from runback_replay.runs.factories import load_scenarios
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.runner import Runner, open_runner
from runback_replay.specs.run_settings import SuiteSource
from runback_replay.specs.scenario_set import ScenarioSet
from runback_replay.trials.record import RunRecord

_POLL_SECONDS = 0.05
_SECONDS_TO_STOP = 3.0
_ERRORS_IN_A_ROW = 10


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


class Shift:
    """`run` raises `RunbackError` when this worker is of no use to the batch, its trials handed back."""

    def __init__(
        self, board: Board, repository: RunRepository, batch: Batch, shift: int, most: int | None
    ) -> None:
        if batch.runback != version("runback"):
            raise RunbackError(f"It has Runback {version('runback')}, and the command has {batch.runback}.")
        self._board = board
        self._repository = repository
        self._batch = batch
        self._id = shift
        self._most = most or math.inf
        self._runs = [repository.find(run).run for run in batch.runs]
        self._share = Share(self._runs[0].settings.limits)
        self._runners: dict[str, Runner] = {}
        self._trials: dict[int, asyncio.Task[None]] = {}
        # Jobs whose trial has a result. It is paid for, and so is stored even while the shift leaves.
        self._storing: set[int] = set()
        self._capped = False
        self._leave_by = math.inf
        self._heard = time.monotonic()
        self._errors = 0
        self._beating = asyncio.Lock()
        self._writing = asyncio.Lock()

    def leave_within(self, seconds: float) -> None:
        """Take no more trials, and hand back those that have not ended in time."""
        self._leave_by = min(self._leave_by, time.monotonic() + seconds)

    async def run(self, suites: Sequence[Path]) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                heart = group.create_task(self._keep_beating())
                await self._open_and_work(suites)
                heart.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _open_and_work(self, suites: Sequence[Path]) -> None:
        scenarios = await asyncio.to_thread(find_scenarios, self._runs[0], suites)
        async with AsyncExitStack() as stack:
            for run in self._runs:
                client = await stack.enter_async_context(sharing_client(self._share, run.id))
                self._runners[run.id] = await stack.enter_async_context(open_runner(run, scenarios, client))
            await self._board.patiently(self._beat)
            stack.push_async_callback(self._hand_back)
            await self._work()

    async def _work(self) -> None:
        reviewed = time.monotonic()
        while self._leave_by == math.inf or (self._trials and time.monotonic() < self._leave_by):
            for job in [job for job, task in self._trials.items() if task.done()]:
                task = self._trials.pop(job)
                self._storing.discard(job)
                if not task.cancelled():
                    task.result()
            due = time.monotonic() - reviewed > BEAT
            try:
                if due:
                    reviewed = time.monotonic()
                    await self._review()
                await self._take(extra=due)
            except StoreError:
                if time.monotonic() - self._heard > SILENCE:
                    # By now these trials may be another's, and two must not share a backend.
                    self._cancel(self._trials)
            await asyncio.sleep(_POLL_SECONDS)

    async def _take(self, *, extra: bool) -> None:
        """Up to an equal part of the limit, and now and then a trial that the others have left."""
        part = math.ceil(self._share.limits.concurrency / self._share.workers)
        room = min(self._most, max(part, len(self._trials) + extra))
        while len(self._trials) < room and self._leave_by == math.inf and not self._capped:
            ticket = await self._board.take(self._batch, self._id)
            if ticket is None:
                return
            self._trials[ticket.id] = asyncio.create_task(self._trial(ticket))

    async def _review(self) -> None:
        """Stop trials that were given to another, and hand back jobs that an outage hid from us."""
        held = await self._board.held(self._id)
        self._cancel(self._trials.keys() - held)
        for job in held - self._trials.keys():
            await self._board.finish(job, HANDED_BACK)

    def _cancel(self, jobs: Iterable[int]) -> None:
        for job in set(jobs) - self._storing:
            if not self._trials[job].cancelling():
                self._trials[job].cancel()

    async def _trial(self, ticket: Ticket) -> None:
        runner, patiently = self._runners[ticket.trial.run], self._board.patiently
        try:
            record = await runner.trial(ticket.trial.scenario, ticket.trial.number)
        except CapReached:
            self._capped = True
            await patiently(self._beat)
            await patiently(partial(self._board.finish, ticket.id, CAPPED))
            return
        self._storing.add(ticket.id)
        await patiently(self._beat)
        # After a freeze the result may be a mere time-out, and the trial is another's by now.
        if ticket.id not in await patiently(partial(self._board.held, self._id)):
            return
        # Writers take turns in any case, and each that waited there would hold a connection.
        async with self._writing:
            await patiently(partial(asyncio.to_thread, self._repository.add_trials, runner.run, [record]))
        self._share.settle(runner.run.id, record.transcript.calls)
        await patiently(self._beat)
        await patiently(partial(self._board.finish, ticket.id, STORED))
        grade = record.summary.grade
        self._errors = self._errors + 1 if grade.verdict == "error" else 0
        if self._errors >= _ERRORS_IN_A_ROW:
            # Errors come quickly, so one broken worker would take most of the trials.
            raise RunbackError(
                f"{self._errors} trials in a row ended in an error, the last as {grade.reason}"
            )

    async def _hand_back(self) -> None:
        self._cancel(self._trials)
        if self._trials:
            await asyncio.wait(self._trials.values(), timeout=_SECONDS_TO_STOP)
        for task in self._trials.values():
            # Every trial meets the same bad key, which is told once.
            if task.done() and not task.cancelled():
                task.exception()
        with suppress(StoreError):
            await self._beat()
            for job in await self._board.held(self._id):
                await self._board.finish(job, HANDED_BACK)

    async def _keep_beating(self) -> None:
        while True:
            await self._board.patiently(self._beat)
            live = await self._board.patiently(self._board.live_batches)
            if self._batch not in live:
                self.leave_within(0)
            await asyncio.sleep(BEAT)

    async def _beat(self) -> None:
        # One at a time, so that older figures never overwrite newer ones.
        async with self._beating:
            await self._board.beat(self._id, self._share.spent, self._share.unsettled)
            shifts = await self._board.shifts(self._batch)
        others = sum(shift.spent for shift in shifts if shift.id != self._id)
        self._share.hear(self._batch.spent + others, sum(shift.active for shift in shifts))
        self._heard = time.monotonic()
