"""Do groups differ in their survival, or in the incidence of one cause?"""

import numpy as np
from numpy.typing import ArrayLike

from finesse_sde.stats.arrays import just_before, ratio, sum_from
from finesse_sde.stats.inference import ChiSquare, score_test


def log_rank(time: ArrayLike, event: ArrayLike, group: ArrayLike) -> ChiSquare:
    """The log-rank test of any event."""
    at_risk, events, _ = _counts(time, np.asarray(event) > 0, group, 1)
    total, failed = at_risk.sum(axis=1), events.sum(axis=1)
    share = at_risk / total[:, None]
    spread = ratio(failed * (total - failed), total - 1)
    covariance = np.diag(spread @ share) - share.T @ (spread[:, None] * share)
    return score_test(events.sum(axis=0) - failed @ share, covariance)


def gray_test(time: ArrayLike, event: ArrayLike, group: ArrayLike, cause: int = 1) -> ChiSquare:
    """Gray's test (Ann Stat 1988;16:1141) of equal cumulative incidence, with rho = 0."""
    at_risk, events, competing = _counts(time, event, group, cause)
    survival = np.cumprod(1 - ratio(events + competing, at_risk), axis=0)
    before = just_before(survival, 1)
    incidence = np.cumsum(before * ratio(events, at_risk), axis=0)
    failed = events.sum(axis=1, keepdims=True)

    # Each group's size had nobody failed, and the part of it yet to fail from this cause.
    size = ratio(at_risk, before)
    exposed = size * (1 - just_before(incidence, 0))
    score = (events - failed * ratio(exposed, exposed.sum(axis=1, keepdims=True))).sum(axis=0)

    total = size.sum(axis=1, keepdims=True)
    jump = failed / total
    pooled = np.cumsum(jump, axis=0)
    hazard = ratio(jump, 1 - just_before(pooled, 0))
    odds = ratio(1 - pooled, survival)
    event_variance = ratio(before * jump, at_risk) * (1 - ratio(failed - 1, total * before - 1))
    competing_variance = ratio(before**2 * competing, at_risk**2) * (
        1 - ratio(competing - 1, at_risk - 1)
    )
    covariance = np.zeros((len(score), len(score)))
    for k, indicator in enumerate(np.eye(len(score))):
        now = size[:, [k]] * (indicator - size / total)
        later = sum_from(now * hazard) - now * hazard
        for effect, variance in (
            (now + (1 - odds[:, [k]]) * later, event_variance),
            (odds[:, [k]] * later, competing_variance),
        ):
            covariance += effect.T @ (variance[:, [k]] * effect)
    return score_test(score[:-1], covariance[:-1, :-1])


def _counts(
    time: ArrayLike, event: ArrayLike, group: ArrayLike, cause: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At risk, events and competing events: a row for each time, a column for each group."""
    event = np.asarray(event)
    times, row = np.unique(np.asarray(time, float), return_inverse=True)
    groups, column = np.unique(np.asarray(group), return_inverse=True)
    cell = row * len(groups) + column
    leaving, events, failed = (
        np.bincount(cells, minlength=len(times) * len(groups))
        .reshape(len(times), len(groups))
        .astype(float)
        for cells in (cell, cell[event == cause], cell[event > 0])
    )
    return sum_from(leaving), events, failed - events
