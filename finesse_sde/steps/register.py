"""Reads the site's register, or the cohort that the hospital pseudonymised."""

from dataclasses import replace

import polars as pl

from finesse_sde.contracts.opt_out_columns import mark_opt_outs
from finesse_sde.contracts.receipt import Receipt
from finesse_sde.contracts.register import Register, clinical_columns, read_register
from finesse_sde.contracts.table import IS_QUARANTINED
from finesse_sde.core.errors import DataRefused, UsageError
from finesse_sde.core.files import write_json
from finesse_sde.core.frames import write_working_table
from finesse_sde.core.spreadsheet import write_csv
from finesse_sde.extracts.source import LINE
from finesse_sde.linkage import opt_outs
from finesse_sde.linkage.eligibility import find_eligible, records_to_correct
from finesse_sde.linkage.handover import read_cohort
from finesse_sde.linkage.pseudonyms import open_pseudonymiser_digests, pseudonyms, read_key
from finesse_sde.runner.step import StepContext
from finesse_sde.settings.job import Job

UNREAD_FLAGS = "restricted/extracts/register/unread_flags.json"


def read(context: StepContext) -> None:
    job = context.job
    from_site = _from_register if job.inputs.stress_echo else _from_cohort
    register, people, receipt = from_site(context)
    if people.is_empty():
        register.table.refuse_if_unusable(tolerate=False)
        raise DataRefused(f"{receipt.file}: nobody has an eligible test, so there is no cohort.")
    if register.unused:
        numbers = ", ".join(map(str, register.unused[:20]))
        receipt.remarks.append(
            f"{receipt.file}: {len(register.unused)} columns were not read (numbers {numbers}). "
            "Name any that the study needs under `columns` or `extra_predictors`, and list the "
            "others under `unused`."
        )
    receipt.rows_read += register.notes + register.merged_row_count
    receipt.tally["kept"] = people.height
    receipt.tally["dropped_by_rule"] = receipt.rows_read - sum(receipt.tally.values())
    clinical = [column.name for column in clinical_columns(job.extra_predictors)]
    eligible = people.select("study_id", "se_date", "age", *clinical[1:], "test_risk")
    write_working_table(eligible, context.output("restricted/extracts/eligible.parquet"))
    receipt.save(context.output("restricted/extracts/register/receipt.json"))
    write_json(context.output(UNREAD_FLAGS), register.unread_flags)
    quarantined = register.table.quarantine
    quarantined.write_parquet(context.output("restricted/extracts/register/faults.parquet"))


def _from_register(context: StepContext) -> tuple[Register, pl.DataFrame, Receipt]:
    job = context.job
    assert job.inputs.stress_echo
    register = read_register(job.inputs.stress_echo, job.extra_predictors)
    rows = register.table.rows
    table = replace(register.table, rows=rows.with_columns(study_id=study_ids(job, rows)))
    withdrawn, kept = opt_outs.read_withdrawn_ids(job, table.rows["study_id"]), None
    if job.inputs.opt_out_reply:
        kept = opt_outs.read_kept_numbers(job, mark_opt_outs(table.rows, table.faults), withdrawn)
    found = find_eligible(
        table, job.extra_predictors, job.rules.minimum_age, kept, withdrawn, context.scratch
    )
    write_csv(
        records_to_correct(table, found.consenting),
        context.output("identifiable/records_to_correct.csv"),
    )
    keys = found.index_tests.select("study_id", "nhs_number", "date_of_birth")
    write_working_table(keys, context.output("identifiable/keys.parquet"))
    # Eligible or not, since whoever the check's reply lacks is counted as having opted out.
    to_check = rows[["nhs_number"]].filter(found.consenting)
    write_working_table(to_check, context.output("identifiable/numbers_to_check.parquet"))
    receipt = Receipt.of("stress_echo", table.file, rows.height, table)
    receipt.excluded = found.excluded
    shares_a_day = pl.len().over("nhs_number", "se_date", IS_QUARANTINED) > 1
    repeats = rows.filter(shares_a_day & ~pl.col(IS_QUARANTINED)).drop(LINE)
    receipt.tally["duplicate"] = repeats.height - repeats.n_unique()
    return replace(register, table=table), found.index_tests, receipt


def _from_cohort(context: StepContext) -> tuple[Register, pl.DataFrame, Receipt]:
    job = context.job
    assert job.inputs.cohort
    cohort, excluded = read_cohort(job.inputs.cohort, job.extra_predictors)
    rows = cohort.table.rows
    withdrawn = opt_outs.read_withdrawn_ids(job, rows["study_id"])
    staying = rows.filter(~pl.col("study_id").str.to_lowercase().is_in(list(withdrawn)))
    adults = staying.filter(pl.col("age") >= job.rules.minimum_age)
    excluded["opted_out"] += rows.height - staying.height
    excluded["no_eligible_test"] += staying.height - adults.height
    receipt = Receipt.of("cohort", cohort.table.file, rows.height, cohort.table)
    receipt.excluded = excluded
    return cohort, adults.sort("study_id"), receipt


def study_ids(job: Job, rows: pl.DataFrame) -> pl.Series:
    if job.key_file is None:
        raise UsageError("`key_file` is missing. Add it; `finesse keygen` makes a key.")
    scheme = job.linkage.open_pseudonymiser
    if scheme is None:
        return pseudonyms(rows["nhs_number"], read_key(job.key_file))
    text = {
        "nhs_number": pl.col("nhs_number"),
        "date_of_birth": pl.col("date_of_birth").dt.strftime(scheme.date_format),
    }
    joined = pl.concat_str(
        text[scheme.fields[name]] for name in sorted(scheme.fields, key=str.lower)
    )
    return open_pseudonymiser_digests(rows.select(joined).to_series(), job.key_file)
