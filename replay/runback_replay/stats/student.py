"""Quantiles of Student's t, which the standard library lacks and which do not justify depending on SciPy."""

from functools import lru_cache
from math import cos, pi, sin, tan
from statistics import NormalDist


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
