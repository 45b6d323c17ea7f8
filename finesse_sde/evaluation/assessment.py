"""Predictions in, typed results out. The report's performance section finds them by itself."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from finesse_sde.evaluation import curves
from finesse_sde.evaluation.classifications import classify_predictions, read_folds
from finesse_sde.evaluation.measurement import Measurements, measure
from finesse_sde.evaluation.metrics import with_threshold_in_name
from finesse_sde.evaluation.validation import Validation
from finesse_sde.models.predictions import read_strata
from finesse_sde.results import kinds
from finesse_sde.results.classifications import attach_classifications, find_risk_levels
from finesse_sde.results.kinds import EVERYONE, AnalystOnly, Metrics, Result, RiskBands
from finesse_sde.results.performance import SECTION, split_label
from finesse_sde.stats.common_population import find_common_population

_VALUES = ("metric", "estimate", "lower", "upper")
_OVERALL = pl.col("grouping") == EVERYONE
_PAIRED = pl.col("reference").is_not_null()
# A few fractions with one denominator give away the exact number of events, and a quantile of
# the calibration gap is one patient's. The pack has classification from rounded risk bands.
_EXACT_ONLY = pl.col("threshold").is_not_null() | pl.col("metric").str.contains(r"_events$|^e\d")
# At three figures, the limits of O/E, or IPA beside the Brier score, would pin that number too.
COARSE = pl.col("metric").is_in(["oe_ratio", "ipa"])
_CURVES = {
    "roc": ("ROC curves", curves.roc_curve),
    "calibration": ("Smoothed calibration curves", curves.calibration_curve),
    "calibration_groups": ("Calibration by tenth of risk", curves.calibration_groups),
    "decision": ("Decision curves", curves.decision_curve),
}


@dataclass(frozen=True)
class Assessment:
    performance: pl.DataFrame
    """Rows for `performance.parquet`, with each model's gain over its first reference."""
    results: list[Result]
    warnings: list[str]


def assess(validation: Validation) -> Assessment:
    predictions = validation.predictions
    is_common = find_common_population(predictions[m.name].to_numpy() for m in validation.models)
    validation = replace(validation, predictions=predictions.filter(is_common))
    measured = measure(validation)
    overall = measured.metrics.filter(_OVERALL)
    performance = with_threshold_in_name(overall).unique(
        ["model", "split", "metric"], keep="first", maintain_order=True
    )
    return Assessment(
        performance.select("model", "split", *_VALUES, "p_value", "reference", "n", "n_events"),
        [*_summaries(validation, measured), *_curves(validation)],
        _warnings(validation, overall),
    )


def _heading(validation: Validation, table: str, title: str, split: str = "") -> dict[str, Any]:
    scope = f"{split_label(split)} predictions" if split else "Each split's predictions"
    return {
        "name": f"{validation.name}_{table}",
        "title": f"{title}: {validation.label}",
        "population": f"{scope}, for the patients that the compared models all scored",
        "section": SECTION,
    }


