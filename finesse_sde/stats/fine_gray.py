"""Fine and Gray's model of the subdistribution hazard (JASA 1999;94:496), as cmprsk fits it."""

import numpy as np
from numpy.typing import ArrayLike

from finesse_sde.stats.arrays import just_before, ratio, sum_from
from finesse_sde.stats.cox import CoxFit
from finesse_sde.stats.newton import maximise, sandwich
from finesse_sde.stats.survival import risk_table


def fit_fine_gray(x: np.ndarray, time: ArrayLike, event: ArrayLike) -> CoxFit:
    """Breslow ties and a sandwich covariance. The incidence is 1 - exp(-cumulative hazard)."""
    event = np.asarray(event)
    table = risk_table(time, event)
    row, failed = table.row, event == 1
    centre = x.mean(axis=0)
    x = (x - centre) * (np.ptp(x, axis=0) > 0)
    terms = np.column_stack([np.ones(len(x)), x])
    censoring = table.censored / table.at_risk
    followed = just_before(np.cumprod(1 - censoring), 1)[:, None]
    # After a competing event a patient stays at risk, with weight G(t-) / G(T-).
    lingering = (event == 2)[:, None] / followed[row]

    def by_time(values: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(row, column) for column in values.T])

    def moments(coef: np.ndarray) -> tuple[np.ndarray, ...]:
        """Sums hold the total in their first column, then a column for each predictor."""
        relative = np.exp(x @ coef)[:, None]
        gone = just_before(np.cumsum(by_time(relative * lingering * terms), axis=0), 0)
        sums = sum_from(by_time(relative * terms)) + followed * gone
        jumps = table.events[:, None] * (sums / sums[:, :1]) / sums[:, :1]
        later = sum_from(followed * jumps) - followed * jumps
        exposure = relative * (np.cumsum(jumps, axis=0)[row] + lingering * later[row])
        return sums[:, 0], sums[:, 1:] / sums[:, :1], exposure, gone, later

    def objective(coef: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        total, mean, exposure, _, _ = moments(coef)
        return (
            (x[failed] @ coef).sum() - table.events @ np.log(total),
            x[failed].sum(axis=0) - table.events @ mean,
            (x.T * exposure[:, 0]) @ x - (mean.T * table.events) @ mean,
        )

    fit = maximise(objective, np.zeros(x.shape[1]))
    total, mean, exposure, gone, later = moments(fit.coef)
    scores = failed[:, None] * (x - mean[row]) - x * exposure[:, :1] + exposure[:, 1:]
    # Estimating G adds a term for each patient's censoring martingale.
    onward = later + followed * (table.events / total)[:, None] * np.insert(mean, 0, 1, axis=1)
    pull = ratio(gone[:, 1:] * onward[:, :1] - gone[:, :1] * onward[:, 1:], table.at_risk[:, None])
    scores += (event == 0)[:, None] * pull[row] - np.cumsum(pull * censoring[:, None], axis=0)[row]
    happened = table.events > 0
    return CoxFit(
        **vars(sandwich(fit, scores)),
        centre=centre,
        time=table.time[happened],
        hazard=(table.events / total)[happened],
    )
