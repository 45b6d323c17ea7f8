"""The study report: one layout for the exact tables and for the disclosure-controlled ones."""

from finesse_sde.reports.document import (
    Block,
    Bullets,
    Details,
    Document,
    KeyFigures,
    Notice,
    Paragraph,
    Section,
)
from finesse_sde.reports.page import render_html
from finesse_sde.reports.plain import plain_table
from finesse_sde.reports.sections import section_modules
from finesse_sde.reports.source import Report
from finesse_sde.results.tables import EMPTY, WITHHELD, Tables

_EXACT = Notice(
    "Not for release.", "This report holds exact numbers and must stay inside the TRE.", "danger"
)
_CONTROLLED = Notice(
    "Disclosure-controlled.", "This report may leave the TRE only in an approved release."
)
SYNTHETIC = Notice(
    "Synthetic data.",
    "Every patient and event here was simulated. No result is a clinical finding.",
    "warning",
)


def render(tables: Tables, exact: bool) -> str:
    return render_html(study_document(tables, exact))


def study_document(tables: Tables, exact: bool) -> Document:
    report = Report(tables, exact)
    name = report.setting("study", "name")
    marking = _EXACT if exact else _CONTROLLED
    opening: list[Block] = [] if exact else [reading_guide(report)]
    if report.setting("study", "synthetic") == "yes":
        opening.insert(0, SYNTHETIC)
        marking = Notice(f"{marking.title} {SYNTHETIC.title}", marking.text, marking.tone)
    body, findings = every_section(report), headline_findings(report)
    opening += [Section("Headline findings", findings)] if findings else []
    return Document(
        f"Study report: {name}" if name else "Study report",
        [*opening, *body],
        "Exact results, for the study team" if exact else "Results after disclosure control",
        marking,
    )


def reading_guide(report: Report) -> Notice:
    marker = report.setting("disclosure_rules", "marker") or "*"
    threshold = report.setting("disclosure_rules", "threshold") or "the threshold"
    step = report.setting("disclosure_rules", "round_to")
    rule = f"given as multiples of {step}" if step else "rounded"
    # Packs from earlier releases have no such rule.
    if max_error := report.setting("disclosure_rules", "max_error"):
        rule += f", each within {max_error} of the true count"
    return Notice(
        "Reading the numbers.",
        f"Counts of people are {rule}, so parts may not add up to their total. "
        f"“{marker}” marks a count under {threshold}; “{WITHHELD}”, a value "
        f"kept back because it rests on a small count or would reveal one; and “{EMPTY}”, a cell "
        "that is empty by definition or beyond follow-up.",
    )


def headline_findings(report: Report) -> list[Block]:
    modules = section_modules()
    figures = [f for m in modules if hasattr(m, "key_figures") for f in m.key_figures(report)]
    lines = [line for m in modules if hasattr(m, "headlines") for line in m.headlines(report)]
    blocks: list[Block] = [KeyFigures(figures)] if figures else []
    return blocks + ([Bullets(lines)] if lines else [])


def every_section(report: Report) -> list[Block]:
    body = [block for module in section_modules() for block in module.blocks(report)]
    return body + _other_tables(report)


def _other_tables(report: Report) -> list[Block]:
    unread = [info for info in report if info.name not in report.read]
    if not unread:
        return []
    tables = [Details(info.title, [plain_table(report, info.name)]) for info in unread]
    return [Section("Other tables", [Paragraph("The study's remaining tables."), *tables])]
