"""Finds the predictors that too few people have for imputation to be sound."""

from collections.abc import Iterable, Sequence

import polars as pl

from finesse_sde.core.wording import abridged

MIN_OBSERVED_FRACTION = 0.1
MIN_OBSERVED_COUNT = 10


def find_sparse_predictors(features: pl.DataFrame, names: Iterable[str]) -> list[str]:
    """Return the `names` that have some values in `features`, but too few to impute the rest."""
    min_count = max(
        MIN_OBSERVED_FRACTION * features.height, min(MIN_OBSERVED_COUNT, features.height / 2)
    )
    return [name for name in names if 0 < features[name].count() < min_count]


def drop_sparse_predictors(
    features: pl.DataFrame, names: Sequence[str], analysis_name: str, warnings: list[str]
) -> list[str]:
    """Return `names` without the sparse ones, and append a warning that lists those."""
    sparse_names = find_sparse_predictors(features, names)
    if sparse_names:
        warnings.append(
            f"Left out of {analysis_name} as nearly empty, and not imputed: "
            f"{abridged(sparse_names, most=20)}."
        )
    return [name for name in names if name not in sparse_names]
