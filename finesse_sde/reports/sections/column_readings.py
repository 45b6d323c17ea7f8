"""How each column of the user's files was read, and which predictors were too sparse to use."""

from collections.abc import Iterable, Mapping
from typing import Any

from finesse_sde.reports.document import Block, Details, Section, Table
from finesse_sde.reports.source import Report

ORDER = 42

_COUNTS = {"n_values": "Values", "n_missing": "Missing", "n_invalid": "Discarded"}
_MAX_OPEN_ROWS = 25


def blocks(report: Report) -> list[Block]:
    content = build_reading_blocks(report.records("column_readings"))
    content += build_reading_blocks(report.records("pet_column_readings"), "the table of scans")
    sparse_rows = [
        [record["predictor"], f"{int(record['n_values']):,}", f"{int(record['n']):,}"]
        for record in report.records("sparse_predictors")
    ]
    if sparse_rows:
        caption = "Nearly empty predictors, left out of models and regressions"
        content.insert(0, Table(caption, ["Predictor", "People with a value", "Of"], sparse_rows))
    return [Section("How the columns were read", content)] if content else []


def build_reading_blocks(
    records: Iterable[Mapping[str, Any]], file_name: str = "the input file"
) -> list[Block]:
    """Return a table of `ColumnReading.as_row` records, collapsed if it is long."""
    rows = [
        [
            record["column"],
            record["read_as"],
            record["coding"] or "",
            *(f"{int(record[key]):,}" for key in _COUNTS),
        ]
        for record in records
    ]
    if not rows:
        return []
    notes = ["A discarded value was unreadable or implausible."]
    if any("integer codes" in row[1] for row in rows):
        notes.append(
            "If integer codes name unordered answers, declare the column as type: category under "
            "coding, so that each has its own term."
        )
    columns = ["Column", "Read as", "Declared under coding", *_COUNTS.values()]
    table = Table(f"Columns of {file_name}", columns, rows, notes, text_columns=3)
    return [table if len(rows) <= _MAX_OPEN_ROWS else Details(table.caption, [table])]
