"""Ranks predictors by mutual information: JMIM (Bennasar 2015) and mRMR (Peng 2005)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from finesse_sde.core.arguments import whole_number
from finesse_sde.core.errors import DataRefused, UsageError
from finesse_sde.core.frames import as_polars
from finesse_sde.models.target import Target

Method = Literal["jmim", "mrmr"]

Selector = Callable[[pl.DataFrame, Target], list[str]]
"""Chooses columns, best first. It is called inside each fold, with the training rows only."""

MAX_LEVELS = 10
QUANTILE_BINS = 5
# Cells counted at once: few enough to stay in the processor's cache.
_BLOCK = 50_000


def rank_features(
    frame: Any, target: str = "y", method: Method = "jmim", k: int | None = None
) -> list[str]:
    """The names of the other columns, or of the first `k`, best first.

    Text, and numbers with up to ten distinct values, are used as they stand. Other numbers are
    cut into fifths. A missing value is a level of its own.
    """
    frame = as_polars(frame)
    if not isinstance(target, str):
        raise UsageError("`target` must be the name of a column, not its values.")
    if not isinstance(method, str) or method not in ("jmim", "mrmr"):
        raise UsageError('`method` must be "jmim" or "mrmr".')
    if target not in frame.columns:
        raise UsageError(f"The frame has no column `{target}` to use as the target.")
    count = frame.width if k is None else whole_number("k", k, 1)
    frame = frame.fill_nan(None)
    if frame.is_empty() or frame[target].has_nulls():
        raise DataRefused(f"The target `{target}` must have a value in every row.")
    if frame[target].n_unique() == 1:
        raise DataRefused(f"The target `{target}` is the same in every row, so nothing ranks.")
    features = frame.drop(target)
    information = _Information(features, np.ones(frame.height), debiased=False)
    return _rank(information, _codes(frame[target]), method, count, keep=())


@dataclass(frozen=True)
class InformationSelector:
    """The `Selector` that jobs use. Patients count by their censoring weights."""

    method: Method = "jmim"
    count: int = 20
    keep: tuple[str, ...] = ()

    def __call__(self, frame: pl.DataFrame, target: Target) -> list[str]:
        # Filled first, so that nothing is chosen for the pattern of its missing values.
        filled = frame.with_columns(_filled(column) for column in frame if column.has_nulls())
        information = _Information(filled, target.weights, debiased=True)
        keep = [name for name in self.keep if name in frame.columns]
        return _rank(information, target.cases.astype(np.intp), self.method, self.count, keep)


def selection_stability(selections: Sequence[Sequence[str]], candidates: Sequence[str]) -> float:
    """Nogueira's index (JMLR 2018): 1 if every fold chose alike, and 0 if as if at random."""
    shares = np.mean([[name in chosen for name in candidates] for chosen in selections], axis=0)
    by_chance, folds = shares.mean() * (1 - shares.mean()), len(selections)
    if by_chance == 0 or folds < 2:
        return np.nan
    return float(1 - folds / (folds - 1) * (shares * (1 - shares)).mean() / by_chance)


