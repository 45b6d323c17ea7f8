"""From the site's tests to one pseudonymised row for each eligible person."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from finesse_sde.contracts.opt_out_columns import mark_opt_outs
from finesse_sde.contracts.register import TYPED_NUMBER, clinical_columns
from finesse_sde.contracts.table import IS_QUARANTINED, Table
from finesse_sde.extracts.source import LINE
from finesse_sde.linkage.database import Database

SITE_REASONS = {
    "opted_out": "Opted out",
    "unusable": "No usable NHS number, date of birth or test date",
    "no_eligible_test": "No eligible test",
}
LINKAGE_REASONS = {
    "not_traced": "Not traced by NHS England",
    "death_before_test": "Death recorded before the test, or with no date",
    "no_follow_up": "No follow-up after the test",
}


@dataclass(frozen=True)
class Eligibility:
    index_tests: pl.DataFrame
    """The register's row for each eligible person, with `age`, in order of study ID."""
    excluded: dict[str, int]
    consenting: pl.Series
    """Whether each row is that of someone who has not opted out."""


def find_eligible(
    register: Table,
    extra_predictors: Sequence[str],
    minimum_age: int,
    kept_numbers: pl.Series | None,
    withdrawn_ids: Collection[str],
    spill: Path,
) -> Eligibility:
    """`register` has a `study_id` wherever it has a valid NHS number."""
    is_listed = pl.col("study_id").str.to_lowercase().is_in(list(withdrawn_ids))
    opted_out = pl.col("opted_out") | is_listed.fill_null(False)
    if kept_numbers is not None:
        opted_out |= ~pl.col("nhs_number").is_in(kept_numbers.implode()).fill_null(True)
    # Rows with one mistyped number are one person; a placeholder such as 9999999999 is anyone's.
    typed = pl.col(TYPED_NUMBER)
    is_particular = typed.str.extract_all(r"\d").list.n_unique() > 1
    person = pl.coalesce(pl.when(is_particular).then(typed), pl.format("line {}", LINE))
    rows = mark_opt_outs(register.rows, register.faults).with_columns(
        _person=person.rank("dense"), opted_out=opted_out
    )
    content = ["date_of_birth", *(column.name for column in clinical_columns(extra_predictors))]
    same_day = rows.filter(pl.len().over("_person", "se_date") > 1).sort(content, nulls_last=True)
    ranks = same_day.select(LINE).with_row_index("content_rank")
    usable = ~pl.col(IS_QUARANTINED)
    if "opted_out" in register.given:
        # No cell of a ragged row can be read, and it may be the row that holds the opt-out.
        ragged = register.faults.filter(pl.col("column") == "")["line"]
        usable &= ~pl.col(LINE).is_in(ragged.implode()).any().over("_person")
    tests = (
        rows.lazy()
        .join(ranks.lazy(), on=LINE, how="left")
        .select(
            *("date_of_birth", "se_date", "indication", "opted_out", "poor_images", "allergy"),
            pl.col("content_rank").fill_null(0),
            person="_person",
            line=LINE,
            usable=usable,
        )
    )
    with Database({"minimum_age": minimum_age}, spill) as database:
        database.add_frame("tests", tests.collect())
        people = database.fetch("index_tests")
    chosen = people.filter(pl.col("reason").is_null()).select(pl.col("line").alias(LINE), "age")
    gone = people.filter(pl.col("reason") == "opted_out")["person"]
    # The register is wide, so its rows are put in order before any is copied.
    order = rows[[LINE, "study_id"]].with_row_index().join(chosen, on=LINE).sort("study_id")
    return Eligibility(
        rows[order["index"]].with_columns(order["age"]),
        {reason: int((people["reason"] == reason).sum()) for reason in SITE_REASONS},
        ~rows["_person"].is_in(gone.implode()),
    )


def records_to_correct(register: Table, consenting: pl.Series) -> pl.DataFrame:
    """The hospital's list of unusable rows, and of numbers that have two dates of birth."""
    shown = [LINE, TYPED_NUMBER, "nhs_number", "date_of_birth", "se_date"]
    rows = register.rows[shown].filter(consenting)
    faults = register.quarantine.select(
        pl.col("line").alias(LINE), problem=pl.concat_str("column", "rule", separator=" ")
    )
    births = pl.col("date_of_birth").drop_nulls().n_unique().over("nhs_number")
    conflicts = rows.filter(pl.col("nhs_number").is_not_null() & (births > 1)).select(
        LINE, problem=pl.lit("this NHS number has more than one date of birth")
    )
    return (
        rows.join(pl.concat([faults, conflicts]), on=LINE)
        .select(
            pl.col(LINE).alias("line"),
            pl.col(TYPED_NUMBER).alias("nhs_number"),
            "date_of_birth",
            "se_date",
            pl.col("problem").str.strip_chars(),
        )
        .sort("line", "problem")
    )
