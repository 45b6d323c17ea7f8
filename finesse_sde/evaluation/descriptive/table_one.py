"""The characteristics of the cohort by test result, as the study's protocol lays them out."""

from collections.abc import Iterator

import polars as pl

from finesse_sde.evaluation.descriptive.groups import BY_RESULT, COHORT, POSITIVE, banded, grouped
from finesse_sde.features.catalogue import describe
from finesse_sde.results.kinds import Characteristics, Variable

# Under each heading: a column, and what its quartiles are rounded to if it is a measurement.
_ROWS: dict[str, dict[str, float | None]] = {
    "Demographics and body size": {
        "age": 1,
        "male": None,
        "ethnic_group": None,
        "height_cm": 1,
        "weight_kg": 1,
        "bmi": 0.1,
        "bsa": 0.01,
    },
    "Cardiovascular risk factors": {
        "hypertension": None,
        "dyslipidaemia": None,
        "current_smoker": None,
        "former_smoker": None,
        "diabetes": None,
        "obesity": None,
        "family_history_chd": None,
        "qrisk3": 0.1,
    },
    "Medicines": dict.fromkeys(["beta_blocker", "acei_arb", "antiplatelet", "statin"]),
    "Stress echo": {
        "lvef_category": None,
        **{f"{sign}_{stage}": 1 for sign in ("hr", "sbp", "dbp") for stage in ("rest", "peak")},
        "target_hr_achieved": None,
        "target_hr_percent": 1,
        "double_product": 100,
        "biphasic_response": None,
        "wmsi_rest": 0.01,
        "wmsi_peak": 0.01,
        "delta_wmsi": 0.01,
        "extent": None,
    },
}
_LABELS = {"male": "Male sex", "extent": "Ischaemic segments in positive tests"}
_LEVELS = {
    "ethnic_group": {"white": "White", "asian": "Asian", "black": "Black", "other": "Other"},
    "lvef_category": {
        "preserved": "Preserved (50% or more)",
        "mild_moderate": "Mildly or moderately reduced (36-49%)",
        "severe": "Severely reduced (35% or less)",
    },
}
_EXTENTS = {1: "1-2 segments", 3: "3-4 segments", 5: "5+ segments"}

COLUMNS = {"study_id", "sex", "se_positive", "ischaemic_segments"}.union(*_ROWS.values())
"""Those that it reads, if the features have them."""


def table_one(features: pl.DataFrame) -> Characteristics:
    groups, groupings = grouped(features)
    extent = banded(pl.col("ischaemic_segments"), list(_EXTENTS), list(_EXTENTS.values()))
    people = features.with_columns(
        *(pl.col(column).replace(levels) for column, levels in _LEVELS.items()),
        groups[BY_RESULT.column],
        male=pl.col("sex") == "male",
        extent=pl.when("se_positive").then(extent),
    )
    variables = [v for v in _variables() if people[v.column].is_not_null().any()]
    return Characteristics(
        name="table1",
        title="Characteristics of the cohort",
        description="At the index test. Percentages are of those with a recorded value.",
        population=COHORT,
        section="cohort",
        people=people.select("study_id", BY_RESULT.column, *(v.column for v in variables)),
        variables=variables,
        grouping=BY_RESULT if BY_RESULT in groupings else None,
    )


def _variables() -> Iterator[Variable]:
    for heading, columns in _ROWS.items():
        for column, precision in columns.items():
            known = describe(column)
            label = _LABELS.get(column, known.label) + (f" ({known.unit})" if known.unit else "")
            levels = _EXTENTS if column == "extent" else _LEVELS.get(column, {})
            yield Variable(
                column,
                label,
                heading,
                list(levels.values()),
                ordered=column in ("lvef_category", "extent"),
                precision=precision,
                within=POSITIVE if column == "extent" else None,
            )
