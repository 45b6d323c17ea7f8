import lightgbm
import numpy as np
import polars as pl
import pytest

from finesse_sde.models.forests import grow_survival_forest, read_lightgbm
from finesse_sde.models.target import Target
from finesse_sde.models.training import fit_model
from finesse_sde.stats.concordance import harrell_c
from finesse_sde.stats.scores import weighted_auc, weighted_brier
from finesse_sde.stats.survival import aalen_johansen
from tests.models.cohorts import HORIZON, quick, simulate


@pytest.mark.parametrize("leaf_patients", [5, 400])
def test_trees_as_arrays_predict_what_lightgbm_does(leaf_patients):
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 4)).round(1)
    options = {"objective": "binary", "min_data_in_leaf": leaf_patients, "num_threads": 1}
    data = lightgbm.Dataset(x, x[:, 0] * x[:, 1] + random.normal(size=500) > 0.5)
    booster = lightgbm.train(options | {"verbosity": -1, "feature_pre_filter": False}, data, 20)
    trees = read_lightgbm(booster.model_to_string(), "log_odds")
    assert trees.total(x) == pytest.approx(booster.predict(x, raw_score=True), abs=1e-12)


def test_a_survival_leaf_holds_the_aalen_johansen_risk():
    frame, target, _ = simulate(3000)
    x = frame["diabetes"].cast(float).to_numpy()[:, None]
    forest = grow_survival_forest(x, target, 0, 5, leaf_patients=15, feature_share=1)
    for level in (0.0, 1.0):
        rows = x[:, 0] == level
        exact = aalen_johansen(target.time[rows], target.event[rows]).at([HORIZON]).estimate
        assert forest.total(np.array([[level]])) == pytest.approx(exact, abs=0.003)


def test_the_survival_forest_lies_in_the_band_of_ranger_and_randomforestsrc(shared, load_case):
    band = load_case("gbsg")["random_survival_forest"]
    rotterdam, gbsg = (pl.read_csv(shared / f"data/stats/{n}.csv") for n in ("rotterdam", "gbsg"))
    target = Target(rotterdam["event5"].to_numpy(), rotterdam["time5"].to_numpy(), 5.0)
    model = fit_model(rotterdam[band["predictors"]], target, "survival_forest", quick())
    risk = model.predict(gbsg)
    new = Target(gbsg["rfs"].to_numpy(), gbsg["ryear"].to_numpy(), 5.0)
    ours = {
        "harrell_c": (harrell_c(new.time, new.event, risk, 5.0).value, 0.02),
        "auc": (weighted_auc(risk, new.cases, new.weights), 0.02),
        "brier": (weighted_brier(risk, new.cases, new.weights), 0.01),
    }
    for peer in ("ranger", "randomForestSRC"):
        theirs = {row["metric"]: row["mean"] for row in band[peer]}
        for metric, (value, tolerance) in ours.items():
            assert value == pytest.approx(theirs[metric], abs=tolerance)
