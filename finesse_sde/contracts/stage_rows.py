"""Merges a register that has a row for each stage of a test into one row for each test.

The merge works on cell text, so that the merged rows are converted and checked like any others.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NoReturn

import polars as pl

from finesse_sde.contracts.checks import read_column
from finesse_sde.contracts.coding import recode_text
from finesse_sde.contracts.heading_keys import SEGMENT_NAMES, STAGE_SYNONYMS
from finesse_sde.contracts.schema import Column
from finesse_sde.contracts.values import NOT_KNOWN, is_nhs_number, nhs_digits, tidy
from finesse_sde.contracts.wall_motion import SEGMENTS, STAGES
from finesse_sde.core.errors import DataRefused, located
from finesse_sde.extracts.source import HANDFUL, LINE, RAGGED, header_key
from finesse_sde.settings.coding import UNDECLARED

STAGE = Column(
    "stage",
    "Stage of the test",
    "category",
    aliases=["phase", "stress_stage", "test_stage", "protocol_stage", "time_point"],
    levels={stage: synonyms[1:] for stage, synonyms in STAGE_SYNONYMS.items()},
    family="stage",
)

_TEST, _IS_REPEATED, _ROW_STAGE = "_test", "_is_repeated", "_row_stage"
_IS_POSITIVE = "_is_positive"
_ID_COLUMNS = ("nhs_number", "study_id")
_KEY_COLUMNS = (LINE, RAGGED, _TEST, _IS_REPEATED, "nhs_number", "se_date")
_ELIGIBILITY_ANSWERS = ("indication", "poor_images", "allergy")
_HOME_STAGES = {
    "lvef": "rest",
    "ischaemic_segments": "peak",
    "biphasic_response": "peak",
    "se_positive": "peak",
}
"""The stage whose value counts, for a column that a register may fill at every stage."""


@cache
def get_unstaged_columns() -> dict[str, Column]:
    """Return the measurements that belong to their row's stage, by their staged name's template."""
    definitions = {
        "hr_{}": ("hr", "Heart rate", "bpm", ["pulse"]),
        "sbp_{}": ("bp", "Blood pressure", "mmHg", ["systolic", "systolic_bp"]),
        "dbp_{}": ("dbp", "Diastolic pressure", "mmHg", ["diastolic", "diastolic_bp"]),
        "wmsi_{}": ("wmsi", "Wall motion score index", "", []),
    } | {
        f"wms_{{}}_{n:02}": (f"wms_{n:02}", label, "", [f"seg_{n:02}", f"segment_{n:02}"])
        for n, label in zip(SEGMENTS, SEGMENT_NAMES, strict=True)
    }
    return {
        template: Column(name, label, "number", unit=unit, aliases=aliases, family=name)
        for template, (name, label, unit, aliases) in definitions.items()
    }


def list_layout_columns(columns: Sequence[Column]) -> list[Column]:
    """Return `STAGE` and the unstaged columns, except any whose name one of `columns` has."""
    keys = {header_key(column.name) for column in columns}
    return [c for c in (STAGE, *get_unstaged_columns().values()) if header_key(c.name) not in keys]


def inherit_declarations(columns: Sequence[Column], layout: Sequence[Column]) -> list[Column]:
    """Apply the `coding` and `units` of `hr` to `hr_rest` and the others, unless they have any."""
    by_name = {column.name: column for column in columns}
    configured = {column.name: column for column in layout}
    for template, unstaged in get_unstaged_columns().items():
        if (origin := configured.get(unstaged.name)) is None:
            continue
        for name in map(template.format, STAGES):
            if by_name[name].coding == UNDECLARED:
                by_name[name] = replace(by_name[name], coding=origin.coding)
            if by_name[name].factor == 1 != origin.factor:
                by_name[name] = replace(by_name[name], unit=origin.unit, factor=origin.factor)
    return list(by_name.values())


def merge_stage_rows(
    cells: pl.DataFrame, columns: Sequence[Column], file: str, is_stage_mapped: bool
) -> tuple[pl.DataFrame, bool]:
    """Return `cells` with one row for each test, and whether its layout columns were used."""
    by_name = {column.name: column for column in columns}
    templates = {
        column.name: template
        for template, column in get_unstaged_columns().items()
        if column.name in cells.columns and by_name[column.name].family == column.family
    }
    has_stage = "stage" in cells.columns and by_name["stage"].family == STAGE.family
    layout_names = [*templates, *["stage"] * has_stage]
    rows = _add_test_keys(_fill_continuation_rows(cells, has_stage), by_name, file)
    is_repeated = pl.col(_IS_REPEATED)
    is_staged = has_stage and (
        is_stage_mapped
        or _count_varying_tests(rows.filter(is_repeated), "stage") > rows[_TEST].n_unique() / 4
    )
    if has_stage and not is_staged:
        # The column means something else, such as the last stage that a treadmill reached.
        rows = _add_test_keys(_fill_continuation_rows(cells, False), by_name, file)
    repeated = rows.filter(is_repeated)
    if repeated.is_empty() and not is_staged:
        return rows.drop(_TEST, _IS_REPEATED, *layout_names), False
    home_names = [name for name in _HOME_STAGES if name in rows]
    # A file to score, which needs no NHS number, may repeat a test with other pressures.
    is_register = by_name["nhs_number"].need == "required"
    has_only_sbp = "sbp" in rows and "bp" not in templates
    if (is_staged or is_register) and has_only_sbp and _count_varying_tests(repeated, "sbp"):
        templates["sbp"] = "sbp_{}"
    if is_staged and (templates or any(_count_varying_tests(repeated, n) for n in home_names)):
        rows = _move_to_stages(rows, repeated, by_name, templates, file)
    else:
        test_count = rows[_TEST].n_unique()
        names = list(templates)
        if is_register and not is_staged and repeated.height > test_count > HANDFUL:
            names += [n for n in rows.columns if n not in (*_KEY_COLUMNS, *_ELIGIBILITY_ANSWERS)]
        _refuse_unlabelled_stages(repeated, names, test_count, file)
    rows = rows.drop(layout_names)
    merged = _merge_tests(rows.filter(is_repeated), file, is_staged)
    if merged.height:
        others = rows.filter(~pl.col(_TEST).is_in(merged[_TEST].implode()).fill_null(False))
        rows = pl.concat([others, merged.select(rows.columns).cast(rows.schema)]).sort(LINE)
    return rows.drop(_TEST, _IS_REPEATED), is_staged


def _get_text(name: str) -> pl.Expr:
    """Return the cells of a column, or null where they are blank."""
    return pl.col(name).cast(pl.String).str.strip_chars().replace("", None)


def _normalise_text(name: str) -> pl.Expr:
    """Return text that is equal for `49` and `49.0`, or `F` and `f`, and null if not known."""
    text = _get_text(name).str.to_lowercase()
    number = text.cast(pl.Float64, strict=False).cast(pl.String)
    return pl.when(~text.is_in(NOT_KNOWN)).then(pl.coalesce(number, text)).alias(name)


def _count_varying_tests(rows: pl.DataFrame, name: str) -> int:
    value_counts = rows.group_by(_TEST).agg(_normalise_text(name).drop_nulls().n_unique())
    return int((value_counts[name] > 1).sum())


def _fill_continuation_rows(cells: pl.DataFrame, has_stage: bool) -> pl.DataFrame:
    """Give a stage's row the test of the row above if it has no patient, as under a merged cell."""
    identifiers = [name for name in (*_ID_COLUMNS, "date_of_birth") if name in cells.columns]
    keys = identifiers if has_stage and identifiers else [*identifiers, "se_date"]
    is_keyless = cells.select(pl.all_horizontal(_get_text(name).is_null() for name in keys))
    names = ["stage"] if has_stage else [n for n in cells.columns if n not in (*keys, LINE, RAGGED)]
    if not (names and is_keyless.to_series().any()):
        return cells
    has_values = pl.any_horizontal(_get_text(name).is_not_null() for name in names)
    is_continuation = pl.lit(is_keyless.to_series()) & has_values
    # With no stage column, a few such rows are totals or notes.
    minimum_count = 1 if has_stage else max(3, cells.height / 3)
    if cells.select(is_continuation.sum()).item() < minimum_count:
        return cells
    first_row = pl.when(~is_continuation).then(pl.int_range(pl.len())).forward_fill()
    return cells.with_columns(
        _get_text(name).fill_null(_get_text(name).gather(first_row))
        for name in (*identifiers, "se_date")
    )


