"""The tables and figures of the main text. All but one are of the leading outcome."""

from finesse_sde.reports.document import Table
from finesse_sde.reports.formats import in_sentence
from finesse_sde.reports.paper.design import Design, question_of
from finesse_sde.reports.paper.exhibits import Exhibit, Shelf
from finesse_sde.reports.paper.findings import judged
from finesse_sde.reports.paper.keys import with_key
from finesse_sde.reports.sections.performance_source import Analysis
from finesse_sde.reports.sections.performance_tables import by_split, metric_table

_AUC = "AUC, area under the ROC curve"
_GAINS = (
    f"{_AUC}; IDI, integrated discrimination improvement; NRI, net reclassification improvement."
)


def main_exhibits(design: Design, shelf: Shelf) -> dict[str, list[Exhibit]]:
    """By subsection of the results."""

    def take(*keys: str, about: str = "") -> list[Exhibit]:
        return [exhibit for key in keys for exhibit in shelf.take(key, about)]

    outcome, question = design.outcome, design.question
    return {
        "Participants": take("flow", "characteristics") + take("shift", about=question),
        "Outcomes": _outcomes(design, shelf),
        "Model development": [],
        "Model performance": _performance(design, shelf),
        "Variation between centres": take("centre_table", "centres", about=question),
        "Mortality by predicted risk": take("pet_auc", "pet_quartiles", "survival")
        if design.is_pet
        else [],
        "What drives the predictions": take("shap", about=question) + take("ratios", about=outcome),
        "Reclassification": take("moves", "nri", "external_nri", about=question)
        + take("by_category"),
        "What the test adds": take("blocks", about=question),
        "Sensitivity analyses": take("sensitivity_forest", about=question),
        "Other outcomes": [with_key(table, design.report) for table in _other_outcomes(design)],
    }


def _outcomes(design: Design, shelf: Shelf) -> list[Exhibit]:
    if not design.ran("outcome_"):
        return []
    take, outcome = shelf.take, design.outcome
    found = take("events") + (take("incidence", f"of {in_sentence(outcome)}") or take("survival"))
    if not design.has_model:
        found += take("events_by_result") + take("windows", outcome) + take("survival")
    return found


def _performance(design: Design, shelf: Shelf) -> list[Exhibit]:
    take = shelf.take
    if design.is_external:
        return take("recalibration") + take("recalibrated") + take("utility")
    tables = [*_performance_table(design.leading), *_gains(design)]
    found = [with_key(table, design.report) for table in tables]
    for each in design.tested[:1]:
        found += take("calibration", each.label) + take("roc", each.label)
    return found


def _performance_table(analyses: list[Analysis]) -> list[Table]:
    """The selected model beside its comparators, without the other candidates."""
    records = [
        row | {"place": f"{each.label}: {by_split(row).lower()}", "who": each.labels[model]}
        for each in analyses
        for split in reversed(each.splits)
        for model in each.featured
        for row in each.records("metrics", split=split, model=model)
    ]
    notes = [
        *dict.fromkeys(each.population("metrics") for each in analyses),
        f"{_AUC}. In a well calibrated model, observed / expected and the slope are both 1.",
        *dict.fromkeys(note for each in analyses for note in each.notes("metrics")),
    ]
    return metric_table(
        "Performance of the model and its comparators",
        records,
        ("auc", "brier", "oe_ratio", "calibration_slope"),
        lambda row: row["place"],
        ("Model", lambda row: row["who"]),
        notes,
        with_counts=True,
    )


def _gains(design: Design) -> list[Table]:
    records = [
        row
        | {"place": f"{each.label}: {by_split(row).lower()}", "who": each.labels[row["reference"]]}
        for each in design.leading
        for split in reversed(each.splits)
        for row in each.records("comparisons", split=split, model=each.selected or "")
    ]
    cuts = {
        f"{question_of(each.label)}: {in_sentence(about.rpartition('. ')[2])}": None
        for each in design.leading
        if each.records("comparisons")
        and (about := design.report.info(f"{each.prefix}_comparisons").description)
    }
    return metric_table(
        "The model’s gain over each comparator",
        records,
        ("delta_auc", "idi", "nri_categorical"),
        lambda row: row["place"],
        ("Against", lambda row: row["who"]),
        ["Both models of a pair are evaluated on the same patients.", *cuts, _GAINS],
    )


def _other_outcomes(design: Design) -> list[Table]:
    records = []
    for each in design.analyses:
        if question_of(each.label) in design.other_questions and (found := judged(each)):
            split, scores = found
            who = each.labels[each.selected or ""]
            place = {"place": by_split({"split": split}), "who": f"{each.label} ({who})"}
            records += [row | place for row in scores.values()]
    return metric_table(
        "The selected models of the other outcomes",
        records,
        ("auc", "oe_ratio", "calibration_slope"),
        lambda row: row["place"],
        ("Outcome (model)", lambda row: row["who"]),
        [f"{_AUC}."],
        with_counts=True,
    )
