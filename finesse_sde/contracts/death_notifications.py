"""Formal notifications of death in the Demographics extract."""

import polars as pl

_FORMAL_STATUS, _WITHDRAWN_STATUS = "2", "U"
# The last three are how spreadsheets save a month.
_MONTH_FORMATS = ("%Y%m", "%Y-%m", "%Y/%m", "%Y%m%d", "%Y-%m-%d", "%m/%Y", "%d/%m/%Y", "%b-%y")


def parse_month_end(column: str) -> pl.Expr:
    """Return the last day of the month that a text column gives, or null if it cannot be read."""
    text = pl.col(column).str.replace(r"(\.0+|[ T]\d\d:.*)$", "")
    text = text.str.replace(r"^(\d{3})[.,\s](\d{3})$", "$1$2")
    days = (text.str.to_date(pattern, strict=False) for pattern in _MONTH_FORMATS)
    return pl.coalesce(pl.when(day.dt.year() > 1900).then(day) for day in days).dt.month_end()


def add_formal_deaths(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `formal_death`, and `notified_death_date`: the last day of the month of death."""
    status = pl.col("death_notification_status")
    has_formal_month = pl.col("derived_for_dodym").is_not_null()
    is_formal = status.eq_missing(_FORMAL_STATUS) | (
        has_formal_month & status.ne_missing(_WITHDRAWN_STATUS)
    )
    month_end = pl.coalesce(map(parse_month_end, ("derived_for_dodym", "derived_inf_dodym")))
    return rows.with_columns(
        formal_death=is_formal, notified_death_date=pl.when(is_formal).then(month_end)
    )
