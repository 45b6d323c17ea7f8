"""Carries `coding` inside the pseudonymised cohort, so that the TRE reads it with no settings."""

from collections.abc import Iterable

import polars as pl
from pydantic import TypeAdapter, ValidationError

from finesse_sde.contracts.checks import propose_reading
from finesse_sde.contracts.coding import apply_coding
from finesse_sde.contracts.schema import Column
from finesse_sde.contracts.values import tidy
from finesse_sde.core.errors import DataRefused
from finesse_sde.settings.coding import MISSING, UNDECLARED, Coding, ColumnCoding

CODING_COLUMN = "declared_coding"

_ADAPTER = TypeAdapter(Coding)
_LITERAL_CODINGS = {
    "flag": ColumnCoding(type="boolean", blank=MISSING),
    "number": ColumnCoding(type="number", missing=[], blank=MISSING),
    "text": ColumnCoding(type="category", missing=[], blank=MISSING),
}


def embed_coding(rows: pl.DataFrame, columns: Iterable[Column]) -> pl.DataFrame:
    """Add `CODING_COLUMN` if any of `columns` would not be read back as `rows` holds it."""
    coding = {}
    for column in columns:
        values = rows[column.name]
        if column.type in ("date", "category") or not values.count():
            continue
        kind = {pl.Boolean: "flag", pl.String: "text"}.get(values.dtype.base_type(), "number")
        reading = propose_reading(values.cast(pl.String), column)
        is_same_type = reading.type == (kind if column.type == "inferred" else column.type)
        if not is_same_type or reading.value_count != values.count():
            coding[column.name] = _LITERAL_CODINGS[kind]
    if not coding:
        return rows
    text = _ADAPTER.dump_json(coding, exclude_defaults=True).decode()
    return rows.with_columns(pl.lit(text).alias(CODING_COLUMN))


def apply_embedded_coding(columns: list[Column], cells: pl.DataFrame) -> list[Column]:
    """Declare `columns` as the `CODING_COLUMN` of `cells` says. The job's own keys override it."""
    if CODING_COLUMN not in cells.columns or not cells[CODING_COLUMN].count():
        return columns
    text = tidy(cells[CODING_COLUMN].drop_nulls().head(1).cast(pl.String)).item()
    try:
        embedded = _ADAPTER.validate_json(text or "{}")
    except ValidationError:
        raise DataRefused(
            f"The cohort's `{CODING_COLUMN}` column is damaged. Copy the file again."
        ) from None
    return [
        _merge_coding(column, embedded[column.name]) if column.name in embedded else column
        for column in columns
    ]


def _merge_coding(column: Column, embedded: ColumnCoding) -> Column:
    declared = (column.coding or UNDECLARED).model_dump(exclude_defaults=True)
    return apply_coding(column, embedded.model_copy(update=declared))
