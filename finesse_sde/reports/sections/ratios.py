"""Hazard ratios, or odds ratios for a binary outcome, from the adjusted regression."""

from finesse_sde.core.wording import listed
from finesse_sde.reports import charts
from finesse_sde.reports.document import Block, Details, Figure, Notice, Section, Table
from finesse_sde.reports.formats import Record, interval, limits_of, p_value, value
from finesse_sde.reports.sections.estimate_rows import on_forest
from finesse_sde.reports.source import Report

ORDER = 75

_PROPORTIONAL = "proportional_p_value"
_SIGNIFICANT = 0.05


def blocks(report: Report) -> list[Block]:
    sections: list[Block] = []
    for ratio in ("Hazard ratio", "Odds ratio"):
        prefix = ratio.lower().replace(" ", "_")
        names = [info.name for info in report if info.name.startswith(f"{prefix}s_")]
        if found := [block for name in names for block in _regression(report, name, ratio)]:
            sections.append(Section(f"{ratio}s", found))
    return sections


def _regression(report: Report, name: str, ratio: str) -> list[Block]:
    info, records = report.info(name), report.records(name)
    terms = [row for row in records if row["predictor"] not in ("", "-")]
    checked = bool(terms) and _PROPORTIONAL in terms[0]
    heading = f"{ratio} (95% CI)"
    rows = [
        [row["term"], _interval(row), p_value(row["p_value"])]
        + ([p_value(row[_PROPORTIONAL])] if checked else [])
        for row in terms
    ]
    notes = [info.description]
    overall = next((row[_PROPORTIONAL] for row in records if row not in terms), None)
    if checked:
        notes.append(
            "Proportional hazards were checked by scaled Schoenfeld residuals: over all terms, "
            f"{p_value(overall, named=True)}. Competing events are censored."
        )
    columns = ["Predictor", heading, "p"] + ["Proportional hazards, p"] * checked
    table = Table(info.title, columns, rows, notes + report.notes(name))
    caution: list[Block] = [_caution(terms)] if checked and _is_significant(overall) else []
    estimates = [
        on_forest(row["term"], row, decimals=2) for row in terms if all(map(value, limits_of(row)))
    ]
    if not estimates:
        return [table, *caution]
    chart = charts.forest(estimates, ratio, reference=1, log=True, text_title=heading)
    undrawn = ["Terms with no estimate are in the table only."] * (len(estimates) < len(terms))
    figure = Figure(info.title, chart, [*table.footnotes, *undrawn])
    return [figure, *caution, Details(f"{info.title} (table, with p values)", [table])]


def _caution(terms: list[Record]) -> Notice:
    doubtful = [f"“{row['term']}”" for row in terms if _is_significant(row[_PROPORTIONAL])]
    where = f", most clearly for {listed(doubtful)}" if doubtful else ""
    return Notice(
        "Hazards may not be proportional.",
        f"Effects seem to change with time{where}. Read each ratio as an average over follow-up.",
        "warning",
    )


def _is_significant(p: str | None) -> bool:
    return (found := value(p)) is not None and found < _SIGNIFICANT


def _interval(row: Record) -> str:
    return interval(*limits_of(row))
