"""Distinguishes a Scottish CHI number that lost its leading zero from a mistyped NHS number."""

from dataclasses import replace

import polars as pl

from finesse_sde.contracts.checks import QUARANTINED, faults_at
from finesse_sde.contracts.table import Table


def quarantine_short_numbers(table: Table, cells: pl.Series, typed_column: str) -> Table:
    """Quarantine each nine-digit number in `cells`, unless it is the row's CHI number.

    One nine-digit slip in eleven passes the modulus 11 check once padded with a zero. A CHI number
    also starts with the date of birth, as DDMMYY.
    """
    typed = pl.col(typed_column)
    if not table.rows[typed_column].str.starts_with("0").any():
        return table
    digits = cells.cast(pl.String).str.replace(r"[.,]0{1,2}\s*$", "").str.count_matches(r"\d")
    birth_prefix = pl.col("date_of_birth").dt.strftime("%d%m%y")
    is_slip = table.rows.select(
        (pl.lit(digits) == 9)
        & typed.str.starts_with("0")
        & typed.str.head(6).ne_missing(birth_prefix)
    ).to_series()
    is_slip = is_slip.fill_null(False)
    faults = faults_at(
        table.rows.filter(is_slip & pl.col("nhs_number").is_not_null()),
        "nhs_number",
        pl.lit("must be ten digits, unless it is a CHI number that matches the date of birth"),
        QUARANTINED,
    )
    rows = table.rows.with_columns(
        pl.when(is_slip).then(typed.str.slice(1)).otherwise(typed).alias(typed_column),
        pl.when(~is_slip).then("nhs_number").alias("nhs_number"),
    )
    return replace(table, rows=rows).with_faults(faults)
