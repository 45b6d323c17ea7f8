import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import roc_curve

import finesse_sde as fs
from finesse_sde.core.errors import DataRefused, UsageError
from finesse_sde.evaluation.performance import performance_curves
from finesse_sde.stats.cox import fit_cox
from finesse_sde.stats.inference import Z95
from tests.evaluation.cohorts import HORIZON, cohort
from tests.stats.reference import BINARY, SURVIVAL, SURVIVAL_REGRESSION, exactly, fitted
from tests.stats.risks import absolute_risk

pytestmark = pytest.mark.filterwarnings("error")
TIMED = {"time": "time", "horizon": HORIZON}


def by_name(table):
    return {(model, metric): values for model, metric, *values in table.rows()}


def arguments(case):
    frame = pl.DataFrame({"old": case.risk("old"), "new": case.risk("new"), "event": case.event})
    if case.time is None:
        return {"frame": frame, "risks": ["old", "new"]}
    frame = frame.with_columns(time=case.time)
    return {"frame": frame, "risks": ["old", "new"], "time": "time", "horizon": case.horizon}


def assert_wald(found, estimate, se):
    assert (found[0], (found[2] - found[0]) / Z95) == fitted((estimate, se))


def assert_nri(found, expected):
    for kind in ("categorical", "continuous"):
        for ours, theirs in (
            ("", "nri"),
            ("_events", "nri_event"),
            ("_non_events", "nri_nonevent"),
        ):
            assert found["new", f"nri_{kind}{ours}"][0] == exactly(expected[kind][theirs])


@pytest.mark.parametrize("name", SURVIVAL)
def test_timed_metrics_match_r(load_case, name):
    case = load_case(name)
    reclassification = case["idi_nri_ipcw"]
    found = by_name(fs.evaluate(**arguments(case), cuts=reclassification["cuts"], bootstrap=0))
    assert found["new", "idi"][0] == exactly(reclassification["idi"])
    assert_nri(found, reclassification)
    for block, keys in (("auc", ["AUC"]), ("brier", ["Brier", "IPA"])):
        for row in case[block]["score"]:
            if row["times"] == case.horizon and row["model"] != "Null model":
                for key in keys:
                    assert found[row["model"], key.lower()][0] == exactly(row[key])
    (contrast,) = (row for row in case["auc"]["contrast"] if row["times"] == case.horizon)
    assert found["new", "delta_auc"] == fitted(
        [contrast[k] for k in ("delta.AUC", "lower", "upper")]
    )
    assert found["new", "delta_auc_p_value"][0] == fitted(contrast["p"])
    for model in ("old", "new"):
        expected = case["observed_expected"][model]
        assert found[model, "oe_ratio"] == pytest.approx(
            [expected[key] for key in ("ratio", "lower", "upper")], abs=1e-8
        )
        for metric in ("harrell", "uno"):
            expected = case["concordance"][model][f"{metric}_to_horizon"]
            assert found[model, f"{metric}_c"][0] == exactly(expected["c"])


@pytest.mark.parametrize("name", SURVIVAL_REGRESSION)
@pytest.mark.parametrize("model", ["old", "new"])
def test_calibration_under_censoring_matches_r(load_case, name, model):
    case = load_case(name)
    found = by_name(fs.evaluate(**arguments(case), bootstrap=0))
    expected = case["calibration_pseudo"][model]
    for term in ("intercept", "slope"):
        assert_wald(found[model, f"calibration_{term}"], expected[term], expected[f"{term}_se"])
    if "ici" in case.blocks:
        assert_wald(found[model, "hazard_slope"], *case["calibration_slope_cox"][model].values())
        for metric in ("ici", "e50", "e90"):
            assert found[model, metric][0] == fitted(case["ici"][model][metric])


