"""What is asked of a model: one outcome, by one horizon."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_DOWN, Context
from functools import cached_property

import numpy as np

from finesse_sde.models.target import Target
from finesse_sde.settings.analysis import DEFAULT_HORIZONS
from finesse_sde.stats.ties import merge_near_ties


@dataclass(frozen=True)
class Outcome:
    name: str
    label: str
    event: np.ndarray
    time: np.ndarray | None
    in_years: bool
    id_hashes: np.ndarray | None = None
    potential_time: np.ndarray | None = None
    covered_events: Sequence[str] = ()

    def default_horizons(self) -> Sequence[float | None]:
        """A table's unit of time is unknown, so it gets its median time, down to one figure."""
        if self.time is None:
            return [None]
        if self.in_years:
            return DEFAULT_HORIZONS
        earlier = self.time[(self.time > 0) & (self.time < self.time.max())]
        middle = min(np.median(self.time[self.time > 0]), earlier.max()) if len(earlier) else 1.0
        return [float(Context(prec=1, rounding=ROUND_DOWN).create_decimal(str(middle)))]


@dataclass(frozen=True)
class Question:
    """One outcome at one horizon, for which a set of models is built."""

    outcome: Outcome
    horizon: float | None
    censoring_strata: np.ndarray | None = None

    @cached_property
    def target(self) -> Target:
        outcome, horizon = self.outcome, self.horizon
        time, potential_time = (
            None if times is None else merge_near_ties(times, horizon)
            for times in (outcome.time, outcome.potential_time)
        )
        return Target(
            outcome.event, time, horizon, outcome.id_hashes, potential_time, self.censoring_strata
        )

    @property
    def key(self) -> str:
        """For file and table names: `mace3_5y`."""
        if self.horizon is None:
            return self.outcome.name
        when = _in_figures(self.horizon).replace(".", "_")
        return f"{self.outcome.name}_{when}{'y' * self.outcome.in_years}"

    @property
    def title(self) -> str:
        return question_title(self.outcome.label, self.horizon, self.outcome.in_years)


def question_title(outcome_label: str, horizon: float | None, in_years: bool) -> str:
    if horizon is None:
        return outcome_label
    if in_years:
        return f"{outcome_label} by {_in_figures(horizon)} year{'s' * (horizon != 1)}"
    return f"{outcome_label} by time {_in_figures(horizon)}"


def _in_figures(horizon: float) -> str:
    return np.format_float_positional(horizon, trim="-")
