"""Fitted models as plain arrays, which need no library's classes to be stored or applied.

A score rises with risk, on roughly the log odds scale. Calibration makes it a risk.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from finesse_sde.models.arrays import Floats
from finesse_sde.models.calibration import log_odds
from finesse_sde.models.trees import Trees
from finesse_sde.stats.cox import cumulative_incidence


class OfSums(ABC):
    """A scorer that sees a patient only through some weighted sums of their columns."""

    @abstractmethod
    def projection(self) -> np.ndarray:
        """A row for each encoded column, and a column for each sum."""

    @abstractmethod
    def from_sums(self, sums: np.ndarray) -> np.ndarray: ...

    def score(self, x: np.ndarray) -> np.ndarray:
        return self.from_sums(x @ self.projection())


@dataclass(frozen=True)
class Linear(OfSums):
    coefficients: Floats
    intercept: float
    kind: Literal["linear"] = "linear"

    def projection(self) -> np.ndarray:
        return self.coefficients[:, None]

    def from_sums(self, sums: np.ndarray) -> np.ndarray:
        return sums[..., 0] + self.intercept


def cosine(angles: np.ndarray) -> np.ndarray:
    """In single precision, for which NumPy has a routine that is many times quicker."""
    return np.cos(angles, dtype=np.float32).astype(float)


@dataclass(frozen=True)
class Network(OfSums):
    """One hidden layer: a neural network's, or the random waves that stand for an SVM's kernel."""

    weights: Floats
    offsets: Floats
    activation: Literal["tanh", "cos"]
    output: Linear
    kind: Literal["network"] = "network"

    def projection(self) -> np.ndarray:
        return self.weights

    def from_sums(self, sums: np.ndarray) -> np.ndarray:
        activate = np.tanh if self.activation == "tanh" else cosine
        return self.output.score(activate(sums + self.offsets))


@dataclass(frozen=True)
class Hazard:
    """One cause's Cox model: its baseline hazard in each step of time up to the horizon."""

    coefficients: Floats
    centre: Floats
    baseline: Floats

    def relative(self, sums: np.ndarray) -> np.ndarray:
        return np.exp(sums - self.centre @ self.coefficients)


@dataclass(frozen=True)
class CauseSpecific(OfSums):
    event: Hazard
    competing: Hazard | None
    kind: Literal["cause_specific"] = "cause_specific"

    @property
    def _causes(self) -> list[Hazard]:
        return [self.event, self.competing] if self.competing else [self.event]

    def projection(self) -> np.ndarray:
        return np.column_stack([cause.coefficients for cause in self._causes])

    def from_sums(self, sums: np.ndarray) -> np.ndarray:
        relative = [cause.relative(own) for cause, own in zip(self._causes, sums.T, strict=True)]
        baselines = [cause.baseline for cause in self._causes]
        return log_odds(cumulative_incidence(np.array(baselines), np.array(relative)))


Scorer = Annotated[Linear | Network | CauseSpecific | Trees, Field(discriminator="kind")]
