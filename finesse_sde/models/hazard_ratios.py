"""The prespecified, unpenalised regression: cause-specific Cox, or logistic if there is no time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from finesse_sde.core.errors import DataRefused
from finesse_sde.models.imputation import Normal
from finesse_sde.models.inputs import Input, encode, learn_inputs, owners
from finesse_sde.models.target import MIN_EVENTS
from finesse_sde.stats.cox import CoxFit, fit_cox, proportional_hazards_test
from finesse_sde.stats.inference import rubin
from finesse_sde.stats.logistic import fit_logistic
from finesse_sde.stats.newton import Fit
from finesse_sde.stats.survival import risk_table

PRESPECIFIED = [
    "age",
    "sex",
    "current_smoker",
    "diabetes",
    "hypertension",
    "dyslipidaemia",
    "prior_cad",
    "lvef",
    "target_hr_achieved",
    "ischaemic_segments",
]
"""A linked job's predictors, unless it names its own."""

MIN_EVENTS_PER_TERM = 2
# In log ratios for two standard deviations. Only a coefficient that is running off to infinity,
# or one that other predictors all but duplicate, is this uncertain.
_HOPELESS_ERROR = 20


@dataclass(frozen=True)
class Ratios:
    terms: pl.DataFrame
    """`predictor`, `level` and `reference` (of a category), `per` (units of a number), `estimate`,
    `lower`, `upper`, `p_value` and `proportional_p`. A term that cannot be estimated has nulls."""
    proportional_p: float | None
    """The global test of proportional hazards."""
    imputations: int
    """0 if nothing was missing."""


def fit_ratios(
    frame: pl.DataFrame,
    event: np.ndarray,
    time: np.ndarray | None,
    *,
    imputations: int = 20,
    seed: int = 1,
) -> Ratios:
    """Mutually adjusted ratios for the columns of `frame`, by Rubin's rules if any has gaps."""
    inputs = [_in_sorted_order(each) for each in learn_inputs(frame)]
    if not inputs:
        raise DataRefused("No predictor varies between patients.")
    x, owner = encode(inputs, frame), owners(inputs)
    events = (event == 1).sum() if time is not None else min((event == 1).sum(), (event != 1).sum())
    if events < max(MIN_EVENTS, MIN_EVENTS_PER_TERM * x.shape[1]):
        raise DataRefused(f"There are too few events to estimate {x.shape[1]} terms.")

    estimates, errors, checks = [], [], []
    for filled in _completed(x, event, time, imputations, seed):
        fit = _fit_regression(filled, event, time)
        if isinstance(fit, CoxFit) and time is not None:
            by_term, overall = proportional_hazards_test(fit, filled, time, event)
            checks.append([test.p for test in (*by_term, overall)])
        estimates.append(fit.coef[-x.shape[1] :])
        errors.append(fit.se[-x.shape[1] :])
    pooled = rubin(estimates, np.square(errors))
    # The median p value over imputations (Eekhout, BMC Med Res Methodol 2017;17:129).
    proportional = np.median(checks, axis=0) if checks else np.full(x.shape[1] + 1, np.nan)

    terms = pl.DataFrame(
        [row for each in inputs for row in _terms(each, frame[each.name])],
        {"predictor": pl.String, "level": pl.String, "reference": pl.String, "per": pl.Float64},
        orient="row",
    )
    steps = terms["per"].fill_null(1).to_numpy() / np.array([each.scale for each in inputs])[owner]
    observed_errors = _compute_observed_errors(x, filled, owner, event, time)
    estimable = np.where(np.maximum(pooled.se, observed_errors) < _HOPELESS_ERROR, 1, np.nan)
    return Ratios(
        terms.with_columns(
            estimate=np.exp(pooled.estimate * estimable * steps),
            lower=np.exp(pooled.lower * estimable * steps),
            upper=np.exp(pooled.upper * estimable * steps),
            p_value=pooled.p * estimable,
            proportional_p=proportional[:-1] * estimable,
        ).fill_nan(None),
        float(proportional[-1]) if np.isfinite(proportional[-1]) else None,
        imputations if np.isnan(x).any() else 0,
    )


def _fit_regression(x: np.ndarray, event: np.ndarray, time: np.ndarray | None) -> Fit:
    return fit_logistic(x, event == 1) if time is None else fit_cox(x, time, event)


def _compute_observed_errors(
    x: np.ndarray, filled: np.ndarray, owner: np.ndarray, event: np.ndarray, time: np.ndarray | None
) -> np.ndarray:
    """Return each term's standard error among the patients whose own value was not imputed.

    Imputed values put events into a group that has none, which would hide the separation.
    A term without missing values gets 0.
    """
    errors = np.zeros(x.shape[1])
    for index in np.unique(owner[np.isnan(x).any(axis=0)]):
        is_term = owner == index
        rows = ~np.isnan(x[:, is_term]).any(axis=1)
        is_case = event[rows] == 1
        if not is_case.any() or (time is None and is_case.all()):
            errors[is_term] = np.inf
        else:
            fit = _fit_regression(filled[rows], event[rows], None if time is None else time[rows])
            errors[is_term] = fit.se[-x.shape[1] :][is_term]
    return errors


def _in_sorted_order(each: Input) -> Input:
    """Two levels are compared the same way round in every cohort: male against female."""
    return replace(each, levels=sorted(each.levels)) if len(each.levels) == 2 else each


def _completed(
    x: np.ndarray, event: np.ndarray, time: np.ndarray | None, imputations: int, seed: int
) -> Iterator[np.ndarray]:
    """Imputed with the outcome, without which ratios shrink to 1 (White and Royston 2009)."""
    if not np.isnan(x).any():
        yield x
        return
    outcome = [event == 1, event == 2]
    if time is not None:
        table = risk_table(time, event)
        hazard = np.cumsum(table.events / table.at_risk)[table.row]
        outcome.append((hazard - hazard.mean()) / (2 * hazard.std() or 1))
    joined = np.column_stack([x, *outcome])
    for copy in Normal.fit(joined).draws(joined, imputations, np.random.default_rng(seed)):
        yield copy[:, : x.shape[1]]


def _terms(each: Input, column: pl.Series) -> list[tuple]:
    if each.kind == "category":
        return [(each.name, level, each.levels[0], None) for level in each.levels[1:]]
    if each.kind == "flag":
        return [(each.name, None, None, None)]
    # A round step of about the predictor's spread, such as 10 years of age.
    per = 10.0 ** math.floor(math.log10(each.scale))
    is_whole = (column.cast(pl.Float64).drop_nans() % 1 == 0).all()
    return [(each.name, None, None, max(per, 1.0) if is_whole else per)]
