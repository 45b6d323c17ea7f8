"""A frozen model's risk for each new test, with its category, its reasons and its cautions."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from finesse_sde.evaluation.coherence import find_nested_pairs, pool_risks
from finesse_sde.evaluation.reclassification_rule import SEGMENTS, reclassify
from finesse_sde.models.baselines import PRIMARY_BASELINE
from finesse_sde.models.explanation import explain
from finesse_sde.models.new_patients import as_text, filled, label_of, unit_of
from finesse_sde.models.storage import StoredModel
from finesse_sde.settings.analysis import Analysis
from finesse_sde.settings.external import Filling
from finesse_sde.settings.rules import Rules

TOO_FEW_VALUES = "More than half of the model's predictors are missing"


def score(
    tests: pl.DataFrame,
    models: Sequence[StoredModel],
    rules: Rules,
    analysis: Analysis,
    min_change: float,
    fillings: Mapping[str, Filling],
) -> list[pl.DataFrame]:
    """For each model, a row for each test. No test's row depends on another test."""
    own = np.array([_risks(tests, stored, fillings) for stored in models])
    pairs = find_nested_pairs(models, rules)
    risks = pool_risks(own, pairs)
    before = pool_risks(np.array([_baseline(tests, stored) for stored in models]), pairs)
    # A value that was only filled in raises no flag.
    segments = tests.select(SEGMENTS).to_series() if models[0].is_linked else own[0] * np.nan
    scored, tables = pl.col("risk").is_not_null(), []
    for place, stored in enumerate(models):
        cuts = analysis.cuts_at(stored.model.horizon, in_years=stored.horizon_in_years)
        typical, reasons = _reasons(tests, stored, fillings, analysis.workers)
        table = reclassify(before[place], risks[place], segments, cuts, min_change)
        table = table.with_columns(
            risk=risks[place], unpooled_risk=own[place], baseline_risk=before[place]
        ).fill_nan(None)
        tables.append(
            table.select(
                outcome=pl.lit(stored.outcome),
                horizon=pl.lit(stored.model.horizon, pl.Float64),
                question=pl.lit(stored.title),
                model=pl.lit(stored.model.family),
                risk="risk",
                category=pl.when(scored).then(pl.coalesce("after", "model_category")),
                review="review",
                model_category="model_category",
                baseline_risk="baseline_risk",
                baseline_category="before",
                typical_risk=pl.lit(typical),
                unpooled_risk="unpooled_risk",
                not_scored=pl.when(~scored).then(pl.lit(TOO_FEW_VALUES)),
                reasons=reasons,
            )
        )
    return tables


def _risks(tests: pl.DataFrame, stored: StoredModel, fillings: Mapping[str, Filling]) -> np.ndarray:
    """NaN for a test that lacks over half of the predictors that the job expects it to have."""
    model = stored.model
    expected = [each.name for each in model.inputs if each.name not in fillings]
    gaps = sum((tests[name].is_null().to_numpy() for name in expected), np.zeros(len(tests)))
    risks = model.predict(filled(tests, model.inputs, fillings))
    return np.where(gaps <= len(expected) / 2, risks, np.nan)


def _baseline(tests: pl.DataFrame, stored: StoredModel) -> np.ndarray:
    """From what was recorded: a score that was only filled in gives no baseline."""
    baseline = stored.baselines.get(PRIMARY_BASELINE)
    return baseline.predict(tests) if baseline else np.full(len(tests), np.nan)


def _reasons(
    tests: pl.DataFrame, stored: StoredModel, fillings: Mapping[str, Filling], workers: int | None
) -> tuple[float, pl.Expr]:
    """The typical risk, and for each test a list of every predictor, heaviest first."""
    model = stored.model
    explained = explain(model, filled(tests, model.inputs, fillings), workers)
    outside = model.outside_training(tests)
    reasons = pl.concat_list(
        pl.struct(
            predictor=pl.lit(label_of(each.name, stored)),
            value=pl.lit(_in_words(tests[each.name], unit_of(each.name, stored))),
            change=pl.lit(explained.values[each.name]),
            outside=pl.lit(outside[each.name]),
        )
        for each in model.inputs
    )
    weight = pl.element().struct.field("change").abs()
    return explained.base, reasons.list.eval(pl.element().sort_by(-weight, maintain_order=True))


def _in_words(values: pl.Series, unit: str) -> pl.Series:
    if values.dtype.is_float():
        values = values.round_sig_figs(3)
    return as_text(values) + (unit if unit in ("", "%") else f" {unit}")
