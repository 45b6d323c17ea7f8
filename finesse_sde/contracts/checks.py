"""Converts and checks cells. A failure is kept as a line, a column and a rule, never a value."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import polars as pl

from finesse_sde.contracts.ambiguity import DistinctCells, check_conversion
from finesse_sde.contracts.coding import recode_text
from finesse_sde.contracts.inference import add_observed_levels, infer_column
from finesse_sde.contracts.pandera_schemas import find_row_violations, find_value_violations
from finesse_sde.contracts.readings import ColumnReading, describe_reading
from finesse_sde.contracts.schema import Column
from finesse_sde.contracts.values import Ambiguous, convert, tidy
from finesse_sde.contracts.words import select_pressure
from finesse_sde.core.errors import DataRefused, located
from finesse_sde.extracts.source import LINE, spellings_type
from finesse_sde.settings.coding import UNDECLARED

QUARANTINED = "row quarantined"
SPOILED = "needed value lost"
SET_MISSING = "value set to missing"
NOTED = "kept as given"

FAULTS = pl.Schema({"line": pl.Int64, "column": pl.String, "rule": pl.String, "effect": pl.String})
_NO_FAULTS = FAULTS.to_frame()

_FEW_SPELLINGS = 64
_NULL = 2**32 - 1
_EFFECTS = {"required": QUARANTINED, "readable": QUARANTINED, "counted": SPOILED}


@dataclass(frozen=True)
class RowRule:
    """A rule between columns. It passes where `holds` is true or unknown."""

    column: str
    rule: str
    holds: pl.Expr
    effect: str


def check_column(cells: pl.DataFrame, column: Column, file: str) -> tuple[pl.Series, pl.DataFrame]:
    """Convert the `text` of `cells`, and list by `LINE` the cells that break the contract."""
    values, faults, _ = read_column(cells, column, file)
    return values, faults


def read_column(
    cells: pl.DataFrame, column: Column, file: str
) -> tuple[pl.Series, pl.DataFrame, ColumnReading | None]:
    """As `check_column`, and describe the reading of a column that takes `coding`."""
    # A column has far fewer distinct texts than rows, and each is converted and checked once.
    texts, indices = spellings_of(cells["text"])
    reading = None
    with explaining(cells, column.name, file):
        if column.coding is None and column.type != "inferred":
            results = _validate_texts(texts, column)
        else:
            results, reading = _read_coded_texts(texts, indices, column)
    faults = _NO_FAULTS
    if results["rule"].count():
        broken = cells.select(LINE, rule=results["rule"].gather(indices)).drop_nulls()
        effect = _EFFECTS.get(column.need, SET_MISSING)
        faults = faults_at(broken, column.name, pl.col("rule"), effect)
    return results["value"].gather(indices).alias(column.name), faults, reading


def propose_reading(text: pl.Series, column: Column) -> ColumnReading:
    """Return how a job would read the cells `text` as `column`, or why it would refuse them."""
    try:
        return _read_coded_texts(*spellings_of(text), column)[1]
    except Ambiguous as error:
        return ColumnReading(
            column.name,
            None,
            "ambiguous",
            problem=error.problem,
            remedy=error.remedy,
            row_index=_find_row_index(text, error.example),
            draft=error.draft,
        )


def _read_coded_texts(
    texts: pl.Series, indices: pl.Series, column: Column
) -> tuple[pl.DataFrame, ColumnReading]:
    coding = column.coding or UNDECLARED
    column = replace(column, coding=coding)
    original = tidy(texts).fill_null("")
    recoded = recode_text(original, coding)
    text = select_pressure(recoded.fill_null(""), column.name)
    cells = DistinctCells(text, np.bincount(indices.to_numpy(), minlength=text.len()))
    try:
        if column.type == "inferred":
            column = infer_column(cells, column)
        if column.type == "text" and not column.family:
            column = add_observed_levels(cells, column)
        results = _validate_texts(text, column).with_columns(is_declared_missing=recoded.is_null())
        check_conversion(cells, results, column)
    except Ambiguous as error:
        # The caller searches the file's cells, which recoding may have changed.
        error.example = next(iter(original.filter(text == error.example)), error.example)
        raise
    return results, describe_reading(cells, results, column)


def spellings_of(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """A column's distinct texts as they first appear, and the place of each cell among them."""
    is_coded = isinstance(text.dtype, pl.Categorical)
    coded = text if is_coded else text.cast(pl.String).cast(spellings_type())
    # Null wraps round to spelling 0.
    numbers = coded.to_physical().fill_null(_NULL).to_numpy() + np.uint32(1)
    row_of = np.full(numbers.max(initial=0) + 1, -1)
    row_of[numbers[::-1]] = np.arange(len(numbers))[::-1]
    first_rows = np.sort(row_of[row_of >= 0])
    places = np.zeros(len(row_of), np.uint32)
    places[numbers[first_rows]] = np.arange(len(first_rows))
    return coded.gather(first_rows).cast(pl.String), pl.Series(places.take(numbers))


