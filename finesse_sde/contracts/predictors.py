"""Columns that a job names and no contract describes. None may identify a patient."""

import re
from collections.abc import Iterable, Mapping

import polars as pl

from finesse_sde.contracts.dates import parse_dates
from finesse_sde.contracts.schema import Column
from finesse_sde.contracts.table import Table
from finesse_sde.contracts.values import is_nhs_number, nhs_digits
from finesse_sde.core.errors import DataRefused, UsageError, located
from finesse_sde.extracts.source import header_key

MAX_CATEGORIES = 50

_IDENTIFYING = re.compile(
    r"(patient|pt)?(nhs(no|num|number)?|dob|dateofbirth|birthdate|(sur|fore|first|last|given|family"
    r"|full)?name|post(al)?code|address\w*|(hospital|unit|record)(no|num|number|id)|mrn|chi(no|number)?"
    r"|(tele)?phone\w*|mobile|email\w*)"
)
_ID_HEADING = re.compile(
    r"(^|[\W_])(p?id|uid|identifier|key|ref|pas|crn|urn|mrn|accession|case[\W_]?notes?)($|[\W_])"
    r"|(patient|pt|hosp|case|subject|study|episode|local|trust|exam)[\W_]*(id|no|num|number|code)$"
    r"|[\W_](no\.?|num|number)$|#$|^(hosp|hospital|patient|subject|record)$"
)
_MIN_ID_COUNT = 10
_MIN_LONG_ID_COUNT = 5
_MIN_DISTINCT_FRACTION = 0.9
_POSTCODE = r"(?i)^[a-z]{1,2}\d[a-z\d]? *\d[a-z]{2}$"


def predictor_columns(names: Iterable[str]) -> list[Column]:
    columns = [Column(name, name, "inferred", need="column") for name in dict.fromkeys(names)]
    for column in columns:
        if _IDENTIFYING.fullmatch(header_key(column.name)):
            raise UsageError(f"`{column.name}` identifies a patient, so it cannot be a predictor.")
        if not re.fullmatch(r"[^_^*].{0,99}", column.name):
            raise UsageError(
                f"`{column.name}` cannot name a predictor: a name has at most 100 characters and "
                "does not begin with _, ^ or *. Use `columns` to give the column another."
            )
    return columns


def holds_nhs_numbers(values: pl.Series) -> bool:
    """One ten-digit number in eleven passes the check by chance, so it takes a good share."""
    text = values.drop_nulls().cast(pl.String)
    # Normalising is slow, and shorter text cannot be an NHS number.
    digits = nhs_digits(text.filter(text.str.len_bytes() >= 9)).to_frame("digits")
    return digits.filter(is_nhs_number(pl.col("digits"))).height > text.len() / 2


def refuse_identifiers(
    table: Table, names: Iterable[str], headings: Mapping[str, str] | None = None
) -> None:
    """Refuse any of `names` that identifies patients. `headings` is the input's `columns`."""
    for name in names:
        values = table.rows[name].drop_nulls().unique()
        if problem := _what_identifies(values):
            remedy = "Leave it out of the job's predictors, or recode it as numbers or categories."
            raise DataRefused(located(f"It holds {problem}.", remedy, file=table.file, column=name))
        if _holds_record_numbers(table.rows, name, (headings or {}).get(name, name), values):
            problem = "Nearly every patient has a different value, as with a hospital number."
            remedy = (
                "Leave it out of `extra_predictors` or `predictors`. If it is a measurement, "
                f"rescale it, as `units: {{{name}: 0.001}}`."
            )
            raise DataRefused(located(problem, remedy, file=table.file, column=name))


def _holds_record_numbers(
    rows: pl.DataFrame, name: str, heading: str, distinct_values: pl.Series
) -> bool:
    """Whether column `name` is nearly unique to each patient, and has the form of an ID."""
    has_id_heading = any(_ID_HEADING.search(text.casefold()) for text in (name, heading))
    min_count = _MIN_LONG_ID_COUNT if distinct_values.dtype.is_numeric() else _MIN_ID_COUNT
    if distinct_values.len() < (3 if has_id_heading else min_count):
        return False
    if distinct_values.dtype.is_numeric():
        if (distinct_values % 1 != 0).any():
            return False
        # Measurements this large, such as platelet counts, are recorded to round numbers.
        is_long = (distinct_values >= 100_000).sum() > distinct_values.len() / 2
        is_rounded = (distinct_values % 10 == 0).sum() > distinct_values.len() / 2
        if not has_id_heading and (is_rounded or not is_long):
            return False
    known = rows.filter(pl.col(name).is_not_null())
    keys = [key for key in ("nhs_number", "study_id") if key in known and known[key].count()]
    patient_count = known.n_unique(keys) if keys else known.height
    return distinct_values.len() >= _MIN_DISTINCT_FRACTION * patient_count


def _what_identifies(values: pl.Series) -> str | None:
    if values.dtype == pl.Boolean:
        return None
    if holds_nhs_numbers(values):
        return "NHS numbers"
    if values.dtype != pl.String:
        return None
    if values.len() > MAX_CATEGORIES:
        return f"text with more than {MAX_CATEGORIES} different values"
    if values.str.contains(_POSTCODE).sum() > values.len() / 2:
        return "postcodes"
    if sum(day is not None for day in parse_dates(values).dates) > values.len() / 2:
        return "dates"
    return None
