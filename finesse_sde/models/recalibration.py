"""Moves a frozen model's intercept and slope to fit another cohort."""

from dataclasses import dataclass, replace

import numpy as np

from finesse_sde.models.calibration import Calibration, log_odds
from finesse_sde.models.risk_model import RiskModel
from finesse_sde.models.splits import assign_folds
from finesse_sde.models.target import Target
from finesse_sde.stats.logistic import fit_logistic
from finesse_sde.stats.newton import sandwich

FOLDS = 10


@dataclass(frozen=True)
class Recalibration:
    line: Calibration
    """From the log odds of the old risk, fitted to every eligible patient in `fit_mask`."""
    errors: np.ndarray
    """The standard errors of its intercept and slope."""
    risks: np.ndarray
    """Each from a line that was fitted without that patient. NaN where there was no old risk."""

    def applied_to(self, model: RiskModel) -> RiskModel:
        old, line = model.calibration, self.line
        both = Calibration(line.intercept + line.slope * old.intercept, line.slope * old.slope)
        return replace(model, calibration=both)


def recalibrate(
    risks: np.ndarray, target: Target, seed: int, fit_mask: np.ndarray | bool = True
) -> Recalibration | None:
    """None if events are too few, or if a higher risk does not go with more of them."""
    known, target = target.take_eligible(fit_mask & ~np.isnan(risks))
    if target.shortage():
        return None
    score, cases, weights = log_odds(risks[known]), target.cases, target.weights
    folds = assign_folds(target, FOLDS, seed)
    whole, *others = fits = [
        fit_logistic(score[rows], cases[rows], weight=weights[rows])
        for rows in (slice(None), *(folds != fold for fold in range(FOLDS)))
    ]
    if not all(fit.converged and fit.coef[1] > 0 for fit in fits):
        return None
    line = Calibration(*whole.coef.tolist())
    updated = line(log_odds(risks))
    for fold, fit in enumerate(others):
        updated[known[folds == fold]] = Calibration(*fit.coef)(score[folds == fold])
    if not target.outcome.binary:
        residuals = weights * (cases - line(score))
        pulls = [target.outcome.influence(residuals * column) for column in (1, score)]
        whole = sandwich(whole, np.column_stack(pulls))
    return Recalibration(line, whole.se, updated)
