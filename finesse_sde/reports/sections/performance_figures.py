"""The figures of the performance section: from exact curves if it has them, or else from bands."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from finesse_sde.reports import charts
from finesse_sde.reports.charts import Curve, Estimate, Panel
from finesse_sde.reports.document import Block, Figure
from finesse_sde.reports.drawing import BLUE, MUTED, PALETTE
from finesse_sde.reports.formats import Record, grouped, limits_of, value
from finesse_sde.reports.sections.performance_source import TITLES, Analysis, printed
from finesse_sde.reports.sections.performance_tables import Naming, overall_bands

_DIAGONAL = Curve("", [0, 1], [0, 1], style="reference")
_LAST_THRESHOLD = 0.5
_FEWEST_JOINED = 4


def forest(
    caption: str,
    records: Sequence[Record],
    metric: str,
    heading: Naming,
    name: Naming,
    stressed: str | None = None,
    footnotes: Sequence[str] = (),
) -> list[Figure]:
    """One metric under headings. Where a model is `stressed`, the others are grey."""
    records = [{**r, "heading": heading(r)} for r in records if r["metric"] == metric]
    if not any(value(record["estimate"]) is not None for record in records):
        return []
    lines = []
    for text, group in grouped(records, "heading").items():
        lines.append(Estimate(text))
        for record in group:
            estimate, lower, upper = map(value, limits_of(record))
            colour = BLUE if stressed in (None, record["model"]) else MUTED
            figures = printed({metric: record}, metric)
            lines.append(Estimate(name(record), estimate, lower, upper, figures, colour))
    title = TITLES[metric]
    no_effect = 0.5 if metric == "auc" else 0
    return [
        Figure(
            caption,
            charts.forest(lines, title, reference=no_effect, text_title=f"{title} (95% CI)"),
            footnotes,
        )
    ]


class CurveFigures:
    def __init__(self, analysis: Analysis, models: Sequence[str]) -> None:
        self.analysis = analysis
        self.exact = f"{analysis.prefix}_roc" in analysis.report
        bands = grouped(overall_bands(analysis), "model")
        self.points = {
            table: grouped(analysis.records(table), "model") if self.exact else bands
            for table in ("roc", "decision", "calibration_groups", "calibration")
        }
        self.colours = {
            model: PALETTE[place % len(PALETTE)]
            for place, model in enumerate(models)
            if np.isfinite(self._column("roc", model, "sensitivity")).any()
        }

    def figures(self) -> list[Block]:
        if not self.colours:
            return []
        notes = [self.analysis.population("roc" if self.exact else "bands")]
        if not self.exact:
            notes.append(
                "Drawn at the edges of the released bands. Lines only join those points, and a "
                "decision curve with very few has none."
            )
        groups = "tenths of the patients" if self.exact else "the released bands"
        smooth = " The thin line is a smoothed curve." * self.exact
        return [
            Figure(
                f"ROC and decision curves: {self.analysis.label}",
                charts.curves(self._roc(), self.decision_panel(), height=2.7),
                [
                    *notes,
                    "Net benefit is true positives per patient, less false positives weighted by "
                    "the odds of the threshold. A model helps where it is above both grey lines.",
                ],
            ),
            Figure(
                f"Calibration: {self.analysis.label}",
                charts.curves(*self.calibration_panels(), columns=self._columns(), height=1.9),
                [
                    notes[0],
                    f"Points are {groups}, with 95% confidence intervals. On the dashed diagonal, "
                    f"predicted and observed risks agree.{smooth}",
                ],
            ),
        ]

    def _columns(self) -> int:
        return 2 if len(self.colours) in (2, 4) else 3

    def _column(self, table: str, model: str, column: str) -> np.ndarray:
        return np.array([value(row[column]) for row in self.points[table].get(model, [])], float)

    def _roc(self) -> Panel:
        curves = [
            Curve(
                self.analysis.labels[model],
                np.append(1 - self._column("roc", model, "specificity"), 0),
                np.append(self._column("roc", model, "sensitivity"), 0),
                colour=self.colours[model],
            )
            for model in self.colours
        ]
        return Panel(
            [_DIAGONAL, *curves],
            "1 − specificity",
            "Sensitivity",
            "ROC curves",
            x_limits=(0, 1),
            y_limits=(0, 1),
            percent="xy",
            legend="lower right",
        )

    def _net_benefit(self, model: str) -> tuple[np.ndarray, np.ndarray, float]:
        """Thresholds, the net benefit at each, and the overall risk."""
        # Between a release's bands nothing is known, so only their lower edges are drawn.
        names = ("threshold" if self.exact else "risk_from", "net_benefit", "net_benefit_all")
        at, benefit, everyone = (self._column("decision", model, name) for name in names)
        return at, benefit, at[0] + everyone[0] * (1 - at[0])

    def _style(self, points: int) -> Literal["line", "marked", "dots"]:
        if self.exact:
            return "line"
        # A line across wide bands would flatter their model, such as a yes-or-no test.
        return "marked" if points >= _FEWEST_JOINED else "dots"

    def decision_panel(self) -> Panel:
        benefits = {model: self._net_benefit(model) for model in self.colours}
        risk = next(iter(benefits.values()))[2]
        last = min(_LAST_THRESHOLD, max(0.2, 4 * risk))
        grid = np.linspace(0, last, 26)
        references = [
            Curve("Treat all", grid, (risk - grid) / (1 - grid), style="reference"),
            Curve("Treat none", [0, last], [0, 0], style="reference"),
        ]
        curves = [
            Curve("", x, y, style=self._style(len(x)), colour=self.colours[model])
            for model, (x, y, _) in benefits.items()
        ]
        return Panel(
            [*references, *curves],
            "Threshold risk",
            "Net benefit",
            "Decision curves",
            x_limits=(0, last),
            y_limits=(-0.15 * risk, 1.15 * risk),
            percent="x",
            legend="upper right",
        )

    def calibration_panels(self) -> list[Panel]:
        names = ("predicted", "observed", "observed_lower", "observed_upper")
        groups = {
            model: [self._column("calibration_groups", model, name) for name in names]
            for model in self.colours
        }
        highest = max((np.nanmax(each[:2], initial=0.01) for each in groups.values()), default=1)
        top = min(1, 1.25 * highest)
        panels = []
        for model, (x, y, lower, upper) in groups.items():
            curves = [_DIAGONAL, Curve("", x, y, lower, upper, "points", self.colours[model])]
            if self.exact:
                x, y = (self._column("calibration", model, name) for name in names[:2])
                curves.append(Curve("", x, y, style="reference", colour=self.colours[model]))
            panels.append(
                Panel(
                    curves,
                    "Predicted risk",
                    "Observed risk",
                    self.analysis.labels[model],
                    x_limits=(0, top),
                    y_limits=(0, top),
                    percent="xy",
                )
            )
        return panels
