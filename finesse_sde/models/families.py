"""The eight model families: what each searches over, and how it is fitted.

Each imports its library as it fits. That takes seconds, which only the workers then spend.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from finesse_sde.models.scorers import CauseSpecific, Hazard, Linear, Network, Scorer, cosine
from finesse_sde.models.search import Parameters, Range
from finesse_sde.models.target import Target
from finesse_sde.settings.analysis import Training
from finesse_sde.stats.cox import fit_cox
from finesse_sde.stats.logistic import fit_logistic

FOREST_TREES = 300
SEARCH_TREES = 60
NETWORK_ITERATIONS = 60
_KERNEL_WAVES = 200
_HAZARD_STEPS = 50


@dataclass(frozen=True)
class Task:
    """The data for one fit."""

    x: np.ndarray
    target: Target
    settings: Training
    is_trial: bool
    """A fit that only compares hyperparameters, for which a smaller forest will do."""

    @property
    def trees(self) -> int:
        return SEARCH_TREES if self.is_trial else FOREST_TREES

    def weighted(self, imbalance: str | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, cases and weights for a classifier, with the classes balanced if asked."""
        imbalance = imbalance or self.settings.imbalance
        cases, weights = self.target.cases, self.target.weights
        rows = np.flatnonzero(weights)
        odds = weights[cases].sum() / weights[~cases].sum()
        rarer, ratio = (cases, 1 / odds) if odds < 1 else (~cases, odds)
        if imbalance == "weights":
            weights = np.where(rarer, weights * ratio, weights)
        elif imbalance == "oversample":
            pool = rows[rarer[rows]]
            random = np.random.default_rng(self.settings.seed)
            rows = np.concatenate([rows, random.choice(pool, round((ratio - 1) * len(pool)))])
        return self.x[rows], cases[rows], weights[rows]


@dataclass(frozen=True)
class Family:
    fit: Callable[[Task, Parameters], Scorer]
    space: dict[str, Range]


def _total_penalty(penalty: float, cases: np.ndarray, weights: np.ndarray) -> float:
    """Scaled by the information in the data, so that a fold and its refit shrink alike."""
    rate = np.average(cases, weights=weights)
    return float(penalty * weights.sum() * rate * (1 - rate))


def _fit_quietly(model: Any, x: np.ndarray, cases: np.ndarray, weights: np.ndarray) -> None:
    """Stopping early is part of how the network is regularised, and every fit is then judged."""
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(x, cases, weights)


def _logistic(task: Task, chosen: Parameters) -> Scorer:
    x, cases, weights = task.weighted()
    ridge = _total_penalty(chosen["penalty"], cases, weights)
    coefficients = fit_logistic(x, cases, weight=weights, ridge=ridge).coef
    return Linear(coefficients[1:], float(coefficients[0]))


def _lasso(task: Task, chosen: Parameters) -> Scorer:
    from sklearn.linear_model import LogisticRegression

    x, cases, weights = task.weighted()
    centre = np.average(x, axis=0, weights=weights)
    model = LogisticRegression(
        C=1 / _total_penalty(chosen["penalty"], cases, weights),
        l1_ratio=1,
        solver="liblinear",
        # liblinear penalises the intercept too, unless its column is large.
        intercept_scaling=100,
        tol=1e-5,
        random_state=task.settings.seed,
    )
    _fit_quietly(model, x - centre, cases, weights)
    return Linear(model.coef_[0], float(model.intercept_[0] - centre @ model.coef_[0]))


def _svm(task: Task, chosen: Parameters) -> Scorer:
    """An RBF kernel by random Fourier features: linear in time, and it stores no patient."""
    from sklearn.svm import LinearSVC

    # Left unbalanced, an SVM ignores a rare outcome.
    x, cases, weights = task.weighted("weights" if task.settings.imbalance == "none" else None)
    random = np.random.default_rng(task.settings.seed)
    waves = random.normal(0, np.sqrt(2 * chosen["gamma"]), (x.shape[1], _KERNEL_WAVES))
    phases = random.uniform(0, 2 * np.pi, _KERNEL_WAVES)
    height = np.sqrt(2 / _KERNEL_WAVES)
    model = LinearSVC(C=1 / _total_penalty(chosen["penalty"], cases, weights), dual=False, tol=1e-3)
    _fit_quietly(model, height * cosine(x @ waves + phases), cases, weights)
    # The squared hinge estimates 2p - 1, which near the margin is half the log odds.
    output = Linear(2 * height * model.coef_[0], 2 * float(model.intercept_[0]))
    return Network(waves, phases, "cos", output)


