"""How well each model predicts: a section for each outcome and horizon."""

from collections.abc import Sequence

from finesse_sde.reports.document import Block, Details, Paragraph, Section
from finesse_sde.reports.formats import Record, value
from finesse_sde.reports.sections import performance_tables as tables
from finesse_sde.reports.sections.performance_figures import CurveFigures, forest
from finesse_sde.reports.sections.performance_source import (
    PROPORTIONS,
    Analysis,
    by_metric,
    describe_split,
    printed,
)
from finesse_sde.reports.sections.performance_tables import by_split, metric_table, model_column
from finesse_sde.reports.source import Report
from finesse_sde.results.kinds import EVERYONE

ORDER = 60

_MAIN = ("auc", "brier", "oe_ratio", "calibration_slope")
_FURTHER = {
    "Concordance and accuracy": ("harrell_c", "uno_c", "ipa"),
    "Calibration": ("calibration_intercept", "hazard_slope", "ici", "e50", "e90"),
}
_GAINS = ("delta_auc", "idi", "nri_categorical", "nri_continuous")
_FURTHER_GAINS = {
    "Other paired differences": ("delta_harrell_c", "delta_uno_c", "delta_brier"),
    "Parts of the NRI": tuple(
        f"nri_{kind}_{side}"
        for kind in ("categorical", "continuous")
        for side in ("events", "non_events")
    ),
}
_GUIDE = (
    "The AUC is the chance that a patient who had the event was given a higher risk than one who "
    "did not: 0.5 is chance. A lower Brier score is better. In a well calibrated model, observed / "
    "expected and the slope are both 1; a slope under 1 means that its risks are too extreme. "
    "Intervals allow for the sampling of these patients, not for refitting the models."
)
_CENSORING = (
    " Any patients known to be unable to reach the horizon are not evaluated. Those whose "
    "follow-up ended early are weighted for, and a competing death counts as no event."
)


def headlines(report: Report) -> list[str]:
    return [line for analysis in Analysis.all_in(report) if (line := _finding(analysis))]


def blocks(report: Report) -> list[Block]:
    analyses = Analysis.all_in(report)
    is_timed = any(analysis.records("metrics", metric="harrell_c") for analysis in analyses)
    guide = Paragraph(_GUIDE + _CENSORING * is_timed)
    return [Section("Model performance", [guide, *map(_section, analyses)])] if analyses else []


def _finding(analysis: Analysis) -> str:
    """The selected model's AUC and its first gain, both on the leading split."""
    if (split := analysis.leading_split) is None:
        return ""
    keys = {"split": split, "model": analysis.selected or ""}
    scores = by_metric(analysis.records("metrics", **keys))[()]
    text = (
        f"{analysis.label}: the selected model ({analysis.labels[keys['model']]}) had an AUC "
        f"of {printed(scores, 'auc')} {describe_split(split)}"
    )
    for gain in analysis.records("comparisons", **keys, metric="delta_auc")[:1]:
        if value(gain["estimate"]) is not None:
            text += (
                f", a difference of {printed({'delta_auc': gain}, 'delta_auc')} from the "
                f"reference ({analysis.labels[gain['reference']]})"
            )
    return f"{text}."


def _section(analysis: Analysis) -> Section:
    others = [model for model in analysis.labels if model not in analysis.featured]
    at_cuts = tables.classification if analysis.report.exact else tables.bands
    return Section(
        analysis.label,
        [
            *_summary(analysis),
            *_comparisons(analysis),
            *CurveFigures(analysis, analysis.featured).figures(),
            *at_cuts(analysis, analysis.featured),
            *_folded(
                "Curves and classification for the other models",
                [*CurveFigures(analysis, others).figures(), *at_cuts(analysis, others)],
            ),
            *_folded(
                "Risk bands", tables.bands(analysis, [*analysis.labels] * analysis.report.exact)
            ),
            *_subgroups(analysis),
        ],
    )


def _folded(summary: str, inside: Sequence[Block]) -> list[Block]:
    return [Details(summary, inside)] if inside else []


def _exact_only(analysis: Analysis, *, overall: bool, paired: bool) -> list[Record]:
    return [
        record
        for record in analysis.records("details")
        if (record["grouping"] == EVERYONE, bool(record["reference"])) == (overall, paired)
    ]