class _Information:
    """Entropies, in nats, of many columns at once."""

    def __init__(self, frame: pl.DataFrame, weights: np.ndarray, debiased: bool) -> None:
        self.names = frame.columns
        self.rows = np.flatnonzero(weights > 0)
        self.codes = np.empty((frame.width, len(self.rows)), np.int32)
        for codes, column in zip(self.codes, frame, strict=True):
            codes[:] = _codes(column)[self.rows]
        self._levels = self.codes.max(axis=1, initial=0).astype(np.intp) + 1
        shares = weights[self.rows] / weights.sum()
        self._shares = np.tile(shares, (max(_BLOCK // len(shares), 1), 1))
        # Miller and Madow's correction, without which noise with many levels outranks a real flag.
        self._bias_per_cell = shares @ shares / 2 if debiased else 0.0

    def entropy(self, codes: np.ndarray) -> float:
        shares = np.bincount(codes, self._shares[0])
        return float(self._terms(shares[shares > 0]).sum() - self._bias_per_cell)

    def joint_entropies(
        self, columns: np.ndarray, other: np.ndarray, outcome: np.ndarray
    ) -> np.ndarray:
        """Two rows: of each column together with `other`, and with the outcome as well."""
        classes = int(outcome.max()) + 1
        span = (int(other.max()) + 1) * classes
        pairs, size = other.astype(np.intp) * classes + outcome, len(self._shares)
        entropies = []
        for first in range(0, len(columns), size):
            block = columns[first : first + size]
            starts = span * (np.cumsum(self._levels[block]) - self._levels[block])
            cells = self.codes[block] * np.intp(span)
            cells += pairs
            cells[1:] += starts[1:, None]
            held, shares = self._count(cells, span * self._levels[block].sum())
            # The outcome varies fastest, so the cells that differ only in it are neighbours.
            runs = np.flatnonzero(np.diff(held // classes, prepend=-1))
            owner = np.searchsorted(starts, held, side="right") - 1
            without = np.bincount(owner[runs], self._terms(np.add.reduceat(shares, runs)))
            entropies.append([without, np.bincount(owner, self._terms(shares))])
        return np.hstack(entropies) - self._bias_per_cell

    def _count(self, cells: np.ndarray, possible: int) -> tuple[np.ndarray, np.ndarray]:
        """The cells that hold anyone, in order, and the share of patients in each."""
        weights = self._shares[: len(cells)].ravel()
        if possible > 10 * cells.size:
            held, places = np.unique(cells.ravel(), return_inverse=True)
            return held, np.bincount(places, weights)
        shares = np.bincount(cells.ravel(), weights)
        held = np.flatnonzero(shares > 0)
        return held, shares[held]

    def _terms(self, shares: np.ndarray) -> np.ndarray:
        return self._bias_per_cell - shares * np.log(shares)


def _rank(
    information: _Information, outcome: np.ndarray, method: Method, count: int, keep: Sequence[str]
) -> list[str]:
    names, outcome = information.names, outcome[information.rows]
    if not names:
        return []
    nothing, uncertainty = np.zeros_like(outcome), information.entropy(outcome)
    left = np.arange(len(names))
    own, with_outcome = information.joint_entropies(left, nothing, outcome)
    relevance = own + uncertainty - with_outcome
    scores, redundancy = relevance.copy(), np.zeros(len(names))
    chosen: list[int] = []
    while True:
        if len(chosen) < len(keep):
            best = names.index(keep[len(chosen)])
        else:
            # Rounded, so that an exact tie goes to the earlier column on every machine.
            best = int(left[np.argmax(scores[left].round(12))])
        chosen.append(best)
        left = left[left != best]
        if len(chosen) >= max(count, len(keep)) or not len(left):
            return [names[index] for index in chosen]
        with_best, with_both = information.joint_entropies(left, information.codes[best], outcome)
        if method == "jmim":
            joint = with_best + uncertainty - with_both
            scores[left] = joint if len(chosen) == 1 else np.minimum(scores[left], joint)
        else:
            redundancy[left] += own[left] + own[best] - with_best
            scores = relevance - redundancy / len(chosen)


def _codes(column: pl.Series) -> np.ndarray:
    """Levels numbered from 1, with 0 for a missing value."""
    is_ordered = column.dtype.is_numeric() or column.dtype.is_temporal()
    known = column.drop_nulls() if column.has_nulls() else column
    values = (known if is_ordered else known.cast(pl.String).rank("dense")).to_numpy()
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    if is_ordered and len(counts) > MAX_LEVELS:
        # By mid-rank, so that a value shared by most patients still parts them from the rest.
        middles = np.cumsum(counts) - counts / 2
        levels = (middles * QUANTILE_BINS // len(known)).astype(np.intp)[levels]
    if len(known) == len(column):
        return levels + 1
    codes = np.zeros(len(column), np.intp)
    codes[column.is_not_null().to_numpy()] = levels + 1
    return codes


def _filled(column: pl.Series) -> pl.Series:
    known = column.drop_nulls().sort()
    is_number = column.dtype.is_numeric()
    return column.fill_null(known[len(known) // 2] if is_number else known.mode().sort()[0])
