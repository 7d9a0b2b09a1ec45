"""The CPU that dealing a conversation and labelling it take, in a small store and in a large one.

    python -m benchmarks.web.dealing [--conversations 100000] [--db PATH|URL]

The conversations are made up, with 30 messages each. They are given 40 jobs of very unequal size, and a
tenth of them a label. With PostgreSQL, the server's own CPU is not counted, so read the wall time.
"""

import argparse
import random
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from runback_proxy.messages import Message
from runback_proxy.store import job_members
from runback_proxy.store.dealing import Reviewer
from runback_proxy.store.job_members import Member
from runback_proxy.store.search import bring_up_to_date
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_proxy.traffic import Conversation

REPEATS = 9
START = datetime(2025, 1, 1, tzinfo=UTC)
MESSAGES = tuple(Message.of("assistant" if n % 2 else "user", f"Line {n} on a refund") for n in range(30))
SELECTIONS = {
    "all": Selection(),
    "one job": Selection(job="job 0"),
    "a tag": Selection(tag="tag 7"),
    "a search": Selection(search="refund"),
    "a second look": Selection(outcome="success"),
}


def fill(store, total):
    chance, numbers = random.Random(total), range(store.count(), total)
    store.add(
        Conversation(
            id=f"c{n}",
            messages=MESSAGES,
            tags=(f"tag {n % 11}",),
            started=START + timedelta(minutes=n),
            outcome="unknown" if n % 10 else "success",
        )
        for n in numbers
    )
    jobs = chance.choices(range(40), [1 / n**2 for n in range(1, 41)], k=len(numbers))
    members = {
        f"c{n}": Member(f"job {job}", chance.getrandbits(56), *(() if n % 23 else ("it is odd", n)))
        for n, job in zip(numbers, jobs, strict=True)
    }
    job_members.save(store.database, members)
    bring_up_to_date(store.database)


def measure(store, name, selection):
    """The median CPU and wall time of one key: a deal, the count that its page shows, and the label."""
    times, began = [], datetime.now(UTC)
    for _ in range(REPEATS):
        reviewer = Reviewer(store, name, selection, began)
        cpu, wall = time.process_time(), time.perf_counter()
        dealt = reviewer.deal()
        reviewer.waiting()
        reviewer.label(dealt, "success", None)
        times.append((time.process_time() - cpu, time.perf_counter() - wall))
    return [statistics.median(each) * 1000 for each in zip(*times, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--conversations", type=int, default=100_000)
    parser.add_argument("--db", help="a new store's path or URL; by default, SQLite in a temporary folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        db = options.db or str(Path(folder) / "runback.db")
        with Store.open(db, create=True, hold=False) as store:
            for total in (options.conversations // 100, options.conversations):
                fill(store, total)
                print(f"{total:>9,} conversations  CPU ms  wall ms")
                for name, selection in SELECTIONS.items():
                    print("{:>23} {:7.0f} {:8.0f}".format(name, *measure(store, name, selection)), flush=True)


if __name__ == "__main__":
    main()
