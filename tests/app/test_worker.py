"""`runback worker` as real processes. The model is the demo's seeded stand-in."""

# ruff: noqa: ASYNC220, ASYNC221

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from runback_proxy.errors import RunbackError
from runback_proxy.store.store import Store
from runback_replay.api.driver import require_queue
from runback_replay.queue import tables
from runback_replay.specs.run_settings import RealAgentSettings
from runback_replay.suites.suite import load_suite
from tests.support.replaying import replay
from tests.support.workers import (
    Queued,
    mined_shop,
    serving_model,
    sessions,
    settings_for,
    until,
    worker_process,
)

pytestmark = pytest.mark.anyio

CRASHING_AGENT = """
import os

def agent(turn):
    if {words!r} in turn.text:
        os._exit(9)
"""


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    return mined_shop(tmp_path_factory.getbasetemp())


@pytest.fixture
def model():
    with serving_model() as model:
        yield model


@pytest.fixture
def db(postgres):
    return postgres.new_database()


def outcomes(trials):
    return [(trial.scenario, trial.number, trial.grade.verdict, trial.end_state) for trial in trials]


async def test_three_workers_one_killed_midway_give_the_verdicts_of_a_local_run(
    postgres, db, suite, model, tmp_path, monkeypatch
):
    settings = settings_for(suite, model, trials=4, concurrency=6)
    with Store.open(str(tmp_path / "local.db"), create=True) as store:
        local = await replay(store, settings)
    assert {"pass", "fail"} <= {trial.grade.verdict for trial in local.trials}

    keys = ["first-key", "second-key", "killed-key"]
    model.answered.clear()
    model.holds = lambda key: True
    with ExitStack() as stack, Store.open(db, create=True) as store:
        workers = [
            stack.enter_context(worker_process(db, tmp_path / f"{key}.log", "--concurrency", 2, key=key))
            for key in keys
        ]
        queued = Queued(store, settings)
        waiting = asyncio.create_task(queued.wait())
        await until(lambda: set(model.waiting) == set(keys))
        model.holds = lambda key: model.answered.count(key) >= 25
        await until(lambda: all(model.answered.count(key) >= 25 and key in model.waiting for key in keys))
        assert 0 < len(queued.trials) < queued.run.planned / 2
        os.killpg(workers[2].pid, signal.SIGKILL)
        monkeypatch.setattr(tables, "SILENCE", 2.0)
        await until(lambda: queued.said("lost with its worker"))
        monkeypatch.undo()
        model.holds = lambda key: False
        await waiting

        assert outcomes(queued.trials) == outcomes(local.trials)
        assert len(queued.heard) == len(set(queued.heard)) == queued.run.planned
        for worker in workers[:2]:
            worker.terminate()
        assert [worker.wait() for worker in workers] == [0, 0, -signal.SIGKILL]
    dump = subprocess.run(
        [postgres.binaries / "pg_dump", db], capture_output=True, text=True, check=True
    ).stdout
    assert "stand-in-mini" in dump
    assert not any(key in dump for key in keys)
    assert not any(postgres.password in (tmp_path / f"{key}.log").read_text() for key in keys)


async def test_a_frozen_worker_loses_its_trials_and_adds_nothing_when_it_wakes(
    db, suite, model, tmp_path, monkeypatch
):
    model.holds = lambda key: True
    log = tmp_path / "worker.log"
    with worker_process(db, log, key="late-key") as worker, Store.open(db, create=True) as store:
        queued = Queued(store, settings_for(suite, model, concurrency=2))
        waiting = asyncio.create_task(queued.wait())
        await until(lambda: len(model.waiting) == 2)
        os.killpg(worker.pid, signal.SIGSTOP)
        # Errors await it, which would be stored before the second tries end.
        model.holds = lambda key: key != "late-key"
        monkeypatch.setattr(tables, "SILENCE", 1.0)
        await until(lambda: queued.said("lost with its worker"))
        monkeypatch.undo()
        async with sessions(store):
            await until(lambda: model.waiting == ["", ""])
            os.killpg(worker.pid, signal.SIGCONT)
            worker.terminate()
            await until(lambda: worker.poll() == 0)
            assert queued.trials == []
            model.holds = lambda key: False
            await waiting
        assert len(queued.trials) == queued.run.planned
        assert "error" not in {trial.grade.verdict for trial in queued.trials}


