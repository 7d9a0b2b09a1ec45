"""The harness's CPU per model call, with 1,000 trials under way at once in one process.

    python -m benchmarks.trials DATA_FOLDER

The successes of τ-bench's airline file are mined and replayed with the script customer. The model is
playback, in another process, and answers nothing until every trial has a call waiting. The figure covers
planning, the world, grading and storing. For scale, a bare httpx client sends a like request.
"""

import asyncio
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import httpx
from aiohttp import web
from httpx_aiohttp import AiohttpTransport

from runback.cli.progress import allow_many_connections
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_proxy.wire.chat.messages import encode_messages, encode_tool
from runback_replay.formats.reader import read_conversations
from runback_replay.mining.miner import mine
from runback_replay.models.settings import Limits, ModelSettings
from runback_replay.runs.runner import trial_seed
from runback_replay.specs.run_settings import CustomerSettings, RebuiltAgentSettings, RunSettings, SuiteSource
from runback_replay.suites.suite import load_suite
from tests.support.playback import completion
from tests.support.replaying import replay
from tests.support.servers import serving

AT_ONCE = 1000
BUDGET_MS = 3.0
BARE_CALLS = 2000


def play_back(replies_by_seed, pipe):
    waiting, everyone = [0], asyncio.Event()

    async def handle(request):
        body = json.loads(await request.read())
        waiting[0] += 1
        if waiting[0] == AT_ONCE:
            everyone.set()
        await everyone.wait()
        position = sum(message["role"] == "assistant" for message in body["messages"])
        return web.json_response(completion(replies_by_seed[body["seed"]][position]))

    with serving(handle) as url:
        pipe.send(f"{url}/v1")
        pipe.recv()


async def bare_cost(url, body):
    async with httpx.AsyncClient(transport=AiohttpTransport()) as client:

        async def call_repeatedly():
            for _ in range(BARE_CALLS // 50):
                (await client.post(f"{url}/chat/completions", json=body)).json()

        before = time.process_time()
        await asyncio.gather(*(call_repeatedly() for _ in range(50)))
        return (time.process_time() - before) / BARE_CALLS * 1000


def main(data, folder):
    allow_many_connections()
    conversations = read_conversations(data / "tau/airline-gpt-4o.json")
    with Store.open(str(folder / "runback.db"), create=True) as store:
        store.add(conversations)
        mine(store, folder / "suite", Selection(outcome="success"))
        suite = load_suite(folder / "suite")
        trials = -(-AT_ONCE // len(suite.scenarios))
        replies = {}
        for scenario in suite.scenarios:
            messages = encode_messages(suite.recording(scenario).messages)
            for number in range(1, trials + 1):
                replies[trial_seed(1, scenario.id, number)] = [
                    m for m in messages if m["role"] == "assistant"
                ]

        ours, theirs = multiprocessing.Pipe()
        server = multiprocessing.get_context("spawn").Process(target=play_back, args=(replies, theirs))
        server.start()
        try:
            url = ours.recv()
            settings = RunSettings(
                source=SuiteSource(str(suite.folder)),
                agent=RebuiltAgentSettings(ModelSettings(base_url=url, model="gpt-4o")),
                customer=CustomerSettings(strategy="script"),
                trials=trials,
                seed=1,
                limits=Limits(concurrency=AT_ONCE, retries=0, timeout=120),
            )
            cpu, clock = time.process_time(), time.perf_counter()
            results = asyncio.run(replay(store, settings, suite))
            cpu, clock = time.process_time() - cpu, time.perf_counter() - clock

            setup = suite.setup(scenario)
            history = [{"role": "system", "content": setup.prompt}, *messages[: len(messages) // 2]]
            body = {"messages": history, "tools": [encode_tool(tool) for tool in setup.tools]}
            bare = asyncio.run(bare_cost(url, body | {"seed": trial_seed(1, scenario.id, 1)}))
        finally:
            ours.send("stop")
            server.join()

    calls = results.spend["agent"].calls
    passed = sum(trial.grade.verdict == "pass" for trial in results.trials)
    each = cpu / calls * 1000
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )
    print(
        f"{len(results.trials):,} trials, {AT_ONCE:,} at once: {passed:,} passed in {clock:.1f} s (playback)"
    )
    print(f"{calls:,} calls at {each:.2f} ms of CPU each; peak memory {memory:.0f} MB")
    print(f"A bare httpx call takes {bare:.2f} ms, so the harness is {each / bare:.1f} times that")
    return passed == len(results.trials) and each < BUDGET_MS


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if main(Path(sys.argv[1]), Path(scratch)) else 1)
