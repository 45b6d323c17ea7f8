"""Chooses the type of a predictor that neither a contract nor `coding` describes.

The chosen type must hold every value that occurs more than once. If none does, it is ambiguous.
"""

from collections import Counter
from dataclasses import replace

import polars as pl

from finesse_sde.contracts.ambiguity import DistinctCells, raise_unreadable
from finesse_sde.contracts.coding import list_declared_levels
from finesse_sde.contracts.schema import Column
from finesse_sde.contracts.values import (
    Ambiguous,
    format_setting,
    is_missing_marker,
    parse_flags,
    parse_numbers,
)
from finesse_sde.contracts.words import PRESSURE_PATTERN
from finesse_sde.settings.coding import UNDECLARED

_MIN_MEASUREMENT_COUNT = 10
"""With fewer distinct texts, such as three doses in mg, a column is a category."""
_WITH_UNIT = r"(?i)^-?[\d.,]+ ?(%|[a-zµμ][a-zµμ/²\d.]*)$"


def infer_column(cells: DistinctCells, column: Column) -> Column:
    """Return `column` with a concrete type."""
    cells = cells.filter(~is_missing_marker(cells.text, replace(column, type="flag")))
    text, number_column = cells.text, replace(column, type="number")
    if unit := _find_common_unit(text):
        return replace(number_column, unit=unit)
    is_number = parse_numbers(text, number_column).is_not_null()
    if is_number.all():
        return number_column
    flags = parse_flags(text)
    other_than_flags = cells.filter(flags.is_null())
    if other_than_flags.is_empty or (
        flags.drop_nulls().n_unique() == 2
        and (flags.is_not_null() & ~is_number).any()
        and other_than_flags.is_stray(cells)
    ):
        return replace(column, type="flag")
    numbers, others = cells.filter(is_number), cells.filter(~is_number)
    coding = column.coding or UNDECLARED
    if numbers.row_count > 1 or (numbers.row_count and coding.bounds):
        # The checks on a numeric column report any text that recurs.
        if others.row_count > numbers.row_count and not (coding.bounds or coding.invalid):
            raise_unreadable(others, number_column)
        return number_column
    pressures = text.filter(text.str.contains(PRESSURE_PATTERN))
    if pressures.len() >= _MIN_MEASUREMENT_COUNT:
        raise Ambiguous(
            "It holds pairs of numbers, such as a systolic and a diastolic pressure.",
            "To split them, name the predictors `sbp` and `dbp`, and give both this heading under "
            "`columns`.",
            pressures[0],
        )
    times = text.filter(text.str.contains(r"^\d+(:\d\d){1,2}$"))
    if times.len() >= _MIN_MEASUREMENT_COUNT:
        raise Ambiguous(
            "It holds times or durations, which would be read as levels.",
            f"Convert them to one unit, or give {format_setting(column, 'type: category')}.",
            times[0],
        )
    return replace(column, type="text")


def _find_common_unit(text: pl.Series) -> str | None:
    """Return the unit that follows the number in every one of the distinct `text`, if any."""
    units = text.str.extract(_WITH_UNIT).str.to_lowercase().unique()
    if units.len() == 1 and (units[0] == "%" or text.len() >= _MIN_MEASUREMENT_COUNT):
        return units[0]
    return None


def add_observed_levels(cells: DistinctCells, column: Column) -> Column:
    """Map the variants of each level to its commonest spelling, and keep declared levels."""
    coding = column.coding or UNDECLARED
    literals = list_declared_levels(coding)
    if coding.missing == []:
        literals += [text for text in cells.text if text]
    spellings: dict[str, list[str]] = {}
    row_counts = Counter[str]()
    for text, count in zip(cells.text, cells.counts, strict=True):
        row_counts[text] += count
    for text in sorted(row_counts, key=lambda text: (-row_counts[text], text)):
        key = " ".join(text.casefold().removesuffix(".0").rstrip(".").split())
        spellings.setdefault(key or text, []).append(text)
    levels = {variants[0]: variants[1:] for variants in spellings.values() if variants[1:]}
    # Spellings that a job gives for a stored model's levels take precedence.
    return replace(column, levels=column.levels or levels, literals=literals)
