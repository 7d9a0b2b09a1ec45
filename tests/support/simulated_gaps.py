"""Pilots in which the truth of every trial is known, and the world then hides some of the verdicts."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from runback_replay.pilots.gates import check_regression
from runback_replay.scoring.comparison import compare
from runback_replay.scoring.scores import Results, TrialResult

# Each draws the chance that a task's trial truly passes.
DIFFICULTIES = {
    "mixed": lambda rng, size: rng.beta(0.8, 0.8, size),
    "around 0.7": lambda rng, size: rng.beta(14, 6, size),
    "mostly easy": lambda rng, size: rng.beta(2.0, 0.5, size),
}
# Each gives the chance that a trial of each task is open, with `share` as its mean.
GAPS = {
    "scattered": lambda rng, chances, share: np.full(len(chances), share),
    "clustered": lambda rng, chances, share: rng.beta(share, 1 - share, len(chances)),
    "whole tasks": lambda rng, chances, share: 1.0 * (rng.random(len(chances)) < share),
    "on hard tasks": lambda rng, chances, share: np.minimum(1, share * (1 - chances) / (1 - chances).mean()),
}
CHANGES = (
    "identical",
    "worse",
    "worse, on whole tasks",
    "worse, hidden in open trials",
    "worse, hidden, and an outage in the baseline",
    "equal, with more gaps",
    "equal, with fewer gaps",
)


@dataclass(frozen=True)
class Pilot:
    """`size` is the true drop of a worse candidate, or the share of trials that more gaps leave open."""

    difficulty: str
    gaps: str
    change: str
    share: float = 0.15
    size: float = 0.10
    tasks: int = 300
    trials: int = 4
    jobs: int = 10

    def outcomes(self, seed, repeats, rule="alike"):
        """The share of repeats that ended in each decision, and in each status of the regression gate."""
        rng, seen = np.random.default_rng(seed), Counter()
        for _ in range(repeats):
            comparison = compare(*self.arms(rng), rule=rule)
            seen.update([comparison.decision, f"gate {check_regression(comparison)[0]}"])
        return Counter({outcome: times / repeats for outcome, times in seen.items()})

    def arms(self, rng):
        chances = DIFFICULTIES[self.difficulty](rng, self.tasks)
        hidden = GAPS[self.gaps](rng, chances, self.share)
        a, b = (np.where(self._draw(rng, chances), "P", "F") for _ in "ab")
        open_a, open_b = (self._draw(rng, hidden) for _ in "ab")
        if self.change in ("worse", "worse, on whole tasks"):
            broken = rng.random((self.tasks, 1) if "whole" in self.change else b.shape)
            b = np.where(broken < self.size / chances.mean(), "F", b)
        a[open_a], b[open_b] = "?", "?"
        if "hidden" in self.change:
            self._turn(rng, b, b == "P", "?")
        if "outage" in self.change:
            self._turn(rng, a, a == "P", "E")
        if "gaps" in self.change:
            arm = b if "more" in self.change else a
            self._turn(rng, arm, arm != "?", "?")
        return self._results("a", a), self._results("b", b)

    def _draw(self, rng, chances):
        return rng.random((self.tasks, self.trials)) < chances[:, None]

    def _turn(self, rng, arm, among, mark):
        """Gives `size` of all the trials this mark, on average."""
        arm[among & (rng.random(arm.shape) < self.size / among.mean())] = mark

    def _results(self, name, marks):
        verdicts = {"P": "pass", "F": "fail", "?": "inconclusive", "E": "error"}
        trials = [
            TrialResult(task, task, verdicts[mark], job=job)
            for number, row in enumerate(marks.tolist())
            for task, job in [(f"t{number}", f"job {number % self.jobs}")]
            for mark in row
        ]
        return Results(name, trials)
