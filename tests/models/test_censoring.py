"""Censoring that depends on the test's date, and so on a predictor without any effect."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import finesse_sde as fs
from finesse_sde.core.errors import DataRefused
from finesse_sde.models.censoring_strata import stratify_censoring
from finesse_sde.models.cohort import linked_outcome
from finesse_sde.models.question import Question
from finesse_sde.models.target import Target
from finesse_sde.models.training import fit_model
from finesse_sde.models.validation import validate
from finesse_sde.results.bands import Observed
from finesse_sde.results.kinds import RiskBands
from finesse_sde.results.storage import load_results
from finesse_sde.settings.job import load_job
from finesse_sde.stats.bootstrap import weighted_means
from finesse_sde.stats.calibration import pseudo_values
from finesse_sde.stats.censoring import HorizonOutcome
from finesse_sde.stats.scores import auc
from finesse_sde.stats.survival import aalen_johansen
from tests.models.cohorts import quick, simulate

HORIZON = 10.0


def simulate_staggered_entry(patient_count, seed):
    """Tests run from 2004 to 2018, and follow-up to March 2024. Only `age` has an effect."""
    random = np.random.default_rng(seed)
    year, age = random.uniform(2004, 2019, patient_count), random.normal(size=patient_count)
    flag = random.random(patient_count) < np.where(year >= 2014, 0.9, 0.1)
    hazard = 0.02 * np.exp(0.7 * age)
    first_time, potential_time = random.exponential(1 / (hazard + 0.02)), 2024.25 - year
    cause = np.where(random.random(patient_count) < hazard / (hazard + 0.02), 1, 2)
    time = np.minimum(first_time, potential_time)
    target = Target(cause * (first_time == time), time, HORIZON)
    return pl.DataFrame({"age": age, "flag": flag}), target, year


def link_outcome(target, year):
    def to_dates(years):
        return pl.Series(np.round((years - 1970) * 365.25).astype(np.int32)).cast(pl.Date)

    people = pl.DataFrame({"se_date": to_dates(year)}).with_columns(
        study_id=pl.int_range(pl.len()).cast(pl.String)
    )
    follow_up = people.with_columns(
        outcome=pl.lit("mi"),
        status=np.array(["censored", "event", "competing_death"])[target.event],
        end_date=to_dates(year + target.time),
    )
    return linked_outcome("mi", "MI", people, follow_up.lazy())


def compute_flag_risk_ratio(model, frame):
    flagged, unflagged = (model.predict(frame.with_columns(flag=v)).mean() for v in (True, False))
    return flagged / unflagged


@pytest.mark.parametrize("is_linked", [True, False])
@pytest.mark.parametrize(
    "family",
    [
        "logistic",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("cox", "gradient_boosting", "survival_forest")
        ),
    ],
)
def test_a_flag_of_late_tests_does_not_shift_predicted_risk(family, is_linked):
    ratios = []
    for seed in range(8):
        frame, target, year = simulate_staggered_entry(4000, seed)
        if is_linked:
            target = Question(link_outcome(target, year), HORIZON).target
        ratios.append(compute_flag_risk_ratio(fit_model(frame, target, family, quick()), frame))
    assert np.mean(ratios) == pytest.approx(1, abs=0.07)


def test_a_linked_cohort_is_predicted_in_full_but_learned_from_early_tests_only():
    frame, target, year = simulate_staggered_entry(1500, 0)
    target = Question(link_outcome(target, year), HORIZON).target
    frame = frame.with_columns(qrisk3=10 + pl.col("age"), se_positive=pl.col("flag"))
    results = [
        validate(
            frame,
            replace(target, event=event),
            ["logistic"],
            quick(),
            folds=np.arange(1500) % 3 - 1,
            baselines=["qrisk3_recalibrated", "test_positivity"],
        )
        for event in (target.event, np.where(year > 2014.26, 1, target.event))
    ]
    assert results[0].evaluated[year < 2014.24].all()
    assert not results[0].evaluated[year > 2014.26].any()
    assert results[0].choice == results[1].choice
    for name, risk in results[0].risks.items():
        assert np.isfinite(risk).all()
        assert risk.tolist() == results[1].risks[name].tolist()


def test_a_horizon_that_too_few_can_reach_is_refused_with_the_reason():
    frame, target, year = simulate_staggered_entry(1000, 0)
    outcome = link_outcome(target, year)
    assert (outcome.potential_time >= 20).sum() < 25
    with pytest.raises(DataRefused, match="whose follow-up could reach the horizon"):
        fit_model(frame, Question(outcome, 20.0).target, "logistic", quick())


def test_independent_censoring_keeps_the_kaplan_meier_weights():
    cohorts = (simulate(1000, seed, missing=0.2) for seed in range(100))
    strata = [stratify_censoring(frame, target).censoring_strata for frame, target, _ in cohorts]
    assert sum(values is not None for values in strata) <= 2


@pytest.mark.parametrize("kind", ["number", "category", "missing", "tick", "five_weak_flags"])
def test_weights_are_balanced_whichever_predictor_marks_the_late_tests(kind):
    frame, target, year = simulate_staggered_entry(8000, 1)
    random, marker = np.random.default_rng(1), frame["flag"].to_numpy()
    if kind == "number":
        frame = frame.with_columns(flag=(drift := year + random.normal(0, 4, 8000)))
        marker = drift > 2014
    elif kind == "five_weak_flags":
        flags = random.random((8000, 5)) < np.where(year >= 2014, 0.65, 0.35)[:, None]
        frame, marker = frame.drop("flag").hstack(pl.DataFrame(flags)), flags.sum(axis=1) >= 4
    else:
        otherwise = pl.when(pl.col("age") > 0).then(pl.lit("b")).otherwise(pl.lit("c"))
        column = {
            "category": pl.when("flag").then(pl.lit("a")).otherwise(otherwise),
            "missing": pl.when("flag").then(pl.Series(random.normal(size=8000))),
            "tick": pl.when("flag").then(True),
        }
        frame = frame.with_columns(flag=column[kind])
    assert target.weights[marker].mean() < 0.75
    weights = stratify_censoring(frame, target).weights
    assert weights[marker].mean() == pytest.approx(1, abs=0.05)


def test_a_group_that_never_reaches_the_horizon_is_excluded():
    frame, target, year = simulate_staggered_entry(2000, 0)
    stratified = stratify_censoring(frame.with_columns(flag=year > 2015), target)
    assert stratified.eligible.tolist() == (year <= 2015).tolist()


def test_stratified_estimates_are_those_of_each_stratum_combined():
    frame, target, _ = simulate_staggered_entry(3000, 2)
    flag, risk = frame["flag"].to_numpy(), frame["age"].to_numpy()
    outcome = HorizonOutcome(target.event, target.time, HORIZON, flag.astype(int))
    curves = [aalen_johansen(target.time[m], target.event[m]).at(HORIZON) for m in (flag, ~flag)]
    fractions = np.array([flag.mean(), 1 - flag.mean()])
    expected = fractions @ [curve.estimate[0] for curve in curves]
    expected_error = np.linalg.norm(fractions * [curve.se[0] for curve in curves])
    overall = outcome.risk_among(np.ones(3000, bool))
    means = weighted_means(risk, outcome, 1000, seed=0)
    assert [outcome.risk, overall.estimate[0], means.risk[0]] == pytest.approx([expected] * 3)
    assert pseudo_values(outcome).mean() == pytest.approx(expected)
    assert [overall.se[0], means.risk[1:].std()] == pytest.approx([expected_error] * 2, rel=0.07)


def test_stratified_auc_limits_match_the_spread_between_cohorts():
    estimates = []
    for seed in range(200):
        frame, target, _ = simulate_staggered_entry(1500, seed)
        flag = frame["flag"].to_numpy().astype(int)
        estimates.append(auc(flag, replace(target, censoring_strata=flag).outcome).estimate)
    values = [estimate.value for estimate in estimates]
    assert np.mean(values) == pytest.approx(0.5, abs=0.005)
    assert np.mean([e.se for e in estimates]) == pytest.approx(np.std(values), rel=0.15)


def test_a_ready_table_is_evaluated_with_the_modelled_censoring(tmp_path):
    frame, target, _ = simulate_staggered_entry(2000, 0)
    frame.with_columns(event=target.event, time=target.time).write_csv(tmp_path / "table.csv")
    table = {"path": "table.csv", "event": "event", "time": "time", "predictors": ["age", "flag"]}
    analysis = {"models": ["logistic"], "horizons": [10], "trials": 1, "bootstrap": 20}
    job = {"name": "study", "inputs": {"table": table}, "analysis": analysis | {"workers": 1}}
    (tmp_path / "job.yaml").write_text(json.dumps(job), "utf-8")
    fs.run(tmp_path / "job.yaml", "evaluate", quiet=True)
    restricted = load_job(tmp_path / "job.yaml").folder.restricted
    rows = pl.read_parquet(restricted / "predictions.parquet").filter(split="cv")
    assert rows["evaluated"].all()
    strata = rows["censoring_stratum"].to_numpy()
    assert len(set(strata)) == 2
    outcome = HorizonOutcome(rows["event"], rows["time"], HORIZON, strata)
    performance = pl.read_parquet(restricted / "performance.parquet")
    assert performance.filter(metric="auc", split="cv")["estimate"].item() == pytest.approx(
        auc(rows["risk"].to_numpy(), outcome).value
    )
    (bands,) = (r for r in load_results(restricted, ["evaluate"]) if isinstance(r, RiskBands))
    assert Observed(bands).risk == pytest.approx(outcome.risk)
