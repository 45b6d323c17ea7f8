"""The reader of estimates breaks the packs of commit 78db26d, and none that the gate makes now."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from finesse_sde.disclosure.gate import control
from finesse_sde.evaluation.assessment import assess
from finesse_sde.evaluation.metrics import Options
from finesse_sde.evaluation.validation import Model, Validation
from finesse_sde.results.exact import write_exact_tables
from finesse_sde.results.kinds import Grouping
from tests.disclosure import estimate_reader as reader
from tests.disclosure.cohorts import RULES

OLD_PACKS = Path(__file__).resolve().parents[2] / "fixtures" / "invertible_packs"
PREFIX = "performance_mace3_5_"


@pytest.mark.parametrize(("pack", "true_count"), [("demo", 2), ("small", 1)])
def test_old_brier_scores_give_the_events_of_the_few_without_qrisk3(pack, true_count):
    candidates = reader.recover_events_among_unscored(OLD_PACKS / pack)
    assert candidates[PREFIX, "holdout"] == {true_count}


def test_old_metrics_of_test_positivity_give_its_small_cells():
    small = reader.recover_events_after_positive_test(OLD_PACKS / "small")
    assert small[PREFIX, "holdout"] == {4}
    under_60 = reader.recover_events_after_positive_test(OLD_PACKS / "demo")[PREFIX, "Under 60"]
    assert 8 in under_60 and max(under_60) < 10


def simulate_predictions(seed):
    """A yes/no test, a score that a few patients lack, and the true risk."""
    random = np.random.default_rng(seed)
    size = int(random.integers(500, 1800))
    is_positive, age = random.random(size) < 0.2, random.normal(size=size)
    risk = 1 / (1 + np.exp(2.5 - 0.6 * age - is_positive))
    return pl.DataFrame(
        {
            "study_id": [f"person{index:05}" for index in range(size)],
            "split": np.where(random.random(size) < 0.8, "cv", "holdout"),
            "event": (random.random(size) < risk).astype(int),
            "group": np.where(age < 0, "young", "old"),
            "score": np.where(age < 2.2, 1 / (1 + np.exp(2.2 - 0.6 * age)), np.nan),
            "test_positivity": np.where(is_positive, 0.2, 0.085),
            "model": risk,
        },
        nan_to_null=True,
    )


def check_new_packs(seeds, directory):
    inverted_count = exact_leak_count = 0
    for seed in seeds:
        predictions = simulate_predictions(seed)
        baselines = [Model(name, name, "baseline") for name in ("score", "test_positivity")]
        validation = Validation(
            name=PREFIX.rstrip("_"),
            label="The event",
            definition="event",
            predictions=predictions,
            models=[*baselines, Model("model", "Model", "selected")],
            groupings=[Grouping("group", "Age", ["young", "old"])],
            options=Options(bootstrap=0),
        )
        results, pack, exact = assess(validation).results, *(directory / f"{seed}{s}" for s in "pe")
        control(results, RULES).write(pack, lambda tables: "")
        write_exact_tables(results, exact)

        assert reader.find_nested_populations(pack) == {}, f"seed {seed}"
        cases = predictions.drop_nulls("score").filter(event=1, test_positivity=0.2)
        counts = dict(cases["split"].value_counts().rows())
        counts |= dict(cases.filter(split="cv")["group"].value_counts().rows())
        inverted = {name for _, name in reader.recover_events_after_positive_test(pack)}
        assert all(counts[name] >= 10 for name in inverted), f"seed {seed}"
        # Nor does a withheld subgroup follow from the total and the other subgroup.
        if inverted & {"young", "old"} and "cv" in inverted:
            assert min(counts.get("young", 0), counts.get("old", 0)) >= 10, f"seed {seed}"
        inverted_count += len(inverted)
        exact_leak_count += any(
            values and max(values) < 10
            for values in reader.recover_events_after_positive_test(exact).values()
        )
    # The packs still hold the baseline, and the same reader breaks the exact tables.
    assert inverted_count >= len(seeds) and exact_leak_count > 0


def test_new_packs_give_no_small_count(tmp_path):
    check_new_packs(range(6), tmp_path)


@pytest.mark.slow
def test_new_packs_give_no_small_count_in_200_cohorts(tmp_path):
    check_new_packs(range(200), tmp_path)
