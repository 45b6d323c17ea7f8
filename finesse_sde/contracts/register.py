"""The site's register of tests, and the pseudonymised cohort that is made from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from finesse_sde.contracts.ambiguity import is_heavy_loss
from finesse_sde.contracts.checks import QUARANTINED, SET_MISSING, RowRule
from finesse_sde.contracts.chi_numbers import quarantine_short_numbers
from finesse_sde.contracts.coding import configure_columns, mark_comma_locale
from finesse_sde.contracts.embedded_coding import apply_embedded_coding
from finesse_sde.contracts.headings import open_table, refuse_reordered_header
from finesse_sde.contracts.opt_out_columns import (
    find_flag_headings,
    find_unread_headings,
    name_unheaded_columns,
    refuse_opt_out_headings,
)
from finesse_sde.contracts.predictors import predictor_columns, refuse_identifiers
from finesse_sde.contracts.schema import Column, load_contract
from finesse_sde.contracts.stage_rows import (
    inherit_declarations,
    list_layout_columns,
    merge_stage_rows,
)
from finesse_sde.contracts.table import Table, check_table, require_columns
from finesse_sde.contracts.units import MAX_MEDIAN_WEIGHT_KG
from finesse_sde.contracts.values import format_setting, nhs_digits
from finesse_sde.contracts.wall_motion import STAGES, agreement_rules, with_test_result
from finesse_sde.contracts.words import PRESSURE_PATTERN
from finesse_sde.core.errors import DataRefused, UsageError, located
from finesse_sde.extracts.source import HANDFUL, RAGGED, header_key
from finesse_sde.settings.inputs import Input

ELIGIBILITY_COLUMNS = ("indication", "opted_out", "poor_images", "allergy")
TYPED_NUMBER = "_typed_number"
"""The NHS number's cell, valid or not, by which the hospital finds a record to correct."""

_BELOW_SYSTOLIC = "must be below the systolic pressure"
_RESERVED = ("studyid", "age", "testrisk", "person", "line", "declaredcoding")


@dataclass(frozen=True)
class Register:
    table: Table
    notes: int
    """Rows such as totals and footnotes, which are about no patient."""
    unused: list[int]
    """The columns that were not read, counted from 1."""
    unread_flags: list[str]
    """The headings of the unread columns that hold yes/no values, or may record consent."""
    merged_row_count: int
    """The rows of stages that were merged into an earlier row of their test."""


def clinical_columns(extra_predictors: Sequence[str]) -> list[Column]:
    """What is known about a test besides whose it is and whether it is eligible."""
    contract = load_contract("stress_echo").columns.values()
    taken = {*_RESERVED, *(header_key(column.name) for column in contract)}
    extras = predictor_columns(extra_predictors)
    for extra in extras:
        if header_key(extra.name) in taken:
            raise UsageError(
                f"`{extra.name}` is one of our columns: take it out of `extra_predictors`."
            )
    kept = [c for c in contract if not c.identifier and c.name not in ELIGIBILITY_COLUMNS]
    return kept + extras


def read_register(given: Input, extra_predictors: Sequence[str]) -> Register:
    contract = load_contract("stress_echo").columns
    born_first = RowRule(
        "se_date",
        "must be after the date of birth",
        pl.col("se_date") > pl.col("date_of_birth"),
        QUARANTINED,
    )
    own = [c for c in contract.values() if c.identifier or c.name in ELIGIBILITY_COLUMNS]
    return read_tests(given, own, extra_predictors, [born_first])


