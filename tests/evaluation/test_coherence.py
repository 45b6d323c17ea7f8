from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.optimize import isotonic_regression, minimize

from finesse_sde.evaluation.coherence import find_nested_pairs, pool_risks
from finesse_sde.evaluation.scoring import score
from finesse_sde.models.calibration import Calibration
from finesse_sde.models.storage import load_model
from finesse_sde.settings.analysis import Analysis
from finesse_sde.settings.rules import Rules
from tests.models.test_storage import FIXTURES

RULES = Rules.model_validate({"composites": {"any_major": ["all_cause_death", "mi", "stroke"]}})
STORED = load_model(FIXTURES / "logistic.json")
CHAIN = [(0, 1), (0, 2), (1, 2)]


def create_model(outcome, horizon=10.0, intercept=0.0, **changes):
    model = replace(STORED.model, horizon=horizon, calibration=Calibration(intercept, 1.0))
    return replace(STORED, outcome=outcome, model=model, **changes)


@pytest.mark.parametrize(
    ("first", "second", "is_nested"),
    [
        ("mace3", "mace4", True),
        ("mace3", "mace5", True),
        ("cv_death", "all_cause_death", True),
        ("nonfatal_mi", "mi", True),
        ("nonfatal_mi", "mace3", True),
        ("mace3", "any_major", True),
        ("mace4", "any_major", False),
        ("all_cause_death", "mace3", False),
        ("unknown", "mace3", False),
    ],
)
def test_outcomes_are_nested_by_their_events(first, second, is_nested):
    pairs = find_nested_pairs([create_model(first), create_model(second)], RULES)
    assert pairs == [(0, 1)] * is_nested


def test_a_narrower_outcome_at_a_later_horizon_is_not_constrained():
    assert not find_nested_pairs([create_model("mace3", 10.0), create_model("mace4", 5.0)], RULES)


def test_blanking_can_separate_non_fatal_mi_from_mi():
    rules = RULES.overridden(blanking_days={"mi": 30, "nonfatal_mi": 0})
    assert not find_nested_pairs([create_model("nonfatal_mi"), create_model("mi")], rules)


def test_stored_events_override_the_scoring_jobs_definition():
    models = [create_model("any_major", outcome_events=["stroke"]), create_model("mace3")]
    assert find_nested_pairs(models, RULES) == [(0, 1)]


def test_a_chain_is_pooled_by_isotonic_regression_and_nan_is_ignored():
    risks = np.array([[0.1, 0.2, 0.3], [0.1, 0.4, 0.2], [0.6, 0.2, 0.1], [0.4, np.nan, 0.2]]).T
    expected = np.array([[0.1, 0.2, 0.3], [0.1, 0.3, 0.3], [0.3, 0.3, 0.3], [0.3, np.nan, 0.3]]).T
    np.testing.assert_array_equal(pool_risks(risks, CHAIN), expected)
    risks = np.random.default_rng(0).random((3, 200))
    expected = np.array([isotonic_regression(column).x for column in risks.T]).T
    assert pool_risks(risks, CHAIN) == pytest.approx(expected)


def test_outcomes_and_horizons_are_pooled_jointly_to_the_nearest_coherent_risks():
    rules = RULES.overridden(composites={"same_as_mace3": ["mace3"]})
    names = ["cv_death", "all_cause_death", "mace3", "same_as_mace3", "mace4", "any_major"]
    pairs = find_nested_pairs([create_model(n, h) for n in names for h in (5.0, 10.0)], rules)
    low, high = np.array(pairs).T
    risks = np.random.default_rng(1).random((12, 500))
    pooled = pool_risks(risks, pairs)
    assert (pooled[low] <= pooled[high]).all()
    assert pooled.sum(axis=0) == pytest.approx(risks.sum(axis=0))
    np.testing.assert_array_equal(pool_risks(pooled, pairs), pooled)
    constraint = {"type": "ineq", "fun": lambda values: values[high] - values[low]}
    for risk, actual in zip(risks.T[:5], pooled.T, strict=False):
        expected = minimize(
            lambda x, y: (x - y) @ (x - y), risk, (risk,), constraints=constraint, tol=1e-12
        )
        assert actual == pytest.approx(expected.x, abs=1e-5)


def test_models_of_the_first_format_score_mace3_no_higher_than_mace4():
    tests = pl.read_csv(FIXTURES / "patients.csv").with_columns(
        ischaemic_segments=0, se_positive=False
    )
    models = [create_model("mace3", intercept=0.3), create_model("mace4")]
    narrow, broad = score(tests, models, RULES, Analysis(workers=1), 0.05, {})
    assert (narrow["unpooled_risk"] > broad["unpooled_risk"]).all()
    expected = ((narrow["unpooled_risk"] + broad["unpooled_risk"]) / 2).to_list()
    assert narrow["risk"].to_list() == broad["risk"].to_list() == pytest.approx(expected)
