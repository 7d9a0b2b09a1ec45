"""Runs on the queue. The model is the demo's seeded stand-in, and the workers are tasks of this process."""

import asyncio
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from msgspec.structs import replace
from procrastinate.schema import SchemaManager

from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_proxy.store.tables import metadata
from runback_replay.models.settings import Price
from runback_replay.pilots.running import plan_pilot, run_pilot
from runback_replay.queue import dispatch, tables
from runback_replay.queue.session import find_scenarios
from runback_replay.queue.tables import ensure_schema
from runback_replay.runs.planning import plan_run
from runback_replay.runs.scheduler import execute, interleave
from runback_replay.specs.run_settings import CustomerSettings
from runback_replay.suites.suite import Suite, load_suite
from tests.support.workers import Queued, mined_shop, serving_model, sessions, settings_for, until

pytestmark = pytest.mark.anyio

# The first release's tables, as a command that was killed leaves them: one trial running, and one waiting.
FORMAT_1 = """
CREATE TABLE batches (
    id text PRIMARY KEY, runs text[] NOT NULL, runback text NOT NULL, spent double precision NOT NULL,
    open boolean NOT NULL DEFAULT true, heartbeat timestamptz NOT NULL DEFAULT now()
);
CREATE TABLE shifts (
    id bigint PRIMARY KEY, batch text NOT NULL REFERENCES batches ON DELETE CASCADE, worker text NOT NULL,
    spent double precision NOT NULL DEFAULT 0, unsettled text NOT NULL DEFAULT '{}', problem text
);
CREATE FUNCTION silence(heartbeat timestamptz) RETURNS double precision LANGUAGE sql STABLE STRICT AS
    'SELECT extract(epoch FROM now() - greatest(heartbeat, pg_postmaster_start_time()))::double precision';
INSERT INTO batches VALUES ('batch-old', '{RUN}', '0.1.0', 0, true, '2020-01-01');
INSERT INTO shifts
    VALUES (1, 'batch-old', 'host:1', 0.5, '{"RUN": {"agent": {"calls": 3, "known_cost": 0.5}}}');
INSERT INTO procrastinate_jobs (queue_name, task_name, status)
    VALUES ('batch-old', 'trial', 'doing'), ('batch-old', 'trial', 'todo');
"""


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    return mined_shop(tmp_path_factory.getbasetemp())


@pytest.fixture
def model():
    with serving_model() as model:
        yield model


@pytest.fixture
def store(postgres, monkeypatch):
    monkeypatch.setattr(dispatch, "_SECONDS_FOR_A_WORKER", 0.3)
    with Store.open(postgres.new_database(), create=True) as store:
        yield store


def test_the_schema_is_made_once_by_simultaneous_starts_and_apart_from_the_store(postgres):
    db = postgres.new_database()
    with Store.open(db, create=True) as store, store.engine.connect() as connection:
        before = len(compare_metadata(MigrationContext.configure(connection), metadata))
        with ThreadPoolExecutor(4) as threads:
            [name] = set(threads.map(ensure_schema, [db] * 4, ["the store"] * 4))
        assert len(compare_metadata(MigrationContext.configure(connection), metadata)) == before
    with psycopg.connect(db, autocommit=True) as connection:
        connection.execute(f"COMMENT ON SCHEMA {name} IS 'another version'")
    with pytest.raises(RunbackError, match="not made by this version"):
        ensure_schema(db, "the store")


async def test_it_waits_for_a_worker_and_the_concurrency_limit_holds_across_them(store, suite, model):
    queued = Queued(store, settings_for(suite, model, concurrency=4))
    waiting = asyncio.create_task(queued.wait())
    await until(lambda: queued.said("No worker has come yet"))
    model.holds = lambda key: True
    async with sessions(store, 3) as begun:
        await until(lambda: len(model.waiting) >= 4 and len(begun) == 3)
        model.holds = lambda key: False
        await waiting
    assert model.most_at_once == 4
    assert queued.run.status == "finished"
    assert sorted(queued.heard) == [(trial.scenario, trial.number) for trial in queued.trials]
    assert len(queued.heard) == queued.run.planned
    assert (queued.spend.calls, queued.run.abandoned) == (len(model.answered), {})


