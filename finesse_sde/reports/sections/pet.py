"""The PET study: its cohort, the network against the clinical thresholds, and its explanations.

Its performance at the horizon is in the section that all models share.
"""

import math
from dataclasses import replace

from finesse_sde.reports.characteristics import characteristics_table, group_sizes
from finesse_sde.reports.document import (
    Block,
    Details,
    Figure,
    KeyFigure,
    Paragraph,
    Row,
    Section,
    Table,
)
from finesse_sde.reports.flow_chart import flow_figure
from finesse_sde.reports.formats import (
    LIMITS_NOTE,
    Record,
    grouped,
    interval,
    number,
    p_value,
    percent,
    value,
)
from finesse_sde.reports.outcome_curves import outcome_figure
from finesse_sde.reports.plain import plain_table
from finesse_sde.reports.sections.performance_source import by_metric, counts, printed
from finesse_sde.reports.source import Report
from finesse_sde.results.kinds import DEATH, EVERYONE
from finesse_sde.results.tables import EMPTY, WITHHELD
from finesse_sde.settings.pet import MODEL_LABELS
from finesse_sde.stats.inference import Z95

ORDER = 55
_QUARTILE = ", by quartile"
_SUPPORTING = ("pet_methods", "pet_training", "pet_windows", "pet_tests")
_INTRODUCTION = (
    "A convolutional network estimates annual mortality from seven polar maps, sex, volumes and "
    "shape. It is a reimplementation of the method of Singh and colleagues, whose layer sizes, "
    "code and patients were not available. It learned from the earlier scans, and this section "
    "judges it on the later ones. Its performance at a fixed horizon is under Model performance."
)


def blocks(report: Report) -> list[Block]:
    on_test_set = {
        "Discrimination over all follow-up": _delong(report),
        "Thresholds matched to clinical practice": _thresholds(report),
        "Annual mortality by quartile": _quartiles(report),
        "Which map matters most": _rankings(report),
    }
    parts = {"Patients": _patients(report)} | {
        title: list(map(_add_split_note, content)) for title, content in on_test_set.items()
    }
    sections = [Section(title, content) for title, content in parts.items() if content]
    if not sections:
        return []
    tables = [plain_table(report, i.name) for i in report if i.name.startswith(_SUPPORTING)]
    supporting = Details("Settings, training, risk by window and log-rank tests", tables)
    return [Section("PET network", [Paragraph(_INTRODUCTION), *sections, supporting])]


def _add_split_note(block: Block) -> Block:
    if isinstance(block, Table | Figure):
        return replace(block, footnotes=["Held-out patients (the test set).", *block.footnotes])
    return block


def key_figures(report: Report) -> list[KeyFigure]:
    sizes = group_sizes(report.records("pet_characteristics"))
    return [
        *(
            KeyFigure(number(row["n"]), f"PET {name.lower()}", "patients")
            for name, row in sizes.items()
            if name != EVERYONE
        ),
        *(
            KeyFigure(number(row["n_events"]), "Deaths", "in the PET test set")
            for row in report.records("pet_totals", group=EVERYONE)
        ),
    ]


def headlines(report: Report) -> list[str]:
    rows = report.records("pet_totals", grouping=MODEL_LABELS["network"] + _QUARTILE)
    rates = [row["rate_per_1000"] for row in rows]
    if len(rows) < 4 or value(rates[-1]) is None:
        return []
    text = (
        "Among held-out patients in the PET network’s highest quartile, annual mortality was "
        f"{_annual(rows[-1], '%')}"
    )
    if value(rates[0]) is not None:
        text += f"; in its lowest, {_annual(rows[0], '%')}"
    return [f"{text}."]


def _patients(report: Report) -> list[Block]:
    found: list[Block] = []
    described = "pet_characteristics"
    if "pet_flow" in report:
        info = report.info("pet_flow")
        found += flow_figure(
            report, info.name, described, info.title, "Patients scanned", info.description
        )
    return found + ([characteristics_table(report, described)] if described in report else [])


def _delong(report: Report) -> list[Block]:
    rows = []
    for (model,), scores in by_metric(report.records("pet_delong"), "model").items():
        gain = scores.get("delta_auc")
        versus = [printed(scores, "delta_auc"), p_value(gain["p_value"])] if gain else ["", ""]
        cells = [MODEL_LABELS[model], *counts(scores), printed(scores, "auc"), *versus]
        rows.append(Row(cells, "plain" if gain else "strong"))
    if not rows:
        return []
    columns = ["Model", "Patients", "Deaths", "AUC", "The network’s gain", "p"]
    note = f"Intervals and tests are DeLong’s, which ignore the length of follow-up. {LIMITS_NOTE}"
    return [
        Table(report.info("pet_delong").title, columns, rows, [note, *report.notes("pet_delong")])
    ]


