"""100,000 calls into one store: does memory stay flat, and does recording keep its speed?

python -m benchmarks.proxy.soak

Each tenth is sent while the recorder is paused, so that the time of its drain is the recorder's alone.
"""

import contextlib
import sqlite3
import time

from benchmarks.proxy import rig
from benchmarks.proxy.traffic import Agent, load

CONNECTIONS, CALLS_EACH = 25, 400


def main():
    with rig.server("upstream", 0) as upstream, rig.runback(upstream) as (target, proxy):
        (recorder,), speeds, memory = proxy.children("recorder"), [], []
        warm = len(load(target.url, [Agent()], 16))
        target.drain()
        print(f"{'calls':>8}{'recorded per s':>16}{'recorder CPU µs':>17}{'memory MB':>11}{'store MB':>10}")
        for tenth in range(1, 11):
            recorder.suspend()
            calls = len(load(target.url, [Agent() for _ in range(CONNECTIONS)], CALLS_EACH))
            started, cpu = time.perf_counter(), sum(recorder.cpu_times()[:2])
            recorder.resume()
            target.drain()
            speeds.append(calls / (time.perf_counter() - started))
            memory.append(sum(target.megabytes()))
            cpu = (sum(recorder.cpu_times()[:2]) - cpu) / calls * 1e6
            size = proxy.db.stat().st_size / 1e6
            print(
                f"{tenth * calls:8,}{speeds[-1]:16,.0f}{cpu:17.0f}{memory[-1]:11.0f}{size:10.0f}", flush=True
            )
        with contextlib.closing(sqlite3.connect(proxy.db)) as store:
            stored = store.execute("SELECT count(*) FROM calls").fetchone()[0] - warm
    print(f"{stored:,} calls stored ({rig.verdict(stored == 10 * calls)})")
    print(f"Memory: {memory[0]:.0f} MB at a tenth, {memory[4]:.0f} halfway, {memory[-1]:.0f} at the end")
    ratio = speeds[-1] / speeds[0]
    print(f"The last tenth at {ratio:.0%} of the first's speed (at least 80%: {rig.verdict(ratio >= 0.8)})")


if __name__ == "__main__":
    main()
