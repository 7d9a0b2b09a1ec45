"""Starting and resuming a run."""

from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_replay.customers.human import Person
from runback_replay.models.settings import Limits
from runback_replay.runs.archive import Archive
from runback_replay.runs.cast import load_scenarios
from runback_replay.runs.planning import plan_run
from runback_replay.runs.record import RunRecord
from runback_replay.runs.results import RunResults
from runback_replay.runs.runner import require_unchanged
from runback_replay.runs.scheduler import Observer, Scheduler, execute
from runback_replay.runs.settings import RunSettings
from runback_replay.scenarios.protocol import ScenarioSet


async def replay(
    store: Store,
    settings: RunSettings,
    scenarios: ScenarioSet | None = None,
    *,
    observer: Observer | None = None,
    person: Person | None = None,
    scheduler: Scheduler = execute,
) -> RunResults:
    """Run and store k trials of each scenario. `scenarios` saves loading `settings.source` again."""
    scenarios = scenarios or load_scenarios(settings.source)
    archive = Archive(store)
    run = await plan_run(settings, scenarios)
    archive.add(run)
    try:
        [run] = await scheduler(archive, [run], scenarios, observer=observer, person=person)
    except RunbackError:
        archive.discard_if_empty(run)
        raise
    return RunResults(run, archive.summaries(run))


async def resume(
    store: Store,
    run: RunRecord,
    scenarios: ScenarioSet | None = None,
    limits: Limits | None = None,
    *,
    observer: Observer | None = None,
    person: Person | None = None,
    scheduler: Scheduler = execute,
) -> RunResults:
    """Run the trials that are missing or ended in an error. Only the limits may have changed."""
    scenarios = scenarios or load_scenarios(run.settings.source)
    require_unchanged(run, scenarios)
    archive = Archive(store)
    run = archive.reopen(replace(run, settings=replace(run.settings, limits=limits or run.settings.limits)))
    [run] = await scheduler(archive, [run], scenarios, observer=observer, person=person)
    return RunResults(run, archive.summaries(run))
