"""Builds and runs the Pandera schemas. Pandera's own reports quote cells, so only masks leave."""

from collections.abc import Mapping
from functools import lru_cache

import pandera.polars as pandera
import polars as pl
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaError, SchemaErrorReason, SchemaErrors

from finesse_sde.contracts.schema import Column
from finesse_sde.contracts.values import is_nhs_number

Violations = list[tuple[str, pl.Series]]
"""Each rule that fails somewhere, with a mask of the rows that break it."""

_NULL_RULE = "must be given"
_TYPE_RULES = {
    "date": "must be a date, day first or as YYYY-MM-DD",
    "number": "must be a number",
    "integer": "must be a whole number",
    "flag": "must be yes or no",
}


@lru_cache(maxsize=1024)
def build_column_schema(column: Column) -> pandera.Column:
    """Return the type, nullability, levels, range and pattern of `column`, for a `value` column."""
    checks = []
    if column.type == "category":
        rule = f"must be one of {', '.join(column.levels)}"
        checks.append(pandera.Check.isin(list(column.levels), error=rule))
    if column.range:
        low, high = column.range
        rule = f"must lie between {low} and {'today' if column.type == 'date' else high}"
        checks.append(pandera.Check.in_range(low, high, error=rule))
    if column.pattern:
        checks.append(pandera.Check.str_contains(column.pattern, error=f"must be {column.form}"))
    if column.type == "nhs_number":
        value = pl.col("value")
        rule = "must be ten digits that pass the modulus 11 check"
        checks.append(_build_check(rule, value.is_null() | is_nhs_number(value)))
    return pandera.Column(column.dtype, checks, nullable=column.need != "required", name="value")


def find_value_violations(results: pl.DataFrame, column: Column) -> Violations:
    """Validate each `value` that `text` was converted to. The first rule takes precedence."""
    violations, values = [], results["value"]
    if not results["is_parsed"].all():
        if column.type == "category":
            values = values.zip_with(results["is_parsed"], results["text"])
        else:
            violations.append((_TYPE_RULES[column.type], ~results["is_parsed"]))
    return violations + _run_schema(build_column_schema(column), values.to_frame("value"))


def find_row_violations(rows: pl.DataFrame, predicates: Mapping[str, pl.Expr]) -> Violations:
    """Validate rules between columns. A predicate passes where it is true or null."""
    if not predicates:
        return []
    # Each check costs a millisecond however few the rows, and nearly always they all pass.
    combined = pl.all_horizontal(predicate.fill_null(True) for predicate in predicates.values())
    if len(predicates) > 1 and not find_row_violations(rows, {"all": combined}):
        return []
    checks = [_build_check(rule, predicate) for rule, predicate in predicates.items()]
    return _run_schema(pandera.DataFrameSchema(checks=checks), rows)


def _build_check(rule: str, predicate: pl.Expr) -> pandera.Check:
    return pandera.Check(lambda data: data.lazyframe.select(predicate.fill_null(True)), error=rule)


def _run_schema(
    schema: pandera.Column | pandera.DataFrameSchema, frame: pl.DataFrame
) -> Violations:
    if frame.is_empty():
        return []
    # An environment variable that was set for other code would disable every check.
    depth = ValidationDepth.SCHEMA_AND_DATA
    try:
        with config_context(validation_enabled=True, validation_depth=depth):
            schema.validate(frame, lazy=True)
    except SchemaErrors as errors:
        schema_errors = errors.schema_errors
    else:
        return []
    # Outside the handler, so that no traceback chains Pandera's message.
    return [_convert_error(error) for error in schema_errors]


def _convert_error(error: SchemaError) -> tuple[str, pl.Series]:
    if error.check_output is None:
        raise TypeError(f"Pandera reported {error.reason_code}, which no cell can cause.")
    is_null_error = error.reason_code == SchemaErrorReason.SERIES_CONTAINS_NULLS
    return _NULL_RULE if is_null_error else error.check.error, ~error.check_output.to_series()
