"""Nested cross-validation on the development patients, then one look at those held out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from finesse_sde.models.baselines import BASELINE_COLUMNS, Baseline, fit_baseline
from finesse_sde.models.censoring_strata import stratify_censoring
from finesse_sde.models.inputs import learn_inputs
from finesse_sde.models.risk_model import RiskModel
from finesse_sde.models.selection import Selector
from finesse_sde.models.splits import assign_folds, choose_share
from finesse_sde.models.target import Target
from finesse_sde.models.training import fit_on_each
from finesse_sde.models.winner import Choice, choose_winner
from finesse_sde.settings.analysis import Analysis

HELD_OUT = -1


@dataclass(frozen=True)
class ValidatedModels:
    folds: np.ndarray
    """Each patient's outer fold, or `HELD_OUT`."""
    risks: dict[str, np.ndarray]
    """By baseline and family: each patient's risk from a fit that never saw them."""
    models: dict[str, RiskModel]
    """Fitted on all the development patients, as are `baselines`."""
    baselines: dict[str, Baseline]
    candidates: list[str]
    """The predictors that vary among the development patients."""
    selected: list[list[str]]
    """Those that each outer fold chose, best first."""
    choice: Choice
    tuned: list[dict[str, float]]
    """The winner's hyperparameters in each outer fold."""
    target: Target
    """Everyone's, with any censoring strata that the development patients show."""
    evaluated: np.ndarray
    """The mask of the patients who are `target.eligible` and in the models' common population."""

    @property
    def development(self) -> np.ndarray:
        return self.folds != HELD_OUT


def split(target: Target, settings: Analysis) -> np.ndarray:
    """Each patient's outer fold, or `HELD_OUT`. It is the same at every horizon of an outcome."""
    development = np.flatnonzero(~choose_share(target, settings.holdout, settings.seed))
    folds = np.full(len(target), HELD_OUT)
    folds[development] = assign_folds(target.take(development), settings.folds, settings.seed)
    return folds


def training_rows(folds: np.ndarray) -> dict[int, np.ndarray]:
    """For each fold, and last for `HELD_OUT`, the rows that its predictions are learned from."""
    named = [*np.unique(folds[folds != HELD_OUT]).tolist(), HELD_OUT]
    return {fold: np.flatnonzero((folds != fold) & (folds != HELD_OUT)) for fold in named}


def validate(
    frame: pl.DataFrame,
    target: Target,
    families: Sequence[str],
    settings: Analysis,
    *,
    candidates: Sequence[str] | None = None,
    folds: np.ndarray | None = None,
    selector: Selector | None = None,
    baselines: Sequence[str] = (),
) -> ValidatedModels:
    """Tune, cross-validate and choose among `families`, on `candidates` or on every column.

    `folds` gives a split of one's own, in the form that `split` returns. A baseline that cannot
    be fitted in every fold is left out.
    """
    folds = split(target, settings) if folds is None else folds
    training = training_rows(folds)
    predictors = frame if candidates is None else frame[list(candidates)]
    fitted = fit_on_each(predictors, target, list(training.values()), families, settings, selector)
    target = stratify_censoring(predictors, target, folds != HELD_OUT)
    compared = _fit_baselines(frame, target, training, baselines)
    fits: dict[str, Mapping[int, RiskModel | Baseline]] = dict(compared)
    for name in families:
        fits[name] = {fold: models[name] for fold, models in zip(training, fitted, strict=True)}

    risks = {name: np.full(len(target), np.nan) for name in fits}
    for fold in training:
        rows = np.flatnonzero(folds == fold)
        for name, by_fold in fits.items():
            risks[name][rows] = by_fold[fold].predict(frame[rows])

    evaluated = target.find_evaluated(risks.values())
    rows, evaluated_target = target.take_eligible(evaluated & (folds != HELD_OUT))
    choice = choose_winner(
        {name: risks[name][rows] for name in families},
        evaluated_target,
        folds[rows],
        settings.auc_margin,
    )
    development, _ = target.take_eligible(folds != HELD_OUT)
    selected = [[each.name for each in models[families[0]].inputs] for models in fitted[:-1]]
    usable = [each.name for each in learn_inputs(predictors[development])]
    final_baselines = {name: by_fold[HELD_OUT] for name, by_fold in compared.items()}
    tuned = [models[choice.winner].hyperparameters for models in fitted[:-1]]
    return ValidatedModels(
        folds,
        risks,
        fitted[-1],
        final_baselines,
        usable,
        selected,
        choice,
        tuned,
        target,
        evaluated,
    )


def _fit_baselines(
    frame: pl.DataFrame, target: Target, training: dict[int, np.ndarray], names: Sequence[str]
) -> dict[str, dict[int, Baseline]]:
    columns = (BASELINE_COLUMNS[name] for name in names)
    scores = [frame[name].cast(pl.Float64).to_numpy() for name in columns if name in frame]
    is_evaluated = target.find_evaluated([np.zeros(len(target)), *scores])
    # Refitting a test's two rates in each fold would break its ties against it, since a fold with
    # few events gets high rates from the others. Fitting them on more than the evaluated patients
    # would let their calibration count the events among the rest.
    rate_rows = training[HELD_OUT][is_evaluated[training[HELD_OUT]]]
    fitted = {}
    for name in names:
        by_fold = {}
        for fold in training:
            rows = rate_rows if name == "test_positivity" else training[fold]
            if baseline := fit_baseline(frame[rows], target.take(rows), name):
                by_fold[fold] = baseline
        if len(by_fold) == len(training):
            fitted[name] = by_fold
    return fitted
