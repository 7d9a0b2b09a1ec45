"""How long the web app's pages take with a large store.

    python -m benchmarks.web.pages FILE [--conversations 100000] [--db PATH|URL]

FILE holds real conversations, such as τ-bench's airline results, which are copied until the store is full.
That takes minutes and 2 GB; with `--db` the store is kept for the next time.
"""

import argparse
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psutil

from benchmarks.web.traffic import IDENTIFIER, fill_store
from runback.web.addresses import address
from runback_proxy.store.search import bring_up_to_date
from runback_proxy.store.store import Store

TARGET = 0.3
REPEATS = 9


def addresses(store):
    """For each kind of page, a different address for each repeat where the kind allows."""
    chance, total = random.Random(0), store.count()
    ids = [store.summaries(limit=1, offset=chance.randrange(total))[0].id for _ in range(REPEATS)]
    said = [" ".join(m.text for m in store.conversation(name).messages[1:]) for name in ids]
    words = [re.findall(r"[a-z]{3,}", text) for text in said]

    def searches(phrases):
        return [address("/conversations", search=phrase) for phrase in phrases]

    return {
        "the list": ["/conversations"] * REPEATS,
        "the list, far down": [address("/conversations", older=name) for name in ids],
        "the list, by outcome": ["/conversations?outcome=unknown"] * REPEATS,
        "a conversation": [f"/conversations/{name}" for name in ids],
        "search: an id that was said": searches(i[-1] for text in said if (i := IDENTIFIER.findall(text))),
        "search: a word": searches(map(chance.choice, words)),
        "search: four words as said": searches(" ".join(text.split()[20:24]) for text in said),
        "search: two words at random": searches(" ".join(chance.sample(own, 2)) for own in words),
        "search: nothing": searches(f"zqx{number}jv" for number in range(REPEATS)),
        "search: too short to index": searches(["q~", "x~", "z~"]),
        "traffic": ["/"] * REPEATS,
    }


def measure(db, folder, pages):
    command = [sys.executable, "-m", "runback", "ui", "--port", "0", "--db", db]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                client.get("/conversations")
                client.get("/review", follow_redirects=True)
                print(f"{'ms':>30} {'median':>7} {'slowest':>8} {'CPU, mean':>10} {'CPU, most':>10}")
                for name, paths in pages.items():
                    report(name, [load(client, psutil.Process(server.pid), path) for path in paths])
        finally:
            server.terminate()


def load(client, server, path):
    start, used = time.perf_counter(), sum(server.cpu_times()[:2])
    page = client.get(path).raise_for_status().text
    return time.perf_counter() - start, sum(server.cpu_times()[:2]) - used, "Go on searching" in page


def report(name, loads):
    times, used, paused = zip(*loads, strict=True)
    print(
        f"{name:>30} {statistics.median(times) * 1000:7.0f} {max(times) * 1000:8.0f} "
        f"{statistics.fmean(used) * 1000:10.0f} {max(used) * 1000:10.0f}"
        + f"  {sum(t > TARGET for t in times)} of {len(times)} over {TARGET} s" * (max(times) > TARGET)
        + f"  {sum(paused)} paused" * any(paused),
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--conversations", type=int, default=100_000)
    parser.add_argument("--db", help="an absolute path or a URL; by default, SQLite in a temporary folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        db = options.db or str(Path(folder) / "runback.db")
        with Store.open(db, create=True) as store:
            fill_store(store, options.file, options.conversations)
            start = time.process_time()
            bring_up_to_date(store.database)
            print(
                f"{store.count():,} conversations. Indexing took {time.process_time() - start:.0f} s of CPU."
            )
            pages = addresses(store)
        measure(db, folder, pages)


if __name__ == "__main__":
    main()
