"""The sensitivity analyses, each beside the main one."""

from dataclasses import replace

from finesse_sde.evaluation.protocol.names import MAIN, SENSITIVITY
from finesse_sde.reports import charts
from finesse_sde.reports.document import Block, Figure, Row, Section, Table
from finesse_sde.reports.drawing import BLUE, INK
from finesse_sde.reports.formats import number
from finesse_sde.reports.sections.estimate_rows import by_question, cell, found, methods, on_forest
from finesse_sde.reports.source import Report
from finesse_sde.results.tables import TableInfo

ORDER = 84


def blocks(report: Report) -> list[Block]:
    content: list[Block] = [*methods(report, SENSITIVITY)]
    for question, tables in by_question(report, SENSITIVITY, SENSITIVITY).items():
        content.append(sensitivity_table(report, question, tables))
        content += filter(None, [sensitivity_figure(report, question, tables)])
    return [Section("Sensitivity analyses", content)] if content else []


def sensitivity_table(report: Report, question: str, tables: list[TableInfo]) -> Table:
    rows = []
    for info in tables:
        records = report.records(info.name)
        first = records[0]
        own = [row for row in records if row["model"] == first["model"]]
        cells = [
            first["analysis"],
            f"{number(first['n'])} ({number(first['n_events'])})",
            cell(own, metric="auc"),
            cell(own, 2, metric="oe_ratio"),
            cell(own, 2, metric="calibration_slope"),
            cell(own, metric="delta_auc"),
            cell(own, 2, metric="nri"),
        ]
        rows.append(Row(cells, "strong" if _is_main(info) else "plain"))
    note = (
        f"Model: {first['model']}. Values have 95% intervals. QRISK3 is recalibrated, and patients "
        "with no score are left out. AUC, area under the time-dependent ROC curve; NRI, net "
        "reclassification improvement under the whole rule; O/E, observed to expected events."
    )
    return Table(
        f"Sensitivity analyses: {question}",
        ["Analysis", "Patients\n(events)", "AUC", "O/E", "Calibration\nslope", "AUC", "NRI"],
        rows,
        [_describe_splits(tables), note, *report.notes(*(info.name for info in tables))],
        spanners=[("", 2), ("The model", 3), ("Gain over QRISK3", 2)],
    )


def sensitivity_figure(report: Report, question: str, tables: list[TableInfo]) -> Figure | None:
    """The gain over QRISK3, or the AUC itself in a cohort without QRISK3."""
    for metric, label in (("delta_auc", "Gain in AUC over recalibrated QRISK3"), ("auc", "AUC")):
        lines = [
            replace(on_forest(row["analysis"], row), colour=INK if _is_main(info) else BLUE)
            for info in tables
            if (row := found(report.records(info.name), metric=metric))
        ]
        if any(line.value is not None for line in lines):
            reference = 0 if metric == "delta_auc" else None
            chart = charts.forest(lines, label, reference=reference, text_title="Estimate (95% CI)")
            return Figure(
                f"{label} in each sensitivity analysis: {question}",
                chart,
                [_describe_splits(tables)],
            )
    return None


def is_calendar_split(info: TableInfo) -> bool:
    return info.name.endswith("_calendar_split")


def _describe_splits(tables: list[TableInfo]) -> str:
    exception = ", except that the split by calendar time is judged on its later patients"
    return f"Out-of-fold predictions{exception * any(map(is_calendar_split, tables))}."


def _is_main(info: TableInfo) -> bool:
    return info.name.endswith(f"_{MAIN}")
