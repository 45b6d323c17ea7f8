"""How well predicted risks agree with what happened."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from finesse_sde.stats.arrays import just_before, ratio
from finesse_sde.stats.censoring import HorizonOutcome
from finesse_sde.stats.cox import CoxFit, fit_cox
from finesse_sde.stats.fine_gray import fit_fine_gray
from finesse_sde.stats.inference import UNDEFINED, Z95, Estimate
from finesse_sde.stats.logistic import fit_logistic
from finesse_sde.stats.newton import Fit, maximise, sandwich

RISK_FLOOR = 1e-6
"""Risks are kept this far from 0 and 1, where the links are infinite."""


def link(risk: np.ndarray, outcome: HorizonOutcome) -> np.ndarray:
    """The logit for a binary outcome, and the complementary log-log for a timed one."""
    risk = np.clip(risk, RISK_FLOOR, 1 - RISK_FLOOR)
    return logit(risk) if outcome.binary else np.log(-np.log1p(-risk))


def observed_to_expected(risk: np.ndarray, outcome: HorizonOutcome) -> tuple[float, float, float]:
    """The ratio and its Poisson limits, as in McLernon et al. (Ann Intern Med 2023;176:105)."""
    value = float(ratio(outcome.risk, risk.mean(), np.nan))
    spread = float(np.exp(ratio(Z95, np.sqrt(outcome.case.sum()), np.nan)))
    return value, value / spread, value * spread


def calibration_intercept(risk: np.ndarray, outcome: HorizonOutcome) -> Estimate:
    """Calibration in the large: the shift on the link scale, with the slope held at 1."""
    return _last_term(_regress(np.empty((len(risk), 0)), link(risk, outcome), outcome))


def calibration_line(risk: np.ndarray, outcome: HorizonOutcome) -> Fit:
    """The intercept and slope that, fitted together on the link scale, recalibrate the risks."""
    # Starting from the observed risk for everyone is safe however wild the predictions are.
    start = link(np.array([outcome.risk]), outcome)
    fit = _regress(link(risk, outcome)[:, None], start, outcome)
    return replace(fit, coef=fit.coef + np.append(start, 0))


def calibration_slope(risk: np.ndarray, outcome: HorizonOutcome) -> Estimate:
    return _last_term(calibration_line(risk, outcome))


def hazard_slope(risk: np.ndarray, outcome: HorizonOutcome) -> Estimate:
    """The slope over all follow-up to the horizon: by Cox, or Fine-Gray with competing events."""
    return _last_term(_fit_hazard(link(risk, outcome)[:, None], outcome))


def smoothed_risk(risk: np.ndarray, outcome: HorizonOutcome) -> Callable[[np.ndarray], np.ndarray]:
    """Observed risk as a three-knot spline of predicted risk (Austin, Stat Med 2020;39:2714)."""
    knots = _knots(link(risk, outcome))

    def basis(at: np.ndarray) -> np.ndarray:
        return _spline(link(at, outcome), knots)

    if outcome.binary:
        coef = fit_logistic(basis(risk), outcome.case).coef
        return lambda at: expit(coef[0] + basis(at) @ coef[1:])
    fit = _fit_hazard(basis(risk), outcome)
    return lambda at: -np.expm1(-fit.relative_hazard(basis(at)) * fit.hazard.sum())


def pseudo_values(outcome: HorizonOutcome) -> np.ndarray:
    """Leave-one-out pseudo-values of the Aalen-Johansen risk, without refitting it n times."""
    if outcome.parts:
        values = np.empty(len(outcome))
        for rows, part in outcome.parts:
            values[rows] = pseudo_values(part)
        return values
    table, n = outcome.table, len(outcome)
    failed, others = table.events + table.competing, table.at_risk - 1
    # Without one patient, risk sets are one smaller up to their time and unchanged after it.
    reached = just_before(np.cumprod(1 - ratio(failed, others)), 1)
    earlier = just_before(np.cumsum(reached * ratio(table.events, others)), 0)
    incidence = np.cumsum(just_before(table.survival, 1) * table.events / table.at_risk)
    later = ratio(incidence[-1] - incidence, table.survival)
    row = table.row
    hazard = ratio(table.events[row] - outcome.case, others[row])
    survived = 1 - ratio(failed[row] - (outcome.event > 0), others[row])
    without = earlier[row] + reached[row] * (hazard + survived * later[row])
    return n * incidence[-1] - (n - 1) * without


def _regress(x: np.ndarray, offset: np.ndarray, outcome: HorizonOutcome) -> Fit:
    """Logistic regression, or least squares on pseudo-values (van Geloven, BMJ 2022;377)."""
    if outcome.binary:
        return fit_logistic(x, outcome.case, offset=offset)
    design, observed = np.column_stack([np.ones(len(x)), x]), pseudo_values(outcome)

    def fitted(coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hazard = np.exp(np.minimum(design @ coef + offset, 6))
        return observed + np.expm1(-hazard), design * (hazard * np.exp(-hazard))[:, None]

    def objective(coef: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        residual, slope = fitted(coef)
        return -residual @ residual / 2, residual @ slope, slope.T @ slope

    # Gauss-Newton steps close in slowly, so they need a finer tolerance than Newton's.
    fit = maximise(objective, np.zeros(design.shape[1]), tolerance=1e-14)
    residual, slope = fitted(fit.coef)
    return sandwich(fit, residual[:, None] * slope)


def _fit_hazard(x: np.ndarray, outcome: HorizonOutcome) -> CoxFit:
    fit = fit_fine_gray if (outcome.event == 2).any() else fit_cox
    return fit(x, outcome.time, outcome.event)


def _last_term(fit: Fit) -> Estimate:
    usable = fit.converged and fit.covariance[-1, -1] > 0
    return (
        Estimate(float(fit.coef[-1]), float(fit.covariance[-1, -1] ** 0.5)) if usable else UNDEFINED
    )


def _knots(values: np.ndarray) -> np.ndarray:
    return np.unique(np.quantile(values, [0.1, 0.5, 0.9]))


def _spline(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """A restricted cubic spline; a straight line if ties leave fewer than three knots."""
    if len(knots) < 3:
        return values[:, None]
    low, middle, high = knots
    cubes = np.maximum(values[:, None] - knots, 0) ** 3
    bend = cubes @ np.array([high - middle, low - high, middle - low]) / (high - middle)
    return np.column_stack([values, bend / (high - low) ** 2])
