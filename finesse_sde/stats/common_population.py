"""The one population on which the models of a comparison are evaluated."""

from collections.abc import Iterable

import numpy as np

MIN_COVERAGE = 0.75
"""A model that scores a smaller fraction of the patients gets a comparison of its own."""


def find_common_population(risks: Iterable[np.ndarray]) -> np.ndarray:
    """Return the mask of the patients scored by every model that reaches `MIN_COVERAGE`.

    Metrics on two nested populations can be subtracted to describe the few patients between them.

    Args:
        risks: One array per model, aligned by patient, with NaN where it gives no risk.
    """
    is_scored = ~np.isnan(np.array(list(risks), float))
    return is_scored[is_scored.mean(axis=1) >= MIN_COVERAGE].all(axis=0)
