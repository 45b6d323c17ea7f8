"""Hands the gate a regression model as a table, with a check that it predicts as the original."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from finesse_sde.disclosure.gate import control
from finesse_sde.disclosure.labels import Labels
from finesse_sde.models.coefficient_table import PREFIX, as_table, from_table
from finesse_sde.models.cohort import Cohort, load_cohort
from finesse_sde.models.frozen import load_frozen
from finesse_sde.models.new_patients import label_of, unit_of
from finesse_sde.models.predictions import load_patients, read_strata
from finesse_sde.models.question import Question
from finesse_sde.models.risk_model import RiskModel
from finesse_sde.models.storage import StoredModel
from finesse_sde.results.classifications import attach_classifications, classify_discrete_risks
from finesse_sde.results.kinds import Coefficients, Metrics, RegressionTerms, Result, definition_of
from finesse_sde.results.storage import save_results
from finesse_sde.results.tables import WITHHELD
from finesse_sde.runner.step import StepContext
from finesse_sde.settings.analysis import MODEL_LABELS
from finesse_sde.settings.disclosure import DisclosureRules
from finesse_sde.settings.external import ModelUse
from finesse_sde.stats.scores import auc

SECTION = "export"
_IS_TERM = pl.col("predictor").is_not_null()
_SUM = (
    "Each part's score is the sum of estimate × (value − centre), where a level or a yes counts "
    "as 1, and a missing value adds nothing."
)
_LOGISTIC = "The log odds of the risk are the intercept plus the score."
_COX = (
    "A part's hazard is −ln(1 − baseline risk) × exp(score). With H for the event's and T for "
    "both parts' sum, the raw risk is (H / T) × (1 − exp(−T)). The log odds of the risk are the "
    "calibration's intercept plus its slope times the log odds of the raw risk."
)


def export(context: StepContext) -> None:
    job, planned = context.job, context.step.settings
    cohort = load_cohort(job, planned["outcomes"])
    outcomes = {outcome.name: outcome for outcome in cohort.outcomes}
    results: list[Result] = []
    for stored in load_frozen(job.folder.restricted / "models", ModelUse(family=planned["family"])):
        question = Question(outcomes[stored.outcome], stored.model.horizon)
        results += _results(context, cohort, question, stored)
    save_results(results, context.output(f"restricted/results/{context.step.name}"))


def _results(
    context: StepContext, cohort: Cohort, question: Question, stored: StoredModel
) -> Iterator[Result]:
    job, rules = context.job, DisclosureRules.model_validate(context.step.settings["rules"])
    patients = load_patients(job, question)
    question = replace(question, censoring_strata=read_strata(patients))
    is_development = (patients["split"] == "cv").to_numpy()
    whole = as_table(stored, Labels(rules).estimate).with_columns(
        column=pl.when(_IS_TERM).then(pl.format("x{}", pl.int_range(pl.len())))
    )
    people = cohort.features.select(
        "study_id",
        pl.Series("event", question.target.status),
        *(
            (pl.col(name) if level is None else pl.col(name) == level).alias(column)
            for name, level, column in whole.filter(_IS_TERM)["predictor", "level", "column"].rows()
        ),
    ).filter(is_development & question.target.eligible)
    table = _supported(whole, people, rules)
    if table.filter(_IS_TERM, part="event").is_empty():
        context.warnings.append(f"{question.title}: the model has no term that may leave.")
        return
    lost = whole.filter(_IS_TERM, part="event").join(table, "column", how="anti")
    if len(lost):
        context.warnings.append(
            f"{question.title}: the exported model leaves out terms that rest on too few people "
            f"or events, in {', '.join(lost['predictor'].unique(maintain_order=True))}."
        )
    names = table["predictor"].drop_nulls().unique()
    definition = definition_of(job.rules, stored.outcome, question.horizon)
    yield Coefficients(
        name=f"{PREFIX}{question.key}",
        title=f"The {MODEL_LABELS[stored.model.family]} model's coefficients: {question.title}",
        description=f"{_SUM} {_COX if stored.model.family == 'cox' else _LOGISTIC}",
        population="The development patients",
        section=SECTION,
        people=people,
        values=table.with_columns(
            pl.col("predictor").replace({name: word(name, stored) for name in names}).alias(column)
            for column, word in (("label", label_of), ("unit", unit_of))
        ),
        definition=definition,
    )
    models = {"stored": stored.model, "exported": from_table(table).model}
    rows = np.flatnonzero(~is_development & patients["evaluated"].to_numpy())
    check = _check(cohort, question, rows, models)
    yield replace(check, definition=definition)


def _supported(table: pl.DataFrame, people: pl.DataFrame, rules: DisclosureRules) -> pl.DataFrame:
    """Without the terms that the gate would stop, since it lets a model leave whole or not at all.

    A term for the competing event needs enough of those events too.
    """
    terms = table.filter(_IS_TERM).select("column", term="column", estimate=0.0)

    def passing(cause: int) -> list[str]:
        trial = RegressionTerms(
            **dict.fromkeys(["name", "title", "description", "population", "section"], "trial"),
            people=people.with_columns(event=(pl.col("event") == cause).cast(pl.Int8)),
            values=terms,
        )
        passed = control([trial], rules).exports[0].table
        return [] if passed is None else list(passed.filter(pl.col("estimate") != WITHHELD)["term"])

    competing, column = passing(2), pl.col("column")
    return table.filter(
        column.is_in(passing(1)).fill_null(True),
        (pl.col("part") != "competing") | column.is_in(competing).fill_null(bool(competing)),
    )


def _check(
    cohort: Cohort, question: Question, rows: np.ndarray, models: dict[str, RiskModel]
) -> Metrics:
    patients, target = cohort.features[rows], question.target.take(rows)
    risks = {name: model.predict(patients) for name, model in models.items()}
    values: list[tuple] = []
    for name, risk in risks.items():
        area = None if target.shortage() else auc(risk, target.outcome).value
        gap = np.abs(risk - risks["stored"]).mean()
        figures = {"auc": area, "mean_risk": risk.mean(), "mean_absolute_difference": gap}
        values += [(name, metric, figure) for metric, figure in figures.items()]
    result = Metrics(
        name=f"export_check_{question.key}",
        title=f"The exported model against the stored one: {question.title}",
        description="The exported model is rounded, fills gaps with medians, and has no term "
        "that rests on too few people.",
        population="The held-out patients",
        section=SECTION,
        people=patients.select("study_id", event=pl.Series(target.status)),
        values=pl.DataFrame(
            values, {"model": pl.String, "metric": pl.String, "estimate": pl.Float64}, orient="row"
        ),
    )
    return attach_classifications(result, classify_discrete_risks(patients["study_id"], risks))
