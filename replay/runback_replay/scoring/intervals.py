"""95% intervals for a mean over scenarios, where the scenarios of one cluster are not independent.

The method is the cluster-robust t interval, after adding two imaginary clusters: one at the lowest
possible value and one at the highest. They stand for the rare task that a sample has not met. Without them
the interval shrinks to nothing just when every trial passes. `benchmarks/intervals.py` measures it against
the alternatives.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache
from math import cos, fsum, pi, sin, sqrt, tan
from statistics import NormalDist

from msgspec import Struct


class Estimate(Struct, frozen=True):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


def rate(
    values: Sequence[float], clusters: Sequence[Hashable], weights: Sequence[float] | None = None
) -> Estimate:
    """The mean of values from 0 to 1, such as each scenario's pass^k. `clusters` names each one's cluster.

    A value's weight is how many others it stands for. That makes its cluster larger, and adds no evidence.
    """
    return _mean(values, clusters, 0.0, 1.0, weights)


def difference(values: Sequence[float], clusters: Sequence[Hashable], copies: float = 1.0) -> Estimate:
    """The mean of paired differences, from -1 to 1. `copies` foresees a sample that many times as large."""
    return _mean(values, clusters, -1.0, copies)


def _mean(
    values: Sequence[float],
    clusters: Sequence[Hashable],
    floor: float,
    copies: float,
    weights: Sequence[float] | None = None,
) -> Estimate:
    weights = weights or [1.0] * len(values)
    weighted = [value * weight for value, weight in zip(values, weights, strict=True)]
    members: dict[Hashable, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for value, weight, cluster in zip(weighted, weights, clusters, strict=True):
        members[cluster][0].append(weight)
        members[cluster][1].append(value)
    # Rounding keeps thirds that cancel from leaving a difference of 1e-17, or of minus zero.
    mean = round(fsum(weighted) / fsum(weights), 12) + 0.0
    rows = [(copies, fsum(sizes), fsum(own)) for sizes, own in members.values()]
    # The imaginary clusters are as large as the cluster of a scenario picked at random.
    typical = fsum(size**2 for _, size, _ in rows) / fsum(weights)
    rows += [(1.0, typical, typical * floor), (1.0, typical, typical)]

    weight = fsum(times * size for times, size, _ in rows)
    centre = fsum(times * total for times, _, total in rows) / weight
    # A large cluster pulls the centre towards itself; dividing by 1 - its share undoes that.
    spread = fsum(times * (total - size * centre) ** 2 / (1 - size / weight) for times, size, total in rows)
    effective_clusters = weight**2 / fsum(times * size**2 for times, size, _ in rows)
    half = t_quantile(0.975, round(effective_clusters) - 1) * sqrt(spread) / weight
    return Estimate(mean, max(floor, min(mean, centre - half)), min(1.0, max(mean, centre + half)))


@lru_cache(maxsize=1024)
def t_quantile(probability: float, degrees: int) -> float:
    """For a probability above one half, and at least one degree of freedom."""
    if degrees > 100:
        z = NormalDist().inv_cdf(probability)
        return z + (z**3 + z) / (4 * degrees) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * degrees**2)
    low, high = 0.0, pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _central_mass(angle, degrees) < 2 * probability - 1 else (low, angle)
    return tan(low) * float(degrees**0.5)


def _central_mass(angle: float, degrees: int) -> float:
    """P(|T| < t), where t = tan(angle) √degrees. For whole degrees it is a finite series in cos(angle)."""
    odd = degrees % 2
    term, series = cos(angle) if odd else 1.0, 0.0
    for power in range(odd, degrees - 1, 2):
        series += term
        term *= cos(angle) ** 2 * (power + 1) / (power + 2)
    return 2 / pi * (angle + sin(angle) * series) if odd else sin(angle) * series
