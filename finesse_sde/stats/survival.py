"""Kaplan-Meier and Aalen-Johansen curves. Tied times are taken as they are."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from finesse_sde.stats.arrays import just_before, ratio, sum_from
from finesse_sde.stats.inference import Z95


@dataclass(frozen=True)
class RiskTable:
    """Counts at each distinct time."""

    time: np.ndarray
    at_risk: np.ndarray
    censored: np.ndarray
    events: np.ndarray
    competing: np.ndarray
    row: np.ndarray
    """Each patient's row in this table."""

    @property
    def survival(self) -> np.ndarray:
        """The chance of having had no event of either kind."""
        return np.cumprod(1 - (self.events + self.competing) / self.at_risk)


def risk_table(time: ArrayLike, event: ArrayLike, cause: int = 1) -> RiskTable:
    event = np.asarray(event)
    times, row = np.unique(np.asarray(time, float), return_inverse=True)
    leaving, censored, events = (
        np.bincount(rows, minlength=len(times)).astype(float)
        for rows in (row, row[event == 0], row[event == cause])
    )
    return RiskTable(times, sum_from(leaving), censored, events, leaving - censored - events, row)


@dataclass(frozen=True)
class Curve:
    """A step function of time, with pointwise standard errors."""

    time: np.ndarray
    estimate: np.ndarray
    se: np.ndarray
    at_risk: np.ndarray
    """Those still followed just before each time."""
    start: float
    """The value before the first time: 1 for survival, 0 for incidence."""
    known_until: float
    """The last follow-up, or infinity if the curve's last patients all had an event."""

    def at(self, times: ArrayLike) -> Curve:
        """The curve on a grid of times. It is NaN beyond follow-up."""
        times = np.atleast_1d(np.asarray(times, float))
        passed = np.searchsorted(self.time, times, side="right")
        estimate, se = (
            np.where(times > self.known_until, np.nan, np.append(start, values)[passed])
            for values, start in ((self.estimate, self.start), (self.se, 0.0))
        )
        at_risk = np.append(self.at_risk, 0)[np.searchsorted(self.time, times)]
        return Curve(times, estimate, se, at_risk, self.start, self.known_until)

    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """95% limits on the log-log scale. They equal the estimate where it has no variance."""
        value = self.estimate
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            spread = np.exp(-Z95 * self.se / (value * np.log(value)))
            lower, upper = value**spread, value ** (1 / spread)
        certain = (self.se == 0) | (value <= 0) | (value >= 1)
        return np.where(certain, value, lower), np.where(certain, value, upper)

    def median(self) -> tuple[float, float, float]:
        """When a survival curve and its limits reach one half; NaN if they never do."""
        lower, upper = (np.where(self.estimate > 0, limit, np.nan) for limit in self.limits())
        return self._halfway(self.estimate), self._halfway(lower), self._halfway(upper)

    def _halfway(self, values: np.ndarray) -> float:
        reached, passed = self.time[values < 0.5 + 1e-9], self.time[values < 0.5 - 1e-9]
        if not len(reached):
            return np.nan
        # A curve that rests on one half gives the middle of that stretch.
        return float(reached[0] + (passed[0] if len(passed) else self.time[-1])) / 2


def kaplan_meier(time: ArrayLike, event: ArrayLike) -> Curve:
    """Survival free of any event, with Greenwood's variance."""
    table = risk_table(time, np.asarray(event) > 0)
    survival = table.survival
    se = survival * np.sqrt(np.cumsum(_greenwood_terms(table)))
    return Curve(table.time, survival, se, table.at_risk, 1.0, _known_until(table))


def reverse_kaplan_meier(time: ArrayLike, event: ArrayLike) -> Curve:
    """The chance of still being followed. Its median is the median follow-up."""
    return kaplan_meier(time, np.asarray(event) == 0)


def aalen_johansen(time: ArrayLike, event: ArrayLike, cause: int = 1) -> Curve:
    """Cumulative incidence of one cause, with the infinitesimal jackknife variance."""
    table = risk_table(time, event, cause)
    before = just_before(table.survival, 1)
    jump = before * table.events / table.at_risk
    incidence = np.cumsum(jump)
    # Sums of (F(t) - F(s)) over s <= t are expanded, so that each is one running total.
    greenwood, cross = _greenwood_terms(table), jump / table.at_risk
    variance = (
        incidence**2 * np.cumsum(greenwood)
        - 2 * incidence * np.cumsum(incidence * greenwood + cross)
        + np.cumsum(incidence**2 * greenwood + 2 * incidence * cross + cross * (before - jump))
    )
    se = np.sqrt(np.where(variance > 1e-15, variance, 0))
    incidence = np.minimum(incidence, 1)
    return Curve(table.time, incidence, se, table.at_risk, 0.0, _known_until(table))


def _greenwood_terms(table: RiskTable) -> np.ndarray:
    failed = table.events + table.competing
    return ratio(failed, table.at_risk * (table.at_risk - failed))


def _known_until(table: RiskTable) -> float:
    if not len(table.time):
        return -np.inf
    return float(table.time[-1]) if table.censored[-1] else np.inf
