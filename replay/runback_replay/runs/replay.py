"""Starting and resuming a run."""

from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_replay.customers.human import Person
from runback_replay.models.settings import Limits
from runback_replay.runs.factories import load_scenarios
from runback_replay.runs.planning import plan_run
from runback_replay.runs.repository import RunRepository
from runback_replay.runs.results import RunResults
from runback_replay.runs.runner import require_unchanged
from runback_replay.runs.scheduler import Observer, Scheduler, execute
from runback_replay.specs.run_settings import RunSettings
from runback_replay.specs.scenario_set import ScenarioSet
from runback_replay.trials.record import RunRecord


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
    repository = RunRepository(store)
    run = await plan_run(settings, scenarios)
    repository.add(run)
    try:
        [run] = await scheduler(repository, [run], scenarios, observer=observer, person=person)
    except RunbackError:
        repository.discard_if_empty(run)
        raise
    return RunResults(run, repository.summaries(run))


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
    repository = RunRepository(store)
    run = repository.reopen(
        replace(run, settings=replace(run.settings, limits=limits or run.settings.limits))
    )
    [run] = await scheduler(repository, [run], scenarios, observer=observer, person=person)
    return RunResults(run, repository.summaries(run))
