"""`finesse explain`: one person's outcomes, worked out again by the same queries."""

import re
from pathlib import Path

import polars as pl

from finesse_sde.core.errors import UsageError
from finesse_sde.linkage.derivation import deriving
from finesse_sde.linkage.explanation import explain
from finesse_sde.review import trail
from finesse_sde.runner.execution import holding
from finesse_sde.runner.manifest import Manifest
from finesse_sde.settings.job import load_job
from finesse_sde.steps.outcomes import accepted_delivery
from finesse_sde.studies import linked


def explain_person(job_file: Path, study_id: str) -> str:
    job = load_job(job_file)
    if job.inputs.table:
        raise UsageError(
            "This job's outcomes come from a ready table, so no rule lies behind them."
        )
    if re.fullmatch(r"\d{10}", re.sub(r"[ -]", "", study_id)):
        raise UsageError("Give a study ID, not an NHS number. The hospital can look one up.")
    with holding(job.folder), trail.recording(job.folder, "explain"):
        if stale := Manifest(job.folder).states(linked.steps(job))["outcomes"]:
            raise UsageError(f"Run `finesse run JOB --until outcomes` first: {stale}.")
        receipts, rows = accepted_delivery(job)
        everyone = pl.read_parquet(rows.eligible, columns=["study_id"], glob=False).to_series()
        person = everyone.str.to_lowercase().index_of(study_id.strip().lower())
        if person is None:
            raise UsageError(
                "Nobody with an eligible test has that study ID. Nothing is kept about people who "
                "opted out or had no eligible test."
            )
        with deriving(rows, job.rules, job.outcome_names, None, only=person) as database:
            files = [receipt.file for receipt in receipts if receipt.has_linked_rows]
            return explain(database, job.rules, job.outcome_names, files)