def _summaries(validation: Validation, measured: Measurements) -> Iterator[Result]:
    everyone = validation.predictions.unique("study_id", keep="first").sort("study_id")
    classifications = list(classify_predictions(validation, measured))
    is_featured = pl.col("model").is_in(validation.featured)

    def summary(values: pl.DataFrame, priority: int, description: str, **heading: Any) -> Metrics:
        members = {
            subset: pl.col("study_id").is_in(measured.subsets[subset].implode())
            for subset in values["subset"].unique(maintain_order=True)
        }
        result = Metrics(
            **heading,
            description=description,
            people=everyone.select("study_id", validation.status, **members),
            values=values.with_columns(
                decimals=pl.when(COARSE).then(2),
                priority=pl.when(is_featured).then(priority).otherwise(kinds.LOWEST_PRIORITY),
            ),
            definition=validation.definition,
        )
        return attach_classifications(result, classifications)

    releasable = measured.metrics.filter(~_EXACT_ONLY)
    models = pl.col("model")
    yield summary(
        releasable.filter(_OVERALL, ~_PAIRED).select(
            pl.lit(validation.label).alias("outcome_label"),
            "split",
            "model",
            models.replace({m.name: m.label for m in validation.models}).alias("model_label"),
            models.replace({m.name: m.role for m in validation.models}).alias("role"),
            *_VALUES,
            "subset",
        ),
        kinds.MAIN_PRIORITY,
        "Discrimination, overall accuracy and calibration of each model, with 95% limits.",
        **_heading(validation, "metrics", "Model performance"),
    )
    paired = ("model", "reference", *_VALUES, "p_value", "subset")
    if len(gains := releasable.filter(_OVERALL, _PAIRED)):
        yield summary(
            gains.select("split", *paired),
            kinds.DEFAULT_PRIORITY,
            "Gains over a reference, with 95% limits. "
            f"The categorical NRI has cuts at {_percentages(validation)}.",
            **_heading(validation, "comparisons", "Paired comparisons"),
        )
    if len(subgroups := releasable.filter(~_OVERALL)):
        yield summary(
            subgroups.select("grouping", "group", *paired),
            kinds.SUBGROUP_PRIORITY,
            "Each subgroup, with 95% limits. A row with a reference is a gain over it.",
            **_heading(
                validation, "subgroups", "Performance by subgroup", validation.detailed_split
            ),
        )
    yield AnalystOnly(
        **_heading(validation, "details", "Classification and parts of the NRI"),
        description="Classification at each cut, parts of the NRI, and E50 and E90.",
        table=measured.metrics.filter(_EXACT_ONLY).drop("subset", "p_value"),
    )


def _curves(validation: Validation) -> Iterator[Result]:
    rows, split = validation.detailed, validation.detailed_split
    scored = {}
    for model in validation.models:
        its_rows = rows.drop_nulls(model.name)
        if (outcome := validation.outcome(its_rows)) is not None:
            scored[model.name] = (its_rows[model.name].to_numpy(), outcome)
    if not scored:
        return
    follow_up: list[str | pl.Series] = (
        ["event"] if validation.horizon is None else ["event", "time"]
    )
    if (strata := read_strata(rows)) is not None:
        follow_up.append(pl.Series("stratum", strata))
    risks = {name: rows[name].to_numpy() for name in scored}
    yield RiskBands(
        **_heading(validation, "bands", "Risk bands", split),
        description="Predicted and observed risk in bands, from which the ROC, calibration and "
        "decision curves are drawn.",
        people=rows.select(
            "study_id", *follow_up, *scored, *(g.column for g in validation.subgroups)
        ),
        horizon=validation.horizon,
        definition=validation.definition,
        models=list(scored),
        cuts=list(validation.options.cuts),
        groupings=validation.subgroups,
        grouped_models=[model.name for model in validation.models if model.role == "selected"],
        discrete_models=list(find_risk_levels(risks, read_folds(rows))),
    )
    for table, (title, curve) in _CURVES.items():
        yield AnalystOnly(
            **_heading(validation, table, title, split),
            description="The points of the figure, from the exact data.",
            table=curves.for_each_model(curve, scored),
        )


def _percentages(validation: Validation) -> str:
    return " and ".join(f"{100 * cut:g}%" for cut in validation.options.cuts)


def _warnings(validation: Validation, overall: pl.DataFrame) -> list[str]:
    labels = {model.name: model.label for model in validation.models}
    unjudged = overall.filter(pl.col("estimate").is_null(), metric="auc")
    return [
        f"{validation.label}: the {split_label(str(split)).lower()} performance of "
        f"{', '.join(labels[name] for name in rows['model'])} is unknown. Among the patients "
        "scored there were no events, no non-events, or nobody followed to the horizon."
        for (split,), rows in unjudged.group_by("split", maintain_order=True)
    ]
