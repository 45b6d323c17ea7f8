"""Exact risk bands and reclassification, and what released ones share with them."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import polars as pl

from finesse_sde.results.kinds import Predictions, Reclassification, RiskBands
from finesse_sde.results.members import groups_of, mask_of, numbers_of
from finesse_sde.results.rows import OBSERVED, Row, share
from finesse_sde.stats.censoring import HorizonOutcome

_GRID = [*range(1, 10), *range(10, 30, 2), *range(30, 100, 5)]
_FEWEST_IN_EXACT_BAND = 20


class Observed(HorizonOutcome):
    """What had happened to each of a result's people by its horizon."""

    def __init__(self, result: Predictions) -> None:
        time = None if result.horizon is None else numbers_of(result.people["time"])
        strata = result.people["stratum"].to_numpy() if "stratum" in result.people else None
        super().__init__(result.people["event"].to_numpy(), time, result.horizon, strata)

    def weight_among(self, members: np.ndarray) -> float:
        """How many events each observed one stands for, once censoring is allowed for."""
        if not members.any():
            return math.nan
        expected = float(self.risk_among(members).estimate[0] * members.sum())
        return share(expected, int(self.case[members].sum()))


def candidate_edges(result: RiskBands) -> list[float]:
    edges = [*(result.edges or [percent / 100 for percent in _GRID]), *result.cuts]
    return sorted({float(edge) for edge in edges if 0 < edge < 1})


def in_band(risk: np.ndarray, start: float, end: float) -> np.ndarray:
    return (risk >= start) & ((risk < end) | (end == 1))


def with_decisions(bands: Sequence[Row]) -> list[Row]:
    """Adds what follows from treating each band and those above it."""
    people = np.array([band["n"] for band in bands], float)
    cases = people * [band["observed"] for band in bands]
    total, all_cases = people.sum(), cases.sum()
    rows = []
    for place, band in enumerate(bands):
        hits = cases[place:].sum()
        false_alarms = people[place:].sum() - hits
        odds = band["risk_from"] / (1 - band["risk_from"])
        decisions = {
            "sensitivity": share(hits, all_cases),
            "specificity": 1 - share(false_alarms, total - all_cases),
            "accuracy": (hits + total - all_cases - false_alarms) / total,
            "net_benefit": (hits - odds * false_alarms) / total,
            "net_benefit_all": (all_cases - odds * (total - all_cases)) / total,
        }
        rows.append(band | decisions)
    return rows


def band_rows(result: RiskBands) -> Iterator[Row]:
    observed = Observed(result)
    for model in result.models:
        risk = numbers_of(result.people[model])
        groupings = result.groupings if model in result.grouped_models else []
        for place, (grouping, group, members) in enumerate(groups_of(result.people, groupings)):
            risks = np.where(members, risk, np.nan)
            if np.isnan(risks).all():
                continue
            edges = _filled_edges(risks, result.cuts, [] if place else candidate_edges(result))
            bands = [_band(risks, start, end, observed) for start, end in pairwise(edges)]
            name = {"model": model, "grouping": grouping, "group": group}
            yield from (name | row for row in with_decisions(bands))


def _filled_edges(risk: np.ndarray, cuts: Sequence[float], others: Sequence[float]) -> list[float]:
    """Edges that leave no band empty, and few enough to estimate a risk in each."""
    edges = [0.0, 1.0]
    for candidates, fewest in ((cuts, 1), (others, _FEWEST_IN_EXACT_BAND)):
        for edge in sorted(candidates, reverse=True):
            below, above = max(e for e in edges if e <= edge), min(e for e in edges if e > edge)
            if min(in_band(risk, *band).sum() for band in pairwise([below, edge, above])) >= fewest:
                edges = sorted([*edges, edge])
    return edges


def _band(risk: np.ndarray, start: float, end: float, observed: Observed) -> Row:
    members = in_band(risk, start, end)
    row = {"risk_from": start, "risk_to": end, "predicted": risk[members].mean()}
    return row | _outcome_cells(members, observed)


def _outcome_cells(members: np.ndarray, observed: Observed) -> Row:
    row: Row = {"n": int(members.sum()), "n_events": int(observed.case[members].sum())}
    risks = [math.nan] * 3
    if members.any():
        point = observed.risk_among(members)
        risks = [float(value[0]) for value in (point.estimate, *point.limits())]
    return (
        row | dict(zip(OBSERVED, risks, strict=True)) | {"weight": observed.weight_among(members)}
    )


def moves_of(result: Reclassification) -> dict[tuple[str, str], np.ndarray]:
    before, after = (result.people[column].cast(pl.String) for column in ("before", "after"))
    return {
        (old, new): mask_of((before == old) & (after == new))
        for old in result.categories
        for new in result.categories
    }


def reclassification_rows(result: Reclassification) -> Iterator[Row]:
    observed = Observed(result)
    for (before, after), members in moves_of(result).items():
        yield {"before": before, "after": after} | _outcome_cells(members, observed)
