"""AUC and the Brier score at a horizon, with influence-function standard errors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from finesse_sde.stats.censoring import HorizonOutcome
from finesse_sde.stats.inference import Estimate


@dataclass(frozen=True)
class Score:
    """A statistic and each patient's effect on it, so that paired scores can be subtracted."""

    value: float
    influence: np.ndarray
    """Scaled so that its squares sum to the variance."""

    def __sub__(self, other: Score) -> Score:
        return Score(self.value - other.value, self.influence - other.influence)

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.value, float(np.sqrt(self.influence @ self.influence)))


def weighted_auc(risk: ArrayLike, case: ArrayLike, weight: ArrayLike | None = None) -> float:
    """The chance that a case outranks a control, ties scoring one half. NaN without both."""
    case = np.asarray(case, bool)
    weight = np.ones(len(case)) if weight is None else np.asarray(weight, float)
    return float(weight[case] @ _placements(risk, case, weight)[case] / _total(weight[case]))


def weighted_brier(risk: ArrayLike, case: ArrayLike, weight: ArrayLike | None = None) -> float:
    errors = (np.asarray(case, float) - np.asarray(risk, float)) ** 2
    return float(np.average(errors, weights=None if weight is None else np.asarray(weight)))


def auc(risk: np.ndarray, outcome: HorizonOutcome) -> Score:
    """DeLong's AUC for a binary outcome; otherwise the cumulative/dynamic AUC."""
    case, weight = outcome.case, outcome.weight
    placements = _placements(risk, case, weight)
    share = weight / np.where(case, _total(weight[case]), _total(weight[~case]))
    value = float(share[case] @ placements[case])
    sample = np.where(case, case.sum(), (~case).sum()) if outcome.binary else len(outcome)
    return Score(value, outcome.influence(share * (placements - value)) * _bessel(sample))


def brier(risk: np.ndarray | float, outcome: HorizonOutcome) -> Score:
    terms = outcome.weight * (outcome.case - risk) ** 2 / len(outcome)
    return Score(float(terms.sum()), outcome.influence(terms) * _bessel(len(outcome)))


def _placements(risk: ArrayLike, case: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The share of controls below each case, and of cases above each control."""
    _, rank = np.unique(np.asarray(risk, float), return_inverse=True)
    cases, controls = (np.bincount(rank, weight * side) for side in (case, ~case))
    below = (np.cumsum(controls) - controls / 2) / _total(controls)
    above = 1 - (np.cumsum(cases) - cases / 2) / _total(cases)
    return np.where(case, below[rank], above[rank])


def _total(weight: np.ndarray) -> float:
    return float(weight.sum()) or np.nan


def _bessel(sample: np.ndarray | int) -> np.ndarray:
    return np.sqrt(sample / np.where(sample > 1, sample - 1, np.nan))
