"""How well the cohort linked, and how those who did not link differ from those who did."""

from pathlib import Path
from typing import Any

import polars as pl

from finesse_sde.contracts.schema import load_contract

_FOUND_IN = {
    "in_demographics": "Demographics",
    "in_hes": "HES",
    "in_deaths": "the deaths",
    "traced": "any extract",
}
_COMPARED = ("diabetes", "hypertension", "prior_cad", "statin", "se_positive")


def match_rates(people: pl.DataFrame, bridged: pl.Series | None) -> list[dict[str, Any]]:
    """People at each step. `people` has their `traces`, and the `reason` that `follow_up` gave."""
    steps = {"Eligible at the hospital": people.height}
    if bridged is not None:
        steps["In the bridge"] = bridged.n_unique()
    for column, words in _FOUND_IN.items():
        if (n := int(people[column].sum())) or column != "in_demographics":
            steps[f"In {words}"] = n
    steps["In the cohort"] = people["reason"].null_count()
    return [{"step": step, "n": n, "share": n / people.height} for step, n in steps.items()]


def linked_against_unlinked(eligible: Path, is_linked: pl.Series) -> list[dict[str, Any]]:
    """Means or proportions in each group, and their standardised difference."""
    labels = load_contract("stress_echo").columns
    ethnicity = pl.col("ethnicity")
    traits = {
        "Age (years)": pl.col("age"),
        "Year of the test": pl.col("se_date").dt.year(),
        "Male": pl.col("sex") == "male",
        "Ethnic minority": ~ethnicity.str.starts_with("white"),
        labels["townsend"].label: pl.col("townsend"),
        **{labels[name].label: pl.col(name) for name in _COMPARED},
    }
    values = pl.scan_parquet(eligible, glob=False).select(**traits).collect()
    rows = []
    for trait in values:
        groups = [
            trait.filter(mask).drop_nulls().cast(pl.Float64).to_numpy()
            for mask in (is_linked, ~is_linked)
        ]
        if all(group.size for group in groups):
            linked, unlinked = (float(group.mean()) for group in groups)
            spread = float(sum(group.var() for group in groups) / 2) ** 0.5
            rows.append(
                {
                    "trait": trait.name,
                    "is_proportion": trait.dtype == pl.Boolean,
                    "linked": linked,
                    "unlinked": unlinked,
                    "standardised_difference": (unlinked - linked) / spread if spread else None,
                }
            )
    return rows