def _add_test_keys(cells: pl.DataFrame, columns: Mapping[str, Column], file: str) -> pl.DataFrame:
    """Add `_TEST`, which identifies the row's patient and day, or is null if either is unknown."""
    absent = pl.Series(dtype=pl.String).clear(cells.height)
    numbers, study_ids = (cells.get_column(n, default=absent).cast(pl.String) for n in _ID_COLUMNS)
    digits = pl.lit(nhs_digits(numbers))
    patient = pl.coalesce(
        pl.when(is_nhs_number(digits)).then(digits), pl.lit(tidy(study_ids)).replace("", None)
    )
    dated = cells.select(LINE, text=pl.when(~pl.col(RAGGED)).then(_get_text("se_date")))
    days = pl.lit(read_column(dated, columns["se_date"], file)[0]).to_physical()
    keys = pl.select(pl.concat_str(patient, days, separator=" ")).to_series()
    is_repeated = keys.is_not_null() & keys.is_duplicated()
    return cells.with_columns(keys.alias(_TEST), is_repeated.alias(_IS_REPEATED))


def _move_to_stages(
    rows: pl.DataFrame,
    repeated: pl.DataFrame,
    columns: Mapping[str, Column],
    templates: Mapping[str, str],
    file: str,
) -> pl.DataFrame:
    """Copy each unstaged measurement to the column of its row's stage."""
    stage_column = columns["stage"]
    stages = read_column(rows.select(LINE, text="stage"), stage_column, file)[0]
    stage_text = tidy(rows["stage"].cast(pl.String)).fill_null("")
    is_skipped = recode_text(stage_text, stage_column.coding or UNDECLARED).is_null()
    varying = [n for n in _HOME_STAGES if n in rows and _count_varying_tests(repeated, n)]
    has_values = pl.any_horizontal(_normalise_text(n).is_not_null() for n in templates or varying)
    for line in rows.filter(stages.is_null() & ~is_skipped, has_values, ~pl.col(RAGGED))[LINE][:1]:
        problem = f"The row has measurements, and its stage is none of {', '.join(STAGES)}."
        remedy = (
            "Map it with `coding: {stage: {values: {Their text: peak}}}`, or skip such rows by "
            "listing it under `missing` in the same place."
        )
        raise DataRefused(located(problem, remedy, file=file, line=line, column="stage"))
    stage_of_row = pl.col(_ROW_STAGE)
    moved = {}
    for name, template in templates.items():
        for stage in STAGES:
            target, value = (
                template.format(stage),
                pl.when(stage_of_row == stage).then(_get_text(name)),
            )
            if stage in stages:
                moved[target] = value.fill_null(_get_text(target)) if target in rows else value
    for name in varying:
        moved[name] = pl.when(stage_of_row == _HOME_STAGES[name]).then(_get_text(name))
    if "se_positive" in varying:
        # Ischaemia may appear at low dose, which ends the test, or only in recovery.
        results = read_column(rows.select(LINE, text="se_positive"), columns["se_positive"], file)[
            0
        ]
        is_positive = pl.col(_IS_POSITIVE) & (stage_of_row != "rest")
        first_positive = _get_text("se_positive").filter(is_positive).first().over(_TEST)
        rows = rows.with_columns(results.alias(_IS_POSITIVE))
        moved["se_positive"] = first_positive.fill_null(moved["se_positive"])
    rows = rows.with_columns(stages.alias(_ROW_STAGE)).with_columns(**moved)
    return rows.drop(_ROW_STAGE, _IS_POSITIVE, *{"sbp"} & templates.keys(), strict=False)