async def test_a_world_that_cannot_isolate_runs_one_trial_at_a_time_even_across_runs(
    store, suite, model, monkeypatch
):
    monkeypatch.setattr(Suite, "isolated", False)
    few = tuple(scenario.id for scenario in load_suite(suite).scenarios[:3])
    both = [Queued(store, replace(settings_for(suite, model), scenarios=few)) for _ in range(2)]
    async with sessions(store, 2, batch=0), sessions(store, 1, batch=1):
        await asyncio.gather(*(queued.wait() for queued in both))
    assert model.most_at_once == 1
    assert [scenario for scenario, _ in both[0].heard] == list(few)
    assert len(both[1].trials) == 3


async def test_the_cap_holds_across_workers_and_a_higher_one_goes_on(store, suite, model):
    queued = Queued(store, settings_for(suite, model, concurrency=3, max_cost=0.01))
    async with sessions(store, 3):
        await queued.wait()
    assert queued.run.status == "capped"
    assert queued.spend.calls == len(model.answered)
    dearest = max(trial.spend["agent"].known_cost for trial in queued.trials)
    assert 0.01 <= queued.spend.known_cost <= 0.01 + 3 * dearest < 0.03

    queued.settings = settings_for(suite, model, max_cost=10)
    async with sessions(store):
        await queued.wait()
    assert (queued.run.status, len(queued.trials)) == ("finished", queued.run.planned)
    assert queued.spend.calls == len(model.answered)


async def test_the_rate_is_shared(store, suite, model):
    queued = Queued(store, settings_for(suite, model, rate=600))
    async with sessions(store, 3):
        waiting = asyncio.create_task(queued.wait())
        await until(lambda: len(model.answered) >= 10)
        began, before = time.monotonic(), len(model.answered)
        await until(lambda: len(model.answered) >= before + 12)
        # Each at the full rate, they would take 0.4 s. A slow machine can only make this longer.
        assert time.monotonic() - began > 0.7
        waiting.cancel()
        with suppress(asyncio.CancelledError):
            await waiting


async def test_ctrl_c_stops_the_spending_and_the_run_goes_on_locally(store, suite, model):
    queued = Queued(store, settings_for(suite, model, concurrency=2))
    model.holds = lambda key: len(model.answered) >= 12
    async with sessions(store, 2):
        waiting = asyncio.create_task(queued.wait())
        await until(lambda: len(model.answered) >= 12 and len(model.waiting) == 2)
        waiting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await waiting
        await until(lambda: not model.waiting)
    assert queued.run.status == "interrupted"
    assert queued.spend.calls == len(model.answered)

    model.holds = lambda key: False
    await execute(queued.repository, [queued.run], queued.scenarios)
    assert len(queued.trials) == queued.run.planned


async def test_workers_stop_when_the_waiting_command_is_gone_and_a_resume_takes_over(
    store, suite, model, monkeypatch
):
    queued = Queued(store, settings_for(suite, model, concurrency=2))
    model.holds = lambda key: len(model.answered) >= 3
    step, frozen = dispatch._Dispatcher._step, []

    async def step_unless_frozen(self):
        await until(lambda: asyncio.current_task() not in frozen)
        return await step(self)

    monkeypatch.setattr(dispatch._Dispatcher, "_step", step_unless_frozen)
    monkeypatch.setattr(dispatch, "_SECONDS_TO_STOP", 0.2)
    async with sessions(store):
        first = asyncio.create_task(queued.wait())
        await until(lambda: len(model.answered) >= 3 and len(model.waiting) == 2)
        frozen.append(first)
        with monkeypatch.context() as patch:
            patch.setattr(tables, "SILENCE", 0.7)
            await until(lambda: not model.waiting)
    model.holds = lambda key: False
    second = asyncio.create_task(queued.wait())
    await until(lambda: queued.said("No worker has come yet"))
    async with sessions(store):
        await second
    frozen.clear()
    with pytest.raises(RunbackError, match="Another command has resumed"):
        await first
    assert (queued.run.status, len(queued.trials)) == ("finished", queued.run.planned)
    assert queued.spend.calls == len(model.answered)


