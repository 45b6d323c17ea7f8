"""Validates frozen models on the job's cohort, and stores them recalibrated to it."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from finesse_sde.contracts.headings import open_table
from finesse_sde.contracts.opt_out_columns import find_flag_headings, find_unread_headings
from finesse_sde.core.files import read_json
from finesse_sde.evaluation.external.case_mix import case_mix
from finesse_sde.evaluation.external.cohort import SECTION, ExternalCohort, external_cohort
from finesse_sde.evaluation.external.judgement import Judgement, judge
from finesse_sde.evaluation.metrics import Options
from finesse_sde.features.qrisk3 import DISCLAIMER
from finesse_sde.models.coefficient_table import is_from_table
from finesse_sde.models.frozen import load_frozen
from finesse_sde.models.methods import describe_censoring
from finesse_sde.models.predictions import STRATUM
from finesse_sde.models.question import Question
from finesse_sde.models.recalibration import FOLDS
from finesse_sde.models.storage import save_index, save_models
from finesse_sde.results.kinds import Notes, definition_of
from finesse_sde.results.settings_notes import settings_in_words
from finesse_sde.results.storage import save_results
from finesse_sde.runner.step import StepContext
from finesse_sde.settings.analysis import MODEL_LABELS
from finesse_sde.settings.external import IMPUTE, ExternalValidation
from finesse_sde.settings.job import Job
from finesse_sde.steps.register import UNREAD_FLAGS
from finesse_sde.steps.table import list_table_columns


def validate(context: StepContext) -> None:
    job, settings = context.job, context.job.external_validation
    assert settings
    models = load_frozen(settings.model, settings)
    cohort = external_cohort(job, settings, models, _find_unread_flags(job))
    judged = []
    for question, stored in cohort.questions:
        context.progress(question.title)
        definition = definition_of(job.rules, question.outcome.name, question.horizon)
        options = Options.of(settings.analysis, question.horizon, in_years=stored.horizon_in_years)
        change = job.reclassification.min_change
        judged.append((question, judge(cohort, question, stored, definition, options, change)))
    noted = [warning for _, judgement in judged for warning in judgement.warnings]
    context.warnings += dict.fromkeys([*cohort.warnings, *noted])

    pl.concat(
        judgement.performance.with_columns(**_asked(question)) for question, judgement in judged
    ).write_parquet(context.output("restricted/performance.parquet"))
    notice = {"qrisk3_disclaimer": DISCLAIMER} if models[0].is_linked else None
    pl.concat(_predictions(*answer) for answer in judged).write_parquet(
        context.output("restricted/predictions.parquet"), metadata=notice
    )
    _store(judged, context.output("restricted/models"))

    frozen = [judgement.validations[0] for _, judgement in judged]
    risks = [each.predictions[each.models[0].name].to_numpy() for each in frozen]
    results = [_methods(job, settings, cohort), case_mix(cohort, risks, judged[0][1].by_centre)]
    results += [result for _, judgement in judged for result in judgement.results]
    save_results(results, context.output(f"restricted/results/{context.step.name}"))


def _find_unread_flags(job: Job) -> list[str]:
    """Return the headings of the yes/no columns that the job's register or table leaves unread."""
    table = job.inputs.table
    if table is None:
        return read_json(job.folder.root / UNREAD_FLAGS)
    source, positions = open_table(table, list_table_columns(table))
    return find_flag_headings(source, find_unread_headings(source, positions.values(), table))


def _asked(question: Question) -> dict[str, pl.Expr]:
    return {
        "outcome": pl.lit(question.outcome.name),
        "horizon": pl.lit(question.horizon, pl.Float64),
    }


def _predictions(question: Question, judgement: Judgement) -> pl.DataFrame:
    return pl.concat(
        validation.predictions.select(
            *("study_id", "split", "centre", "time", "event", "evaluated", STRATUM),
            **_asked(question),
            model=pl.lit(model.name),
            risk=model.name,
        )
        for validation in judgement.validations
        for model in validation.models
    )


def _store(judged: Sequence[tuple[Question, Judgement]], folder: Path) -> None:
    entries = []
    for question, judgement in judged:
        if stored := judgement.recalibrated:
            family = stored.model.family
            entries.append(save_models(folder, question.key, {family: stored}, family))
    save_index(folder, entries)


def _methods(job: Job, settings: ExternalValidation, cohort: ExternalCohort) -> Notes:
    first = cohort.questions[0][1]
    needed = {each.name for _, stored in cohort.questions for each in stored.model.inputs}
    fillings = [
        f"{name}: " + ("imputed" if value == IMPUTE else f"set to {str(value).lower()}")
        for name, value in settings.missing_predictors.items()
        if name in needed
    ]
    rows = {
        "Frozen model": "; ".join(
            f"{MODEL_LABELS[stored.model.family]}, for {question.title}"
            for question, stored in cohort.questions
        ),
        "Source": "A table of coefficients" if is_from_table(first) else "The stored model",
        "Cohort": "A ready table" if job.inputs.table else "Linked extracts",
        "Missing values": "Imputed by the model, from its development data alone",
        "Missing predictors": "; ".join(fillings) or "None",
        "Censoring": describe_censoring([question.target for question, _ in cohort.questions]),
        "Recalibration": "A logistic intercept and slope, fitted to the frozen model's log odds"
        + ("" if first.model.horizon is None else " with censoring weights")
        + f". It is judged by {FOLDS}-fold cross-validation, so no patient is scored by a line "
        "that was fitted to them",
        "Bootstrap": f"{settings.bootstrap:,} draws",
        "Seed": str(settings.seed),
    }
    return settings_in_words("external_methods", "How the model was validated", SECTION, rows)
