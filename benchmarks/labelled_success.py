"""How near the weekly figure for labelled success comes to the truth, by seeded simulation.

Run `python -m benchmarks.labelled_success` from the repository's root. Labels are dealt as review deals them:
the job with the fewest first, and every third to an unusual conversation. Rare jobs and unusual conversations
fail more often. It exits 1 if an interval covers the week's true rate less than 93% of the time.
"""

import random
import sys
from itertools import cycle, product
from statistics import fmean

from runback_replay.scoring.intervals import rate
from runback_replay.scoring.labelled_success import Label, estimate_success, weigh

REPEATS = 1000
SHARES = (0.55, 0.25, 0.1, 0.05, 0.03, 0.02)
RATES = {"alike": (0.85,) * 6, "rare jobs fail": (0.95, 0.9, 0.8, 0.7, 0.6, 0.5)}
UNUSUAL, UNUSUAL_SUCCEED = 0.08, 0.4


def week(chance, rates, size, labels):
    """The true rate, the plain estimate and Runback's."""
    jobs = dict(enumerate(chance.choices(range(len(SHARES)), SHARES, k=size)))
    odd = [name for name in jobs if chance.random() < UNUSUAL]
    chances = {name: rates[job] for name, job in jobs.items()} | dict.fromkeys(odd, UNUSUAL_SUCCEED)
    succeeded = {name: chance.random() < own for name, own in chances.items()}
    queues = [[name for name, job in jobs.items() if job == own] for own in range(len(SHARES))]
    turns, given = cycle(queues), {}
    while len(given) < labels:
        queue = odd if odd and len(given) % 3 == 2 else next(turns)
        if queue and (name := queue.pop(chance.randrange(len(queue)))) not in given:
            given[name] = Label(succeeded[name], queue is odd)
    plain = rate([label.success for label in given.values()], list(given))
    ours, _ = estimate_success({name: name for name in jobs}, given, weigh(jobs, given))
    return fmean(succeeded.values()), plain, ours


def main():
    chance, lowest = random.Random(0), 1
    print(f"{'':40}{'plain share':>24}{'Runback':>24}")
    print(f"{'':40}" + "    bias  covers   width" * 2)
    for (name, rates), (size, labels) in product(RATES.items(), [(300, 15), (1000, 40), (1000, 200)]):
        weeks = [week(chance, rates, size, labels) for _ in range(REPEATS)]
        print(f"{f'{name}, {labels} labels of {size:,}':40}", end="")
        for method in (1, 2):
            found = [(each[0], each[method]) for each in weeks if each[method]]
            covers = fmean(own.low <= truth <= own.high for truth, own in found)
            bias, width = (
                fmean(own.value - t for t, own in found),
                fmean(own.high - own.low for _, own in found),
            )
            print(f"{bias:+8.3f}{covers:8.1%}{width:8.3f}", end="")
        lowest = min(lowest, covers)
        print()
    sys.exit(lowest < 0.93)


if __name__ == "__main__":
    main()
