"""The columns of `predictions.parquet` that say who is evaluated, and with which weights."""

import numpy as np
import polars as pl

from finesse_sde.models.question import Question
from finesse_sde.models.target import EXCLUDED, Target
from finesse_sde.settings.job import Job

STRATUM = "censoring_stratum"
"""Null for a patient whose follow-up could not reach the horizon."""


def build_target_columns(target: Target, evaluated: np.ndarray) -> dict[str, pl.Series | pl.Expr]:
    strata = np.zeros(len(target)) if target.censoring_strata is None else target.censoring_strata
    return {
        "time": pl.lit(None, pl.Float64) if target.time is None else pl.Series(target.time),
        "event": pl.Series(target.event, dtype=pl.Int8),
        "evaluated": pl.Series(evaluated),
        STRATUM: pl.when(pl.Series(target.eligible)).then(pl.Series(strata).cast(pl.Int32)),
    }


def read_strata(rows: pl.DataFrame) -> np.ndarray | None:
    """Return the censoring strata of `rows`, or None if they share one."""
    if STRATUM not in rows or rows[STRATUM].n_unique() < 2:
        return None
    return rows[STRATUM].fill_null(EXCLUDED).to_numpy()


def load_patients(job: Job, question: Question) -> pl.DataFrame:
    """Return one row per patient, in the cohort's order, from the `train` step's predictions."""
    rows = pl.scan_parquet(job.folder.restricted / "predictions.parquet", glob=False)
    has_horizon = pl.col("horizon").eq_missing(question.horizon)
    return rows.filter("winner", has_horizon, outcome=question.outcome.name).collect()
