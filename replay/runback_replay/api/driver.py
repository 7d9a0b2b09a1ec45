"""The one driver of replays, pilots and the benchmark.

Each kind of run has a function that makes a `Plan` from its options, for a new run or a resumed one. `run`
then does the rest for all of them: a run is a pilot of one arm.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import cast

from msgspec.structs import replace

from runback_proxy.errors import RunbackError, needs_extra
from runback_proxy.store.store import Store
from runback_proxy.telemetry.settings import load_telemetry
from runback_replay.api import settings
from runback_replay.api.checking import File, declared, flags_beyond, listed_words
from runback_replay.api.listener import Listener
from runback_replay.api.options import (
    BenchOptions,
    DriverOptions,
    LimitOptions,
    PilotOptions,
    ReplayOptions,
    RunOptions,
    config_of,
    named_suite,
    store_of,
)
from runback_replay.basics.wording import count
from runback_replay.bench.report import BenchReport, report_on_run
from runback_replay.bench.results_file import write_results
from runback_replay.pilots import running
from runback_replay.pilots.gates import Gate, parse_gates
from runback_replay.pilots.results import PilotResults, load_pilot
from runback_replay.pilots.running import Plan
from runback_replay.reports.writing import check_report_path, write_report
from runback_replay.runs.factories import load_scenarios
from runback_replay.runs.planning import shortcuts_mismatch
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.results import load_run
from runback_replay.runs.scheduler import Observer, Scheduler, execute
from runback_replay.scoring.comparison import DEFAULT_MARGIN
from runback_replay.specs.bench_settings import BenchSource
from runback_replay.specs.run_settings import RunSettings, SuiteSource
from runback_replay.tau.benchmark import Benchmark

# A resumed run keeps the prices and the world that it began with, so `config` would do nothing.
_OPEN_TO_A_RESUME = {*declared(LimitOptions), *declared(DriverOptions)} - {"config"}


def plan_replay(folder: File | None, options: ReplayOptions, listener: Listener) -> Plan:
    _check(options)
    suite = named_suite(folder, options.get("suite"))
    if "resume" in options:
        _refuse_changes(ReplayOptions, options, "suite", "gates")
        return _plan_resume(_stopped_run(options), options, suite)
    if suite is None:
        raise RunbackError("Name the suite to replay, as in `runback replay suite`, or a run to --resume.")
    return plan_single(settings.replay_settings(suite, options), options, listener)


def plan_pilot(target: File | None, options: PilotOptions, listener: Listener) -> Plan:
    _check(options)
    if "resume" in options:
        _refuse_changes(PilotOptions, options, "suite")
        if target is not None and settings.is_pilot_file(target):
            raise RunbackError(f"A resumed run keeps its settings, so drop {target}.")
        with Store.open(store_of(options)) as store:
            stopped = load_pilot(store, options["resume"])
        return _plan_resume(stopped, options, named_suite(target, options.get("suite")))
    options, folders = settings.with_pilot_file(target, options)
    shared, arms = settings.pilot_settings(options, folders)
    gates, margin = _gates(options, shared, len(arms)), options.get("margin", DEFAULT_MARGIN)
    scenarios = load_scenarios(shared.source)
    planning = running.plan_pilot(shared, arms, gates, margin, scenarios, options.get("open"))
    return _with_warnings(listener.wait(planning), listener)


def plan_bench(options: BenchOptions, listener: Listener) -> Plan:
    _check(options)
    if "out" in options and Path(options["out"]).is_dir():
        raise RunbackError(f"{options['out']} is a folder, and --out takes the name of a file.")
    if "resume" in options:
        _refuse_changes(BenchOptions, options, "out", "gates")
        stopped = _stopped_run(options)
        if not isinstance(stopped.arms[0].run.settings.source, BenchSource):
            name = stopped.pilot.id
            raise RunbackError(f"{name} is the run of a suite: use `runback replay --resume {name}`.")
        return _plan_resume(stopped, options)
    plan = plan_single(settings.bench_settings(options), options, listener)
    if "judge_model" not in options and (judged := cast("Benchmark", plan.scenarios).judged):
        listener.warn(
            f"The reward of {judged} of these tasks needs a judge. Without --judge-model, "
            "their trials can fail but not pass."
        )
    return plan


def plan_single(chosen: RunSettings, options: RunOptions, listener: Listener) -> Plan:
    gates = _gates(options, chosen, 1)
    # Outside the event loop, since importing a team's backend may start one of its own.
    scenarios = load_scenarios(chosen.source)
    return _with_warnings(listener.wait(running.plan_single(chosen, scenarios, gates)), listener)


def _with_warnings(plan: Plan, listener: Listener) -> Plan:
    """The report says this too, but by then the run is paid for."""
    for planned in plan.runs:
        if mismatch := shortcuts_mismatch(planned, plan.scenarios):
            listener.warn(mismatch)
    return plan


def run(plan: Plan, options: DriverOptions, listener: Listener, *, trace: bool = True) -> PilotResults:
    """Stores the plan, runs its trials here or on the queue, and writes its reports."""
    person = listener.person() if plan.runs[0].settings.customer.strategy == "human" else None
    with Store.open(store_of(options), create=not plan.resumed) as store:
        scheduler: Scheduler = execute
        if options.get("queue"):
            from runback_replay.queue.dispatch import execute_on_queue

            scheduler = partial(execute_on_queue, store, listener.note)
        with _tracing(options, listener, trace) as observer:
            schedule = partial(scheduler, observer=observer, person=person)
            results = listener.wait(running.run_pilot(store, plan, schedule))
        for path in listed_words(options.get("report")):
            write_report(store, results, Path(path))
    return results


def bench_report(plan: Plan, results: PilotResults, options: BenchOptions) -> tuple[BenchReport, list[Path]]:
    """The benchmark's own report of a run, and the files that were written for `out`."""
    benchmark, written = cast("Benchmark", plan.scenarios), []
    if "out" in options:
        with Store.open(store_of(options)) as store:
            written = list(
                write_results(Path(options["out"]), RunRepository(store), results.arms[0], benchmark)
            )
    return report_on_run(benchmark, results.arms[0]), written


