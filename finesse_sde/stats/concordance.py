"""Harrell's and Uno's C as R's survival package has them, in O(n log n).

Tied risks score one half. Two events at one time are not comparable; an event and a censoring
are. A competing event counts as a censoring, so these are cause-specific.
"""

import numpy as np
from numpy.typing import ArrayLike

from finesse_sde.stats.arrays import just_before, ratio
from finesse_sde.stats.scores import Score
from finesse_sde.stats.survival import risk_table


def harrell_c(time: ArrayLike, event: ArrayLike, risk: ArrayLike, horizon: float = np.inf) -> Score:
    """Counts the pairs whose first event is at or before the horizon."""
    return _concordance(time, event, risk, np.asarray(time, float) <= horizon)


def uno_c(time: ArrayLike, event: ArrayLike, risk: ArrayLike, horizon: float = np.inf) -> Score:
    """As Harrell's C, with each pair weighted by 1/G(T-) squared."""
    table = risk_table(time, np.asarray(event) == 1)
    followed = just_before(np.cumprod(1 - ratio(table.censored, table.at_risk - table.events)), 1)
    return _concordance(time, event, risk, ((table.time <= horizon) / followed**2)[table.row])


def _concordance(time: ArrayLike, event: ArrayLike, risk: ArrayLike, weight: np.ndarray) -> Score:
    failed = np.asarray(event) == 1
    # Within one time, events come first and share a place.
    place = 2 * np.unique(np.asarray(time, float), return_inverse=True)[1] + ~failed
    order = np.argsort(place, kind="stable")
    place, weight = place[order], (weight * failed)[order]
    rank = np.unique(np.asarray(risk, float), return_inverse=True)[1][order]
    n = len(place)
    first, after = np.searchsorted(place, place), np.searchsorted(place, place, side="right")

    led = weight * (n - after)
    if not led.any():
        return Score(np.nan, np.full(n, np.nan))
    followed = np.concatenate([[0], np.cumsum(weight)])[first]
    # Only those with an event lead a pair, and they are few.
    leads, won = np.flatnonzero(weight), np.zeros(n)
    outranked = _weight_below(rank[::-1], np.ones(n), n - after[leads], rank[leads])
    won[leads] = weight[leads] * outranked
    # Ranked among the leaders alone: odd for a leader's risk, and even between two of them.
    levels = np.unique(rank[leads])
    among = np.searchsorted(levels, rank) + np.searchsorted(levels, rank, side="right")
    earlier = np.searchsorted(leads, first)
    lost = followed - _weight_below(among[leads], weight[leads], earlier, among)
    value = won.sum() / led.sum()
    influence = np.empty(n)
    influence[order] = (won + lost - value * (led + followed)) / led.sum()
    return Score(float(value), influence)


def _weight_below(
    rank: np.ndarray, weight: np.ndarray, stop: np.ndarray, bound: np.ndarray
) -> np.ndarray:
    """For each query, the weight among the first `stop` items ranked under `bound`, ties halved.

    A wavelet matrix: each pass splits the items on one bit of their rank and narrows every
    query's span to the items that still agree with its bound.
    """
    start, total = np.zeros_like(stop), np.zeros(len(stop))
    zeros, running = np.zeros(len(rank) + 1, np.intp), np.zeros(len(rank) + 1)
    for bit in reversed(range(int(max(rank.max(), bound.max())).bit_length())):
        low, high_query = (rank & (1 << bit)) == 0, (bound & (1 << bit)) != 0
        np.cumsum(low, out=zeros[1:])
        np.cumsum(weight * low, out=running[1:])
        total += high_query * (running[stop] - running[start])
        start, stop = (
            np.where(high_query, zeros[-1] + edge - zeros[edge], zeros[edge])
            for edge in (start, stop)
        )
        order = np.concatenate([np.flatnonzero(low), np.flatnonzero(~low)])
        rank, weight = rank[order], weight[order]
    np.cumsum(weight, out=running[1:])
    return total + (running[stop] - running[start]) / 2