async def test_a_trial_that_kills_its_process_ends_as_an_error_and_spares_the_rest(
    db, suite, model, tmp_path
):
    scenarios = load_suite(suite)
    few = scenarios.scenarios[:3]
    words = next(message.text for message in scenarios.recording(few[0]).messages if message.role == "user")
    (tmp_path / "crashing.py").write_text(CRASHING_AGENT.format(words=words))
    settings = settings_for(suite, model)
    agent = RealAgentSettings(
        form="python", entry=f"{tmp_path}/crashing.py:agent", model=settings.agent.model, check=False
    )
    with worker_process(db, tmp_path / "worker.log") as worker, Store.open(db, create=True) as store:
        queued = Queued(store, replace(settings, agent=agent, scenarios=tuple(each.id for each in few)))
        await queued.wait()
        errors = {t.scenario: t.grade.reason for t in queued.trials if t.grade.verdict == "error"}
        assert errors == {few[0].id: "its worker died or froze in each of 3 tries"}
        assert len(queued.trials) == 3
        assert worker.poll() is None


async def test_replay_on_the_queue_with_a_bad_key_on_one_worker_and_sigterm_on_another(
    db, suite, model, tmp_path, monkeypatch
):
    moved, copy = (shutil.copytree(suite, tmp_path / name) for name in ("moved", "copy"))
    flags = ["--model", "stand-in", "--base-url", model.url, "--customer", "script", "--trials", "1"]
    command = [sys.executable, "-m", "runback", "replay", moved, *flags, "--queue", "--db", db, "--json"]
    model.holds = lambda key: True
    said = tmp_path / "replay.log"
    with ExitStack() as stack:
        output = stack.enter_context(said.open("w"))
        waiting = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=output))
        stack.callback(waiting.kill)
        await until(lambda: "No worker has come yet" in said.read_text())
        shutil.rmtree(moved)
        good = stack.enter_context(
            worker_process(db, tmp_path / "good.log", "--suite", copy, "--concurrency", 2, key="good-key")
        )
        await until(lambda: len(model.waiting) == 2)
        store = stack.enter_context(Store.open(db))
        monkeypatch.setenv("OPENAI_API_KEY", "bad-key")
        async with sessions(store, suites=[copy]):
            await until(lambda: "Check the key in OPENAI_API_KEY" in said.read_text())
        monkeypatch.undo()

        async with sessions(store, suites=[copy]):
            await until(lambda: "" in model.waiting)
            good.terminate()
            await until(lambda: "Stopping" in (tmp_path / "good.log").read_text())
            model.holds = lambda key: False
            await until(lambda: waiting.poll() is not None and good.poll() is not None)
        verdicts = json.loads(waiting.stdout.read())["verdicts"]
    assert (waiting.returncode, good.returncode) == (0, 0), said.read_text()
    assert verdicts["pass"] + verdicts["fail"] == len(load_suite(copy).scenarios)
    assert model.answered.count("good-key") > 2
    assert "lost" not in said.read_text()


def test_the_queue_needs_postgresql(cli, tmp_path):
    assert "Workers share a PostgreSQL database" in cli("worker", code=2).stderr
    assert not list(tmp_path.iterdir())
    assert "Workers share a PostgreSQL database" in cli("replay", "suite", "--queue", code=2).stderr


def test_the_queue_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "procrastinate", None)
    with pytest.raises(RunbackError, match=r"\[postgres\]"):
        require_queue("postgresql://runback@127.0.0.1/runback")


def test_a_pilot_runs_on_the_queue(cli, db, suite, model, tmp_path):
    arms = ["--arm", "today:model=stand-in", "--arm", "mini:model=stand-in-mini"]
    flags = ["--base-url", model.url, "--customer", "script", "--trials", 1, "--scenario", "refund*"]
    Store.open(db, create=True).close()
    with worker_process(db, tmp_path / "worker.log", key="the-workers"):
        shown = cli("pilot", suite, *arms, *flags, "--queue", "--db", db).stdout
    assert "mini − today" in shown and set(model.answered) == {"the-workers"}
