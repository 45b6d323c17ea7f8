"""Events, rates and risks: all outcomes side by side, then each by group and by window."""

from finesse_sde.core.wording import listed
from finesse_sde.evaluation.descriptive.groups import BY_RESULT
from finesse_sde.reports.document import Block, Details, KeyFigure, Paragraph, Row, Section, Table
from finesse_sde.reports.formats import (
    LIMITS_NOTE,
    Record,
    grouped,
    in_sentence,
    interval,
    number,
    p_value,
    value,
)
from finesse_sde.reports.outcome_curves import outcome_figure, test_result
from finesse_sde.reports.rule_wording import FIRST_OF
from finesse_sde.reports.source import Report
from finesse_sde.results.kinds import DEATH, EVERYONE
from finesse_sde.results.tables import EMPTY, SMALL, WITHHELD

ORDER = 30
_TABLES = ("outcome_totals", "outcome_windows", "outcome_curves", "outcome_tests")
_RATE = "Rate per 1,000\nperson-years"
_METHODS = (
    "Each outcome is a patient’s first such event after the test. Survival is estimated by "
    "Kaplan–Meier and compared by the log-rank test. For the other outcomes, death without the "
    "event is a competing risk: incidence is estimated by Aalen–Johansen and compared by Gray’s "
    "test. Comparisons are unadjusted."
)
_TWO_READINGS = (
    "Risk in the window is among patients who entered it alive and free of the outcome. "
    "Cumulative risk runs from the test to the window’s end. Neither is given if nobody was "
    "followed that far."
)


def blocks(report: Report) -> list[Block]:
    labels = _outcome_labels(report)
    if not labels:
        return []
    overview = [Paragraph(_METHODS), *_overview(report), *_overview_by_result(report)]
    each = [_outcome_section(report, outcome, label) for outcome, label in labels.items()]
    return [Section("Outcomes", [*overview, *each])]


def key_figures(report: Report) -> list[KeyFigure]:
    return [
        KeyFigure(
            number(total["n_events"]),
            total["outcome_label"],
            f"{number(total['rate_per_1000'], 1)} per 1,000 person‑years",
        )
        for total in _leading_totals(report)
        if value(total["rate_per_1000"]) is not None
    ]


def headlines(report: Report) -> list[str]:
    return [line for total in _leading_totals(report) if (line := _finding(report, total))]


def _outcome_labels(report: Report) -> dict[str, str]:
    return {row["outcome"]: row["outcome_label"] for t in _TABLES for row in report.records(t)}


def _leading_totals(report: Report) -> list[Record]:
    """MACE 3 and death where the job has them, and otherwise its first outcome."""
    totals = {row["outcome"]: row for row in report.records("outcome_totals", group=EVERYONE)}
    leading = [totals[name] for name in ("mace3", DEATH) if name in totals]
    return leading or list(totals.values())[:1]


def _finding(report: Report, total: Record) -> str:
    if not value(total["n_events"]):
        return ""
    outcome = total["outcome"]
    patients = f"{number(total['n_events'])} of {number(total['n'])} patients"
    text = f"{total['outcome_label']}{_composite_parts(report, outcome)} occurred in {patients}."
    groups = report.records("outcome_totals", outcome=outcome, grouping=BY_RESULT.label)
    known = [
        (year, [(group, risk) for group in groups if (risk := _risk_at(report, group, year))])
        for year in _horizons(report)
        if _risk_at(report, total, year)
    ]
    if not known:
        return text
    year, by_group = max(known, key=lambda found: (len(found[1]), found[0]))
    overall = _risk_at(report, total, year) or {}
    estimate = _estimate(overall, "cumulative", "%").replace("(", "(95% CI ")
    text += f" The risk at {_years(year)} was {estimate}"
    if len(by_group) < 2:
        return f"{text}."
    risks = listed(
        f"{_estimate(risk, 'cumulative', '%')} after a {in_sentence(group['group'])}"
        for group, risk in by_group
    )
    tests = report.records("outcome_tests", outcome=outcome, grouping=BY_RESULT.label)
    test = test_result(tests[0] if tests else None)
    return f"{text} overall: {risks}{f' ({test} over all follow-up)' if test else ''}."


def _composite_parts(report: Report, outcome: str) -> str:
    found = report.records("definitions", topic="Outcomes", name=outcome)
    words = found[0]["definition"] if found else ""
    return f" ({in_sentence(words).rstrip('.')})" if words.startswith(FIRST_OF) else ""


def _overview(report: Report) -> list[Block]:
    totals = report.records("outcome_totals", group=EVERYONE)
    rows = [[total["outcome_label"], *_total_cells(report, total)] for total in totals]
    caption = "Events, rates and cumulative risk in the whole cohort"
    return [_totals_table(report, caption, "Outcome", rows, report.notes(*_TABLES))] if rows else []


def _overview_by_result(report: Report) -> list[Block]:
    totals = report.records("outcome_totals", grouping=BY_RESULT.label)
    groups = list(grouped(totals, "group"))
    if len(groups) < 2:
        return []
    tests = {
        t["outcome"]: t["p_value"]
        for t in report.records("outcome_tests", grouping=BY_RESULT.label)
    }
    rows = []
    for outcome, records in grouped(totals, "outcome").items():
        found = {total["group"]: [number(total["n_events"]), _rate(total)] for total in records}
        cells = [cell for group in groups for cell in found.get(group, [WITHHELD] * 2)]
        rows.append([records[0]["outcome_label"], *cells, p_value(tests.get(outcome))])
    return [
        Table(
            "Events and rates by test result",
            ["Outcome", *["Events", _RATE] * len(groups), "p value"],
            rows,
            ["Log-rank test for all-cause death, and Gray’s test for the rest.", LIMITS_NOTE],
            spanners=[("", 1), *((group, 2) for group in groups), ("", 1)],
        )
    ]


