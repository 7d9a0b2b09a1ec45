"""The recorder's cost as the store grows, and the queries on the full store.

    python -m benchmarks.store [--calls 100000] [--turns 12] [--alike] [--db URL]

The traffic is synthetic: 200 customers at a time, whose requests grow to about 20 KB. With `--alike`
they all say the same things, which is the hardest case for linking.
"""

import argparse
import itertools
import json
import random
import resource
import tempfile
import time
from pathlib import Path

from runback_proxy.recorder.recorder import Recorder
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from tests.support.exchanges import asked, chat, result, said, user

BATCH = 250
AT_A_TIME = 200
WORDS = [
    "order",
    "refund",
    "flight",
    "seat",
    "change",
    "cancel",
    "please",
    "thanks",
    "today",
    "address",
    "card",
    "item",
    "size",
    "return",
    "late",
]


def prose(chance, words):
    return " ".join(chance.choices(WORDS, k=words))


def customer(name, turns, prompt):
    """Yields each request's messages with their reply."""
    chance = random.Random(name)
    messages = [prompt, user(f"I am {name}. {prose(chance, 25)}")]
    for turn in range(turns):
        acts = turn % 2 == 0
        reply = (
            asked("get_order", f"call_{name}_{turn}", id=f"{name}-{turn}")
            if acts
            else said(prose(chance, 60))
        )
        yield messages, reply
        found = json.dumps({"id": f"{name}-{turn}", "notes": prose(chance, 150)})
        messages = [
            *messages,
            reply,
            result(found, f"call_{name}_{turn}") if acts else user(prose(chance, 20)),
        ]


def traffic(turns, alike):
    chance = random.Random(0)
    prompt = {"role": "system", "content": prose(chance, 1500)}
    schema = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
    functions = [
        {"name": f"tool_{n}", "description": prose(chance, 50), "parameters": schema} for n in range(12)
    ]
    settings = {"tools": [{"type": "function", "function": function} for function in functions]}
    names = itertools.repeat("anyone") if alike else map(str, itertools.count())
    customers = [iter(()) for _ in range(AT_A_TIME)]
    for tick in itertools.count():
        place = chance.randrange(AT_A_TIME)
        while not (turn := next(customers[place], None)):
            customers[place] = customer(next(names), turns, prompt)
        yield chat(*turn, tick * 0.005, settings=settings, duration=0.004)


def record(store, calls, tenth):
    recorder = Recorder(store)
    recorder.record([next(calls)])  # Loads the price list.
    ratios = []
    for part in range(1, 11):
        making = spent = size = 0
        for done in range(0, tenth, BATCH):
            start = time.process_time()
            batch = list(itertools.islice(calls, min(BATCH, tenth - done)))
            made = time.process_time()
            recorder.record(batch)
            spent += time.process_time() - made
            making += made - start
            size += sum(len(call.request_body) for call in batch)
        # Making the traffic is the same work throughout, so it shows how fast the machine was at the time.
        ratios.append(spent / making)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print(
            f"{part * tenth:>9,} calls of {size / tenth / 1000:.0f} KB: {spent / tenth * 1e6:4.0f} µs each, "
            f"{ratios[-1]:.2f}× the making of them, peak {peak} MB"
        )
    print(f"Speed of the last tenth against the first: {ratios[0] / ratios[-1]:.0%}")


def query(store):
    total = store.count()
    newest = store.summaries(limit=1)[0].id
    print(f"{total:,} conversations")
    for name, action in {
        "first page, with the count": lambda: (store.summaries(limit=50), store.count()),
        "last page": lambda: store.summaries(limit=50, offset=max(total - 50, 0)),
        "page by outcome": lambda: store.summaries(Selection(outcome="unknown"), 50),
        "one conversation": lambda: store.conversation(newest[:10]),
        "changed in the last batch": lambda: list(
            store.conversations(Selection(changed_after=store.revision() - 1))
        ),
        "stream 10,000": lambda: sum(1 for _ in itertools.islice(store.conversations(), 10_000)),
        "search": lambda: store.summaries(Selection(search="I am 77."), 50),
    }.items():
        start = time.perf_counter()
        action()
        print(f"{name:>28}: {(time.perf_counter() - start) * 1000:,.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--turns", type=int, default=12, help="calls in each conversation")
    parser.add_argument("--alike", action="store_true")
    parser.add_argument("--db", help="an empty PostgreSQL database; by default, SQLite in a temporary folder")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Store.open(options.db or str(Path(folder) / "runback.db"), create=True) as store,
    ):
        record(store, traffic(options.turns, options.alike), options.calls // 10)
        query(store)


if __name__ == "__main__":
    main()
