"""Released 95% limits against the exact limits, and against the true risk in simulated cohorts."""

import numpy as np
import polars as pl
import pytest

from finesse_sde.results import kinds
from finesse_sde.results.exact import exact_tables
from tests.disclosure.cohorts import ABOUT, life_tables, people, released

DEATH_HAZARD = 0.02


def simulate_life_tables(seed, person_count, hazard=0.02):
    """Follow-up is uniform, so few of those who enter the last window reach its end."""
    random = np.random.default_rng(seed)
    times = {
        "mi": random.exponential(1 / hazard, person_count),
        "all_cause_death": random.exponential(1 / DEATH_HAZARD, person_count),
    }
    censored = np.minimum(random.uniform(2, 10.6, person_count), 10)
    return life_tables(people(person_count), times, censored, outcomes={"mi": ["mi"]})


def get_true_risk(years):
    total_hazard = pl.col("hazard") + DEATH_HAZARD
    return 100 * pl.col("hazard") / total_hazard * (1 - (-total_hazard * years).exp())


def join_windows(study):
    exact_windows, released_windows = (
        table.select(
            pl.exclude("outcome", "outcome_label", "grouping", "group", "note").cast(
                pl.Float64, strict=False
            )
        )
        for table in (exact_tables(study)[1], released(study)["outcome_windows"])
    )
    return released_windows.join(exact_windows, on=["from_year", "to_year"], suffix="_exact")


def get_width_ratio(windows, stem):
    width = pl.col(f"{stem}_upper") - pl.col(f"{stem}_lower")
    exact_width = pl.col(f"{stem}_upper_exact") - pl.col(f"{stem}_lower_exact")
    return windows.select(width / exact_width).to_series().drop_nulls()


@pytest.mark.parametrize("stem", ["risk", "cumulative", "rate"])
def test_released_limits_are_as_wide_as_the_exact_limits(stem):
    windows = pl.concat(join_windows(simulate_life_tables(seed, 3000)) for seed in range(8))
    ratios = get_width_ratio(windows, stem)
    assert len(ratios) == 32
    assert ratios.min() > 0.9 and ratios.max() < 1.15


@pytest.mark.slow
@pytest.mark.parametrize("person_count", [600, 3000])
def test_released_limits_cover_the_true_values_as_the_exact_limits_do(person_count):
    windows = pl.concat(
        join_windows(simulate_life_tables(seed, person_count, hazard)).with_columns(hazard=hazard)
        for seed, hazard in enumerate(np.linspace(0.015, 0.035, 600))
    )
    true_values = {
        "risk": get_true_risk(pl.col("to_year") - pl.col("from_year")),
        "cumulative": get_true_risk(pl.col("to_year")),
        "rate": 1000 * pl.col("hazard"),
    }
    for stem, true_value in true_values.items():
        coverage = (
            windows.drop_nulls(f"{stem}_lower")
            .group_by("to_year")
            .agg(
                true_value.is_between(pl.col(f"{stem}_lower{suffix}"), f"{stem}_upper{suffix}")
                .mean()
                .alias(f"coverage{suffix}")
                for suffix in ("", "_exact")
            )
        )
        assert len(coverage) == 4
        assert (coverage["coverage"] - coverage["coverage_exact"]).min() > -0.02, (stem, coverage)


def test_risk_band_limits_are_as_wide_as_the_exact_limits_under_censoring():
    random = np.random.default_rng(0)
    years, censored = random.exponential(25, 4000), random.uniform(1, 10.5, 4000)
    cohort = people(
        4000,
        model=random.choice([0.1, 0.5], 4000),
        event=1 * (years <= censored),
        time=np.minimum(years, censored),
    )
    bands = kinds.RiskBands(
        name="bands", people=cohort, horizon=10, models=["model"], edges=[0.3], **ABOUT
    )
    limits = pl.col("observed_lower", "observed_upper").cast(pl.Float64)
    exact_limits = exact_tables(bands)[0].select(limits.name.suffix("_exact"))
    both_limits = released(bands)["bands"].select(limits).hstack(exact_limits)
    ratios = get_width_ratio(both_limits, "observed")
    assert len(ratios) == 2 and ratios.min() > 0.95 and ratios.max() < 1.1
