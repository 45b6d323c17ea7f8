"""Writes the files that the hospital sends to the TRE and to NHS England."""

import polars as pl

from finesse_sde.contracts.opt_out_columns import describe_unread_flags
from finesse_sde.contracts.receipt import Receipt
from finesse_sde.contracts.table import describe_unusable, unusable_allowance
from finesse_sde.core.errors import DataRefused
from finesse_sde.core.files import read_json, sha256_file
from finesse_sde.core.spreadsheet import write_csv
from finesse_sde.core.wording import counted
from finesse_sde.linkage.cohort_history import CohortHistory
from finesse_sde.linkage.handover import cohort_for_nhs_england, cohort_for_tre, find_field_headers
from finesse_sde.linkage.opt_outs import REQUEST
from finesse_sde.linkage.validation import reading_warnings
from finesse_sde.runner.step import StepContext
from finesse_sde.steps.cohort_file import find_deletions
from finesse_sde.steps.register import UNREAD_FLAGS


def write(context: StepContext) -> None:
    job = context.job
    extracts = job.folder.restricted / "extracts"
    receipt = Receipt.load(extracts / "register/receipt.json")
    if receipt.unusable > unusable_allowance(receipt.checked):
        problem = describe_unusable(receipt.file, receipt.unusable, receipt.checked, receipt.faults)
        raise DataRefused(f"{problem}\n  identifiable/records_to_correct.csv lists them.")
    if unread_flags := read_json(job.folder.root / UNREAD_FLAGS):
        raise DataRefused(describe_unread_flags(receipt.file, unread_flags))
    # The hospital gets no validation report, and only it can correct a value.
    context.warnings += reading_warnings([receipt], every_fault=True)
    eligible = pl.read_parquet(extracts / "eligible.parquet", glob=False)
    write_csv(
        cohort_for_tre(eligible, receipt.excluded),
        context.output("restricted/pseudonymised_cohort.csv"),
    )
    _write_for_nhs_england(context)


def _write_for_nhs_england(context: StepContext) -> None:
    job, layout = context.job, context.job.linkage.cohort_file
    added = pl.read_parquet(job.folder.identifiable / "keys.parquet", glob=False)
    numbers = pl.read_parquet(job.folder.identifiable / "numbers_to_check.parquet", glob=False)
    history = CohortHistory.load(job.folder)
    deleted = find_deletions(job, history, added, numbers.to_series())
    if deleted.height:
        count = counted(deleted.height, "person", "people")
        if "status" in find_field_headers(layout.headers):
            context.warnings.append(
                f"{layout.file_name} has a STATUS=delete row for {count} whom an earlier version "
                "listed. Send it to NHS England again."
            )
        else:
            context.warnings.append(
                f"`linkage.cohort_file.headers` has no STATUS, so {layout.file_name} cannot mark "
                f"{count} as withdrawn. Ask NHS England to replace the earlier cohort with it."
            )
            deleted = deleted.clear()
    write_csv(
        cohort_for_nhs_england(added, deleted, layout),
        context.output(f"identifiable/{layout.file_name}"),
    )
    request = "".join(f"{number},\n" for number in numbers.to_series().drop_nulls().unique().sort())
    context.output(REQUEST).write_bytes(request.encode())
    history.add_people(added["study_id"], is_checked=job.inputs.opt_out_reply is not None)
    history.date_format = layout.date_format
    if job.inputs.opt_out_reply is None:
        history.request_digests.add(sha256_file(context.output(REQUEST)))
    history.save()
