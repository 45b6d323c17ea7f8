"""Grows the tree families: LightGBM's boosting and forest, and scikit-survival's trees."""

import re
from dataclasses import replace

import lightgbm
import numpy as np
from numpy.typing import ArrayLike
from sksurv.tree import SurvivalTree

from finesse_sde.models.target import Target
from finesse_sde.models.trees import LEAF, SumsTo, Tree, Trees

BOOSTING_ROUNDS = 200
# These bound a forest's time and size in a large cohort, and do not bind below 15,000 patients.
_MAX_ROWS_PER_TREE = 10_000
_MAX_LEAVES = 256

_SURVIVAL_ROW_SHARE = 0.5
_SURVIVAL_BINS = 16
_SPLIT_TIMES = 10
_LEAF_TIMES = 40


def grow_boosted_trees(
    x: np.ndarray,
    cases: np.ndarray,
    weights: np.ndarray,
    seed: int,
    *,
    learning_rate: float,
    leaves: float,
    leaf_patients: float,
) -> Trees:
    options = {
        "objective": "binary",
        "learning_rate": learning_rate,
        "num_leaves": leaves,
        "min_data_in_leaf": _at_most_a_share(leaf_patients, len(x)),
        "lambda_l2": 5,
        "bagging_fraction": 0.8,
        "feature_fraction_bynode": 0.5,
    }
    return read_lightgbm(_lightgbm(x, cases, weights, options, BOOSTING_ROUNDS, seed), "log_odds")


def grow_random_forest(
    x: np.ndarray,
    cases: np.ndarray,
    weights: np.ndarray,
    seed: int,
    trees: int,
    *,
    leaf_patients: float,
    feature_share: float,
) -> Trees:
    """A probability forest: squared error on a yes or no is the Gini criterion."""
    share = min(0.632, _MAX_ROWS_PER_TREE / len(x))
    options = {
        "boosting": "rf",
        "objective": "l2",
        "num_leaves": _MAX_LEAVES,
        "min_data_in_leaf": _at_most_a_share(leaf_patients, len(x)),
        "bagging_fraction": share,
        "feature_fraction_bynode": feature_share,
    }
    grown = read_lightgbm(_lightgbm(x, cases, weights, options, trees, seed), "risk")
    return replace(grown, value=grown.value / len(grown.sizes))


