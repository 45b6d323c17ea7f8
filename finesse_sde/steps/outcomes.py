"""Validates the delivery, then derives the cohort and its outcomes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from finesse_sde.contracts.checks import FAULTS
from finesse_sde.contracts.needs import unknown_history
from finesse_sde.contracts.receipt import Receipt
from finesse_sde.core.errors import DataRefused
from finesse_sde.core.files import read_json, write_json
from finesse_sde.core.frames import write_working_table
from finesse_sde.core.spreadsheet import write_csv
from finesse_sde.extracts.delivery import OTR
from finesse_sde.linkage.batches import resolve_batches
from finesse_sde.linkage.derivation import COUNT_LABELS, LinkedRows, deriving
from finesse_sde.linkage.eligibility import LINKAGE_REASONS, SITE_REASONS
from finesse_sde.linkage.finished import with_conditions, write_table
from finesse_sde.linkage.rule_coverage import (
    check_icd9_causes,
    check_otr_coverage,
    describe_unknown_removals,
)
from finesse_sde.linkage.snapshots import check_hes_deliveries, check_snapshots
from finesse_sde.linkage.validation import judge_linkage, judge_reading
from finesse_sde.runner.step import StepContext
from finesse_sde.settings.job import Job
from finesse_sde.steps.extract import stored_bridge

_MOST_STOPS_SHOWN = 8
# What validation has already derived, by the same rules.
_HANDED_ON = ("replaced_episodes", "deaths", "follow_up", "fate_counts")
_VALIDATED = "restricted/extracts/{}.parquet"
_ORDERS = {
    "events": "person, event_date, event",
    "outcomes": "person, outcome",
    "windows": 'person, outcome, "window"',
    "history": "person, landmark",
}


def validate(context: StepContext) -> None:
    job = context.job
    folders = [job.folder.restricted / "extracts" / name for name in context.step.needs]
    receipts = [Receipt.load(folder / "receipt.json") for folder in folders]
    receipts, batch_errors = resolve_batches(receipts, context.step.settings["batches"])
    verdict = judge_reading(receipts, job.rules, job.outcome_names, job.linkage.assume_traced)
    verdict.stops += batch_errors
    if not verdict.stops:
        bridged = stored_bridge(job).table["person"] if job.linkage.bridge else None
        rows = _linked_rows(job, context.step.needs, receipts)
        with deriving(rows, job.rules, job.outcome_names, context.scratch) as database:
            for name in _HANDED_ON:
                table = database.fetch(name).drop("study_id", strict=False)
                write_working_table(table, context.output(_VALIDATED.format(name)))
            files = [receipt for receipt in receipts if receipt.has_linked_rows]
            verdict.stops += check_snapshots(database, files)
            verdict.stops += check_hes_deliveries(database, files)
            verdict.stops += check_icd9_causes(database, files, job.rules, job.outcome_names)
            verdict.stops += check_otr_coverage(database) if rows.otr_directories else ()
            verdict.warnings += describe_unknown_removals(database, files)
            data_docs = context.output("restricted/data_docs/index.html")
            judge_linkage(verdict, database, rows, bridged, job, data_docs)
    context.warnings += verdict.warnings
    result = verdict.as_json() | {"steps": context.step.needs}
    write_json(context.output("restricted/extracts/verdict.json"), result)
    write_csv(_quarantine(folders, receipts), context.output("restricted/quarantine.csv"))


def derive(context: StepContext) -> None:
    job = context.job
    receipts, rows = accepted_delivery(job)
    with deriving(rows, job.rules, job.outcome_names, context.scratch) as database:
        for name in _HANDED_ON:
            path = job.folder.root / _VALIDATED.format(name)
            database.add_frame(name, pl.read_parquet(path, glob=False))
        database.build("outcomes")
        for name, order in _ORDERS.items():
            batches = database.stream(name, order)
            if name == "history":
                batches = with_conditions(batches, job.rules, unknown_history(receipts, job.rules))
            write_table(context.output(f"restricted/{name}.parquet"), batches, database.study_ids)
        people = database.fetch("follow_up")
        counts = database.fetch("linkage_counts").row(0, named=True)
    cohort = pl.read_parquet(rows.eligible, glob=False).filter(people["reason"].is_null())
    cohort.write_parquet(context.output("restricted/cohort.parquet"))
    excluded = receipts[0].excluded | {
        r: int((people["reason"] == r).sum()) for r in LINKAGE_REASONS
    }
    flow = [
        (reason, label, excluded[reason])
        for reason, label in (SITE_REASONS | LINKAGE_REASONS).items()
    ]
    flow.append(("included", "Included", cohort.height))
    pl.DataFrame(flow, schema=["reason", "label", "n"], orient="row").write_parquet(
        context.output("restricted/flow.parquet")
    )
    labelled = [
        {"label": label, "n": int(counts[name] or 0)} for name, label in COUNT_LABELS.items()
    ]
    write_json(context.output("restricted/linkage.json"), {"counts": labelled})


def accepted_delivery(job: Job) -> tuple[list[Receipt], LinkedRows]:
    """What the `validate` step read, unless it refused it."""
    verdict = stored_verdict(job)
    if stops := verdict["stops"]:
        hidden = len(stops) - _MOST_STOPS_SHOWN
        more = [f"{hidden} more problems: `finesse validate` reports them all."] * (hidden > 0)
        raise DataRefused("\n".join([*stops[:_MOST_STOPS_SHOWN], *more]))
    return judged_delivery(job, verdict)


def stored_verdict(job: Job) -> dict[str, Any]:
    return read_json(job.folder.restricted / "extracts/verdict.json")


def judged_delivery(job: Job, verdict: dict[str, Any]) -> tuple[list[Receipt], LinkedRows]:
    """What the `validate` step read, even if it refused it."""
    receipts = [Receipt(**file) for file in verdict["files"]]
    return receipts, _linked_rows(job, verdict["steps"], receipts)


def _linked_rows(job: Job, steps: Sequence[str], receipts: Sequence[Receipt]) -> LinkedRows:
    assert job.inputs.hes_apc and job.inputs.deaths
    extracts = job.folder.restricted / "extracts"
    return LinkedRows(
        extracts / "eligible.parquet",
        [
            (receipt.dataset, extracts / step)
            for step, receipt in zip(steps, receipts, strict=True)
            if receipt.has_linked_rows
        ],
        {year for receipt in receipts for year in receipt.years},
        job.inputs.hes_apc.complete_to,
        job.inputs.deaths.complete_to,
        job.linkage.assume_traced,
        [
            extracts / step
            for step, receipt in zip(steps, receipts, strict=True)
            if receipt.dataset == OTR and not receipt.superseded
        ],
    )


def _quarantine(folders: Sequence[Path], receipts: Sequence[Receipt]) -> pl.DataFrame:
    faults = [FAULTS.to_frame().with_columns(file=pl.lit(""))]
    for folder, receipt in zip(folders, receipts, strict=True):
        for path in () if receipt.superseded else sorted(folder.glob("faults*.parquet")):
            faults.append(pl.read_parquet(path, glob=False).with_columns(file=pl.lit(receipt.file)))
    return pl.concat(faults).select("file", "line", "column", "rule")
