"""How often a mined suite's verdicts are right on a real backend whose snapshot has a shape of its own.

    python -m benchmarks.real_world

The backend is the hotel of benchmarks/worlds, as tables, with new ids and another clock at each reset. One
scripted run of each task is mined, and three more are graded. This module is the world.
"""

import asyncio
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.worlds import hotel_traffic
from benchmarks.worlds.hotel import Hotel
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_replay.grading.reissue import pair_by_task, reissue_all
from runback_replay.mining.miner import mine
from runback_replay.suites.suite import load_suite


def _tool(name):
    return lambda hotel, **arguments: hotel.call(name, arguments)


def _snapshot(hotel):
    stays = hotel.stays.values()
    return {
        "guest_table": [{name: value for name, value in hotel.guest.items() if name != "stayIds"}],
        "stay_table": [{name: value for name, value in stay.items() if name != "extras"} for stay in stays],
        "extra_table": [{"stayId": stay["id"], **extra} for stay in stays for extra in stay["extras"]],
        "outbox": hotel.receipts,
    }


WORLD = {name: _tool(name) for name in vars(Hotel) if not name.startswith("_")} | {
    "reset": lambda trial: Hotel(int(trial.task), trial.id),
    "snapshot": _snapshot,
}


async def main():
    conversations = hotel_traffic.conversations(tasks=120, trials=4)
    verdicts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        with Store.open(f"{folder}/runback.db", create=True) as store:
            store.add([conversation for conversation in conversations if conversation.trial == 0])
            mine(store, Path(folder, "suite"), Selection(outcome="success"))
        suite = load_suite(Path(folder, "suite"), "benchmarks.real_world:WORLD")
        reruns = [conversation for conversation in conversations if conversation.trial]
        async for done in reissue_all(suite, pair_by_task(suite, reruns, "the reruns")):
            verdict, truth = done.grade.verdict, done.conversation.outcome
            verdicts[f"{verdict}, really a {truth}"] += 1
            if (verdict, truth) not in (("pass", "success"), ("fail", "failure")):
                print(f"task {done.scenario.task}: {verdict}, really a {truth}: {done.grade.reason}")
    print(f"{verdicts.total()} verdicts: {dict(verdicts.most_common())}")


if __name__ == "__main__":
    asyncio.run(main())
