import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from finesse_sde.core.errors import DataRefused
from finesse_sde.stats.censoring import HorizonOutcome, reaches
from finesse_sde.stats.concordance import harrell_c, uno_c
from finesse_sde.stats.scores import auc, brier, weighted_auc, weighted_brier
from finesse_sde.stats.survival import aalen_johansen
from tests.stats.reference import BINARY, SURVIVAL, exactly
from tests.stats.strategies import patients


@pytest.mark.parametrize("name", SURVIVAL)
@pytest.mark.parametrize(("metric", "key"), [(auc, "AUC"), (brier, "Brier")])
def test_scores_and_contrasts_match_riskregression(load_case, name, metric, key):
    case = load_case(name)

    def score(model, horizon):
        outcome = HorizonOutcome(case.event, case.time, horizon)
        return metric(outcome.risk if model == "Null model" else case.risk(model, horizon), outcome)

    for row in case[key.lower()]["score"]:
        estimate = score(row["model"], row["times"]).estimate
        assert estimate.value == exactly(row[key])
        assert estimate.se == pytest.approx(row["se"], rel=1e-3)
    for row in case[key.lower()]["contrast"]:
        change = score(row["model"], row["times"]) - score(row["reference"], row["times"])
        assert change.value == exactly(row[f"delta.{key}"])
        assert change.estimate.se == pytest.approx(row["se"], rel=1e-3)


@pytest.mark.parametrize("name", BINARY)
def test_delong_matches_proc(load_case, name):
    case = load_case(name)
    scores = {model: auc(case.risk(model), HorizonOutcome(case.event)) for model in ("old", "new")}
    for model, score in scores.items():
        expected = case["auc_delong"][model]
        assert (score.value, score.estimate.se) == exactly((expected["auc"], expected["se"]))
        assert weighted_auc(case.risk(model), case.event) == exactly(expected["auc"])
    change, paired = (scores["new"] - scores["old"]).estimate, case["auc_delong"]["paired"]
    assert (change.lower, change.upper, change.p) == exactly(
        (paired["lower"], paired["upper"], paired["p"])
    )


@pytest.mark.parametrize("name", SURVIVAL)
def test_concordance_matches_r(load_case, name):
    case = load_case(name)
    for model, expected in case["concordance"].items():
        data = (case.time, case.event, case.risk(model))
        for key, score in {
            "harrell": harrell_c(*data),
            "harrell_to_horizon": harrell_c(*data, case.horizon),
            "uno_to_horizon": uno_c(*data, case.horizon),
        }.items():
            assert (score.value, score.estimate.se) == exactly(
                (expected[key]["c"], expected[key]["se"])
            )


@given(patients)
def test_harrells_c_equals_a_count_of_every_pair(data):
    time, event, risk = data
    pairs = [
        (np.sign(risk[i] - risk[j]) + 1) / 2
        for i in np.flatnonzero(event == 1)
        for j in range(len(time))
        if time[j] > time[i] or (time[j] == time[i] and event[j] != 1)
    ]
    assert harrell_c(time, event, risk).value == exactly(np.mean(pairs) if pairs else None)


@given(patients, st.integers(0, 7))
def test_weights_sum_to_n_and_give_the_aalen_johansen_risk(data, horizon):
    time, event, _ = data
    expected = aalen_johansen(time, event).at(horizon).estimate[0]
    assert reaches(time, event, horizon) == np.isfinite(expected)
    if np.isfinite(expected):
        outcome = HorizonOutcome(event, time, horizon)
        assert (outcome.weight.sum(), outcome.risk) == exactly((len(time), expected))


def test_unos_c_follows_r_when_an_event_ties_with_a_censoring():
    data = (
        [11, 11, 26, 89, 128, 299, 300],
        [1, 0, 0, 1, 0, 1, 0],
        [-0.02, 1.2, -0.56, -1.33, -0.81, 1.02, -1.29],
    )
    assert uno_c(*data, 298).value == pytest.approx(0.3137, abs=5e-5)
    assert uno_c(*data, 299).value == pytest.approx(0.5088, abs=5e-5)


def test_a_patient_may_be_followed_longer_than_any_training_patient():
    outcome = HorizonOutcome([1, 0, 1, 1], [1, 3, 2, 9], 2.5)
    risk = [0.9, 0.2, 0.8, 0.1]
    assert weighted_auc(risk, outcome.case, outcome.weight) == 1
    assert weighted_brier(risk, outcome.case, outcome.weight) == exactly(0.025)


def censoring_weights(time, event, horizon):
    return HorizonOutcome(event, time, horizon).weight


def test_follow_up_cut_at_the_horizon_weighs_as_if_uncut():
    cut = censoring_weights([1, 2, 3, 5, 5], [1, 0, 1, 0, 0], 5)
    assert cut == exactly(censoring_weights([1, 2, 3, 6, 8], [1, 0, 1, 0, 1], 5))
    assert censoring_weights([1, 2, 5, 5], [1, 1, 0, 0], 5) == exactly([1, 1, 1, 1])


def test_a_horizon_beyond_follow_up_is_refused():
    with pytest.raises(DataRefused, match="earlier horizon"):
        censoring_weights([1, 2, 5], [1, 1, 0], 6)


def test_a_few_stragglers_do_not_stand_in_for_everyone_followed_to_the_horizon():
    # A 12-month study, in whole months, in which one patient was last seen a month late.
    time = np.array([3] * 20 + [12] * 79 + [13])
    risk = np.array([0.5] * 20 + [0.1] * 79 + [0.9])
    outcome = HorizonOutcome(time == 3, time, 12)
    assert outcome.weight.tolist() == [1] * 100
    assert auc(risk, outcome).value == pytest.approx(79 / 80)
