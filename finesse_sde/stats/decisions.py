"""Acting on risks: classification, reclassification and net benefit.

A risk equal to a cut or a threshold counts as above it.
"""

from collections.abc import Sequence

import numpy as np

from finesse_sde.stats.bootstrap import Means
from finesse_sde.stats.censoring import HorizonOutcome
from finesse_sde.stats.inference import Z95, Estimate


def category(risk: np.ndarray, cuts: Sequence[float]) -> np.ndarray:
    """0 below the first of the rising cuts, and one more for each cut reached."""
    return np.searchsorted(np.asarray(cuts), risk, side="right")


def moves(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """1 where a risk or category rose, -1 where it fell, else 0."""
    return np.sign(after - before)


def net_reclassification(mean_moves: Means) -> dict[str, np.ndarray]:
    """The NRI, and its parts under the suffixes of their names."""
    events, non_events = mean_moves.cases, -mean_moves.controls
    return {"": events + non_events, "_events": events, "_non_events": non_events}


def classification(
    positive: np.ndarray, outcome: HorizonOutcome
) -> dict[str, tuple[float, float, float]]:
    """Censoring-weighted proportions, each with its limits."""
    right = positive == outcome.case
    among = {
        "sensitivity": outcome.case,
        "specificity": outcome.control,
        "accuracy": ~outcome.lost,
        "ppv": positive,
        "npv": ~positive,
    }
    return {name: _wilson(right, outcome.weight * members) for name, members in among.items()}


def net_benefit(treated: np.ndarray, outcome: HorizonOutcome, threshold: float) -> Estimate:
    """As R's dcurves: the risk of the treated is their own Aalen-Johansen estimate.

    The standard error is by the delta method.
    """
    share, odds = float(treated.mean()), threshold / (1 - threshold)
    if not share:
        return Estimate(0.0, 0.0)
    risk = outcome.risk_among(treated)
    each = risk.estimate[0] * (1 + odds) - odds
    variance = (share * (1 + odds) * risk.se[0]) ** 2
    variance += each**2 * share * (1 - share) / len(outcome)
    return Estimate(float(share * each), float(np.sqrt(variance)))


def _wilson(right: np.ndarray, weight: np.ndarray) -> tuple[float, float, float]:
    """Wilson's interval on Kish's effective sample size. It stays open at 0% and 100%."""
    total = float(weight.sum())
    if not total:
        return np.nan, np.nan, np.nan
    share, slack = min(float(weight @ right) / total, 1), Z95**2 * (weight @ weight) / total**2
    middle = (share + slack / 2) / (1 + slack)
    margin = np.sqrt(slack * share * (1 - share) + slack**2 / 4) / (1 + slack)
    return share, np.clip(middle - margin, 0, share), np.clip(middle + margin, share, 1)
