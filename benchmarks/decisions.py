"""How often each rule for open trials lets an equal arm through, and a worse one, by seeded simulation.

Run `python -m benchmarks.decisions [REPEATS]` from the repository's root. Each pilot has 300 tasks in 10
jobs, with four trials of each and 15% of them open. It exits 1 if identical arms are called no worse less
than 70% of the time, or any kind of arm that is 10 points worse more than 2% of the time. Both are over all
the twelve populations, and REPEATS is for each of them.
"""

import sys
from itertools import product
from statistics import fmean

from tests.support.simulated_gaps import CHANGES, DIFFICULTIES, GAPS, Pilot

POPULATIONS = list(product(DIFFICULTIES, GAPS))
COLUMNS = ("no worse", "better", "worse", "undecided", "gate passed", "gate failed")


def show(title, outcomes):
    print(f"{title:60}" + "".join(f"{outcomes[column]:13.1%}" for column in COLUMNS), flush=True)


def over_populations(title, repeats, rule="alike", each=False, **design):
    found = []
    for seed, (difficulty, gaps) in enumerate(POPULATIONS):
        found.append(Pilot(difficulty, gaps, **design).outcomes(seed, repeats, rule))
        if each:
            show(f"  {difficulty}, gaps {gaps}", found[-1])
    pooled = {column: fmean(cell[column] for cell in found) for column in COLUMNS}
    show(title, pooled)
    return pooled


def main(repeats):
    print(f"{'':60}" + "".join(f"{column:>13}" for column in COLUMNS))
    identical = over_populations("identical", repeats, each=True, change="identical")
    # These are far from any threshold, so fewer repeats tell enough.
    fewer = max(1, repeats // 8)
    over_populations("identical, by the rule `worst`", fewer, "worst", change="identical")
    over_populations("identical, with no open trials", fewer, change="identical", share=1e-9)
    worse = []
    for change in CHANGES[1:]:
        # From 15%, ten points more reach the limit of a quarter, which must not be what does the work.
        for share in (0.15, 0.05) if "hidden" in change or "gaps" in change else (0.15,):
            pooled = over_populations(f"{change} ({share:.0%} open)", fewer, change=change, share=share)
            worse += [pooled["no worse"] + pooled["better"]] * change.startswith("worse")
    return identical["no worse"] >= 0.7 and max(worse) <= 0.02


if __name__ == "__main__":
    sys.exit(0 if main(int(sys.argv[1]) if sys.argv[1:] else 200) else 1)
