"""Coverage, width and false alarms of Runback's statistics, by seeded simulation.

Run `python -m benchmarks.intervals` from the repository's root. It exits 1 if coverage falls below 93%, or
identical arms are called different more than 6% of the time, in any cell of the grid.
"""

import sys
from collections import defaultdict
from itertools import product
from statistics import fmean

import numpy as np

from runback_replay.scoring.comparison import compare
from runback_replay.scoring.intervals import difference, rate, t_quantile
from tests.support.simulated_trials import DIFFICULTIES, LAYOUTS, Design, measure

SIZES = (20, 50, 200)
REPEATS = 4000
COMPARISONS = 2000
JOBS = 10


def plain_t(rows, clusters, floor):
    """The usual cluster-robust t interval."""
    members = np.eye(clusters[-1] + 1)[clusters]
    mean, share = rows.mean(1), members.mean(0)
    error = np.sqrt((((rows - mean[:, None]) @ members) ** 2 / (1 - share)).sum(1)) / len(clusters)
    half = t_quantile(0.975, len(share) - 1) * error
    return np.maximum(floor, mean - half), np.minimum(1, mean + half)


def wilson(rows, observations, floor):
    p, n, z = (rows.mean(1) - floor) / (1 - floor), observations, 1.96
    centre, half = p + z * z / (2 * n), z * np.sqrt(p * (1 - p) / n + z * z / (4 * n * n))
    return [floor + (1 - floor) * (centre + side * half) / (1 + z * z / n) for side in (-1, 1)]


ALTERNATIVES = {
    "cluster-robust t": plain_t,
    "Wilson, n = scenarios": lambda rows, clusters, floor: wilson(rows, len(clusters), floor),
    "Wilson, n = tasks": lambda rows, clusters, floor: wilson(rows, clusters[-1] + 1, floor),
}


def coverage(rng):
    cells = defaultdict(list)
    for design in (Design(*cell) for cell in product(SIZES, LAYOUTS, DIFFICULTIES, (1, 4))):
        for name, (truth, rows) in design.samples(rng, REPEATS).items():
            method, floor = (rate, 0) if name.startswith("pass") else (difference, -1)
            cells[name, "Runback"].append((*measure(method, truth, rows, design.clusters), design))
            for other, bounds in ALTERNATIVES.items():
                low, high = bounds(rows, design.clusters, floor)
                covered = (low <= truth + 1e-12) & (truth - 1e-12 <= high)
                cells[name, other].append((covered.mean(), (high - low).mean(), design))
    print(f"{'measure':33}{'method':23}cells  lowest coverage, and mean width, at {SIZES} scenarios")
    for (name, method), own in cells.items():
        by_size = [[cell for cell in own if cell[2].scenarios == size] for size in SIZES]
        lowest = "  ".join(f"{min(cell[0] for cell in size):6.1%}" for size in by_size)
        widths = "  ".join(f"{fmean(cell[1] for cell in size):.3f}" for size in by_size)
        print(f"{name:33}{method:23}{len(own):5}  {lowest}    {widths}")
    return min(cell[0] for (_, method), own in cells.items() if method == "Runback" for cell in own)


def false_alarms(rng):
    """Whole comparisons of identical arms: a decision of better or worse, or any job named, is an alarm."""
    highest = 0.0
    print(f"\nIdentical arms, {JOBS} jobs, 4 trials: the highest rate in any cell")
    for size in SIZES:
        rates = []
        for layout, difficulty in product(
            ("one per task", "uneven"), ("mixed", "around 0.7", "0.95, every task")
        ):
            design = Design(size, layout, difficulty, 4)
            chances = design.chances(rng, COMPARISONS)
            pairs = zip(design.passes(rng, chances), design.passes(rng, chances), strict=True)
            done = [compare(design.results("a", a, JOBS), design.results("b", b, JOBS)) for a, b in pairs]
            alarms = np.array([(c.decision in ("better", "worse"), bool(c.regressed_jobs)) for c in done])
            rates.append((*alarms.mean(0), alarms.any(1).mean()))
        decided, named, either = np.max(rates, axis=0)
        print(
            f"{size:4} scenarios: better or worse {decided:.1%}, a job named {named:.1%}, either {either:.1%}"
        )
        highest = max(highest, either)
    return highest


if __name__ == "__main__":
    covered, alarmed = coverage(np.random.default_rng(0)), false_alarms(np.random.default_rng(0))
    sys.exit(0 if covered >= 0.93 and alarmed <= 0.06 else 1)