def _neural_net(task: Task, chosen: Parameters) -> Scorer:
    from sklearn.neural_network import MLPClassifier

    x, cases, weights = task.weighted()
    model = MLPClassifier(
        (int(chosen["units"]),),
        "tanh",
        solver="lbfgs",
        alpha=_total_penalty(chosen["penalty"], cases, weights),
        max_iter=NETWORK_ITERATIONS,
        random_state=task.settings.seed,
    )
    _fit_quietly(model, x, cases, weights)
    output = Linear(model.coefs_[1][:, 0], float(model.intercepts_[1][0]))
    return Network(model.coefs_[0], model.intercepts_[0], "tanh", output)


def _gradient_boosting(task: Task, chosen: Parameters) -> Scorer:
    from finesse_sde.models.forests import grow_boosted_trees

    x, cases, weights = task.weighted()
    return grow_boosted_trees(x, cases, weights, task.settings.seed, **chosen)


def _random_forest(task: Task, chosen: Parameters) -> Scorer:
    from finesse_sde.models.forests import grow_random_forest

    x, cases, weights = task.weighted()
    return grow_random_forest(x, cases, weights, task.settings.seed, task.trees, **chosen)


def _survival_forest(task: Task, chosen: Parameters) -> Scorer:
    from finesse_sde.models.forests import grow_survival_forest

    return grow_survival_forest(task.x, task.target, task.settings.seed, task.trees, **chosen)


def _cox(task: Task, chosen: Parameters) -> Scorer:
    """A model for each cause, on follow-up cut at the horizon."""
    time, event = task.target.outcome.time, task.target.outcome.event
    # The baseline is kept in steps of equally many events, and so holds no patient's date.
    shares = np.arange(1, _HAZARD_STEPS + 1) / _HAZARD_STEPS
    ends = np.quantile(time[event > 0], shares, method="higher")

    def hazard(cause: int) -> Hazard:
        # As if there were at least 100 events, so that a handful of deaths is shrunk hard.
        ridge = chosen["penalty"] * max((event == cause).sum(), 100)
        fit = fit_cox(task.x, time, event, cause=cause, ridge=ridge)
        baseline = np.bincount(np.searchsorted(ends, fit.time), fit.hazard, _HAZARD_STEPS)
        return Hazard(fit.coef, fit.centre, baseline)

    return CauseSpecific(hazard(1), hazard(2) if (event == 2).any() else None)


_RIDGE = Range(1e-3, 0.05, 3.0)
_FOREST = {"leaf_patients": Range(5, 15, 100), "feature_share": Range(0.1, 0.3, 0.8)}

FAMILIES = {
    "logistic": Family(_logistic, {"penalty": _RIDGE}),
    "lasso": Family(_lasso, {"penalty": Range(1e-3, 0.025, 0.2)}),
    "cox": Family(_cox, {"penalty": _RIDGE}),
    "gradient_boosting": Family(
        _gradient_boosting,
        {
            "learning_rate": Range(0.005, 0.025, 0.2),
            "leaves": Range(2, 3, 16),
            "leaf_patients": Range(10, 30, 100),
        },
    ),
    "random_forest": Family(_random_forest, _FOREST),
    "survival_forest": Family(_survival_forest, _FOREST),
    "svm": Family(_svm, {"penalty": Range(1e-3, 0.05, 1.0), "gamma": Range(0.005, 0.03, 0.5)}),
    "neural_net": Family(
        _neural_net, {"penalty": Range(3e-3, 0.06, 0.3), "units": Range(2, 8, 32)}
    ),
}
