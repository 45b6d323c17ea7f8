"""Frames on their way in from callers, and out to the next step."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl

from finesse_sde.core.errors import DataRefused, UsageError

MAX_INTEGER_CODES = 6


def write_working_table(frame: pl.DataFrame, path: Path) -> None:
    """For a file that only a later step reads, where time counts for more than size."""
    frame.write_parquet(path, compression="lz4", statistics=False)


def is_integer_code(values: pl.Series) -> bool:
    """Whether `values` are a few single-digit integers, such as grades or numbered answers."""
    if not values.dtype.is_numeric():
        return False
    distinct = values.drop_nulls().unique().cast(pl.Float64)
    return 2 <= distinct.len() <= MAX_INTEGER_CODES and set(distinct) <= set(range(10))


def as_polars(frame: Any, wanted: Callable[[str], bool] = lambda name: True) -> pl.DataFrame:
    """The wanted columns of a Polars or pandas frame."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if not hasattr(frame, "columns"):
        raise UsageError("Give a Polars or pandas DataFrame, with a row for each patient.")
    names = [name for name in frame.columns if wanted(str(name))]
    if len(set(names)) < len(names):
        raise UsageError("The frame has two columns with one name. Rename one of them.")
    convert = _plain if isinstance(frame, pl.DataFrame) else _from_pandas
    return pl.DataFrame([convert(frame[name]) for name in names])


def _from_pandas(column: Any) -> pl.Series:
    column, name = column.infer_objects(), str(column.name)
    if column.dtype == object and any(isinstance(cell, str) for cell in column):
        column = column.astype("string")
    try:
        return _plain(pl.Series(name, column))
    except ValueError, TypeError, NotImplementedError:
        pass
    # Raised out here, since Arrow's own error quotes a cell.
    raise _neither(name)


def _plain(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        raise _neither(column.name)
    return column


def _neither(name: str) -> DataRefused:
    return DataRefused(f"Column {name} holds neither numbers nor text. Convert it, or drop it.")
