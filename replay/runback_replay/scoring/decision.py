"""What a paired comparison shows, whichever way its open trials fall."""

from collections.abc import Hashable, Sequence
from math import ceil, log10
from typing import Literal, TypeAlias

from msgspec import Struct

from runback_replay.scoring.intervals import Estimate, difference

Finding: TypeAlias = Literal["higher", "lower", "within margin", "undecided"]

_MOST_SCENARIOS = 100_000


class Ruling(Struct, frozen=True):
    """The decision between two arms.

    `worst` and `best` are the difference with every open trial against the second arm, and for it.

    `more_scenarios` is roughly how many more would decide it, if the rates stayed as they are. It is None
    once decided, and when no practical number would.
    """

    finding: Finding
    worst: Estimate
    best: Estimate
    more_scenarios: int | None


def decide(
    worst: Sequence[float], best: Sequence[float], clusters: Sequence[Hashable], margin: float
) -> Ruling:
    """Takes each scenario's difference at its worst and at its best. `margin` is the tolerated drop."""
    at_worst, at_best = difference(worst, clusters), difference(best, clusters)
    finding = _finding(at_worst, at_best, margin)
    more = _more_scenarios(worst, best, clusters, margin) if finding == "undecided" else None
    return Ruling(finding, at_worst, at_best, more)


def _finding(worst: Estimate, best: Estimate, margin: float) -> Finding:
    if worst.low > 0:
        return "higher"
    # This comes first, so that enough data cannot turn a tolerated drop into a failure.
    if worst.low > -margin:
        return "within margin"
    return "lower" if best.high < 0 else "undecided"


def _more_scenarios(
    worst: Sequence[float], best: Sequence[float], clusters: Sequence[Hashable], margin: float
) -> int | None:
    def decides(total: int) -> bool:
        copies = total / len(worst)
        foreseen = difference(worst, clusters, copies), difference(best, clusters, copies)
        return _finding(*foreseen, margin) != "undecided"

    too_few, enough = len(worst), len(worst) + _MOST_SCENARIOS
    if not decides(enough):
        return None
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if decides(middle) else (middle, enough)
    more = enough - len(worst)
    step: int = 10 ** max(0, int(log10(more)) - 1)
    return ceil(more / step) * step