def exit_code(results: PilotResults) -> int:
    """0 when done, 1 when a gate failed, and 3 when one could not decide or trials are missing."""
    return results.exit_code or 3 * (not results.finished)


def require_queue(db: str) -> None:
    """Before the store is opened, so that a refusal leaves no new file."""
    if not re.match(r"postgres(ql)?(\+\w+)?://", db, re.IGNORECASE):
        raise RunbackError(
            "Workers share a PostgreSQL database: give --db postgresql://USER@HOST/DATABASE, or set "
            "RUNBACK_DB. On one machine, `replay` and `pilot` need no queue and no worker."
        )
    if not all(map(find_spec, ("psycopg", "procrastinate"))):
        raise needs_extra("The queue", "postgres")


def _check(options: DriverOptions) -> None:
    if options.get("queue"):
        require_queue(store_of(options))
    for path in listed_words(options.get("report")):
        check_report_path(Path(path))


def _gates(options: RunOptions, chosen: RunSettings, arms: int) -> tuple[Gate, ...]:
    return parse_gates(listed_words(options.get("gates")), trials=chosen.trials, arms=arms)


def _refuse_changes(shape: object, options: RunOptions, *also_open: str) -> None:
    for flag in flags_beyond(shape, options, *_OPEN_TO_A_RESUME, *also_open):
        raise RunbackError(
            f"A resumed run keeps its settings, so drop {flag}. "
            "Only --concurrency, --rate, --retries, --timeout and --max-cost can change."
        )


def _stopped_run(options: RunOptions) -> PilotResults:
    with Store.open(store_of(options)) as store:
        stopped = load_run(store, options["resume"])
    return PilotResults.of_run(stopped, _gates(options, stopped.run.settings, 1))


def _plan_resume(stopped: PilotResults, options: RunOptions, suite: Path | None = None) -> Plan:
    """`suite` is where the run's suite is now, if it has moved."""
    began = stopped.arms[0].run.settings
    source = began.source
    if suite and isinstance(source, SuiteSource):
        source = replace(source, folder=str(suite))
    scenarios = load_scenarios(source)
    return running.plan_resume(stopped, settings.limits_of(options, began.limits), scenarios)


@contextmanager
def _tracing(options: DriverOptions, listener: Listener, wanted: bool) -> Iterator[Observer]:
    """Gives the observer of the trials: the listener, with a tracer beside it if a collector is named."""
    telemetry = load_telemetry(options.get("otlp")) if wanted else None
    if telemetry is None or telemetry.traces is None:
        yield listener
        return
    from runback_proxy.recorder.privacy import redactor_for
    from runback_replay.runs.tracing import TrialTracer

    redactor = redactor_for(store_of(options), config_of(options), False) if telemetry.content else None
    tracer = TrialTracer(telemetry.traces, content=telemetry.content, redactor=redactor)
    try:
        yield tracer.beside(listener)
    finally:
        tracer.close()
        for name, trials in tracer.unsent.items():
            if trials:
                cause = tracer.tally.failure or "The collector did not keep up."
                listener.warn(
                    f"{cause} {count(trials, 'trial')} went untraced: `runback traces {name}` sends the run."
                )
        if tracer.tally.rejected:
            listener.warn(f"The collector refused {count(tracer.tally.rejected, 'span')}.")
