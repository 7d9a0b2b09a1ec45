"""Runs from ready-made settings, in the test's own event loop."""

from functools import partial

from runback_replay.pilots.results import PilotResults
from runback_replay.pilots.running import plan_resume, plan_single, run_pilot
from runback_replay.runs.factories import load_scenarios
from runback_replay.runs.results import RunResults
from runback_replay.runs.scheduler import execute


async def replay(store, settings, scenarios=None, **how):
    return await _run(store, await plan_single(settings, scenarios or load_scenarios(settings.source)), **how)


async def resume(store, run, scenarios=None, limits=None, **how):
    stopped, scenarios = (
        PilotResults.of_run(RunResults(run, ())),
        scenarios or load_scenarios(run.settings.source),
    )
    return await _run(store, plan_resume(stopped, limits or run.settings.limits, scenarios), **how)


async def _run(store, plan, scheduler=execute, **watchers):
    return (await run_pilot(store, plan, partial(scheduler, **watchers))).arms[0]
