"""Reads a cohort whose outcomes are already known."""

import hashlib
from dataclasses import replace

import polars as pl

from finesse_sde.contracts.checks import QUARANTINED, RowRule
from finesse_sde.contracts.coding import select_coding
from finesse_sde.contracts.opt_out_columns import mark_opt_outs
from finesse_sde.contracts.predictors import (
    holds_nhs_numbers,
    predictor_columns,
    refuse_identifiers,
)
from finesse_sde.contracts.schema import Column, load_contract
from finesse_sde.contracts.table import IS_QUARANTINED, read_table
from finesse_sde.contracts.values import nhs_digits
from finesse_sde.core.errors import DataRefused, UsageError, located
from finesse_sde.core.files import write_json
from finesse_sde.core.spreadsheet import write_csv
from finesse_sde.extracts.source import HANDFUL, LINE
from finesse_sde.linkage import opt_outs
from finesse_sde.linkage.study_ids import as_study_ids
from finesse_sde.runner.step import StepContext
from finesse_sde.settings.inputs import TableInput
from finesse_sde.settings.job import Job
from finesse_sde.stats.ties import merge_near_ties
from finesse_sde.steps.column_readings import TABLE_READINGS


def list_table_columns(config: TableInput) -> list[Column]:
    """Return the definitions of a ready table's columns, under the names that the job gives."""
    roles = _get_role_names(config)
    if clash := set(config.predictors) & {*roles.values(), *roles, "study_id", "opted_out"}:
        raise UsageError(
            f"`{min(clash)}` names the ID, the outcome or the opt-out, so it cannot be a predictor."
        )
    contract = load_contract("table").columns
    columns = [replace(contract[role], name=name, label=name) for role, name in roles.items()]
    opted_out = load_contract("stress_echo").columns["opted_out"]
    return [*columns, opted_out, *predictor_columns(config.predictors)]


def _get_role_names(config: TableInput) -> dict[str, str]:
    roles = {"study_id": config.id, "event": config.event, "time": config.time}
    return {role: name for role, name in roles.items() if name}


def read(context: StepContext) -> None:
    job, given = context.job, context.job.inputs.table
    assert given
    rules = []
    if given.id:
        once = ~pl.col(given.id).is_duplicated() | pl.col(given.id).is_null()
        rules.append(RowRule(given.id, "must be on one row only", once, QUARANTINED))
    table = read_table(given, list_table_columns(given), rules)
    table.refuse_if_unusable(tolerate=table.usable.height > table.unusable)
    refuse_identifiers(table, given.predictors, given.columns)
    context.warnings += table.warnings()
    rows = mark_opt_outs(table.rows, table.faults)
    rows = rows.rename({name: role for role, name in _get_role_names(given).items()})
    rows = _remove_opted_out(job, given, rows)
    if rows.is_empty():
        raise DataRefused(
            located("It has no rows.", "Check that it is the right file.", file=table.file)
        )
    if given.time is None and (rows["event"] == 2).any():
        problem = "It holds 2, which marks a competing event and needs a `time`."
        remedy = "Code a binary outcome as 0 and 1."
        raise DataRefused(located(problem, remedy, file=table.file, column=given.event))
    coding = select_coding(given, list_table_columns(given)).get(given.event)
    is_numbered_from_1 = set(rows["event"]) == {1, 2} and rows.height > HANDFUL
    if is_numbered_from_1 and not (coding and coding.values):
        problem = "It holds only 1 and 2, so 1 may mean censored, as in R's survival package."
        remedy = (
            f"If so, give `coding: {{{given.event}: {{values: {{1: 0, 2: 1}}}}}}`. If nobody is "
            "censored and 2 is a competing event, give `values: {2: 2}`."
        )
        raise DataRefused(located(problem, remedy, file=table.file, column=given.event))
    if given.time:
        rows = rows.with_columns(time=merge_near_ties(rows["time"].to_numpy()))
    rows = rows.select("study_id", pl.exclude("study_id")).sort("study_id")
    rows.write_parquet(context.output("restricted/table.parquet"))
    write_json(context.output(TABLE_READINGS), [reading.as_row() for reading in table.readings])
    quarantined = table.quarantine
    write_csv(
        quarantined.select(pl.lit(table.file).alias("file"), "line", "column", "rule"),
        context.output("restricted/quarantine.csv"),
    )


def _remove_opted_out(job: Job, config: TableInput, rows: pl.DataFrame) -> pl.DataFrame:
    """Return the usable `rows` of those who have not opted out, with their study IDs."""
    if config.id is None:
        rows = rows.filter(~pl.col(IS_QUARANTINED))
    content = rows.drop(LINE, IS_QUARANTINED, "opted_out")
    people = rows.select(IS_QUARANTINED, "opted_out", study_id=_study_ids(job, config, content))
    withdrawn_ids = opt_outs.read_withdrawn_ids(job, people["study_id"])
    is_kept = ~pl.col("study_id").str.to_lowercase().is_in(list(withdrawn_ids))
    if job.inputs.opt_out_reply:
        if config.id is None or not holds_nhs_numbers(rows["study_id"]):
            raise UsageError(
                "`opt_out_reply` lists NHS numbers, and `inputs.table.id` names no column of them. "
                "Apply the reply before the table is made, or list IDs under `opt_outs`."
            )
        people = people.with_columns(nhs_number=nhs_digits(rows["study_id"]))
        kept_numbers = opt_outs.read_kept_numbers(job, people, withdrawn_ids)
        is_kept &= pl.col("nhs_number").is_in(kept_numbers.implode())
    mask = people.select(is_kept & ~pl.col("opted_out") & ~pl.col(IS_QUARANTINED)).to_series()
    return content.with_columns(pl.col("event").cast(pl.Int8), people["study_id"]).filter(mask)


def _study_ids(job: Job, given: TableInput, rows: pl.DataFrame) -> pl.Series:
    if given.id is None:
        # Named by content, so that the ledger knows a person whose row has moved.
        content = rows.select(pl.struct(sorted(rows.columns)).struct.json_encode().alias("row"))
        numbered = content.select(pl.format("{}{}", "row", pl.int_range(pl.len()).over("row")))
        return pl.Series(
            [hashlib.sha256(row.encode()).hexdigest()[:32] for row in numbered["row"]],
            dtype=pl.String,
        )
    return as_study_ids(rows["study_id"], job.key_file, file=given.path.name, column=given.id)
