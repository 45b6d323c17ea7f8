"""The rules behind the numbers: outcome definitions, and disclosure control."""

from finesse_sde.core.wording import listed
from finesse_sde.reports.document import Block, Details, Notice, Paragraph, Row, Section, Table
from finesse_sde.reports.formats import grouped, in_sentence
from finesse_sde.reports.plain import plain_table
from finesse_sde.reports.source import Report

ORDER = 900


def blocks(report: Report) -> list[Block]:
    parts = {"Definitions": _definitions(report), "Disclosure control": _control(report)}
    return [Section(title, content) for title, content in parts.items() if content]


def headlines(report: Report) -> list[str]:
    changed = [row["label"] for row in report.records("definitions") if row["default"]]
    names = listed(in_sentence(label) for label in dict.fromkeys(changed))
    return [f"This job departs from the default definitions for {names}."] if changed else []


def _definitions(report: Report) -> list[Block]:
    records = report.records("definitions")
    if not records:
        return []
    rows = []
    for topic, under in grouped(records, "topic").items():
        rows.append(Row([topic], "heading"))
        for record in under:
            if record["default"]:
                words = f"{record['definition']}\nDefault: {record['default']}"
                rows.append(Row([f"{record['label']} (changed)", words], "warning"))
            else:
                rows.append(Row([record["label"], record["definition"]]))
    opening: Block = Paragraph("Every code list, washout and window is the default.")
    if any(record["default"] for record in records):
        opening = Notice("Changed from the defaults.", "See the shaded rows.", "warning")
    source = (
        "Codes match by prefix. The default rules for myocardial infarction and stroke follow the "
        "BHF Data Science Centre’s SCORE-CVD algorithms."
    )
    table = Table("Definitions used", ["Term", "Definition"], rows, [source], text_columns=2)
    return [opening, table]


def _control(report: Report) -> list[Block]:
    content: list[Block] = []
    if report.absent:
        rows = [[info.title, info.notes or "Not approved for release."] for info in report.absent]
        content.append(Table("Tables withheld", ["Table", "Reason"], rows, text_columns=2))
    if "disclosure_rules" in report:
        content.append(Details("The rules in force", [plain_table(report, "disclosure_rules")]))
    if not content:
        return []
    opening = Paragraph(
        "Every number and figure in this report comes from the exported CSV tables. Where a "
        "window or category held too few people, it is pooled with another or kept back."
    )
    return [opening, *content]