def _thresholds(report: Report) -> list[Block]:
    totals = [r for r in report.records("pet_totals") if not r["grouping"].endswith(_QUARTILE)]
    groupings = [name for name in grouped(totals, "grouping") if name != EVERYONE]
    found: list[Block] = []
    if groupings:
        found += [
            Paragraph(
                "Each of the network’s thresholds calls as many test patients high risk as the "
                "clinical threshold beside it."
            ),
            *filter(None, [outcome_figure(report, DEATH, "", "pet", groupings)]),
            _mortality(report, "Annual mortality on each side of the thresholds", groupings),
        ]
    moves = [info.name for info in report if info.name.startswith("pet_reclassification")]
    tables = [_moves(report, name) for name in moves]
    return found + _nri(report) + ([Details("Who moves", tables)] if tables else [])


def _nri(report: Report) -> list[Block]:
    if "pet_nri" not in report:
        return []
    metrics = {"nri_categorical": "NRI"}
    if "pet_nri_parts" in report:
        metrics |= {
            "nri_categorical_events": "Among deaths",
            "nri_categorical_non_events": "Among survivors",
        }
    records = report.records("pet_nri") + report.records("pet_nri_parts")
    rows = [
        [MODEL_LABELS[model], percent(scores["matched_risk"]["estimate"], int(report.exact))]
        + [printed(scores, metric) for metric in metrics]
        for (model,), scores in by_metric(records, "reference").items()
    ]
    notes = [f"NRI: net reclassification improvement, weighted for censoring. {LIMITS_NOTE}"]
    columns = ["Against", "The network’s threshold of risk", *metrics.values()]
    return [Table(report.info("pet_nri").title, columns, rows, notes + report.notes("pet_nri"))]


def _moves(report: Report, name: str) -> Table:
    info = report.info(name)
    rows = [
        [r["before"], r["after"], number(r["n"]), number(r["n_events"]), percent(r["observed"])]
        for r in report.records(name)
    ]
    columns = ["Before", "After", "Patients", "Deaths by the horizon", "Observed risk"]
    return Table(info.title, columns, rows, [info.description, *report.notes(name)], text_columns=2)


def _quartiles(report: Report) -> list[Block]:
    groupings = [
        n for n in grouped(report.records("pet_totals"), "grouping") if n.endswith(_QUARTILE)
    ]
    if not groupings:
        return []
    ties = "Patients with the same value stay together, so quartiles can be unequal or absent."
    return [_mortality(report, "Annual mortality by quartile of risk", groupings, ties)]


def _mortality(report: Report, caption: str, groupings: list[str], *notes: str) -> Table:
    rows = []
    for grouping in groupings:
        groups = report.records("pet_totals", grouping=grouping)
        rows.append(Row([grouping], "heading"))
        for group in groups:
            ratio = "1" if group is groups[0] else _rate_ratio(group, groups[0])
            cells = [
                group["group"],
                number(group["n"]),
                number(group["n_events"]),
                _annual(group),
                ratio,
            ]
            rows.append(Row(cells, "indented"))
    columns = ["Group", "Patients", "Deaths", "Deaths per 100\nperson-years", "Rate ratio"]
    return Table(caption, columns, rows, [*notes, LIMITS_NOTE, *report.notes("pet_totals")])


def _annual(total: Record, unit: str = "") -> str:
    rate, lower, upper = (
        total[name] if (per_1000 := value(total[name])) is None else per_1000 / 10
        for name in ("rate_per_1000", "rate_lower", "rate_upper")
    )
    return interval(rate, lower, upper, 1, unit=unit)


def _rate_ratio(group: Record, reference: Record) -> str:
    """From the printed deaths and rates, so that it reveals nothing more."""
    cells = [row[name] for row in (group, reference) for name in ("n_events", "rate_per_1000")]
    deaths, rate, reference_deaths, reference_rate = (value(cell) for cell in cells)
    if not (deaths and rate and reference_deaths and reference_rate):
        return WITHHELD if WITHHELD in cells else EMPTY
    ratio = rate / reference_rate
    spread = math.exp(Z95 * math.sqrt(1 / deaths + 1 / reference_deaths))
    return interval(ratio, ratio / spread, ratio * spread, 1)


def _rankings(report: Report) -> list[Block]:
    names = [info.name for info in report if info.name.startswith("pet_ranking")]
    if not names:
        return []
    guide = Paragraph(
        "Each patient’s risk is shared among the seven maps by exact Shapley values, against the "
        "median training scan. An attention map is blank if no region raises the risk above that "
        "scan’s, as is usual in patients at low risk."
    )
    return [guide, *(characteristics_table(report, name) for name in names)]
