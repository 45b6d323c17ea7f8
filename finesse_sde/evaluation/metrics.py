"""Every summary metric of models that scored the same patients, and of pairs of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from finesse_sde.settings.analysis import Analysis
from finesse_sde.stats import calibration, decisions
from finesse_sde.stats.arrays import ratio
from finesse_sde.stats.bootstrap import Means, percentile_interval, weighted_means
from finesse_sde.stats.censoring import HorizonOutcome
from finesse_sde.stats.concordance import harrell_c, uno_c
from finesse_sde.stats.inference import Estimate
from finesse_sde.stats.scores import Score, auc, brier


@dataclass(frozen=True)
class Options:
    cuts: Sequence[float] = (0.1, 0.2)
    """Rising. They bound the NRI's categories, and each is a threshold for classification."""
    bootstrap: int = 1000
    seed: int = 0

    @classmethod
    def of(cls, analysis: Analysis, horizon: float | None, *, in_years: bool) -> Self:
        return cls(analysis.cuts_at(horizon, in_years=in_years), analysis.bootstrap, analysis.seed)


class Row(NamedTuple):
    model: str
    metric: str
    estimate: float
    lower: float = np.nan
    upper: float = np.nan
    p_value: float = np.nan
    threshold: float | None = None
    reference: str | None = None


def as_frame(rows: Iterable[Row]) -> pl.DataFrame:
    """What the data cannot give is null."""
    text = ("model", "metric", "reference")
    schema = {name: pl.String if name in text else pl.Float64 for name in Row._fields}
    return pl.DataFrame(list(rows), schema=schema, orient="row").fill_nan(None)


def with_threshold_in_name(metrics: pl.DataFrame) -> pl.DataFrame:
    """`sensitivity` at 0.1 becomes `sensitivity_at_0.1`, so that a name picks out one row."""
    name = pl.concat_str("metric", pl.col("threshold"), separator="_at_", ignore_nulls=True)
    return metrics.with_columns(name).drop("threshold")


def measure_risks(
    risks: Mapping[str, np.ndarray],
    models: Sequence[str],
    pairs: Sequence[tuple[str, str]],
    outcome: HorizonOutcome,
    options: Options,
) -> list[Row]:
    """Each of `models` alone, then what each pair's first gains over its second, the reference."""
    scores = {name: _scores(risk, outcome) for name, risk in risks.items()}
    errors = [(outcome.case - risks[model]) ** 2 for model in models]
    changes = [row for new, old in pairs for row in _changes(risks[old], risks[new], options.cuts)]
    # One set of draws serves them all.
    means = weighted_means(np.array(errors + changes), outcome, options.bootstrap, options.seed)
    drawn = (means[place] for place in range(len(errors + changes)))
    rows: list[Row] = []
    for model in models:
        rows += [Row(model, name, *_wald(s.estimate, 0, 1)) for name, s in scores[model].items()]
        rows.append(Row(model, "ipa", *percentile_interval(_ipa(next(drawn)))))
        rows += _calibration(model, risks[model], outcome)
        rows += _classification(model, risks[model], outcome, options.cuts)
    for model, reference in pairs:
        for name, score in scores[model].items():
            gain = (score - scores[reference][name]).estimate
            limits = _wald(gain, -1, 1)
            rows.append(Row(model, f"delta_{name}", *limits, gain.p, reference=reference))
        for name, statistic in _reclassification(*islice(drawn, 3)).items():
            rows.append(Row(model, name, *percentile_interval(statistic), reference=reference))
    return rows


def _ipa(error: Means) -> np.ndarray:
    mean_error = error.risk * error.cases + (1 - error.risk) * error.controls
    return 1 - ratio(mean_error, error.risk * (1 - error.risk), np.nan)


def _changes(old: np.ndarray, new: np.ndarray, cuts: Sequence[float]) -> list[np.ndarray]:
    """What `_reclassification` takes the means of."""
    categories = (decisions.category(risk, cuts) for risk in (old, new))
    return [new - old, decisions.moves(*categories), decisions.moves(old, new)]


def _reclassification(rise: Means, categorical: Means, continuous: Means) -> dict[str, np.ndarray]:
    return {"idi": rise.cases - rise.controls} | {
        f"nri_{kind}{part}": nri
        for kind, moves in (("categorical", categorical), ("continuous", continuous))
        for part, nri in decisions.net_reclassification(moves).items()
    }


def _classification(
    model: str, risk: np.ndarray, outcome: HorizonOutcome, cuts: Sequence[float]
) -> Iterator[Row]:
    for cut in cuts:
        for metric, proportion in decisions.classification(risk >= cut, outcome).items():
            yield Row(model, metric, *proportion, threshold=cut)
        benefit = decisions.net_benefit(risk >= cut, outcome, cut)
        yield Row(model, "net_benefit", *_wald(benefit), threshold=cut)


def _scores(risk: np.ndarray, outcome: HorizonOutcome) -> dict[str, Score]:
    scores = {"auc": auc(risk, outcome)}
    if not outcome.binary:
        scores["harrell_c"] = harrell_c(outcome.time, outcome.event, risk)
        scores["uno_c"] = uno_c(outcome.time, outcome.event, risk)
    return scores | {"brier": brier(risk, outcome)}


def _calibration(model: str, risk: np.ndarray, outcome: HorizonOutcome) -> Iterator[Row]:
    yield Row(model, "oe_ratio", *calibration.observed_to_expected(risk, outcome))
    fits = {
        "calibration_intercept": calibration.calibration_intercept,
        "calibration_slope": calibration.calibration_slope,
    }
    if not outcome.binary:
        fits["hazard_slope"] = calibration.hazard_slope
    for metric, fit in fits.items():
        yield Row(model, metric, *_wald(fit(risk, outcome)))
    gaps = np.abs(calibration.smoothed_risk(risk, outcome)(risk) - risk)
    yield Row(model, "ici", float(gaps.mean()))
    for metric, gap in zip(("e50", "e90"), np.quantile(gaps, [0.5, 0.9]), strict=True):
        yield Row(model, metric, float(gap))


def _wald(
    estimate: Estimate, least: float = -np.inf, most: float = np.inf
) -> tuple[float, float, float]:
    lower, upper = np.clip([estimate.lower, estimate.upper], least, most)
    return estimate.value, float(lower), float(upper)
