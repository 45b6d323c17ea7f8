"""A bootstrap for every statistic that is made of weighted means among cases and controls.

A draw is a row of weights, so one matrix product serves all the statistics of all the models.
The censoring weights are estimated afresh in each draw; the risks are taken as fixed.
"""

from dataclasses import dataclass

import numpy as np

from finesse_sde.stats.arrays import ratio
from finesse_sde.stats.censoring import HorizonOutcome

_BLOCK_CELLS = 100_000


@dataclass(frozen=True)
class Means:
    """The last axis holds the sample itself, then each draw. NaN where a side is empty."""

    risk: np.ndarray
    """The observed risk."""
    cases: np.ndarray
    controls: np.ndarray

    def __getitem__(self, index: int) -> Means:
        return Means(self.risk, self.cases[index], self.controls[index])


def weighted_means(values: np.ndarray, outcome: HorizonOutcome, draws: int, seed: int) -> Means:
    """Means over the last axis of `values`, which holds the patients."""
    random, columns = np.random.default_rng(seed), values.reshape(-1, len(outcome))
    # Each censoring stratum is resampled separately.
    parts = outcome.parts or [(np.arange(len(outcome)), outcome)]
    totals = np.sum(
        [_draw_totals(columns[:, rows], part, draws, random) for rows, part in parts], 0
    )
    cases, controls = (
        ratio(total.T[1:], total[:, 0], np.nan).reshape(*values.shape[:-1], -1) for total in totals
    )
    return Means(totals[0, :, 0] / len(outcome), cases, controls)


def _draw_totals(
    values: np.ndarray, outcome: HorizonOutcome, draws: int, random: np.random.Generator
) -> np.ndarray:
    """Return weighted sums of 1 and of each row of `values`, by side (case, control) and draw."""
    n = len(outcome)
    # Patients in order of leaving: those with an event or lost, then all who passed the horizon.
    order = np.lexsort((outcome.lost, outcome.time))
    leavers = int(np.isfinite(outcome.time).sum())
    lost = np.flatnonzero(outcome.lost[order])
    failed = [np.flatnonzero(outcome.event[order] == cause) for cause in (1, 2)]
    losses_before = [np.searchsorted(lost, places) for places in failed]
    columns = np.vstack([np.ones(n), values]).T[order]
    failed_columns = [columns[places] for places in failed]
    totals = np.empty((2, 1 + draws, columns.shape[1]))

    def add(counts: np.ndarray, first: int) -> None:
        # Whoever is lost passes their weight on, in equal shares, to those still followed.
        remaining = n - np.cumsum(counts[:, :leavers], axis=1).take(lost, axis=1)
        growth = 1 + counts.take(lost, axis=1) / np.maximum(remaining, 1)
        inflation = np.ones((len(counts), len(lost) + 1))
        np.cumprod(growth, axis=1, out=inflation[:, 1:])
        block = totals[:, first : first + len(counts)]
        for side, places in enumerate(failed):
            weights = counts.take(places, axis=1) * inflation.take(losses_before[side], axis=1)
            block[side] = weights @ failed_columns[side]
        block[1] += inflation[:, -1:] * (counts[:, leavers:].astype(float) @ columns[leavers:])

    add(np.ones((1, n), int), 0)
    size = max(1, _BLOCK_CELLS // n)
    for first in range(0, draws, size):
        picks = random.integers(n, size=(min(size, draws - first), n))
        add(np.array([np.bincount(draw, minlength=n) for draw in picks]), 1 + first)
    return totals


def percentile_interval(statistic: np.ndarray) -> tuple[float, float, float]:
    """The sample's value and 95% limits, from the draws in which the statistic exists."""
    draws = statistic[1:][np.isfinite(statistic[1:])]
    if len(draws) < 2:
        return float(statistic[0]), np.nan, np.nan
    # Ranks (B + 1)p: NumPy's default ranks would make the interval a little too narrow.
    lower, upper = np.quantile(draws, [0.025, 0.975], method="weibull")
    return float(statistic[0]), float(lower), float(upper)
