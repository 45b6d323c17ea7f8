"""Turns other people's columns into the predictors that a frozen model was trained on.

A linked cohort's model has the register's names, units and levels, and its derived predictors are
worked out afresh. A table's model has that table's own.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import polars as pl

from finesse_sde.contracts.predictors import predictor_columns
from finesse_sde.contracts.schema import Column, ColumnType, load_contract
from finesse_sde.contracts.values import convert
from finesse_sde.core.errors import UsageError
from finesse_sde.features.catalogue import describe
from finesse_sde.features.derived import derive_features
from finesse_sde.models.inputs import Input
from finesse_sde.models.storage import StoredModel
from finesse_sde.settings.external import IMPUTE, Filling
from finesse_sde.settings.qrisk3 import Qrisk3

_TYPES: dict[str, ColumnType] = {"number": "number", "flag": "flag", "category": "text"}
_ALWAYS_READ = [
    Column("age", "Age", "number", unit="years", range=(0, 140)),
    Column("qrisk3", "QRISK3", "number", unit="%", range=(0, 100)),
]
_FLAG_LEVELS = {"yes": "true", "no": "false"}


def inputs_of(models: Iterable[StoredModel]) -> list[Input]:
    """Each predictor that any of them needs, once."""
    return list({each.name: each for stored in models for each in stored.model.inputs}.values())


def label_of(name: str, stored: StoredModel) -> str:
    return describe(name).label if stored.is_linked else name


def unit_of(name: str, stored: StoredModel) -> str:
    return describe(name).unit if stored.is_linked else ""


def own_columns(models: Sequence[StoredModel]) -> list[Column]:
    """What the models read beyond the register's clinical columns."""
    is_linked = models[0].is_linked
    columns = {column.name: column for column in _ALWAYS_READ} if is_linked else {}
    # `ethnic_group` is another heading for `ethnicity`, from which it is derived.
    known = {*load_contract("stress_echo").columns, *columns, "ethnic_group"} if is_linked else ()
    for each in inputs_of(models):
        if each.name not in known:
            (column,) = predictor_columns([each.name])
            columns[each.name] = replace(column, type=_TYPES[each.kind], need="optional")
    return list(columns.values())


def with_spellings(column: Column, levels: Mapping[str, Mapping[str, list[str]]]) -> Column:
    """The column, with the job's spellings of its levels in place of any that they clash with."""
    given = dict(levels.get(column.name, {}))
    if not given:
        return column
    if column.type == "flag":
        given = {_FLAG_LEVELS.get(level, level): words for level, words in given.items()}
    allowed = {"flag": _FLAG_LEVELS.values(), "category": column.levels, "text": given}
    if unknown := given.keys() - set(allowed.get(column.type, ())):
        raise UsageError(f"`levels` names `{min(unknown)}`, which is no level of `{column.name}`.")
    taken = {word.lower() for words in given.values() for word in words}
    kept = {level: [w for w in words if w not in taken] for level, words in column.levels.items()}
    return replace(column, levels=kept | {k: kept.get(k, []) + words for k, words in given.items()})


def as_text(column: pl.Series) -> pl.Series:
    """As it was probably typed."""
    if column.dtype == pl.Boolean:
        return column.replace_strict({True: "yes", False: "no"}, return_dtype=pl.String)
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def with_derived(tests: pl.DataFrame, own: Collection[str], settings: Qrisk3) -> pl.DataFrame:
    """A derived predictor that the file gives is kept, and worked out where it does not."""
    tests = tests.with_columns(pl.col("age").floor())
    derived = derive_features(tests, None, settings)
    return derived.with_columns(
        tests[name].fill_null(derived[name].cast(tests[name].dtype)) for name in own
    )


def conformed(features: pl.DataFrame, inputs: Iterable[Input]) -> pl.DataFrame:
    """With a column for every input, and each level spelt as the model spells it."""
    columns = []
    for each in inputs:
        column = features.get_column(each.name, default=None)
        if column is None:
            column = pl.repeat(None, len(features), dtype=pl.Float64, eager=True).alias(each.name)
        if each.kind == "category":
            text, spelt = as_text(column), {level.lower(): level for level in each.levels}
            column = text.str.to_lowercase().replace_strict(spelt, default=text)
        columns.append(column)
    return features.with_columns(columns)


def filled(
    features: pl.DataFrame, inputs: Iterable[Input], fillings: Mapping[str, Filling]
) -> pl.DataFrame:
    """Gaps take the job's value, where it gives one. The rest are left for the model to impute."""
    return features.with_columns(
        pl.col(each.name)
        .cast(pl.String if each.kind == "category" else pl.Float64)
        .fill_null(_filling(each, fillings[each.name]))
        for each in inputs
        if fillings.get(each.name, IMPUTE) != IMPUTE
    )


def _filling(each: Input, given: Filling) -> float | str:
    text = as_text(pl.Series([given]))
    if each.kind == "category":
        if text.item() in each.levels:
            return text.item()
        allowed = f"one of {', '.join(each.levels)}"
    else:
        column = Column(each.name, each.name, _TYPES[each.kind])
        if (value := convert(text, column)[0].item()) is not None:
            return float(value)
        allowed = "a number" if each.kind == "number" else "true or false"
    raise UsageError(f"`missing_predictors.{each.name}` must be `{IMPUTE}`, or {allowed}.")


def describe_absent(file: str, names: Sequence[str], section: str) -> str:
    return (
        f"{file} does not give these predictors, which the model needs: {', '.join(names)}. Add "
        f"them or their sources, or say how to do without each, as `{section}: "
        f"{{missing_predictors: {{{names[0]}: {IMPUTE}}}}}`."
    )
