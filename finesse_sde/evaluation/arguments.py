"""Checks what a caller of the Python interface passed. No message quotes a cell."""

import warnings
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from finesse_sde.core.errors import DataRefused, UsageError
from finesse_sde.core.frames import as_polars
from finesse_sde.stats.censoring import HorizonOutcome, coding_doubt
from finesse_sde.stats.ties import DOUBLE_TOLERANCE, SINGLE_TOLERANCE, merge_near_ties


def read_risks(frame: Any, risks: str | Iterable[str]) -> dict[str, np.ndarray]:
    names = _as_list(risks)
    if not names or not all(isinstance(name, str) for name in names):
        raise UsageError("`risks` must name one or more columns of predicted risks.")
    if len(set(names)) < len(names):
        raise UsageError("`risks` names a column twice. Give each once.")
    columns = {name: _numbers(frame, name) for name in names}
    for name, risk in columns.items():
        _refuse(
            name,
            (risk < 0) | (risk > 1),
            "is outside 0 to 1",
            "Give probabilities: divide percentages, such as QRISK3's, by 100.",
        )
    return columns


def read_outcome(frame: Any, event: str, time: str | None, horizon: float | None) -> HorizonOutcome:
    if (time is None) != (horizon is None):
        raise UsageError("Give both `time` and `horizon`, or neither for a binary outcome.")
    is_number = isinstance(horizon, Real) and not isinstance(horizon, bool)
    if horizon is not None and not (is_number and 0 < horizon < np.inf):
        raise UsageError("`horizon` must be one positive number, in the unit of `time`.")
    events = _numbers(frame, event)
    _refuse(
        event,
        ~np.isin(events, (0, 1, 2)),
        "is not 0, 1 or 2",
        "Code it 0 for censored or no event, 1 for the event and 2 for a competing event.",
    )
    times = None
    if time is not None:
        is_single = _read_column(frame, time).dtype == pl.Float32
        tolerance = SINGLE_TOLERANCE if is_single else DOUBLE_TOLERANCE
        times = merge_near_ties(_numbers(frame, time), horizon, tolerance)
        _refuse(time, times < 0, "is negative", "Count time from the start of follow-up.")
        if doubt := coding_doubt(events):
            warnings.warn(doubt, stacklevel=3)
    elif coding_doubt(events):
        raise DataRefused(
            f"Column {event} holds only 1 and 2. Code it 0 for no event and 1 for one."
        )
    outcome = HorizonOutcome(events, times, horizon)
    for side, people in (("had the event", outcome.case), ("was free of it", outcome.control)):
        if not people.any():
            when = "" if time is None else " at the horizon, which is in the unit of `time`"
            raise DataRefused(
                f"Column {event}: nobody {side}{when}. Performance needs people with and "
                "without the event."
            )
    return outcome


def read_thresholds(name: str, values: Any) -> list[float]:
    """Distinct and rising."""
    values = _as_list(values)
    if not values or not all(isinstance(value, Real) and 0 < float(value) < 1 for value in values):
        raise UsageError(f"`{name}` must be risks between 0 and 1, such as [0.1, 0.2].")
    return sorted({float(value) for value in values})


def _as_list(values: Any) -> list:
    is_several = np.iterable(values) and not isinstance(values, str | bytes)
    return list(values) if is_several else [values]


def _read_column(frame: Any, name: str) -> pl.Series:
    if not isinstance(name, str):
        raise UsageError("Give the names of the frame's columns, not their values.")
    found = as_polars(frame, lambda heading: heading == name)
    if name not in found:
        raise UsageError(f"The frame has no column named {name}.")
    return found.to_series()


def _numbers(frame: Any, name: str) -> np.ndarray:
    column = _read_column(frame, name)
    if column.is_empty():
        raise DataRefused("The frame has no rows.")
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
        raise DataRefused(f"Column {name} does not hold numbers. Convert it first.")
    values = column.cast(pl.Float64).to_numpy()
    _refuse(
        name,
        ~np.isfinite(values),
        "is missing or infinite",
        "Fill or drop those rows, so that every model is judged on the same patients.",
    )
    return values


def _refuse(name: str, bad: np.ndarray, problem: str, remedy: str) -> None:
    if bad.any():
        raise DataRefused(
            f"Column {name} {problem} in {bad.sum():,} of {len(bad):,} rows, first in row "
            f"{bad.argmax() + 1:,}. {remedy}"
        )
