"""What the test adds: each block of predictors in turn, and predictions from later landmarks."""

from dataclasses import replace

from finesse_sde.evaluation.protocol.names import ADDED_VALUE, FROZEN, UPDATED
from finesse_sde.reports import charts
from finesse_sde.reports.document import Block, Figure, Row, Section, Table
from finesse_sde.reports.drawing import BLUE, MUTED, SKY
from finesse_sde.reports.formats import Record, grouped, number, p_value, value
from finesse_sde.reports.sections.estimate_rows import by_question, cell, found, methods, on_forest
from finesse_sde.reports.source import Report
from finesse_sde.results.tables import EMPTY, TableInfo

ORDER = 82

_AUC = "AUC (95% CI)"
_KEY = "AUC, area under the time-dependent ROC curve; IDI, integrated discrimination improvement"


def blocks(report: Report) -> list[Block]:
    sections = {
        "Blocks of predictors": [
            block
            for (info,) in by_question(report, ADDED_VALUE, "blocks_").values()
            for block in (blocks_table(report, info), blocks_figure(report, info))
        ],
        "Predictions from later landmarks": [
            build(report, question, tables)
            for question, tables in by_question(report, ADDED_VALUE, "landmarks_").items()
            for build in (landmarks_table, landmarks_figure)
        ],
    }
    shown = [Section(title, [*filter(None, parts)]) for title, parts in sections.items() if parts]
    content: list[Block] = [*methods(report, ADDED_VALUE), *shown]
    return [Section("What the test adds", content)] if content else []


def blocks_table(report: Report, info: TableInfo) -> Table:
    records, rows = report.records(info.name), []
    for block, own in grouped(records, "block").items():
        gain = found(own, metric="delta_auc")
        brier = found(own, metric="brier")
        rows.append(
            [
                block,
                cell(own, metric="auc"),
                number(brier["estimate"], 3) if brier else EMPTY,
                cell(own, metric="delta_auc"),
                p_value(gain["p_value"]) if gain else EMPTY,
                cell(own, metric="idi"),
                cell(own, metric="nri_categorical"),
            ]
        )
    note = (
        f"{_describe_population(info)} {_sizes(records[0])}. {info.description} {_KEY}; NRI, net "
        "reclassification improvement, by the categories alone."
    )
    return Table(
        info.title,
        ["Predictors", _AUC, "Brier", "AUC", "p", "IDI", "NRI"],
        rows,
        [note, *report.notes(info.name)],
        spanners=[("", 3), ("Gain over the row before (95% CI)", 4)],
    )


def blocks_figure(report: Report, info: TableInfo) -> Figure | None:
    records = report.records(info.name, metric="auc")
    return _auc_figure(
        [on_forest(row["block"], row) for row in records],
        f"Discrimination as blocks are added: {info.subject}",
        info,
    )


def landmarks_table(report: Report, question: str, tables: list[TableInfo]) -> Table:
    rows = []
    for info in tables:
        records = report.records(info.name)
        rows.append(Row([f"From year {records[0]['landmark']}: {_sizes(records[0])}"], "heading"))
        for model, own in grouped(records, "model").items():
            cells = [
                cell(own, metric="auc"),
                cell(own, 2, metric="oe_ratio"),
                cell(own, 2, metric="calibration_slope"),
                cell(records, metric="delta_auc", reference=model),
                cell(records, metric="idi", reference=model),
            ]
            rows.append(Row([model, *cells], "indented"))
    note = (
        f"{_describe_population(tables[0])} {tables[0].description} {_KEY}; O/E, observed to "
        "expected events."
    )
    return Table(
        f"Predictions from later landmarks: {question}",
        ["Predictors", "AUC", "O/E", "Calibration\nslope", "AUC", "IDI"],
        rows,
        [note, *report.notes(*(info.name for info in tables))],
        spanners=[("", 1), ("Performance (95% CI)", 3), ("First row’s gain over this one", 2)],
    )


def landmarks_figure(report: Report, question: str, tables: list[TableInfo]) -> Figure | None:
    lines = []
    for info in tables:
        records = report.records(info.name, metric="auc")
        lines.append(charts.Estimate(f"From year {records[0]['landmark']}"))
        for row in records:
            colour = {UPDATED: BLUE, FROZEN: SKY}.get(row["model"], MUTED)
            lines.append(replace(on_forest(row["model"], row), colour=colour))
    return _auc_figure(lines, f"Discrimination from each landmark: {question}", tables[0])


def _auc_figure(lines: list[charts.Estimate], caption: str, info: TableInfo) -> Figure | None:
    if all(value(line.value) is None for line in lines):
        return None
    return Figure(
        caption, charts.forest(lines, "AUC", text_title=_AUC), [_describe_population(info)]
    )


def _describe_population(info: TableInfo) -> str:
    return f"Out-of-fold predictions. {info.population}."


def _sizes(row: Record) -> str:
    return f"{number(row['n'])} patients, {number(row['n_events'])} events"
