"""Tables that are shown as they stand."""

from collections.abc import Sequence

from finesse_sde.reports.document import Block, Table
from finesse_sde.reports.formats import p_value, significant
from finesse_sde.reports.source import Report

MOST_ROWS = 500


def plain_table(report: Report, name: str) -> Table:
    info, printed = report.info(name), report.text(name)
    is_number = {column.name: column.dtype.is_numeric() for column in report.numbers(name)}
    filled = [column.name for column in printed if column.null_count() < len(column)]
    columns = sorted(filled or printed.columns, key=is_number.__getitem__)

    def cell(column: str, text: str | None) -> str:
        if text is None or not is_number[column]:
            return text or ""
        return p_value(text) if column == "p_value" else significant(text)

    rows = printed.select(columns).head(MOST_ROWS).iter_rows()
    cut = f"The first {MOST_ROWS} rows; {name}.csv has them all." * (len(printed) > MOST_ROWS)
    return Table(
        info.title,
        [column.replace("_", " ") for column in columns],
        [[cell(*pair) for pair in zip(columns, row, strict=True)] for row in rows],
        [note for note in (info.description, cut, info.notes) if note],
        text_columns=sum(not is_number[column] for column in columns),
    )


def settings_table(
    report: Report, *names: str, columns: Sequence[str] = ("Step", "Method")
) -> list[Block]:
    """Those tables of settings as one, under the first one's title."""
    found = [name for name in names if report.records(name)]
    rows = [[*pair] for name in found for pair in report.settings(name).items()]
    return [Table(report.info(found[0]).title, columns, rows, text_columns=2)] if found else []
