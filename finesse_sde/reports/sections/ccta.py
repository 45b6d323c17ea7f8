"""How radiomic features were extracted and chosen, and the patients that they came from."""

from finesse_sde.core.wording import listed
from finesse_sde.reports.characteristics import characteristics_table
from finesse_sde.reports.document import Block, Details, Paragraph, Row, Section, Table
from finesse_sde.reports.formats import Record, p_value
from finesse_sde.reports.plain import plain_table, settings_table
from finesse_sde.reports.sections.model_development import selection_blocks
from finesse_sde.reports.source import Report

ORDER = 48

_P_VALUES = "ccta_screening_p"
_SPLITS = (
    "Under Model performance, training predictions come from the final models on their own "
    "training set, so they flatter them. Out-of-fold and held-out (test set) predictions come "
    "from selections and fits that never saw the patient."
)


def headlines(report: Report) -> list[str]:
    radiomic = [row["feature"] for row in report.records("ccta_shortlist", kept="yes")]
    clinical = [row["predictor"] for row in report.records("ccta_screening", kept="yes")]
    if not (radiomic and clinical):
        return []
    return [f"The hybrid model uses {listed(radiomic)} from the scan, with {listed(clinical)}."]


def blocks(report: Report) -> list[Block]:
    compared = [name for name in ("ccta_by_set", "ccta_by_outcome") if report.records(name)]
    parts: dict[str, list[Block]] = {
        "Clinical characteristics": [characteristics_table(report, name) for name in compared],
        "Extraction": settings_table(report, "radiomics_methods") + _grey_levels(report),
        "Development": _development(report),
        "Selection": [
            *_shortlist(report),
            *_screening(report),
            *(selection_blocks(report, "selection_event", []) if "ccta_methods" in report else []),
        ],
    }
    sections = [Section(title, content) for title, content in parts.items() if content]
    return [Section("CT radiomics", sections)] if sections else []


def _development(report: Report) -> list[Block]:
    methods = settings_table(report, "ccta_methods")
    return [*methods, Paragraph(_SPLITS)] if methods else []


def _grey_levels(report: Report) -> list[Block]:
    name = "radiomics_grey_levels"
    return [Details(report.info(name).title, [plain_table(report, name)])] if name in report else []


def _shortlist(report: Report) -> list[Block]:
    rows = [
        _row(row, f"{rank}. {row['feature']}", row["kept"].capitalize())
        for rank, row in enumerate(report.records("ccta_shortlist"), 1)
    ]
    return _table(report, "ccta_shortlist", ["Feature", "Kept"], rows, text_columns=2)


def _screening(report: Report) -> list[Block]:
    """Only the exact report has the p values."""
    exact = {row["predictor"]: [p_value(row["p_value"])] for row in report.records(_P_VALUES)}
    rows = []
    for row in report.records("ccta_screening"):
        name = row["predictor"]
        rows.append(_row(row, name, row["test"], row["kept"].capitalize(), *exact.get(name, [])))
    columns = ["Variable", "Test", "Kept", *["p value"] * bool(exact)]
    return _table(report, "ccta_screening", columns, rows, text_columns=3)


def _row(record: Record, *cells: str) -> Row:
    return Row(cells, "strong" if record["kept"] == "yes" else "plain")


def _table(
    report: Report, name: str, columns: list[str], rows: list[Row], text_columns: int
) -> list[Block]:
    if not rows:
        return []
    info = report.info(name)
    return [Table(info.title, columns, rows, [info.description, *report.notes(name)], text_columns)]
