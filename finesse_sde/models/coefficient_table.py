"""A regression model as a table that can leave the TRE, and back again.

Each term is `estimate * (value - centre)`, in the predictor's own unit. The table holds no
extreme and no event time: a Cox model's baseline is one risk for each cause, at the horizon.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from finesse_sde.contracts.schema import load_contract
from finesse_sde.contracts.table import read_table
from finesse_sde.core.errors import DataRefused, UsageError, located
from finesse_sde.models.baselines import PRIMARY_BASELINE, Baseline
from finesse_sde.models.calibration import Calibration
from finesse_sde.models.inputs import Input, owners
from finesse_sde.models.preprocessing import Preprocessing
from finesse_sde.models.risk_model import RiskModel
from finesse_sde.models.scorers import CauseSpecific, Hazard, Linear, Scorer
from finesse_sde.models.storage import StoredModel
from finesse_sde.settings import inputs as files

FORMAT_VERSION = 1
PREFIX = "coefficients_"
USUAL_SPREADS = 4
"""With no training range to go by, a value this many standard deviations out is unusual."""

Row = dict[str, Any]
_COLUMNS = dict.fromkeys(["part", "term", "predictor", "level", "reference"], pl.String)
_NUMBERS = dict.fromkeys(["centre", "spread", "estimate"], pl.Float64)
_TERMS = ("number", "flag", "level")
# Enough for the product limit to meet the closed formula within 0.0002.
_STEPS = 2000


def as_table(stored: StoredModel, rounded: Callable[[float], float]) -> pl.DataFrame:
    """Centres are rounded first, so that the intercept or baseline makes up for it."""
    model = stored.model
    terms = [term for each in model.inputs for term in _terms(each, rounded)]
    scales = np.array([each.scale for each in model.inputs])[owners(model.inputs)]
    old_centres = np.array([each.centre for each in model.inputs])[owners(model.inputs)]
    origin = (np.array([term.get("centre", 0) for term in terms]) - old_centres) / scales

    def part(name: str, coefficients: np.ndarray, last: str, value: float) -> list[Row]:
        pairs = zip(terms, coefficients / scales, strict=True)
        rows = [term | {"estimate": estimate} for term, estimate in pairs if estimate]
        return [row | {"part": name} for row in (*rows, {"term": last, "estimate": value})]

    rows = []
    if (qrisk3 := stored.baselines.get(PRIMARY_BASELINE)) and qrisk3.calibration:
        rows += _line_rows("qrisk3", qrisk3.calibration)
    # The event's intercept or baseline comes last, so that a file cut short cannot be used.
    if lines := [scorer for scorer in model.scorers if isinstance(scorer, Linear)]:
        mean = np.mean([line.coefficients for line in lines], axis=0)
        level = np.mean([line.score(origin) for line in lines])
        intercept = model.calibration.intercept + model.calibration.slope * level
        rows += part("event", model.calibration.slope * mean, "intercept", float(intercept))
    else:
        rows += _line_rows("calibration", model.calibration)
        for cause in ("competing", "event"):
            if hazards := [h for scorer in model.scorers if (h := getattr(scorer, cause))]:
                mean = np.mean([hazard.coefficients for hazard in hazards], axis=0)
                total = np.mean([_cumulative(hazard, origin) for hazard in hazards])
                rows += part(cause, mean, "baseline_risk", float(-np.expm1(-total)))
    return pl.DataFrame(rows, schema=_COLUMNS | _NUMBERS).select(
        pl.lit(str(FORMAT_VERSION)).alias("format_version"),
        pl.lit(model.family).alias("model"),
        pl.lit(stored.outcome).alias("outcome"),
        pl.lit(stored.outcome_label).alias("outcome_label"),
        pl.lit(model.horizon, pl.Float64).alias("horizon"),
        pl.lit("years" if stored.horizon_in_years else None, pl.String).alias("time_unit"),
        *_COLUMNS,
        pl.col(*_NUMBERS).map_elements(rounded, pl.Float64),
    )


def _terms(each: Input, rounded: Callable[[float], float]) -> Iterator[Row]:
    if each.kind == "category":
        for level in each.levels[1:]:
            yield {
                "term": "level",
                "predictor": each.name,
                "level": level,
                "reference": each.levels[0],
            }
    else:
        spread = each.scale / 2 if each.kind == "number" else None
        yield {
            "term": each.kind,
            "predictor": each.name,
            "centre": rounded(each.centre),
            "spread": spread,
        }


def _line_rows(part: str, line: Calibration) -> list[Row]:
    return [{"part": part, "term": term, "estimate": value} for term, value in vars(line).items()]


def _cumulative(hazard: Hazard, x: np.ndarray) -> float:
    return float(hazard.baseline.sum() * hazard.relative(x @ hazard.coefficients))


def read_coefficients(path: Path) -> StoredModel:
    columns = load_contract("coefficients").columns.values()
    table = read_table(files.Input(path=path), columns, has_coding=False)
    if table.rows.filter(pl.col("format_version") > FORMAT_VERSION).height:
        raise UsageError(f"{path.name} is from a later release. Upgrade finesse-sde to open it.")
    table.refuse_if_unusable(tolerate=False)
    try:
        return from_table(table.usable)
    except _Incomplete as problem:
        remedy = "Use the table as it was released."
        raise DataRefused(located(str(problem), remedy, file=path.name)) from None


class _Incomplete(Exception):
    pass


def from_table(table: pl.DataFrame) -> StoredModel:
    heading = table.select("model", "outcome", "outcome_label", "horizon", "time_unit").unique()
    if len(heading) != 1:
        raise _Incomplete("It must hold one model, for one outcome and horizon.")
    if table.select("part", "term", "predictor", "level").is_duplicated().any():
        raise _Incomplete("It gives a term twice.")
    family, outcome, label, horizon, unit = heading.row(0)
    if horizon is None and (family == "cox" or unit):
        raise _Incomplete("It gives no horizon.")
    terms = table.filter(pl.col("term").is_in(_TERMS))
    inputs = [_input(rows) for _, rows in terms.group_by("predictor", maintain_order=True)]
    if not inputs:
        raise _Incomplete("It has no predictor.")
    baselines = {}
    if unit and "qrisk3" in table["part"]:
        lines = {PRIMARY_BASELINE: _line(table, "qrisk3"), "qrisk3": None}
        baselines = {name: Baseline(name, horizon, line) for name, line in lines.items()}
    is_calibrated = "calibration" in table["part"]
    return StoredModel(
        outcome=outcome,
        outcome_label=label,
        horizon_in_years=bool(unit),
        baselines=baselines,
        model=RiskModel(
            family=family,
            horizon=horizon,
            hyperparameters={},
            preprocessing=Preprocessing(inputs),
            scorers=[_scorer(table, family, inputs)],
            calibration=_line(table, "calibration") if is_calibrated else Calibration(0.0, 1.0),
            reference=np.zeros((1, len(owners(inputs)))),
        ),
    )


def is_from_table(stored: StoredModel) -> bool:
    """Such a model knows one typical patient, and not its predictors' distributions."""
    return len(stored.model.reference) == 1


