"""What each block of predictors adds, and what a later hospital history adds at a landmark."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl

from finesse_sde.core.years import years_between
from finesse_sde.evaluation.protocol.comparison import OUT_OF_FOLD, Comparison
from finesse_sde.evaluation.protocol.names import ADDED_VALUE, FROZEN, UPDATED
from finesse_sde.features.catalogue import BLOCK_LABELS, Predictor
from finesse_sde.models.baselines import PRIMARY_BASELINE
from finesse_sde.models.refitting import Winner, refit_baseline
from finesse_sde.results.kinds import Metrics
from finesse_sde.settings.analysis import MODEL_LABELS

BLOCKS, LANDMARKS = "Blocks", "Landmarks"
METHODS = {
    BLOCKS: "The first row is QRISK3, recalibrated, if patients have a score. Each later row adds "
    "a block to the candidate predictors. The chosen family of model was refitted in each outer "
    "fold with that fold's tuned hyperparameters; selection and calibration were repeated. The "
    "last row is the chosen model itself.",
    LANDMARKS: "Patients alive, event-free and still followed after the anniversary of the test "
    "were predicted for the same number of years from that day, if the extracts run that far. "
    "The chosen family of model was "
    "refitted in each outer fold with that fold's predictors and tuned hyperparameters, plus every "
    "HES history predictor. Only episodes that had ended by the landmark were read. Other "
    "predictors, QRISK3 among them, keep their values from the test.",
}

_RADIOMICS = "CT radiomics"
_BLOCK_METRICS = ("auc", "brier", "delta_auc", "delta_brier", "idi", "nri_categorical")
_LANDMARK_METRICS = ("auc", "brier", "oe_ratio", "calibration_slope", "delta_auc", "idi")


def block_gains(
    winner: Winner, cohort: pl.DataFrame, predictors: list[Predictor], definition: str
) -> Metrics:
    question, risks = winner.question, {}
    if PRIMARY_BASELINE in winner.risks:
        risks[BLOCK_LABELS["qrisk3"]] = winner.risks[PRIMARY_BASELINE]
    for block, names in _cumulative_blocks(winner.candidates, predictors):
        if names == winner.candidates:
            risk = winner.risks[winner.family]
        else:
            risk = winner.reselect(cohort, question.target, names)
        risks[f"+ {block}" if risks else block] = risk
    comparison = Comparison.of(winner, cohort, question.target, risks, winner.development)
    pairs = [(later, earlier) for earlier, later in pairwise(risks)]
    return comparison.result(
        comparison.measure(_BLOCK_METRICS, pairs).rename({"model": "block"}),
        definition,
        name=f"blocks_{question.key}",
        title=f"The gain from each block of predictors: {question.title}",
        description=f"Model: {winner.label}. Each gain is over the row before, with 95% limits.",
        population=OUT_OF_FOLD,
        section=ADDED_VALUE,
    )


def _cumulative_blocks(
    candidates: list[str], predictors: list[Predictor]
) -> Iterator[tuple[str, list[str]]]:
    """Each block after QRISK3 that has a candidate, with the candidates up to and including it."""
    labels = {each.name: BLOCK_LABELS[each.block] for each in predictors}
    order = [*BLOCK_LABELS.values(), _RADIOMICS]
    places = {name: order.index(labels.get(name, _RADIOMICS)) for name in candidates}
    for place in sorted(set(places.values()) - {0}):
        yield order[place], [name for name in candidates if places[name] <= place]


def at_landmark(
    cohort: pl.DataFrame, history: pl.DataFrame, outcomes: pl.DataFrame, landmark: int
) -> pl.DataFrame:
    """The cohort with its history at the landmark, and their `years_after_landmark`.

    `outcomes` holds one outcome's rows. Years are counted from the anniversary itself, since the
    history includes that day: an event on it must not also be an outcome.
    """
    later = history.filter(landmark=landmark).drop("landmark")
    ends = cohort.select("study_id", "se_date").join(
        outcomes, on="study_id", how="left", maintain_order="left"
    )
    years = ends.select(years_between(pl.col("se_date"), pl.col("end_date"))).to_series()
    updated = cohort.drop(later.drop("study_id").columns).join(
        later, on="study_id", how="left", maintain_order="left"
    )
    return updated.with_columns(years_after_landmark=years - landmark)


def landmark_performance(
    winner: Winner, cohort: pl.DataFrame, updated: pl.DataFrame, landmark: int, definition: str
) -> Metrics:
    """`updated` is from `at_landmark`."""
    question, years = winner.question, updated["years_after_landmark"].to_numpy()
    assert question.target.potential_time is not None
    remaining = question.target.potential_time - landmark
    target, at_risk = replace(question.target, time=years, potential_time=remaining), years > 0
    history = [name for name in cohort.columns if name.startswith("history_")]
    predictors = [list(dict.fromkeys(names + history)) for names in winner.selected]
    splits, baseline = winner.splits(at_risk), MODEL_LABELS[PRIMARY_BASELINE]
    risks: dict[str, np.ndarray] = {
        UPDATED: winner.refit(updated, target, splits, predictors),
        FROZEN: winner.refit(cohort, target, splits, predictors),
        baseline: refit_baseline(cohort, target, splits),
    }
    comparison = Comparison.of(winner, cohort, target, risks, winner.development & at_risk)
    values = comparison.measure(_LANDMARK_METRICS, [(UPDATED, FROZEN), (UPDATED, baseline)])
    return comparison.result(
        values.select(pl.lit(landmark).alias("landmark"), pl.all()),
        f"{definition} from {landmark}",
        name=f"landmarks_{question.key}_from_{landmark}",
        title=f"Predictions from year {landmark}: {question.title}",
        description=f"Model: {winner.label}. The horizon runs from the landmark.",
        population=f"{OUT_OF_FOLD}, who were event-free at the landmark",
        section=ADDED_VALUE,
    )
