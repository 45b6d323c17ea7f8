"""Applies an input's `coding` to its column definitions and to their cell text."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

import polars as pl

from finesse_sde.contracts.schema import Column, ColumnType
from finesse_sde.contracts.units import in_given_units
from finesse_sde.contracts.values import Ambiguous, parse_flags
from finesse_sde.core.errors import UsageError
from finesse_sde.extracts.delimited import DelimitedFile
from finesse_sde.extracts.source import Source, header_key
from finesse_sde.settings.coding import MISSING, UNDECLARED, ColumnCoding, format_coded_value
from finesse_sde.settings.inputs import Input

TICK_MARKS = ["x", "✓", "✔", "☑", "☒", "√"]

_DECLARED_TYPES: dict[str, tuple[ColumnType, ...]] = {
    "number": ("number", "integer"),
    "boolean": ("flag",),
    "category": ("text", "category"),
}


def configure_columns(columns: Iterable[Column], input_config: Input) -> list[Column]:
    """Return `columns` with the `units` and `coding` of `input_config` attached."""
    columns = in_given_units(columns, input_config)
    for key in input_config.coding:
        if not any(_get_specificity(key, column, input_config.columns) for column in columns):
            raise UsageError(
                f"`coding` names `{key}`, which is no column that the job reads from "
                f"{input_config.path.name}. Use a name from the data dictionary, or a predictor's."
            )
    return [_attach_coding(column, input_config) for column in columns]


def mark_comma_locale(columns: list[Column], cells: pl.DataFrame, source: Source) -> list[Column]:
    """Set `is_in_comma_locale` if `cells` have no decimal point, but commas or semicolons."""
    numeric = [c for c in columns if c.type in ("number", "inferred") and c.name in cells.columns]
    if all(column.range and column.range[1] < 1000 for column in numeric):
        return columns
    text = pl.concat(cells[column.name].unique().cast(pl.String) for column in numeric)
    has_comma, has_point = (
        text.str.contains(rf"^\s*-?(?:0{mark}\d+|\d+{mark}(?:\d\d?|\d{{4,}}))\s*$").any()
        for mark in (",", r"\.")
    )
    has_semicolons = isinstance(source, DelimitedFile) and source.separator == ";"
    if has_point or not (has_comma or has_semicolons):
        return columns
    return [replace(column, is_in_comma_locale=True) for column in columns]


def select_coding(input_config: Input, columns: Iterable[Column]) -> dict[str, ColumnCoding]:
    """Return the declaration in `input_config` that applies to each of `columns`, by its name."""
    declarations = {column.name: _find_coding(column, input_config) for column in columns}
    return {name: coding for name, coding in declarations.items() if coding is not UNDECLARED}


def _get_specificity(key: str, column: Column, headings: Mapping[str, str]) -> int:
    """Rank how `key` names `column`: exactly, by a synonym, by a `*` pattern, or (0) not at all."""
    if key == column.name:
        return 3
    if "*" in key:
        return int(fnmatchcase(column.name, key))
    synonyms = {header_key(name) for name in (column.name, column.family, *column.aliases)}
    synonyms |= {header_key(headings[name]) for name in headings if header_key(name) in synonyms}
    return 2 if header_key(key) in synonyms - {""} else 0


def _find_coding(column: Column, input_config: Input) -> ColumnCoding:
    ranks = {
        key: _get_specificity(key, column, input_config.columns) for key in input_config.coding
    }
    if not any(ranks.values()):
        return UNDECLARED
    return input_config.coding[max(ranks, key=ranks.__getitem__)]


def _attach_coding(column: Column, input_config: Input) -> Column:
    coding = _find_coding(column, input_config)
    # An event's codes are valid as any type, and a stored model fixes its predictors' types.
    is_fixed = column.family not in ("", "event") or column.name in input_config.units
    if is_fixed and coding.type and column.type not in _DECLARED_TYPES[coding.type]:
        raise UsageError(
            f"`coding.{column.name}.type` is {coding.type}, but that column is always read as "
            f"type {column.type}. Remove `type`."
        )
    return apply_coding(column, coding)


def apply_coding(column: Column, coding: ColumnCoding) -> Column:
    """Return `column` with `coding`, and with its declared type if it had none."""
    declared_type = coding.type or _infer_target_type(coding)
    if column.type == "inferred" and declared_type:
        column = replace(column, type=_DECLARED_TYPES[declared_type][0])
    return replace(column, coding=coding)


def _infer_target_type(coding: ColumnCoding) -> str | None:
    """Return the type of the values that `coding.values` maps to, if it maps to any."""
    targets = [value for value in coding.values.values() if value not in (None, MISSING)]
    if not targets:
        return None
    if any(isinstance(value, str) for value in targets):
        return "category"
    return "boolean" if all(isinstance(value, bool) for value in targets) else "number"


def recode_text(text: pl.Series, coding: ColumnCoding) -> pl.Series:
    """Apply `values`, `missing` and `blank` to tidy text. A declared missing value becomes null."""
    mapping: dict[str, object] = dict.fromkeys(coding.missing or [])
    if coding.blank is not None:
        mapping[""] = coding.blank
    if coding.blank == 0:
        mapping = dict.fromkeys(TICK_MARKS, True) | mapping
    mapping |= coding.values
    if not mapping:
        return text
    exact = {
        key: None if value in (None, MISSING) else format_coded_value(value)
        for key, value in mapping.items()
    }
    normalised = {_normalise_key(key): value for key, value in exact.items()}
    _refuse_partial_reversal(text, coding, normalised)
    recoded = [exact.get(cell, normalised.get(_normalise_key(cell), cell)) for cell in text]
    return pl.Series(recoded, dtype=pl.String)


def _refuse_partial_reversal(
    text: pl.Series, coding: ColumnCoding, declared_keys: Collection[str]
) -> None:
    """Where `values` gives Y as false, an undeclared Yes must not be read as true."""
    usual = parse_flags(pl.Series(list(coding.values), dtype=pl.String))
    pairs = zip(usual, coding.values.values(), strict=True)
    if not any(flag is not None and target is (not flag) for flag, target in pairs):
        return
    for cell in text.filter(parse_flags(text).is_not_null()):
        if _normalise_key(cell) not in declared_keys:
            raise Ambiguous(
                "Its `coding` reverses yes and no, and lacks this cell's spelling of them.",
                "Add that text under `values`.",
                cell,
            )


def list_declared_levels(coding: ColumnCoding) -> list[str]:
    """Return the text that `coding` maps cells to. It is a level even if it reads "unknown"."""
    targets = [*coding.values.values(), coding.blank]
    return [value for value in targets if isinstance(value, str) and value not in ("", MISSING)]


def _normalise_key(text: str) -> str:
    """Ignore case, spacing and trailing zero decimals, so that `-99` matches `-99.0`."""
    text = " ".join(text.casefold().replace("−", "-").split())
    # Exactly three zeros may be a group of thousands.
    text = re.sub(r"^(-?\d+)[.,](?:0{1,2}|0{4,})$|^(0)[.,]000$", r"\1\2", text)
    return re.sub(r"^(-?\d+),(\d{1,2})$", r"\1.\2", text)
