"""Columns that a file holds in another unit than ours."""

from collections.abc import Iterable
from dataclasses import replace

from finesse_sde.contracts.schema import Column, load_contract
from finesse_sde.core.errors import UsageError
from finesse_sde.settings.inputs import Input

MAX_MEDIAN_WEIGHT_KG = 135

_CONVERSIONS = {
    "kg": {"kg": 1.0, "g": 0.001, "lb": 0.45359237, "st": 6.35029318},
    "cm": {"cm": 1.0, "m": 100.0, "mm": 0.1, "in": 2.54},
    "mmHg": {"mmHg": 1.0, "kPa": 7.500617},
    "%": {"%": 1.0, "fraction": 100.0},
    "years": {"years": 1.0, "months": 1 / 12, "days": 1 / 365.25},
}
_DERIVED_UNITS = {"age": "years", "qrisk3": "%"}


def in_given_units(columns: Iterable[Column], given: Input) -> list[Column]:
    """The columns, each with the factor that turns the file's values into ours."""
    by_name = {column.name: column for column in columns}
    for name, unit in given.units.items():
        column = by_name.get(name)
        if column is None or column.type not in ("number", "inferred"):
            raise UsageError(f"`units` names `{name}`, which is no column of measurements here.")
        if isinstance(unit, str):
            by_name[name] = replace(column, type="number", unit=unit, factor=_factor(column, unit))
        else:
            by_name[name] = replace(column, type="number", factor=unit)
    return list(by_name.values())


def _factor(column: Column, unit: str) -> float:
    # A ready table's column has no unit, unless it has one of the register's names.
    known = load_contract("stress_echo").columns.get(column.name, column)
    units = _CONVERSIONS.get(known.unit or _DERIVED_UNITS.get(column.name, ""), {})
    if unit not in units:
        named = f"one of {', '.join(units)}, or " if units else ""
        raise UsageError(f"`units.{column.name}` must be {named}a number to multiply by.")
    return units[unit]
