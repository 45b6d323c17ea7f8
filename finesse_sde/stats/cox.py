"""Cox regression with Efron's ties, as R's survival package fits it, and the risks that follow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from finesse_sde.stats.arrays import just_before, sum_from
from finesse_sde.stats.inference import ChiSquare, score_test
from finesse_sde.stats.newton import Fit, maximise
from finesse_sde.stats.survival import risk_table

_PATIENTS_AT_ONCE = 16_000


@dataclass(frozen=True)
class CoxFit(Fit):
    centre: np.ndarray
    time: np.ndarray
    """The distinct event times."""
    hazard: np.ndarray
    """The baseline hazard's jump at each, for a patient at `centre`."""

    def relative_hazard(self, x: ArrayLike) -> np.ndarray:
        return np.exp((_matrix(x) - self.centre) @ self.coef)


def fit_cox(
    x: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    cause: int = 1,
    ridge: float = 0.0,
) -> CoxFit:
    """The cause-specific model: other causes are censored. The penalty is `ridge * coef**2 / 2`."""
    likelihood = _PartialLikelihood(x, time, np.asarray(event) == cause)
    fit = maximise(likelihood, np.zeros(len(likelihood.centre)), ridge)
    return CoxFit(
        **vars(fit),
        centre=likelihood.centre,
        time=likelihood.times,
        hazard=likelihood.hazard(fit.coef),
    )


def proportional_hazards_test(
    fit: CoxFit,
    x: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    *,
    cause: int = 1,
    terms: Sequence[Sequence[int]] | None = None,
) -> tuple[list[ChiSquare], ChiSquare]:
    """The score test of `cox.zph` on Kaplan-Meier time: for each term, and for them all.

    Give the data of an unpenalised fit. A term lists its columns; by default each is one.
    """
    failed = np.asarray(event) == cause
    likelihood = _PartialLikelihood(x, time, failed)
    table = risk_table(time, failed)
    trend = (1 - just_before(table.survival, 1))[table.events > 0][likelihood.tie]
    trend -= trend.sum() / max(len(trend), 1)
    _, _, plain = likelihood(fit.coef)
    _, score, mixed = likelihood(fit.coef, trend)
    _, _, squared = likelihood(fit.coef, trend**2)

    free = np.flatnonzero(np.isfinite(fit.se))
    covariance = squared - mixed[:, free] @ np.linalg.solve(plain[np.ix_(free, free)], mixed[free])

    def test(columns: ArrayLike) -> ChiSquare:
        kept = np.intersect1d(columns, free)
        scale = np.sqrt(np.abs(np.diag(squared)[kept])) + 1e-150
        block = covariance[np.ix_(kept, kept)] / np.outer(scale, scale)
        return score_test(score[kept] / scale, block)

    return [test(term) for term in terms or [[k] for k in range(len(score))]], test(free)


def cumulative_incidence(baselines: np.ndarray, relative: np.ndarray) -> np.ndarray:
    """Each patient's risk of the first cause: by the product limit, if another competes.

    Both have a row for each cause: its baseline hazard at each time, and each patient's relative
    hazard.
    """
    if len(baselines) == 1:
        return -np.expm1(-baselines.sum() * relative[0])
    risks = []
    for block in np.array_split(relative, relative.shape[1] // _PATIENTS_AT_ONCE + 1, axis=1):
        # Backwards in time, as Horner evaluates a polynomial.
        onward, is_extreme = np.zeros(block.shape[1]), baselines.T @ block.max(1, initial=0) > 1
        for jumps, extreme in zip(baselines.T[::-1], is_extreme[::-1], strict=True):
            staying = 1 - jumps @ block
            if extreme:
                # A patient's hazards can sum to over 1 at one time. They then share what is left.
                onward = onward * staying.clip(0) + jumps[0] / (1 - staying.clip(None, 0))
            else:
                onward *= staying
                onward += jumps[0]
        risks.append(block[0] * onward)
    return np.minimum(np.concatenate(risks), 1)


def _matrix(x: ArrayLike) -> np.ndarray:
    x = np.asarray(x, float)
    return x[:, None] if x.ndim == 1 else x


class _PartialLikelihood:
    """Patients sorted by time, so that every risk set is a running total."""

    def __init__(self, x: ArrayLike, time: ArrayLike, failed: np.ndarray) -> None:
        x, time = _matrix(x), np.asarray(time, float)
        order = np.argsort(time, kind="stable")
        time = time[order]
        self.centre = x.mean(axis=0)
        self.x = (x - self.centre)[order] * (np.ptp(x, axis=0) > 0)
        self.events = np.flatnonzero(failed[order])
        self.times, self.first_event, self.tie, size = np.unique(
            time[self.events], return_index=True, return_inverse=True, return_counts=True
        )
        self.first_at_risk = np.searchsorted(time, self.times)
        self.times_seen = np.searchsorted(self.times, time, side="right")
        # Efron: the k-th of d tied events sees a risk set that k/d of them have left.
        position = np.arange(len(self.events)) - self.first_event[self.tie]
        self.gone = position / size[self.tie]

    def __call__(
        self, coef: np.ndarray, emphasis: np.ndarray | None = None
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The likelihood and its derivatives, with each event's term times its `emphasis`."""
        emphasis = np.ones(len(self.events)) if emphasis is None else emphasis
        linear = self.x @ coef
        relative = np.exp(linear)
        total = self._over_risk_sets(relative[:, None])[:, 0]
        mean = self._over_risk_sets(relative[:, None] * self.x) / total[:, None]
        jumps = np.bincount(self.tie, emphasis / total)
        exposure = np.concatenate([[0], np.cumsum(jumps)])[self.times_seen]
        exposure[self.events] -= np.bincount(self.tie, emphasis * self.gone / total)[self.tie]
        return (
            emphasis @ (linear[self.events] - np.log(total)),
            emphasis @ (self.x[self.events] - mean),
            (self.x.T * (relative * exposure)) @ self.x - (mean.T * emphasis) @ mean,
        )

    def hazard(self, coef: np.ndarray) -> np.ndarray:
        total = self._over_risk_sets(np.exp(self.x @ coef)[:, None])[:, 0]
        return np.bincount(self.tie, 1 / total).astype(float)

    def _over_risk_sets(self, values: np.ndarray) -> np.ndarray:
        at_risk = sum_from(np.add.reduceat(values, self.first_at_risk))
        tied = np.add.reduceat(values[self.events], self.first_event)
        return at_risk[self.tie] - self.gone[:, None] * tied[self.tie]
