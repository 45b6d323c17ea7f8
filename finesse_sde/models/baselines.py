"""What the models must beat: QRISK3 as published and recalibrated, and the test's own result."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from finesse_sde.features.qrisk3 import at_horizon
from finesse_sde.models.calibration import Calibration, fit_calibration, log_odds
from finesse_sde.models.target import Target

PRIMARY_BASELINE = "qrisk3_recalibrated"
BASELINE_COLUMNS = {
    PRIMARY_BASELINE: "qrisk3",
    "qrisk3": "qrisk3",
    "test_positivity": "se_positive",
}
"""Each baseline and the column that it needs."""

_ANY_SLOPE = (-5.0, 5.0)


@dataclass(frozen=True)
class Baseline:
    name: str
    horizon: float
    """In years."""
    calibration: Calibration | None

    def predict(self, frame: pl.DataFrame) -> np.ndarray:
        """Risks from 0 to 1, and NaN for a patient with no score or no test result."""
        if self.calibration:
            return self.calibration(_score(self.name, frame))
        return frame.select(at_horizon(pl.col("qrisk3"), self.horizon) / 100).to_series().to_numpy()


def fit_baseline(frame: pl.DataFrame, target: Target, name: str) -> Baseline | None:
    """None if too few of the patients have a value for it."""
    if BASELINE_COLUMNS[name] not in frame.columns or target.horizon is None:
        return None
    score = _score(name, frame)
    # Their own censoring weights: a score recorded only in later years goes with less follow-up.
    known, scored = target.take_eligible(~np.isnan(score))
    if scored.shortage():
        return None
    if name == "qrisk3":
        return Baseline(name, target.horizon, None)
    calibration, _ = fit_calibration(score[known], scored.cases, scored.weights, _ANY_SLOPE)
    return Baseline(name, target.horizon, calibration)


def _score(name: str, frame: pl.DataFrame) -> np.ndarray:
    values = frame[BASELINE_COLUMNS[name]].cast(pl.Float64).to_numpy()
    return values if name == "test_positivity" else log_odds(values / 100)
