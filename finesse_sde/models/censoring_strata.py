"""Models censoring on the predictors, by a survival tree whose event is loss to follow-up.

Each leaf gets its own Kaplan-Meier censoring weights. No proportional hazards are assumed, since
administrative censoring violates them. Without evidence of dependence the tree is one leaf.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import chdtri

from finesse_sde.models.inputs import learn_inputs
from finesse_sde.models.target import EXCLUDED, MIN_EVENTS, Target
from finesse_sde.stats.arrays import ratio
from finesse_sde.stats.censoring import HorizonOutcome, reaches

SIGNIFICANCE_LEVEL = 0.01
"""Of a node's best log-rank test, after Bonferroni's correction for its candidate splits."""
MIN_LEAF_SIZE = 30
_BIN_COUNT = 16


def stratify_censoring(
    predictors: pl.DataFrame, target: Target, fit_mask: np.ndarray | None = None
) -> Target:
    """Return `target` with `censoring_strata`, learned from the rows of `fit_mask` or from all.

    A target with `potential_time` is returned unchanged, since its restriction removes the
    dependence. A leaf whose follow-up does not reach the horizon is `EXCLUDED`.
    """
    if target.time is None or target.potential_time is not None:
        return target
    target = replace(target, censoring_strata=None)
    fit_mask = np.ones(len(target), bool) if fit_mask is None else fit_mask
    root = target.take(np.flatnonzero(fit_mask))
    if not _reaches_horizon(root) or root.outcome.lost.sum() < MIN_EVENTS:
        return target
    binned = list(_bin_predictors(predictors, fit_mask))
    leaves, pending = [], [np.arange(len(target))]
    if not _split_node(binned, target, pending[0], fit_mask):
        return target
    binned += _bin_combined_score(binned, root.outcome, fit_mask)
    while pending:
        rows = pending.pop()
        children = _split_node(binned, target, rows, fit_mask)
        pending += children
        leaves += [] if children else [rows]
    strata = np.full(len(target), EXCLUDED)
    for index, rows in enumerate(leaves):
        if _reaches_horizon(target.take(rows[fit_mask[rows]])):
            strata[rows] = index
    return replace(target, censoring_strata=strata)


def describe_exclusions(target: Target) -> str:
    """Return a warning if the tree excluded any patients, and otherwise an empty string."""
    if target.censoring_strata is None or target.eligible.all():
        return ""
    return (
        f"{(~target.eligible).sum():,} of {len(target):,} patients are left out of fitting and "
        "evaluation, because their predictors identify a group whose follow-up does not reach "
        "the horizon. An earlier horizon would use more of them."
    )


def _bin_predictors(predictors: pl.DataFrame, fit_mask: np.ndarray) -> Iterator[np.ndarray]:
    """Yield ordered bin numbers for each encoded column. Bin 0 holds the missing values."""
    inputs = {found.name: found for found in learn_inputs(predictors.filter(fit_mask))}
    for name in predictors.columns:
        if name not in inputs:
            # A tick-only column is constant where present, yet may mark the later tests.
            if predictors[name].has_nulls():
                yield predictors[name].is_not_null().to_numpy().astype(np.uint8)
            continue
        encoded = inputs[name].encode(predictors[name])
        if encoded.shape[1] > 1:
            encoded = np.column_stack([encoded, 1 - encoded.sum(axis=1)])
        for column in encoded.T:
            yield _bin_values(column, fit_mask)


def _bin_values(values: np.ndarray, fit_mask: np.ndarray) -> np.ndarray:
    is_known = ~np.isnan(values)
    edges = np.unique(values[is_known & fit_mask])
    if len(edges) > _BIN_COUNT:
        fractions = np.arange(1, _BIN_COUNT) / _BIN_COUNT
        edges = np.quantile(values[is_known & fit_mask], fractions, method="lower")
    return (is_known * (1 + np.searchsorted(edges, values))).astype(np.uint8)


def _bin_combined_score(
    binned: list[np.ndarray], outcome: HorizonOutcome, fit_mask: np.ndarray
) -> list[np.ndarray]:
    """Return a binned linear score of the predictors that censoring depends on, if several do.

    A tree on its own runs out of patients before it has split on each of several weak predictors.
    """
    expected, indicators = _compute_expected_losses(outcome), []
    for bins in binned:
        statistics = _test_thresholds(bins[fit_mask], outcome.lost, expected)
        if _is_significant([statistics]):
            indicators.append(bins <= statistics.argmax())
    if len(indicators) < 2:
        return []
    design = np.column_stack([np.ones(len(fit_mask)), *indicators])
    coefficients = np.linalg.lstsq(design[fit_mask], outcome.lost - expected)[0]
    return [_bin_values(design @ coefficients, fit_mask)]


def _split_node(
    binned: list[np.ndarray], target: Target, rows: np.ndarray, fit_mask: np.ndarray
) -> list[np.ndarray]:
    """Return the rows of the node's two children, or nothing if the node is a leaf."""
    fit_rows = rows[fit_mask[rows]]
    node = target.take(fit_rows)
    if not _reaches_horizon(node):
        return []
    observed, expected = node.outcome.lost, _compute_expected_losses(node.outcome)
    statistics = [_test_thresholds(bins[fit_rows], observed, expected) for bins in binned]
    if not _is_significant(statistics):
        return []
    best = int(np.argmax([values.max() for values in statistics]))
    is_low = binned[best][rows] <= statistics[best].argmax()
    children = [rows[is_low], rows[~is_low]]
    is_usable = any(_reaches_horizon(target.take(child[fit_mask[child]])) for child in children)
    return children if is_usable else []


def _is_significant(statistics: list[np.ndarray]) -> bool:
    """Return whether the largest chi-squared passes `SIGNIFICANCE_LEVEL`, by Bonferroni's rule."""
    tested = [value for values in statistics for value in values[values > 0]]
    return bool(tested and max(tested) > chdtri(1, SIGNIFICANCE_LEVEL / len(tested)))


def _test_thresholds(bins: np.ndarray, observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return Peto's log-rank chi-squared for a split after each bin; 0 if it is no candidate."""
    counts = np.bincount(bins)
    size, low_expected = counts.cumsum(), np.bincount(bins, expected).cumsum()
    excess = np.bincount(bins, observed).cumsum() - low_expected
    variance = ratio(low_expected * (low_expected[-1] - low_expected), low_expected[-1])
    is_candidate = (counts > 0) & (np.minimum(size, len(bins) - size) >= MIN_LEAF_SIZE)
    return ratio(excess**2, variance) * is_candidate


def _compute_expected_losses(outcome: HorizonOutcome) -> np.ndarray:
    """Return the cumulative hazard of censoring over each patient's time at risk of it."""
    table = outcome.table
    losses = np.bincount(table.row, outcome.lost)
    hazard = ratio(losses, table.at_risk - table.events - table.competing)
    return np.cumsum(hazard)[table.row] - (outcome.event > 0) * hazard[table.row]


def _reaches_horizon(target: Target) -> bool:
    """Return whether `MIN_EVENTS` patients would be followed to the horizon, had none an event."""
    assert target.time is not None and target.horizon is not None
    if not reaches(target.time, target.event, target.horizon):
        return False
    outcome = target.outcome
    return not outcome.lost.any() or bool(
        np.isinf(outcome.time).any() and len(target) / outcome.weight.max() >= MIN_EVENTS
    )