@pytest.mark.parametrize("name", BINARY)
def test_binary_metrics_match_r(load_case, name):
    case = load_case(name)
    found = by_name(fs.evaluate(**arguments(case), cuts=case["nri"]["cuts"]))
    assert_nri(found, case["nri"])
    for metric, key in (("idi", "idi"), ("nri_continuous", "continuous_nri")):
        estimate, lower, upper = found["new", metric]
        assert estimate == exactly(case["idi"][key])
        assert (upper - lower) / (2 * Z95) == pytest.approx(case["idi"][f"{key}_se"], rel=0.1)
    for row in case["brier"]["score"][1:]:
        assert found[row["model"], "brier"] == exactly(
            [row[k] for k in ("Brier", "lower", "upper")]
        )
        assert found[row["model"], "ipa"][0] == exactly(row["IPA"])
    for model, expected in case["calibration"].items():
        assert found[model, "oe_ratio"][0] == exactly(expected["oe"])
        for term in ("intercept", "slope"):
            assert_wald(found[model, f"calibration_{term}"], expected[term], expected[f"{term}_se"])
    for model, rows in case["classification"].items():
        cuts = [row["threshold"] for row in rows]
        found = by_name(fs.evaluate(**arguments(case), cuts=cuts, bootstrap=0))
        for row in rows:
            for metric in ("sensitivity", "specificity", "accuracy", "ppv", "npv"):
                estimate = found[model, f"{metric}_at_{row['threshold']}"][0]
                assert estimate == (None if row[metric] is None else exactly(row[metric]))


@pytest.mark.parametrize("name", SURVIVAL + BINARY)
def test_decision_curves_match_r(load_case, name):
    case = load_case(name)
    rows = [row for row in case["net_benefit"] if row["variable"] != "none"]
    curve = performance_curves(
        **arguments(case), thresholds=[r["threshold"] for r in rows]
    ).decision
    for row in rows:
        everyone = row["variable"] == "all"
        point = curve.filter(
            model="old" if everyone else row["variable"], threshold=row["threshold"]
        )
        found = point["net_benefit_all" if everyone else "net_benefit"].item()
        assert found == (None if row["net_benefit"] is None else exactly(row["net_benefit"]))


@pytest.mark.parametrize("model", ["old", "new"])
def test_the_published_rotterdam_to_gbsg_validation_is_reproduced(shared, load_case, model):
    published = load_case("mclernon").whole["published"]
    terms, expected = published["coef_order"][model], published[model]
    rotterdam, gbsg = (
        pl.read_csv(shared / f"data/stats/{name}.csv", infer_schema_length=None)
        for name in ("rotterdam", "gbsg")
    )
    fit = fit_cox(rotterdam[terms], rotterdam["time5"], rotterdam["event5"])
    assert fit.coef == pytest.approx(expected["coef"], abs=1e-4)
    gbsg = gbsg.with_columns(risk=absolute_risk([fit], gbsg[terms], 5))
    found, just_short = (
        by_name(fs.evaluate(gbsg, "risk", "event5", "time5", horizon, [0.23]))
        for horizon in (5, 4.99)
    )
    found |= {key: just_short[key] for key in (("risk", "auc"), ("risk", "brier"), ("risk", "ipa"))}
    names = {"oe": "oe_ratio", "slope": "hazard_slope", "net_benefit_0.23": "net_benefit_at_0.23"}
    for key in ("harrell_c", "uno_c", "auc", "oe", "slope", "brier", "ipa", "net_benefit_0.23"):
        figures = np.atleast_1d(expected[key])
        if (model, key) == ("new", "slope"):
            # These limits have the other model's standard error, 0.1226. R's coxph gives 0.1160.
            figures = figures[:1]
        ours = found["risk", names.get(key, key)][: len(figures)]
        assert ours == pytest.approx(figures, abs=1e-3), key


def test_a_competing_event_is_not_the_outcome_in_a_decision_curve():
    frame = pl.DataFrame({"time": range(1, 7), "event": [2, 1, 2, 0, 0, 0], "risk": 0.5})
    point = performance_curves(frame, "risk", time="time", horizon=4, thresholds=[0.1]).decision
    assert point.select("net_benefit", "net_benefit_all").row(0) == exactly((2 / 27, 2 / 27))


