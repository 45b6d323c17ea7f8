"""What the sections share that show rows of estimates and their limits."""

from collections.abc import Iterable

from finesse_sde.reports import charts
from finesse_sde.reports.document import Bullets, Details
from finesse_sde.reports.formats import Record, interval, limits_of, value
from finesse_sde.reports.source import Report
from finesse_sde.results.tables import EMPTY, TableInfo


def on_forest(label: str, row: Record, decimals: int = 3) -> charts.Estimate:
    estimate, lower, upper = map(value, limits_of(row))
    return charts.Estimate(label, estimate, lower, upper, interval(*limits_of(row), decimals))


def found(records: Iterable[Record], **equal: str) -> Record | None:
    return next((row for row in records if equal.items() <= row.items()), None)


def cell(records: Iterable[Record], decimals: int = 3, **equal: str) -> str:
    """The estimate and limits of the first row with those values."""
    row = found(records, **equal)
    return interval(*limits_of(row), decimals) if row else EMPTY


def by_question(report: Report, section: str, prefix: str) -> dict[str, list[TableInfo]]:
    """Tables of estimates, under the outcome and horizon that end their titles."""
    tables: dict[str, list[TableInfo]] = {}
    for info in report:
        if (info.section, info.kind) == (section, "Metrics") and info.name.startswith(prefix):
            tables.setdefault(info.subject, []).append(info)
    return tables


def methods(report: Report, section: str) -> list[Details]:
    records = report.records(f"{section}_methods")
    items = [f"{row['analysis']}. {row['method']}" for row in records]
    return [Details("How these were done", [Bullets(items)], unfolded=True)] if items else []
