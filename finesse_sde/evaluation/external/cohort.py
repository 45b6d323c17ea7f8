"""Fits another cohort to a frozen model's predictors and outcome, or says why it does not fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from finesse_sde.contracts.checks import NOTED, propose_reading
from finesse_sde.contracts.coding import select_coding
from finesse_sde.contracts.register import clinical_columns
from finesse_sde.contracts.schema import Column
from finesse_sde.contracts.table import check_table
from finesse_sde.contracts.wall_motion import agreement_rules, with_test_result
from finesse_sde.core.errors import DataRefused, UsageError, located
from finesse_sde.extracts.source import LINE, RAGGED
from finesse_sde.models import new_patients, qrisk3_columns
from finesse_sde.models.censoring_strata import describe_exclusions, stratify_censoring
from finesse_sde.models.cohort import Cohort, load_cohort
from finesse_sde.models.inputs import Input
from finesse_sde.models.question import Outcome, Question
from finesse_sde.models.storage import StoredModel
from finesse_sde.settings.coding import MISSING, UNDECLARED, ColumnCoding
from finesse_sde.settings.external import ExternalValidation
from finesse_sde.settings.job import Job
from finesse_sde.settings.values import (
    PER_YEAR,
)

SECTION = "external"
POPULATION = "The external cohort"
_OFTEN = 0.2
# Blanks, missing codes and decimal marks were resolved when the file was read.
_ALREADY_DECODED = ColumnCoding(missing=[], blank=MISSING, decimal="point")


@dataclass(frozen=True)
class ExternalCohort:
    recorded: pl.DataFrame
    """`study_id` and the predictors, with their gaps."""
    features: pl.DataFrame
    """The same, with the job's values for missing predictors. Only the model sees those."""
    groups: pl.DataFrame
    """`study_id`, the usual subgroups and `centre`."""
    absent: list[str]
    """The predictors that nobody has a value for."""
    questions: list[tuple[Question, StoredModel]]
    warnings: list[str]


def external_cohort(
    job: Job,
    settings: ExternalValidation,
    models: Sequence[StoredModel],
    unread_flags: Sequence[str],
) -> ExternalCohort:
    """`unread_flags` holds the headings of the yes/no columns that the job did not read."""
    cohort = load_cohort(job, _outcome_names(job, settings, models))
    warnings: list[str] = []
    inputs = new_patients.inputs_of(models)
    features, absent_columns = _typed(job, settings, models, cohort, warnings)
    recorded = new_patients.conformed(features, inputs)
    absent = [each.name for each in inputs if not recorded[each.name].count()]
    source = "`inputs.table.predictors`" if job.inputs.table else "The cohort"
    if unhandled := [name for name in absent if name not in settings.missing_predictors]:
        raise DataRefused(new_patients.describe_absent(source, unhandled, "external_validation"))
    undeclared = [name for name in absent_columns if name not in settings.missing_predictors]
    qrisk3_columns.refuse_absent_columns(source, undeclared, models, "external_validation")
    qrisk3_columns.refuse_unread_flags(source, undeclared, unread_flags)
    warnings += qrisk3_columns.list_default_warnings(absent_columns, settings.missing_predictors)
    for stored in models:
        warnings += _unlike_training(recorded, stored.model.inputs, settings)
    centre = _named(cohort.features[settings.centre]) if settings.centre else None
    return ExternalCohort(
        recorded,
        new_patients.filled(recorded, inputs, settings.missing_predictors),
        replace(cohort, features=recorded)
        .subgroups()
        .with_columns(centre=pl.lit(centre).cast(pl.String)),
        absent,
        _questions(cohort, recorded, centre, settings, models, warnings),
        list(dict.fromkeys(warnings)),
    )


def _named(centres: pl.Series) -> pl.Series:
    return centres if centres.dtype == pl.String else "Centre " + new_patients.as_text(centres)


def _outcome_names(
    job: Job, settings: ExternalValidation, models: Sequence[StoredModel]
) -> list[str]:
    names = list(dict.fromkeys(settings.outcome or stored.outcome for stored in models))
    if job.inputs.table:
        if len(names) > 1:
            raise UsageError(
                f"The models predict {', '.join(names)}. Say which of them the table's `event` "
                "is, as `external_validation.outcome`."
            )
    elif unknown := [name for name in names if name not in job.outcome_names]:
        raise UsageError(
            f"The model predicts `{unknown[0]}`, which the job does not derive. Add it to "
            "`outcomes`, or name one of the job's as `external_validation.outcome`."
        )
    return names


def _typed(
    job: Job,
    settings: ExternalValidation,
    models: Sequence[StoredModel],
    cohort: Cohort,
    warnings: list[str],
) -> tuple[pl.DataFrame, list[str]]:
    """Return the features with the model's types, and the columns behind QRISK3 that they lack."""
    features, own = cohort.features, new_patients.own_columns(models)
    given = job.inputs.table.predictors if job.inputs.table else job.extra_predictors
    is_raw_table = bool(job.inputs.table) and models[0].is_linked
    if is_raw_table:
        if "ethnic_group" in given and "ethnicity" not in given:
            features = features.rename({"ethnic_group": "ethnicity"})
        tests = _checked(job, features, [*clinical_columns([]), *own], settings, warnings)
        tests = with_test_result(tests).with_columns(features["study_id"])
    else:
        columns = [column for column in own if column.name in given]
        tests = features.with_columns(_checked(job, features, columns, settings, warnings))
    present = qrisk3_columns.list_filled_columns(tests)
    # A linked cohort's `qrisk3` is derived, so it does not replace its inputs.
    absent = qrisk3_columns.find_absent_columns(
        models, [name for name in present if is_raw_table or name != "qrisk3"]
    )
    if is_raw_table:
        tests = new_patients.with_derived(tests, [column.name for column in own], job.qrisk3)
    fillings = settings.missing_predictors
    return qrisk3_columns.rescore_with_fillings(tests, absent, fillings, job.qrisk3), absent


