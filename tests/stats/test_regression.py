import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from finesse_sde.stats.cox import cumulative_incidence, fit_cox, proportional_hazards_test
from finesse_sde.stats.fine_gray import fit_fine_gray
from finesse_sde.stats.inference import rubin
from finesse_sde.stats.logistic import fit_logistic
from tests.stats.reference import (
    COMPETING_REGRESSION,
    SURVIVAL_REGRESSION,
    SYNTHETIC_BINARY,
    exactly,
    fitted,
)
from tests.stats.risks import absolute_risk, cumulative_hazard


@pytest.mark.parametrize("name", SURVIVAL_REGRESSION)
def test_cox_matches_r(load_case, name):
    frame, blocks = load_case(name).load_regressions()
    for key in (key for key in blocks if key.startswith("cox")):
        expected, cause = blocks[key]["value"]["efron"], 2 if "competing" in key else 1
        x = frame.select(term["term"] for term in expected["terms"]).to_numpy()
        data = (x, frame["time"], frame["event"])
        fit = fit_cox(*data, cause=cause)
        assert fit.converged
        assert fit.loglik == fitted(expected["loglik"])
        assert fit.coef == fitted([term["coef"] for term in expected["terms"]])
        assert fit.se == fitted([term["se"] for term in expected["terms"]])
        for row in expected["cumhaz_at_zero_covariates"]:
            assert cumulative_hazard(fit, 0 * x[:1], row["time"]) == fitted(row["cumhaz"])
        terms, overall = proportional_hazards_test(fit, *data, cause=cause)
        for test, row in zip([*terms, overall], expected["ph_test"], strict=True):
            assert (test.statistic, test.p) == fitted((row["chisq"], row["p"]))


@pytest.mark.parametrize("name", COMPETING_REGRESSION)
def test_absolute_risk_matches_riskregression(load_case, name):
    case = load_case(name)
    frame, blocks = case.load_regressions()
    expected = blocks["cause_specific_risk_new"]["value"]
    columns = [term["term"] for term in blocks["cox_new"]["value"]["efron"]["terms"]]
    fits = [fit_cox(frame[columns], frame["time"], frame["event"], cause=k) for k in (1, 2)]
    new = case.frame.filter(pl.col("id").is_in(expected["ids"]))[columns]
    risks = np.column_stack([absolute_risk(fits, new, time) for time in expected["times"]])
    assert risks == fitted(np.array(expected["efron_product_limit"]))


def test_hazards_that_sum_to_over_one_share_what_is_left():
    baselines, relative = np.array([[0.1, 0.3, 0.1], [0.1, 0.1, 0.1]]), np.array([[1, 4.0], [1, 4]])
    usual, extreme = 0.1 + 0.8 * 0.3 + 0.8 * 0.6 * 0.1, 0.4 + 0.2 * 3 / 4
    assert cumulative_incidence(baselines, relative) == exactly([usual, extreme])


def test_the_baseline_hazard_is_efrons_and_steps():
    fit = fit_cox([1, 0, 1, 0, 1, 0], [1, 1, 1, 2, 2, 3], [1, 1, 0, 1, 1, 0])
    assert [cumulative_hazard(fit, [0], time) for time in (1, 1.5, 2)] == pytest.approx(
        [0.2863, 0.2863, 1.0055], abs=5e-5
    )


@pytest.fixture
def cohort():
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 3))
    return x, random.exponential(np.exp(-x[:, 0])).round(1), random.random(300) < 0.7


def test_ridge_matches_scikit_survival(cohort):
    x, time, event = cohort
    peer = CoxPHSurvivalAnalysis(alpha=20, ties="efron").fit(x, Surv.from_arrays(event, time))
    assert fit_cox(x, time, event, ridge=20).coef == fitted(peer.coef_)


def test_constant_and_repeated_columns_are_set_aside(cohort):
    x, time, event = cohort
    wide = np.column_stack([x * [1e6, 1, 1e-4], np.full(300, 0.1), x[:, 0] - x[:, 1]])
    fit, plain = fit_cox(wide, time, event), fit_cox(x, time, event)
    assert fit.coef * [1e6, 1, 1e-4, 1, 1] == fitted([*plain.coef, 0, 0])
    assert np.isnan(fit.se).tolist() == [False] * 3 + [True] * 2
    tests = [proportional_hazards_test(f, z, time, event)[1] for f, z in ((fit, wide), (plain, x))]
    assert tests[0].p == fitted(tests[1].p)


def test_an_infinite_coefficient_is_not_called_converged(cohort):
    _, time, event = cohort
    assert not fit_cox(~event, time, event).converged
    assert not fit_logistic(event, event).converged


def test_a_predictor_far_from_zero_still_converges():
    random = np.random.default_rng(0)
    for _ in range(40):
        x = random.normal(size=200)
        y = random.random(200) < 1 / (1 + np.exp(1 - x))
        shifted = fit_logistic(x + 20_000, y)
        assert shifted.converged
        assert shifted.coef[1] == fitted(fit_logistic(x, y).coef[1])


def test_no_events_gives_no_risk(cohort):
    x, time, event = cohort
    assert not absolute_risk([fit_cox(x, time, 0 * event)], x, 1).any()


@pytest.mark.parametrize("model", ["old", "new"])
@pytest.mark.parametrize("name", [*SYNTHETIC_BINARY, "stress_echo"])
def test_logistic_matches_r(load_case, name, model):
    case = load_case(name)
    terms = case["logistic"][model]
    fit = fit_logistic(case.frame.select(term["term"] for term in terms[1:]), case.event)
    assert fit.coef == fitted([term["coef"] for term in terms])
    assert fit.se == fitted([term["se"] for term in terms])


def test_weighted_ridge_logistic_matches_scikit_learn(cohort):
    x, weight, y = cohort
    peer = LogisticRegression(C=0.2, tol=1e-10).fit(x, y, sample_weight=weight)
    ours = fit_logistic(x, y, weight=weight, ridge=5).coef
    assert ours == fitted([*peer.intercept_, *peer.coef_[0]])


def test_rubins_rules_by_hand():
    pooled = rubin([[1.0], [2.0], [3.0]], [[0.5], [1.0], [1.5]])
    assert (pooled.estimate[0], pooled.se[0] ** 2, pooled.df[0]) == exactly((2, 7 / 3, 6.125))
    assert rubin([[1.0]], [[4.0]]).upper == fitted([1 + 2 * 1.959964])


@pytest.mark.parametrize("name", COMPETING_REGRESSION)
def test_fine_gray_matches_cmprsk(load_case, name):
    frame, blocks = load_case(name).load_regressions()
    terms = blocks["fine_gray_new"]["value"]["terms"]
    x = frame.select(term["term"] for term in terms).to_numpy()
    fit = fit_fine_gray(x, frame["time"], frame["event"])
    assert fit.coef == fitted([term["coef"] for term in terms])
    assert fit.se == fitted([term["se"] for term in terms])
