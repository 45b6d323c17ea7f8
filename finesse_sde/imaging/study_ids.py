"""Matches the IDs in a list of scans to those of a linked cohort."""

import polars as pl


def as_in_cohort(ids: pl.Series, cohort: pl.Series) -> pl.Series:
    """Pseudonyms are hexadecimal, which tools write in either case. Others are left as they are."""
    return ids.str.to_lowercase().replace_strict(cohort.str.to_lowercase(), cohort, default=ids)
