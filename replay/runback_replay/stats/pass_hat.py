"""pass^k, as τ-bench defines it."""

from math import comb


def pass_hat(passes: int, trials: int, k: int) -> float:
    """The unbiased estimate, for one scenario, of the chance that k fresh trials all pass."""
    return comb(passes, k) / comb(trials, k)
