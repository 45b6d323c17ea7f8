"""The modelling steps, run as users run them."""

import json

import numpy as np
import polars as pl
import pytest

import finesse_sde as fs
from finesse_sde.models.question import Outcome
from finesse_sde.models.storage import load_model
from finesse_sde.results.tables import Tables
from finesse_sde.settings.analysis import FAMILY_NAMES
from finesse_sde.settings.job import load_job
from finesse_sde.stats.scores import weighted_auc
from finesse_sde.studies.plan import plan
from finesse_sde.synthetic.hazard import TRUE_HAZARD_RATIOS
from finesse_sde.synthetic.study import synthesise
from tests.commands import finesse
from tests.models.cohorts import simulate

QUICK = {"trials": 1, "folds": 2, "inner_folds": 2, "workers": 1, "bootstrap": 20}
LOGISTIC = QUICK | {"models": ["logistic"], "shap_patients": 30}


def table_job(folder, analysis, *, patients=500, timed=True, frame=None):
    predictors, target, _ = simulate(patients, missing=0.1)
    predictors = predictors if frame is None else frame(predictors)
    died = target.event if timed else (target.event == 1).astype(int)
    predictors.with_columns(died=died, months=12 * target.time).write_csv(folder / "table.csv")
    table = {"path": "table.csv", "event": "died", "predictors": predictors.columns}
    job = {"name": "study", "inputs": {"table": table | ({"time": "months"} if timed else {})}}
    path = folder / "job.yaml"
    path.write_text(json.dumps(job | ({"analysis": analysis} if analysis else {})), "utf-8")
    return path


def restricted(job_file):
    return load_job(job_file).folder.restricted


def linked_job(folder, patients, analysis):
    return synthesise(folder, patients=patients, extra_settings=f"analysis: {json.dumps(analysis)}")


def test_a_linked_job_models_mace3_at_five_and_ten_years(tmp_path):
    study = linked_job(tmp_path / "study", 900, LOGISTIC | {"models": ["logistic", "cox"]})
    summary = fs.run(study.job_file, quiet=True)
    folder = restricted(study.job_file)
    predictions = pl.read_parquet(folder / "predictions.parquet")
    features = pl.read_parquet(folder / "features.parquet")
    sets = predictions.group_by("outcome", "horizon", "model", maintain_order=True).len()
    models = ["qrisk3_recalibrated", "qrisk3", "test_positivity", "logistic", "cox"]
    assert sets.rows() == [("mace3", h, name, features.height) for h in (5, 10) for name in models]
    assert any("fewer than 10 events" in warning for warning in summary.warnings)

    for entry in json.loads((folder / "models/index.json").read_bytes())["questions"]:
        stored = load_model(folder / "models" / entry["files"][entry["winner"]])
        asked = {"horizon": entry["horizon"], "model": entry["winner"]}
        held_out = predictions.filter(winner=True, split="holdout", **asked)
        patients = features.filter(pl.col("study_id").is_in(held_out["study_id"].implode()))
        assert stored.model.predict(patients) == pytest.approx(held_out["risk"].to_numpy())
        shap = pl.read_parquet(folder / "shap.parquet").filter(**asked)
        totals = shap.group_by("study_id").agg(pl.sum("shap") + pl.first("base_risk"))
        explained = features.join(totals, "study_id")
        assert stored.model.predict(explained) == pytest.approx(explained["shap"].to_numpy())

    pack = Tables(folder.parent / "review")
    for name in ("model_choice_mace3_10y", "selection_mace3_10y", "shap_mace3_10y"):
        assert name in pack
    assert not any(info.name.startswith("swarm") for info in (*pack, *pack.absent))
    for page in (folder / "report.html", pack.folder / "report.html"):
        text = page.read_text("utf-8")
        for caption in (
            "Choice of model",
            "Predictors selected",
            "Mean absolute SHAP",
            "per 10 years",
        ):
            assert caption in text
        assert ("A dot is a patient" in text) == (page.parent == folder)


