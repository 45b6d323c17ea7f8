"""Absolute standardised differences. With over two groups, the largest between any two."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np


def compare_means(samples: Sequence[np.ndarray]) -> float:
    """Return the difference in means over the root of the mean of the two sample variances."""
    moments = [(sample.mean(), sample.var(ddof=1)) for sample in samples if len(sample) > 1]
    return _get_largest(
        ((first[0] - second[0]) ** 2, (first[1] + second[1]) / 2)
        for first, second in combinations(moments, 2)
    )


def compare_proportions(counts: Sequence[Sequence[float]]) -> float:
    """Return Yang and Dalton's Mahalanobis distance. `counts` has levels by groups."""
    groups = [column / column.sum() for column in np.array(counts, float).T if column.sum()]
    pairs = []
    for first, second in combinations(groups, 2):
        mean = (first + second) / 2
        distance = ((first - second)[mean > 0] ** 2 / mean[mean > 0]).sum()
        # Sherman-Morrison, since the covariance is diag(mean) less two matrices of rank 1.
        variance = 1 - distance / 4
        pairs.append((distance, variance if variance > 1e-12 else 0))
    return _get_largest(pairs)


def _get_largest(pairs: Iterable[tuple[float, float]]) -> float:
    """Each pair is a squared difference and its variance. NaN if one is 0, or with no pair."""
    ratios = [squared / variance if variance else math.nan for squared, variance in pairs]
    return float(np.sqrt(np.max(ratios))) if ratios else math.nan
