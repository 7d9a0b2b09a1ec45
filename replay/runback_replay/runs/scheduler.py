"""Running the trials of one run, or of several interleaved, in this process."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, suppress
from itertools import zip_longest
from typing import Protocol

from msgspec.structs import replace

from runback_replay.customers.human import Person
from runback_replay.models.client import ModelClient
from runback_replay.models.metering import CapReached, add_spends, spend_by_caller
from runback_replay.runs.repository import HEARTBEAT, RunRepository, total_spend
from runback_replay.runs.runner import Runner, open_runner
from runback_replay.specs.scenario_set import ScenarioSet
from runback_replay.trials.record import RunRecord, Status, TrialRecord, TrialSummary


class Observer(Protocol):
    def started(self, run: RunRecord, done: Sequence[TrialSummary], /) -> None:
        """`done` are the trials that an earlier process finished."""
        ...

    def finished(self, run: RunRecord, trial: TrialRecord, /) -> None: ...


class Scheduler(Protocol):
    """`execute`, or the queue's counterpart of it."""

    async def __call__(
        self,
        repository: RunRepository,
        runs: Sequence[RunRecord],
        scenarios: ScenarioSet,
        /,
        *,
        observer: Observer | None = None,
        person: Person | None = None,
    ) -> list[RunRecord]: ...


async def execute(
    repository: RunRepository,
    runs: Sequence[RunRecord],
    scenarios: ScenarioSet,
    *,
    observer: Observer | None = None,
    person: Person | None = None,
) -> list[RunRecord]:
    """Run whatever trials these stored runs still lack, and give their records as they ended.

    The runs share the first one's limits, its spending cap included.
    """
    done = {run.id: repository.summaries(run) for run in runs}
    limits = runs[0].settings.limits
    writer = _Writer(repository, runs)
    runners: dict[str, Runner] = {}
    status: Status = "stopped"
    try:
        async with AsyncExitStack() as stack:
            client = await stack.enter_async_context(ModelClient(limits, spent=spent_so_far(runs, done)))
            for run in runs:
                runners[run.id] = await stack.enter_async_context(open_runner(run, scenarios, client, person))
            if observer:
                for run in runs:
                    observer.started(run, done[run.id])
            queue = interleave(runs, done)
            width = limits.concurrency if scenarios.isolated and person is None else 1
            capped = await _drain(
                queue, runners, writer, observer, min(width, sum(run.planned for run in runs))
            )
            status = "capped" if capped else "finished"
    except (asyncio.CancelledError, KeyboardInterrupt):
        status = "interrupted"
        raise
    finally:
        writer.flush()
        ended = [_close(repository, run, status, runners.get(run.id)) for run in runs]
    return ended


def spent_so_far(runs: Sequence[RunRecord], done: dict[str, list[TrialSummary]]) -> float:
    return sum(spend.known_cost for run in runs for spend in total_spend(run, done[run.id]).values())


def interleave(
    runs: Sequence[RunRecord], done: dict[str, list[TrialSummary]]
) -> Iterator[tuple[RunRecord, str, int]]:
    """The trials to do, as (run, scenario, number).

    Every scenario gets its first trial before any gets its second, so a run that is cut short still covers
    the suite. Arms take each trial side by side, and take turns at going first.
    """
    finished = {(run, trial.scenario, trial.number) for run, trials in done.items() for trial in trials}
    orders = [
        [
            (run, scenario.id, number)
            for number in range(1, run.settings.trials + 1)
            for scenario in run.scenarios
        ]
        for run in runs
    ]
    for index, row in enumerate(zip_longest(*orders)):
        first = index % len(runs)
        for entry in row[first:] + row[:first]:
            if entry is not None and (entry[0].id, entry[1], entry[2]) not in finished:
                yield entry


class _Writer:
    """Stores finished trials from another thread. Those that finish during one commit go in the next."""

    def __init__(self, repository: RunRepository, runs: Sequence[RunRecord]) -> None:
        self._repository = repository
        self._runs = runs
        self._pending: defaultdict[str, list[TrialRecord]] = defaultdict(list)
        self._wake = asyncio.Event()

    def add(self, run: RunRecord, trial: TrialRecord) -> None:
        self._pending[run.id].append(trial)
        self._wake.set()

    async def keep_writing(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT.total_seconds()):
                    await self._wake.wait()
            self._wake.clear()
            for run in self._runs:
                batch = list(self._pending[run.id])
                await asyncio.to_thread(self._repository.add_trials, run, batch)
                # If the write was cancelled, `flush` repeats it, which is harmless.
                del self._pending[run.id][: len(batch)]

    def flush(self) -> None:
        for run in self._runs:
            self._repository.add_trials(run, self._pending.pop(run.id, []))


async def _drain(
    queue: Iterator[tuple[RunRecord, str, int]],
    runners: dict[str, Runner],
    writer: _Writer,
    observer: Observer | None,
    width: int,
) -> bool:
    """Whether the cap was reached. Calls under way then finish, since they are paid for."""

    async def work() -> bool:
        for run, scenario, number in queue:
            try:
                trial = await runners[run.id].trial(scenario, number)
            except CapReached:
                return True
            writer.add(run, trial)
            if observer:
                observer.finished(run, trial)
        return False

    try:
        async with asyncio.TaskGroup() as group:
            writing = group.create_task(writer.keep_writing())
            workers = [group.create_task(work()) for _ in range(width)]
            await asyncio.wait(workers)
            writing.cancel()
    except ExceptionGroup as errors:
        # Every worker meets the same bad key.
        raise errors.exceptions[0] from None
    return any(worker.result() for worker in workers)


def _close(repository: RunRepository, run: RunRecord, status: Status, runner: Runner | None) -> RunRecord:
    cut_off = runner.abandoned if runner else []
    run = replace(run, status=status, abandoned=add_spends([run.abandoned, spend_by_caller(cut_off)]))
    repository.update(run)
    return run
