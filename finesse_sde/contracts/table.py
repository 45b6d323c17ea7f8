"""Reads any user's table under a contract."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from finesse_sde.contracts.checks import (
    FAULTS,
    QUARANTINED,
    SPOILED,
    RowRule,
    check_rows,
    faults_at,
    read_column,
)
from finesse_sde.contracts.coding import configure_columns, mark_comma_locale
from finesse_sde.contracts.headings import (
    describe_missing_column,
    open_table,
    refuse_reordered_header,
)
from finesse_sde.contracts.opt_out_columns import find_unread_headings, refuse_opt_out_headings
from finesse_sde.contracts.readings import ColumnReading
from finesse_sde.contracts.schema import Column
from finesse_sde.core.errors import LINES_PER_SHEET, DataRefused, located
from finesse_sde.extracts.source import HANDFUL, LINE, RAGGED
from finesse_sde.settings.inputs import Input

UNUSABLE_SHARE = 0.01
IS_QUARANTINED = "_quarantined"


@dataclass(frozen=True)
class Table:
    """Typed rows, with `LINE` and `IS_QUARANTINED`, and what was wrong with them."""

    file: str
    rows: pl.DataFrame
    faults: pl.DataFrame
    given: Collection[str]
    """The columns that the file has. The others are null."""
    readings: Sequence[ColumnReading] = ()
    """How each of those was read, in a file that takes `coding`."""

    @property
    def usable(self) -> pl.DataFrame:
        return self.rows.filter(~pl.col(IS_QUARANTINED)).drop(LINE, IS_QUARANTINED)

    @property
    def quarantined(self) -> int:
        return int(self.rows[IS_QUARANTINED].sum())

    @property
    def quarantine(self) -> pl.DataFrame:
        """The faults for which rows were quarantined."""
        return self.faults.filter(pl.col("effect") == QUARANTINED)

    @property
    def unusable(self) -> int:
        """Rows that were quarantined, or that lost a value which an outcome needs."""
        return self.faults.filter(pl.col("effect").is_in([QUARANTINED, SPOILED]))["line"].n_unique()

    def with_faults(self, more: pl.DataFrame) -> Table:
        faults = pl.concat([self.faults, more]).sort("line", maintain_order=True)
        lines = faults.filter(pl.col("effect") == QUARANTINED)["line"]
        rows = self.rows.with_columns(pl.col(LINE).is_in(lines.implode()).alias(IS_QUARANTINED))
        return replace(self, rows=rows, faults=faults)

    def fault_counts(self, earlier: Sequence[Mapping[str, Any]] = ()) -> list[dict[str, Any]]:
        """Each kind of fault, commonest first, with those counted in `earlier` rows of the file."""
        found = self.faults.rename({"line": "first_line"}).with_columns(n=pl.lit(1, pl.Int64))
        both = pl.concat([pl.DataFrame(earlier, schema=found.schema), found])
        counts = both.group_by("column", "rule", "effect").agg(
            pl.col("n").sum(), pl.col("first_line").min()
        )
        return counts.sort("n", "column", "rule", descending=[True, False, False]).to_dicts()

    def warnings(self) -> list[str]:
        return [describe_fault(self.file, fault) for fault in self.fault_counts()]

    def refuse_if_unusable(self, tolerate: bool = True) -> None:
        """Stop at more than 1% of rows and a handful; or, unless `tolerate`, at any."""
        if self.unusable > (unusable_allowance(self.rows.height) if tolerate else 0):
            raise DataRefused(
                describe_unusable(self.file, self.unusable, self.rows.height, self.fault_counts())
            )


def unusable_allowance(rows: int) -> float:
    return max(HANDFUL, UNUSABLE_SHARE * rows)


def describe_fault(file: str, fault: Mapping[str, str | int]) -> str:
    rows = "1 row" if fault["n"] == 1 else f"{fault['n']:,} rows, from this line on"
    return located(
        f"It {fault['rule']}",
        f"({rows}: {fault['effect']}).",
        file=file,
        line=int(fault["first_line"]),
        column=str(fault["column"]) or None,
    )


def describe_unusable(
    file: str, unusable: int, rows: int, faults: Iterable[Mapping[str, str | int]]
) -> str:
    causes = [describe_fault(file, f) for f in faults if f["effect"] in (QUARANTINED, SPOILED)]
    summary = f"{file}: {unusable:,} of {rows:,} rows are unusable. Correct or replace them."
    return "\n  ".join([summary, *causes[:3]])


def read_table(
    given: Input, columns: Iterable[Column], rules: Sequence[RowRule] = (), has_coding: bool = True
) -> Table:
    """Read the file that a job's input names. The caller decides how many faults to bear.

    Unless `has_coding`, no setting could resolve an ambiguous column, so none is looked for.
    """
    configured = configure_columns(columns, given) if has_coding else list(columns)
    source, positions = open_table(given, configured)
    require_columns(source.path.name, configured, positions)
    if any(column.name == "opted_out" for column in configured):
        unread = find_unread_headings(source, positions.values(), given)
        refuse_opt_out_headings(source, unread, is_mapped="opted_out" in positions)
    cells = source.read(positions)
    configured = mark_comma_locale(configured, cells, source)
    table = check_table(source.path.name, cells, configured, rules)
    refuse_reordered_header(source, positions, cells.filter(table.rows[IS_QUARANTINED]))
    return table


def require_columns(file: str, columns: Iterable[Column], given: Collection[str]) -> None:
    for column in columns:
        if column.need in ("required", "column") and column.name not in given:
            raise DataRefused(describe_missing_column(file, column.name))


def _check_each_sheet(cells: pl.DataFrame, column: Column, file: str) -> None:
    """Refuse ticks or month-first dates on one sheet, which the other sheets would hide."""
    if column.coding is not None and column.type in ("flag", "date"):
        sheets = cells.with_columns(sheet=pl.col(LINE) // LINES_PER_SHEET).partition_by("sheet")
        for sheet in sheets if len(sheets) > 1 else []:
            read_column(sheet, column, file)


def check_table(
    file: str, cells: pl.DataFrame, columns: Iterable[Column], rules: Sequence[RowRule] = ()
) -> Table:
    """Convert and check text that `Source.read` gave. Columns with no definition pass through."""
    wanted = list(columns)
    ragged = cells[[LINE]].filter(cells[RAGGED])
    faults = [
        FAULTS.to_frame(),
        faults_at(ragged, "", pl.lit("must have as many cells as the header"), QUARANTINED),
    ]
    readings = []
    converted = {series.name: series for series in cells.drop(RAGGED)}
    for column in wanted:
        if column.name in converted:
            text = pl.DataFrame({LINE: cells[LINE], "text": converted[column.name]})
            if ragged.height:
                text = text.with_columns(text=pl.when(~cells[RAGGED]).then("text"))
            converted[column.name], found, reading = read_column(text, column, file)
            readings += [reading] if reading else []
            _check_each_sheet(text, column, file)
            if found.height:
                faults.append(found.join(ragged, left_on="line", right_on=LINE, how="anti"))
        else:
            converted[column.name] = pl.Series(dtype=column.dtype).clear(cells.height)
    rows, between_columns = check_rows(pl.DataFrame(converted), rules)
    given = [column.name for column in wanted if column.name in cells.columns]
    return Table(file, rows, pl.concat(faults), given, readings).with_faults(between_columns)
