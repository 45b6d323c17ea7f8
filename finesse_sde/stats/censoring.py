"""Who is a case at a horizon, and the weights that stand in for censored patients.

The convention is riskRegression's. An event on the horizon makes a case, and a competing event
a control. Either weighs 1/G(T-); those followed past the horizon weigh 1/G(horizon). G is the
reverse Kaplan-Meier curve in which events leave before censorings at the same time.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from finesse_sde.core.errors import DataRefused
from finesse_sde.stats.arrays import just_before, ratio, sum_from
from finesse_sde.stats.survival import Curve, aalen_johansen, risk_table

_MOST_ENDED_FOR_EACH_PASSED = 4


class HorizonOutcome:
    """A censored outcome seen as a weighted binary one. With no `time`, every weight is 1.

    `case` and `control` are masks, and `weight` is 0 for anyone in neither. Weights sum to n.
    `time` and `event` are follow-up cut at the horizon, with infinity for those who passed it.
    With `strata`, G is estimated in each stratum, and `parts` has each one's rows and outcome.
    """

    def __init__(
        self,
        event: ArrayLike,
        time: ArrayLike | None = None,
        horizon: float | None = None,
        strata: np.ndarray | None = None,
    ) -> None:
        event = np.asarray(event).astype(np.int8)
        self.binary, self.horizon = time is None, horizon or 0.0
        self.strata = strata
        self.parts: list[tuple[np.ndarray, HorizonOutcome]] = []
        if time is None:
            time, passed = np.zeros(len(event)), event == 0
        else:
            time = np.asarray(time, float)
            passed = _passed_horizon(time, event, horizon)
            for rows in _partition_rows(time, event, self.horizon, strata):
                part = HorizonOutcome(event[rows], time[rows], horizon)
                self.parts.append((rows, part))
                passed[rows] = np.isinf(part.time)
        self.time: np.ndarray = np.where(passed, np.inf, time)
        self.event = np.where(passed, 0, event)
        self.case = self.event == 1
        self.lost = (self.event == 0) & ~passed
        self.control = ~self.case & ~self.lost
        self.table = risk_table(self.time, self.event)
        self._lost = np.where(np.isfinite(self.table.time), self.table.censored, 0)
        exposed = self.table.at_risk - self.table.events - self.table.competing
        followed = just_before(np.cumprod(1 - ratio(self._lost, exposed)), 1)
        self.weight = np.where(self.lost, 0, 1 / followed[self.table.row])
        for rows, part in self.parts:
            self.weight[rows] = part.weight

    def __len__(self) -> int:
        return len(self.case)

    @property
    def risk(self) -> float:
        """The observed risk, which is the Aalen-Johansen estimate, averaged over strata."""
        return float(self.weight[self.case].sum() / len(self))

    def risk_among(self, members: np.ndarray) -> Curve:
        """Those patients' own Aalen-Johansen estimate. NaN if none is followed to the horizon."""
        time, event = self.time[members], self.event[members]
        curve = aalen_johansen(time, event).at(self.horizon)
        if self.strata is None or np.isnan(curve.estimate[0]):
            return curve
        own = HorizonOutcome(event, time, self.horizon, self.strata[members])
        error = np.linalg.norm(own.influence(own.weight * own.case / len(own)))
        return replace(curve, estimate=np.array([min(own.risk, 1)]), se=np.array([error]))

    def influence(self, direct: np.ndarray) -> np.ndarray:
        """Each patient's effect on a statistic, given its derivative by each log weight.

        A patient also moves the statistic through G, and so through the weights of others.
        """
        influence = self._add_censoring_terms(direct)
        for rows, part in self.parts:
            influence[rows] = part._add_censoring_terms(direct[rows])
        return influence - influence.mean()

    def _add_censoring_terms(self, direct: np.ndarray) -> np.ndarray:
        row = self.table.row
        by_time = np.bincount(row, direct)
        pull = (sum_from(by_time) - by_time) / self.table.at_risk
        expected = np.cumsum(pull * self._lost / self.table.at_risk)
        return direct + self.lost * pull[row] - expected[row]


def coding_doubt(event: np.ndarray) -> str:
    """A warning if the codes look like those of R's survival package; else nothing."""
    if (event == 0).any() or not (event == 2).any():
        return ""
    return (
        "The event column holds only 1 and 2, so nobody is censored and 2 is a competing event. "
        "If 1 means censored and 2 the event, recode them as 0 and 1."
    )


def reaches(time: np.ndarray, event: np.ndarray, horizon: float) -> bool:
    """Whether follow-up says anything of the risk at the horizon."""
    return bool(len(time) and (time.max() >= horizon or event[time == time.max()].all()))


def _partition_rows(
    time: np.ndarray, event: np.ndarray, horizon: float, strata: np.ndarray | None
) -> list[np.ndarray]:
    """Return each stratum's rows, or nothing if there is only one stratum.

    In a small subset, a stratum may end before `horizon`. It joins the one followed longest.
    """
    if strata is None:
        return []
    longest = strata[time.argmax()]
    for stratum in np.unique(strata):
        if not reaches(time[strata == stratum], event[strata == stratum], horizon):
            strata = np.where(strata == stratum, longest, strata)
    parts = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    return parts if len(parts) > 1 else []


def _passed_horizon(time: np.ndarray, event: np.ndarray, horizon: float | None) -> np.ndarray:
    if horizon is None or not reaches(time, event, horizon):
        raise DataRefused(
            "Nobody was followed as far as the horizon, so the risk by then is unknown. "
            "Choose an earlier horizon, in the same unit as the times."
        )
    passed, ended = time > horizon, (time == horizon) & (event == 0)
    # Those censored on the horizon had no event by it. Where follow-up ends there for all or
    # nearly all, their weight would otherwise go to nobody, or to a few stragglers.
    return passed | ended if ended.sum() > _MOST_ENDED_FOR_EACH_PASSED * passed.sum() else passed