def test_follow_up_cut_at_the_horizon_changes_nothing():
    whole = cohort(500)
    cut = whole.with_columns(
        pl.col("time").clip(upper_bound=HORIZON), pl.col("event") * (pl.col("time") <= HORIZON)
    )
    assert fs.evaluate(cut, ["old", "new"], **TIMED).equals(
        fs.evaluate(whole, ["old", "new"], **TIMED)
    )


def test_the_roc_curve_matches_scikit_learn():
    frame = cohort(400).with_columns(pl.col("new").round(2), pl.col("event") == 1)
    curve = performance_curves(frame, "new").roc.reverse()
    false, true, _ = roc_curve(frame["event"], frame["new"], drop_intermediate=False)
    assert curve["sensitivity"].to_numpy() == exactly(true[1:])
    assert curve["specificity"].to_numpy() == exactly(1 - false[1:])


def test_true_risks_are_well_calibrated_in_a_large_cohort_within_bounded_memory():
    frame = cohort(50_000)
    tracemalloc.start()
    found = by_name(fs.evaluate(frame, ["old", "new"], **TIMED))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
    truth = {"oe_ratio": 1, "calibration_slope": 1, "calibration_intercept": 0, "ici": 0}
    for metric, value in truth.items():
        assert found["new", metric][0] == pytest.approx(value, abs=0.03)
    assert found["new", "delta_auc"][1] > 0
    curves = performance_curves(frame, "new", **TIMED)
    for curve in (curves.calibration_groups, curves.calibration):
        assert curve["observed"].to_numpy() == pytest.approx(curve["predicted"], abs=0.03)


@pytest.mark.slow
def test_intervals_cover_the_truth_95_times_in_100():
    truth = fs.evaluate(cohort(400_000, seed=1000), ["old", "new"], **TIMED, bootstrap=0)
    tables = [
        fs.evaluate(cohort(1500, seed), ["old", "new"], **TIMED, seed=10_000 + seed)
        for seed in range(400)
    ]
    coverage = (
        pl.concat(tables)
        .drop_nulls()
        .join(truth, on=["model", "metric"], suffix="_true")
        .group_by("model", "metric")
        .agg(covered=pl.col("estimate_true").is_between("lower", "upper").mean())
    )
    assert coverage.filter(~pl.col("covered").is_between(0.91, 0.99)).rows() == []


def test_the_seed_moves_only_the_bootstrap_limits():
    first, again, other = (
        fs.evaluate(cohort(300), ["old", "new"], **TIMED, seed=seed) for seed in (1, 1, 2)
    )
    assert first.columns == ["model", "metric", "estimate", "lower", "upper"]
    assert not first.select("model", "metric").is_duplicated().any()
    assert first.equals(again)
    assert first["estimate"].equals(other["estimate"])
    assert not first["lower"].equals(other["lower"])


def test_pandas_gives_the_same_table():
    frame = cohort(200)
    expected = fs.evaluate(frame, ["old", "new"], **TIMED)
    shuffled_index = frame.to_pandas().set_axis(range(200, 0, -1))
    for other in (shuffled_index, shuffled_index.convert_dtypes(), shuffled_index.astype(object)):
        assert fs.evaluate(other, ["old", "new"], **TIMED).equals(expected)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.integers(0, 5), st.integers(0, 2), *[st.sampled_from([0, 0.1, 0.5, 1.0])] * 2),
        max_size=10,
    ),
    st.booleans(),
)
def test_tiny_tied_and_extreme_inputs_give_numbers_or_nulls(rows, timed):
    rows = [(1, 1, 0.5, 0.5), (4, 0, 0.5, 0.5), *rows]
    frame = pl.DataFrame(rows, ["time", "event", "old", "new"], orient="row")
    when = {"time": "time", "horizon": 3} if timed else {}
    table = fs.evaluate(frame, ["old", "new"], **when, bootstrap=20)
    assert (
        table.select(pl.col("estimate", "lower", "upper").is_finite().all()).row(0) == (True,) * 3
    )
    assert not (table["lower"] > table["upper"]).any()
    assert table.filter(pl.col("metric").is_in(["auc", "brier", "idi"]))["estimate"].count() == 5
    assert performance_curves(frame, "new", **when, thresholds=[0.1]).roc["sensitivity"][0] == 1


