import numpy as np
import polars as pl
import pytest

import finesse_sde as fs
from finesse_sde.core.errors import DataRefused, UsageError
from finesse_sde.models.selection import InformationSelector, selection_stability
from finesse_sde.models.target import Target
from tests.models.cohorts import simulate


@pytest.mark.parametrize("name", ["synthetic_features", "gbsg", "mgus2", "stress_echo"])
@pytest.mark.parametrize("method", ["jmim", "mrmr"])
def test_order_matches_praznik(load_case, name, method):
    case = load_case(name)
    reference = case["feature_selection"]
    frame = pl.read_csv(case.directory / reference["file"])
    order = reference[method]["order"]
    assert fs.rank_features(frame, target="y", method=method)[: len(order)] == order
    assert fs.rank_features(frame[frame.columns[::-1]], "y", method, k=len(order)) == order
    assert fs.rank_features(frame.to_pandas(), "y", method, k=len(order)) == order


def test_jmim_finds_a_pair_that_only_matters_together():
    random = np.random.default_rng(0)
    first, second, noise = random.random((3, 2000)) < np.array([[0.5], [0.6], [0.5]])
    frame = pl.DataFrame({"noise": noise, "a": first, "b": second, "y": first ^ second})
    assert fs.rank_features(frame) == ["a", "b", "noise"]


def test_measurements_text_and_gaps_are_ranked_as_they_come():
    frame, _, risk = simulate(3000, missing=0.2)
    frame = frame.with_columns(y=np.random.default_rng(0).random(3000) < risk, empty=None)
    for table in (frame, frame.to_pandas()):
        assert set(fs.rank_features(table, method="mrmr")) == set(frame.columns) - {"y"}
        assert fs.rank_features(table)[0] in ("age", "pressure")


def test_a_value_shared_by_most_patients_still_parts_them():
    random = np.random.default_rng(0)
    abnormal = random.random(1000) < 0.1
    frame = pl.DataFrame(
        {
            "noise": random.normal(size=1000),
            "score": np.where(abnormal, random.random(1000), 1.0),
            "y": abnormal,
        }
    )
    assert fs.rank_features(frame)[0] == "score"


def test_mistakes_are_named():
    frame = pl.DataFrame({"a": [1, 2], "y": [0, None]})
    with pytest.raises(UsageError, match="no column `z`"):
        fs.rank_features(frame, target="z")
    with pytest.raises(UsageError, match="jmim"):
        fs.rank_features(frame, method="lasso")
    with pytest.raises(DataRefused, match="every row"):
        fs.rank_features(frame)


def test_the_selector_of_jobs_prefers_a_real_flag_to_noise_with_many_levels():
    random = np.random.default_rng(1)
    flag = random.random(600) < 0.5
    event = (random.random(600) < np.where(flag, 0.36, 0.22)).astype(int)
    noise = {f"noise{k}": random.choice(list("abcdefghijklmnopqrst"), 600) for k in range(3)}
    frame = pl.DataFrame(noise | {"flag": flag})
    assert fs.rank_features(frame.with_columns(y=event))[0] != "flag"
    assert InformationSelector(count=1)(frame, Target(event)) == ["flag"]


def test_kept_predictors_come_first():
    frame, target, _ = simulate(1500)
    assert "noise" not in InformationSelector(count=2)(frame, target)
    assert InformationSelector(count=2, keep=("noise",))(frame, target)[0] == "noise"


def test_stability_is_one_for_agreement_and_zero_for_chance():
    names = [f"x{k}" for k in range(40)]
    random = np.random.default_rng(0)
    assert selection_stability([names[:5]] * 3, names) == 1
    by_chance = [random.choice(names, 10, replace=False).tolist() for _ in range(200)]
    assert selection_stability(by_chance, names) == pytest.approx(0, abs=0.01)


def test_ranking_takes_lazy_frames_and_columns_of_mixed_types():
    frame = pl.DataFrame({"noise": [0, 0, 1, 1], "grade": [1, 2, 1, 2], "y": [0, 1, 0, 1]})
    mixed = frame.to_pandas().assign(grade=[1, "2a", 1, "2a"])
    assert fs.rank_features(frame.lazy()) == fs.rank_features(mixed) == ["grade", "noise"]


def test_ranking_explains_ordinary_slips():
    frame = pl.DataFrame({"x": [0, 1], "y": [0, 1]})
    with pytest.raises(UsageError, match="Polars or pandas"):
        fs.rank_features(frame.to_numpy())
    with pytest.raises(UsageError, match="name of a column"):
        fs.rank_features(frame, target=frame["y"])
    with pytest.raises(DataRefused, match="the same in every row"):
        fs.rank_features(frame.with_columns(y=1))
