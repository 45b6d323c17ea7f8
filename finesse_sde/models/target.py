"""What a model predicts: a yes or no, or an event by a horizon under censoring."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from finesse_sde.stats.censoring import HorizonOutcome
from finesse_sde.stats.common_population import find_common_population

MIN_EVENTS = 10
EXCLUDED = -1
"""The censoring stratum of the patients whose follow-up cannot reach the horizon."""


@dataclass(frozen=True)
class Target:
    """`event` is 0 (none, or censored), 1 (the event) or 2 (a competing event).

    `time` is uncut and in the horizon's unit. A binary outcome has neither.
    """

    event: np.ndarray
    time: np.ndarray | None = None
    horizon: float | None = None
    id_hashes: np.ndarray | None = None
    """From `hash_ids`. They fix the splits, which without them depend on the row order."""
    potential_time: np.ndarray | None = None
    """From each patient's test to the end of data collection, whatever happened to them."""
    censoring_strata: np.ndarray | None = None
    """From `stratify_censoring`, where censoring depends on the predictors."""

    def __len__(self) -> int:
        return len(self.event)

    def take(self, rows: np.ndarray) -> Target:
        """Some patients, whose censoring weights then come from them alone."""
        values = (getattr(self, field.name) for field in fields(self))
        return Target(*(v[rows] if isinstance(v, np.ndarray) else v for v in values))

    @property
    def eligible(self) -> np.ndarray:
        """The mask of the patients whose follow-up could reach the horizon.

        Among the others only an early event gives a known status, so weights cannot represent them.
        """
        mask = np.ones(len(self), bool)
        if self.potential_time is not None and self.horizon is not None:
            mask &= self.potential_time >= self.horizon
        return mask if self.censoring_strata is None else mask & (self.censoring_strata != EXCLUDED)

    def take_eligible(self, mask: np.ndarray | bool = True) -> tuple[np.ndarray, Target]:
        """Return the indices of the `eligible` patients in `mask`, and their target."""
        rows = np.flatnonzero(self.eligible & mask)
        return rows, self.take(rows)

    def find_evaluated(self, risks: Collection[np.ndarray]) -> np.ndarray:
        """Return the mask of the `eligible` patients in the common population of `risks`."""
        mask = self.eligible
        # Dropping patients can bring another model up to the minimum coverage.
        while not (is_common := find_common_population(risk[mask] for risk in risks)).all():
            mask[mask] = is_common
        return mask

    @property
    def status(self) -> np.ndarray:
        """`event` as it stood at the horizon."""
        if self.time is None or self.horizon is None:
            return self.event.astype(np.int8)
        return np.where(self.time <= self.horizon, self.event, 0).astype(np.int8)

    @cached_property
    def outcome(self) -> HorizonOutcome:
        assert self.eligible.all(), "Call take_eligible before using the censoring weights."
        return HorizonOutcome(self.event, self.time, self.horizon, self.censoring_strata)

    @property
    def cases(self) -> np.ndarray:
        return self.outcome.case

    @property
    def weights(self) -> np.ndarray:
        """Those censored before the horizon pass their weight to those followed for longer."""
        return self.outcome.weight

    def shortage(self) -> str | None:
        """Why the `eligible` patients are too few to train on, if they are."""
        if not self.eligible.all():
            shortage = self.take_eligible()[1].shortage()
            return shortage and f"{shortage}, among those whose follow-up could reach the horizon"
        time, horizon, cases = self.time, self.horizon, self.status == 1
        if cases.sum() < MIN_EVENTS:
            return f"fewer than {MIN_EVENTS} events"
        # Competing deaths cannot stand in for the censored: only those followed throughout can.
        if time is not None and ((self.event == 0) & (time < horizon)).any():
            if (~cases & (time >= horizon)).sum() < MIN_EVENTS:
                return f"fewer than {MIN_EVENTS} patients followed to the horizon without the event"
        elif (~cases).sum() < MIN_EVENTS:
            return f"fewer than {MIN_EVENTS} patients without the event"
        return None
