"""Classifies each column of an export. Only `list_common_texts` returns any cell's text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import polars as pl

from finesse_sde.contracts.checks import propose_reading
from finesse_sde.contracts.dates import parse_dates
from finesse_sde.contracts.predictors import MAX_CATEGORIES, holds_nhs_numbers
from finesse_sde.contracts.schema import Column
from finesse_sde.contracts.values import NOT_KNOWN, tidy
from finesse_sde.contracts.words import BOUND_PATTERN, PRESSURE_PATTERN, RANGE_PATTERN
from finesse_sde.extracts.source import header_key

MIN_PATIENT_COUNT = 10
"""A cell's text may be printed only if this many patients have it."""

type Kind = Literal["empty", "NHS numbers", "dates", "pressures", "numbers", "categories", "text"]

_MAX_PRINTED_LENGTH = 40
_NUMBER_PATTERN = r"^[-+−(]?\d[\d.,]*\)?\s*[%A-Za-z/²]{0,6}$"
_DATE_SAMPLE_SIZE = 200
_DATE_HEADING = r"\b(date|dob|born|birth|dt)\b"
_IDENTIFIER_PATTERN = r"(?i)\d{5}|\d+[/.-]\d+[/.-]\d+|@|\b[a-z]{1,2}\d[a-z\d]? ?\d[a-z]{2}\b"


@dataclass(frozen=True)
class ColumnProfile:
    position: int
    heading: str
    label: str
    cells: pl.Series
    """The tidy text of every row, with "" for a blank."""

    @cached_property
    def words(self) -> str:
        """The heading and label as lower-case words: "peak hr 1" for `PeakHR_1`."""
        text = re.sub(r"(?<=[a-z])(?=[A-Z]{2}|[A-Z][a-z])", " ", f"{self.heading} {self.label}")
        return " ".join(re.findall(r"[^\W\d_]+|\d+|%", text.lower().replace("mm hg", "mmhg")))

    @cached_property
    def known_cells(self) -> pl.Series:
        return self.cells.filter(~self.cells.str.to_lowercase().is_in(NOT_KNOWN))

    @cached_property
    def numbers(self) -> pl.Series:
        text = self.known_cells.str.extract(r"^(-?\d+(?:[.,]\d+)?)").str.replace(",", ".")
        return text.cast(pl.Float64).drop_nulls()

    @cached_property
    def days(self) -> pl.Series:
        """The dates in a sample of the cells, in either order of day and month."""
        sample = self.known_cells.gather_every(1 + self.known_cells.len() // _DATE_SAMPLE_SIZE)
        swapped = sample.str.replace(r"^(\d\d?)/(\d\d?)/", "$2/$1/")
        day_first, month_first = (
            pl.Series(parse_dates(text).dates, dtype=pl.Date) for text in (sample, swapped)
        )
        return day_first.fill_null(month_first)

    @cached_property
    def kind(self) -> Kind:
        if self.known_cells.is_empty():
            return "empty"
        if holds_nhs_numbers(self.known_cells):
            return "NHS numbers"
        is_numeric = self.has_mostly(f"{_NUMBER_PATTERN}|{BOUND_PATTERN}|{RANGE_PATTERN}")
        # Any five-digit number is some day in a spreadsheet.
        is_day_number = self.has_mostly(r"^\d{4,8}([.,]\d+)?$")
        may_be_dates = re.search(_DATE_HEADING, self.words) or not is_day_number
        if may_be_dates and self.days.count() > self.days.len() / 2:
            return "dates"
        if self.has_mostly(PRESSURE_PATTERN):
            return "pressures"
        if is_numeric:
            return "numbers"
        distinct_count = self.known_cells.str.to_lowercase().n_unique()
        is_repeated = distinct_count <= max(3, self.known_cells.len() / 2)
        return "categories" if is_repeated and distinct_count <= MAX_CATEGORIES else "text"

    def has_mostly(self, pattern: str) -> bool:
        return self.known_cells.str.contains(pattern).sum() > self.known_cells.len() / 2

    def describe_content(self) -> str:
        """Return the kind of the cells, or their type as an undeclared predictor."""
        if self.kind not in ("numbers", "categories"):
            return self.kind
        reading = propose_reading(self.cells, Column("column", "", "inferred"))
        if reading.type is None:
            return "number, with codes" if self.kind == "numbers" else "category"
        return reading.description.partition(",")[0]

    def list_common_texts(self, patients: pl.Series) -> list[str]:
        """Return the short texts that at least `MIN_PATIENT_COUNT` distinct `patients` have."""
        text = pl.col("text")
        counts = (
            pl.DataFrame({"text": self.cells, "patient": patients})
            .group_by(text.str.to_lowercase().alias("key"))
            .agg(text.sort().first(), pl.col("patient").n_unique())
        )
        common = counts.filter(
            pl.col("patient") >= MIN_PATIENT_COUNT,
            text.str.len_chars().is_between(1, _MAX_PRINTED_LENGTH),
            ~text.str.contains(_IDENTIFIER_PATTERN),
        )
        return common["text"].sort().to_list()


def profile_columns(
    header: Sequence[str], labels: Sequence[str], cells: pl.DataFrame
) -> list[ColumnProfile]:
    """Profile `cells`, whose columns are named by position."""
    return [
        ColumnProfile(
            position,
            heading,
            labels[position] if labels and labels[position] != heading else "",
            tidy(cells[str(position)].cast(pl.String)).fill_null(""),
        )
        for position, heading in enumerate(header)
    ]


def is_header(profiles: Sequence[ColumnProfile], recognised_count: int) -> bool:
    """Return whether the headings are certainly headings, and not a patient's row."""
    if any(re.search(_IDENTIFIER_PATTERN, profile.heading) for profile in profiles):
        return False
    filled = [p for p in profiles if p.kind != "empty" and p.heading.strip()]
    recurring = [p for p in filled if (p.cells.str.to_lowercase() == p.heading.lower()).any()]
    typed = [p for p in filled if p.kind not in ("categories", "text")]
    titled = [
        profile
        for profile in typed
        if header_key(profile.heading)[:1].isalpha() and profile.heading.lower() not in NOT_KNOWN
    ]
    if recognised_count >= 3 and len(titled) >= min(2, len(typed)) > 0:
        return True
    # Joined exports repeat every heading. A patient's row has only some values that recur.
    is_recurrence_even = len(recurring) in (0, len(filled))
    return is_recurrence_even and len(titled) >= max(2, 0.9 * len(typed))
