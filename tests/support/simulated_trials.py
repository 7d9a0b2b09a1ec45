"""Trials drawn from a population whose true rates are known, to check intervals and decisions against."""

from dataclasses import dataclass

import numpy as np

from runback_replay.scoring.scores import Results, TrialResult

# Each draws the chance that a task passes. All scenarios of a task share it, which is the hardest case.
DIFFICULTIES = {
    "mixed": lambda rng, size: rng.beta(0.8, 0.8, size),
    "around 0.7": lambda rng, size: rng.beta(14, 6, size),
    "0.95, spread": lambda rng, size: rng.beta(3.8, 0.2, size),
    "0.95, every task": lambda rng, size: np.full(size, 0.95),
    "0.95, all or nothing": lambda rng, size: 1.0 * (rng.random(size) < 0.95),
    "0.99, spread": lambda rng, size: rng.beta(10, 0.1, size),
}
# Each gives the number of scenarios in each task.
LAYOUTS = {
    "one per task": lambda scenarios: [1] * scenarios,
    "five per task": lambda scenarios: [5] * (scenarios // 5),
    "uneven": lambda scenarios: [1, 1, 1, 2, 5] * (scenarios // 10),
    "one large task": lambda scenarios: [scenarios // 5] + [2] * (scenarios * 2 // 5),
}


@dataclass(frozen=True)
class Design:
    scenarios: int
    layout: str
    difficulty: str
    trials: int

    @property
    def clusters(self):
        sizes = LAYOUTS[self.layout](self.scenarios)
        return np.repeat(np.arange(len(sizes)), sizes).tolist()

    def chances(self, rng, repeats):
        """One row of tasks for each repeat of the experiment."""
        return DIFFICULTIES[self.difficulty](rng, (repeats, self.clusters[-1] + 1))

    def passes(self, rng, chances):
        return rng.binomial(self.trials, chances[:, self.clusters])

    def samples(self, rng, repeats):
        """For each measure: its true value, and each scenario's value in each repeat."""
        population = DIFFICULTIES[self.difficulty](rng, 400_000)
        chances = self.chances(rng, repeats)
        passes = self.passes(rng, chances)

        def against(other):
            return (self.passes(rng, other) - passes) / self.trials

        found = {"pass^1": (population.mean(), passes / self.trials)}
        if self.trials > 1:
            found["pass^k"] = ((population**self.trials).mean(), 1.0 * (passes == self.trials))
        return found | {
            "identical arms": (0.0, against(chances)),
            "equal arms, good at other tasks": (0.0, against(self.chances(rng, repeats))),
            "a tenth of tasks broken": (
                -0.1 * population.mean(),
                against(chances * (rng.random(chances.shape) > 0.1)),
            ),
        }

    def results(self, name, passes, jobs):
        """One repeat's passes as an arm, with the tasks dealt among `jobs` jobs."""
        trials = [
            TrialResult(f"s{n}", f"t{task}", "pass" if trial < passed else "fail", job=f"job {task % jobs}")
            for n, (task, passed) in enumerate(zip(self.clusters, passes.tolist(), strict=True))
            for trial in range(self.trials)
        ]
        return Results(name, trials)


def measure(method, truth, rows, clusters):
    """How often the method's interval covers the truth, and its mean width."""
    estimates = [method(row, clusters) for row in rows.tolist()]
    covered = sum(estimate.low <= truth <= estimate.high for estimate in estimates)
    return covered / len(rows), sum(estimate.high - estimate.low for estimate in estimates) / len(rows)
