"""Running totals, step functions and safe division."""

import numpy as np
from numpy.typing import ArrayLike


def sum_from(values: np.ndarray) -> np.ndarray:
    """Each row plus all later rows."""
    return np.cumsum(values[::-1], axis=0)[::-1]


def just_before(values: np.ndarray, start: float) -> np.ndarray:
    """A step function's value on reaching each of its steps."""
    return np.concatenate([np.full_like(values[:1], start), values[:-1]])


def ratio(top: ArrayLike, bottom: ArrayLike, otherwise: float = 0.0) -> np.ndarray:
    """`top / bottom`, or `otherwise` where the bottom is zero."""
    top, bottom = np.asarray(top), np.asarray(bottom)
    out = np.full(np.broadcast_shapes(top.shape, bottom.shape), otherwise, float)
    return np.divide(top, bottom, out=out, where=bottom != 0)