def test_the_ucla_cohort_runs_with_a_binary_outcome(shared, tmp_path):
    table = {
        "path": str(shared / "data/stats/stress_echo.csv"),
        "id": "id",
        "event": "any.event",
        "predictors": ["age", "baseEF", "posSE", "gender", "ecg"],
    }
    job = {"name": "ucla", "inputs": {"table": table}, "analysis": QUICK | {"shap_patients": 20}}
    (tmp_path / "job.yaml").write_text(json.dumps(job), "utf-8")
    assert finesse("run", tmp_path / "job.yaml").code == 0
    folder = restricted(tmp_path / "job.yaml")
    aucs = pl.read_parquet(folder / "performance.parquet").filter(metric="auc", split="cv")
    assert set(aucs["model"]) == set(FAMILY_NAMES) - {"cox", "survival_forest"}
    assert aucs["estimate"].is_between(0.62, 0.8).all()
    ratios = Tables(folder / "tables").numbers("odds_ratios_event")
    assert ratios.filter(predictor="posSE")["lower"].item() > 2


def test_one_yes_no_predictor_releases_nothing_that_gives_a_small_cell(tmp_path):
    """The odds ratio's 24 events with the flag, less the development set's, leave under 10."""
    index = np.arange(600)
    table = {"flag": index < 60, "died": (index < 24) | (index >= 530)}
    pl.DataFrame(table).cast(pl.Int8).write_csv(tmp_path / "table.csv")
    source = {"path": "table.csv", "event": "died", "predictors": ["flag"]}
    job_file = tmp_path / "job.yaml"
    job_file.write_text(
        json.dumps({"name": "a", "inputs": {"table": source}, "analysis": LOGISTIC})
    )
    fs.run(job_file, quiet=True)
    exact, pack = Tables(restricted(job_file) / "tables"), Tables(load_job(job_file).folder.review)
    for name in ("shap_event", "odds_ratios_event"):
        assert name in exact and name not in pack
    bands = pack.text("performance_event_bands")
    assert bands["predicted"].to_list() == bands["observed"].to_list()


def test_a_table_with_times_gets_a_horizon_and_is_told_so(tmp_path):
    job = table_job(tmp_path, LOGISTIC)
    assert "predict died by time 20" in " ".join(fs.run(job, "train", quiet=True).warnings)
    assert set(pl.read_parquet(restricted(job) / "predictions.parquet")["horizon"]) == {20}


@pytest.mark.parametrize(
    ("times", "horizon"), [([1, 631, 2000], 600), ([0.1, 0.3, 7], 0.3), ([2, 4.9, 5, 5, 5], 4)]
)
def test_the_default_horizon_is_round_and_inside_follow_up(times, horizon):
    outcome = Outcome("event", "", np.zeros(len(times)), np.array(times), in_years=False)
    assert outcome.default_horizons() == [horizon]


def test_a_table_with_no_analysis_gets_every_family_that_suits_it(tmp_path):
    for timed, count in ((True, 8), (False, 6)):
        steps = {step.name: step for step in plan(load_job(table_job(tmp_path, None, timed=timed)))}
        assert len(steps["train"].settings["models"]) == count


def test_the_same_inputs_give_the_same_bytes(tmp_path):
    def outputs(name):
        (tmp_path / name).mkdir()
        analysis = LOGISTIC | {"models": ["lasso", "gradient_boosting"], "horizons": [30]}
        job = table_job(tmp_path / name, analysis | {"trials": 3, "imputation": "knn"})
        fs.run(job, "shap", quiet=True)
        folder = restricted(job)
        files = [*folder.glob("*.parquet"), *folder.glob("models/*/*"), *folder.glob("results/*/*")]
        return {file.relative_to(folder): file.read_bytes() for file in files}

    assert outputs("first") == outputs("second")


def test_predictors_may_have_any_name(tmp_path):
    names = {
        "age": "x0",
        "pressure": "risk",
        "diabetes": "<b>$a$",
        "smoking": "level",
        "noise": "=n",
    }
    job = table_job(tmp_path, LOGISTIC, frame=lambda frame: frame.rename(names))
    fs.run(job, "report", quiet=True)
    shown = Tables(restricted(job) / "tables").text("shap_event_20")["predictor"]
    assert set(shown) == set(names.values())


