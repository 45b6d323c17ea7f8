"""SHAP values for every family, in the predictors' own names and on the scale of risk."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from finesse_sde.core.parallel import in_parallel
from finesse_sde.models.inputs import owners
from finesse_sde.models.risk_model import RiskModel
from finesse_sde.models.scorers import OfSums
from finesse_sde.models.trees import Trees

# A worker is given about as many patients as repay starting it.
_TASK_FOR_TREES, _TASK_FOR_SUMS = 500, 5000
_SUMS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Explanation:
    base: float
    """A typical patient's risk. With a patient's values, it sums to that patient's risk."""
    values: pl.DataFrame
    """A row for each patient and a column for each input."""


def explain(model: RiskModel, frame: pl.DataFrame, workers: int | None = 1) -> Explanation:
    """A patient's explanation does not depend on who else is in `frame`."""
    x = model.preprocessing.transform(frame)
    is_trees = isinstance(model.scorers[0], Trees)
    method, size = (_tree_shap, _TASK_FOR_TREES) if is_trees else (_sampled_shap, _TASK_FOR_SUMS)
    calls = [(model, part) for part in np.array_split(x, len(x) // size + 1)]
    bases, values = zip(*in_parallel(method, calls, workers if calls[1:] else 1), strict=True)
    names = [each.name for each in model.inputs]
    return Explanation(bases[0], pl.DataFrame(dict(zip(names, np.vstack(values).T, strict=True))))


def _tree_shap(model: RiskModel, x: np.ndarray) -> tuple[float, np.ndarray]:
    """Exact Tree SHAP of the trees' sum, rescaled through the calibration to add up to risk."""
    scores, base_scores = [], []
    for ensemble in (scorer for scorer in model.scorers if isinstance(scorer, Trees)):
        expected, values = _explain_sum(ensemble, x)
        base_scores.append(ensemble.link(np.array(expected)))
        scores.append(_rescaled(values, ensemble.score(x) - base_scores[-1]))
    base = float(model.calibration(np.mean(base_scores)))
    by_input = np.add.reduceat(np.mean(scores, axis=0), _first_columns(model), axis=1)
    return base, _rescaled(by_input, model.risk(x) - base)


def _explain_sum(ensemble: Trees, x: np.ndarray) -> tuple[float, np.ndarray]:
    # Slow to import, and needed by the tree families alone.
    import shap

    trees = [
        {
            "children_left": tree.left,
            "children_right": tree.right,
            "children_default": tree.left,
            "features": tree.feature,
            "thresholds": tree.threshold,
            "values": tree.value[:, None],
            "node_sample_weight": tree.patients,
        }
        for tree in ensemble
    ]
    explainer = shap.TreeExplainer({"trees": trees})
    values = explainer.shap_values(x, check_additivity=False)
    return float(np.ravel(explainer.expected_value)[0]), values


def _rescaled(values: np.ndarray, totals: np.ndarray) -> np.ndarray:
    sums = values.sum(axis=1)
    factor = np.divide(totals, sums, out=np.zeros_like(sums), where=np.abs(sums) > 1e-12)
    return values * factor[:, None]


def _sampled_shap(model: RiskModel, x: np.ndarray) -> tuple[float, np.ndarray]:
    """Walks from each reference row to the patient, an input at a time, in a random order."""
    scorers = [scorer for scorer in model.scorers if isinstance(scorer, OfSums)]
    projections = [scorer.projection() for scorer in scorers]
    projection, ends = np.hstack(projections), np.cumsum([p.shape[1] for p in projections])

    def shares(rows: np.ndarray) -> np.ndarray:
        """What each input adds to each row's sums. A step of a walk swaps one input's share."""
        return np.add.reduceat(rows.T[:, :, None] * projection[:, None], _first_columns(model))

    def risk(sums: np.ndarray) -> np.ndarray:
        parts = np.hsplit(sums.reshape(-1, ends[-1]), ends[:-1])
        scores = [scorer.from_sums(part) for scorer, part in zip(scorers, parts, strict=True)]
        return model.calibration(np.mean(scores, axis=0)).reshape(sums.shape[:-1])

    inputs, references = np.arange(len(model.inputs)), np.arange(len(model.reference))
    turns = np.random.default_rng(0).random((len(references), len(inputs))).argsort(axis=1)
    # Each order is walked in reverse too, which makes every pairwise interaction exact.
    steps = np.vstack([turns, -turns]).argsort(axis=1).T
    given_up = shares(model.reference)[steps, np.tile(references, 2)][:, :, None]
    start = given_up.sum(axis=0)
    start_risks, values = risk(start), []
    for patients in np.array_split(x, len(x) // max(_SUMS_AT_ONCE // start.size, 1) + 1):
        own, sums, before = shares(patients), start, start_risks
        gains = np.zeros((len(inputs), len(patients)))
        for swapped, theirs in zip(steps, given_up, strict=True):
            sums = sums + (own[swapped] - theirs)
            after = risk(sums)
            gains += (swapped == inputs[:, None]) @ (after - before)
            before = after
        values.append(gains.T / len(start))
    return float(start_risks.mean()), np.vstack(values)


def _first_columns(model: RiskModel) -> np.ndarray:
    """Where each input's encoded columns begin."""
    return np.searchsorted(owners(model.inputs), np.arange(len(model.inputs)))
