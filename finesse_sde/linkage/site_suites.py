"""Runs the job's own `validation.expectations` on the cohort's rows."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

import polars as pl

from finesse_sde.contracts.expectations import CheckResult
from finesse_sde.contracts.suites import InvalidExpectation, SuiteEntry, SuiteRunner
from finesse_sde.core.errors import UsageError
from finesse_sde.linkage.derivation import LinkedRows
from finesse_sde.settings.validation import SiteExpectation

_INTERNAL_COLUMNS = (
    *("study_id", "person", "row", "line", "first_of_line", "quarantined"),
    *("key_is_whole", "mentions"),
)


def run_site_expectations(
    runner: SuiteRunner,
    expectations: Mapping[str, SiteExpectation],
    rows: LinkedRows,
    is_included: pl.Series,
) -> Iterator[CheckResult]:
    """`is_included` marks the eligible people who are in the cohort."""
    for name, expectation in expectations.items():
        setting = f"`validation.expectations.{name}`"
        table = _scan_table(rows, expectation.table, is_included)
        if table is None:
            raise UsageError(f"{setting} tests `inputs.{expectation.table}`, which has no file.")
        schema = table.collect_schema()
        arguments = expectation.get_arguments()
        columns = list(dict.fromkeys(v for key, v in arguments.items() if key.startswith("column")))
        for column in columns:
            if column not in schema:
                raise UsageError(
                    f"{setting}: `{expectation.table}` has no column `{column}`. Choose from "
                    f"{', '.join(schema)}."
                )
        if "column_A" in arguments:
            arguments["ignore_row_if"] = "either_value_is_missing"
        # Each expectation loads only its own columns, which bounds memory.
        frame = table.select(
            pl.nth(*(schema.names().index(c) for c in columns or schema.names()[:1]))
        ).collect()
        try:
            arguments = _convert_arguments(expectation.type, arguments, frame.dtypes[0])
            entry = SuiteEntry(name, expectation.type, arguments)
            (result,) = runner.run_suite(f"The job's own: {expectation.table}", frame, [entry])
        except InvalidExpectation:
            raise UsageError(
                f"{setting} cannot be evaluated. Check that {expectation.type} takes these "
                f"arguments, and that they suit a column of type {frame.dtypes[0]}. Write a date "
                "as YYYY-MM-DD."
            ) from None
        count = result.unexpected_count
        extent = "" if count is None else f" on {count:,} of {frame.height:,} rows"
        subject = "".join(f", column {column}" for column in columns)
        message = (
            f"`{expectation.table}`{subject}: {setting} ({expectation.type}) fails{extent}. "
            "Correct the data or the expectation."
        )
        yield CheckResult(name, "", result.passed, message)


def _scan_table(rows: LinkedRows, name: str, is_included: pl.Series) -> pl.LazyFrame | None:
    if name == "cohort":
        people = is_included.arg_true().implode()
        table = pl.scan_parquet(rows.eligible, glob=False, row_index_name="person")
        table = table.filter(pl.col("person").is_in(people))
    elif parts := list(rows.parts("rows", name)):
        table = pl.scan_parquet(parts, glob=False, hive_partitioning=False)
        table = table.filter(~pl.col("quarantined"))
    else:
        return None
    return table.drop(_INTERNAL_COLUMNS, strict=False)


def _convert_arguments(
    expectation_type: str, arguments: dict[str, Any], dtype: pl.DataType
) -> dict[str, Any]:
    """Convert YAML scalars to the column's type: the code 21 is text, and a date is a datetime."""
    if "value_set" in arguments and dtype == pl.String:
        return arguments | {"value_set": list(map(str, arguments["value_set"]))}
    if dtype != pl.Date or "count" in expectation_type:
        return arguments
    try:
        dates: dict[str, Any] = {
            key: datetime.fromisoformat(str(arguments[key]))
            for key in arguments.keys() & {"min_value", "max_value"}
        }
        if "value_set" in arguments:
            dates["value_set"] = [datetime.fromisoformat(str(v)) for v in arguments["value_set"]]
    except ValueError:
        raise InvalidExpectation from None
    return arguments | dates