def grow_survival_forest(
    x: np.ndarray,
    target: Target,
    seed: int,
    trees: int,
    *,
    leaf_patients: float,
    feature_share: float,
) -> Trees:
    """Log-rank trees whose leaves hold the cumulative incidence of event 1 at the horizon."""
    random = np.random.default_rng(seed)
    # A tree's time goes on the thresholds that it tries, so each predictor offers only a few.
    thresholds = np.array([_thresholds(column) for column in x.T])
    binned = np.column_stack(list(map(np.searchsorted, thresholds, x.T, strict=True))).astype(
        np.float32
    )
    time, event, is_case = target.outcome.time, target.outcome.event, target.cases
    # Those who died of something else stay in the risk set, as in Gray's test, so that a split
    # parts patients by their incidence and not only by their hazard.
    steps = _steps(np.where(event == 2, np.inf, time), is_case, _SPLIT_TIMES)
    outcome = np.column_stack([steps, is_case]).astype(float)
    leaf_outcome = _LeafOutcome(time, event)
    size = min(round(_SURVIVAL_ROW_SHARE * len(x)), _MAX_ROWS_PER_TREE)
    learner = _SurvivalTree(
        min_samples_leaf=max(_at_most_a_share(leaf_patients, len(x)), size // _MAX_LEAVES),
        max_features=max(1, round(feature_share * x.shape[1])),
        random_state=np.random.RandomState(seed),
    )
    grid = (np.arange(_SPLIT_TIMES + 1.0), np.arange(_SPLIT_TIMES + 1) < _SPLIT_TIMES)
    grown = []
    for _ in range(trees):
        rows = random.choice(len(x), size, replace=False)
        tree = learner.fit(binned[rows], (outcome[rows], *grid), check_input=False).tree_
        is_leaf = tree.children_left == LEAF
        feature = np.where(is_leaf, 0, tree.feature)
        cut = np.where(is_leaf, 0, tree.threshold).astype(int)
        grown.append(
            Tree(
                tree.children_left.copy(),
                tree.children_right.copy(),
                feature,
                thresholds[feature, cut],
                leaf_outcome.incidence(tree.apply(binned), tree.node_count) / trees,
                tree.n_node_samples.copy(),
            )
        )
    return Trees.of(grown, "risk")


class _SurvivalTree(SurvivalTree):
    def _validate_params(self) -> None:
        """Ours are valid, and checking them for every tree takes a fifth of a small one's time."""


class _LeafOutcome:
    """Aalen-Johansen estimates for every leaf of a tree at once, as a life table."""

    def __init__(self, time: np.ndarray, event: np.ndarray) -> None:
        self._cells = 3 * _steps(time, event > 0, _LEAF_TIMES) + event

    def incidence(self, leaves: np.ndarray, nodes: int) -> np.ndarray:
        cells = 3 * (_LEAF_TIMES + 1)
        counts = np.bincount(leaves * cells + self._cells, minlength=nodes * cells)
        censored, cases, competing = counts.reshape(nodes, -1, 3).T
        leaving = censored + cases + competing
        at_risk = np.maximum(leaving[::-1].cumsum(axis=0)[::-1], 1)
        survival = np.cumprod(1 - (cases + competing) / at_risk, axis=0)
        hazard = cases / at_risk
        return hazard[0] + (survival[:-1] * hazard[1:]).sum(axis=0)


def _steps(time: np.ndarray, has_event: np.ndarray, count: int) -> np.ndarray:
    """Times as `count` steps with equally many events, and one more for passing the horizon."""
    shares = np.arange(2 * count) / (2 * count)
    marks = np.quantile(time[has_event], shares, method="lower")
    starts, middles = marks[::2], marks[1::2]
    step = np.searchsorted(starts, time, side="right") - 1
    # Someone censored is at risk in a step only if they were followed to its middle.
    followed = np.searchsorted(middles, time, side="right") - 1
    others = np.where(np.isinf(time), count, np.maximum(followed, 0))
    return np.where(has_event, step, others)


def _thresholds(column: np.ndarray) -> np.ndarray:
    """Rising cut points, padded with the largest value so that every predictor has as many."""
    values = np.unique(column)
    if len(values) > _SURVIVAL_BINS:
        # A value that many patients share would otherwise use up most of the quantiles.
        middle = np.median(column)
        shares = np.arange(1, _SURVIVAL_BINS - 1) / (_SURVIVAL_BINS - 1)
        values = np.union1d(np.quantile(column[column != middle], shares, method="lower"), middle)
    return np.pad(values, (0, _SURVIVAL_BINS - len(values)), constant_values=column.max())


def _at_most_a_share(leaf_patients: float, rows: int) -> int:
    """Leaves small enough that a small cohort can still be split."""
    return max(1, min(int(leaf_patients), rows // 10))


def _lightgbm(
    x: np.ndarray, cases: np.ndarray, weights: np.ndarray, options: dict, rounds: int, seed: int
) -> str:
    fixed = {
        "bagging_freq": 1,
        "max_bin": 31,
        "feature_pre_filter": False,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "verbosity": -1,
    }
    data = lightgbm.Dataset(x, cases, weight=weights)
    booster = lightgbm.train(options | fixed, data, rounds, keep_training_booster=True)
    return booster.model_to_string()


def read_lightgbm(text: str, sums_to: SumsTo) -> Trees:
    """The trees of LightGBM's text format, which lists each one's branches and then its leaves."""

    def field(name: str, dtype: type = int) -> np.ndarray:
        return np.fromstring(" ".join(re.findall(rf"\n{name}=(.+)", text)), dtype, sep=" ")

    branches = field("num_leaves") - 1
    counts = np.column_stack([branches, branches + 1]).ravel()
    is_branch = np.repeat(np.tile([True, False], len(branches)), counts)

    def nodes(of_branches: ArrayLike, of_leaves: ArrayLike, dtype: type) -> np.ndarray:
        values: np.ndarray = np.empty(len(is_branch), dtype)
        values[is_branch], values[~is_branch] = of_branches, of_leaves
        return values

    left, right = (
        nodes(np.where(child < 0, np.repeat(branches, branches) + ~child, child), LEAF, np.intp)
        for child in (field("left_child"), field("right_child"))
    )
    return Trees(
        sizes=2 * branches + 1,
        left=left,
        right=right,
        feature=nodes(field("split_feature"), 0, np.intp),
        threshold=nodes(field("threshold", float), 0, float),
        value=nodes(0, field("leaf_value", float), float),
        patients=nodes(field("internal_count"), field("leaf_count"), float),
        sums_to=sums_to,
    )
