import itertools
import math

import lightgbm
import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from finesse_sde.models.calibration import Calibration
from finesse_sde.models.explanation import explain
from finesse_sde.models.forests import read_lightgbm
from finesse_sde.models.inputs import Input, owners
from finesse_sde.models.preprocessing import Preprocessing
from finesse_sde.models.risk_model import RiskModel
from finesse_sde.models.training import fit_model
from finesse_sde.settings.analysis import FAMILY_NAMES
from tests.models.cohorts import quick, simulate


@pytest.mark.parametrize("family", FAMILY_NAMES)
def test_values_add_up_to_the_risk_in_the_predictors_own_names(family):
    frame, target, _ = simulate(1200, missing=0.1)
    model = fit_model(frame, target, family, quick(imputation="multiple", imputations=2))
    patients = frame[:40]
    explained = explain(model, patients)
    assert sorted(explained.values.columns) == sorted(frame.columns)
    totals = explained.base + explained.values.to_numpy().sum(axis=1)
    assert totals == pytest.approx(model.predict(patients))
    heavy = patients["smoking"] == "heavy"
    assert explained.values["smoking"].filter(heavy).mean() > 0
    assert explain(model, patients[3:4]).values.row(0) == pytest.approx(explained.values.row(3))


def test_sampled_values_are_near_shapley_values_by_definition():
    frame, target, _ = simulate(1500)
    model = fit_model(frame, target, "neural_net", quick())
    owner, count = owners(model.inputs), len(model.inputs)
    patients = model.preprocessing.transform(frame[:10])

    def worth(patient, known):
        return model.risk(np.where(np.isin(owner, known), patient, model.reference)).mean()

    exact = np.zeros((len(patients), count))
    for (row, patient), place in itertools.product(enumerate(patients), range(count)):
        others = [other for other in range(count) if other != place]
        for size in range(count):
            for known in itertools.combinations(others, size):
                gain = worth(patient, [*known, place]) - worth(patient, known)
                exact[row, place] += gain / (count * math.comb(count - 1, size))
    assert explain(model, frame[:10]).values.to_numpy() == pytest.approx(exact, abs=0.005)


def test_tree_values_are_lightgbms_own_on_the_scale_of_risk():
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 3))
    data = lightgbm.Dataset(x, x[:, 0] * x[:, 1] + x[:, 2] > 0.5)
    booster = lightgbm.train({"objective": "binary", "verbosity": -1, "num_threads": 1}, data, 10)
    trees = read_lightgbm(booster.model_to_string(), "log_odds")
    inputs = Preprocessing([Input(name, "number") for name in "abc"])
    model = RiskModel("gradient_boosting", None, {}, inputs, [trees], Calibration(0, 1), x[:2])
    explained = explain(model, pl.DataFrame(x[:20], list("abc")))
    theirs = booster.predict(x[:20], pred_contrib=True)
    assert explained.base == pytest.approx(expit(theirs[0, -1]))
    scale = (booster.predict(x[:20]) - explained.base) / theirs[:, :-1].sum(axis=1)
    assert explained.values.to_numpy() == pytest.approx(theirs[:, :-1] * scale[:, None])
