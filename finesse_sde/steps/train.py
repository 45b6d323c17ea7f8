"""Tunes, validates and stores the risk models for each outcome and horizon."""

from pathlib import Path

import numpy as np
import polars as pl

from finesse_sde.core.errors import DataRefused
from finesse_sde.features.qrisk3 import DISCLAIMER
from finesse_sde.features.sparsity import drop_sparse_predictors
from finesse_sde.models.baselines import BASELINE_COLUMNS
from finesse_sde.models.censoring_strata import describe_exclusions, stratify_censoring
from finesse_sde.models.cohort import Cohort, load_cohort
from finesse_sde.models.methods import overfitting_caution, settings_notes, winner_notes
from finesse_sde.models.predictions import build_target_columns
from finesse_sde.models.publishing import choice_result, selection_result
from finesse_sde.models.qrisk3_columns import list_filled_columns, list_qrisk3_columns
from finesse_sde.models.question import Question
from finesse_sde.models.storage import StoredModel, save_index, save_models
from finesse_sde.models.validation import ValidatedModels, split, training_rows, validate
from finesse_sde.results.kinds import Result, definition_of
from finesse_sde.results.storage import save_results
from finesse_sde.runner.step import StepContext
from finesse_sde.settings.analysis import MODEL_LABELS, Analysis

_SUSPECT_AUC = 0.97


def train(context: StepContext) -> None:
    job, planned = context.job, context.step.settings
    settings = job.analysis or Analysis()
    cohort = load_cohort(job, planned["outcomes"])
    candidates = cohort.known(settings.predictors or list(cohort.labels), "analysis.predictors")
    candidates = list(dict.fromkeys(candidates + cohort.known(settings.keep, "analysis.keep")))
    candidates = drop_sparse_predictors(cohort.features, candidates, "the models", context.warnings)
    baselines = [] if job.inputs.table else list(BASELINE_COLUMNS)

    folds = split(cohort.build_split_target(), settings)
    answered = []
    for question in _questions(cohort, candidates, folds, settings, context.warnings):
        context.progress(question.title)
        validation = validate(
            cohort.features,
            question.target,
            planned["models"],
            settings,
            candidates=candidates,
            folds=folds,
            baselines=baselines,
        )
        answered.append((question, validation))
        context.warnings += _warnings(question, validation, baselines)

    predictions = pl.concat(_predictions(cohort, *answer) for answer in answered)
    notice = {"qrisk3_disclaimer": DISCLAIMER} if baselines else None
    predictions.write_parquet(context.output("restricted/predictions.parquet"), metadata=notice)
    qrisk3_columns = None
    if not job.inputs.table:
        tests = pl.read_parquet(job.folder.restricted / "cohort.parquet", glob=False)
        qrisk3_columns = list_qrisk3_columns(list_filled_columns(tests))
    _store(answered, context.output("restricted/models"), qrisk3_columns)

    results: list[Result] = [
        settings_notes(settings, planned["models"], [result.target for _, result in answered]),
        winner_notes(answered),
    ]
    for question, validation in answered:
        definition = definition_of(job.rules, question.outcome.name, question.horizon)
        results.append(choice_result(cohort, question, validation, definition))
        if settings.selection != "none":
            results.append(selection_result(cohort, question, validation))
    save_results(results, context.output(f"restricted/results/{context.step.name}"))


def _questions(
    cohort: Cohort,
    candidates: list[str],
    folds: np.ndarray,
    settings: Analysis,
    warnings: list[str],
) -> list[Question]:
    """All are checked before any is fitted. Only a default horizon may be left out."""
    questions = []
    for outcome in cohort.outcomes:
        horizons = settings.horizons or outcome.default_horizons()
        asked = [Question(outcome, horizon) for horizon in horizons]
        problems = [_problem(question, cohort.features[candidates], folds) for question in asked]
        if all(problems) or (settings.horizons and any(problems)):
            remedy = "A larger cohort is needed"
            if outcome.time is not None:
                remedy = "Choose other `analysis.horizons`, or a commoner outcome"
            raise DataRefused(f"{next(filter(None, problems))} {remedy}.")
        warnings += filter(None, problems)
        questions += [each for each, problem in zip(asked, problems, strict=True) if not problem]
        if outcome.time is not None and not (outcome.in_years or settings.horizons):
            warnings.append(
                f"The job gives no `analysis.horizons`, so the models predict {asked[0].title}: "
                "the median time in the table, rounded down."
            )
    return questions


def _problem(question: Question, predictors: pl.DataFrame, folds: np.ndarray) -> str:
    for rows in training_rows(folds).values():
        if shortage := stratify_censoring(predictors[rows], question.target.take(rows)).shortage():
            problem = f"{question.title} cannot be modelled: a training fold has {shortage}."
            if not (eligible := question.target.eligible).all():
                problem += (
                    f" Of {len(eligible):,} patients, {eligible.sum():,} were tested at least "
                    "that long before the extracts' `complete_to`."
                )
            return problem
    return ""


def _warnings(question: Question, validation: ValidatedModels, baselines: list[str]) -> list[str]:
    notes = [overfitting_caution(validation), describe_exclusions(validation.target)]
    if validation.choice.records[validation.choice.winner].auc > _SUSPECT_AUC:
        notes.append(
            f"The AUC is above {_SUSPECT_AUC}. Check that no predictor was recorded after the "
            "outcome, or restates it."
        )
    if absent := [MODEL_LABELS[name] for name in baselines if name not in validation.baselines]:
        notes.append(f"Too few patients have a value to compare against: {'; '.join(absent)}.")
    return [f"{question.title}: {note}" for note in notes if note]


def _predictions(cohort: Cohort, question: Question, validation: ValidatedModels) -> pl.DataFrame:
    outcome, target = question.outcome, validation.target
    is_development = pl.Series(validation.development)
    people = cohort.subgroups().with_columns(
        outcome=pl.lit(outcome.name),
        outcome_label=pl.lit(outcome.label),
        horizon=pl.lit(question.horizon, pl.Float64),
        split=pl.when(is_development).then(pl.lit("cv")).otherwise(pl.lit("holdout")),
        fold=pl.when(is_development).then(pl.Series(validation.folds + 1, dtype=pl.Int8)),
        **build_target_columns(target, validation.evaluated),
    )
    return pl.concat(
        people.with_columns(
            model=pl.lit(name),
            model_label=pl.lit(MODEL_LABELS[name]),
            role=pl.lit("model" if name in validation.models else "baseline"),
            winner=name == validation.choice.winner,
            risk=pl.Series(risk).fill_nan(None),
        )
        for name, risk in validation.risks.items()
    )


def _store(
    answered: list[tuple[Question, ValidatedModels]], folder: Path, qrisk3_columns: list[str] | None
) -> None:
    entries = []
    for question, validation in answered:
        stored = {
            family: StoredModel.of(question.outcome, model, validation.baselines, qrisk3_columns)
            for family, model in validation.models.items()
        }
        entry = save_models(folder, question.key, stored, validation.choice.winner)
        for_refits = {key: getattr(validation, key) for key in ("candidates", "selected", "tuned")}
        entries.append(entry | for_refits)
    save_index(folder, entries)
