"""The CPU of recording 5,000 customers who open with the same words at once, beside that for 500.

python -m benchmarks.proxy.bursts [WORDS FROM A CASE'S NAME ...]

Calls go straight to the recorder, so that the gateway's steady cost does not flatter the ratio. The small
burst is recorded before the large one and after it. PostgreSQL's own CPU is not counted.
"""

import argparse
import contextlib
import gc
import random
import tempfile
import time
from pathlib import Path
from statistics import mean

from benchmarks.proxy.rig import verdict
from runback_proxy.recorder.privacy import redactor_for
from runback_proxy.recorder.recorder import Recorder
from runback_proxy.recorder.side_calls.sorting import sort_calls
from runback_proxy.store.store import Store
from runback_replay.formats.calls import Calls
from tests.support.bursts import BURSTS
from tests.support.postgres import find_binaries, running_postgres

# What the recorder takes from the spool at a time, at 800 calls a second.
BATCH = 200


def record(store, calls, redactor=None):
    recorder = Recorder(store, redactor)
    for start in range(0, len(calls), BATCH):
        recorder.record(calls[start : start + BATCH])
    sort_calls(store, redactor)


def redacted(store, calls):
    record(store, calls, redactor_for(store.database.name, None, True))


def backwards(store, calls):
    record(store, calls[::-1])


def shuffled(store, calls):
    record(store, random.Random(0).sample(calls, len(calls)))


def imported(store, calls):
    with contextlib.closing(Calls()) as held:
        for call in random.Random(0).sample(calls, len(calls)):
            held.add(call)
        held.store(store, None)


PLAIN = BURSTS["oldest first"]
CASES = {name: (burst, record) for name, burst in BURSTS.items()} | {
    "redacted": (PLAIN, redacted),
    "imported from a shuffled log": (PLAIN, imported),
    "on PostgreSQL": (PLAIN, record),
    "recorded backwards": (PLAIN, backwards),
    "recorded in random order": (PLAIN, shuffled),
}


def seconds(burst, way, customers, server):
    """The CPU that it took, and the conversations that it made."""
    _, calls = burst.traffic(customers)
    # A real recorder does not hold all the traffic, for the garbage collector to search again and again.
    gc.unfreeze()
    gc.collect()
    gc.freeze()
    with tempfile.TemporaryDirectory() as folder:
        db = server.new_database() if server else str(Path(folder, "runback.db"))
        with Store.open(db, create=True) as store:
            started = time.process_time()
            way(store, calls)
            taken = time.process_time() - started
            with store.database.reading() as connection:
                return taken, connection.exec_driver_sql("SELECT count(*) FROM conversations").scalar()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--customers", type=int, default=5000)
    options = parser.parse_args()
    many, few = options.customers, options.customers // 10
    seconds(PLAIN, record, few, None)  # Imports and caches.
    print(f"{'CPU seconds':36}{few:>7,}{many:>7,}{'ratio':>7}{'conversations':>15}  at most 12")
    for name, (burst, way) in CASES.items():
        if options.words and not any(words in name for words in options.words):
            continue
        with (
            running_postgres(find_binaries()) if "PostgreSQL" in name else contextlib.nullcontext() as server
        ):
            before, (large, found), after = (seconds(burst, way, size, server) for size in (few, many, few))
        small = mean((before[0], after[0]))
        ratio = large / small
        print(f"{name:36}{small:7.2f}{large:7.2f}{ratio:7.1f}{found:15,}  {verdict(ratio <= 12)}", flush=True)


if __name__ == "__main__":
    main()
