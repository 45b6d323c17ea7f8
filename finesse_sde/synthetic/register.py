"""The hospital's register: the patients as a busy department would have recorded them."""

import polars as pl

from finesse_sde.contracts.schema import load_contract
from finesse_sde.synthetic.draws import Draws
from finesse_sde.synthetic.recipe import HES_END

# Columns that go missing together, completely at random, and how often.
_GAPS = {
    ("cholesterol_hdl_ratio",): 0.16,
    ("sbp_sd",): 0.3,
    ("sbp", "sbp_sd"): 0.04,
    ("townsend",): 0.05,
    ("ethnicity",): 0.025,
    ("smoking",): 0.02,
    ("height_cm", "weight_kg"): 0.025,
    ("family_history_chd",): 0.03,
    ("lvef",): 0.01,
    ("hr_low", "sbp_low", "dbp_low"): 0.03,
    ("sbp_peak", "dbp_peak"): 0.015,
    ("hr_recovery", "sbp_recovery", "dbp_recovery"): 0.05,
}
_SLIPS = {
    "height_cm": pl.col("height_cm") / 100,
    "weight_kg": pl.col("weight_kg") * 10,
    "sbp_rest": pl.lit(999.0),
    "hr_rest": pl.lit(0.0),
}
_SLIP_CHANCE = 0.002
_LEFT_TO_DERIVE = ("wmsi_rest", "ischaemic_segments")


def register_rows(draw: Draws, people: pl.DataFrame) -> pl.DataFrame:
    """A row for each test: the index tests, some later ones and some earlier ineligible ones."""
    tests = _with_faults(draw, _with_eligibility(draw, people))
    later = tests.with_columns(pl.col("test_day") + draw.between(200, 1800)).filter(
        draw.flag(0.04),
        pl.col("test_day") < pl.min_horizontal("death_day", "left_day", HES_END),
        pl.col("excluded").is_null(),
    )
    earlier = tests.with_columns(
        pl.col("test_day") - draw.between(30, 300), indication=pl.lit("valve")
    ).filter(draw.flag(0.005), pl.col("excluded").is_null())
    rows = (
        pl.concat([tests, later, earlier])
        .sort("test_day", "person")
        .with_columns(
            pl.col(pl.Boolean).cast(pl.Int8),
            se_date=pl.col("test_day").cast(pl.Date),
            sex=pl.col("sex").replace({"female": "F", "male": "M"}),
        )
        .drop(_LEFT_TO_DERIVE)
    )
    wanted = [*load_contract("stress_echo").columns, "centre"]
    return rows.select(name for name in wanted if name in rows.columns)


def _with_eligibility(draw: Draws, people: pl.DataFrame) -> pl.DataFrame:
    excluded = pl.col("excluded")
    reasons = draw.one_of({"valve": 4, "viability": 3, "poor_images": 2, "allergy": 1})
    reason = pl.when(excluded == "no_eligible_test").then(reasons)
    return people.with_columns(
        indication=pl.when(reason.is_in(["valve", "viability"]))
        .then(reason)
        .otherwise(pl.lit("ischaemia")),
        opted_out=excluded.eq_missing("opted_out"),
        poor_images=reason.eq_missing("poor_images"),
        allergy=reason.eq_missing("allergy"),
    )


def _with_faults(draw: Draws, tests: pl.DataFrame) -> pl.DataFrame:
    for name, slip in _SLIPS.items():
        slipped = pl.when(draw.flag(_SLIP_CHANCE)).then(slip).otherwise(name)
        tests = tests.with_columns(slipped.round(2).alias(name))
    recovery = tuple(name for name in tests.columns if name.startswith("wms_recovery"))
    for names, share in (_GAPS | {recovery: 0.03}).items():
        recorded = ~draw.flag(share)
        tests = tests.with_columns(pl.when(recorded).then(name).alias(name) for name in names)
    number = pl.col("nhs_number")
    wrong_digit = (number.str.tail(1).cast(pl.Int8) + 1) % 10
    return tests.with_columns(
        nhs_number=pl.when(pl.col("excluded") == "unusable_identifiers")
        .then(number.str.head(9) + wrong_digit.cast(pl.String))
        .when(draw.flag(0.1))
        .then(number.str.replace(r"(\d{3})(\d{3})", "$1 $2 "))
        .otherwise(number)
    )
