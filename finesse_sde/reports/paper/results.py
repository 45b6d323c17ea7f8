"""The results section: what the main text says of its tables and figures."""

from finesse_sde.core.wording import counted
from finesse_sde.reports.document import Block
from finesse_sde.reports.formats import in_sentence, number, value
from finesse_sde.reports.paper.design import Design, outcome_of
from finesse_sde.reports.paper.exhibits import Citations, Exhibit
from finesse_sde.reports.paper.findings import (
    added_value_findings,
    centre_findings,
    flag_findings,
    performance_findings,
    sensitivity_findings,
    shap_findings,
)
from finesse_sde.reports.paper.participants import participants
from finesse_sde.reports.paper.prose import lowered, paragraph, sections
from finesse_sde.reports.sections import ccta, outcomes, pet, reclassification
from finesse_sde.results.tables import WITHHELD
from finesse_sde.settings.analysis import MODEL_LABELS


def results(design: Design, exhibits: dict[str, list[Exhibit]], cite: Citations) -> list[Block]:
    report = design.report
    text = {
        "Participants": participants(design, cite),
        "Outcomes": paragraph(
            *outcomes.headlines(report),
            cite.pointer("The rates and risks of every outcome", "events", "events_by_result"),
            cite.pointer("Curves", "incidence", "survival") * design.ran("outcome_"),
            cite.pointer("Results by window", "windows", about=design.outcome),
        ),
        "Model development": _development(design, cite),
        "Model performance": _performance(design, cite),
        "Variation between centres": paragraph(
            *centre_findings(design),
            cite.pointer("Results by centre", "centre_table", "centres", about=design.question),
        ),
        "Mortality by predicted risk": paragraph(
            *pet.headlines(report),
            cite.pointer("Results over all follow-up", "pet_auc", "pet_quartiles"),
            cite.pointer("Survival curves", "survival") * design.is_pet,
            cite.pointer("Comparisons with the clinical thresholds", "pet_thresholds"),
        ),
        "Other outcomes": paragraph(cite.pointer("The main results", "other_outcomes")),
        "What drives the predictions": paragraph(
            *shap_findings(design, cite),
            cite.pointer(
                "Adjusted associations with the outcome",
                "ratios",
                "ratio_table",
                about=design.outcome,
            ),
            "Neither shows a cause." * bool(cite("shap") and cite("ratios")),
        ),
        "Reclassification": _reclassification(design, cite),
        "What the test adds": paragraph(
            *added_value_findings(design, cite),
            cite.pointer("Predictions from later landmarks", "landmarks", about=design.question),
        ),
        "Sensitivity analyses": paragraph(
            *sensitivity_findings(design, cite),
            cite.pointer("The full results", "sensitivity", about=design.question),
        ),
    }
    return sections({title: [*text[title], *shown] for title, shown in exhibits.items()})


def _development(design: Design, cite: Citations) -> list[Block]:
    report, sentences = design.report, []
    for winner in report.records("model_winners"):
        if outcome_of(winner["question"]) != design.outcome:
            continue
        kept = chosen_predictors(design, winner["key"])
        sizes = "".join(
            f"in {number(row['n'])} evaluated development patients ({number(row['n_events'])} "
            "events), "
            for row in report.records(f"model_choice_{winner['key']}")[:1]
            if value(row["n"])
        )
        is_whole = bool(kept) and not report.records(
            f"selection_{winner['key']}", final_rank=WITHHELD
        )
        sentences.append(
            f"For {in_sentence(winner['question'])}, {sizes}the rule chose the "
            f"{lowered(MODEL_LABELS[winner['model']])} model"
            f"{f', with {counted(len(kept), "predictor")}' * is_whole}"
            f"{cite('choice', 'selection', about=winner['question'])}."
        )
        sentences.append(winner["caution"].partition(". ")[0] + "." * bool(winner["caution"]))
    if design.is_ccta:
        sentences += [*ccta.headlines(report), cite.pointer("The steps of selection", "selection")]
    return paragraph(*sentences, cite.pointer("The exported coefficients", "coefficients"))


def chosen_predictors(design: Design, key: str) -> list[str]:
    """The final model's predictors, less any whose row disclosure control kept back."""
    ranked = [r for r in design.report.records(f"selection_{key}") if value(r["final_rank"])]
    return [row["label"] for row in sorted(ranked, key=lambda row: float(row["final_rank"]))]


def _performance(design: Design, cite: Citations) -> list[Block]:
    found = [block for each in design.leading for block in paragraph(*performance_findings(each))]
    tested = design.tested[0].label if design.tested else ""
    if design.is_external:
        pointers = [
            cite.pointer("The estimates, with the new intercept and slope,", "recalibration"),
            cite.pointer("Calibration plots", "recalibrated"),
            cite.pointer("Decision curves", "utility"),
        ]
    else:
        bands = [f"{each.prefix}_bands" for each in design.tested[:1] if each.records("bands")]
        split = "".join(design.report.info(name).population.partition(",")[0] for name in bands)
        drawn_from = f", from {in_sentence(split)},"
        pointers = [
            cite.pointer("The estimates", "performance", "gains"),
            cite.pointer(
                f"Calibration, ROC and decision curves{drawn_from}",
                "calibration",
                "roc",
                about=tested,
            ),
        ]
    return found + paragraph(
        *pointers,
        cite.pointer("Sensitivity and specificity", "bands", about=tested),
        cite.pointer("Results by subgroup", "subgroups", about=tested),
        "The supplement has every model’s results." * bool(found),
    )


def _reclassification(design: Design, cite: Citations) -> list[Block]:
    about = design.question
    return paragraph(
        *design.on_leading_outcome(
            finding
            for question in reclassification.questions(design.report)
            for finding in reversed(question.describe_nris().values())
        ),
        cite.pointer("The patients who moved", "moves", about=about),
        cite.pointer("The gains from each part of the rule", "nri", "external_nri", about=about),
        cite.pointer("Observed risks by category", "categories", about=about),
        *flag_findings(design, cite),
        cite.pointer("Outcomes over time", "by_category"),
    )