def read_tests(
    given: Input,
    own_columns: Sequence[Column],
    extra_predictors: Sequence[str],
    own_rules: Sequence[RowRule] = (),
) -> Register:
    """A table of tests: the clinical columns, beside those that say whose each test is."""
    columns = [*own_columns, *clinical_columns(extra_predictors)]
    # The pseudonymised cohort has no NHS numbers, and always has one row for each person.
    may_have_stages = any(column.name == "nhs_number" for column in columns)
    layout = list_layout_columns(columns) if may_have_stages else []
    configured = configure_columns([*columns, *layout], given)
    columns = inherit_declarations(configured[: len(columns)], configured[len(columns) :])
    source, positions = open_table(given, configured)
    require_columns(source.path.name, columns, positions)
    cells = source.read(positions)
    row_count = cells.height
    if may_have_stages:
        is_mapped = "stage" in given.columns
        cells, is_staged = merge_stage_rows(cells, configured, source.path.name, is_mapped)
        for column in [] if is_staged else layout:
            positions.pop(column.name, None)
    unread = find_unread_headings(source, positions.values(), given)
    refuse_opt_out_headings(source, unread, is_mapped="opted_out" in positions)
    dated = pl.any_horizontal(
        pl.col(column.name).cast(pl.String).str.contains(r"\d.*\d.*\d.*\d.*\d")
        for column in columns
        if column.need == "required"
    )
    is_record = dated.fill_null(False) | pl.col(RAGGED)
    records = cells.filter(is_record)
    refuse_reordered_header(source, positions, cells.filter(~is_record))
    if "nhs_number" in positions:
        typed = nhs_digits(records["nhs_number"].cast(pl.String))
        records = records.with_columns(typed.alias(TYPED_NUMBER))
    records = _add_diastolic_cells(records)
    columns = mark_comma_locale(apply_embedded_coding(columns, records), records, source)
    table = check_table(source.path.name, records, columns, [*own_rules, *_clinical_rules()])
    if "nhs_number" in positions:
        table = quarantine_short_numbers(table, records["nhs_number"], TYPED_NUMBER)
    _refuse_swapped_pressures(table, columns)
    if may_have_stages and "weight_kg" not in given.units:
        _refuse_pounds(table)
    refuse_identifiers(table, extra_predictors, given.columns)
    table = replace(table, rows=with_test_result(table.rows))
    return Register(
        table,
        cells.height - records.height,
        [index + 1 for index in unread],
        find_flag_headings(source, unread | name_unheaded_columns(source, given)),
        row_count - cells.height,
    )


def _add_diastolic_cells(cells: pl.DataFrame) -> pl.DataFrame:
    """Fill each empty diastolic cell from a systolic cell that holds both, as `120/80`."""
    for stage in STAGES:
        systolic, diastolic = f"sbp_{stage}", f"dbp_{stage}"
        if systolic not in cells.columns:
            continue
        text = pl.col(systolic).cast(pl.String).str.strip_chars()
        pairs = cells.select(pl.when(text.str.contains(PRESSURE_PATTERN)).then(text)).to_series()
        if pairs.count():
            own = cells.get_column(diastolic, default=pairs).cast(pl.String).replace("", None)
            cells = cells.with_columns(own.fill_null(pairs).alias(diastolic))
    return cells


def _refuse_swapped_pressures(table: Table, columns: Sequence[Column]) -> None:
    """Discarding the diastolic values of swapped columns would keep the wrong systolic ones."""
    faults = table.faults.filter(rule=_BELOW_SYSTOLIC)
    for column in columns if faults.height else []:
        lines = faults.filter(column=column.name)["line"]
        is_accepted = column.coding and column.coding.invalid
        total_count = lines.len() + table.rows[column.name].count()
        if is_heavy_loss(lines.len(), total_count) and not is_accepted:
            problem = f"It {_BELOW_SYSTOLIC}, and {lines.len():,} of its values are not."
            remedy = (
                "Check the two headings under `columns`. If the values are errors, give "
                f"{format_setting(column, 'invalid: missing')}."
            )
            raise DataRefused(
                located(problem, remedy, file=table.file, line=lines[0], column=column.name)
            )


def _refuse_pounds(table: Table) -> None:
    """Nearly every weight in pounds is within the range for kilograms."""
    weights = table.rows["weight_kg"].drop_nulls()
    if weights.len() > HANDFUL and (weights > MAX_MEDIAN_WEIGHT_KG).sum() > weights.len() / 2:
        problem = f"Most values are over {MAX_MEDIAN_WEIGHT_KG}, so they may be in pounds."
        remedy = "Give `units: {weight_kg: lb}`, or `kg`."
        raise DataRefused(located(problem, remedy, file=table.file, column="weight_kg"))


def _clinical_rules() -> list[RowRule]:
    pressures = [
        RowRule(
            f"dbp_{stage}",
            _BELOW_SYSTOLIC,
            pl.col(f"dbp_{stage}") < pl.col(f"sbp_{stage}"),
            SET_MISSING,
        )
        for stage in STAGES
    ]
    return [*pressures, *agreement_rules()]
