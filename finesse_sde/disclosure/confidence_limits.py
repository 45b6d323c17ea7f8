"""Released risks and rates, with 95% limits that allow for censoring and for rounding."""

import math
from collections.abc import Sequence

from finesse_sde.disclosure.labels import Labels
from finesse_sde.results.rows import Row, rate_cells
from finesse_sde.stats.inference import Z95
from finesse_sde.stats.survival import Curve

_DESIGN_EFFECT_RATIO = 1.1


def get_design_effect(exact_risk: Curve, person_count: int) -> float:
    """Return the variance of `exact_risk`, a curve of one point, over the binomial variance.

    It is 1 without censoring, whatever the counts. It is rounded to a power of 1.1.
    """
    risk, variance = float(exact_risk.estimate[0]), float(exact_risk.se[0]) ** 2
    if not (0 < risk < 1 and variance > 0):
        return 1.0
    design_effect = variance * person_count / (risk * (1 - risk))
    return _DESIGN_EFFECT_RATIO ** round(math.log(design_effect, _DESIGN_EFFECT_RATIO))


def estimate_risk(
    steps: Sequence[tuple[int, float]], person_count: int, design_effect: float, labels: Labels
) -> tuple[float, float, float]:
    """Return a risk and its log-log limits. Each step is a printed event count and its weight."""
    risk = sum(event_count * weight for event_count, weight in steps) / person_count
    if risk >= 1:
        return 1.0, 1.0, 1.0
    # The rounding errors of earlier cumulative counts nearly cancel between adjacent steps.
    sensitivity = (steps[-1][1] ** 2 + risk**2) / person_count**2
    variance = design_effect * risk * (1 - risk) / person_count
    variance += sensitivity * _get_rounding_variance(labels)
    exponent = math.exp(min(-Z95 * math.sqrt(variance) / (risk * math.log(risk)), 100))
    return risk, risk**exponent, risk ** (1 / exponent)


def estimate_rate(event_count: int, person_count: int, person_years: float, labels: Labels) -> Row:
    """Return the `RATE` cells, with Poisson limits that treat rounding as overdispersion."""
    relative_variance = _get_rounding_variance(labels) * (event_count**-2 + person_count**-2)
    dispersion = 1 + event_count * relative_variance
    cells = rate_cells(event_count / dispersion, person_years / dispersion)
    return cells | {"person_years": person_years}


def _get_rounding_variance(labels: Labels) -> float:
    """Return the variance of a printed count's error, as the difference of two rounded counts."""
    return 2 * (labels.rules.round_to**2 - 1) / 12
