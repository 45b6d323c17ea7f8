"""Declares the contingency tables behind estimates, so that the gate can check their cells.

A classification assigns each person a level. Crossed with the event, it gives a table that a
reader can recover from the estimates: the AUC and Brier score of a yes/no test, or an NRI.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from finesse_sde.results.kinds import Estimates
from finesse_sde.stats.decisions import category, moves

MAX_RISK_LEVELS = 4
"""A model with at most this many distinct risks is treated as a classification."""


@dataclass(frozen=True)
class Classification:
    applies_to: pl.Expr
    """Selects the rows of `Estimates.values` that are functions of the table."""
    levels: pl.DataFrame
    """`study_id` and an integer `level`, which is null for anyone not classified."""

    @classmethod
    def from_array(
        cls, applies_to: pl.Expr, study_ids: pl.Series, levels: np.ndarray
    ) -> Classification:
        """`levels` is aligned with `study_ids`, and NaN for anyone not classified."""
        level = pl.Series(levels, dtype=pl.Float64).fill_nan(None).cast(pl.Int8)
        return cls(applies_to, pl.DataFrame({"study_id": study_ids, "level": level}))


def classify_discrete_risks(
    study_ids: pl.Series, risks: Mapping[str, np.ndarray], folds: np.ndarray | None = None
) -> Iterator[Classification]:
    """Yield a classification for each model that gives only a few distinct risks.

    It applies to the rows whose `model` or `reference` is that model's key in `risks`.
    """
    for name, levels in find_risk_levels(risks, folds).items():
        yield Classification.from_array(select_model_rows(name), study_ids, levels)


def find_risk_levels(
    risks: Mapping[str, np.ndarray], folds: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Return each person's level under each model that has at most `MAX_RISK_LEVELS` risks.

    Out-of-fold risks differ between `folds`, so a level is a risk's rank within its fold.
    """
    risk, levels = pl.col("risk"), {}
    for name, values in risks.items():
        fold = np.zeros(len(values)) if folds is None else folds
        ranks = pl.DataFrame({"risk": values, "fold": fold}, nan_to_null=True).select(
            rank=risk.rank("dense").over("fold"),
            level_count=risk.drop_nulls().n_unique().over("fold"),
        )
        if (ranks["level_count"] <= MAX_RISK_LEVELS).all():
            # A fold that lacks a rare level ranks the others differently, so it is kept apart.
            levels[name] = (ranks["level_count"] * MAX_RISK_LEVELS + ranks["rank"]).to_numpy()
    return levels


def classify_moves(
    study_ids: pl.Series,
    risks: Mapping[str, np.ndarray],
    pairs: Iterable[tuple[str, str]],
    cuts: Sequence[float],
) -> Iterator[Classification]:
    """Yield who moved up, down or not at all, for both NRIs of each model and its reference."""
    for model, reference in pairs:
        old, new = risks[reference], risks[model]
        is_pair = select_model_rows(model) & (pl.col("reference") == reference)
        for metric, levels in {
            "nri_categorical": moves(category(old, cuts), category(new, cuts)),
            "nri_continuous": moves(old, new),
        }.items():
            applies_to = is_pair & (pl.col("metric") == metric)
            levels = np.where(np.isnan(old + new), np.nan, levels)
            yield Classification.from_array(applies_to, study_ids, levels)


def select_model_rows(name: str) -> pl.Expr:
    """Select the rows of estimates that are about the model `name`, alone or in a pair."""
    return pl.any_horizontal(pl.col("^(model|reference|block)$") == name)


def attach_classifications[T: Estimates](result: T, classifications: Iterable[Classification]) -> T:
    """Return `result` with a column of `people` for each classification that a row uses."""
    people, names_by_row = result.people, [pl.lit(None, pl.String)]
    values = result.values
    if "reference" not in values:
        values = values.with_columns(reference=pl.lit(None, pl.String))
    for classification in classifications:
        if values.with_columns(applies=classification.applies_to)["applies"].any():
            name = f"classification_{len(names_by_row)}"
            levels = classification.levels.rename({"level": name})
            people = people.join(levels, on="study_id", how="left", maintain_order="left")
            names_by_row.append(pl.when(classification.applies_to).then(pl.lit(name)))
    names = values.with_columns(names=pl.concat_list(names_by_row).list.drop_nulls())["names"]
    return replace(result, people=people, values=result.values.with_columns(classifications=names))
