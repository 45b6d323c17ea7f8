"""Makes times that differ only by floating-point error equal."""

import numpy as np
from numpy.typing import ArrayLike

# Relative to the mean time. R's survival package also uses the square root of the precision.
DOUBLE_TOLERANCE = float(np.finfo(np.float64).eps) ** 0.5
SINGLE_TOLERANCE = 1e-5
"""For 32-bit times, whose error is that of the ages or dates that were subtracted."""


def merge_near_ties(
    time: ArrayLike, horizon: float | None = None, tolerance: float = DOUBLE_TOLERANCE
) -> np.ndarray:
    """Return `time` with one value for each run of values within `tolerance` of each other.

    That value is `horizon` or 0 if the run reaches it. Otherwise it is the run's least, with any
    error removed from a short decimal: 4.8999999999999915 becomes 4.9.
    """
    time = np.asarray(time, float)
    scale = np.abs(time).mean() if len(time) else 0.0
    if not scale:
        return time
    anchors = [0.0] if horizon is None else [0.0, horizon]
    values, index = np.unique(np.append(time, anchors), return_inverse=True)
    starts_run = np.diff(values, prepend=-np.inf) > tolerance * scale
    merged, run = values[starts_run], (np.cumsum(starts_run) - 1)[index]
    rounded = merged.round(4 - int(np.floor(np.log10(scale))))
    merged = np.where(np.abs(rounded - merged) < 1e-11 * scale, rounded, merged)
    merged[run[len(time) :]] = anchors
    return merged[run[: len(time)]]
