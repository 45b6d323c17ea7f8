"""Sentences that state the models' results, with the released estimates and nothing more."""

from finesse_sde.core.wording import listed
from finesse_sde.evaluation.reclassification_rule import REVIEW_REASONS
from finesse_sde.reports.formats import Record, grouped, in_sentence, number, p_value, value
from finesse_sde.reports.paper.design import Design
from finesse_sde.reports.paper.exhibits import Citations
from finesse_sde.reports.paper.prose import lowered
from finesse_sde.reports.sections import reclassification, sensitivity
from finesse_sde.reports.sections.estimate_rows import cell
from finesse_sde.reports.sections.performance_source import (
    Analysis,
    Scores,
    by_metric,
    counts,
    describe_split,
    printed,
)

_PATIENTS = {
    "cv": "out-of-fold predictions for the {} evaluated development patients",
    "holdout": "the {} evaluated held-out patients",
    "external": "the {} evaluated patients of this cohort",
}


def judged(analysis: Analysis) -> tuple[str, Scores] | None:
    """The selected model's scores on the most independent split that has an AUC."""
    if (split := analysis.leading_split) not in _PATIENTS:
        return None
    rows = analysis.records("metrics", split=split, model=analysis.selected or "")
    return split, by_metric(rows)[()]


def has(scores: Scores, metric: str) -> bool:
    return metric in scores and value(scores[metric]["estimate"]) is not None


def _excludes_zero(row: Record) -> bool:
    lower, upper = value(row["lower"]), value(row["upper"])
    return lower is not None and upper is not None and not lower <= 0 <= upper


def performance_findings(analysis: Analysis) -> list[str]:
    if not (found := judged(analysis)):
        return []
    split, scores = found
    patients, events = counts(scores)
    auc = printed(scores, "auc").replace("(", "(95% CI ")
    sentences = [
        f"For {in_sentence(analysis.label)}, in {_PATIENTS[split].format(patients)} ({events} "
        f"events), the model had an AUC of {auc}."
    ]
    if has(scores, "oe_ratio") and has(scores, "calibration_slope"):
        sentences.append(
            f"The ratio of observed to expected events {describe_split(split)} was "
            f"{printed(scores, 'oe_ratio')}, and the calibration slope "
            f"{printed(scores, 'calibration_slope')}."
        )
    gains = analysis.records("comparisons", split=split, model=analysis.selected or "")
    for (reference,), gain in list(by_metric(gains, "reference").items())[:1]:
        if has(gain, "delta_auc"):
            test = p_value(gain["delta_auc"]["p_value"], named=True)
            sentences.append(
                f"Against the main comparator ({lowered(analysis.labels[reference])}), the "
                f"difference in AUC {describe_split(split)} was "
                f"{printed(gain, 'delta_auc').removesuffix(')')}; {test})."
            )
    return sentences


def flag_findings(design: Design, cite: Citations) -> list[str]:
    for question in reclassification.questions(design.report):
        if question.setting("question") != design.question:
            continue
        for row in question.records("patients"):
            is_unflagged = row["level"] and not any(r in row["level"] for r in REVIEW_REASONS)
            if is_unflagged and (share := value(row["percent"])) is not None:
                return [
                    "The model’s out-of-fold prediction and the test disagreed in "
                    f"{number(100 - share, unit='%')} of development patients, who were flagged "
                    "for review"
                    f"{cite('flags', about=design.question)}."
                ]
    return [cite.pointer("The patients flagged for review", "flags", about=design.question)]


def added_value_findings(design: Design, cite: Citations) -> list[str]:
    for info in design.report:
        question = info.subject
        if not info.name.startswith("blocks_") or question != design.question:
            continue
        steps = [
            f"{in_sentence(block.removeprefix('+ '))}, {cell(rows, metric='delta_auc')}"
            for block, rows in grouped(design.report.records(info.name), "block").items()
            if has(by_metric(rows)[()], "delta_auc")
        ]
        if steps:
            return [
                f"As each block of predictors was added in turn, the out-of-fold AUC for "
                f"{in_sentence(question)} changed as follows: {'; '.join(steps)}"
                f"{cite('blocks', about=question)}."
            ]
    return []


def shap_findings(design: Design, cite: Citations) -> list[str]:
    for info in design.report:
        if info.name.startswith("shap_") and info.title.endswith(f": {design.question}"):
            chosen = next(iter(grouped(design.report.records(info.name), "model").values()), [])
            if leading := [f"“{r['label']}”" for r in chosen if value(r["mean_absolute_shap"])]:
                return [
                    "Among the predictors common enough to report, the final model for "
                    f"{in_sentence(design.question)} leaned most on {listed(leading[:3])}"
                    f"{cite('shap', about=design.question)}."
                ]
    return []


def centre_findings(design: Design) -> list[str]:
    for info in design.report:
        if not (
            info.name.startswith("external_centres_")
            and info.title.endswith(f": {design.question}")
        ):
            continue
        rows = design.report.records(info.name)
        pooled = by_metric(rows, "statistic").get(("pooled",), {})
        if has(pooled, "auc") and has(pooled, "oe_ratio"):
            return [
                f"Pooled over centres, the frozen model’s AUC for {in_sentence(design.question)} "
                f"was {printed(pooled, 'auc')}, and its ratio of observed to expected events "
                f"{printed(pooled, 'oe_ratio')}."
            ]
    return []


def sensitivity_findings(design: Design, cite: Citations) -> list[str]:
    question = design.question
    gains = [
        row
        for info in design.report
        if info.section == "sensitivity" and info.title.endswith(f": {question}")
        if not (info.name.endswith("_main") or sensitivity.is_calendar_split(info))
        for row in design.report.records(info.name, metric="delta_auc")
        if value(row["estimate"]) is not None
    ]
    if len(gains) < 2:
        return []
    least, *_, most = sorted(float(row["estimate"]) for row in gains)
    clear = sum(_excludes_zero(row) for row in gains)
    return [
        f"Across {len(gains)} sensitivity analyses of {in_sentence(question)}, the difference in "
        f"out-of-fold AUC from recalibrated QRISK3 ranged from {number(least, 3)} to "
        f"{number(most, 3)}{cite('sensitivity_forest', about=question)}, and its interval excluded "
        f"zero in {clear or 'none'} of them."
    ]
