"""Reads a file of new tests as a frozen model's predictors, under study IDs and nothing else."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from finesse_sde.contracts.checks import QUARANTINED, RowRule
from finesse_sde.contracts.coding import select_coding
from finesse_sde.contracts.embedded_coding import CODING_COLUMN
from finesse_sde.contracts.opt_out_columns import mark_opt_outs
from finesse_sde.contracts.predictors import refuse_identifiers
from finesse_sde.contracts.register import (
    ELIGIBILITY_COLUMNS,
    TYPED_NUMBER,
    clinical_columns,
    read_tests,
)
from finesse_sde.contracts.schema import Column, load_contract
from finesse_sde.contracts.stage_rows import list_layout_columns
from finesse_sde.contracts.table import IS_QUARANTINED, Table, read_table
from finesse_sde.contracts.values import nhs_digits
from finesse_sde.contracts.wall_motion import with_test_result
from finesse_sde.core.errors import DataRefused, UsageError, located
from finesse_sde.core.wording import abridged
from finesse_sde.extracts.source import LINE, header_key
from finesse_sde.models import new_patients, qrisk3_columns
from finesse_sde.models.storage import StoredModel
from finesse_sde.settings.external import Scoring
from finesse_sde.settings.inputs import Input
from finesse_sde.settings.job import Job
from finesse_sde.steps.later_opt_outs import OptOuts
from finesse_sde.steps.register import study_ids

_KEYS = ("nhs_number", "date_of_birth", "study_id")
_SOME_VALUE = {"number": 1.0, "integer": 1, "flag": False, "text": ""}


@dataclass(frozen=True)
class NewTests:
    features: pl.DataFrame
    """`LINE`, `study_id` and the predictors, for those who have not opted out."""
    described: pl.DataFrame
    """The same tests' `line`, `study_id`, `se_date` and `not_eligible`."""
    opt_outs: OptOuts
    absent: list[str]
    """The predictors that cannot be worked out from the file's columns."""
    absent_qrisk3_columns: list[str]
    """The columns behind QRISK3 that the model expects and the file lacks."""
    unread_flags: list[str]
    warnings: list[str]


def read_new_tests(
    job: Job, settings: Scoring, path: Path, models: Sequence[StoredModel]
) -> NewTests:
    is_linked, inputs = models[0].is_linked, new_patients.inputs_of(models)
    own = [
        new_patients.with_spellings(c, settings.levels) for c in new_patients.own_columns(models)
    ]
    table, unread_flags, warnings = _read(job, settings, path, own, is_linked)
    rows = _with_study_ids(job, table)
    opt_outs = OptOuts.read(job, mark_opt_outs(rows, table.faults))
    usable = rows.filter(~pl.col(IS_QUARANTINED))
    tests = usable.filter(~opt_outs.covers())
    if tests.is_empty():
        table.refuse_if_unusable(tolerate=False)
        remedy = "They have all opted out, or are not in the job's `opt_out_reply`."
        if usable.is_empty():
            remedy = "It has no tests. Check that it is the right file and sheet."
        raise DataRefused(located("Nobody in it can be scored.", remedy, file=table.file))
    if len(tests) < len(usable):
        warnings.append(f"Tests left out under opt-outs: {len(usable) - len(tests):,}.")
    if is_linked:
        tests = tests.with_columns(age=pl.coalesce(_age_at_test(), "age"))
        tests = new_patients.with_derived(tests, [column.name for column in own], job.qrisk3)
    absent_columns = qrisk3_columns.find_absent_columns(models, table.given)
    tests = qrisk3_columns.rescore_with_fillings(
        tests, absent_columns, settings.missing_predictors, job.qrisk3
    )
    known = _derivable(job, own, table.given) if is_linked else table.given
    return NewTests(
        new_patients.conformed(
            tests.drop("nhs_number", "date_of_birth", TYPED_NUMBER, strict=False), inputs
        ),
        tests.select(
            pl.col(LINE).alias("line"),
            "study_id",
            se_date="se_date" if is_linked else pl.lit(None, pl.Date),
            not_eligible=_ineligibility(job) if is_linked else pl.lit(None, pl.String),
        ),
        opt_outs,
        [each.name for each in inputs if each.name not in known],
        absent_columns,
        unread_flags,
        warnings,
    )


