"""The table of scans, and the rules that make a training set and a test set of it."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from finesse_sde.contracts.checks import QUARANTINED, SET_MISSING, RowRule
from finesse_sde.contracts.headings import describe_missing_column
from finesse_sde.contracts.schema import load_contract
from finesse_sde.contracts.table import IS_QUARANTINED, Table, read_table
from finesse_sde.core.errors import DataRefused
from finesse_sde.extracts.source import LINE
from finesse_sde.imaging.study_ids import as_in_cohort
from finesse_sde.linkage.study_ids import as_study_ids
from finesse_sde.settings.inputs import PetScans
from finesse_sde.settings.pet import Pet
from finesse_sde.settings.values import (
    DAYS_IN_YEAR,
)

TRAINING, TEST = "cv", "holdout"
"""The two sets, under the names of the splits that they are evaluated as."""
REASONS = {
    "opted_out": "Opted out",
    "unusable_record": "Unusable record of a scan",
    "no_outcome": "Not among those with outcomes",
    "outside_follow_up": "First scan outside follow-up",
    "early_revascularisation": "Early revascularisation, in the test period",
    "unusable_maps": "Missing or unusable maps",
}
_MYOCARDIUM_SCORE = 68

_ROW_RULES = [
    RowRule(
        "scan_id",
        "must belong to one person",
        pl.col("scan_id").is_null()
        | (pl.col("study_id").n_unique().over(pl.col("scan_id").str.to_lowercase()) == 1),
        QUARANTINED,
    ),
    RowRule(
        "esv", "must be below the end-diastolic volume", pl.col("esv") < pl.col("edv"), SET_MISSING
    ),
]


@dataclass(frozen=True)
class FollowUp:
    people: pl.DataFrame
    """`study_id`, `event`, and either `years` from the first scan, or `start` and `end` dates."""
    revascularisations: pl.DataFrame | None = None
    """`study_id` and `revascularisation_date`, beside any that the table of scans gives."""


def read_scans(given: PetScans, key_file: Path | None) -> Table:
    """Its `scan_id` may identify a patient, so it is for finding the maps and is never stored."""
    table = read_table(given, load_contract("pet_scans").columns.values(), _ROW_RULES)
    table.refuse_if_unusable(tolerate=table.usable.height > table.unusable)
    rows = table.rows
    if "sds" not in table.given and not {"sss", "srs"} <= set(table.given):
        raise DataRefused(describe_missing_column(table.file, "sds", ", nor both sss and srs"))
    if "scan_id" not in table.given:
        if table.usable.select("study_id", "scan_date").unique()["study_id"].is_duplicated().any():
            reason = ", which tells one person's scans apart"
            raise DataRefused(describe_missing_column(table.file, "scan_id", reason))
        rows = rows.with_columns(scan_id="study_id")
    ids = as_study_ids(rows["study_id"], key_file, file=table.file, column="study_id")
    sds = pl.coalesce("sds", (pl.col("sss") - pl.col("srs")).clip(0))
    rows = rows.with_columns(study_id=ids, ischaemia_percent=100 * sds / _MYOCARDIUM_SCORE)
    return replace(table, rows=rows)


def first_scans(rows: pl.DataFrame, follow_up: FollowUp, settings: Pet) -> pl.DataFrame:
    """A row for each person, with `split`, `event`, `years` and any `reason` to leave them out."""
    is_linked = "end" in follow_up.people.columns
    if is_linked:
        rows = rows.with_columns(as_in_cohort(rows["study_id"], follow_up.people["study_id"]))
    person = pl.coalesce("study_id", pl.format(" line {}", LINE))
    first = (
        # A row that cannot be read may be the person's first scan, so it speaks for them all.
        rows.with_columns(pl.col("opted_out", IS_QUARANTINED).any().over(person))
        .sort("study_id", "scan_date", "scan_id", LINE)
        .filter(person.is_first_distinct())
        .join(follow_up.people, on="study_id", how="left", maintain_order="left")
    )
    scanned, outside = pl.col("scan_date"), pl.lit(False)
    if is_linked:
        first = first.with_columns(years=(pl.col("end") - scanned).dt.total_days() / DAYS_IN_YEAR)
        # Whoever was scanned before follow-up began is here only because they lived until then.
        outside = ~scanned.is_between("start", "end")
    is_test = scanned >= settings.test_from
    tests = {
        "opted_out": pl.col("opted_out"),
        "unusable_record": pl.col(IS_QUARANTINED),
        "no_outcome": pl.col("event").is_null(),
        "outside_follow_up": outside,
        "early_revascularisation": is_test & _revascularised(rows, first, follow_up, settings),
    }
    return first.with_columns(
        split=pl.when(is_test).then(pl.lit(TEST)).otherwise(pl.lit(TRAINING)),
        reason=pl.coalesce(pl.when(test).then(pl.lit(name)) for name, test in tests.items()),
    )


def _revascularised(
    rows: pl.DataFrame, first: pl.DataFrame, follow_up: FollowUp, settings: Pet
) -> pl.Expr:
    if settings.revascularisation_days is None:
        return pl.lit(False)
    dates = rows.select("study_id", "revascularisation_date")
    if follow_up.revascularisations is not None:
        dates = pl.concat([dates, follow_up.revascularisations])
    wait = (pl.col("revascularisation_date") - pl.col("scan_date")).dt.total_days()
    early = dates.join(first.select("study_id", "scan_date"), on="study_id").filter(
        wait.is_between(0, settings.revascularisation_days)
    )
    return pl.col("study_id").is_in(early["study_id"].implode()) | pl.col("early_revascularisation")
