import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit

from finesse_sde.models.recalibration import recalibrate
from finesse_sde.models.target import Target
from finesse_sde.models.training import fit_model
from tests.models.cohorts import quick, simulate
from tests.stats.reference import SYNTHETIC_BINARY, fitted


def test_a_binary_outcome_matches_glm(shared):
    """R 4.5: `glm(y ~ qlogis(new), binomial)`, its coefficients and their standard errors."""
    rows = pl.read_csv(shared / "data/stats/expected/stress_echo_predictions.csv")
    found = recalibrate(rows["new"].to_numpy(), Target(rows["y"].to_numpy()), seed=1)
    figures = [found.line.intercept, found.line.slope, *found.errors]
    assert figures == pytest.approx([-0.183488, 0.870515, 0.203504, 0.116604], abs=1e-5)


@pytest.mark.parametrize("name", SYNTHETIC_BINARY)
def test_a_synthetic_binary_outcome_matches_glm(load_case, name):
    case = load_case(name)
    result = recalibrate(case.risk("new"), Target(case.event), seed=1)
    keys = ("joint_intercept", "slope", "joint_intercept_se", "slope_se")
    expected = [case["calibration"]["new"][key] for key in keys]
    assert [result.line.intercept, result.line.slope, *result.errors] == fitted(expected)


@pytest.mark.slow
def test_a_planted_line_is_recovered_with_honest_errors_under_censoring():
    estimates, errors = [], []
    for seed in range(150):
        _, target, truth = simulate(1500, seed)
        found = recalibrate(expit((logit(truth) - 0.5) / 0.7), target, seed)
        estimates.append([found.line.intercept, found.line.slope])
        errors.append(found.errors)
    assert np.mean(estimates, axis=0) == pytest.approx([0.5, 0.7], abs=0.06)
    assert np.mean(errors, axis=0) == pytest.approx(np.std(estimates, axis=0), rel=0.15)


def test_the_updated_model_gives_the_line_of_the_old_ones_risks():
    frame, target, _ = simulate(800)
    model = fit_model(frame, target, "logistic", quick())
    others, outcome, _ = simulate(800, seed=1)
    risks = model.predict(others)
    found = recalibrate(risks, outcome, seed=1)
    assert found.applied_to(model).predict(others) == pytest.approx(found.line(logit(risks)))
    assert 0 < np.abs(found.risks - found.line(logit(risks))).mean() < 0.02


def test_a_model_that_ranks_backwards_is_not_turned_round():
    _, target, truth = simulate(800)
    assert recalibrate(1 - truth, target, seed=1) is None
