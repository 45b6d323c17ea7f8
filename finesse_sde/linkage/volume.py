"""Measures of whether an extract's rows run steadily up to its `complete_to`."""

from collections.abc import Collection, Iterator
from datetime import date, timedelta

import numpy as np
import polars as pl

from finesse_sde.contracts.expectations import Measure
from finesse_sde.extracts.delivery import financial_year
from finesse_sde.extracts.source import HANDFUL

_STEADY_MONTH = 30
_YEAR = 365
# A delivery is months behind, and a job may prefer the end of the last final year of HES.
_MAX_DAYS_BEYOND = 548
_MIN_LATER_ROW_COUNT = 10


def monthly_counts(days: pl.Series, last: date) -> pl.DataFrame:
    """`month` and `n`, from the first row's month to `last`'s, empty months included."""
    months = days.filter(days <= last).dt.truncate("1mo").alias("month")
    first = months.min() if months.len() else last.replace(day=1)
    assert isinstance(first, date)
    calendar = pl.date_range(first, last, "1mo", eager=True).to_frame("month")
    return (
        calendar.join(months.value_counts(name="n"), on="month", how="left")
        .fill_null(0)
        .sort("month")
    )


def volume_measures(
    dataset: str, days: pl.Series, first_test: date, complete_to: date, needed_from: date
) -> Iterator[Measure]:
    """`days` dates each of the cohort's rows. A gap that ends before `needed_from` is ignored.

    Messages name months, since a day is a cell value.
    """
    ordinals = np.sort(days.filter(days <= complete_to).cast(pl.Int32).to_numpy())
    if not ordinals.size:
        return
    epoch = date(1970, 1, 1)
    starts = np.unique(ordinals)
    lengths = np.diff(starts, append=(complete_to - epoch).days + 1) - 1
    in_year_before = np.searchsorted(ordinals, starts, "right") - np.searchsorted(
        ordinals, starts - _YEAR, "right"
    )
    began = min(starts[0], (first_test - epoch).days)
    predicted = in_year_before / np.clip(starts - began + 1, _STEADY_MONTH, _YEAR) * lengths
    # A few rows are no volume: one death in the first month would predict twelve a year.
    predicted[np.searchsorted(ordinals, starts, "right") <= HANDFUL] = 0

    def month(index: int, later: int = 0) -> str:
        return f"{epoch + timedelta(int(starts[index] + later)):%B %Y}"

    # One stray row, such as a mistyped date, must not hide the empty stretch before it.
    rows_after = ordinals.size - np.searchsorted(ordinals, starts, "right")
    last = int(np.argmax(np.where(rows_after <= predicted / 30, predicted, -1)))
    yield Measure(
        "complete_to",
        predicted[last],
        f"`inputs.{dataset}.complete_to` is {complete_to}, but the cohort's rows stop in "
        f"{month(last)}, and earlier volume predicts {predicted[last]:,.0f} more. Set it to the "
        "last day that the extract covers in full, or ask for the rest.",
        dataset,
    )
    counts = monthly_counts(days, complete_to)
    usual = pl.col("n").shift(1).rolling_median(12)
    steady = pl.col("n").shift(1).rolling_min(12) > 0
    counts = counts.with_columns(usual=usual, steady=steady)
    steady_months = set(counts.filter("steady")["month"])
    for index in np.flatnonzero((lengths >= 28) & (rows_after > predicted / 30)).tolist():
        start = epoch + timedelta(int(starts[index]))
        if (
            start.replace(day=1) in steady_months
            and start + timedelta(int(lengths[index])) >= needed_from
        ):
            yield Measure(
                "no_holes",
                predicted[index],
                f"`inputs.{dataset}` has no row for the cohort between {month(index)} and "
                f"{month(index, lengths[index] + 1)}, where earlier volume predicts "
                f"{predicted[index]:,.0f}. A file is provisional or cut short: ask for it again.",
                f"{dataset}.{start:%Y-%m}",
            )
    whole = pl.col("month").dt.month_end() <= complete_to
    judged = counts.filter(whole, pl.col("usual") >= _STEADY_MONTH, pl.col("month") >= first_test)
    for low in judged.sort(pl.col("n") / pl.col("usual")).head(1).to_dicts():
        yield Measure(
            "monthly_volume",
            low["n"] / low["usual"],
            f"`inputs.{dataset}` has {low['n']:,} rows for {low['month']:%B %Y}, against about "
            f"{low['usual']:,.0f} a month in the year before. Check that the file is whole.",
            dataset,
        )


def measure_later_rows(
    dataset: str, days: pl.Series, complete_to: date, final_years: Collection[int]
) -> Measure:
    """Detect a `complete_to` that is too early. `final_years` have a final file."""
    is_later = days > complete_to + timedelta(_MAX_DAYS_BEYOND)
    for year in final_years:
        if year > financial_year(complete_to):
            is_later |= days.is_between(date(year, 4, 1), date(year + 1, 3, 31))
    count, message = int(is_later.sum()), ""
    if count >= _MIN_LATER_ROW_COUNT:
        later = days.filter(days > complete_to).sort()
        # A percentile, since the latest row may have a mistyped date.
        message = (
            f"`inputs.{dataset}.complete_to` is {complete_to}, but {later.len():,} of the cohort's "
            f"rows are later, up to about {later[later.len() * 99 // 100]:%B %Y}, so people and "
            "follow-up would be dropped. Set it to the last day that the extract covers in full."
        )
    return Measure("later_rows", count / days.len() if message else 0, message, dataset)
