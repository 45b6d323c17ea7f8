"""The contingency tables behind a validation's metrics, split by split."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from finesse_sde.evaluation.measurement import Measurements
from finesse_sde.evaluation.validation import Validation
from finesse_sde.results.classifications import (
    Classification,
    classify_discrete_risks,
    classify_moves,
)


def read_folds(rows: pl.DataFrame) -> np.ndarray | None:
    return rows["fold"].fill_null(0).to_numpy() if "fold" in rows else None


def classify_predictions(
    validation: Validation, measurements: Measurements
) -> Iterator[Classification]:
    """Yield the levels of each model with few distinct risks, and the moves behind each NRI."""
    for (split,), rows in validation.predictions.group_by("split", maintain_order=True):
        study_ids = rows["study_id"]
        risks = {model.name: rows[model.name].to_numpy() for model in validation.models}
        subsets = measurements.metrics.filter(split=split)["subset"].unique().to_list()
        for classification in (
            *classify_discrete_risks(study_ids, risks, read_folds(rows)),
            *classify_moves(study_ids, risks, validation.pairs, validation.options.cuts),
        ):
            applies_to = classification.applies_to & pl.col("subset").is_in(subsets)
            yield replace(classification, applies_to=applies_to)
