"""The true hazards of MACE 3 and of death from other causes.

Both are proportional, and both rise with time since the test at one Gompertz rate. That gives
each person's absolute risk a closed form.
"""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from finesse_sde.settings.values import DAYS_IN_YEAR

YEARLY_GROWTH = 0.04


@dataclass(frozen=True)
class Term:
    hazard_ratio: float
    per: float = 1
    reference: float = 0


MACE3_BASELINE = 0.0062
MACE3_TERMS = {
    "age": Term(1.4, per=10, reference=63),
    "male": Term(1.3),
    "current_smoker": Term(1.6),
    "diabetes": Term(1.45),
    "prior_cad": Term(1.5),
    "atrial_fibrillation": Term(1.4),
    "chronic_kidney_disease": Term(1.4),
    "cholesterol_hdl_ratio": Term(1.1, reference=4),
    "sbp": Term(1.06, per=10, reference=135),
    "lvef": Term(0.72, per=10, reference=60),
    "hr_peak": Term(0.82, per=10, reference=135),
    "ischaemic_segments": Term(1.25),
    "history_heart_failure": Term(2.0),
}
OTHER_DEATH_BASELINE = 0.0065
OTHER_DEATH_TERMS = {
    "age": Term(2.2, per=10, reference=63),
    "male": Term(1.25),
    "current_smoker": Term(1.9),
    "diabetes": Term(1.3),
    "chronic_kidney_disease": Term(1.5),
}

TRUE_HAZARD_RATIOS = {
    name: term.hazard_ratio ** (1 / term.per) for name, term in MACE3_TERMS.items()
}
"""Cause-specific hazard ratios for MACE 3, for one unit of each predictor."""


def with_hazards(patients: pl.DataFrame, effect_scale: float) -> pl.DataFrame:
    """Add yearly hazards on the day of the test. `patients` has a `hazard_multiplier`."""
    predictor = effect_scale * _linear_predictor(MACE3_TERMS)
    return patients.with_columns(
        male=pl.col("sex") == "male",
        current_smoker=~pl.col("smoking").is_in(["non_smoker", "ex_smoker"]),
    ).with_columns(
        linear_predictor=predictor,
        mace3_hazard=MACE3_BASELINE * pl.col("hazard_multiplier") * predictor.exp(),
        other_death_hazard=OTHER_DEATH_BASELINE * _linear_predictor(OTHER_DEATH_TERMS).exp(),
    )


def true_risk(years: float) -> pl.Expr:
    """The cumulative incidence of MACE 3, with death from other causes as a competing risk."""
    either = pl.col("mace3_hazard") + pl.col("other_death_hazard")
    exposure = math.expm1(YEARLY_GROWTH * years) / YEARLY_GROWTH
    return pl.col("mace3_hazard") / either * (1 - (-either * exposure).exp())


def draw_days(
    rng: np.random.Generator, hazard: np.ndarray, after: np.ndarray | int = 0
) -> np.ndarray:
    """Whole days from the test to the first event that comes later than day `after`."""
    grown = np.exp(YEARLY_GROWTH * after / DAYS_IN_YEAR)
    years = np.log(grown + YEARLY_GROWTH * rng.exponential(size=len(hazard)) / hazard)
    return np.floor(years / YEARLY_GROWTH * DAYS_IN_YEAR).astype(np.int64) + 1


def _linear_predictor(terms: dict[str, Term]) -> pl.Expr:
    effects = (
        math.log(term.hazard_ratio) * (pl.col(name).cast(pl.Float64) - term.reference) / term.per
        for name, term in terms.items()
    )
    # Added in a fixed order, so that every run gives the same last digit.
    return sum(effects, pl.lit(0.0))