def test_binary_proportions_have_wilsons_interval_even_at_100_percent():
    frame = pl.DataFrame({"event": [1] * 12 + [0] * 30, "risk": [0.9] * 19 + [0.1] * 23})
    found = by_name(fs.evaluate(frame, "risk", cuts=[0.5]))
    for metric, right, total in (("sensitivity", 12, 12), ("specificity", 23, 30), ("ppv", 12, 19)):
        limits = binomtest(right, total).proportion_ci(method="wilson")
        assert found["risk", f"{metric}_at_0.5"] == exactly([right / total, *limits])


def test_risks_of_exactly_0_and_1_have_a_slope_near_zero():
    frame = cohort(600).with_columns((pl.col("new") > 0.2).cast(pl.Float64))
    for when in ({}, TIMED):
        assert 0 < by_name(fs.evaluate(frame, "new", **when))["new", "calibration_slope"][0] < 0.2


def test_a_constant_risk_has_no_slope():
    found = by_name(fs.evaluate(cohort(200).with_columns(new=0.2), "new", **TIMED))
    assert found["new", "auc"][0] == exactly(0.5)
    assert found["new", "calibration_slope"] == [None] * 3


MARKER = 9990001234


@pytest.mark.parametrize(
    ("columns", "changes", "error", "message"),
    [
        ({"new": float(MARKER)}, {}, DataRefused, "new is outside 0 to 1"),
        ({"new": pl.lit(str(MARKER))}, {}, DataRefused, "new does not hold numbers"),
        ({"new": pl.col("new").shift()}, {}, DataRefused, "missing or infinite in 1 of 50 rows"),
        ({"time": np.inf}, {}, DataRefused, "time is missing or infinite"),
        ({"time": -MARKER}, {}, DataRefused, "time is negative"),
        ({"time": pl.duration(days=3)}, {}, DataRefused, "time does not hold numbers"),
        ({"event": MARKER}, {}, DataRefused, "is not 0, 1 or 2"),
        ({"event": 0}, {}, DataRefused, "nobody had the event"),
        ({"event": 1}, {"time": None, "horizon": None}, DataRefused, "nobody was free"),
        (
            {"event": pl.col("event") % 2 + 1},
            {"time": None, "horizon": None},
            DataRefused,
            "1 and 2",
        ),
        ({"event": 0}, {"horizon": 3650}, DataRefused, "same unit"),
        ({}, {"horizon": None}, UsageError, "both"),
        ({}, {"time": None}, UsageError, "both"),
        ({}, {"horizon": [1, 2]}, UsageError, "one positive number"),
        ({}, {"risks": []}, UsageError, "one or more"),
        ({}, {"risks": ["new", "new"]}, UsageError, "twice"),
        ({}, {"risks": ["newer"]}, UsageError, "no column named newer"),
        ({}, {"event": [MARKER]}, UsageError, "not their values"),
        ({}, {"cuts": [10, 20]}, UsageError, "between 0 and 1"),
        ({}, {"bootstrap": 10**9}, UsageError, "whole number"),
        ({}, {"seed": -1}, UsageError, "whole number"),
        ({}, {"frame": [MARKER]}, UsageError, "DataFrame"),
        ({}, {"frame": pd.DataFrame({"old": []})}, DataRefused, "no rows"),
    ],
)
@pytest.mark.parametrize("library", [pl.DataFrame.clone, pl.DataFrame.to_pandas])
def test_bad_input_is_explained_without_its_values(library, columns, changes, error, message):
    frame = library(cohort(50).with_columns(**columns))
    with pytest.raises(error, match=message) as raised:
        fs.evaluate(**{"frame": frame, "risks": ["old", "new"], **TIMED, **changes})
    assert str(MARKER) not in str(raised.value)


def test_times_with_status_coded_1_and_2_bring_a_warning():
    frame = cohort(200).with_columns(event=1 + (pl.col("event") == 1))
    with pytest.warns(UserWarning, match="only 1 and 2"):
        fs.evaluate(frame, "new", **TIMED, bootstrap=0)
