"""How the models were built, which one won and why, and which predictors they were given."""

from finesse_sde.reports import charts
from finesse_sde.reports.document import (
    Block,
    Details,
    Figure,
    Notice,
    Paragraph,
    Row,
    Section,
    Table,
)
from finesse_sde.reports.drawing import BLUE, MUTED
from finesse_sde.reports.formats import Record, grouped, in_sentence, number, percent, value
from finesse_sde.reports.plain import settings_table
from finesse_sde.reports.source import Report
from finesse_sde.settings.analysis import MODEL_LABELS

ORDER = 50

_LEFT_OUT = "#b4bcc5"
_VERDICTS = {
    "chosen": "Chosen",
    "discrimination": "Lower AUC",
    "calibration": "Less well calibrated",
    "stability": "Less stable",
    "simplicity": "As good, but less simple",
}


def blocks(report: Report) -> list[Block]:
    found = settings_table(report, "model_methods", "evaluation_methods")
    for winner in report.records("model_winners"):
        found.append(Section(winner["question"], _question(report, winner)))
    return [Section("Model development", found)] if found else []


def _question(report: Report, winner: Record) -> list[Block]:
    found: list[Block] = [
        Paragraph(
            f"The rule chose the {_in_words(winner['model'])} model ({winner['hyperparameters']}) "
            "without using any held-out patient’s outcome."
        )
    ]
    if winner["caution"]:
        found.append(Notice("Few events.", winner["caution"], "warning"))
    choice = f"model_choice_{winner['key']}"
    stability = report.records(choice, metric="selection_stability")
    return [
        *found,
        *_choice(report, choice),
        *selection_blocks(report, f"selection_{winner['key']}", stability),
    ]


def _in_words(model: str) -> str:
    return "Cox" if model == "cox" else in_sentence(MODEL_LABELS[model])


def _choice(report: Report, name: str) -> list[Block]:
    by_model = grouped(
        (row for row in report.records(name) if row["model"] in MODEL_LABELS), "model"
    )
    if not by_model:
        return []
    rows, estimates = [], []
    for model, records in by_model.items():
        found = {record["metric"]: record["estimate"] for record in records}
        verdict, won = _VERDICTS[records[0]["verdict"]], records[0]["verdict"] == "chosen"
        cells = [
            MODEL_LABELS[model],
            verdict,
            number(found["auc"], 3),
            number(found["auc_spread"], 3),
            number(found["calibration_slope"], 2),
            number(found["brier"], 3),
        ]
        rows.append(Row(cells, "strong" if won else "plain"))
        auc, spread = value(found["auc"]), value(found["auc_spread"])
        if auc is not None:
            low, high = auc - (spread or 0), auc + (spread or 0)
            colour = BLUE if won else MUTED
            estimates.append(charts.Estimate(MODEL_LABELS[model], auc, low, high, verdict, colour))
    columns = ["Model", "Verdict", "AUC", "SD across folds", "Calibration slope", "Brier score"]
    title, note = report.info(name).title, "Out-of-fold predictions for the development patients."
    table = Table(title, columns, rows, [note, *report.notes(name)], text_columns=2)
    if len(estimates) < 3:
        return [table]
    chart = charts.forest(estimates, "Cross-validated AUC", text_title="Verdict")
    return [table, Figure(title, chart, [note, "Lines span one standard deviation across folds."])]


def selection_blocks(report: Report, name: str, stability: list[Record]) -> list[Block]:
    records = report.records(name)
    if not records:
        return []
    title = report.info(name).title
    rows = [
        [
            row["label"],
            number(row["final_rank"]),
            percent(row["share_of_folds"], 0),
            number(row["mean_rank"], 1),
        ]
        for row in records
    ]
    columns = ["Predictor", "Rank in the final model", "Folds that chose it", "Mean rank"]
    table = Details(f"{title} (table)", [Table(title, columns, rows, report.notes(name))])
    bars = [
        charts.Estimate(
            row["label"],
            value(row["share_of_folds"]),
            text=number(row["final_rank"]),
            colour=BLUE if value(row["final_rank"]) else _LEFT_OUT,
        )
        for row in records
        if value(row["final_rank"]) or (value(row["share_of_folds"]) or 0) > 0.25
    ]
    index = value(stability[0]["estimate"]) if stability else None
    if all(value(row["final_rank"]) and value(row["share_of_folds"]) == 1 for row in records):
        return [Paragraph("Every fold chose the same predictors."), table]
    if not bars:
        return [table]
    notes = [
        "Grey predictors are not in the final model; the table lists those chosen more rarely."
    ]
    if index is not None:
        notes.append(
            f"Stability across folds is {number(index, 2)} (Nogueira's index: 1 if every fold "
            "chooses alike, and 0 if as if at random)."
        )
    chart = charts.bars(bars, "Outer folds that chose it", percent=True, text_title="Final rank")
    return [Figure(title, chart, notes), table]
