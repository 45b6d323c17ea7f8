import polars as pl
import pytest

import finesse_sde as fs
from finesse_sde.evaluation.assessment import assess
from finesse_sde.evaluation.validation import POOLED, Model
from finesse_sde.results.kinds import AnalystOnly, Metrics
from tests.evaluation.cohorts import HORIZON, validation

VALUES = ["metric", "estimate", "lower", "upper"]


@pytest.fixture(scope="module")
def assessment():
    return assess(validation())


def result(assessment, table):
    (found,) = (each for each in assessment.results if each.name == f"performance_test_{table}")
    return found


def assert_as_evaluate(found, rows, risks):
    expected = fs.evaluate(rows, risks, time="time", horizon=HORIZON, bootstrap=100)
    both = found.select(VALUES).join(expected.filter(model=risks[-1]), on="metric")
    assert len(both) == len(found) > 5
    for column in VALUES[1:]:
        assert both[column].to_list() == pytest.approx(both[f"{column}_right"].to_list())


def test_each_split_is_judged_on_its_own_patients(assessment):
    assert not assessment.performance.select("model", "split", "metric").is_duplicated().any()
    for split in ("cv", "holdout"):
        found = assessment.performance.filter(split=split, model="new")
        assert_as_evaluate(found, validation().predictions.filter(split=split), ["old", "new"])


def test_every_model_is_evaluated_on_the_patients_that_all_of_them_scored():
    rows = validation(400).predictions
    rows = rows.with_columns(partial=pl.when(pl.int_range(400) % 50 > 0).then("old"))
    performance = assess(validation(predictions=rows, groupings=[])).performance
    assert set(performance.select("split", "n").rows()) == {("cv", 313), ("holdout", 79)}
    scored_rows = rows.filter(split="cv").drop_nulls("partial")
    assert_as_evaluate(performance.filter(split="cv", model="new"), scored_rows, ["old", "new"])


def test_a_sparse_baseline_is_compared_on_the_patients_that_it_scored(assessment):
    comparisons = result(assessment, "comparisons")
    found = comparisons.values.filter(split="cv", model="new", reference="partial")
    rows = validation().predictions.filter(split="cv").drop_nulls("partial")
    assert_as_evaluate(found, rows, ["partial", "new"])
    behind = comparisons.people.filter(found["subset"].unique().item())
    assert behind["study_id"].equals(rows["study_id"])
    assert (behind["event"] == 1).sum() == len(rows.filter(pl.col("time") <= HORIZON, event=1))


def test_subgroups_use_out_of_fold_predictions_and_pool_rare_levels(assessment):
    values = result(assessment, "subgroups").values
    rows = validation().predictions.filter(split="cv", sex="female")
    found = values.filter(pl.col("reference").is_null(), group="female", model="new")
    assert_as_evaluate(found, rows, ["new"])
    assert set(values["group"]) == {"female", "male", "north", "south", POOLED}
    assert values.filter(group=POOLED)["estimate"].is_null().all()
    # Fewer rows would tell a reader of the pack that a withheld group has under five events.
    assert values["group"].value_counts()["count"].n_unique() == 1


def test_fractions_of_the_event_count_stay_with_the_analyst(assessment):
    handed_over = {
        metric
        for each in assessment.results
        if isinstance(each, Metrics)
        for metric in each.values["metric"]
    }
    details = result(assessment, "details")
    assert isinstance(details, AnalystOnly)
    assert {"sensitivity", "ppv", "nri_categorical_events", "e90"} <= set(details.table["metric"])
    assert not handed_over & set(details.table["metric"])


def test_a_split_without_events_is_reported_not_fatal():
    rows = validation(300).predictions.with_columns(pl.col("event") * (pl.col("split") == "cv"))
    assessment = assess(validation(predictions=rows))
    assert assessment.performance.filter(split="holdout")["estimate"].is_null().all()
    assert ["held-out" in warning for warning in assessment.warnings] == [True]


def test_a_baseline_that_scored_nobody_is_reported_not_fatal():
    rows = validation(300).predictions.with_columns(partial=pl.lit(None, pl.Float64))
    assessment = assess(validation(predictions=rows))
    assert assessment.performance.filter(model="partial")["n"].max() == 0
    assert "partial" not in result(assessment, "bands").models


def test_a_person_may_be_in_two_splits_and_pairs_may_be_chosen():
    rows = validation(300, timed=False).predictions
    twice = pl.concat(rows.with_columns(split=pl.lit(split)) for split in ("train", "external"))
    assessment = assess(
        validation(
            timed=False,
            predictions=twice,
            models=[Model("old", "Old"), Model("new", "New")],
            comparisons=[("old", "new")],
            detailed_split="external",
        )
    )
    assert len(result(assessment, "metrics").people) == 300
    gains = assessment.performance.filter(metric="delta_auc")
    assert gains.select("model", "reference", "n").rows() == [("old", "new", 300)] * 2
    assert gains["estimate"].max() < 0