def _outcome_section(report: Report, outcome: str, label: str) -> Section:
    definitions = report.records("definitions", topic="Outcomes", name=outcome)
    content: list[Block] = [Paragraph(row["definition"]) for row in definitions]
    totals = grouped(report.records("outcome_totals", outcome=outcome), "grouping")
    events = next((total["n_events"] for total in totals.get(EVERYONE, [])), "")
    if value(events) == 0:
        return Section(label, [*content, Paragraph("No patient had this outcome in follow-up.")])
    if events in SMALL:
        return Section(label, [*content, Paragraph("There were too few events to release.")])
    figure = outcome_figure(report, outcome, label)
    content.append(figure or Paragraph("No curve is released for this outcome."))
    if len(totals) > 1:
        content.append(_groups_table(report, outcome, label, totals))
    for grouping, windows in grouped(
        report.records("outcome_windows", outcome=outcome), "grouping"
    ).items():
        if grouping == EVERYONE:
            content.append(_windows_table(f"{label} by window", windows))
        else:
            summary = f"{label} by window and {in_sentence(grouping)}"
            content.append(Details(summary, [_windows_table("", windows)]))
    return Section(label, content)


def _groups_table(
    report: Report, outcome: str, label: str, totals: dict[str, list[Record]]
) -> Table:
    tests = {test["grouping"]: test for test in report.records("outcome_tests", outcome=outcome)}
    rows = []
    for grouping, records in totals.items():
        if grouping != EVERYONE:
            test = test_result(tests.get(grouping))
            rows.append(Row([f"{grouping} ({test})" if test else grouping], "heading"))
        for total in records:
            cells = [total["group"], *_total_cells(report, total)]
            rows.append(Row(cells, "plain" if grouping == EVERYONE else "indented"))
    return _totals_table(report, f"{label} by group", "Group", rows, [])


def _totals_table(
    report: Report, caption: str, first: str, rows: list[Row] | list[list[str]], notes: list[str]
) -> Table:
    horizons = [_years(year) for year in _horizons(report)]
    return Table(
        caption,
        [first, "Patients", "Events", "Person-\nyears", _RATE, *horizons],
        rows,
        [LIMITS_NOTE, *notes],
        spanners=[("", 5), ("Cumulative risk, %", len(horizons))] if horizons else [],
    )


def _total_cells(report: Report, total: Record) -> list[str]:
    counts = [number(total[column]) for column in ("n", "n_events", "person_years")]
    risks = []
    for year in _horizons(report):
        risk = _risk_at(report, total, year)
        risks.append(_estimate(risk, "cumulative") if risk else EMPTY if report.exact else WITHHELD)
    return [*counts, _rate(total), *risks]


def _windows_table(caption: str, windows: list[Record]) -> Table:
    rows = []
    for group, records in grouped(windows, "group").items():
        rows += [] if group == EVERYONE else [Row([group], "heading")]
        for window in records:
            if value(window["n_entered"]) == 0 or window["n_entered"] == EMPTY:
                continue
            cells = [
                f"{number(window['from_year'])}–{number(window['to_year'])}",
                *(number(window[column]) for column in ("n_entered", "n_events", "person_years")),
                _rate(window),
                _estimate(window, "risk"),
                _estimate(window, "cumulative"),
            ]
            rows.append(Row(cells, "plain" if group == EVERYONE else "indented"))
    columns = ["Years", "Entered", "Events", "Person-\nyears", _RATE]
    columns += ["Risk in the\nwindow, %", "Cumulative\nrisk, %"]
    notes = dict.fromkeys(window["note"] for window in windows if window["note"])
    return Table(caption, columns, rows, [_TWO_READINGS, LIMITS_NOTE, *notes])


def _horizons(report: Report) -> list[float]:
    """Return the job's last three horizons that have an estimate.

    Without any, the last two such window ends up to ten years, or else the last point.
    """

    def times(table: str, column: str, **equal: str) -> list[float]:
        records = report.records(table, group=EVERYONE, **equal)
        known = (record for record in records if value(record["cumulative_percent"]) is not None)
        return sorted({float(record[column]) for record in known} - {0})

    if horizons := times("outcome_curves", "year", horizon="yes"):
        return horizons[-3:]
    ends = times("outcome_windows", "to_year")
    return [year for year in ends if year <= 10][-2:] or times("outcome_curves", "year")[-1:]


def _risk_at(report: Report, total: Record, year: float) -> Record | None:
    group = {column: total[column] for column in ("outcome", "grouping", "group")}
    for table, column in (("outcome_windows", "to_year"), ("outcome_curves", "year")):
        for record in report.records(table, **group):
            if value(record[column]) == year and value(record["cumulative_percent"]) is not None:
                return record
    return None


def _estimate(record: Record, stem: str, unit: str = "") -> str:
    percent, lower, upper = (record[f"{stem}_{part}"] for part in ("percent", "lower", "upper"))
    # With no events the limits are both zero, which is no interval.
    return interval(percent, None if lower == upper else lower, upper, 1, unit=unit)


def _rate(record: Record) -> str:
    return interval(record["rate_per_1000"], record["rate_lower"], record["rate_upper"], 1)


def _years(year: float) -> str:
    return (
        f"{12 * year:g} months"
        if year % 1 and year < 3
        else f"{year:g} year{'' if year == 1 else 's'}"
    )
