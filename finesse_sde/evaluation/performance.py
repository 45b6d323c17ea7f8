"""The Python interface: the performance of any risks, from a frame with a row per patient."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from finesse_sde.core.arguments import whole_number
from finesse_sde.evaluation import arguments, curves, metrics
from finesse_sde.settings.values import MAX_DRAWS


def evaluate(
    frame: Any,
    risks: str | Sequence[str],
    event: str = "event",
    time: str | None = None,
    horizon: float | None = None,
    cuts: Sequence[float] | None = None,
    bootstrap: int = 1000,
    seed: int = 0,
) -> pl.DataFrame:
    """Discrimination, calibration and usefulness of predicted risks, with 95% intervals.

    Args:
        frame: A Polars or pandas DataFrame with a row for each patient.
        risks: Columns of risks from 0 to 1. The others are also compared with the first.
        event: The column that holds 0 (censored or no event), 1 (event) or 2 (competing event).
        time: The column of follow-up times. Without it the outcome is binary.
        horizon: The time by which the risks predict the event, in the unit of `time`.
        cuts: Bounds of the risk categories, and thresholds for classification: 0.1 and 0.2.
        bootstrap: Draws for the intervals of IPA, IDI and NRI. 0 leaves them null.
        seed: Fixes the draws.

    Returns:
        `model`, `metric`, `estimate`, `lower` and `upper`, with null for what the data cannot give.
        The numbers are exact: they have not been through disclosure control.
    """
    options = metrics.Options(
        metrics.Options.cuts if cuts is None else arguments.read_thresholds("cuts", cuts),
        whole_number("bootstrap", bootstrap, 0, MAX_DRAWS),
        whole_number("seed", seed, 0),
    )
    columns = arguments.read_risks(frame, risks)
    outcome = arguments.read_outcome(frame, event, time, horizon)
    first, *others = columns
    pairs, rows = [(model, first) for model in others], []
    for row in metrics.measure_risks(columns, list(columns), pairs, outcome, options):
        rows.append(row)
        if row.metric == "delta_auc":
            rows.append(metrics.Row(row.model, "delta_auc_p_value", row.p_value))
    rows.sort(key=lambda row: list(columns).index(row.model))
    table = metrics.with_threshold_in_name(metrics.as_frame(rows))
    return table.select("model", "metric", "estimate", "lower", "upper")


@dataclass(frozen=True)
class Curves:
    """Each frame starts with a `model` column."""

    roc: pl.DataFrame
    calibration_groups: pl.DataFrame
    calibration: pl.DataFrame
    decision: pl.DataFrame


def performance_curves(
    frame: Any,
    risks: str | Sequence[str],
    event: str = "event",
    time: str | None = None,
    horizon: float | None = None,
    thresholds: Sequence[float] = curves.THRESHOLDS,
) -> Curves:
    """ROC, calibration and decision curves. The arguments are those of `evaluate`.

    `thresholds` are where the decision curve is read: by default 1% to 50%.
    """
    thresholds = arguments.read_thresholds("thresholds", thresholds)
    columns = arguments.read_risks(frame, risks)
    outcome = arguments.read_outcome(frame, event, time, horizon)
    scored = {model: (risk, outcome) for model, risk in columns.items()}
    return Curves(
        curves.for_each_model(curves.roc_curve, scored),
        curves.for_each_model(curves.calibration_groups, scored),
        curves.for_each_model(curves.calibration_curve, scored),
        curves.for_each_model(partial(curves.decision_curve, thresholds=thresholds), scored),
    )
