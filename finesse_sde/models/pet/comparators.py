"""What the network must beat: percent ischaemia, flow reserve and a logistic model.

Each score becomes a risk by the horizon, by a rising curve that is fitted in the training set.
"""

import numpy as np
import polars as pl

from finesse_sde.imaging.pet.scans import TEST, TRAINING
from finesse_sde.models.calibration import fit_calibration
from finesse_sde.models.pet.cohort import build_target
from finesse_sde.models.preprocessing import fit_preprocessing
from finesse_sde.models.target import Target
from finesse_sde.settings.analysis import Training
from finesse_sde.stats.logistic import fit_logistic

LOGISTIC_TERMS = [
    *("age", "sex", "mfr", "stress_tpd", "rest_tpd", "stress_flow", "rest_flow"),
    *("stress_spillover", "rest_spillover", "edv", "esv", "shape_index_ed", "shape_index_es"),
]
# A slope above 0 means that chance in the training set cannot reverse a comparator's ranking.
_SLOPES = (0.02, 5.0)
_RIDGE = 0.01


def comparator_risks(scans: pl.DataFrame, horizon: float) -> pl.DataFrame:
    """A column for each comparator, in the order of `scans`. Null where it has no score."""
    scores = {
        "logistic": _logistic_scores(scans),
        "ischaemia": scans["ischaemia_percent"].to_numpy() / 10,
        "flow_reserve": -np.log(scans["mfr"].to_numpy()),
    }
    is_training = (scans["split"] == TRAINING).to_numpy()
    target = build_target(scans, horizon)
    risks = {}
    for name, score in scores.items():
        known, taught = target.take_eligible(is_training & ~np.isnan(score))
        if not taught.shortage():
            risks[name] = fit_calibration(score[known], taught.cases, taught.weights, _SLOPES)[0](
                score
            )
    return pl.DataFrame(risks).fill_nan(None)


def _logistic_scores(scans: pl.DataFrame) -> np.ndarray:
    """Log odds of death during follow-up, out of fold in the training set."""
    fold_of = scans["fold"].fill_null(-1).to_numpy()
    is_test, died = (scans["split"] == TEST).to_numpy(), scans["event"].to_numpy()
    terms, scores = scans.select(LOGISTIC_TERMS), np.empty(len(scans))
    for fold in np.unique(fold_of):
        scored = fold_of == fold
        taught = ~is_test & ~scored
        preparing, (x,) = fit_preprocessing(
            terms.filter(taught), Target(died[taught]), Training(selection="none")
        )
        coef = fit_logistic(x, died[taught], ridge=_RIDGE).coef
        scores[scored] = coef[0] + preparing.transform(terms.filter(scored)) @ coef[1:]
    return scores
