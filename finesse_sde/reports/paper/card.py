"""The model card: what the model is, what it is for, how well it did, and where it may fail."""

from collections.abc import Iterator
from dataclasses import replace

from finesse_sde.core.wording import listed
from finesse_sde.reports.document import Block, Bullets, Row, Table
from finesse_sde.reports.formats import grouped, in_sentence, value
from finesse_sde.reports.paper.design import Design, is_independent, question_of
from finesse_sde.reports.paper.exhibits import Citations
from finesse_sde.reports.paper.findings import judged
from finesse_sde.reports.paper.participants import cohort_sentences
from finesse_sde.reports.paper.prose import for_authors, lowered, paragraph, sections
from finesse_sde.reports.paper.results import chosen_predictors
from finesse_sde.reports.sections import ccta
from finesse_sde.reports.sections.performance_source import (
    Analysis,
    by_metric,
    describe_split,
    printed,
)
from finesse_sde.reports.sections.performance_tables import by_split, metric_table
from finesse_sde.results.performance import miscalibration
from finesse_sde.settings.analysis import MODEL_LABELS

_USE = (
    "For research only. The model is not a medical device and has not been tested in care, so it "
    "must not guide any patient’s treatment. It gives the risk under the care that patients "
    "actually received, and not the effect of a treatment."
)
_MEASURES = ("auc", "oe_ratio", "calibration_slope")
_FEW_EVENTS = 100
"""The usual least for a precise validation."""


def model_card(design: Design, cite: Citations) -> list[Block]:
    return sections(
        {
            "The model": _models(design),
            "Intended use": [
                *paragraph(_USE),
                for_authors("name the intended users, the place in the pathway, and a contact."),
            ],
            "Patients": paragraph(*cohort_sentences(design)),
            "Performance": _performance(design),
            "Performance by subgroup": _subgroups(design),
            "Cautions": [Bullets(list(dict.fromkeys(_cautions(design))))],
            "Availability": paragraph(
                cite.pointer("The coefficients of an exported regression model", "coefficients")
                or "The fitted model is not in this release, and stays in the TRE."
            ),
        }
    )


def _models(design: Design) -> list[Block]:
    rows = []
    for winner in design.report.records("model_winners"):
        model = ", ".join(filter(None, [MODEL_LABELS[winner["model"]], winner["hyperparameters"]]))
        predictors = "; ".join(chosen_predictors(design, winner["key"])) or "Not released"
        rows.append(Row([f"The risk of {in_sentence(winner['question'])}"], "heading"))
        rows += [Row(["Model", model], "indented"), Row(["Predictors", predictors], "indented")]
    if rows:
        note = "Predictors are in the order selected. Disclosure control may keep back a rare one."
        return [Table("", ["Output", "Specification"], rows, [note], text_columns=2)]
    named = {
        f"{question_of(each.label)}: {lowered(each.labels[each.selected])}": None
        for each in design.analyses
        if each.selected
    }
    if not named:
        return []
    return [
        *paragraph("The model gives each patient’s risk.", *ccta.headlines(design.report)),
        Bullets(list(named)),
    ]


def _performance(design: Design) -> list[Block]:
    records = [
        row | {"question": each.label}
        for each in design.analyses
        for split in reversed(each.splits)
        for row in each.records("metrics", split=split, model=each.selected or "")
    ]
    return [
        *metric_table(
            "",
            records,
            _MEASURES,
            lambda row: row["question"],
            ("Judged on", by_split),
            with_counts=True,
        )
    ]


def _subgroups(design: Design) -> list[Block]:
    for each in design.tested[:1]:
        rows = each.records("subgroups", model=each.selected or "", reference="")
        tables = metric_table(
            "",
            rows,
            _MEASURES,
            lambda row: row["grouping"],
            ("Subgroup", lambda row: row["group"][:1].upper() + row["group"][1:]),
            with_counts=True,
        )
        for table in tables:
            notes = [f"{each.label}.", each.population("subgroups"), *table.footnotes]
            return [replace(table, footnotes=notes)]
    return []


def _cautions(design: Design) -> Iterator[str]:
    if not design.is_external:
        yield "This study did not validate the model in another hospital’s patients."
    for caution, winners in grouped(design.report.records("model_winners"), "caution").items():
        if caution:
            questions = listed(in_sentence(winner["question"]) for winner in winners)
            yield f"For {questions}, {in_sentence(caution.partition('. ')[0])}."
    for each in filter(is_independent, design.leading):
        yield from _weaknesses(each)
    if design.is_linked:
        yield (
            "Outcomes come from routine coding, without adjudication. Events that led to neither "
            "a hospital admission in England nor death are missed."
        )
    yield (
        "Predictions for patients unlike these, or with many missing values, are extrapolations."
    )


def _weaknesses(analysis: Analysis) -> Iterator[str]:
    if not (found := judged(analysis)):
        return
    split, scores = found
    subject = f"For {in_sentence(analysis.label)},"
    if (value(scores["auc"]["n_events"]) or 0) < _FEW_EVENTS:
        yield f"{subject} validation had under {_FEW_EVENTS} events, so it is imprecise."
    limits = {metric: (value(row["lower"]), value(row["upper"])) for metric, row in scores.items()}
    if faults := miscalibration(limits):
        yield (
            f"{subject} predicted risks were {listed(faults)}: {describe_split(split)}, observed / "
            f"expected was {printed(scores, 'oe_ratio')}, and the slope "
            f"{printed(scores, 'calibration_slope')}."
        )
    rows = analysis.records("subgroups", model=analysis.selected or "", reference="", metric="auc")
    if unknown := [
        f"{in_sentence(grouping)} “{group[:1].upper()}{group[1:]}”"
        for (grouping, group), own in by_metric(rows, "grouping", "group").items()
        if value(own["auc"]["estimate"]) is None
    ]:
        yield f"{subject} performance could not be reported for {listed(unknown)}."
