"""Checks the plain arguments that callers of the Python interface pass."""

from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

from finesse_sde.core.errors import UsageError


def whole_number(name: str, value: Any, least: int, most: int | None = None) -> int:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or value < least or (most is not None and value > most):
        span = f"of at least {least}" if most is None else f"from {least} to {most:,}"
        raise UsageError(f"`{name}` must be a whole number {span}.")
    return int(value)


def as_path(name: str, value: Any) -> Path:
    if not isinstance(value, str | PathLike):
        raise UsageError(f"`{name}` must be a path, not a {type(value).__name__}.")
    return Path(value)


def yes_or_no(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"`{name}` must be True or False.")
    return value
