"""A frozen model on another cohort: case mix, accuracy, recalibration, utility and centres."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from finesse_sde.core.wording import listed
from finesse_sde.reports import charts
from finesse_sde.reports.characteristics import characteristics_table
from finesse_sde.reports.document import Block, Details, Figure, Paragraph, Row, Section, Table
from finesse_sde.reports.formats import (
    Record,
    interval,
    limits_of,
    number,
    percent,
    significant,
    value,
)
from finesse_sde.reports.plain import settings_table
from finesse_sde.reports.sections.external_centres import centre_blocks
from finesse_sde.reports.sections.performance_figures import CurveFigures
from finesse_sde.reports.sections.performance_source import Analysis
from finesse_sde.reports.sections.performance_tables import metric_table
from finesse_sde.reports.source import Report
from finesse_sde.results.performance import miscalibration

ORDER = 58

_FROZEN = "performance_external_"
_METRICS = ("auc", "brier", "oe_ratio", "calibration_intercept", "calibration_slope")
_GUIDE = (
    "The model was developed elsewhere and is applied here unchanged. Its intercept and slope are "
    "then recalibrated to this cohort, and it is judged again. “Model performance” has every "
    "measure of both, with subgroups."
)


@dataclass(frozen=True)
class _Question:
    report: Report
    key: str
    frozen: Analysis
    recalibrated: Analysis | None

    @property
    def stages(self) -> dict[str, Analysis]:
        later = {"After recalibration": self.recalibrated} if self.recalibrated else {}
        return {"As frozen": self.frozen} | later

    def records(self, table: str) -> list[Record]:
        return self.report.records(f"external_{table}_{self.key}")

    def about(self, table: str) -> list[str]:
        name = f"external_{table}_{self.key}"
        return [self.report.info(name).description, *self.report.notes(name)]


def _questions(report: Report) -> Iterator[_Question]:
    analyses = {analysis.prefix: analysis for analysis in Analysis.all_in(report)}
    for prefix, frozen in analyses.items():
        if prefix.startswith(_FROZEN) and frozen.selected:
            key = prefix.removeprefix(_FROZEN)
            yield _Question(report, key, frozen, analyses.get(f"performance_recalibrated_{key}"))


def headlines(report: Report) -> list[str]:
    return [f"{each.frozen.label}: {_verdict(each)}" for each in _questions(report)]


def blocks(report: Report) -> list[Block]:
    inside = settings_table(report, "external_methods", columns=("Setting", "Value"))
    if "external_case_mix" in report:
        inside.append(characteristics_table(report, "external_case_mix"))
    inside += map(_section, _questions(report))
    return [Section("External validation", [Paragraph(_GUIDE), *inside])] if inside else []


def _verdict(question: _Question) -> str:
    def finding(analysis: Analysis) -> str:
        own = {r["metric"]: r for r in analysis.records("metrics", model=analysis.selected or "")}
        limits = {metric: (value(r["lower"]), value(r["upper"])) for metric, r in own.items()}
        ratio, slope = (_printed(own[metric]) for metric in ("oe_ratio", "calibration_slope"))
        if None in limits["calibration_slope"]:
            return "have no reported calibration"
        faults = miscalibration(limits)
        words = f"were {listed(faults)}" if faults else "showed no clear miscalibration"
        return f"{words}, with observed / expected {ratio} and a slope of {slope}"

    text = f"in the external cohort, the frozen model’s risks {finding(question.frozen)}."
    if question.recalibrated:
        text += f" After recalibration they {finding(question.recalibrated)}."
    return text


def _printed(record: Record, decimals: int = 2) -> str:
    return interval(*limits_of(record), decimals)


def _section(question: _Question) -> Section:
    verdict = _verdict(question)
    return Section(
        question.frozen.label,
        [
            Paragraph(verdict[0].upper() + verdict[1:]),
            *_shift(question),
            *_accuracy(question),
            *_curves(question),
            *_utility(question),
            *centre_blocks(question.report, f"external_centres_{question.key}"),
        ],
    )


def _shift(question: _Question) -> Iterator[Block]:
    if not (records := question.records("shift")):
        return
    lines = [
        charts.Estimate(record["term"], value(difference), text=number(difference, 2))
        for record in records
        for difference in [record["standardised_difference"]]
    ]
    lines.sort(key=lambda line: -abs(line.value or 0))
    caption = f"Case mix against the development patients: {question.frozen.label}"
    chart = charts.forest(lines, "Standardised difference", reference=0, text_title="Difference")
    # A free axis would make trifles look large.
    reach = max(0.3, 1.1 * abs(lines[0].value or 0))
    chart.axes[0].set_xlim(-reach, reach)
    yield Figure(caption, chart, [*question.about("shift"), "Under 0.1 either way is small."])
    if exact := question.records("comparison"):
        rows = [
            [
                record["term"],
                *map(
                    significant if record["kind"] == "number" else lambda share: percent(share, 0),
                    (record["development"], record["external"]),
                ),
                number(record["standardised_difference"], 2),
                percent(record["outside"]),
                percent(record["missing"]),
            ]
            for record in exact
        ]
        columns = ["Development", "External", "Difference", "Outside training data", "Missing"]
        table = Table(caption, ["Predictor", *columns], rows, question.about("comparison"))
        yield Details("Each predictor in both cohorts", [table])


def _accuracy(question: _Question) -> list[Table]:
    records = [
        record | {"stage": stage}
        for stage, analysis in question.stages.items()
        for record in sorted(analysis.records("metrics"), key=lambda r: r["role"] != "selected")
    ]
    notes = [question.frozen.population("metrics")]
    if line := question.records("recalibration"):
        intercept, slope = map(_printed, line)
        notes.append(
            f"Recalibrated log odds = a + b × frozen log odds, where a is {intercept} and b is "
            f"{slope}. Recalibrated risks are cross-validated."
        )
    return metric_table(
        f"Before and after recalibration: {question.frozen.label}",
        records,
        _METRICS,
        lambda record: record["stage"],
        ("Model", lambda record: record["model_label"]),
        [*notes, *question.frozen.notes("metrics")],
    )


def _curves(question: _Question) -> Iterator[Figure]:
    panels = [
        replace(panel, title=stage)
        for stage, analysis in question.stages.items()
        for panel in CurveFigures(analysis, [analysis.selected or ""]).calibration_panels()
    ]
    if not panels:
        return
    shared = max(panel.x_limits or (0, 1) for panel in panels)
    groups = "tenths of the patients" if question.report.exact else "the released bands"
    yield Figure(
        f"Calibration before and after recalibration: {question.frozen.label}",
        charts.curves(*(replace(p, x_limits=shared, y_limits=shared) for p in panels), height=2.7),
        [
            f"External predictions. Points are {groups}, with 95% confidence intervals. On the "
            "dashed diagonal, predicted and observed risks agree."
            + " The thin line is a smoothed curve."
            * question.report.exact
        ],
    )


def _utility(question: _Question) -> Iterator[Block]:
    drawn = [
        (analysis.labels[model], curves.decision_panel())
        for analysis in reversed(question.stages.values())
        for model in (analysis.featured if analysis is question.recalibrated else [])
        or analysis.featured[:1]
        if (curves := CurveFigures(analysis, [model])).colours
    ]
    if drawn:
        first = drawn[0][1]
        lines = [replace(panel.curves[-1], label=label, colour=None) for label, panel in drawn]
        panel = replace(first, curves=[*first.curves[:-1], *lines], title="")
        note = "A model helps at the thresholds where its net benefit is above both grey lines."
        caption = f"Clinical utility in the external cohort: {question.frozen.label}"
        yield Figure(caption, charts.curves(panel, height=2.6, width=5.4), [note])
    if records := question.records("reclassification"):
        rows = [
            Row([f"NRI: {r['rule'].lower()}" if r["rule"] else "IDI", _printed(r, 3)])
            for r in records
        ]
        caption = f"Reclassification in the external cohort: {question.frozen.label}"
        yield Table(
            caption, ["Measure", "Estimate (95% CI)"], rows, question.about("reclassification")
        )