def _input(rows: pl.DataFrame) -> Input:
    described = rows.select("predictor", "term", "reference", "centre", "spread").unique()
    name, term, reference, centre, spread = described.row(0)
    if name and len(described) == 1:
        if term == "level" and reference and not rows["level"].has_nulls():
            return Input(name, "category", levels=list(dict.fromkeys([reference, *rows["level"]])))
        if term == "flag" and centre in (0, 1):
            return Input(name, "flag", centre, 1.0, 0.0, 1.0)
        if term == "number" and centre is not None and (spread or 0) > 0:
            reach = USUAL_SPREADS * spread
            return Input(name, "number", centre, 2 * spread, centre - reach, centre + reach)
    raise _Incomplete(
        "Each term needs a predictor, with one centre and spread (a number), one centre of 0 or 1 "
        "(a flag), or a level and one reference."
    )


def _scorer(table: pl.DataFrame, family: str, inputs: list[Input]) -> Scorer:
    def coefficients(part: str) -> np.ndarray:
        rows = table.filter(part=part).select("predictor", "level", "estimate").rows()
        given = {(name, level): estimate for name, level, estimate in rows}
        keys = [(each, level) for each in inputs for level in [*each.levels[1:]] or (None,)]
        return np.array([given.get((each.name, level), 0) * each.scale for each, level in keys])

    def hazard(part: str) -> Hazard:
        risk, slopes = _constant(table, part, "baseline_risk"), coefficients(part)
        if not 0 < risk < 1:
            raise _Incomplete("A baseline risk must lie between 0 and 1.")
        return Hazard(slopes, np.zeros(len(slopes)), np.full(_STEPS, -np.log1p(-risk) / _STEPS))

    if family != "cox":
        return Linear(coefficients("event"), _constant(table, "event", "intercept"))
    competing = hazard("competing") if "competing" in table["part"] else None
    return CauseSpecific(hazard("event"), competing)


def _line(table: pl.DataFrame, part: str) -> Calibration:
    return Calibration(*(_constant(table, part, term) for term in ("intercept", "slope")))


def _constant(table: pl.DataFrame, part: str, term: str) -> float:
    for estimate in table.filter(part=part, term=term)["estimate"]:
        return estimate
    raise _Incomplete(f"Its `{part}` part has no `{term}`.")
