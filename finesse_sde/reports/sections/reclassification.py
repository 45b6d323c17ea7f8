"""FINESSE reclassification: the categories, who moved, the gain, and outcomes by category."""

from dataclasses import dataclass, replace

from finesse_sde.core.wording import listed
from finesse_sde.evaluation.protocol.names import BY_CATEGORY, RECLASSIFICATION
from finesse_sde.evaluation.reclassification_rule import REVIEW_REASONS
from finesse_sde.reports import charts
from finesse_sde.reports.document import Block, Details, Figure, Paragraph, Row, Section, Table
from finesse_sde.reports.drawing import BLUE, MUTED
from finesse_sde.reports.formats import (
    Record,
    grouped,
    in_sentence,
    interval,
    limits_of,
    number,
    percent,
    value,
)
from finesse_sde.reports.outcome_curves import outcome_figure
from finesse_sde.reports.plain import plain_table
from finesse_sde.reports.sections.estimate_rows import found, on_forest
from finesse_sde.reports.sections.performance_source import Analysis, describe_split
from finesse_sde.reports.source import Report
from finesse_sde.results.kinds import EVERYONE
from finesse_sde.results.performance import split_label
from finesse_sde.results.rows import CUMULATIVE, OBSERVED, PEOPLE, RATE
from finesse_sde.results.tables import EMPTY, WITHHELD
from finesse_sde.settings.analysis import MODEL_LABELS

ORDER = 80
_OUT_OF_FOLD = "Out-of-fold predictions."


