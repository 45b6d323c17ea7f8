"""One outcome's curves by group, with the numbers at risk and the tests."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from finesse_sde.evaluation.descriptive.groups import BY_SEGMENTS, NEGATIVE, POSITIVE
from finesse_sde.reports.charts import Curve, Panel, curves
from finesse_sde.reports.document import Figure
from finesse_sde.reports.drawing import BLUE, MUTED, ORANGE, VERMILION
from finesse_sde.reports.formats import Record, grouped, in_sentence, number, p_value, value
from finesse_sde.reports.source import Report
from finesse_sde.results.kinds import DEATH, EVERYONE
from finesse_sde.results.rows import CUMULATIVE
from finesse_sde.results.tables import EMPTY

_COLOURS = {POSITIVE: VERMILION, NEGATIVE: BLUE} | {
    level: colour
    for levels in (BY_SEGMENTS.levels, ("Low", "Intermediate", "High"))
    for level, colour in zip(levels, (BLUE, ORANGE, VERMILION), strict=True)
}
_TAIL_SHARE = 0.05
_MOST_STEPS = 250
"""Finer than this cannot be seen, and would only swell the page."""


Points = dict[tuple[str, ...], np.ndarray]
"""For each grouping and group, four rows: years, then proportions and their two limits."""


def outcome_figure(
    report: Report,
    outcome: str,
    label: str,
    prefix: str = "outcome",
    groupings: Sequence[str] | None = None,
) -> Figure | None:
    """A panel for each grouping of the life tables named `prefix`, if they have any curve."""
    yearly = grouped(report.records(f"{prefix}_curves", outcome=outcome), "grouping")
    is_stepped = f"{prefix}_steps" in report
    points = _points(report, f"{prefix}_steps" if is_stepped else f"{prefix}_curves", outcome)
    points = {k: v for k, v in points.items() if not groupings or k[0] in (EVERYONE, *groupings)}
    if not yearly or not any(drawn[1].any() for drawn in points.values()):
        return None
    last_drawn = max(drawn[0, -1] for drawn in points.values())
    end = (_end_of_tail(yearly.get(EVERYONE, [])) if is_stepped else None) or last_drawn
    points = {key: _thinned(drawn, end) for key, drawn in points.items()}
    plot = _Plot(yearly, points, end, is_stepped, is_survival=outcome == DEATH)
    tests = {row["grouping"]: row for row in report.records(f"{prefix}_tests", outcome=outcome)}
    shown = [name for name in yearly if any(key[0] == name != EVERYONE for key in points)]
    panels = [
        plot.panel(grouping, test_result(tests.get(grouping)), with_everyone=place == 0)
        for place, grouping in enumerate(shown or [EVERYONE])
    ]
    incidence = f"Cumulative incidence of {in_sentence(label)}"
    note = "Bands are 95% confidence intervals."
    if not is_stepped:
        note += " Only released points and numbers at risk are shown; the lines merely join them."
    if end < last_drawn:
        note += f" Curves stop once under {_TAIL_SHARE:.0%} of patients remain at risk."
    return Figure(
        "Kaplan–Meier survival" if plot.is_survival else incidence,
        curves(*panels, width=7.8 if len(panels) > 1 else 5.5),
        [note],
    )


@dataclass(frozen=True)
class _Plot:
    """What an outcome's panels share."""

    yearly: dict[str, list[Record]]
    points: Points
    end: float
    is_stepped: bool
    is_survival: bool

    def panel(self, grouping: str, note: str, with_everyone: bool) -> Panel:
        groups = [group for by, group in self.points if by == grouping]
        lines = [self._curve(grouping, group, _colour(group, groups)) for group in groups]
        if with_everyone and grouping != EVERYONE and (EVERYONE, EVERYONE) in self.points:
            lines.append(replace(self._curve(EVERYONE, EVERYONE, MUTED), lower=None, upper=None))
        top = _highest_shown(np.hstack(list(self.points.values())))
        return Panel(
            lines,
            "Years since the test",
            "Survival" if self.is_survival else "Cumulative incidence",
            title="" if grouping == EVERYONE else grouping,
            note=note[:1].upper() + note[1:],
            x_ticks=_ticks(self.end),
            x_limits=(0, self.end * 1.02),
            y_limits=(1 - top, 1) if self.is_survival else (0, top),
            percent="y",
            legend="lower left" if self.is_survival else "upper left",
        )

    def _curve(self, grouping: str, group: str, colour: str | None) -> Curve:
        drawn = self.points[grouping, group]
        estimate, lower, upper = 1 - drawn[1:] if self.is_survival else drawn[1:]
        records = (record for record in self.yearly[grouping] if record["group"] == group)
        counts = {float(record["year"]): number(record["n_at_risk"]) for record in records}
        at_risk = [counts.get(tick, "").strip(EMPTY) for tick in _ticks(self.end)]
        style: Literal["steps", "marked"] = "steps" if self.is_stepped else "marked"
        return Curve(group, drawn[0], estimate, lower, upper, style, colour, at_risk)


