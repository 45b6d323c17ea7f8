"""The one measure of years of follow-up."""

import polars as pl


def years_between(start: pl.Expr, end: pl.Expr) -> pl.Expr:
    """A whole number on each anniversary, so that windows hold exactly the days that they name."""

    def anniversary(years: pl.Expr) -> pl.Expr:
        return start.dt.offset_by(pl.format("{}y", years))

    calendar_years = end.dt.year() - start.dt.year()
    whole = calendar_years - (anniversary(calendar_years) > end).cast(pl.Int32)
    last, following = anniversary(whole), anniversary(whole + 1)
    return whole + (end - last).dt.total_days() / (following - last).dt.total_days()