@dataclass(frozen=True)
class Question:
    """The tables of one outcome and horizon. Each method gives None if its table is absent."""

    report: Report
    prefix: str

    def setting(self, name: str) -> str:
        return self.report.setting(f"{self.prefix}_rule", name)

    def records(self, table: str, **equal: str) -> list[Record]:
        return self.report.records(f"{self.prefix}_{table}", **equal)

    def _caption(self, table: str) -> str:
        return self.report.info(f"{self.prefix}_{table}").title

    def _notes(self, table: str, *more: str) -> list[str]:
        info = self.report.info(f"{self.prefix}_{table}")
        split = [] if table == "nri" else [_OUT_OF_FOLD]
        about = " ".join([*split, f"{info.population}.", info.description, *more])
        return [about, *self.report.notes(info.name)]

    def _categories(self) -> list[str]:
        return self.setting("categories").split(", ")

    def categories_table(self) -> Table | None:
        rows: list[Row] = []
        for model, bands in grouped(self.records("categories"), "model").items():
            rows.append(Row([MODEL_LABELS.get(model, model)], "heading"))
            rows += [
                Row(
                    [
                        self._band_name(band),
                        number(band["n"]),
                        number(band["n_events"]),
                        percent(band["predicted"]),
                        interval(*limits_of(band, OBSERVED), 1, times=100, unit="%"),
                        _verdict(band),
                    ],
                    "indented",
                )
                for band in bands
            ]
        if not rows:
            return None
        columns = ["Category", "Patients", "Events", "Predicted", "Observed (95% CI)", "Check"]
        key = (
            "The check compares the observed risk with the category’s bounds: “clearly” means that "
            "its whole interval lies outside them."
        )
        return Table(self._caption("categories"), columns, rows, self._notes("categories", key))

    def _band_name(self, band: Record) -> str:
        """A band may hold several categories, if some had too few patients to stand alone."""
        start, end = (100 * float(band[edge]) for edge in ("risk_from", "risk_to"))
        floors = [0, *(float(cut.rstrip("%")) for cut in self.setting("cuts").split(", "))]
        held = zip(self._categories(), floors, strict=True)
        first, *others = (name for name, floor in held if start <= floor + 1e-6 < end)
        bounds = f"{start:g}% or more" if end == 100 else f"{start:g}% to under {end:g}%"
        name = listed([first, *map(in_sentence, others)], "or")
        return f"{name} ({bounds.removeprefix('0% to ')})"

    def moves_table(self, table: str = "moves") -> Table | None:
        by_baseline = grouped(self.records(table), "before")
        if not by_baseline:
            return None
        step, least = (
            int(self.report.setting("disclosure_rules", rule) or default)
            for rule, default in (("round_to", 1), ("threshold", 0))
        )
        parts = {
            "All patients (observed risk)": _patients_and_risk,
            "With the event": lambda cell: _estimated(cell, step, least, has_event=True),
            "Without the event": lambda cell: _estimated(cell, step, least, has_event=False),
        }
        rows = []
        for heading, shown in parts.items():
            rows.append(Row([heading], "heading"))
            rows += [
                Row([before, *map(shown, cells)], "indented")
                for before, cells in by_baseline.items()
            ]
        key = (
            "Since some follow-up ends early, the numbers with and without the event are "
            "estimates: each cell’s patients times its observed risk, and the rest."
        )
        return Table(
            self._caption(table),
            ["Baseline category", *by_baseline],
            rows,
            self._notes(table, key),
            spanners=[("", 1), (BY_CATEGORY, len(by_baseline))],
        )

    def moves_figure(self) -> Figure | None:
        order, bars = self._categories(), []
        for before, cells in grouped(self.records("moves"), "before").items():
            known = [cell for cell in cells if value(cell["observed"]) is not None]
            bars += [charts.Estimate(f"{before} at baseline")] if known else []
            for cell in known:
                step = order.index(cell["after"]) - order.index(before)
                verb = "Stayed" if step == 0 else "Moved up to" if step > 0 else "Moved down to"
                bars.append(
                    charts.Estimate(
                        f"{verb} {in_sentence(cell['after'])}",
                        value(cell["observed"]),
                        text=f"{percent(cell['observed'])} of {number(cell['n'])}",
                        colour=BLUE if step else MUTED,
                    )
                )
        if not bars:
            return None
        note = (
            f"{_OUT_OF_FOLD} If the rule helps, risk is higher in those moved up and lower in "
            "those moved down."
        )
        if not self.report.exact:
            note += " Groups with few patients or events are not shown."
        return Figure(
            f"Observed risk in those who moved and those who stayed: {self.setting('question')}",
            charts.bars(bars, "Observed risk", percent=True, text_title="Patients"),
            [note],
        )

    def nri_table(self) -> Table | None:
        records, rows = self.records("nri"), []
        splits = list(grouped(records, "split"))
        for baseline, against in grouped(records, "baseline").items():
            rows.append(Row([f"Against {baseline}"], "heading"))
            for rule, own in grouped(against, "rule").items():
                cells = {row["split"]: interval(*limits_of(row), 3) for row in own}
                name = f"NRI: {in_sentence(rule)}" if rule else "IDI"
                is_main = rule and any(row["main"] == "yes" for row in own)
                name += " (main result)" if is_main else ""
                rows.append(Row([name, *(cells.get(split, EMPTY) for split in splits)], "indented"))
        if not rows:
            return None
        sizes = {row["split"]: number(row["n"]) for row in records}
        columns = ["Measure", *(f"{split_label(split)}\n(n = {sizes[split]})" for split in splits)]
        key = "IDI, integrated discrimination improvement; NRI, net reclassification improvement."
        return Table(self._caption("nri"), columns, rows, self._notes("nri", key))

    def describe_nris(self) -> dict[str, str]:
        """Return a sentence on the NRI of the whole rule, for each split that has one."""
        return {
            row["split"]: f"For {in_sentence(self.setting('question'))}, reclassifying from "
            "recalibrated QRISK3 gave a net reclassification improvement of "
            f"{interval(*limits_of(row), 3)} {describe_split(row['split'])}."
            for main in self.records("nri", main="yes", metric="nri")
            for row in self.records("nri", baseline=main["baseline"], rule=main["rule"])
            if value(row["estimate"]) is not None
        }

    def nri_figure(self) -> Figure | None:
        records, lines = self.records("nri", split="cv", metric="nri"), []
        if not any(value(row["estimate"]) is not None for row in records):
            return None
        for baseline, against in grouped(records, "baseline").items():
            lines.append(charts.Estimate(f"Against {baseline}"))
            lines += [
                replace(on_forest(row["rule"], row), colour=BLUE if row["main"] == "yes" else MUTED)
                for row in against
            ]
        return Figure(
            f"The NRI before and after each part of the rule: {self.setting('question')}",
            charts.forest(lines, "NRI", reference=0, text_title="NRI (95% CI)"),
            [f"{_OUT_OF_FOLD} The main result is in blue."],
        )

    def parts_table(self) -> Table | None:
        rows = []
        for baseline, against in grouped(self.records("parts", split="cv"), "baseline").items():
            rows.append(Row([f"Against {baseline}"], "heading"))
            for rule, parts in grouped(against, "rule").items():
                moved = [number(parts[0][column]) for column in ("n_up", "n_down")]
                nri = [interval(*limits_of(part), 3) for part in parts]
                rows.append(Row([rule, *moved, *nri], "indented"))
        if not rows:
            return None
        columns = ["Rule", "Moved up", "Moved down", "NRI, events", "NRI, non-events"]
        return Table(self._caption("parts"), columns, rows, [_OUT_OF_FOLD])

    def flags_table(self) -> Table | None:
        names = {PEOPLE: "All", " or ".join(REVIEW_REASONS): "Flagged, for either reason"}
        names |= {reason: f"Flagged: {in_sentence(reason)}" for reason in REVIEW_REASONS}
        rows = [
            [names.get(name, name), number(row["n"]), number(row["percent"], 1, unit="%")]
            for row in self.records("patients")
            for name in [row["level"] or row["variable"]]
        ]
        if not rows:
            return None
        columns = ["Group", "Patients", "Share"]
        return Table(self._caption("patients"), columns, rows, self._notes("patients"))

    def survival_figure(self) -> Figure | None:
        outcome, label = self.setting("outcome"), self.setting("outcome_label")
        figure = outcome_figure(self.report, outcome, label, f"{self.prefix}_survival")
        if figure is None:
            return None
        note = (
            "Categories come from out-of-fold predictions. A patient with no QRISK3 score takes "
            "the model’s category."
        )
        caption = f"{figure.caption}, by {BY_CATEGORY} of {self.setting('horizon')}-year risk"
        return Figure(caption, figure.chart, [note, *figure.footnotes])

    def survival_table(self) -> Table | None:
        horizon, rows = self.setting("horizon"), []
        absent = EMPTY if self.report.exact else WITHHELD
        for grouping, totals in grouped(self.records("survival_totals"), "grouping").items():
            rows += [] if grouping == EVERYONE else [Row([grouping], "heading")]
            for total in totals:
                group = {"grouping": grouping, "group": total["group"]}
                point = found(self.records("survival_curves"), year=horizon, **group)
                cells = [
                    total["group"],
                    number(total["n"]),
                    number(total["n_events"]),
                    interval(*limits_of(total, RATE[1:]), 1),
                    interval(*limits_of(point, CUMULATIVE), 1, unit="%") if point else absent,
                ]
                rows.append(Row(cells, "plain" if grouping == EVERYONE else "indented"))
        if not rows:
            return None
        return Table(
            f"Outcomes by {BY_CATEGORY}: {self.setting('question')}",
            [
                *("Group", "Patients", "Events, all\nfollow-up"),
                *("Rate per 1,000\nperson-years (95% CI)", f"Risk by year {horizon}\n(95% CI)"),
            ],
            rows,
            self._notes("survival_totals"),
        )


