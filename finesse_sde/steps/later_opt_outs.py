"""Who has opted out by now, from the job's two lists and its `opted_out` columns."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from finesse_sde.contracts.chi_numbers import quarantine_short_numbers
from finesse_sde.contracts.coding import configure_columns
from finesse_sde.contracts.headings import open_table
from finesse_sde.contracts.opt_out_columns import (
    find_unread_headings,
    mark_opt_outs,
    refuse_opt_out_headings,
)
from finesse_sde.contracts.predictors import holds_nhs_numbers, predictor_columns
from finesse_sde.contracts.register import clinical_columns
from finesse_sde.contracts.schema import Column, load_contract
from finesse_sde.contracts.stage_rows import list_layout_columns
from finesse_sde.contracts.table import check_table, require_columns
from finesse_sde.contracts.values import nhs_digits
from finesse_sde.core.errors import DataRefused, UsageError
from finesse_sde.linkage import opt_outs
from finesse_sde.linkage.study_ids import as_study_ids
from finesse_sde.settings.inputs import Input
from finesse_sde.settings.job import Job
from finesse_sde.steps.register import study_ids
from finesse_sde.steps.table import list_table_columns

PEOPLE = pl.Schema(
    {
        "study_id": pl.String,
        "nhs_number": pl.String,
        "typed_number": pl.String,
        "date_of_birth": pl.Date,
        "opted_out": pl.Boolean,
    }
)
"""`typed_number` is the NHS number's cell, valid or not."""


@dataclass(frozen=True)
class OptOuts:
    withdrawn: set[str]
    kept: set[str] | None
    """If the job has the national check's reply, the only people who may stay."""

    @classmethod
    def read(cls, job: Job, tests: pl.DataFrame) -> Self:
        """Combine the job's lists and register with the `opted_out` of new `tests`."""
        people = PEOPLE.to_frame()
        # A job that only scores may no longer have the table that it was trained on.
        with suppress(*() if job.inputs.stress_echo else (DataRefused, UsageError)):
            people = read_people(job)
        known = pl.concat([people, tests.select(*PEOPLE.keys() & tests.columns)], how="diagonal")
        listed_ids = opt_outs.read_withdrawn_ids(job, known["study_id"])
        withdrawn = listed_ids | opt_outs.list_flagged_ids(known)
        if job.inputs.opt_out_reply is None:
            return cls(withdrawn, None)
        numbers = opt_outs.read_kept_numbers(job, people, listed_ids)
        return cls(withdrawn, list_kept_ids(job, numbers, known))

    def covers(self) -> pl.Expr:
        person = pl.col("study_id").str.to_lowercase()
        unlisted = pl.lit(False) if self.kept is None else ~person.is_in(list(self.kept))
        return person.is_in(list(self.withdrawn)) | unlisted


def list_kept_ids(job: Job, kept_numbers: pl.Series, people: pl.DataFrame) -> set[str]:
    """Return the lower-case study IDs of `kept_numbers`. Some schemes need the dates of birth."""
    births = people.select("nhs_number", "date_of_birth")
    kept = kept_numbers.to_frame("nhs_number").join(births, "nhs_number", "left")
    return set(study_ids(job, kept).drop_nulls().str.to_lowercase())


def read_people(job: Job) -> pl.DataFrame:
    """Return the `PEOPLE` columns of the job's register, cohort or table.

    No other column is converted, so that an error in one does not hide an opt-out.
    """
    inputs = job.inputs
    if inputs.stress_echo:
        contract = load_contract("stress_echo").columns
        columns = [*contract.values(), *predictor_columns(job.extra_predictors)]
        columns += list_layout_columns(columns)
        rows = _read_columns(
            inputs.stress_echo, columns, ["nhs_number", "date_of_birth", "opted_out"]
        )
        rows = rows.with_columns(study_id=study_ids(job, rows))
    elif inputs.cohort:
        columns = [replace(load_contract("person_keys").columns["study_id"], need="required")]
        columns += [*load_contract("cohort").columns.values()]
        columns += clinical_columns(job.extra_predictors)
        rows = _read_columns(inputs.cohort, columns, ["study_id"])
    else:
        assert inputs.table
        table, id_name = inputs.table, inputs.table.id or ""
        columns = list_table_columns(table)
        rows = _read_columns(table, columns, [id_name, "opted_out"])
        if id_name:
            ids = rows[id_name]
            rows = rows.with_columns(
                study_id=as_study_ids(ids, job.key_file, file=table.path.name, column=id_name),
                nhs_number=nhs_digits(ids) if holds_nhs_numbers(ids) else pl.lit(None, pl.String),
            )
    return pl.concat(
        [PEOPLE.to_frame(), rows.select(*PEOPLE.keys() & rows.columns)], how="diagonal"
    )


def _read_columns(config: Input, columns: Sequence[Column], names: Sequence[str]) -> pl.DataFrame:
    """Find all `columns` among the headings, as the job does, and convert those in `names`."""
    configured = configure_columns({column.name: column for column in columns}.values(), config)
    source, positions = open_table(config, configured)
    selected = [column for column in configured if column.name in names]
    require_columns(source.path.name, selected, positions)
    unread = find_unread_headings(source, positions.values(), config)
    refuse_opt_out_headings(source, unread, is_mapped="opted_out" in positions)
    cells = source.read({name: positions[name] for name in names if name in positions})
    if "nhs_number" in cells.columns:
        cells = cells.with_columns(typed_number=nhs_digits(cells["nhs_number"].cast(pl.String)))
    table = check_table(source.path.name, cells, selected)
    if "nhs_number" in cells.columns and "date_of_birth" in cells.columns:
        table = quarantine_short_numbers(table, cells["nhs_number"], "typed_number")
    return mark_opt_outs(table.rows, table.faults) if "opted_out" in names else table.rows