def _summary(analysis: Analysis) -> list[Block]:
    records, column = analysis.records("metrics"), model_column(analysis)
    everything = records + _exact_only(analysis, overall=True, paired=False)
    further = [
        table
        for title, metrics in _FURTHER.items()
        for table in metric_table(title, everything, metrics, by_split, column)
    ]
    key = Paragraph(
        "IPA is the share by which the Brier score beats giving everyone the overall risk. "
        "Calibration in the large is above 0 where risks are too low. ICI, E50 and E90 are the "
        "mean, median and 90th centile of the gap between predicted and smoothed observed risk."
    )
    return [
        *metric_table(
            f"Discrimination and calibration: {analysis.label}",
            records,
            _MAIN,
            by_split,
            column,
            [analysis.population("metrics"), *analysis.notes("metrics")],
            with_counts=True,
        ),
        *forest(
            f"AUC of each model: {analysis.label}",
            records,
            "auc",
            by_split,
            column[1],
            analysis.selected,
        ),
        *_folded("Further measures of each model", [key, *further] if further else []),
    ]


def _comparisons(analysis: Analysis) -> list[Block]:
    records = analysis.records("comparisons")
    if not records:
        return []
    against, column = tables.against(analysis), model_column(analysis)
    notes = [
        analysis.report.info(f"{analysis.prefix}_comparisons").description,
        "IDI: integrated discrimination improvement. NRI: net reclassification improvement.",
        *analysis.notes("comparisons"),
    ]
    caption = f"Paired comparisons: {analysis.label}"
    every_model = metric_table(caption, records, _GAINS, against, column, notes)
    everything = records + _exact_only(analysis, overall=True, paired=True)
    further = [
        table
        for title, metrics in _FURTHER_GAINS.items()
        for table in metric_table(title, everything, metrics, against, column)
    ]
    chosen = [record for record in records if record["model"] == analysis.selected]
    if not chosen:
        gains = forest(f"Gain in AUC: {analysis.label}", records, "delta_auc", against, column[1])
        return [*every_model, *gains, *_folded("Further comparisons", further)]

    def reference(record: Record) -> str:
        return analysis.labels[record["reference"]]

    caption = f"What the selected model adds: {analysis.label}"
    return [
        *metric_table(caption, chosen, _GAINS, by_split, ("Against", reference), notes),
        *forest(
            f"The selected model's gain in AUC: {analysis.label}",
            chosen,
            "delta_auc",
            by_split,
            reference,
        ),
        *_folded("Every model against each reference", [*every_model, *further]),
    ]


def _subgroups(analysis: Analysis) -> list[Block]:
    records = analysis.records("subgroups")
    if not records:
        return []
    column = model_column(analysis)
    own = [record for record in records if not record["reference"]]
    lead = [record for record in own if record["model"] == analysis.featured[0]]
    notes = [
        analysis.population("subgroups"),
        "A subgroup has no estimates if it, or those outside it, had too few events."
        + " Nor has it any if its events are nearly those of another estimate."
        * (not analysis.report.exact),
        *analysis.notes("subgroups"),
    ]

    def group(record: Record) -> str:
        return record["group"][:1].upper() + record["group"][1:]

    def grouping(record: Record) -> str:
        return record["grouping"]

    def place(record: Record) -> str:
        return f"{record['grouping']}: {record['group']}"

    def pair(record: Record) -> str:
        return " against ".join(analysis.labels[record[key]] for key in ("model", "reference"))

    own += _exact_only(analysis, overall=False, paired=False)
    paired = [record for record in records if record["reference"]]
    paired += _exact_only(analysis, overall=False, paired=True)
    uncut = [record for record in own if not record.get("threshold")]
    further = [
        table
        for rows, sets, first in (
            (uncut, {"Discrimination and calibration": _MAIN, **_FURTHER}, column),
            (paired, {"Paired comparisons": _GAINS, **_FURTHER_GAINS}, ("Comparison", pair)),
        )
        for title, metrics in sets.items()
        for table in metric_table(title, rows, metrics, place, first, notes[:1])
    ]
    further += metric_table(
        "Classification at each cut",
        [record for record in own if record.get("threshold")],
        [*PROPORTIONS, "net_benefit"],
        lambda record: f"{place(record)}, positive at {tables.cut(record['threshold'])} or more",
        column,
    )
    caption = f"by subgroup ({analysis.labels[analysis.featured[0]]}): {analysis.label}"
    return [
        *metric_table(
            f"Performance {caption}",
            lead,
            _MAIN,
            grouping,
            ("Subgroup", group),
            notes,
            with_counts=True,
        ),
        *forest(f"AUC {caption}", lead, "auc", grouping, group, footnotes=notes[:1]),
        *_folded("Every measure by subgroup", [*further, *tables.subgroup_bands(analysis)]),
    ]
