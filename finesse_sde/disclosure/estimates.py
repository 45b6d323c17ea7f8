"""Numbers that come from the exact data: metrics, regression terms and importances."""

import math
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from finesse_sde.disclosure.audit import Withheld
from finesse_sde.disclosure.checkpoint import Checkpoint
from finesse_sde.disclosure.differencing import Basis, list_bases
from finesse_sde.disclosure.labels import Cell, Labels
from finesse_sde.disclosure.subsets import subset_counts
from finesse_sde.results.kinds import Coefficients, Estimates, Importances, Metrics, Terms
from finesse_sde.results.members import any_of, mask_of, subset_of
from finesse_sde.results.rows import Row, estimate_columns, table_of
from finesse_sde.results.tables import WITHHELD

_RESIDUAL_FREEDOM = 10
_SETTINGS = ("horizon", "landmark", "threshold", "cut")
"""Numeric columns that name a row, rather than measure anything."""
# A ratio of two counts, at three figures, gives both away. Risk bands print these safely.
_NO_RULE = re.compile(
    r"n|n_.*|count|.*_count|min|max|minimum|maximum|.*log_?lik.*"
    r"|sensitivity|specificity|accuracy|ppv|npv|prevalence|nri.*_events",
    re.IGNORECASE,
)
_LIMITS = ("lower", "upper")
# One wording for every cause, since the cause would narrow a count.
_TOO_FEW = "Too few people or events, alone or beside another estimate."


def control_metrics(result: Metrics, checkpoint: Checkpoint) -> list[pl.DataFrame]:
    rows = [
        row
        for row in result.values.to_dicts()
        if not _has_no_rule(row["metric"])
        and (row.get("classifications") or not row["metric"].startswith("nri"))
    ]
    if len(rows) < len(result.values):
        checkpoint.repairs.append("Counts, extremes and ratios of counts were left out.")
    if "oe_ratio" in result.values["metric"]:
        checkpoint.applied.append("Limits of observed / expected follow the printed events.")
    return _control(result, rows, checkpoint, figures=3)


def control_terms(result: Terms, checkpoint: Checkpoint) -> list[pl.DataFrame]:
    is_model = isinstance(result, Coefficients)
    if is_model and not checkpoint.rules.allow_coefficients:
        raise Withheld("The policy lets no model leave.")
    is_regression = not isinstance(result, Importances)
    rows = list(_supported_terms(result, checkpoint, needs_events=is_regression))
    if is_regression and len(result.people) - len(result.values) < _RESIDUAL_FREEDOM:
        raise Withheld("The model has too few residual degrees of freedom.")
    is_whole = len(rows) == len(result.values) and not any(row.get("withheld") for row in rows)
    if is_model and not is_whole:
        raise Withheld("A term rests on too few people, and a model leaves whole or not at all.")
    if not is_whole:
        checkpoint.repairs.append("Terms that rest on too few people were withheld.")
    if is_model:
        checkpoint.flags.append(
            "Regression coefficients: this file is a model that others can run."
        )
    checkpoint.applied.append(
        f"A term needs {checkpoint.rules.threshold} people with its level and as many without"
        + (f", and {checkpoint.rules.min_events} events on each side." if is_regression else ".")
    )
    return _control(result, rows, checkpoint, figures=3 if is_regression else 2)


def _has_no_rule(name: str) -> bool:
    return bool(_NO_RULE.fullmatch(name))


def _supported_terms(result: Terms, checkpoint: Checkpoint, needs_events: bool) -> Iterator[Row]:
    case = _case(result) if needs_events else None
    rows = result.values.to_dicts()
    for row in rows:
        if row.get("column") is None:
            yield row
            continue
        values = result.people[row["column"]]
        members = subset_of(result.people, row.get("subset")) & mask_of(values.is_not_null())
        recorded = values.filter(members)
        if recorded.is_empty():
            continue
        usual = mask_of(values == recorded.mode().sort()[0])
        # A measurement is tested only for those away from its commonest value.
        sides = [members & ~usual] + ([members & usual] if recorded.n_unique() <= 2 else [])
        # Even the name of a rare level is some person's value.
        if not any(checkpoint.labels.is_small(side.sum()) for side in sides):
            if needs_events and values.dtype == pl.Boolean and row.get("predictor"):
                sides.append(members & _in_reference_level(result.people, rows, row["predictor"]))
            is_supported = all(checkpoint.supports_estimate(side, case) for side in sides)
            yield row | {"withheld": not is_supported}


