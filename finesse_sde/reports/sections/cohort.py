"""Who was studied: the flow of patients, their characteristics and their follow-up."""

from finesse_sde.evaluation.descriptive.groups import POSITIVE
from finesse_sde.reports.characteristics import characteristics_table, group_sizes
from finesse_sde.reports.document import (
    Block,
    Details,
    KeyFigure,
    Paragraph,
    Section,
    Table,
)
from finesse_sde.reports.flow_chart import flow_figure
from finesse_sde.reports.formats import Record, grouped, interval, number, value
from finesse_sde.reports.source import Report
from finesse_sde.results.kinds import EVERYONE
from finesse_sde.results.rows import PEOPLE
from finesse_sde.results.tables import WITHHELD

ORDER = 20


def blocks(report: Report) -> list[Block]:
    parts = {
        "Flow of patients": _flow(report) + _linkage(report),
        "Characteristics": _characteristics(report),
        "Follow-up": _follow_up(report),
    }
    sections = [Section(title, content) for title, content in parts.items() if content]
    return [Section("Cohort", sections)] if sections else []


def key_figures(report: Report) -> list[KeyFigure]:
    figures = []
    flow = {row["reason"]: row["n"] for row in report.records("flow")}
    if flow:
        assessed = ("" if report.exact else "about ") + number(flow["assessed"])
        is_informative = flow["assessed"] not in (flow["included"], WITHHELD)
        detail = f"of {assessed} assessed" if is_informative else ""
        figures.append(KeyFigure(number(flow["included"]), "Patients included", detail))
    positive = group_sizes(report.records("table1")).get(POSITIVE)
    if positive and value(positive["percent"]) is not None:
        share = number(positive["percent"], unit="%")
        figures.append(KeyFigure(share, "Positive tests", f"{number(positive['n'])} patients"))
    median, lower, upper = _quartiles(report.records("follow_up", group=EVERYONE))
    if value(median) is not None:
        known = None not in (value(lower), value(upper))
        detail = f"IQR {number(lower, 1)}–{number(upper, 1)}" if known else ""
        figures.append(KeyFigure(f"{number(median, 1)} years", "Median follow-up", detail))
    return figures


def _flow(report: Report) -> list[Block]:
    notes = ["Each patient is counted under the first reason that applies."]
    everyone, *groups = [
        value(row["n"]) or 0 for row in report.records("table1", variable=PEOPLE)
    ] or [0]
    if report.exact and groups and sum(groups) != everyone:
        notes.append("Patients with no test result are in neither group.")
    caption = "Flow of patients through the study"
    return flow_figure(report, "flow", "table1", caption, "Patients assessed", *notes)


def _linkage(report: Report) -> list[Block]:
    rows = [[row["label"], number(row["n"])] for row in report.records("linkage_counts")]
    if not rows:
        return []
    return [Details(report.info("linkage_counts").title, [Table("", ["Item", "Count"], rows)])]


def _characteristics(report: Report) -> list[Block]:
    return [characteristics_table(report, "table1")] if report.records("table1") else []


def _follow_up(report: Report) -> list[Block]:
    groups = grouped(report.records("follow_up"), "group")
    if not groups:
        return []
    rows = [
        [group, number(records[0]["n"]), interval(*_quartiles(records), 1)]
        for group, records in groups.items()
    ]
    return [
        Paragraph(report.info("follow_up").description),
        Table(
            "Length of follow-up",
            ["Group", "Patients", "Median (IQR), years"],
            rows,
            ["IQR, interquartile range.", *report.notes("follow_up")],
        ),
    ]


def _quartiles(records: list[Record]) -> tuple[str, str, str]:
    found = {record["metric"]: record["estimate"] for record in records}
    return (
        found.get("median_follow_up", ""),
        found.get("lower_quartile", ""),
        found.get("upper_quartile", ""),
    )
