"""95% intervals for a mean over scenarios, where the scenarios of one cluster are not independent.

The method is the cluster-robust t interval, after adding two imaginary clusters: one at the lowest
possible value and one at the highest. They stand for the rare task that a sample has not met. Without them
the interval shrinks to nothing just when every trial passes. `benchmarks/intervals.py` measures it against
the alternatives.
"""

from collections.abc import Hashable, Sequence
from math import fsum, sqrt

from msgspec import Struct

from runback_replay.stats.student import t_quantile


class Estimate(Struct, frozen=True):
    value: float
    low: float
    high: float


def rate(values: Sequence[float], clusters: Sequence[Hashable]) -> Estimate:
    """The mean of values from 0 to 1, such as each scenario's pass^k. `clusters` names each one's cluster."""
    return _mean(values, clusters, 0.0, 1.0)


def difference(values: Sequence[float], clusters: Sequence[Hashable], copies: float = 1.0) -> Estimate:
    """The mean of paired differences, from -1 to 1. `copies` foresees a sample that many times as large."""
    return _mean(values, clusters, -1.0, copies)


def _mean(values: Sequence[float], clusters: Sequence[Hashable], floor: float, copies: float) -> Estimate:
    members: dict[Hashable, list[float]] = {}
    for value, cluster in zip(values, clusters, strict=True):
        members.setdefault(cluster, []).append(value)
    # Rounding keeps thirds that cancel from leaving a difference of 1e-17, or of minus zero.
    mean = round(fsum(values) / len(values), 12) + 0.0
    # The imaginary clusters are as large as the cluster of a scenario picked at random.
    typical = sum(len(own) ** 2 for own in members.values()) / len(values)
    rows = [(copies, float(len(own)), fsum(own)) for own in members.values()]
    rows += [(1.0, typical, typical * floor), (1.0, typical, typical)]

    weight = fsum(times * size for times, size, _ in rows)
    centre = fsum(times * total for times, _, total in rows) / weight
    # A large cluster pulls the centre towards itself; dividing by 1 - its share undoes that.
    spread = fsum(times * (total - size * centre) ** 2 / (1 - size / weight) for times, size, total in rows)
    effective_clusters = weight**2 / fsum(times * size**2 for times, size, _ in rows)
    half = t_quantile(0.975, round(effective_clusters) - 1) * sqrt(spread) / weight
    return Estimate(mean, max(floor, min(mean, centre - half)), min(1.0, max(mean, centre + half)))
