"""The tables of the performance section."""

from collections.abc import Callable, Sequence
from itertools import groupby

from finesse_sde.reports.document import Row, Table
from finesse_sde.reports.formats import (
    LIMITS_NOTE,
    Record,
    grouped,
    interval,
    limits_of,
    number,
    p_value,
    percent,
    value,
)
from finesse_sde.reports.sections.performance_source import (
    PROPORTIONS,
    TITLES,
    Analysis,
    Scores,
    by_metric,
    counts,
    printed,
)
from finesse_sde.results.kinds import EVERYONE
from finesse_sde.results.performance import split_label
from finesse_sde.results.rows import OBSERVED

Naming = Callable[[Record], str]


def metric_table(
    caption: str,
    records: Sequence[Record],
    metrics: Sequence[str],
    heading: Naming,
    name: tuple[str, Naming],
    footnotes: Sequence[str] = (),
    *,
    with_counts: bool = False,
) -> list[Table]:
    """A column for each of the metrics that the records hold. No table if they hold none.

    `heading` and `name` place a record: `name` is the first column's title and its text.
    """
    held = {record["metric"] for record in records}
    metrics = [metric for metric in metrics if metric in held]
    if not metrics:
        return []
    title, naming = name
    placed = [{**record, "heading": heading(record), "name": naming(record)} for record in records]

    def cells(scores: Scores) -> list[str]:
        test = [p_value(scores["delta_auc"]["p_value"])] if "delta_auc" in metrics else []
        first, *rest = (printed(scores, metric) for metric in metrics)
        return [*counts(scores) * with_counts, first, *test, *rest]

    rows = []
    for text, group in grouped(placed, "heading").items():
        rows.append(Row([text], "heading"))
        for (label,), scores in by_metric(group, "name").items():
            rows.append(Row([label, *cells(scores)], "indented"))
    first, *rest = (TITLES[metric] for metric in metrics)
    columns = [
        *["Patients", "Events"] * with_counts,
        first,
        *["p"] * ("delta_auc" in metrics),
        *rest,
    ]
    return [Table(caption, [title, *columns], rows, [*footnotes, LIMITS_NOTE])]


def by_split(record: Record) -> str:
    return f"{split_label(record['split'])} predictions"


def model_column(analysis: Analysis) -> tuple[str, Naming]:
    return "Model", lambda record: analysis.name(record["model"])


def against(analysis: Analysis) -> Naming:
    return lambda record: f"{by_split(record)}, against {analysis.labels[record['reference']]}"


def classification(analysis: Analysis, models: Sequence[str]) -> list[Table]:
    """Exact figures at the job's cuts, for the whole of each split."""
    records = analysis.records("details", grouping=EVERYONE)
    return metric_table(
        f"Classification at each cut: {analysis.label}",
        [record for record in records if record["threshold"] and record["model"] in models],
        [*PROPORTIONS, "net_benefit"],
        lambda record: f"{by_split(record)}, positive at {cut(record['threshold'])} or more",
        model_column(analysis),
        ["PPV and NPV: positive and negative predictive values."],
    )


def cut(threshold: str) -> str:
    return f"{round(100 * (value(threshold) or 0), 6):g}%"


def bands(analysis: Analysis, models: Sequence[str]) -> list[Table]:
    """Calibration by band, and the effect of treating everyone from each band upwards."""
    by_model = grouped(overall_bands(analysis), "model")
    records = [record for model in models for record in by_model.get(model, [])]
    return _band_table(
        analysis, "Risk bands", records, lambda record: analysis.name(record["model"])
    )


def subgroup_bands(analysis: Analysis) -> list[Table]:
    records = [r for r in _list_bands(analysis) if r["grouping"] != EVERYONE]
    return _band_table(
        analysis,
        "Risk bands by subgroup",
        records,
        lambda record: f"{analysis.name(record['model'])}, {subgroup(record)}",
    )


def overall_bands(analysis: Analysis) -> list[Record]:
    return [r for r in _list_bands(analysis) if r["grouping"] == EVERYONE]


def _list_bands(analysis: Analysis) -> list[Record]:
    """A single band is left out, as it reads 100% sensitivity and 0% specificity for any model."""
    bands = analysis.records("bands")
    return [band for band in bands if (value(band["risk_from"]), value(band["risk_to"])) != (0, 1)]


def subgroup(record: Record) -> str:
    return f"{record['grouping'].lower()}: {record['group']}"


def _band_table(
    analysis: Analysis, title: str, records: Sequence[Record], heading: Naming
) -> list[Table]:
    if not records:
        return []
    rates = ("sensitivity", "specificity", "accuracy")
    rows = []
    for text, group in groupby(records, heading):
        rows.append(Row([text], "heading"))
        for band in group:
            cells = [
                f"{cut(band['risk_from'])} to {cut(band['risk_to'])}",
                number(band["n"]),
                number(band["n_events"]),
                percent(band["predicted"]),
                interval(*limits_of(band, OBSERVED), 1, times=100, unit="%"),
                *(percent(band[metric], 0) for metric in rates),
                number(band["net_benefit"], 3),
            ]
            rows.append(Row(cells, "indented"))
    acting = [TITLES[metric] for metric in (*rates, "net_benefit")]
    return [
        Table(
            f"{title}: {analysis.label}",
            ["Predicted risk", "Patients", "Events", "Mean predicted", "Observed", *acting],
            rows,
            [analysis.population("bands"), *analysis.notes("bands")],
            spanners=[("", 1), ("Within the band", 4), ("Positive from this band up", len(acting))],
        )
    ]
