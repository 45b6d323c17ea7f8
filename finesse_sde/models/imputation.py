"""Fills missing values from their neighbours, or from a multivariate normal model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from finesse_sde.models.arrays import Floats

# A fixed pool of donors keeps the time linear in the number of patients.
MAX_DONORS = 1000
NEIGHBOURS = 5
_RIDGE = 1e-4
_TOLERANCE = 1e-4
_MAX_ITERATIONS = 100
_BATCH = 4096


@dataclass(frozen=True)
class Neighbours:
    donors: Floats
    kind: Literal["neighbours"] = "neighbours"

    @classmethod
    def fit(cls, x: np.ndarray, random: np.random.Generator) -> Self:
        return cls(x[random.permutation(len(x))[:MAX_DONORS]])

    def fill(self, x: np.ndarray) -> np.ndarray:
        # Slow to import, and a stored model needs it for nothing else.
        from sklearn import config_context
        from sklearn.impute import KNNImputer

        imputer = KNNImputer(n_neighbors=NEIGHBOURS, keep_empty_features=True).fit(self.donors)
        with config_context(working_memory=64):
            return imputer.transform(x)


@dataclass(frozen=True)
class Normal:
    """Imputes by bootstrapped EM, as Amelia does (Honaker and King 2010)."""

    mean: Floats
    covariance: Floats
    kind: Literal["normal"] = "normal"

    @classmethod
    def fit(cls, x: np.ndarray, start: Self | None = None) -> Self:
        """Maximum likelihood from columns of about unit scale."""
        model = start or cls(np.zeros(x.shape[1]), np.eye(x.shape[1]) / 4)
        for _ in range(_MAX_ITERATIONS):
            filled, unexplained = x.copy(), np.zeros_like(model.covariance)
            for rows, columns, means, covariances in model._conditionals(x):
                filled[rows, columns] = means
                np.add.at(unexplained, (columns[:, :, None], columns[:, None, :]), covariances)
            mean = filled.mean(axis=0)
            covariance = ((filled - mean).T @ (filled - mean) + unexplained) / len(x)
            change = np.abs(covariance - model.covariance).max()
            model = cls(mean, covariance)
            if change < _TOLERANCE:
                break
        return model

    def fill(self, x: np.ndarray, random: np.random.Generator | None = None) -> np.ndarray:
        """Each gap's expected value or, given a generator, a draw around it."""
        filled = x.copy()
        for rows, columns, means, covariances in self._conditionals(x):
            filled[rows, columns] = means
            if random:
                noise = random.standard_normal((*means.shape, 1))
                filled[rows, columns] += (np.linalg.cholesky(covariances) @ noise)[..., 0]
        return filled

    def draws(self, x: np.ndarray, count: int, random: np.random.Generator) -> Iterator[np.ndarray]:
        """Completed copies of `x`, each from a refit that carries the model's own uncertainty."""
        for _ in range(count):
            yield self.fit(x[random.integers(len(x), size=len(x))], self).fill(x, random)

    def _conditionals(self, x: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Rows, their missing columns, and the gaps' means and covariances given the rest."""
        precision = np.linalg.inv(self.covariance + _RIDGE * np.eye(len(self.mean)))
        missing = np.isnan(x)
        gaps = missing.sum(axis=1)
        pull = np.where(missing, 0, x - self.mean) @ precision
        # Rows with equally many gaps are solved together, whichever columns those are in.
        for count in np.unique(gaps[gaps > 0]):
            alike = np.flatnonzero(gaps == count)
            for rows in np.array_split(alike, len(alike) // _BATCH + 1):
                columns = np.nonzero(missing[rows])[1].reshape(-1, count)
                covariances = np.linalg.inv(precision[columns[:, :, None], columns[:, None, :]])
                shift = covariances @ pull[rows[:, None], columns][..., None]
                yield rows[:, None], columns, self.mean[columns] - shift[..., 0], covariances
