"""One-sided tests of counts against a tolerated rate."""

from bisect import bisect_left

import numpy as np
from numpy.typing import ArrayLike
from scipy import special


def compute_excess_probability(count: ArrayLike, total: ArrayLike, fraction: float) -> np.ndarray:
    """Return P(X >= `count`) for X ~ Binomial(`total`, `fraction`)."""
    totals = np.asarray(total, np.int64)
    return np.asarray(special.bdtrc(np.minimum(np.asarray(count) - 1, totals), totals, fraction))


def compute_count_limit(total: int, fraction: float, significance: float) -> int:
    """Return the largest count whose excess probability is above `significance`."""
    # Not scipy.stats.binom, whose import would add half a second to every command.
    return bisect_left(
        range(total), True, key=lambda count: special.bdtrc(count, total, fraction) <= significance
    )


def compute_deficit_probability(
    count: float, reference_count: float, expected_ratio: float, dispersion: float = 1
) -> float:
    """Return the probability of `count` or fewer events, given `reference_count` elsewhere.

    The counts are Poisson with means in `expected_ratio`. Conditioning on their sum allows for
    chance in both. `dispersion` is variance over mean, for events that cluster.
    """
    if reference_count <= 0:
        return 1.0
    reference_fraction = 1 / (1 + expected_ratio)
    return float(
        special.betainc(reference_count / dispersion, count / dispersion + 1, reference_fraction)
    )