def test_result(test: Record | None) -> str:
    if test is None or value(test["p_value"]) is None:
        return ""
    name = "Gray’s" if test["test"] == "Gray" else in_sentence(test["test"])
    return f"{name} {p_value(test['p_value'], named=True)}"


def _points(report: Report, table: str, outcome: str) -> Points:
    if table not in report:
        return {}
    known = (
        report.text(table)
        .filter(outcome=outcome)
        .with_columns(pl.col("year", *CUMULATIVE).cast(pl.Float64, strict=False))
        .drop_nulls(CUMULATIVE[0])
        .drop_nans(CUMULATIVE[0])
    )
    points = {}
    for key, rows in known.group_by("grouping", "group", maintain_order=True):
        drawn = rows.select("year", pl.col(CUMULATIVE) / 100).to_numpy().T
        if drawn[0, -1] > 0:
            drawn = np.where(np.isnan(drawn) & (drawn[1] == 0), 0, drawn)
            points[key] = np.insert(drawn, 0, 0, axis=1) if drawn[:2, 0].any() else drawn
    return points


def _thinned(drawn: np.ndarray, end: float) -> np.ndarray:
    """The first point, and the last in each sliver of time up to `end`."""
    kept = drawn[:, drawn[0] <= end]
    if kept.shape[1] < drawn.shape[1]:
        kept = np.column_stack([kept, [end, *kept[1:, -1]]])
    slivers = np.ceil(kept[0] / end * _MOST_STEPS)
    slivers[0] = -1
    return kept[:, np.append(np.diff(slivers) > 0, True)]


def _highest_shown(drawn: np.ndarray) -> float:
    """Room for the legend and the bands, unless a band would flatten the curves."""
    estimate, limit = drawn[1].max(), np.nanmax(drawn[1:])
    return min(1, max(1.25 * estimate, min(1.03 * limit, 2.5 * estimate))) or 1


def _end_of_tail(overall: list[Record]) -> float | None:
    """The last year with enough patients left for the curve to mean something, in long studies."""
    at_risk = [(float(row["year"]), value(row["n_at_risk"]) or 0) for row in overall]
    end = max((year for year, n in at_risk if n >= _TAIL_SHARE * at_risk[0][1]), default=0)
    return end if end >= 5 else None


def _ticks(end: float) -> list[float]:
    """Whole years, or quarters in a short study: the times at which those at risk are counted."""
    step = next((step for step in (0.25, 0.5, 1, 2, 5) if end / step < 6), 10)
    return [step * place for place in range(int(end / step) + 1)]


def _colour(group: str, among: list[str]) -> str | None:
    """Warmer for more ischaemia or risk. Any other grouping takes the palette's order."""
    is_known = all(name in _COLOURS for name in among)
    return _COLOURS[group] if is_known else None
