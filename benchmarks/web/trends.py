"""What trends cost with a large store and many runs.

    python -m benchmarks.web.trends FILE [--conversations 20000] [--db PATH|URL]

FILE is as for `benchmarks.web.pages`. The runs have made-up verdicts. Reading the traffic is set beside the
pass that `runback jobs` makes, and the page is loaded before, during and after it.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import psutil

from benchmarks.web.pages import load, report
from benchmarks.web.traffic import fill_store
from runback_proxy.store.selection import Selection
from runback_proxy.store.store import Store
from runback_replay.mining.jobs import survey_store
from runback_replay.mining.miner import mine
from runback_replay.reports.trends.runs import run_history
from runback_replay.reports.trends.suite_outline import SuiteOutline
from runback_replay.reports.trends.traffic import live_traffic
from runback_replay.reports.trends.view import DEFAULT_LIMIT
from tests.support.made_history import made_run

RUNS, SCENARIOS, TRIALS, JOBS = 100, 200, 4, 10


def timed(name, work):
    start = time.process_time()
    work()
    print(f"{name}: {time.process_time() - start:.1f} s of CPU", flush=True)


def fill(store, source, conversations, suite):
    with Store.open(str(suite.with_name("small.db")), create=True) as small:
        fill_store(small, source, 200)
        mine(small, suite, Selection(outcome="success"))
    fill_store(store, source, conversations)
    chance = random.Random(0)
    for _ in range(RUNS):
        names = (f"job {n % JOBS}-{n}" for n in range(SCENARIOS))
        made_run(
            store,
            {name: "".join(chance.choices("PF?", (85, 12, 3), k=TRIALS)) for name in names},
            folder=suite,
        )


def measure(db, folder):
    command = [sys.executable, "-m", "runback", "ui", "--port", "0", "--db", db]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            with httpx.Client(base_url=url, headers={"origin": url}, timeout=120, trust_env=False) as client:

                def loads(name):
                    report(name, [load(client, psutil.Process(server.pid), "/trends") for _ in range(9)])

                def wait():
                    for _ in range(1800):
                        if 'data-refresh="1"' not in client.get("/trends").text:
                            return
                        time.sleep(2)

                print(f"{'ms':>30} {'median':>7} {'slowest':>8} {'CPU, mean':>10} {'CPU, most':>10}")
                loads("while the runs are scored")
                wait()
                client.post("/trends")
                loads("while the traffic is read")
                wait()
                loads("afterwards")
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--conversations", type=int, default=20_000)
    parser.add_argument("--db", help="an absolute path or a URL; by default, SQLite in a temporary folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        db, suite = options.db or str(Path(folder) / "runback.db"), Path(folder).resolve() / "suite"
        with Store.open(db, create=True) as store:
            fill(store, options.file, options.conversations, suite)
            timed("The latest runs", lambda: run_history(store, SuiteOutline(suite, {}), DEFAULT_LIMIT))
            timed("Finding the jobs alone", lambda: survey_store(store, suite))
            timed("The traffic by week", lambda: live_traffic(store, suite))
        measure(db, folder)


if __name__ == "__main__":
    main()