def _refuse_unlabelled_stages(
    repeated: pl.DataFrame, names: Collection[str], test_count: int, file: str
) -> None:
    for name in names:
        if _count_varying_tests(repeated, name) > test_count / 2:
            problem = (
                "Most tests have several rows with different values, as if one for each stage."
            )
            remedy = "Name the column that gives the stage, as `columns: {stage: Its heading}`."
            raise DataRefused(located(problem, remedy, file=file, column=name))


def _merge_tests(repeated: pl.DataFrame, file: str, is_staged: bool) -> pl.DataFrame:
    """Return one row for each test whose rows agree and complete one another.

    Unless `is_staged`, rows that conflict and cover the same stages are left as separate tests.
    """
    names = [name for name in repeated.columns if name not in _KEY_COLUMNS]
    # Exact copies are commoner than stages, and need no comparison column by column.
    if not is_staged:
        repeated = repeated.filter(pl.struct(_TEST, *names).hash().n_unique().over(_TEST) > 1)
    if repeated.is_empty() or not names:
        return repeated.clear()
    values = repeated.select(_TEST, LINE, *map(_normalise_text, names))
    conflicts = values.group_by(_TEST, maintain_order=True).agg(
        pl.col(LINE), pl.col(names).drop_nulls().n_unique() > 1
    )
    conflicts = conflicts.filter(pl.any_horizontal(names))
    refused = conflicts
    if not is_staged:
        answers = [pl.col(name) for name in _ELIGIBILITY_ANSWERS if name in names]
        is_partial = pl.col(_TEST).is_in(_find_partial_tests(values, names).implode())
        refused = conflicts.filter(is_partial, ~pl.any_horizontal(False, *answers))
    for test in refused.head(1).to_dicts():
        _refuse_conflict(file, test[LINE], next(name for name in names if test[name]))

    value_count = pl.sum_horizontal(pl.col(names).is_not_null())
    union_count = pl.sum_horizontal(pl.col(names).is_not_null().any())
    counts = values.group_by(_TEST).agg(_is_split=value_count.max() < union_count)
    tests = counts.filter(pl.col("_is_split") | is_staged).join(conflicts, _TEST, how="anti")
    # A value outranks a "not known", which outranks a blank.
    first_values = (
        pl.coalesce(
            _get_text(name).filter(_normalise_text(name).is_not_null()).first(),
            _get_text(name).drop_nulls().first(),
        )
        for name in names
    )
    keys = [name for name in _KEY_COLUMNS if name in repeated and name != _TEST]
    selected = repeated.join(tests, _TEST, how="semi", maintain_order="left")
    return selected.group_by(_TEST).agg(pl.col(keys).first(), *first_values)


def _find_partial_tests(values: pl.DataFrame, names: Sequence[str]) -> pl.Series:
    """Return the tests in which only some rows have values at rest, or only some at peak."""
    differs = []
    for stage in ("rest", "peak"):
        staged = [name for name in names if f"_{stage}" in name or _HOME_STAGES.get(name) == stage]
        if staged:
            differs.append(pl.any_horizontal(pl.col(staged).is_not_null()).n_unique() > 1)
    return (
        values.group_by(_TEST)
        .agg(_differs=pl.any_horizontal(False, *differs))
        .filter("_differs")[_TEST]
    )


def _refuse_conflict(file: str, lines: Sequence[int], name: str) -> NoReturn:
    problem = f"Lines {lines[0]} to {lines[-1]} hold stages of one test, and disagree here."
    remedy = (
        "Correct one of them, or remove the rows of a repeated test. If the column belongs to "
        "each stage, list its heading under `unused`."
    )
    raise DataRefused(located(problem, remedy, file=file, line=lines[0], column=name))