@pytest.mark.parametrize(
    ("timed", "analysis", "code", "message"),
    [
        (False, {"models": ["cox"]}, 2, "needs a `time` column"),
        (False, {"horizons": [5]}, 2, "needs a `time` column"),
        (False, {"outcomes": ["mace3"]}, 2, "Remove `analysis.outcomes`"),
        (False, {"models": ["xgboost"]}, 2, "gradient_boosting"),
        (False, {"keep": ["agee"]}, 2, "Did you mean `age`?"),
        (True, {"horizons": [30, 500]}, 3, "died by time 500 cannot be modelled"),
        (True, {"horizons": [0.5]}, 3, "fewer than 10 events"),
    ],
)
def test_mistakes_are_explained(tmp_path, timed, analysis, code, message):
    finished = finesse("run", table_job(tmp_path, LOGISTIC | analysis, timed=timed))
    assert (finished.code, message in " ".join(finished.output.split())) == (code, True)


@pytest.mark.slow
def test_a_large_synthetic_cohort_gives_true_hazard_ratios_and_calibrated_risks(tmp_path):
    true = {"sex" if name == "male" else name: hr for name, hr in TRUE_HAZARD_RATIOS.items()}
    analysis = {"trials": 2, "folds": 2, "inner_folds": 3, "horizons": [10], "bootstrap": 0}
    analysis["hazard_ratios"] = {"predictors": list(true), "imputations": 5}
    # About 50,000 of them are tested early enough to reach the horizon.
    study = linked_job(tmp_path / "study", 75_000, analysis)
    fs.run(study.job_file, "report", quiet=True)
    folder = restricted(study.job_file)

    ratios = Tables(folder / "tables").numbers("hazard_ratios_mace3").drop_nulls("estimate")
    assert ratios.height == len(true)
    for row in ratios.to_dicts():
        error = np.log(row["upper"] / row["lower"]) / (2 * 1.96)
        truth = np.log(true[row["predictor"]]) * (row["per"] or 1)
        assert np.log(row["estimate"]) == pytest.approx(truth, abs=3 * error)

    performance = pl.read_parquet(folder / "performance.parquet")
    performance = performance.filter(pl.col("model").is_in(FAMILY_NAMES), split="cv")
    for metric, margin in (("calibration_slope", 0.1), ("oe_ratio", 0.03)):
        found = performance.filter(metric=metric)["estimate"].to_list()
        assert found == pytest.approx([1] * 8, abs=margin)
    winner = pl.read_parquet(folder / "predictions.parquet").filter(winner=True, split="holdout")
    winner = winner.join(study.people().select("study_id", "risk_10y"), "study_id")
    assert winner["risk"].mean() == pytest.approx(winner["risk_10y"].mean(), abs=0.005)


@pytest.mark.slow
def test_every_family_is_at_chance_on_the_ucla_cohort_with_shuffled_outcomes(shared, tmp_path):
    table = pl.read_csv(shared / "data/stats/stress_echo.csv", infer_schema_length=None)
    predictors = table.drop("id", "any.event", "newMI", "newPTCA", "newCABG", "death").columns
    source = {"path": "table.csv", "id": "id", "event": "any.event", "predictors": predictors}
    analysis = {"trials": 2, "inner_folds": 2, "workers": 1}
    job = {"name": "ucla", "inputs": {"table": source}, "analysis": analysis}
    (tmp_path / "job.yaml").write_text(json.dumps(job), "utf-8")
    aucs = []
    for seed in range(6):
        table.with_columns(pl.col("any.event").shuffle(seed)).write_csv(tmp_path / "table.csv")
        fs.run(tmp_path / "job.yaml", "train", quiet=True)
        risks = pl.read_parquet(restricted(tmp_path / "job.yaml") / "predictions.parquet")
        by_model = risks.partition_by("model")
        aucs.append([weighted_auc(each["risk"], each["event"] == 1) for each in by_model])
    assert np.mean(aucs, axis=0) == pytest.approx([0.5] * 6, abs=0.05)