def _in_reference_level(people: pl.DataFrame, rows: list[Row], predictor: str) -> np.ndarray:
    """Every ratio for a category is against those in none of its other levels."""
    columns = [row["column"] for row in rows if row.get("predictor") == predictor and row["column"]]
    return ~any_of([mask_of(people[column].cast(pl.Boolean)) for column in columns])


def _control(
    result: Estimates, rows: list[Row], checkpoint: Checkpoint, figures: int
) -> list[pl.DataFrame]:
    case, labels = _case(result), checkpoint.labels
    measured = [
        name
        for name, dtype in result.values.schema.items()
        if dtype.is_numeric() and name not in (*_SETTINGS, "decimals", "priority")
    ]
    if any(map(_has_no_rule, result.values.columns)):
        raise Withheld("The gate has no rule for one of its columns.")
    if not checkpoint.supports_estimate(checkpoint.sets.everyone, case):
        raise Withheld(_TOO_FEW)
    names = dict.fromkeys(row.get("subset") for row in rows)
    subsets = {name: subset_of(result.people, name) for name in names}
    supported = [name for name in subsets if Basis(name) not in checkpoint.refusals]
    is_released = [_may_leave(row, subsets[row.get("subset")], checkpoint) for row in rows]
    if not any(is_released):
        raise Withheld(_TOO_FEW)
    checkpoint.repairs += [f"Rows were withheld, as {why}." for why in checkpoint.refusals.values()]
    definition = result.definition or result.name
    counts = subset_counts(subsets, rows, supported, case, definition, checkpoint)
    released = []
    for row, may_leave in zip(rows, is_released, strict=True):
        name = row.get("subset")
        if labels.is_small(subsets[name].sum()):
            continue
        if not may_leave:
            numbers: Row = dict.fromkeys(measured, WITHHELD) | {"note": _TOO_FEW}
        else:
            if row.get("metric") == "oe_ratio" and case is not None:
                events = int((subsets[name] & case).sum())
                row = row | _limits_as_printed(row, events, counts[name]["n_events"])
            numbers = {column: _rounded(row, column, figures, labels) for column in measured}
        released.append(row | counts[name] | numbers)
    checkpoint.footnote = "Estimates come from the exact data, and are rounded."
    checkpoint.applied += [
        *labels.in_words(),
        f"Estimates have at most {min(figures, checkpoint.rules.significant_figures)} significant "
        f"figures, and need {checkpoint.rules.min_events} "
        + ("people." if case is None else "events and as many non-events, in every cell."),
        f"No two estimates rest on people or events that differ by under {labels.rules.threshold}.",
    ]
    return [table_of(released, estimate_columns(result))]


def _may_leave(row: Row, members: np.ndarray, checkpoint: Checkpoint) -> bool:
    if row.get("withheld") or any(basis in checkpoint.refusals for basis in list_bases(row)):
        return False
    # A quantile is one person's value, so it needs enough people on each side.
    metric = row.get("metric") or ""
    parts = 4 if "quartile" in metric else 2 if "median" in metric else 1
    return not checkpoint.labels.is_small(members.sum() // parts)


def _limits_as_printed(row: Row, events: int, printed: Cell) -> Row:
    """Poisson limits lie exp(1.96 / √events) from a ratio, which gives the exact events away."""
    ratio = row["estimate"]
    limits = {name: row[name] for name in _LIMITS if ratio and row.get(name) is not None}
    if isinstance(printed, str):
        return dict.fromkeys(limits, WITHHELD)
    stretch = math.sqrt(events / printed)
    return {name: ratio * (limit / ratio) ** stretch for name, limit in limits.items()}


def _rounded(row: Row, column: str, figures: int, labels: Labels) -> float | str | None:
    value = row[column]
    if value in (None, WITHHELD) or not math.isfinite(value):
        return value
    if column == "p" or column.endswith("p_value"):
        return labels.p_value(value)
    value = labels.estimate(value, figures)
    return value if row.get("decimals") is None else round(value, int(row["decimals"]))


def _case(result: Estimates) -> np.ndarray | None:
    people = result.people
    return mask_of(people["event"].cast(pl.Int8) == 1) if "event" in people else None
