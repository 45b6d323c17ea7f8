# SPDX-License-Identifier: LGPL-3.0-or-later
# The coefficients are copyright 2017 ClinRisk Ltd. See qrisk3_data/README.md for the added terms.
"""QRISK3-2017 (Hippisley-Cox, Coupland and Brindle, BMJ 2017;357:j2099). For research only."""

import json
import warnings
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from finesse_sde.features.qrisk3_inputs import MEASUREMENTS, prepare, typed_inputs
from finesse_sde.settings.base import check_settings
from finesse_sde.settings.qrisk3 import Qrisk3

_SEXES = ("female", "male")
DATA = Path(__file__).with_name("qrisk3_data")
DISCLAIMER = " ".join((DATA / "DISCLAIMER.txt").read_text("utf-8").split())
HORIZON_ASSUMPTION = (
    "QRISK3 is published for ten years only. Other horizons assume a constant hazard, so that "
    "the five-year risk is 1 − √(1 − the ten-year risk)."
)


def qrisk3(patients: Any, settings: Qrisk3 | dict[str, Any] | None = None) -> pl.Series:
    """Ten-year risk in percent, for each row of a Polars or pandas frame.

    The score is null without a sex, an age from 25 to 84 and at least one other input. A warning
    counts the inputs that were substituted. `settings` is a job's `qrisk3` section.

    ClinRisk's terms require you to keep `finesse_sde.features.qrisk3.DISCLAIMER` with these
    scores, and to show it wherever you show them.
    """
    chosen = check_settings({} if settings is None else settings, Qrisk3)
    scores, changes = assess(typed_inputs(patients), chosen)
    counts = {name: changes[name].count() for name in changes.columns}
    if changed := [f"{name} ({count:,})" for name, count in counts.items() if count]:
        warnings.warn(f"QRISK3 inputs were substituted: {', '.join(changed)}.", stacklevel=2)
    return scores


def assess(patients: pl.DataFrame, settings: Qrisk3) -> tuple[pl.Series, pl.DataFrame]:
    """Scores for rows typed as the cohort is, and why each input was substituted, if it was."""
    models = _coefficients()
    centres = {name: _by_sex(_centre(models[sex], name) for sex in _SEXES) for name in MEASUREMENTS}
    inputs, changes = prepare(patients, settings, centres)
    score = pl.when("scorable").then(_by_sex(_percent(models[sex]) for sex in _SEXES))
    return inputs.lazy().select(qrisk3=score).collect().to_series(), changes


def at_horizon(percent: pl.Expr, years: float) -> pl.Expr:
    """A ten-year percentage at another horizon, under `HORIZON_ASSUMPTION`."""
    return 100 * (1 - (1 - percent / 100) ** (years / 10))


@cache
def _coefficients() -> dict[str, Any]:
    return json.loads((DATA / "coefficients.json").read_bytes())


def _by_sex(values: Iterable[pl.Expr | float]) -> pl.Expr:
    female, male = values
    return pl.when(pl.col("sex") == "female").then(female).otherwise(male)


def _centre(model: dict[str, Any], name: str) -> float:
    """The value at which a measurement adds nothing to the score."""
    if name == "bmi":
        return 10 * model["centring"]["bmi_1"] ** -0.5
    return model["centring"][name]


def _percent(model: dict[str, Any]) -> pl.Expr:
    def term(name: str) -> pl.Expr:
        if name.startswith("smoking_"):
            return (pl.col("smoking") == name.removeprefix("smoking_")).cast(pl.Float64)
        if polynomial := model["fractional_polynomials"].get(name):
            scaled = pl.col(polynomial["input"]) / polynomial["divide_by"]
            value = scaled ** float(polynomial["power"])
            value = value * scaled.log() if polynomial["times_log"] else value
        else:
            value = pl.col(name).cast(pl.Float64)
        return value - model["centring"].get(name, 0)

    def weighted(weights: dict[str, float]) -> pl.Expr:
        # Not `sum_horizontal`, whose order of addition, and so last digit, varies between runs.
        return sum((weight * term(name) for name, weight in weights.items()), pl.lit(0.0))

    def level(name: str) -> pl.Expr:
        weights = {key: float(value) for key, value in model[name].items()}
        return pl.col(name).replace_strict(weights, return_dtype=pl.Float64)

    predictor = level("ethnicity") + level("smoking") + weighted(model["main"])
    for age, weights in model["interactions"].items():
        predictor += term(age) * weighted(weights)
    return 100 * (1 - model["baseline_survival_10y"] ** predictor.exp())
