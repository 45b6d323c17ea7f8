"""ROC, calibration and decision curves from the exact data."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from finesse_sde.stats.arrays import ratio, sum_from
from finesse_sde.stats.calibration import smoothed_risk
from finesse_sde.stats.censoring import HorizonOutcome
from finesse_sde.stats.decisions import category, net_benefit

ROC_POINTS = 200
CALIBRATION_GROUPS = 10
THRESHOLDS = tuple(percent / 100 for percent in range(1, 51))


def for_each_model(
    curve: Callable[[np.ndarray, HorizonOutcome], pl.DataFrame],
    scored: Mapping[str, tuple[np.ndarray, HorizonOutcome]],
) -> pl.DataFrame:
    """One of the curves below for each model's risks and outcomes, under a `model` column."""
    return pl.concat(
        curve(*data).select(pl.lit(model).alias("model"), pl.all())
        for model, data in scored.items()
    )


def roc_curve(risk: np.ndarray, outcome: HorizonOutcome) -> pl.DataFrame:
    """At every distinct risk or, if there are many, at evenly spaced quantiles of it."""
    thresholds = np.unique(risk)
    if len(thresholds) > ROC_POINTS:
        shares = np.linspace(0, 1, ROC_POINTS)
        thresholds = np.unique(np.quantile(risk, shares, method="inverted_cdf"))
    band = category(risk, thresholds.tolist()) - 1
    cases, controls = (
        sum_from(np.bincount(band, outcome.weight * side)) for side in (outcome.case, ~outcome.case)
    )
    return pl.DataFrame(
        {
            "threshold": thresholds,
            "sensitivity": ratio(cases, cases[0], np.nan),
            "specificity": 1 - ratio(controls, controls[0], np.nan),
        }
    ).fill_nan(None)


def calibration_groups(risk: np.ndarray, outcome: HorizonOutcome) -> pl.DataFrame:
    """Observed against mean predicted risk in tenths of the patients. Ties stay together."""
    edges = np.quantile(risk, np.arange(1, CALIBRATION_GROUPS) / CALIBRATION_GROUPS)
    distinct = np.unique(risk)
    group = category(risk, (distinct if len(distinct) <= CALIBRATION_GROUPS else edges).tolist())
    rows = []
    for members in (group == value for value in np.unique(group)):
        observed = outcome.risk_among(members)
        lower, upper = observed.limits()
        rows.append(
            {
                "n": int(members.sum()),
                "n_events": int(outcome.case[members].sum()),
                "predicted": float(risk[members].mean()),
                "observed": observed.estimate.item(),
                "observed_lower": lower.item(),
                "observed_upper": upper.item(),
            }
        )
    return pl.DataFrame(rows).fill_nan(None)


def calibration_curve(risk: np.ndarray, outcome: HorizonOutcome) -> pl.DataFrame:
    """The smoothed observed risk, from the 1st to the 99th centile of predicted risk."""
    low, high = np.quantile(risk, [0.01, 0.99])
    predicted = np.unique(np.linspace(low, high, 50))
    observed = smoothed_risk(risk, outcome)(predicted)
    return pl.DataFrame({"predicted": predicted, "observed": observed})


def decision_curve(
    risk: np.ndarray, outcome: HorizonOutcome, thresholds: Sequence[float] = THRESHOLDS
) -> pl.DataFrame:
    """The net benefit of treating those at or above each threshold, and of treating everyone."""
    benefits = [net_benefit(risk >= threshold, outcome, threshold) for threshold in thresholds]
    at = np.array(thresholds, float)
    return pl.DataFrame(
        {
            "threshold": at,
            "net_benefit": [benefit.value for benefit in benefits],
            "lower": [benefit.lower for benefit in benefits],
            "upper": [benefit.upper for benefit in benefits],
            "net_benefit_all": (outcome.risk - at) / (1 - at),
        }
    ).fill_nan(None)
