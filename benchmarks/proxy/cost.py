"""CPU per call and added latency: Runback recording, beside a bare pass-through and LiteLLM.

python -m benchmarks.proxy.cost [--checkout FOLDER] [--litellm PROGRAM] [--stream] [--redact]

The targets take turns in each round, and a figure is the median of its rounds. A recorder also looks for
side calls now and then, perhaps after a round has ended, so the CPU of the whole run is given too.
"""

import argparse
import contextlib
import random
import time
from statistics import median

from benchmarks.proxy import rig
from benchmarks.proxy.traffic import CALLS_PER_CONVERSATION, Agent, load

CONNECTIONS = 32
# For each round of CPU. A virtual machine's latency drifts by half from one second to the next.
LATENCY_ROUNDS = 5
# Longer than a recorder puts off its look for side calls.
SETTLE_SECONDS = 8


def cpu_per_call(target, conversations, stream):
    """Microseconds for each of the target's processes, up to the moment when its spool is empty."""
    before = target.cpu_seconds()
    agents = [Agent(stream) for _ in range(CONNECTIONS)]
    calls = len(load(target.url, agents, conversations * CALLS_PER_CONVERSATION))
    target.drain()
    return [(after - start) / calls * 1e6 for start, after in zip(before, target.cpu_seconds(), strict=True)]


def latency(target, conversations, stream):
    durations = load(target.url, [Agent(stream)], conversations * CALLS_PER_CONVERSATION)
    target.drain()
    return median(durations) * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--litellm", help="The `litellm` program of an install of litellm[proxy].")
    parser.add_argument("--checkout", help="Another checkout of Runback, such as a release, to run as well.")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cpu-only", action="store_true", help="Leave out latency, which takes longest.")
    parser.add_argument("--stream", action="store_true")
    parser.add_argument("--redact", action="store_true")
    options = parser.parse_args()

    with contextlib.ExitStack() as stack:
        upstream = stack.enter_context(rig.server("upstream", 0))
        flags = ["--redact"] * options.redact
        runback, proxy = stack.enter_context(rig.runback(upstream, *flags))
        targets = {"bare": stack.enter_context(rig.server("bare", upstream.url)), "Runback": runback}
        if options.checkout:
            targets["checkout"], other = stack.enter_context(rig.checkout(options.checkout, upstream, *flags))
        if options.litellm:
            targets["LiteLLM"] = stack.enter_context(rig.litellm(options.litellm, upstream))
        warm = Agent(options.stream)
        for target in targets.values():
            load(target.url, [warm], 2 * CALLS_PER_CONVERSATION)
            target.drain()
        size = warm.sent_bytes / (2 * CALLS_PER_CONVERSATION * len(targets))
        cpu, added = {name: [] for name in targets}, {name: [] for name in targets}
        order = random.Random(0)
        before = {name: sum(target.cpu_seconds()) for name, target in targets.items()}
        for _ in range(options.rounds):
            for name in order.sample(list(targets), len(targets)):
                cpu[name].append(cpu_per_call(targets[name], 1 if name == "LiteLLM" else 6, options.stream))
        time.sleep(SETTLE_SECONDS)
        whole = {name: sum(target.cpu_seconds()) - before[name] for name, target in targets.items()}
        for _ in range(0 if options.cpu_only else options.rounds * LATENCY_ROUNDS):
            direct = latency(upstream, 60, options.stream)
            for name in order.sample(list(targets), len(targets)):
                conversations = 1 if name == "LiteLLM" else 60
                added[name].append(latency(targets[name], conversations, options.stream) - direct)
        status, stored = proxy.status(), proxy.calls()
        assert status["calls"] == len(stored) and not any(call.error for call in stored), status
        conversations = len({call.conversation for call in stored})
        assert conversations * CALLS_PER_CONVERSATION == len(stored)
        if options.checkout:
            # Opening its store would migrate it.
            assert other.status()["recorded"] == len(stored), other.status()

    print(
        f"Mean request {size / 1000:.1f} KB. Stored {len(stored):,} calls in {conversations:,} conversations."
    )
    report(cpu, whole, added)


def report(cpu, whole, added):
    print(f"{'':10}{'CPU µs per call':>28}{'added latency µs':>28}")
    total = {name: [sum(shares) for shares in rounds] for name, rounds in cpu.items()}
    for name in cpu:
        print(f"{name:10}{_spread(total[name]):>28}{_spread(added[name]):>28}")
    proxies = [name for name in ("Runback", "checkout") if name in cpu]
    for name in proxies:
        shares = (f"{median(share):.0f}" for share in zip(*cpu[name], strict=True))
        print(f"{name}'s CPU µs by supervisor, worker and recorder: {', '.join(shares)}")
    ratio = median(total["Runback"]) / median(total["bare"])
    print(f"CPU: {ratio:.2f}× the bare pass-through's (at most 4: {rig.verdict(ratio <= 4)})")
    if "checkout" in cpu:
        theirs = median(total["checkout"]) / median(total["bare"])
        print(f"CPU: the checkout's is {theirs:.2f}× (Runback's is no more: {rig.verdict(ratio <= theirs)})")
    ratios = (f"{name} {whole[name] / whole['bare']:.2f}×" for name in proxies)
    print(f"CPU of the whole run, idle time included: {', '.join(ratios)} the bare pass-through's")
    if "LiteLLM" in cpu:
        ratio = median(total["LiteLLM"]) / median(total["Runback"])
        print(f"CPU: 1/{ratio:.1f} of LiteLLM's (at most 1/20: {rig.verdict(ratio >= 20)})")
    if not added["bare"]:
        return
    ratio = median(added["Runback"]) / median(added["bare"])
    print(f"Added latency: {ratio:.2f}× the bare pass-through's (at most 1.5: {rig.verdict(ratio <= 1.5)})")
    if "checkout" in cpu:
        print(f"Added latency: the checkout's is {median(added['checkout']) / median(added['bare']):.2f}×")


def _spread(values):
    return f"{median(values):,.0f} ({min(values):,.0f} to {max(values):,.0f})" if values else "-"


if __name__ == "__main__":
    main()