async def test_a_restart_of_the_database_loses_nothing(postgres, store, suite, model):
    queued = Queued(store, settings_for(suite, model, concurrency=3))
    model.holds = lambda key: len(model.answered) >= 10
    async with sessions(store, 2) as begun:
        waiting = asyncio.create_task(queued.wait())
        await until(lambda: len(model.answered) >= 10 and len(begun) == 2)
        await asyncio.to_thread(postgres.stop)
        try:
            model.holds = lambda key: False
            await until(lambda: queued.said("Trying again"))
        finally:
            await asyncio.to_thread(postgres.start)
        await waiting
    assert queued.said("answers again")
    assert not queued.said(postgres.password)
    assert len(queued.heard) == len(queued.trials) == queued.run.planned
    assert queued.spend.calls == len(model.answered)


async def test_a_run_that_no_worker_can_serve_stops_with_their_reasons(store, suite, model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "bad-key")
    queued = Queued(store, settings_for(suite, model))
    async with sessions(store):
        with pytest.raises(
            RunbackError, match=r"Worker task-0 gave up: .*Check the key in OPENAI_API_KEY"
        ) as e:
            await queued.wait()
    assert "bad-key" not in str(e.value)
    assert (queued.run.status, queued.trials) == ("stopped", [])


async def test_a_worker_that_yields_only_errors_gives_up(store, suite, model):
    model.holds = lambda key: True
    queued = Queued(store, replace(settings_for(suite, model, trials=8), trial_timeout=0.05))
    async with sessions(store):
        with pytest.raises(RunbackError, match="trials in a row ended in an error"):
            await queued.wait()
    assert 10 <= len(queued.trials) <= 10 + 2 * 8 < queued.run.planned


async def test_a_person_cannot_be_the_customer(store, suite, model):
    queued = Queued(store, replace(settings_for(suite, model), customer=CustomerSettings(strategy="human")))
    with pytest.raises(RunbackError, match="without --queue"):
        await queued.wait()


async def test_a_suite_is_found_by_its_digest_wherever_it_is(suite, model, tmp_path):
    original, copy, edited = (shutil.copytree(suite, tmp_path / name) for name in ("gone", "copy", "edited"))
    run = await plan_run(settings_for(original, model), load_suite(original))
    shutil.rmtree(original)
    next((edited / "scenarios").rglob("*.yaml")).unlink()
    assert find_scenarios(run, [edited, copy]).folder == copy
    with pytest.raises(RunbackError, match=r"edited differs from .* no folder .*gone.* --suite DIR"):
        find_scenarios(run, [edited])


async def test_a_worker_whose_copy_has_another_recording_is_refused(store, suite, model, tmp_path):
    original, copy = (shutil.copytree(suite, tmp_path / name) for name in ("original", "copy"))
    queued = Queued(store, settings_for(original, model))
    waiting = asyncio.create_task(queued.wait())
    await until(lambda: queued.said("No worker has come yet"))
    shutil.rmtree(original)
    assert find_scenarios(queued.run, [copy]).folder == copy
    recording = min((copy / "recordings").iterdir())
    recording.write_text(recording.read_text().replace("order", "parcel", 1))
    async with sessions(store, suites=[copy]):
        with pytest.raises(RunbackError, match="copy differs from what the run began with"):
            await waiting
    assert (queued.trials, model.answered) == ([], [])


async def test_a_worker_uses_the_prices_stored_with_the_run(store, suite, model, tmp_path, monkeypatch):
    (tmp_path / "runback.toml").write_text("[prices]\nstand-in-mini = { input = 900, output = 900 }\n")
    monkeypatch.chdir(tmp_path)
    settings = settings_for(suite, model)
    priced = replace(settings.agent.model, price=None, prices={"stand-in-mini": Price(3, 7)})
    queued = Queued(store, replace(settings, agent=replace(settings.agent, model=priced)))
    async with sessions(store):
        await queued.wait()
    spend = queued.spend
    assert spend.cost == pytest.approx((3 * spend.input_tokens + 7 * spend.output_tokens) / 1e6)
    assert spend.cost > 0


