"""The candidate predictors, and the extent and pattern of their missing values."""

from finesse_sde.core.wording import listed
from finesse_sde.reports import charts
from finesse_sde.reports.document import Block, Details, Figure, Paragraph, Row, Section, Table
from finesse_sde.reports.formats import Record, grouped, in_sentence, number, value
from finesse_sde.reports.source import Report
from finesse_sde.results.rows import PEOPLE

ORDER = 40
_MOST_BARS = 15


def blocks(report: Report) -> list[Block]:
    content = [*_overview(report), *_extent(report), *_per_person(report), *_patterns(report)]
    content += _full_list(report)
    return [Section("Predictors and missing values", content)] if content else []


def people_and_percent(record: Record) -> str:
    """`120 (5.3%)` from a row of characteristics, or the marker that stands for it."""
    count = number(record["n"])
    if not value(record["n"]) or value(record["percent"]) is None:
        return count
    return f"{count} ({number(record['percent'], 1, unit='%')})"


def described(report: Report, name: str) -> list[Record]:
    """The rows of a table of characteristics, without the one that gives its population."""
    return [record for record in report.records(name) if record["variable"] != PEOPLE]


def _overview(report: Report) -> list[Block]:
    available = grouped(report.records("predictors", available="yes"), "block")
    if not available:
        return []
    sizes = listed(f"{in_sentence(block)} ({len(rows)})" for block, rows in available.items())
    absent = len(report.records("predictors", available="no"))
    lacking = f" The data hold no value for {absent} more." if absent else ""
    return [
        Paragraph(
            f"There are {sum(map(len, available.values()))} candidate predictors, all known on the "
            f"day of the test. Their blocks are {sizes}.{lacking}"
        )
    ]


def _extent(report: Report) -> list[Block]:
    gaps = [row for row in described(report, "missing_values") if value(row["percent"])]
    if not gaps:
        return []
    # Every predictor from HES is missing for the same people.
    history = [row for row in gaps if row["heading"] == "Hospital history"]
    gaps = [row for row in gaps if row not in history]
    gaps += [row | {"variable": row["heading"]} for row in history[:1]]
    gaps.sort(key=lambda row: -float(row["percent"]))
    bars = [
        charts.Estimate(row["variable"], float(row["percent"]) / 100, text=people_and_percent(row))
        for row in gaps[:_MOST_BARS]
    ]
    return [
        Figure(
            "The predictors that are most often missing",
            charts.bars(bars, "People with no value", percent=True, text_title="People"),
            [
                "Implausible values count as missing. So does hospital history where the HES "
                "files do not cover the whole look-back.",
                *([] if report.exact else ["A predictor whose count is hidden is not drawn."]),
            ],
        )
    ]


def _per_person(report: Report) -> list[Block]:
    rows = described(report, "missing_per_person")
    if not rows:
        return []
    return [
        Table(
            "Measurements missing for each person",
            ["Number missing", *(row["level"] for row in rows)],
            [["People", *map(people_and_percent, rows)]],
            ["Derived predictors are not counted.", *report.notes("missing_per_person")],
        )
    ]


def _patterns(report: Report) -> list[Block]:
    rows = [[row["missing"], people_and_percent(row)] for row in report.records("missing_patterns")]
    if len(rows) < 2:
        return []
    return [Table("The commonest patterns of missing values", ["Missing", "People"], rows)]


def _full_list(report: Report) -> list[Block]:
    missing = {row["variable"]: row for row in described(report, "missing_values")}
    rows = []
    for block, predictors in grouped(report.records("predictors"), "block").items():
        rows.append(Row([block], "heading"))
        for predictor in predictors:
            found = missing.get(predictor["label"])
            absent = "All" if predictor["available"] == "no" else number(None)
            cells = [predictor["label"], predictor["unit"], predictor["predictor"]]
            rows.append(Row([*cells, people_and_percent(found) if found else absent], "indented"))
    if not rows:
        return []
    columns = ["Predictor", "Unit", "Column", "Missing"]
    notes = report.notes("missing_values")
    table = Table("Candidate predictors", columns, rows, notes, text_columns=3)
    return [Details("Every predictor and its missing values", [table])]
