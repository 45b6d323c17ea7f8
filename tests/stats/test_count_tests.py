import pytest
from scipy.stats import binom

from finesse_sde.stats.count_tests import compute_count_limit, compute_excess_probability


@pytest.mark.parametrize("total", [1, 7, 100, 5_000, 7_000_000])
@pytest.mark.parametrize("fraction", [0.01, 0.1, 0.6])
def test_binomial_tails_match_scipy(total, fraction):
    limit = compute_count_limit(total, fraction, 1e-5)
    assert limit == binom.isf(1e-5, total, fraction)
    for count in (0, 1, limit, total, total + 5):
        expected = binom.sf(count - 1, total, fraction)
        assert compute_excess_probability(count, total, fraction) == pytest.approx(expected)
