"""Fits tuned, calibrated models. Everything is learned from the rows given, and from no others."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from finesse_sde.core.errors import DataRefused, UsageError
from finesse_sde.core.parallel import in_parallel
from finesse_sde.models.calibration import Calibration, fit_calibration
from finesse_sde.models.censoring_strata import stratify_censoring
from finesse_sde.models.families import FAMILIES, Task
from finesse_sde.models.inputs import reference_rows
from finesse_sde.models.preprocessing import Preprocessing, fit_preprocessing
from finesse_sde.models.risk_model import RiskModel
from finesse_sde.models.search import Parameters, search
from finesse_sde.models.selection import Selector
from finesse_sde.models.splits import assign_folds, choose_share
from finesse_sde.models.target import Target
from finesse_sde.settings.analysis import SURVIVAL_FAMILIES, Training

_SEARCH_EVENTS = 500


def fit_model(
    frame: pl.DataFrame,
    target: Target,
    family: str,
    settings: Training | None = None,
    selector: Selector | None = None,
) -> RiskModel:
    """One family, with every column of `frame` as a candidate predictor."""
    everyone = [np.arange(len(target))]
    (models,) = fit_on_each(frame, target, everyone, [family], settings or Training(), selector)
    return models[family]


def fit_on_each(
    frame: pl.DataFrame,
    target: Target,
    row_sets: Sequence[np.ndarray],
    families: Sequence[str],
    settings: Training,
    selector: Selector | None = None,
) -> list[dict[str, RiskModel]]:
    """Every family on each set of rows. A `selector` takes the place of `settings.selection`."""
    _check_families(target, families)
    # Preprocessing and selection are done once for each fold, and shared by all its trials.
    prepared = in_parallel(
        _prepare,
        ((frame[rows], target.take(rows), settings, selector) for rows in row_sets),
        settings.workers,
    )
    # The forests take longest, so they go first and no worker is left with one at the end.
    order = sorted(families, key=lambda family: not family.endswith("_forest"))
    tasks = ((each, family, settings) for family in order for each in prepared)
    fitted = iter(in_parallel(_tune, tasks, settings.workers))
    models = {family: [next(fitted) for _ in row_sets] for family in order}
    return [{name: models[name][place] for name in families} for place in range(len(row_sets))]


def fit_tuned(
    frame: pl.DataFrame, target: Target, family: str, settings: Training, tuned: Parameters
) -> RiskModel:
    """As `fit_model`, with the hyperparameters of an earlier fit in place of a search."""
    _check_families(target, [family])
    # Whole numbers are stored as floats, which LightGBM refuses.
    space = FAMILIES[family].space
    chosen = {name: type(space[name].usual)(value) for name, value in tuned.items()}
    return _tune(_prepare(frame, target, settings, None), family, settings, chosen)


def _check_families(target: Target, families: Sequence[str]) -> None:
    for family in families:
        if family not in FAMILIES:
            raise UsageError(f"`{family}` is not a model. Choose from {', '.join(FAMILIES)}.")
        if family in SURVIVAL_FAMILIES and target.time is None:
            raise UsageError(f"The model `{family}` needs each patient's follow-up time.")


@dataclass(frozen=True)
class _InnerFold:
    copies: list[np.ndarray]
    target: Target
    search_rows: np.ndarray
    validation_rows: np.ndarray
    validation: np.ndarray


@dataclass(frozen=True)
class _Prepared:
    preprocessing: Preprocessing
    copies: list[np.ndarray]
    target: Target
    folds: list[_InnerFold]


def _prepare(
    frame: pl.DataFrame, target: Target, settings: Training, selector: Selector | None
) -> _Prepared:
    target = stratify_censoring(frame, target)
    if shortage := target.shortage():
        raise DataRefused(f"No model can be fitted, because a training fold has {shortage}.")
    rows, target = target.take_eligible()
    frame = frame[rows]
    assigned = assign_folds(target, settings.inner_folds, settings.seed)
    search_share = max(settings.search_patients / len(target), _SEARCH_EVENTS / target.cases.sum())
    folds = []
    for fold in range(settings.inner_folds):
        training, validation = np.flatnonzero(assigned != fold), np.flatnonzero(assigned == fold)
        part = target.take(training)
        preprocessing, copies = fit_preprocessing(frame[training], part, settings, selector)
        sampled = np.flatnonzero(choose_share(part, min(search_share, 1), settings.seed))
        if part.take(sampled).shortage():
            sampled = np.arange(len(part))
        encoded = preprocessing.transform(frame[validation])
        folds.append(_InnerFold(copies, part, sampled, validation, encoded))
    return _Prepared(*fit_preprocessing(frame, target, settings, selector), target, folds)


def _tune(
    prepared: _Prepared, name: str, settings: Training, best: Parameters | None = None
) -> RiskModel:
    """Search by the inner folds' log loss, calibrate on their predictions, and refit."""
    family, target = FAMILIES[name], prepared.target

    def cross_fit(chosen: Parameters, tasks: list[list[Task]]) -> tuple[Calibration, float]:
        scores = np.empty(len(target))
        for fold, copies in zip(prepared.folds, tasks, strict=True):
            each = [family.fit(task, chosen).score(fold.validation) for task in copies]
            scores[fold.validation_rows] = np.mean(each, axis=0)
        return fit_calibration(scores, target.cases, target.weights)

    sampled = [
        [Task(fold.copies[0][fold.search_rows], fold.target.take(fold.search_rows), settings, True)]
        for fold in prepared.folds
    ]
    trial = cache(lambda *chosen: cross_fit(dict(chosen), sampled))
    best = best or search(family.space, lambda chosen: trial(*sorted(chosen.items()))[1], settings)
    if all(len(f.copies) == 1 and len(f.search_rows) == len(f.target) for f in prepared.folds):
        calibration, _ = trial(*sorted(best.items()))
    else:
        whole = [[Task(x, f.target, settings, True) for x in f.copies] for f in prepared.folds]
        calibration, _ = cross_fit(best, whole)
    return RiskModel(
        family=name,
        horizon=target.horizon,
        hyperparameters={key: float(value) for key, value in sorted(best.items())},
        preprocessing=prepared.preprocessing,
        scorers=[family.fit(Task(x, target, settings, False), best) for x in prepared.copies],
        calibration=calibration,
        reference=reference_rows(prepared.preprocessing.inputs, prepared.copies[0], settings.seed),
    )