def _read(
    job: Job, settings: Scoring, path: Path, own: list[Column], is_linked: bool
) -> tuple[Table, list[str], list[str]]:
    """Return the table, the headings of its unread yes/no columns, and the warnings."""
    register = load_contract("stress_echo").columns
    whose = [
        *(replace(load_contract("person_keys").columns[name], need="readable") for name in _KEYS),
        *(register[name] for name in (ELIGIBILITY_COLUMNS if is_linked else ["opted_out"])),
    ]
    if job.inputs.table:
        # A table's own IDs may be any text.
        whose[2] = replace(load_contract("table").columns["study_id"], need="readable")
    columns = [*whose, *own, *[load_contract("cohort").columns[CODING_COLUMN]] * is_linked]
    clinical = [*clinical_columns([]), *list_layout_columns(clinical_columns(job.extra_predictors))]
    given = _layout(job, settings, path, [*columns, *clinical * is_linked])
    named = pl.col("nhs_number").is_not_null() | pl.col("study_id").is_not_null()
    rules = [RowRule("study_id", "or an NHS number must be given", named, QUARANTINED)]
    if is_linked:
        read = read_tests(given, columns, [], rules)
        table, undated, unused, flags = read.table, read.notes, read.unused, read.unread_flags
    else:
        table, undated, unused, flags = read_table(given, columns, rules), 0, [], []
    if not {"nhs_number", "study_id"} & set(table.given):
        remedy = "Add one, by which each score is known and an opt-out is honoured."
        raise DataRefused(located("It has no `nhs_number` or `study_id`.", remedy, file=table.file))
    table.refuse_if_unusable()
    refuse_identifiers(table, [column.name for column in own])
    notes = [f"Rows with no test date, which were passed over: {undated:,}."] * bool(undated)
    notes += [f"Columns that were not read: {abridged(map(str, unused), most=20)}."] * bool(unused)
    return table, flags, notes + table.warnings()


def _layout(job: Job, settings: Scoring, path: Path, columns: Sequence[Column]) -> Input:
    """A site's new tests have the `columns`, `units` and `coding` of its old ones by default."""
    inputs = job.inputs
    usual = inputs.table or inputs.stress_echo or inputs.cohort
    assert usual
    headings = dict(usual.columns)
    if inputs.table and inputs.table.id:
        headings["study_id"] = headings.pop(inputs.table.id, inputs.table.id)
    read = {header_key(name) for column in columns for name in (column.name, *column.aliases)}
    inherited = {
        "columns": {name: each for name, each in headings.items() if header_key(name) in read},
        "units": {name: each for name, each in usual.units.items() if header_key(name) in read},
        "coding": select_coding(usual, columns),
    }
    own = settings.model_dump(
        include={"columns", "units", "coding", "sheet", "row_names"}, exclude_none=True
    )
    # The job's own register or cohort has these columns, whether or not the model reads them.
    others = [*job.extra_predictors, *load_contract("cohort").columns]
    unread = [usual.columns.get(name, name) for name in others if header_key(name) not in read]
    own["unused"] = [*usual.unused, *settings.unused, *unread]
    return Input.model_validate({"path": path} | inherited | own)


def _with_study_ids(job: Job, table: Table) -> pl.DataFrame:
    # Any ID of ten digits is hidden, since a mistyped NHS number still points to someone.
    digits = pl.lit(nhs_digits(table.rows["study_id"]))
    is_number = digits.str.contains(r"^\d{10}$")
    rows = table.rows.with_columns(
        nhs_number=pl.coalesce("nhs_number", pl.when(is_number).then(digits)),
        study_id=pl.when(~is_number).then("study_id"),
    )
    if not rows["nhs_number"].count():
        return rows
    if job.key_file is None:
        raise UsageError(
            f"{table.file} holds NHS numbers, so the job needs a `key_file` (`finesse keygen`)."
        )
    rows = rows.with_columns(study_id=pl.coalesce(study_ids(job, rows), "study_id"))
    if rows.filter(~pl.col(IS_QUARANTINED))["study_id"].has_nulls():
        remedy = "This job's study IDs are made from it, so give it on every row."
        raise DataRefused(located("A date of birth is missing.", remedy, file=table.file))
    return rows


def _age_at_test() -> pl.Expr:
    """Whole years, as the difference of two dates written as YYYYMMDD."""
    tested, born = (
        pl.col(name).dt.strftime("%Y%m%d").cast(pl.Int64) for name in ("se_date", "date_of_birth")
    )
    return (tested - born) // 10_000


def _derivable(job: Job, own: Sequence[Column], given: Collection[str]) -> list[str]:
    """What a test with a value under each of those headings would have."""
    given = {*given, *(["age"] if "date_of_birth" in given else [])}

    def example(column: Column) -> pl.Series:
        value = _SOME_VALUE.get(column.type, next(iter(column.levels), ""))
        if column.type == "number" and column.range:
            value = sum(column.range) / 2
        known = pl.Series(column.name, [value])
        return known if column.name in given else known.clear(1)

    columns = [column for column in (*clinical_columns([]), *own) if column.type != "date"]
    test = with_test_result(pl.DataFrame(list(map(example, columns))))
    derived = new_patients.with_derived(test, [column.name for column in own], job.qrisk3)
    return [column.name for column in derived if column.count()]


def _ineligibility(job: Job) -> pl.Expr:
    minimum_age = job.rules.minimum_age
    reasons = {
        f"The patient is under {minimum_age}": pl.col("age") < minimum_age,
        "It was not a test for ischaemia": pl.col("indication") != "ischaemia",
        "The images were too poor to score": pl.col("poor_images"),
        "The patient is allergic to dobutamine or contrast": pl.col("allergy"),
    }
    return pl.coalesce(pl.when(holds).then(pl.lit(words)) for words, holds in reasons.items())
