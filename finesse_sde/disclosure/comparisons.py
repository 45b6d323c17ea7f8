"""Released p values and standardised differences for a table of characteristics."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc

from finesse_sde.disclosure.labels import Cell, Labels
from finesse_sde.results.rows import STANDARDISED_DIFFERENCE, Row, rank_test
from finesse_sde.results.tables import P_FLOOR, P_VALUE_GRID, WITHHELD
from finesse_sde.stats.standardised_differences import compare_means, compare_proportions

_MAX_P_VALUE_RATIO = 1.5
_WITHHELD_COMPARISON = {"p_value": WITHHELD, STANDARDISED_DIFFERENCE: WITHHELD}


def round_up_p_value(p_value: float) -> float:
    return next((grid_value for grid_value in P_VALUE_GRID if grid_value >= p_value), math.nan)


def compare_measurements(samples: Sequence[np.ndarray], labels: Labels) -> Row:
    """Compare the exact `samples`, unless the results would describe a few unusual values."""
    test = rank_test(samples)
    mode_counts = (int(np.unique_counts(sample).counts.max(initial=0)) for sample in samples)
    if any(labels.is_small(len(s) - n) for s, n in zip(samples, mode_counts, strict=True)):
        return test | _WITHHELD_COMPARISON
    difference = labels.estimate(round(compare_means(samples), 2), 2)
    p_value = round_up_p_value(test["p_value"])
    return test | {"p_value": p_value, STANDARDISED_DIFFERENCE: difference}


def compare_counts(printed: Sequence[Sequence[Cell]], errors: Sequence[tuple[int, int]]) -> Row:
    """Compare groups from `printed` alone: levels by groups.

    `errors` has how far each level's true counts can be below and above their labels. An exact
    p value would narrow the counts, so one is printed only if it holds for all such tables.
    """
    if any(isinstance(cell, str) for row in printed for cell in row):
        return {"test": "Chi-square"} | _WITHHELD_COMPARISON
    counts = np.array(printed, float)
    below, above = np.array(errors).T[:, :, None]
    lowest, highest = _bound_chi_square_p(np.maximum(counts - below, 0), counts + above)
    p_value = round_up_p_value(highest)
    is_determined = p_value == P_FLOOR or p_value <= _MAX_P_VALUE_RATIO * lowest
    return {
        "test": "Chi-square",
        "p_value": p_value if is_determined else WITHHELD,
        STANDARDISED_DIFFERENCE: round(compare_proportions(counts.tolist()), 2),
    }


def _bound_chi_square_p(low_counts: np.ndarray, high_counts: np.ndarray) -> tuple[float, float]:
    """Return bounds on Pearson's p value for any table from `low_counts` to `high_counts`.

    A cell `a`, with `b` in the rest of its row, `c` in the rest of its column and `d` elsewhere,
    adds (ad - bc)² / (row total * column total * total), which interval arithmetic bounds.
    """

    def get_terms(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, columns, total = table.sum(1, keepdims=True), table.sum(0, keepdims=True), table.sum()
        diagonal = table * (total - rows - columns + table)
        return diagonal, (rows - table) * (columns - table), rows * columns * total

    low_diagonal, low_cross, low_scale = get_terms(low_counts)
    high_diagonal, high_cross, high_scale = get_terms(high_counts)
    if not low_scale.all():
        return 0.0, 1.0
    lower, upper = low_diagonal - high_cross, high_diagonal - low_cross
    smallest = (np.clip(0, lower, upper) ** 2 / high_scale).sum()
    largest = (np.maximum(lower**2, upper**2) / low_scale).sum()
    freedom = (low_counts.shape[0] - 1) * (low_counts.shape[1] - 1)
    return float(chdtrc(freedom, largest)), float(chdtrc(freedom, smallest))
