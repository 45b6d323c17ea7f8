"""The NRI at each stage of the reclassification rule."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from finesse_sde.evaluation.metrics import Options
from finesse_sde.evaluation.reclassification_rule import SEGMENTS, category_names, reclassify
from finesse_sde.results.classifications import Classification
from finesse_sde.results.kinds import DEFAULT_PRIORITY, MAIN_PRIORITY
from finesse_sde.stats import decisions
from finesse_sde.stats.bootstrap import percentile_interval, weighted_means
from finesse_sde.stats.censoring import HorizonOutcome

type Moves = Mapping[Stage, np.ndarray]
"""For each stage, 1 where a patient's category rose, -1 where it fell, and otherwise 0."""


@dataclass(frozen=True)
class Stage:
    """The rule, or as much of it as has been applied."""

    column: str
    """The column of `reclassify` with the category at this stage."""
    min_change: float = 0.0

    @property
    def label(self) -> str:
        if self.column == "model_category":
            return "Categories alone"
        flag = " and review flag" if self.column == "after" else ""
        return f"Minimum change of {format_points(self.min_change)}{flag}"


def format_points(change: float) -> str:
    return f"{100 * change:g} point{'s' * (change != 0.01)}"


def compute_moves(
    baseline: np.ndarray,
    updated: np.ndarray,
    patients: pl.DataFrame,
    stages: Sequence[Stage],
    cuts: Sequence[float],
) -> Moves:
    """Apply each stage of the rule to the `baseline` and `updated` risks of `patients`."""
    segments, order = patients.select(SEGMENTS).to_series(), pl.Enum(category_names(cuts))
    moves = {}
    for stage in stages:
        categories = reclassify(baseline, updated, segments, cuts, stage.min_change)
        ranks = categories.select(pl.col("before", stage.column).cast(order).to_physical())
        moves[stage] = decisions.moves(*ranks.to_numpy().astype(int).T)
    return moves


def estimate_gains(
    risk_change: np.ndarray, moves: Moves, outcome: HorizonOutcome, options: Options
) -> Iterator[dict[str, Any]]:
    """Yield the NRI and its two parts at each stage, then the IDI, with bootstrap limits."""
    values = np.array([*moves.values(), risk_change])
    means = weighted_means(values, outcome, options.bootstrap, options.seed)
    for index, (stage, moved) in enumerate(moves.items()):
        counts = {"n_up": int((moved > 0).sum()), "n_down": int((moved < 0).sum())}
        for part, draws in decisions.net_reclassification(means[index]).items():
            yield {"rule": stage.label, "metric": f"nri{part}", **_get_interval(draws), **counts}
    yield {"rule": None, "metric": "idi", **_get_interval(means[-1].cases - means[-1].controls)}


def classify_stages(study_ids: pl.Series, moves: Moves, **labels: str) -> Iterator[Classification]:
    """Yield the moves behind each row of `estimate_gains` whose other columns equal `labels`."""
    for stage, levels in moves.items():
        matches = (pl.col(name) == text for name, text in (labels | {"rule": stage.label}).items())
        yield Classification.from_array(pl.all_horizontal(matches), study_ids, levels)


def get_priority(is_main: pl.Expr) -> pl.Expr:
    """Stages often differ for only a few patients, and then only the main one may leave."""
    return pl.when(is_main).then(MAIN_PRIORITY).otherwise(DEFAULT_PRIORITY)


def _get_interval(draws: np.ndarray) -> dict[str, float]:
    return dict(zip(("estimate", "lower", "upper"), percentile_interval(draws), strict=True))