def questions(report: Report) -> list[Question]:
    names = (info.name for info in report if info.section == RECLASSIFICATION)
    return [Question(report, n.removesuffix("_rule")) for n in names if n.endswith("_rule")]


def blocks(report: Report) -> list[Block]:
    sections: list[Block] = [_section(question) for question in questions(report)]
    introduction = Paragraph(
        "Each patient starts in the category that QRISK3 gives them. QRISK3 predicts another "
        "endpoint, so it is first recalibrated to this one, within the training folds. A patient "
        "moves to the model’s category only if their risk changes by more than a minimum. Where "
        "the model and the test disagree, they are flagged for clinical review and do not move."
    )
    return [Section("Reclassification", [introduction, *sections])] if sections else []


def headlines(report: Report) -> list[str]:
    """Each NRI is on the split of its model's headline AUC, since splits can disagree."""
    splits = {analysis.label: analysis.leading_split for analysis in Analysis.all_in(report)}
    return [
        finding
        for question in questions(report)
        for split, finding in question.describe_nris().items()
        if split == (splits.get(question.setting("question")) or "cv")
    ]


def _section(question: Question) -> Section:
    setting = question.setting
    rule = Paragraph(
        f"Model: {setting('model')}. Categories meet at {listed(setting('cuts').split(', '))}, and "
        f"the minimum change is {setting('minimum change')}."
    )
    main = [
        question.categories_table(),
        question.flags_table(),
        question.moves_table(),
        question.moves_figure(),
        question.nri_table(),
        question.nri_figure(),
        question.survival_table(),
        question.survival_figure(),
    ]
    supporting = [question.moves_table("moves_published"), question.parts_table()]
    windows = f"{question.prefix}_survival_windows"
    supporting += [plain_table(question.report, windows)] if windows in question.report else []
    folded = [Details(table.caption, [table]) for table in supporting if table]
    return Section(setting("question"), [rule, *filter(None, main), *folded])


def _verdict(band: Record) -> str:
    start, end = float(band["risk_from"]), float(band["risk_to"])
    observed, lower, upper = map(value, limits_of(band, OBSERVED))
    if observed is None:
        return EMPTY
    if observed < start:
        return "Clearly below" if upper and upper < start else "Below"
    if observed >= end != 1:
        return "Clearly above" if lower and lower >= end else "Above"
    return "Within"


def _patients_and_risk(cell: Record) -> str:
    risk = "" if value(cell["observed"]) is None else f" ({percent(cell['observed'])})"
    return number(cell["n"]) + risk


def _estimated(cell: Record, step: int, least: int, has_event: bool) -> str:
    """Rounded and kept back as the counts are, lest it be taken for an exact one."""
    n, risk = value(cell["n"]), value(cell["observed"])
    if not n:
        return number(cell["n"])
    if risk is None:
        is_marked = has_event and value(cell["n_events"]) is None
        return number(cell["n_events" if is_marked else "observed"])
    estimate = step * round(n * (risk if has_event else 1 - risk) / step)
    return number(estimate) if estimate >= least else WITHHELD
