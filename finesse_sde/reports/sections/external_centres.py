"""A frozen model in each centre, with the random-effects summary: a table and a forest plot."""

from finesse_sde.reports import charts
from finesse_sde.reports.charts import Estimate
from finesse_sde.reports.document import Block, Figure, Row, Table
from finesse_sde.reports.drawing import BLUE, MUTED, VERMILION
from finesse_sde.reports.formats import Record, grouped, number, percent, value
from finesse_sde.reports.sections.performance_source import TITLES, by_metric, counts, printed
from finesse_sde.reports.source import Report
from finesse_sde.results.tables import EMPTY

_SUMMARIES = {
    "pooled": "Random-effects summary",
    "prediction": "95% prediction interval",
    "tau": "Between-centre SD (τ)",
    "i_squared": "I²",
}
_COLOURS = {"centre": BLUE, "pooled": VERMILION, "prediction": MUTED}
_PREDICTION = (
    "The prediction interval, which needs three centres, is where a new centre’s value is "
    "expected to lie."
)


def centre_blocks(report: Report, name: str) -> list[Block]:
    records = report.records(name)
    if not records:
        return []
    info, metrics = report.info(name), grouped(records, "metric")
    rows = []
    for (statistic, centre), scores in by_metric(records, "statistic", "centre").items():
        sizes = counts(scores) if statistic in ("centre", "pooled") else ["", ""]
        cells = [_text(scores[metric]) if metric in scores else EMPTY for metric in metrics]
        cells = [centre or _SUMMARIES[statistic], *sizes, *cells]
        rows.append(Row(cells, "strong" if statistic == "pooled" else "plain"))
    columns = ["Centre", "Patients", "Events", *(f"{TITLES[m]} (95% CI)" for m in metrics)]
    notes = [info.description, "τ is on those scales.", _PREDICTION, *report.notes(name)]
    question = info.subject
    figures = [
        Figure(f"{TITLES[metric]} by centre: {question}", _forest(metric, own), [_PREDICTION])
        for metric, own in metrics.items()
        if any(value(record["estimate"]) is not None for record in own)
    ]
    return [Table(info.title, columns, rows, notes), *figures]


def _text(record: Record) -> str:
    figures = printed({record["metric"]: record}, record["metric"])
    match record["statistic"]:
        case "tau":
            return number(record["estimate"], 2)
        case "i_squared":
            return percent(record["estimate"], 0)
        case "prediction":
            return figures.partition(" (")[2].rstrip(")") or EMPTY
    return figures


def _forest(metric: str, records: list[Record]) -> charts.Figure:
    lines = [
        Estimate(
            record["centre"] or _SUMMARIES[record["statistic"]],
            None if record["statistic"] == "prediction" else value(record["estimate"]),
            value(record["lower"]),
            value(record["upper"]),
            _text(record),
            _COLOURS[record["statistic"]],
        )
        for record in records
        if record["statistic"] in _COLOURS
    ]
    # Two centres that disagree can give a limit that rounds to 0, which a log axis lacks.
    is_log = metric == "oe_ratio" and all(line.lower != 0 for line in lines)
    reference = 0.5 if metric == "auc" else 1
    return charts.forest(
        lines, TITLES[metric], reference=reference, log=is_log, text_title="Estimate (95% CI)"
    )
