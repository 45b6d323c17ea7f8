"""The regression model that another site can score with."""

from finesse_sde.reports import charts
from finesse_sde.reports.document import Block, Figure, Paragraph, Row, Section, Table
from finesse_sde.reports.formats import Record, grouped, number, percent, significant
from finesse_sde.reports.sections.performance_source import by_metric
from finesse_sde.reports.source import Report

ORDER = 88

_PREFIX = "coefficients_"
_PARTS = {
    "event": "The event",
    "competing": "The competing event",
    "calibration": "Calibration",
    "qrisk3": "QRISK3’s recalibration, on the log odds of its 10-year risk",
}
_GUIDE = (
    "These coefficients are all that another site needs to validate the model, or to score its "
    "own patients with it."
)


def blocks(report: Report) -> list[Block]:
    inside = [
        block
        for info in report
        if info.name.startswith(_PREFIX)
        for block in (*_model(report, info.name), *_check(report, info.name))
    ]
    return [Section("The model for other sites", [Paragraph(_GUIDE), *inside])] if inside else []


def _model(report: Report, name: str) -> list[Block]:
    info, parts = report.info(name), grouped(report.records(name), "part")
    rows = []
    for part, heading in _PARTS.items():
        rows += [Row([heading], "heading")] * (part in parts)
        for record in parts.get(part, []):
            centre = significant(record["centre"]) if record["centre"] else ""
            rows.append(Row([_term(record), centre, significant(record["estimate"])], "indented"))
    effects = [
        charts.Estimate(_term(record), effect, text=number(effect, 2))
        for record in parts["event"]
        if record["predictor"]
        for effect in [float(record["estimate"]) * 2 * float(record["spread"] or 0.5)]
    ]
    effects.sort(key=lambda line: -abs(line.value or 0))
    scale = "Log hazard ratio" if parts["event"][0]["model"] == "cox" else "Log odds ratio"
    return [
        Table(info.title, ["Term", "Centre", "Estimate"], rows, [info.description]),
        Figure(
            f"Weight of each term: {info.subject}",
            charts.forest(effects, scale, reference=0),
            [
                "A measurement’s weight is for two standard deviations. The estimates are shrunk "
                "for prediction, so they are no measure of cause."
            ],
        ),
    ]


def _term(record: Record) -> str:
    if not record["predictor"]:
        return record["term"].replace("_", " ").capitalize()
    if record["level"]:
        return f"{record['label']}: {record['level']} against {record['reference']}"
    return record["label"] + (f" ({record['unit']})" if record["unit"] else "")


def _check(report: Report, model: str) -> list[Table]:
    name = f"export_check_{model.removeprefix(_PREFIX)}"
    if name not in report:
        return []
    rows = [
        [
            model.capitalize(),
            number(scores["auc"]["estimate"], 3),
            percent(scores["mean_risk"]["estimate"]),
            number(scores["mean_absolute_difference"]["estimate"], 2, times=100),
        ]
        for (model,), scores in by_metric(report.records(name), "model").items()
    ]
    info, columns = report.info(name), ["Model", "AUC", "Mean risk", "Mean difference (points)"]
    return [Table(info.title, columns, rows, [f"{info.population}.", info.description])]
