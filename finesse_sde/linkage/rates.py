"""Measures of whether a period has too few rows for its person-time, allowing for chance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import median

import numpy as np
import polars as pl

from finesse_sde.contracts.expectations import Measure
from finesse_sde.extracts.delivery import financial_year, year_label
from finesse_sde.linkage.derivation import DAYS_AFTER_TEST, DAYS_BEFORE_TEST
from finesse_sde.stats.count_tests import compute_deficit_probability

_REFERENCE_YEARS = 3
_MIN_REFERENCE_COUNT = 30
_MIN_DAYS_OF_YEAR = 180
_RECENT_DAYS = (30, 61, 91, 182, 365)
# The lowest rate, as a fraction of the reference, that a sound delivery may have.
_TOLERATED_RATIO = 0.85
_TOLERATED_ONE_SIDED_RATIO = 0.75
_TOLERATED_RECENT_RATIO = 0.5
_TOLERATED_PANDEMIC_RATIOS = {2020: 0.7}


class Exposure:
    """The days on which the cohort's people could have a row of `dataset`."""

    def __init__(self, dataset: str, follow_up: pl.DataFrame) -> None:
        days = follow_up.filter(pl.col("reason").ne_missing("not_traced")).select(
            test=pl.col("se_date").cast(pl.Int32),
            last=pl.min_horizontal("death_date", "left_date", date.max).cast(pl.Int32),
        )
        self._is_hes = dataset == "hes_apc"
        self._test_days, self._last_days = days["test"].to_numpy(), days["last"].to_numpy()

    def count_days(self, first: date, last: date) -> int:
        first_day, last_day = ((day - date(1970, 1, 1)).days for day in (first, last))
        last_days = np.minimum(self._last_days, last_day)

        def count_between(starts: np.ndarray | int, ends: np.ndarray) -> int:
            lengths = np.minimum(ends, last_days) - np.maximum(starts, first_day) + 1
            return int(lengths.clip(0).sum(dtype=np.int64))

        if not self._is_hes:
            return count_between(self._test_days, last_days)
        near_test = self._test_days - DAYS_BEFORE_TEST, self._test_days + DAYS_AFTER_TEST
        return count_between(first_day, last_days) - count_between(*near_test)


def measure_recent_volume(
    dataset: str, daily_volume: pl.DataFrame, exposure: Exposure, complete_to: date
) -> Iterator[Measure]:
    """Compare the periods that end at `complete_to` with the years before each."""
    series = daily_volume.filter(pl.col("row_date") <= complete_to, dataset=dataset)
    if series.is_empty():
        return
    first_row, last_row = series["row_date"].sort().gather([0, -1])

    def count_rows(first: date, last: date) -> int:
        return int(series.filter(pl.col("row_date").is_between(first, last))["row_count"].sum())

    periods = [(days, _TOLERATED_RECENT_RATIO) for days in _RECENT_DAYS]
    if dataset == "deaths":
        # Deaths are independent, so even a short empty period is evidence.
        periods.append(((complete_to - last_row).days, _TOLERATED_RATIO))
    measures = []
    for day_count, tolerated_ratio in periods:
        reference_end = complete_to - timedelta(day_count)
        reference = max(first_row, reference_end - timedelta(365 * _REFERENCE_YEARS)), reference_end
        reference_count, reference_days = count_rows(*reference), exposure.count_days(*reference)
        is_short = reference_end - first_row < timedelta(365)
        if is_short or reference_count < _MIN_REFERENCE_COUNT or not reference_days:
            continue
        period = reference_end + timedelta(1), complete_to
        count, ratio = count_rows(*period), exposure.count_days(*period) / reference_days
        measures.append(
            Measure(
                "recent_volume",
                compute_deficit_probability(count, reference_count, ratio * tolerated_ratio),
                f"`inputs.{dataset}.complete_to` is {complete_to}, but from {period[0]:%B %Y} the "
                f"cohort has {count:,} {'deaths' if dataset == 'deaths' else 'admissions'}, where "
                f"the years before predict {ratio * reference_count:,.0f}. Set it to the last day "
                "that the extract covers in full, or ask for the rest.",
                dataset,
            )
        )
    yield from sorted(measures, key=lambda measure: measure.value)[:1]


@dataclass(frozen=True)
class _Year:
    year: int
    episode_count: int
    sum_of_squares: int
    day_count: int

    @property
    def rate(self) -> float:
        return self.episode_count / self.day_count


def measure_yearly_volume(
    yearly_volume: pl.DataFrame,
    exposure: Exposure,
    covered_years: Sequence[int],
    needed_from: date,
    complete_to: date,
) -> Iterator[Measure]:
    """Compare each year with the lower of its two sides, so that a trend or a peak passes."""
    counts = {year: row for year, *row in yearly_volume.rows()}
    years = []
    for year in covered_years:
        first, last = date(year, 4, 1), min(date(year + 1, 3, 31), complete_to)
        if (last - first).days >= _MIN_DAYS_OF_YEAR and (days := exposure.count_days(first, last)):
            episode_count, sum_of_squares = counts.get(year, (0, 0))
            years.append(_Year(year, episode_count, sum_of_squares, days))
    for index, current in enumerate(years):
        before = years[max(0, index - _REFERENCE_YEARS) : index]
        after = years[index + 1 : index + 1 + _REFERENCE_YEARS]
        # An agreement with a minimum date for each person gives rates that rise at first.
        is_rising = len(after) < 2 or after[0].rate < _TOLERATED_RATIO * after[1].rate
        if current.year < financial_year(needed_from) or (is_rising and not before):
            continue
        reference = min(filter(None, (before, after)), key=_compute_median_rate)
        reference_days = sum(year.day_count for year in reference)
        rate = _compute_median_rate(reference)
        if rate * reference_days < _MIN_REFERENCE_COUNT:
            continue
        tolerated_ratio = _TOLERATED_PANDEMIC_RATIOS.get(
            current.year, _TOLERATED_RATIO if before and after else _TOLERATED_ONE_SIDED_RATIO
        )
        probability = compute_deficit_probability(
            current.episode_count,
            rate * reference_days,
            tolerated_ratio * current.day_count / reference_days,
            sum(y.sum_of_squares for y in reference) / sum(y.episode_count for y in reference),
        )
        yield Measure(
            "yearly_volume",
            probability,
            f"`inputs.hes_apc` has {current.rate / rate:.0%} of the episodes in "
            f"{year_label(current.year)} that the adjacent years predict, so that year's file is "
            "cut short or a part is missing. Ask for it again, or correct `path`.",
            year_label(current.year),
        )


def _compute_median_rate(years: Sequence[_Year]) -> float:
    return median(year.rate for year in years)
