from itertools import combinations
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runback_replay.scoring.intervals import difference, rate, t_quantile
from runback_replay.scoring.scores import pass_hat
from tests.support.simulated_trials import Design, measure

SAMPLES = st.lists(
    st.tuples(st.sampled_from([0, 0.25, 1 / 3, 1]), st.integers(0, 5)), min_size=1, max_size=30
)


@pytest.mark.parametrize(
    ("degrees", "tabled"), [(1, 12.706), (2, 4.303), (5, 2.571), (30, 2.042), (100, 1.984), (120, 1.980)]
)
def test_t_quantiles_match_the_tables(degrees, tabled):
    assert t_quantile(0.975, degrees) == pytest.approx(tabled, abs=5e-4)


@given(st.lists(st.booleans(), min_size=3, max_size=7), st.integers(1, 3))
def test_pass_hat_is_the_share_of_k_subsets_that_all_pass(trials, k):
    subsets = [all(subset) for subset in combinations(trials, k)]
    assert pass_hat(sum(trials), len(trials), k) == pytest.approx(sum(subsets) / len(subsets))


@given(SAMPLES)
def test_an_interval_holds_its_estimate_and_never_has_zero_width(sample):
    values, clusters = zip(*sample, strict=True)
    estimate = rate(values, clusters)
    assert 0 <= estimate.low <= estimate.value <= estimate.high <= 1
    assert estimate.high - estimate.low > 0.05


@given(SAMPLES)
def test_swapping_the_arms_mirrors_the_interval(sample):
    values, clusters = zip(*sample, strict=True)
    one, other = difference(values, clusters), difference([-value for value in values], clusters)
    assert (one.low, one.high) == pytest.approx((-other.high, -other.low))


def test_copies_of_a_scenario_are_no_new_evidence():
    values = [1.0] * 14 + [0.0] * 6
    once, five_times = rate(values, range(20)), rate(values * 5, [*range(20)] * 5)
    assert (five_times.low, five_times.high) == pytest.approx((once.low, once.high))


@pytest.mark.parametrize("scenarios", [20, 50, 200])
def test_single_trials_are_covered_at_every_rate_by_exact_calculation(scenarios):
    estimates = [rate([1] * n + [0] * (scenarios - n), range(scenarios)) for n in range(scenarios + 1)]
    for truth in np.linspace(0.5, 0.999, 500).tolist():
        covering = [n for n, estimate in enumerate(estimates) if estimate.low <= truth <= estimate.high]
        assert sum(comb(scenarios, n) * truth**n * (1 - truth) ** (scenarios - n) for n in covering) >= 0.93


@pytest.mark.parametrize("scenarios", [20, 50, 200])
@pytest.mark.parametrize(
    ("layout", "difficulty"),
    [("one per task", "mixed"), ("five per task", "0.95, spread"), ("uneven", "0.95, all or nothing")],
)
def test_intervals_cover_the_truth_in_simulation(scenarios, layout, difficulty):
    """The full grid is in benchmarks/intervals.py."""
    design = Design(scenarios, layout, difficulty, 4)
    for name, (truth, rows) in design.samples(np.random.default_rng(0), 800).items():
        covered, _ = measure(rate if name.startswith("pass") else difference, truth, rows, design.clusters)
        assert covered >= (0.94 if name == "identical arms" else 0.93), name


def test_intervals_are_hardly_wider_than_the_true_spread():
    design = Design(200, "one per task", "mixed", 4)
    for name, (truth, rows) in design.samples(np.random.default_rng(0), 800).items():
        _, width = measure(rate if name.startswith("pass") else difference, truth, rows, design.clusters)
        assert width < 1.15 * 2 * 1.96 * rows.mean(axis=1).std(), name
