"""Describes how a column was read, in counts and words. No description holds a cell's value."""

from dataclasses import dataclass, field

import polars as pl

from finesse_sde.contracts.ambiguity import DistinctCells
from finesse_sde.contracts.schema import Column, ColumnType
from finesse_sde.contracts.words import BOUND_PATTERN, RANGE_PATTERN
from finesse_sde.core.frames import is_integer_code
from finesse_sde.core.wording import counted
from finesse_sde.settings.coding import UNDECLARED

_INTERVALS = {"bound": (BOUND_PATTERN, "limit"), "range": (RANGE_PATTERN, "midpoint")}
_TYPE_DESCRIPTIONS = {
    "flag": "yes or no",
    "date": "date",
    "nhs_number": "NHS number",
    "integer": "whole number",
}


@dataclass(frozen=True)
class ColumnReading:
    name: str
    type: ColumnType | None
    """None if the column is ambiguous. The last four fields then say why."""
    description: str
    value_count: int = 0
    missing_count: int = 0
    """Cells that are blank, or hold a missing marker or a declared missing code."""
    invalid_count: int = 0
    """Cells that are unreadable or implausible."""
    declared_keys: list[str] = field(default_factory=list)
    problem: str = ""
    remedy: str = ""
    row_index: int | None = None
    draft: dict[str, object] = field(default_factory=dict)

    def as_row(self) -> dict[str, str | int]:
        """Return the row that the reports show."""
        return {
            "column": self.name,
            "read_as": self.description,
            "coding": ", ".join(self.declared_keys),
            "n_values": self.value_count,
            "n_missing": self.missing_count,
            "n_invalid": self.invalid_count,
        }


def describe_reading(cells: DistinctCells, results: pl.DataFrame, column: Column) -> ColumnReading:
    """Summarise `results`, which has the `value` and `unknown` of each of `cells`."""
    value_count = int(cells.counts @ results["value"].is_not_null().to_numpy())
    missing_count = int(cells.counts @ results["unknown"].to_numpy())
    coding = column.coding or UNDECLARED
    return ColumnReading(
        column.name,
        column.type,
        _describe_values(cells, results["value"], column) if value_count else "no values",
        value_count,
        missing_count,
        cells.row_count - value_count - missing_count,
        [] if coding == UNDECLARED else list(coding.model_dump(exclude_defaults=True)),
    )


def _describe_values(cells: DistinctCells, values: pl.Series, column: Column) -> str:
    if column.type == "category" or (column.type == "text" and not column.family):
        return f"category with {counted(values.drop_nulls().n_unique(), 'level')}"
    if column.type != "number":
        return _TYPE_DESCRIPTIONS.get(column.type, column.type)
    if not column.family and values.drop_nulls().is_in([0.0, 1.0]).all():
        return "yes or no, as 1 and 0"
    if not column.family and is_integer_code(values):
        return f"{values.drop_nulls().n_unique()} integer codes, modelled as one number"
    parts = ["number"]
    if column.factor != 1:
        parts.append(f"multiplied by {column.factor:g}")
    if column.bounds or (column.coding and column.coding.bounds):
        valid = cells.filter(values.is_not_null())
        for kind, (pattern, point) in _INTERVALS.items():
            if count := valid.filter(valid.text.str.contains(pattern)).row_count:
                parts.append(f"{counted(count, kind)} at the {point}")
    return ", ".join(parts)
