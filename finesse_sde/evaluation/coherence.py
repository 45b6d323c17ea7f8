"""Makes a patient's risks agree with the nesting of outcomes and of horizons."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
from scipy.optimize import nnls

from finesse_sde.models.storage import StoredModel
from finesse_sde.settings.rules import Rules

# Rounding removes the solver's error, so that pooled risks are exactly equal.
_POOLED_DECIMALS = 12


def find_nested_pairs(models: Sequence[StoredModel], rules: Rules) -> list[tuple[int, int]]:
    """Return every pair of indices whose first model's true risk cannot exceed the second's."""
    events = [_get_events(stored, rules) for stored in models]
    horizons = [stored.model.horizon or 0 for stored in models]
    return [
        (low, high)
        for low, high in permutations(range(len(models)), 2)
        if events[low] <= events[high] and horizons[low] <= horizons[high]
    ]


def _get_events(stored: StoredModel, rules: Rules) -> set[str]:
    """A coefficient table or an earlier release's model has only a name, which `rules` define."""
    if stored.outcome_events:
        return set(stored.outcome_events)
    if stored.is_linked and stored.outcome in rules.outcome_names:
        return set(rules.list_covered_events(stored.outcome))
    return {stored.outcome}


def pool_risks(risks: np.ndarray, pairs: Sequence[tuple[int, int]]) -> np.ndarray:
    """Return the least-squares nearest `risks` in which no pair's first row exceeds its second.

    `risks` has a row for each model and a column for each patient, and NaN is ignored. `pairs`
    must be transitive. The true risks obey them too, so no patient's squared error can increase.
    """
    pooled = risks.copy()
    if not pairs:
        return pooled
    low, high = np.array(pairs).T
    constraints = np.eye(len(risks))[high] - np.eye(len(risks))[low]
    for patient in np.flatnonzero((risks[low] > risks[high]).any(axis=0)):
        risk = risks[:, patient]
        directions = constraints[~np.isnan(risk[low] + risk[high])].T
        # The dual of isotonic regression on a partial order is non-negative least squares.
        shift = directions @ nnls(directions, -np.nan_to_num(risk))[0]
        pooled[:, patient] = np.where(shift, (risk + shift).round(_POOLED_DECIMALS), risk)
    for first, second in pairs:
        pooled[second] = np.where(pooled[first] > pooled[second], pooled[first], pooled[second])
    return pooled
