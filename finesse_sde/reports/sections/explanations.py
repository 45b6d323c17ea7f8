"""What drives each model's predictions, by SHAP."""

import matplotlib.figure
import numpy as np
import polars as pl

from finesse_sde.core.wording import listed
from finesse_sde.reports import charts, drawing
from finesse_sde.reports.document import Block, Details, Figure, Paragraph, Section, Table
from finesse_sde.reports.formats import Record, grouped, significant, value
from finesse_sde.reports.source import Report
from finesse_sde.settings.analysis import MODEL_LABELS

ORDER = 70

_MOST_BARS = 20
_SHADES = ("#0072b2", "#7fb3d5", "#b9a9b4", "#eaa06b", "#d55e00")
_SHADE_LABELS = ("Lowest, or no", "Low", "Middle", "High", "Highest, or yes")


def blocks(report: Report) -> list[Block]:
    found = [block for name in _names(report) for block in _question(report, name)]
    introduction = Paragraph(
        "A SHAP value is a predictor's share of the gap between one patient's predicted risk and "
        "a typical patient's. It describes the model, and does not show a cause. Predictors that "
        "carry the same information share the credit."
    )
    return [Section("What drives the predictions", [introduction, *found])] if found else []


def headlines(report: Report) -> list[str]:
    """A controlled table may lack the leading predictor, so only the exact report names any."""
    for name in _names(report)[:1] if report.exact else []:
        rows = _sized(next(iter(grouped(report.records(name), "model").values()), []))
        if leading := [f"“{row['label']}”" for row in rows[:3]]:
            subject = report.info(name).subject
            return [f"The chosen model for {subject} leans most on {listed(leading)}."]
    return []


def _names(report: Report) -> list[str]:
    return [info.name for info in report if info.name.startswith("shap_")]


def _sized(rows: list[Record]) -> list[Record]:
    return [row for row in rows if value(row["mean_absolute_shap"])]


def _points(row: Record) -> str:
    size = value(row["mean_absolute_shap"])
    return row["mean_absolute_shap"] if size is None else significant(round(100 * size, 3), 2)


def _question(report: Report, name: str) -> list[Block]:
    by_model = grouped(report.records(name), "model")
    if not by_model:
        return []
    winner, leading = next(iter(by_model.items()))
    subject = f"{report.info(name).subject} ({MODEL_LABELS[winner]})"
    notes = [f"The final model. {report.info(name).population}.", *report.notes(name)]
    if not report.exact:
        notes.append("A predictor that few of the sampled patients have is left out.")
    found: list[Block] = []
    bars = [
        charts.Estimate(row["label"], value(row["mean_absolute_shap"]), text=_points(row))
        for row in _sized(leading)[:_MOST_BARS]
    ]
    if bars:
        chart = charts.bars(
            bars, "Mean change in predicted risk", percent=True, text_title="Points"
        )
        found.append(Figure(f"Mean absolute SHAP values: {subject}", chart, notes))
    if (swarm := name.replace("shap_", "swarm_", 1)) in report:
        note = "A dot is a patient. This figure is in the exact report only."
        found.append(
            Figure(f"Each patient's SHAP values: {subject}", _swarm(report.text(swarm)), [note])
        )
    table = Table(
        f"Mean absolute SHAP values, in percentage points of risk: {report.info(name).subject}",
        ["Predictor", *(MODEL_LABELS[model] for model in by_model)],
        [
            [rows[0]["label"], *map(_points, rows)]
            for rows in grouped(report.records(name), "predictor").values()
        ],
        notes,
    )
    return [*found, Details(f"Every model: {report.info(name).subject} (table)", [table])]


@drawing.house_style()
def _swarm(printed: pl.DataFrame) -> matplotlib.figure.Figure:
    table = printed.with_columns(pl.col("shap", "level").cast(pl.Float64, strict=False))
    rows = table.partition_by("label", maintain_order=True)
    labels = [drawing.wrapped(row["label"][0], 44) for row in rows]
    figure, (axes,) = drawing.canvas(
        height=0.3 * len(rows) + 0.1, left=drawing.text_width(labels) + 0.25, top=0.3
    )
    shap = np.concatenate([row["shap"].to_numpy() for row in rows])
    level = np.concatenate([row["level"].to_numpy() for row in rows])
    width = (np.ptp(shap) or 1) / 100
    heights = np.concatenate(
        [place + _spread(row["shap"].to_numpy(), width) for place, row in enumerate(rows)]
    )
    shade = np.where(np.isnan(level), -1, np.minimum(level * len(_SHADES), len(_SHADES) - 1) // 1)
    keys = zip((drawing.INK, *_SHADES), ("Missing, or a category", *_SHADE_LABELS), strict=True)
    for place, (colour, label) in enumerate(keys, -1):
        if (shown := shade == place).any():
            axes.plot(shap[shown], heights[shown], "o", ms=2.4, mew=0, color=colour, label=label)
    axes.axvline(0, color=drawing.MUTED, lw=0.7, zorder=0)
    axes.set(xlabel="Change in predicted risk", ylim=(len(rows) - 0.4, -0.6))
    axes.set_yticks(range(len(rows)), labels)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_formatter(drawing.PERCENT)
    axes.grid(axis="x")
    figure.legend(loc="upper right", ncols=6, markerscale=2.2, handletextpad=0, columnspacing=0.8)
    return figure


def _spread(values: np.ndarray, width: float) -> np.ndarray:
    """Offsets that stack sorted values of about one size to either side of their row."""
    _, first, pile = np.unique(values // width, return_index=True, return_inverse=True)
    place = np.arange(len(values)) - first[pile]
    offsets = (place + 1) // 2 * np.where(place % 2, 1.0, -1.0)
    return offsets * min(0.1, 0.38 / (np.abs(offsets).max() or 1))
