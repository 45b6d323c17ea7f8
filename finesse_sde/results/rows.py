"""The columns of each kind's tables, and the sums that exact and released rows share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from scipy.special import chdtrc, gammaincinv

from finesse_sde.results.kinds import Estimates, LifeTables, Result
from finesse_sde.results.tables import EMPTY, TableInfo

Row = dict[str, Any]

FLOW = ["reason", "label", "n"]
ASSESSED = {"reason": "assessed", "label": "Assessed for eligibility"}
INCLUDED = {"reason": "included", "label": "Included"}
POOLED = "hidden_together"
"""The `reason` of a released row that adds up the steps whose counts are hidden."""

PEOPLE = "People"
QUARTILES = {"median": 0.5, "lower_quartile": 0.25, "upper_quartile": 0.75}
STANDARDISED_DIFFERENCE = "standardised_difference"
CHARACTERISTICS = [
    *("heading", "variable", "level", "group", "n", "percent"),
    *(*QUARTILES, "n_missing", "test", "p_value", "note", STANDARDISED_DIFFERENCE),
]

RATE = ["person_years", "rate_per_1000", "rate_lower", "rate_upper"]
RISK = ["risk_percent", "risk_lower", "risk_upper"]
CUMULATIVE = ["cumulative_percent", "cumulative_lower", "cumulative_upper"]
_SERIES = ["outcome", "outcome_label", "grouping", "group"]
LIFE_TABLES = {
    "totals": [*_SERIES, "n", "n_events", *RATE, "note"],
    "windows": [
        *(*_SERIES, "from_year", "to_year", "n_entered", "n_events"),
        *(*RATE, *RISK, *CUMULATIVE, "weight", "note"),
    ],
    "curves": [*_SERIES, "year", "n_at_risk", "n_events", *CUMULATIVE, "weight", "note", "horizon"],
    "tests": [*_SERIES[:3], "test", "p_value", "note"],
}
_LIFE_TABLE_TITLES = {
    "totals": "events and rates",
    "windows": "risk by window",
    "curves": "cumulative incidence",
    "tests": "comparisons of groups",
}

OBSERVED = ["observed", "observed_lower", "observed_upper"]
DECISIONS = ["sensitivity", "specificity", "accuracy", "net_benefit", "net_benefit_all"]
RISK_BANDS = [
    *("model", "grouping", "group", "risk_from", "risk_to", "n", "n_events", "predicted"),
    *(*OBSERVED, *DECISIONS, "weight", "note"),
]
RECLASSIFICATION = ["before", "after", "n", "n_events", "observed", "weight", "note"]

_INSTRUCTIONS = ("subset", "column", "decimals", "priority", "classifications")


def estimate_columns(result: Estimates) -> list[str]:
    given = [name for name in result.values.columns if name not in _INSTRUCTIONS]
    counts = ["n", "n_events"] if "event" in result.people else ["n"]
    return list(dict.fromkeys([*given, *counts, "note"]))


def infos_of(result: Result) -> list[TableInfo]:
    """The index entries of a result's tables."""
    about = (result.section, result.title, result.description, result.population)
    info = TableInfo(result.name, type(result).__name__, *about)
    if not isinstance(result, LifeTables):
        return [info]
    return [
        replace(info, name=f"{result.name}_{part}", title=f"{result.title}: {title}")
        for part, title in _LIFE_TABLE_TITLES.items()
    ]


def table_of(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> pl.DataFrame:
    """Every cell as text. A missing key is an empty cell, and NaN is `-`."""
    cells = [[_text(row.get(column)) for column in columns] for row in rows]
    return pl.DataFrame(cells, schema=dict.fromkeys(columns, pl.String), orient="row")


def _text(value: Any) -> str | None:
    if isinstance(value, float | np.floating):
        return f"{value + 0.0:.10g}" if math.isfinite(value) else EMPTY
    return None if value is None or value == "" else str(value)


def share(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def rate_cells(events: float, person_years: float) -> Row:
    """Events per 1,000 person-years, with exact Poisson limits."""
    lower = gammaincinv(events, 0.025) if events else 0.0
    counts = (events, lower, gammaincinv(events + 1, 0.975))
    rates = [1000 * share(count, person_years) for count in counts]
    return dict(zip(RATE, [person_years, *rates], strict=True))


def chi_square_p(counts: Sequence[Sequence[float]]) -> float:
    """Pearson's test, without a continuity correction."""
    table = np.array(counts, float)
    table = table[table.sum(axis=1) > 0][:, table.sum(axis=0) > 0]
    if min(table.shape) < 2:
        return math.nan
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    return float(chdtrc(freedom, ((table - expected) ** 2 / expected).sum()))


def rank_test(samples: Sequence[np.ndarray]) -> Row:
    """Mann-Whitney for two groups, by its normal approximation, and Kruskal-Wallis for more."""
    samples = [sample for sample in samples if len(sample)]
    test = "Kruskal-Wallis" if len(samples) > 2 else "Mann-Whitney"
    values = np.concatenate([np.empty(0), *samples])
    _, place, ties = np.unique(values, return_inverse=True, return_counts=True)
    if len(samples) < 2 or len(ties) < 2:
        return {"test": test, "p_value": math.nan}
    ranks = (np.cumsum(ties) - (ties - 1) / 2)[place] - (len(values) + 1) / 2
    sizes = np.array([len(sample) for sample in samples])
    excess = np.abs(np.add.reduceat(ranks, np.cumsum(sizes) - sizes))
    if len(samples) == 2:
        excess = np.maximum(excess - 0.5, 0)
    statistic = (excess**2 / sizes).sum() / ranks.var(ddof=1)
    return {"test": test, "p_value": float(chdtrc(len(samples) - 1, statistic))}
