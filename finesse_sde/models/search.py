"""Bayesian, random and grid search over a family's hyperparameters."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from finesse_sde.settings.analysis import Training

Parameters = dict[str, float]


@dataclass(frozen=True)
class Range:
    """A hyperparameter's bounds, searched on a log scale. Whole numbers if `usual` is one."""

    low: float
    usual: float
    high: float

    def grid(self, points: int) -> list[float]:
        if points == 1:
            return [self.usual]
        # The middles of equal slices, since the bounds themselves are seldom the best.
        values = np.geomspace(self.low, self.high, 2 * points + 1)[1::2]
        return np.unique(
            values.round().astype(int) if isinstance(self.usual, int) else values
        ).tolist()


def search(
    space: Mapping[str, Range], loss: Callable[[Parameters], float], settings: Training
) -> Parameters:
    """The hyperparameters with the least loss among at most `settings.trials` tried."""
    if settings.search == "grid":
        return min(_grid(space, settings.trials), key=loss)
    # Slow to import, and only the workers search.
    import optuna
    from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    if settings.search == "random":
        sampler: optuna.samplers.BaseSampler = optuna.samplers.RandomSampler(settings.seed)
    else:
        explore = min(10, max(2, settings.trials // 3))
        sampler = optuna.samplers.TPESampler(n_startup_trials=explore, seed=settings.seed)
    study = optuna.create_study(sampler=sampler)
    # The usual values go first, so that even the smallest search gives a sound model.
    study.enqueue_trial({name: bounds.usual for name, bounds in space.items()})
    distributions: dict[str, BaseDistribution] = {
        name: IntDistribution(int(bounds.low), int(bounds.high), log=True)
        if isinstance(bounds.usual, int)
        else FloatDistribution(bounds.low, bounds.high, log=True)
        for name, bounds in space.items()
    }
    for _ in range(settings.trials):
        trial = study.ask(distributions)
        study.tell(trial, loss(trial.params))
    return study.best_params


def _grid(space: Mapping[str, Range], trials: int) -> list[Parameters]:
    """The finest grid that fits within the trials, with earlier hyperparameters finer."""
    points = dict.fromkeys(space, 1)
    for name in itertools.cycle(space):
        if math.prod(points.values()) // points[name] * (points[name] + 1) > trials:
            break
        points[name] += 1
    axes = [space[name].grid(count) for name, count in points.items()]
    return [dict(zip(space, values, strict=True)) for values in itertools.product(*axes)]
