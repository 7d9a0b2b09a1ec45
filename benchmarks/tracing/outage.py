"""What tracing costs a call while the collector is down, and whether every span arrives afterwards.

python -m benchmarks.tracing.outage [--rounds N] [--content]

Two proxies without tracing show the noise. All four take turns in each round, in a changing order.
"""

import argparse
import contextlib
import os
import random
import time
from statistics import median, quantiles

import psutil

from benchmarks.proxy import rig
from benchmarks.proxy.traffic import CALLS_PER_CONVERSATION, Agent, load
from tests.support.collector import CONTENT, Collector
from tests.support.proxy import wait_for

CALLS = 20 * CALLS_PER_CONVERSATION


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--content", action="store_true")
    options = parser.parse_args()
    os.environ.update(CONTENT if options.content else {})

    collector = Collector()
    with contextlib.ExitStack() as stack:
        upstream = stack.enter_context(rig.server("upstream", 0))
        targets = {"direct": upstream}
        for name in ("off", "off again"):
            targets[name], _ = stack.enter_context(rig.runback(upstream))
        targets["collector down"], proxy = stack.enter_context(rig.runback(upstream, "--otlp", collector.url))
        [tracer] = proxy.children("tracer")
        load(proxy.url, [Agent()], CALLS_PER_CONVERSATION)
        wait_for(lambda: "out of reach" in proxy.log.read_text())
        memory = tracer.memory_info().rss
        rounds = {name: [] for name in targets}
        for number in range(options.rounds):
            for name in random.Random(number).sample(list(targets), len(targets)):
                rounds[name].append(median(load(targets[name].url, [Agent()], CALLS)) * 1e6)
                targets[name].drain()
        grown = tracer.memory_info().rss - memory
        calls = proxy.status()["calls"]
        before, started = sum(tracer.cpu_times()[:2]), time.monotonic()
        with collector:
            wait_for(lambda: time.sleep(0.5) or collector.counts()["chat"] >= calls, timeout=600)
            seconds, cpu = time.monotonic() - started, sum(tracer.cpu_times()[:2]) - before
            peak = tracer.memory_info().rss
            proxy.stop()
        actions = sum(len(conversation.actions) for conversation in proxy.conversations())

    print(
        f"{psutil.cpu_count()} cores. Median latency added to a direct call, and quartiles over the rounds:"
    )
    for name in list(targets)[1:]:
        print(f"  {name:16}{_spread(rounds[name], rounds['direct'])}")
    print(f"Noise, between the two without tracing: {_spread(rounds['off again'], rounds['off'])}")
    print(f"Collector down, against tracing off:    {_spread(rounds['collector down'], rounds['off'])}")
    noise = median(abs(a - b) for a, b in zip(rounds["off again"], rounds["off"], strict=True))
    cost = median(a - b for a, b in zip(rounds["collector down"], rounds["off"], strict=True))
    print(f"Within the median size of the noise, {noise:.0f} µs: {rig.verdict(cost <= noise)}")
    print(
        f"The tracer's MB: {memory / 1e6:.0f}, {grown / 1e6:+.1f} in the outage, {peak / 1e6:.0f} after it."
    )
    counts, distinct = collector.counts(), len({span.id for span in collector.spans})
    whole = (counts["chat"], counts["execute_tool"], distinct) == (calls, actions, len(collector.spans))
    print(f"{distinct:,} spans for {calls:,} calls came in {seconds:.1f} s, each once: {rig.verdict(whole)}")
    print(f"Sending took {cpu / calls * 1e6:,.0f} µs of CPU per call.")


def _spread(values, baseline):
    low, middle, high = quantiles(value - base for value, base in zip(values, baseline, strict=True))
    return f"{middle:+,.0f} µs ({low:+,.0f} to {high:+,.0f})"


if __name__ == "__main__":
    main()
