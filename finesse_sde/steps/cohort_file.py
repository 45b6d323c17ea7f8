"""Reads the last cohort file for NHS England, and decides who needs a `delete` row."""

from collections.abc import Collection
from pathlib import Path

import polars as pl

from finesse_sde.core.files import replacing, sha256_file
from finesse_sde.core.spreadsheet import write_csv
from finesse_sde.core.written_files import WrittenFiles
from finesse_sde.linkage import opt_outs
from finesse_sde.linkage.cohort_history import CohortHistory, hash_study_id
from finesse_sde.linkage.handover import find_field_headers, read_identifiers
from finesse_sde.runner.manifest import Manifest
from finesse_sde.settings.inputs import COHORT_FILE_NAME
from finesse_sde.settings.job import Job
from finesse_sde.steps.later_opt_outs import read_people

_KEYS = ("study_id", "nhs_number", "date_of_birth")


def list_cohort_files(job: Job, written: WrittenFiles) -> list[Path]:
    """Return the cohort files that are as we wrote them, whatever their NIC number."""
    paths = sorted(job.folder.identifiable.glob(f"*{COHORT_FILE_NAME}"))
    return [path for path in paths if written.is_unedited(path) and not written.is_input(path)]


def start_history(job: Job, manifest: Manifest) -> None:
    """Record the files of a `pseudonymise` step that has left no history."""
    history, record = CohortHistory.load(job.folder), manifest.steps.get("pseudonymise")
    if record is None or history.path.exists():
        return
    is_checked = "opt_out_reply" in manifest.steps.get("register", {}).get("inputs", {})
    for path in job.folder.identifiable.glob(f"*{COHORT_FILE_NAME}"):
        history.add_people(read_identifiers(path)["study_id"].drop_nulls(), is_checked)
    if not is_checked:
        history.request_digests.add(record["outputs"][opt_outs.REQUEST])
    history.date_format = record["settings"]["date_format"]
    history.save()


def select_deletions(
    job: Job, history: CohortHistory, people: pl.DataFrame, listed_ids: Collection[str]
) -> pl.DataFrame:
    """Return those of `people`, who have all left, whom NHS England may have been sent.

    A file written before the national check is taken as unsent, so that the check's first reply
    sends nobody's identifiers in a `delete` row.
    """
    are_all_sent = job.inputs.opt_out_reply is None or job.linkage.cohort_file.sent_before_check

    def was_sent(study_id: str) -> bool:
        is_checked = history.is_checked.get(hash_study_id(study_id))
        return is_checked is not None and (
            is_checked or are_all_sent or study_id.lower() in listed_ids
        )

    people = people.drop_nulls("study_id")
    return people.filter(pl.Series(list(map(was_sent, people["study_id"])), dtype=pl.Boolean))


def find_deletions(
    job: Job, history: CohortHistory, added: pl.DataFrame, consenting_numbers: pl.Series
) -> pl.DataFrame:
    """Return the keys of those sent earlier who have since opted out or left the register."""
    if history.is_checked.keys() <= set(map(hash_study_id, added["study_id"])):
        return added.select(_KEYS).clear()
    people = read_people(job)
    is_consenting = pl.col("nhs_number").is_in(consenting_numbers.drop_nulls().implode())
    consenting_ids = people.filter(is_consenting)["study_id"]
    # The last file comes first: it has the date of birth that was sent, even if the record is gone.
    earlier = [
        read_identifiers(path).with_columns(
            pl.col("date_of_birth").str.to_date(history.date_format, strict=False)
        )
        for path in list_cohort_files(job, WrittenFiles(job.folder))
    ]
    candidates = (
        pl.concat(frame.select(_KEYS) for frame in (*earlier, people))
        .filter(
            ~is_consenting.fill_null(False), ~pl.col("study_id").is_in(consenting_ids.implode())
        )
        .drop_nulls("date_of_birth")
        .unique("study_id", keep="first")
        .sort("study_id")
    )
    return select_deletions(job, history, candidates, set(opt_outs.read_listed_ids(job)["text"]))


def withdraw_from_cohort_file(
    job: Job, written: WrittenFiles, path: Path, opted_out_ids: set[str], listed_ids: set[str]
) -> None:
    """Rewrite `path` with a `delete` row, or no row, for each of the lower-case `opted_out_ids`."""
    rows = pl.read_csv(path, infer_schema=False, glob=False)
    headers = find_field_headers(rows.columns)
    study_id = pl.col(headers["study_id"])
    has_left = study_id.str.to_lowercase().is_in(list(opted_out_ids))
    updated = rows.filter(~has_left)
    if status := headers.get("status"):
        leaving = rows.filter(has_left).select(study_id=study_id)
        deletions = select_deletions(job, CohortHistory.load(job.folder), leaving, listed_ids)
        deleted = rows.filter(study_id.is_in(deletions["study_id"].implode()))
        updated = pl.concat([updated, deleted.with_columns(pl.lit("delete").alias(status))])
    if not updated.equals(rows):
        with replacing(path) as partial:
            write_csv(updated, partial)
            written.record({path: sha256_file(partial)})
