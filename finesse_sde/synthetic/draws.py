"""Random columns of one length."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import ArrayLike


class Draws:
    def __init__(self, rng: np.random.Generator, size: int) -> None:
        self.rng = rng
        self.size = size

    def chance(self, probability: ArrayLike) -> np.ndarray:
        return self.rng.random(self.size) < np.asarray(probability)

    def odds(self, probability: float, log_odds_ratio: ArrayLike) -> np.ndarray:
        """True with `probability` where the log odds ratio is 0."""
        odds = probability / (1 - probability) * np.exp(np.asarray(log_odds_ratio))
        return self.chance(odds / (1 + odds))

    def normal(self, mean: ArrayLike, sd: float) -> np.ndarray:
        """A normal draw within three standard deviations, so that values stay plausible."""
        return np.asarray(mean) + sd * self.rng.standard_normal(self.size).clip(-3, 3)

    def between(self, least: int | np.ndarray, most: int | np.ndarray) -> np.ndarray:
        return self.rng.integers(least, most, self.size, endpoint=True)

    def one_of(self, options: Sequence[str] | Mapping[str, float]) -> pl.Series:
        """Text from a list of equal chances, or from a mapping of weights."""
        weights = np.array(
            list(options.values()) if isinstance(options, Mapping) else [1.0] * len(options)
        )
        picks = self.rng.choice(len(options), self.size, p=weights / weights.sum())
        return pl.Series(list(options), dtype=pl.String).gather(picks)

    def flag(self, probability: float) -> pl.Expr:
        """As `chance`, for use in an expression."""
        return pl.lit(pl.Series(self.chance(probability)))
