"""The demo's shop on a queue: its seeded stand-in as the model, and workers as processes or as tasks."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import cache

from aiohttp import web
from msgspec.structs import replace

from runback.demo import recording, server
from runback_proxy.errors import RunbackError
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_replay.mining.miner import mine
from runback_replay.models.settings import Limits, ModelSettings, Price
from runback_replay.queue import dispatch
from runback_replay.queue.session import Session
from runback_replay.queue.tables import open_queue
from runback_replay.runs.planning import plan_run
from runback_replay.runs.repository import RunRepository, total_spend
from runback_replay.specs.run_settings import CustomerSettings, RebuiltAgentSettings, RunSettings, SuiteSource
from runback_replay.suites.suite import load_suite
from tests.support.strict_provider import serving_strictly


@cache
def mined_shop(base):
    folder = base / "queued-shop"
    folder.mkdir()
    with server.stand_in() as url:
        recording.record(folder, url, "stand-in-flawless", 12)
    with Store.open(str(folder / recording.DB)) as store:
        mine(store, folder / "suite", Selection())
    return folder / "suite"


class Model:
    """The stand-in. It keeps a call waiting while `holds(key)`, refuses `bad-key`, and fails `late-key`."""

    def __init__(self):
        self.url = None
        self.holds = lambda key: False
        self.answered = []
        self.waiting = []
        self.most_at_once = 0

    async def handle(self, request):
        key = request.headers.get("authorization", "").removeprefix("Bearer ")
        if key == "bad-key":
            return web.json_response({"error": {"message": "Incorrect API key: bad-key"}}, status=401)
        body = await request.read()
        self.waiting.append(key)
        self.most_at_once = max(self.most_at_once, len(self.waiting))
        try:
            await asyncio.sleep(0.005)
            await until(lambda: not self.holds(key))
        finally:
            self.waiting.remove(key)
        if key == "late-key":
            return web.json_response({"error": {"message": "too late"}}, status=400)
        self.answered.append(key)
        return server.respond(request.path, body)


@contextmanager
def serving_model():
    model = Model()
    with serving_strictly(model.handle) as url:
        model.url = f"{url}/v1"
        yield model


def settings_for(suite, model, *, trials=1, **limits):
    return RunSettings(
        source=SuiteSource(str(suite)),
        agent=RebuiltAgentSettings(
            ModelSettings(base_url=model.url, model="stand-in-mini", price=Price(1, 1))
        ),
        customer=CustomerSettings(strategy="script"),
        trials=trials,
        seed=7,
        limits=Limits(**limits),
    )


class Queued:
    """A stored run, and what its waiting command hears."""

    def __init__(self, store, settings):
        self.store, self.settings, self.repository = store, settings, RunRepository(store)
        self.scenarios = load_suite(settings.source.folder)
        self.id = None
        self.notes, self.heard = [], []

    @property
    def run(self):
        return self.repository.find(self.id).run

    @property
    def trials(self):
        return self.repository.summaries(self.run)

    @property
    def spend(self):
        return total_spend(self.run, self.trials)["agent"]

    def started(self, run, done):
        pass

    def finished(self, run, trial):
        self.heard.append((trial.summary.scenario, trial.summary.number))

    async def wait(self):
        if self.id is None:
            self.repository.add(run := await plan_run(self.settings, self.scenarios))
            self.id = run.id
        run = replace(self.run, settings=self.settings)
        self.repository.update(run)
        await dispatch.execute_on_queue(
            self.store, self.notes.append, self.repository, [run], self.scenarios, observer=self
        )

    def said(self, words):
        return any(words in note for note in self.notes)


async def until(condition, seconds=90):
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)


@contextmanager
def worker_process(db, log, *flags, key="key"):
    """`runback worker`, in a process group of its own, as on a machine of its own."""
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "runback", "worker", "--db", db, *map(str, flags)],
            env=os.environ | {"OPENAI_API_KEY": key},
            cwd=log.parent,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    assert "Traceback" not in log.read_text(), log.read_text()


async def live_batches(queue):
    return [batch for batch in await queue.batches() if batch.live]


@asynccontextmanager
async def sessions(store, count=1, batch=None, suites=()):
    """Workers without the cost of a process: each has one session. Gives those that have begun.

    With `batch`, they wait for two batches and take that one.
    """
    begun = []

    async def one(name):
        async with open_queue(store, lambda _: None) as queue:
            while len(live := await live_batches(queue)) < (1 if batch is None else 2):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            chosen = sorted(live, key=lambda each: each.id)[batch or 0]
            number = await queue.add_session(chosen, name)
            try:
                begun.append(session := Session(queue, RunRepository(store), chosen, number, None))
                await session.run(suites)
            except RunbackError as error:
                await queue.give_up(number, str(error))
            await queue.end_session(number)

    tasks = [asyncio.create_task(one(f"task-{number}")) for number in range(count)]
    try:
        yield begun
    finally:
        for task in tasks:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
