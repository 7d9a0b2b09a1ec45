import pytest

from runback_replay.scoring.intervals import rate
from runback_replay.scoring.labelled_success import Label, estimate_success, weigh


def test_the_manuals_example_comes_to_94_percent_and_its_weights_cost_precision():
    jobs = {str(n): "cancel" if n < 90 else "refund" for n in range(100)}
    labels = {str(n): Label(n < 97) for n in (*range(5), *range(95, 100))}
    found, stands_for = estimate_success({name: name for name in jobs}, labels, weigh(jobs, labels))
    assert (found.value, stands_for) == (pytest.approx(0.94), 1)
    assert found.low < rate([0.94] * 10, range(10)).low


def test_equal_weights_add_no_evidence():
    values = [1, 1, 0, 1, 0, 1, 1, 1, 1, 1, 1, 0]
    plain, weighted = rate(values, range(12)), rate(values, range(12), [500] * 12)
    assert (weighted.value, weighted.low, weighted.high) == pytest.approx((0.75, plain.low, plain.high))
