"""A Cox fit's predictions, in the form that R gives them."""

import numpy as np

from finesse_sde.stats.cox import cumulative_incidence


def cumulative_hazard(fit, x, time):
    return fit.relative_hazard(x).item() * fit.hazard[fit.time <= time].sum()


def absolute_risk(fits, x, horizon):
    """`fits` are for the event, and for any competing event."""
    times = np.unique(np.concatenate([fit.time for fit in fits]))
    baselines = np.zeros((len(fits), len(times)))
    for baseline, fit in zip(baselines, fits, strict=True):
        baseline[np.isin(times, fit.time)] = fit.hazard
    relative = np.array([fit.relative_hazard(x) for fit in fits])
    return cumulative_incidence(baselines[:, times <= horizon], relative)
