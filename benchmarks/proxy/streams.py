"""1,000 slow streams at once: do they all finish, and in how much memory?

python -m benchmarks.proxy.streams
"""

import resource
from concurrent.futures import ThreadPoolExecutor, wait

from benchmarks.proxy import rig
from benchmarks.proxy.traffic import Agent, load

STREAMS = 1000
SECONDS_BETWEEN_EVENTS = 0.4


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with (
        rig.server("upstream", SECONDS_BETWEEN_EVENTS) as upstream,
        rig.runback(upstream) as (target, proxy),
        ThreadPoolExecutor(1) as pool,
    ):
        agents = [Agent() for _ in range(STREAMS)]
        # Half a conversation first, so that the streamed requests have the mean size.
        for start in range(0, STREAMS, 50):
            load(target.url, agents[start : start + 50], 7)
        target.drain()
        for agent in agents:
            agent.stream = True
        (worker,), peak, sockets = proxy.children("worker"), [], 0
        running = pool.submit(lambda: (load(target.url, agents, 1), target.drain())[0])
        while not wait([running], timeout=0.05).done:
            peak, sockets = max(peak, target.megabytes(), key=sum), max(sockets, worker.num_fds())
        durations = running.result()
        stored = sum(call.streamed and not call.error for call in proxy.calls())
    assert sockets >= 2 * STREAMS, "the streams were not all open at once"
    print(f"{len(durations):,} streams finished, in {min(durations):.1f} to {max(durations):.1f} s each.")
    print(f"{stored:,} stored ({rig.verdict(stored == STREAMS)})")
    print(f"MB at the peak by supervisor, worker and recorder: {', '.join(f'{mb:.0f}' for mb in peak)}")
    print(f"Peak memory of all processes: {sum(peak):.0f} MB (under 300: {rig.verdict(sum(peak) < 300)})")


if __name__ == "__main__":
    main()
