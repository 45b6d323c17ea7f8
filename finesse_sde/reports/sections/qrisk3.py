"""Whom QRISK3 suits, which inputs were substituted, and the disclaimer that its terms require."""

from finesse_sde.features.qrisk3 import DISCLAIMER, HORIZON_ASSUMPTION
from finesse_sde.reports.document import Block, Details, Notice, Paragraph, Row, Section, Table
from finesse_sde.reports.formats import grouped, number
from finesse_sde.reports.sections.predictors import described, people_and_percent
from finesse_sde.reports.source import Report

ORDER = 45


def blocks(report: Report) -> list[Block]:
    # Other tables still show scores when these are withheld, so the disclaimer must stay.
    if not any(info.name.startswith("qrisk3_") for info in [*report, *report.absent]):
        return []
    introduction = Paragraph(
        "These scores are unofficial and for research only. QRISK3 predicts a first coronary "
        "event, ischaemic stroke or TIA in primary care, and ignores death from other causes. "
        f"{HORIZON_ASSUMPTION} A score with a substituted input may differ from the official "
        "calculator's."
    )
    disclaimer = Notice("Disclaimer from ClinRisk Ltd.", DISCLAIMER)
    return [Section("QRISK3", [introduction, *_validity(report), *_inputs(report), disclaimer])]


def _validity(report: Report) -> list[Block]:
    rows = []
    for heading, records in grouped(described(report, "qrisk3_validity"), "heading").items():
        rows += [Row([heading], "heading")] if heading else []
        rows += [
            Row([row["variable"], people_and_percent(row)], "indented" if heading else "plain")
            for row in records
        ]
    if not rows:
        return []
    notes = [
        "People who take a statin or have known disease are scored all the same, although "
        "QRISK3 was derived without them. There is no score outside its age range, without a "
        "sex, or when no other input is known.",
        *report.notes("qrisk3_validity"),
    ]
    return [Table("Where QRISK3 applies", ["", "People"], rows, notes)]


def _inputs(report: Report) -> list[Block]:
    if "qrisk3_inputs" not in report:
        return []
    counts = {
        (row["variable"], row["heading"]): people_and_percent(row)
        for row in described(report, "qrisk3_substitutions")
    }
    rows = [
        [
            row["input"],
            row["if_missing"],
            row["adjustment"],
            *(counts.get((row["input"], why), number(None)) for why in ("Missing", "Adjusted")),
        ]
        for row in report.records("qrisk3_inputs")
    ]
    notes = [
        "QRISK3's centre is the value, for each sex, at which an input adds nothing to the score.",
        *report.notes("qrisk3_substitutions"),
    ]
    columns = ["Input", "If missing", "Adjustment", "Missing", "Adjusted"]
    table = Table("Substituted QRISK3 inputs", columns, rows, notes, text_columns=3)
    return [Details("Every substituted input", [table])]
