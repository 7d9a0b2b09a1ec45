"""What a paired comparison shows, given that nobody knows how its open trials would have ended.

The rule `worst` assumes nothing: one arm's open trials may all be passes while the other's are all failures.
The rule `alike` assumes that they pass equally often in both arms, but not how often. A difference is linear
in that rate, so a decision that holds with all of them failed, and with all of them passed, holds for any.
"""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from itertools import product
from math import ceil, log10
from statistics import fmean
from typing import Literal, TypeAlias

from msgspec import Struct

from runback_replay.basics.open_rule import OpenRule
from runback_replay.scoring.intervals import Estimate, difference
from runback_replay.scoring.scores import Tally

Finding: TypeAlias = Literal["higher", "lower", "within margin", "undecided"]

# With more of either arm's trials open, too much would rest on the assumption.
MOST_OPEN = 0.25
_MOST_SCENARIOS = 100_000


class Pair(Struct, frozen=True):
    """One scenario's trials in both arms."""

    a: Tally
    b: Tally

    def difference(self, k: int = 1) -> float:
        return self.b.worst(k) - self.a.worst(k)


class Ruling(Struct, frozen=True):
    """The decision between two arms, which rests on the bounds `low` and `high` of their difference.

    `worst` and `best` are the difference with every open trial against the second arm, and for it. They give
    the bounds unless it is `assumed` that open trials go alike. `open_shares` has each arm's share of them.
    It `is_lopsided` if even then the difference depends on how often they pass, as one arm has more of them.

    `tipping_point` is how much more often one arm's open trials would have to pass than the other's to change
    the finding. It is None if nothing is assumed or decided, or if no such gap would change it.

    `more_scenarios` is roughly how many more would decide it, if the rates stayed as they are. It is None
    once decided, and when no practical number would.
    """

    finding: Finding
    low: float
    high: float
    worst: Estimate
    best: Estimate
    rule: OpenRule
    assumed: bool
    open_shares: tuple[float, float]
    is_lopsided: bool
    tipping_point: float | None
    more_scenarios: int | None

    @property
    def too_open(self) -> bool:
        """Whether the assumption was asked for, and refused."""
        return self.rule == "alike" and not self.assumed and any(self.open_shares)


def decide(pairs: Sequence[Pair], clusters: Sequence[Hashable], margin: float, rule: OpenRule) -> Ruling:
    """`margin` is the tolerated drop."""
    shares = fmean(p.a.open / p.a.trials for p in pairs), fmean(p.b.open / p.b.trials for p in pairs)
    assumed = rule == "alike" and 0 < round(max(shares), 12) <= MOST_OPEN
    widest = _Extremes(pairs, clusters, leeway=1.0)
    extremes = _Extremes(pairs, clusters, leeway=0.0) if assumed else widest
    low, high = extremes.bounds()
    finding = _finding(low, high, margin)
    is_decided = finding != "undecided"
    return Ruling(
        finding=finding,
        low=low,
        high=high,
        worst=difference(widest.against[0], clusters),
        best=difference(widest.favouring[0], clusters),
        rule=rule,
        assumed=assumed,
        open_shares=shares,
        is_lopsided=assumed and len({round(fmean(row), 12) for row in extremes.against}) > 1,
        tipping_point=_tipping_point(pairs, clusters, margin, finding) if assumed and is_decided else None,
        more_scenarios=None if is_decided else _more_scenarios(extremes, len(pairs), margin),
    )


class _Extremes:
    """Each scenario's difference, in the readings of the open trials that are most against B and most for it.

    `leeway` is how much more often one arm's open trials may pass than the other's: 0 is `alike`, and 1 is
    `worst`. Errors have a rate of their own, so that an outage in one arm cannot offset gaps in the other.
    """

    def __init__(self, pairs: Sequence[Pair], clusters: Sequence[Hashable], leeway: float) -> None:
        self._clusters = clusters
        self.against = _readings(pairs, [(leeway, 0.0), (1.0, 1.0 - leeway)])
        self.favouring = _readings(pairs, [(0.0, leeway), (1.0 - leeway, 1.0)])

    def bounds(self, copies: float = 1.0) -> tuple[float, float]:
        found = {row: difference(row, self._clusters, copies) for row in {*self.against, *self.favouring}}
        return min(found[row].low for row in self.against), max(found[row].high for row in self.favouring)


def _readings(pairs: Sequence[Pair], rates: Sequence[tuple[float, float]]) -> list[tuple[float, ...]]:
    """Each of `rates` is how often A's open trials pass, and how often B's do."""
    ends = list(dict.fromkeys(rates))
    for_errors = ends if any(p.a.errored or p.b.errored for p in pairs) else ends[:1]
    rows = (
        tuple(
            p.b.passes_if(unjudged_b, errored_b) / p.b.trials
            - p.a.passes_if(unjudged_a, errored_a) / p.a.trials
            for p in pairs
        )
        for (unjudged_a, unjudged_b), (errored_a, errored_b) in product(ends, for_errors)
    )
    return list(dict.fromkeys(rows))


def _finding(low: float, high: float, margin: float) -> Finding:
    if low > 0:
        return "higher"
    # This comes first, so that enough data cannot turn a tolerated drop into a failure.
    if low > -margin:
        return "within margin"
    return "lower" if high < 0 else "undecided"


def _tipping_point(
    pairs: Sequence[Pair], clusters: Sequence[Hashable], margin: float, finding: Finding
) -> float | None:
    def changes(points: int) -> bool:
        return _finding(*_Extremes(pairs, clusters, points / 100).bounds(), margin) != finding

    return bisect_left(range(100), True, key=changes) / 100 if changes(100) else None


def _more_scenarios(extremes: _Extremes, scenarios: int, margin: float) -> int | None:
    def decides(total: int) -> bool:
        return _finding(*extremes.bounds(total / scenarios), margin) != "undecided"

    too_few, enough = scenarios, scenarios + _MOST_SCENARIOS
    if not decides(enough):
        return None
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if decides(middle) else (middle, enough)
    more = enough - scenarios
    step: int = 10 ** max(0, int(log10(more)) - 1)
    return ceil(more / step) * step
