"""Naming the jobs that regressed, among many, without false alarms.

If two arms behave alike on a scenario, its passes are dealt between them like cards, whatever its difficulty
and whichever task it shares with others. That gives an exact test even for a job of one or two scenarios. It
speaks of the scenarios that were run, and not of others of that job.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate
from math import comb
from typing import NamedTuple

import numpy as np

# With the 5% that the overall decision may spend, identical arms raise some alarm at most 6% of the time.
FALSE_ALARM_RATE = 0.01


class Split(NamedTuple):
    """One scenario's passes and trials in the first arm and in the second."""

    passes_a: int
    trials_a: int
    passes_b: int
    trials_b: int


def drop_p_values(jobs: Mapping[str, Sequence[Split]]) -> dict[str, float]:
    """For each job, how often equal arms would show so clear a drop in any job at all.

    This is Holm's step-down correction, except that a job counts only for the p-values that it could have
    produced. A job that always passes in both arms therefore costs the others nothing.
    """
    attainable = {job: _attainable(splits) for job, splits in jobs.items()}
    observed = {job: attainable[job][sum(split.passes_b for split in jobs[job])] for job in jobs}
    order = sorted(jobs, key=observed.__getitem__)
    adjusted, so_far = {}, 0.0
    for rank, job in enumerate(order):
        threshold = observed[job] * (1 + 1e-9)
        chance = sum(_largest_within(attainable[other], threshold) for other in order[rank:])
        so_far = adjusted[job] = min(1.0, max(so_far, chance))
    return adjusted


def _attainable(splits: Sequence[Split]) -> list[float]:
    """The chance that the second arm gets at most 0, 1, 2, … passes."""
    chances = np.ones(1)
    for passes_a, trials_a, passes_b, trials_b in splits:
        passes = passes_a + passes_b
        deals = comb(trials_a + trials_b, passes)
        own = [
            comb(trials_b, n) * comb(trials_a, passes - n) / deals for n in range(min(passes, trials_b) + 1)
        ]
        chances = np.convolve(chances, own)
    return list(accumulate(chances.tolist()))


def _largest_within(ascending: Sequence[float], threshold: float) -> float:
    index = bisect_right(ascending, threshold)
    return ascending[index - 1] if index else 0.0