def _checked(
    job: Job,
    features: pl.DataFrame,
    columns: Sequence[Column],
    settings: ExternalValidation,
    warnings: list[str],
) -> pl.DataFrame:
    names = [column.name for column in columns]
    cells = features.with_row_index(LINE).select(
        pl.col(LINE).cast(pl.Int64),
        pl.lit(False).alias(RAGGED),
        *(new_patients.as_text(features[name]) for name in names if name in features),
    )
    spelt = [new_patients.with_spellings(column, settings.levels) for column in columns]
    rules = agreement_rules() if "wms_rest_01" in names else []
    lenient = _ALREADY_DECODED.model_copy(update={"invalid": "missing"})
    table = check_table("The cohort", cells, [replace(c, coding=lenient) for c in spelt], rules)
    for fault in table.fault_counts():
        name, problem = str(fault["column"]), f"`{fault['column']}` {fault['rule']}"
        if fault["effect"] != NOTED and int(fault["n"]) > cells.get_column(name).count() / 2:
            raise DataRefused(
                f"{problem}, and most of its values do not. Give its unit under the input's "
                "`units`, or its spellings under `external_validation.levels`."
            )
        warnings.append(f"{problem}. Values that do not: {fault['n']:,} ({fault['effect']}).")
    lossy = [column for column in spelt if column.name in table.faults["column"]]
    _refuse_lost_values(job, cells, lossy)
    return table.rows.select(names)


def _refuse_lost_values(job: Job, cells: pl.DataFrame, columns: Sequence[Column]) -> None:
    """Apply the reader's limits on lost values to the model's types and ranges."""
    input_config = job.inputs.table or job.inputs.stress_echo or job.inputs.cohort
    assert input_config
    declarations = select_coding(input_config, columns)
    for column in columns:
        if column.name in cells.columns and not declarations.get(column.name, UNDECLARED).invalid:
            reading = propose_reading(cells[column.name], replace(column, coding=_ALREADY_DECODED))
            if reading.problem:
                raise DataRefused(
                    located(reading.problem, reading.remedy, file="The cohort", column=column.name)
                )


def _unlike_training(
    recorded: pl.DataFrame, inputs: Sequence[Input], settings: ExternalValidation
) -> Iterator[str]:
    for each in inputs:
        column = recorded[each.name]
        if not column.count():
            continue
        outside = each.is_outside(column).sum() / column.count()
        if outside > 0.5 and each.name not in settings.accept_unusual:
            remedy = "its unit under the input's `units`"
            if each.levels:
                remedy = f"its spellings of {', '.join(each.levels)} under `levels`"
            raise DataRefused(
                f"Most values of `{each.name}` are unlike any that the model was trained on. Give "
                f"{remedy}; or, if they are right, list it in `external_validation.accept_unusual`."
            )
        if outside > _OFTEN:
            yield f"`{each.name}` is outside the training data for {outside:.0%} of those with it."
        missing = column.null_count() / len(column)
        if missing > _OFTEN and each.name not in settings.missing_predictors:
            yield f"`{each.name}` is missing for {missing:.0%} of patients. The model imputes it."


def _questions(
    cohort: Cohort,
    recorded: pl.DataFrame,
    centre: pl.Series | None,
    settings: ExternalValidation,
    models: Sequence[StoredModel],
    warnings: list[str],
) -> list[tuple[Question, StoredModel]]:
    """Only a horizon that the job did not ask for by name may be left out."""
    questions, problems = [], []
    for stored in models:
        outcome = next((o for o in cohort.outcomes if o.name == stored.outcome), cohort.outcomes[0])
        question = Question(_as_predicted(outcome, stored, settings), stored.model.horizon)
        predictors = recorded.select(each.name for each in stored.model.inputs)
        if centre is not None:
            predictors = predictors.with_columns(centre)
        strata = stratify_censoring(predictors, question.target).censoring_strata
        question = replace(question, censoring_strata=strata)
        if exclusions := describe_exclusions(question.target):
            warnings.append(f"{question.title}: {exclusions}")
        if shortage := question.target.shortage():
            problems.append(f"{question.title} cannot be validated: the cohort has {shortage}.")
        else:
            questions.append((question, stored))
    if not questions or (problems and settings.horizons):
        raise DataRefused(f"{problems[0]} Check the outcome and its times, or use a larger cohort.")
    warnings += problems
    return questions


def _as_predicted(outcome: Outcome, stored: StoredModel, settings: ExternalValidation) -> Outcome:
    """The cohort's outcome, in the model's unit of time."""
    if outcome.time is None and stored.model.horizon is not None:
        raise UsageError("The model predicts an event by a horizon, so the table needs a `time`.")
    if outcome.time is not None and stored.model.horizon is None:
        raise UsageError("The model predicts a yes or no, so give a ready table with no `time`.")
    if outcome.time is None or outcome.in_years == stored.horizon_in_years:
        return outcome
    if settings.time_unit is None:
        whose = "the model's horizon" if outcome.in_years else "the table's `time`"
        raise UsageError(
            f"Give the unit of {whose} as `external_validation.time_unit`: {', '.join(PER_YEAR)}."
        )
    per_year = PER_YEAR[settings.time_unit]
    if outcome.in_years:
        assert outcome.potential_time is not None
        time, potential_time = outcome.time * per_year, outcome.potential_time * per_year
        return replace(outcome, time=time, potential_time=potential_time, in_years=False)
    years = outcome.time / per_year
    return replace(
        outcome, name=stored.outcome, label=stored.outcome_label, time=years, in_years=True
    )
