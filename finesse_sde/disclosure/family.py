"""Counts about the same people, with everything that printing them gives away."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from finesse_sde.disclosure.labels import Cell, Labels

Bounds = dict[bytes, tuple[int, float]]
"""The least and the greatest value of each count, by the bytes of its mask."""


@dataclass(frozen=True)
class Secret:
    """A small count, printed as a marker or following from printed ones."""

    name: str
    cells: np.ndarray
    subject: Hashable
    """What its table needs to know in order to repair it."""


class Family:
    """Each person is in one cell, and each count is a mask over the cells.

    Every printed count, and every decision that looks at a count, goes through a method that
    records a bound, so the audit knows all that a reader could know.
    """

    def __init__(self, counts: np.ndarray, labels: Labels) -> None:
        self.counts = counts
        self.labels = labels
        self.told: Bounds = {}
        self._held: Bounds = {}
        self.secrets: dict[bytes, Secret] = {}

    @property
    def bounds(self) -> Bounds:
        return self.told | self._held

    def count(self, cells: np.ndarray) -> int:
        return int(self.counts @ cells)

    def show(self, cells: np.ndarray, name: str, subject: Hashable = None) -> Cell:
        count = self.count(cells)
        self._bound(cells, *self.labels.covers(count))
        self.protect(cells, name, subject)
        return self.labels.of(count)

    def is_large(self, cells: np.ndarray, times: int = 1) -> bool:
        """Whether the count reaches the threshold, or so many times the threshold."""
        return self.reaches(cells, times * self.labels.rules.threshold)

    def reaches(self, cells: np.ndarray, least: int) -> bool:
        reaches = self.count(cells) >= least
        self._bound(cells, *((least, np.inf) if reaches else (0, least - 1)))
        return reaches

    def record_range(self, cells: np.ndarray, low: int, high: int) -> bool:
        """Return whether the count is from `low` to `high`, and record the side that it is on."""
        return self.reaches(cells, low) and not self.reaches(cells, high + 1)

    def hold(self, cells: np.ndarray) -> None:
        """Audit as if this count were known, because another family prints it too."""
        self._held[cells.tobytes()] = (self.count(cells),) * 2

    def protect(self, cells: np.ndarray, name: str, subject: Hashable = None) -> None:
        """Have the audit check this count, if it is one that the policy hides."""
        if cells.any() and isinstance(self.labels.of(self.count(cells)), str):
            self.secrets.setdefault(cells.tobytes(), Secret(name, cells, subject))

    def _bound(self, cells: np.ndarray, low: int, high: float) -> None:
        key = cells.tobytes()
        earlier = self.told.get(key, (low, high))
        self.told[key] = (max(low, earlier[0]), min(high, earlier[1]))
