"""Intervals for a mean over scenarios, where the scenarios of one cluster are not independent."""

from collections.abc import Hashable, Sequence

from msgspec import Struct


class Estimate(Struct, frozen=True):
    value: float
    low: float
    high: float


def rate(values: Sequence[float], clusters: Sequence[Hashable]) -> Estimate:
    """Wilson's interval with one observation for each cluster."""
    mean, n, z = sum(values) / len(values), len(set(clusters)), 1.96
    centre, half = mean + z * z / (2 * n), z * (mean * (1 - mean) / n + z * z / (4 * n * n)) ** 0.5
    return Estimate(
        mean, max(0, (centre - half) / (1 + z * z / n)), min(1, (centre + half) / (1 + z * z / n))
    )