def _validate_texts(texts: pl.Series, column: Column) -> pl.DataFrame:
    """Return `value`, `unknown`, `is_parsed` and the violated `rule` for each distinct text."""
    if texts.len() > _FEW_SPELLINGS:
        return _convert_and_validate(texts, column)
    name = column.family if "{" in column.family else column.name
    generic = replace(column, name=name, label="", aliases=[])
    order = texts.arg_sort()
    return _validate_cached(tuple(texts.gather(order)), generic)[order.arg_sort()]


def _convert_and_validate(texts: pl.Series, column: Column) -> pl.DataFrame:
    text = tidy(texts).fill_null("")
    values, unknown = convert(text, column)
    is_parsed = values.is_not_null() | unknown
    results = pl.DataFrame({"value": values, "unknown": unknown, "is_parsed": is_parsed})
    violations = find_value_violations(results.with_columns(text=text), column)
    if not violations:
        return results.with_columns(rule=pl.lit(None, pl.String))
    rule = pl.coalesce(pl.when(mask).then(pl.lit(name)) for name, mask in violations)
    return results.with_columns(value=pl.when(rule.is_null()).then("value"), rule=rule)


@lru_cache(maxsize=256)
def _validate_cached(texts: tuple[str | None, ...], column: Column) -> pl.DataFrame:
    """Each segment's score, and each year's admission method, has the same few texts."""
    return _convert_and_validate(pl.Series(texts, dtype=pl.String), column)


@contextmanager
def explaining(cells: pl.DataFrame, column: str, file: str) -> Iterator[None]:
    """Refuse an ambiguous column, by the line of the `text` that shows the doubt."""
    try:
        yield
    except Ambiguous as error:
        row_index = _find_row_index(cells["text"], error.example)
        line = None if row_index is None else cells[LINE][row_index]
        message = located(error.problem, error.remedy, file=file, line=line, column=column)
        raise DataRefused(message) from None


def _find_row_index(text: pl.Series, example: str) -> int | None:
    """Return the index of the first cell that equals `example`, or else contains it."""
    text = tidy(text.cast(pl.String)).fill_null("")
    matches = [(text == example).arg_true(), text.str.contains(example, literal=True).arg_true()]
    return next(iter(pl.concat(matches)), None)


def check_rows(rows: pl.DataFrame, rules: Sequence[RowRule]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Apply rules between columns: the rows, with implausible values removed, and the faults."""
    named = {f"{rule.column} {rule.rule}": rule for rule in rules}
    faults = [FAULTS.to_frame()]
    predicates = {name: rule.holds for name, rule in named.items()}
    for name, failed in find_row_violations(rows, predicates):
        rule = named[name]
        faults.append(faults_at(rows.filter(failed), rule.column, pl.lit(rule.rule), rule.effect))
        if rule.effect == SET_MISSING:
            rows = rows.with_columns(pl.when(~failed).then(rule.column).alias(rule.column))
    return rows, pl.concat(faults)


def faults_at(rows: pl.DataFrame, column: str, rule: pl.Expr, effect: str) -> pl.DataFrame:
    return rows.select(line=LINE, column=pl.lit(column), rule=rule, effect=pl.lit(effect))