async def test_a_run_that_the_first_release_left_on_its_queue_goes_on(store, suite, model):
    queued = Queued(store, settings_for(suite, model, concurrency=1, max_cost=0.01))
    async with sessions(store):
        await queued.wait()
    assert 0 < len(queued.trials) < queued.run.planned
    db = store.engine.url.set(drivername="postgresql").render_as_string(hide_password=False)
    name = ensure_schema(db, "the store")
    with psycopg.connect(db) as connection:
        [(label,)] = connection.execute("SELECT obj_description(%s::regnamespace, 'pg_namespace')", [name])
        connection.execute(f"DROP SCHEMA {name} CASCADE; CREATE SCHEMA {name}; SET search_path TO {name}")
        connection.execute(SchemaManager.get_schema() + FORMAT_1.replace("RUN", queued.id))
        label = label.replace("format 2", "format 1")
        connection.execute(f"COMMENT ON SCHEMA {name} IS $${label}$$")

    queued.settings = settings_for(suite, model)
    waiting = asyncio.create_task(queued.wait())
    await until(lambda: queued.said("No worker has come yet"))
    async with sessions(store):
        await waiting
    assert (queued.run.status, len(queued.trials)) == ("finished", queued.run.planned)
    assert queued.spend.calls == len(model.answered) + 3
    async with tables.open_queue(store, print) as queue:
        assert await queue.batches() == await queue.jobs.list_jobs_async() == []


async def test_a_worker_keeps_its_heartbeat_while_it_finishes_its_last_trials(store, suite, model):
    queued = Queued(store, settings_for(suite, model, concurrency=2))
    model.holds = lambda key: True
    async with sessions(store) as begun, tables.open_queue(store, print) as queue:
        waiting = asyncio.create_task(queued.wait())
        await until(lambda: len(model.waiting) == 2)
        begun[0].stop(hand_back=False)
        await asyncio.sleep(2)
        assert not await queue.jobs.get_stalled_jobs(seconds_since_heartbeat=1.9)
        model.holds = lambda key: False
        await until(lambda: len(queued.heard) == 2)
        waiting.cancel()
        with suppress(asyncio.CancelledError):
            await waiting
    assert len(queued.trials) == 2


async def test_a_worker_that_must_leave_hands_its_trials_back(store, suite, model):
    queued = Queued(store, settings_for(suite, model, concurrency=2))
    model.holds = lambda key: True
    async with sessions(store) as begun:
        waiting = asyncio.create_task(queued.wait())
        await until(lambda: len(model.waiting) == 2)
        begun[0].stop(hand_back=True)
        await until(lambda: queued.said("No worker is left"))
    model.holds = lambda key: False
    async with sessions(store):
        await waiting
    assert len(queued.trials) == queued.run.planned
    assert not queued.said("lost")


async def test_a_worker_that_froze_while_storing_does_not_keep_the_write_lock(
    store, suite, model, monkeypatch
):
    queued = Queued(store, settings_for(suite, model))
    waiting = asyncio.create_task(queued.wait())
    await until(lambda: queued.said("No worker has come yet"))
    async with tables.open_queue(store, print) as queue:
        [batch] = await queue.batches()
        session = await queue.add_session(batch, "frozen")
        worker_id = await queue.jobs.register_worker()
        await queue.report(session, worker_id, 0.0, {})
        assert await queue.jobs.fetch_job([batch.id], worker_id)
    url = store.engine.url.update_query_dict({"application_name": tables.CONNECTION_PREFIX + session})
    with (
        Store.open(url.render_as_string(hide_password=False)) as frozen,
        pytest.raises(RunbackError, match="Cannot use the store"),
        frozen.database.writing(),
        monkeypatch.context() as patch,
    ):
        patch.setattr(tables, "SILENCE", 0.1)
        await until(lambda: queued.said("lost with its worker"))
    waiting.cancel()
    with suppress(asyncio.CancelledError):
        await waiting


async def test_the_arms_of_a_pilot_stay_interleaved(store, suite, model):
    shared = settings_for(suite, model, concurrency=1)
    plan = await plan_pilot(shared, {"today": shared.agent, "candidate": shared.agent})
    async with sessions(store, 2):
        results = await run_pilot(store, plan, partial(dispatch.execute_on_queue, store, print))
    ran = sorted((t.started, arm.run.id, t.scenario) for arm in results.arms for t in arm.trials)
    assert len(ran) >= 4
    assert [entry[1:] for entry in ran] == [(run.id, name) for run, name, _ in interleave(plan.runs, {})]
    assert sum(arm.spend["agent"].calls for arm in results.arms) == len(model.answered)
