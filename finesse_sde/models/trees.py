"""An ensemble of decision trees as plain arrays, whichever library grew it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from finesse_sde.models.arrays import Floats, Integers
from finesse_sde.models.calibration import log_odds

SumsTo = Literal["risk", "log_odds"]
LEAF = -1
_PATHS_AT_ONCE = 100_000


class Tree(NamedTuple):
    """Arrays over nodes, root first. A row goes left if its feature is at most the threshold."""

    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    value: np.ndarray
    patients: np.ndarray


@dataclass(frozen=True)
class Trees:
    """Each `Tree` laid end to end. The leaves that a row reaches are added up."""

    sizes: Integers
    left: Integers
    right: Integers
    feature: Integers
    threshold: Floats
    value: Floats
    patients: Floats
    sums_to: SumsTo
    kind: Literal["trees"] = "trees"

    @classmethod
    def of(cls, trees: Sequence[Tree], sums_to: SumsTo) -> Self:
        left, right, feature, threshold, value, patients = map(
            np.concatenate, zip(*trees, strict=True)
        )
        sizes = np.array([len(tree.left) for tree in trees])
        return cls(sizes, left, right, feature, threshold, value, patients.astype(float), sums_to)

    def __iter__(self) -> Iterator[Tree]:
        ends = np.cumsum(self.sizes)[:-1]
        parts = (np.split(getattr(self, name), ends) for name in Tree._fields)
        return map(Tree._make, zip(*parts, strict=True))

    def score(self, x: np.ndarray) -> np.ndarray:
        return self.link(self.total(x))

    def link(self, total: np.ndarray) -> np.ndarray:
        return log_odds(total) if self.sums_to == "risk" else total

    def total(self, x: np.ndarray) -> np.ndarray:
        roots = np.cumsum(self.sizes) - self.sizes
        is_branch = self.left != LEAF
        children = (np.array([self.left, self.right]) + np.repeat(roots, self.sizes)).T.ravel()
        totals = []
        for rows in np.array_split(x, len(x) * len(roots) // _PATHS_AT_ONCE + 1):
            cells = rows.ravel()
            nodes = np.tile(roots, len(rows))
            row_starts = np.repeat(np.arange(len(rows)) * x.shape[1], len(roots))
            moving = np.flatnonzero(is_branch[nodes])
            while len(moving):
                at = nodes[moving]
                goes_right = cells[row_starts[moving] + self.feature[at]] > self.threshold[at]
                nodes[moving] = at = children[2 * at + goes_right]
                moving = moving[is_branch[at]]
            totals.append(self.value[nodes].reshape(len(rows), len(roots)).sum(axis=1))
        return np.concatenate(totals)
