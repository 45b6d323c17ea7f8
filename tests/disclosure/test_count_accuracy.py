"""Every printed count is within one rounding base of the same cell in the exact tables."""

import numpy as np
import polars as pl
import pytest

from finesse_sde.disclosure.gate import control
from finesse_sde.results.exact import write_exact_tables
from finesse_sde.settings.disclosure import DisclosureRules
from tests.disclosure.accuracy import find_misstated_counts
from tests.disclosure.cohorts import (
    BY_RESULT,
    BY_SEGMENTS,
    RULES,
    characteristics,
    flow,
    life_tables,
    modelled_study,
    people,
    small_study,
)

POLICIES = {
    "default": RULES,
    "hes": DisclosureRules(preset="hes"),
    "irregular": DisclosureRules(threshold=11),
    "coarse": DisclosureRules(threshold=20, round_to=10),
    "strict": DisclosureRules(min_candidates=5),
}


def simulate_overlapping_groups(seed):
    """A few people have no result, and a few have a result that their segments contradict."""
    random = np.random.default_rng(seed)
    size = random.integers(150, 900)

    def replace_a_few(values, replacement):
        indices = random.choice(size, random.integers(0, 10), replace=False)
        return pl.Series(values).scatter(indices, replacement)

    segments = random.choice(BY_SEGMENTS.levels, size, p=[0.6, 0.25, 0.15])
    result = replace_a_few(np.where(segments == "0", "Negative", "Positive"), "Negative")
    cohort = people(
        size,
        result=replace_a_few(result, None),
        segments=replace_a_few(segments, None),
        age=replace_a_few(random.normal(63, 10, size), None),
        region=replace_a_few(random.choice(list("ABCDE"), size), None),
    )
    times = {"mi": random.exponential(15, size), "all_cause_death": random.exponential(30, size)}
    censored = random.uniform(0.8, 12, size)
    return [
        flow(cohort, *random.integers(0, 40, 6)),
        characteristics(cohort, "age", "region", grouping=BY_SEGMENTS),
        life_tables(cohort, times, censored, [BY_RESULT, BY_SEGMENTS], {"mi": ["mi"]}),
    ]


def check_counts(simulate_study, seeds, rules, directory):
    compared_count = 0
    for seed in seeds:
        results = simulate_study(seed)
        released_directory, exact_directory = (directory / f"{n}{seed}" for n in ("pack", "exact"))
        control(results, rules).write(released_directory, lambda tables: "")
        write_exact_tables(results, exact_directory)
        cell_count, misstated = find_misstated_counts(released_directory, exact_directory, rules)
        assert misstated == [], f"seed {seed}"
        compared_count += cell_count
    assert compared_count > 50 * len(seeds)


@pytest.mark.parametrize("simulate_study", [small_study, simulate_overlapping_groups])
def test_no_count_is_a_rounding_base_out(tmp_path, simulate_study):
    check_counts(simulate_study, range(8), RULES, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize(
    "simulate_study", [small_study, simulate_overlapping_groups, modelled_study]
)
def test_no_count_is_a_rounding_base_out_under_any_policy(tmp_path, simulate_study, policy):
    check_counts(simulate_study, range(100, 125), POLICIES[policy], tmp_path)
