"""Decides whether rows with one more cell than the header start with R's row names."""

from collections.abc import Mapping, Sequence

import polars as pl

from finesse_sde.contracts.schema import Column
from finesse_sde.contracts.values import Ambiguous, convert, is_nhs_number, tidy
from finesse_sde.extracts.delimited import DelimitedFile


def has_row_names(
    source: DelimitedFile, columns: Mapping[int, Column], declared: bool | None
) -> bool:
    """Return whether shifting the headings right fits the `columns` better. Refuse a tie."""
    rows = source.sample_rows_with_row_names()
    if not rows or declared:
        return bool(rows)
    unshifted_count, shifted_count = (
        sum(
            _count_violations([row[position + shift] for row in rows], column)
            for position, column in columns.items()
        )
        for shift in (0, 1)
    )
    # A stray bad cell under either alignment is no evidence.
    if abs(unshifted_count - shifted_count) <= len(rows) / 10:
        is_numbered = all(row[0].isdecimal() and len(row[0]) < 7 for row in rows)
        shift_empties_column = len(source.header) - 1 in columns and not any(r[-1] for r in rows)
        if shift_empties_column and not is_numbered:
            return False
        source.refuse(
            "Each row has one more cell than the header, so the first cell may be a row name, as "
            "R's write.table saves it.",
            "Give the input `row_names: true`, or `false` if the extra cell is the last.",
        )
    return shifted_count < unshifted_count


def _count_violations(cells: Sequence[str], column: Column) -> int:
    text = tidy(pl.Series(cells, dtype=pl.String))
    if column.type in ("inferred", "text"):
        if column.need != "required":
            return 0
        is_id = column.family == "study_id"
        return text.len() - text.n_unique() if is_id else int((text == "").sum())
    try:
        values, is_missing = convert(text, column)
    except Ambiguous:
        return 0
    is_valid = values.is_not_null()
    if column.type == "nhs_number":
        is_valid = pl.select(is_nhs_number(pl.lit(values))).to_series()
    elif column.range:
        is_valid = values.is_between(*column.range).fill_null(False)
    return int((~is_valid if column.need == "required" else ~is_valid & ~is_missing).sum())
