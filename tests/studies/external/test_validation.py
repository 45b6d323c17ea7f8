"""External validation, run as users run it. Every cohort but GBSG is synthetic."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
import yaml

from finesse_sde.core.resources import resource
from finesse_sde.core.years import years_between
from finesse_sde.disclosure.gate import control
from finesse_sde.models.storage import load_model
from finesse_sde.reports.study_report import render
from finesse_sde.results.storage import load_results
from finesse_sde.results.tables import Tables
from finesse_sde.settings.disclosure import DisclosureRules
from finesse_sde.synthetic.study import synthesise
from tests.commands import finesse
from tests.models.cohorts import simulate
from tests.studies.external.sites import QUICK, performance, restricted, succeed, write_job


def shipped_job(folder, model, patients):
    """`jobs/external_validation.yaml`, on a cohort at thrice the hazard, with weaker effects."""
    recipe = {"seed": 2, "hazard_multiplier": 3.0, "effect_scale": 0.5, "centres": 3}
    synthetic = yaml.safe_load(synthesise(folder, patients=patients, **recipe).job_file.read_text())
    job = yaml.safe_load(resource("jobs", "external_validation.yaml").read_text("utf-8"))
    job |= {key: synthetic[key] for key in ("inputs", "key_file", "synthetic")}
    job["external_validation"] |= {"model": str(model), "bootstrap": 20}
    return write_job(folder / "job.yaml", job)


@pytest.fixture(scope="module")
def away(home, tmp_path_factory):
    job = shipped_job(tmp_path_factory.mktemp("away"), restricted(home) / "models", 6000)
    return job, succeed("run", job, "--until", "external")


def holds(row, value):
    return row["lower"] < value < row["upper"]


def test_planted_miscalibration_is_detected_and_corrected(away):
    job, output = away
    frozen, updated = performance(job, "cox"), performance(job, "cox_recalibrated")
    assert "the frozen model's risks are too low and too extreme" in output
    assert frozen["oe_ratio"]["lower"] > 1.1
    assert frozen["calibration_slope"]["upper"] < 0.9
    assert updated["oe_ratio"]["estimate"] == pytest.approx(1, abs=0.01)
    assert holds(updated["calibration_slope"], 1)
    assert updated["brier"]["estimate"] < frozen["brier"]["estimate"]
    assert updated["auc"]["estimate"] == pytest.approx(frozen["auc"]["estimate"], abs=0.005)


def test_the_stored_recalibrated_model_is_nearer_to_the_true_risks(home, away):
    job, _ = away
    truth = pl.read_parquet(job.parent / "truth" / "people-*").select("study_id", "risk_10y")
    people = pl.read_parquet(restricted(job) / "features.parquet").join(truth, "study_id")
    frozen, updated = (
        load_model(restricted(site) / "models/mace3_10y/cox.json").model.predict(people)
        - people["risk_10y"].to_numpy()
        for site in (home, job)
    )
    assert abs(updated.mean()) < 0.01 < 0.03 < -frozen.mean()
    assert updated.std() < frozen.std()


def test_every_result_passes_the_gate_and_has_its_place_in_the_report(away, tmp_path):
    results = list(load_results(restricted(away[0]), ["external"]))
    control(results, DisclosureRules()).write(tmp_path, lambda tables: render(tables, exact=False))
    pack, report = Tables(tmp_path), (tmp_path / "report.html").read_text("utf-8")
    assert pack.absent == []
    assert "Other tables" not in report
    for caption in ("Case mix against", "Calibration before", "Clinical utility", "AUC by centre"):
        assert caption in report
    ratios = pack.numbers("external_centres_mace3_10y").filter(metric="oe_ratio")
    by_centre = ratios.filter(statistic="centre")["estimate"]
    # The centres' hazards were planted at 0.8, 1 and 1.25 times the cohort's.
    assert by_centre.is_sorted() and by_centre[2] / by_centre[0] == pytest.approx(1.5, abs=0.25)
    assert by_centre[0] < ratios.filter(statistic="pooled")["estimate"].item() < by_centre[2]
    assert ratios.filter(statistic="i_squared")["estimate"].item() > 0.5


def registry(away, folder, model, change=lambda table: table, **settings):
    """The same patients as a ready table of raw columns, in another site's own words and units."""
    cohort, outcomes, features = (
        pl.read_parquet(restricted(away[0]) / f"{name}.parquet")
        for name in ("cohort", "outcomes", "features")
    )
    table = cohort.join(outcomes, "study_id").join(
        features["study_id", "history_admissions"], "study_id"
    )
    # Days of a mean year, so that both cohorts have the very same times.
    table = table.with_columns(days=365.25 * years_between(pl.col("se_date"), pl.col("end_date")))
    table = table.drop(
        "se_date", "end_date", "outcome", "test_risk", "^w.*_(low|rec).*$", "^wms_.*$"
    )
    table = table.with_columns(
        pl.col("status").replace({"competing_death": "competing"}),
        pl.col("sex").replace({"male": "1", "female": "0"}),
        pl.col("weight_kg") / 0.45359237,
    )
    table = change(table)
    table.rename({"weight_kg": "Wt"}).write_csv(folder / "registry.csv")
    given = {"path": "registry.csv", "id": "study_id", "event": "status", "time": "days"}
    given["predictors"] = [name for name in table.columns if name not in given.values()]
    given |= {"columns": {"weight_kg": "Wt"}, "units": settings.pop("units", {"weight_kg": "lb"})}
    usual = {"model": str(model), "time_unit": "days", "levels": {"sex": {"female": ["0"]}}}
    validation = usual | {"bootstrap": 20} | settings
    job = {"name": "registry", "inputs": {"table": given}, "external_validation": validation}
    return write_job(folder / "job.yaml", job)


def test_a_ready_table_in_other_units_gives_the_linked_cohorts_results(home, away, tmp_path):
    linked_rows = pl.read_parquet(restricted(away[0]) / "predictions.parquet").filter("evaluated")
    is_evaluated = pl.col("study_id").is_in(linked_rows["study_id"].implode())
    job = registry(away, tmp_path, restricted(home) / "models", lambda t: t.filter(is_evaluated))
    succeed("run", job, "--until", "external")
    ours, linked = (
        {metric: row["estimate"] for metric, row in performance(each, "cox").items()}
        for each in (job, away[0])
    )
    assert ours == pytest.approx(linked)


def first(rows, *dropped):
    return lambda table: table.head(rows).drop(dropped)


REFUSALS = {
    "a missing predictor": (first(400, "history_admissions"), {}, 3, "needs: history_admissions"),
    "a missing source": (first(400, "hr_peak"), {}, 3, "needs: target_hr_percent"),
    "a missing input of QRISK3": (first(400, "migraine"), {}, 3, "training data had: migraine"),
    "no unit": (first(400), {"units": {}}, 3, "`bmi` are unlike any"),
    "a wrong unit": (first(400), {"units": {"height_cm": "m"}}, 3, "between 100 and 230"),
    "no unit of time": (first(400), {"time_unit": None}, 2, "time_unit"),
    "a level that sex lacks": (first(400), {"levels": {"sex": {"man": ["1"]}}}, 2, "no level"),
    "too few events": (first(20), {}, 3, "fewer than 10 events"),
    "another horizon": (first(400), {"horizons": [5]}, 2, "It has: cox for mace3 at 10"),
    "another family": (first(400), {"family": "svm"}, 2, "Choose from cox"),
    "no such centre": (first(400), {"centre": "site"}, 2, "Add `site`"),
    "a filling that is no number": (
        first(400, "history_admissions"),
        {"missing_predictors": {"history_admissions": "median"}},
        2,
        "must be `impute`, or a number",
    ),
}


@pytest.mark.parametrize(("change", "settings", "code", "words"), REFUSALS.values(), ids=REFUSALS)
def test_a_cohort_that_does_not_fit_is_refused(home, away, tmp_path, change, settings, code, words):
    job = registry(away, tmp_path, restricted(home) / "models", change, **settings)
    finished = finesse("run", job)
    assert (finished.code, words in finished.output) == (code, True), finished.output


@pytest.mark.parametrize("filling", ["impute", 3])
@pytest.mark.slow
def test_the_job_may_say_how_to_do_without_a_predictor(home, away, tmp_path, filling):
    models, lacking = restricted(home) / "models", first(500, "history_admissions")
    fillings = {"history_admissions": filling}
    job = registry(away, tmp_path, models, lacking, missing_predictors=fillings)
    succeed("run", job, "--until", "external")
    people = pl.read_parquet(restricted(away[0]) / "features.parquet").head(500)
    people = people.with_columns(history_admissions=None if filling == "impute" else filling)
    expected = load_model(models / "mace3_10y/cox.json").model.predict(people)
    predicted = pl.read_parquet(restricted(job) / "predictions.parquet").filter(model="cox")
    assert predicted["risk"].to_numpy() == pytest.approx(expected)


@pytest.mark.slow
def test_a_small_centre_is_neither_named_nor_pooled(home, away, tmp_path):
    def with_small_centres(table):
        place = pl.int_range(pl.len())
        centre = pl.when(place < 4).then(pl.lit("Tiny")).when(place < 39).then(pl.lit("Small"))
        return table.head(900).with_columns(centre=centre.otherwise("centre"))

    job = registry(away, tmp_path, restricted(home) / "models", with_small_centres, centre="centre")
    succeed("run", job)
    review = restricted(job).with_name("review")
    assert not any("Tiny" in file.read_text("utf-8") for file in review.iterdir())
    areas = Tables(review).text("external_centres_mace3_10y").filter(metric="auc")
    assert areas.filter(centre="Small")["estimate", "n_events"].row(0) == ("[c]", "[c]")
    assert areas.filter(statistic="pooled")["n"].item() in ("860", "[c]")


def test_the_published_rotterdam_model_gives_its_published_results_on_gbsg(shared, tmp_path):
    """McLernon et al. 2023, as a table of coefficients that is typed in."""
    data = shared / "data/stats"
    published = json.loads((data / "expected/mclernon_reference.json").read_bytes())["published"]
    names, expected = published["coef_order"]["old"], published["old"]
    by_r = pl.read_csv(data / "expected/mclernon_predictions.csv")
    patient = pl.read_csv(data / "gbsg.csv", infer_schema_length=None).filter(pid=by_r["id"][0])
    baseline = 1 - (1 - by_r["old_5"][0]) ** np.exp(
        -patient[names].to_numpy()[0] @ expected["coef"]
    )
    terms = {"term": ["number"] * 5 + ["baseline_risk"], "predictor": [*names, None]}
    heading = {"model": "cox", "outcome": "rfs", "outcome_label": "Recurrence", "part": "event"}
    pl.DataFrame(terms | heading | {"estimate": [*expected["coef"], baseline]}).with_columns(
        format_version=1, horizon=5, centre=0, spread=5
    ).write_csv(tmp_path / "rotterdam.csv")
    table = {
        "path": str(data / "gbsg.csv"),
        "event": "event5",
        "time": "time5",
        "predictors": names,
    }
    validation = {"model": "rotterdam.csv", "bootstrap": 20}
    job = {"name": "gbsg", "inputs": {"table": table}, "external_validation": validation}
    succeed("run", write_job(tmp_path / "job.yaml", job), "--until", "external")
    found = performance(tmp_path / "job.yaml", "cox")
    theirs = {"harrell_c": "harrell_c", "oe_ratio": "oe", "hazard_slope": "slope"}
    for metric, name in theirs.items():
        figures = [found[metric][part] for part in ("estimate", "lower", "upper")]
        assert figures == pytest.approx(expected[name], abs=0.002), metric


@pytest.mark.slow
def test_another_site_validates_and_scores_with_a_release_alone(home, away, tmp_path):
    origin = shutil.copytree(home.parent, tmp_path / "home") / home.name
    output = succeed("run", origin)
    for command in (["review"], ["approve", "--as", "a"], ["approve", "--as", "b"], ["release"]):
        succeed(command[0], origin, *command[1:])
    (release,) = (origin.parent / "work" / "released").iterdir()
    received = shutil.copytree(release, tmp_path / "received")
    facts = json.loads((restricted(origin) / "pack/facts.json").read_bytes())["files"]
    shutil.rmtree(origin.parent)

    (flags,) = (file["flags"] for file in facts if file["file"] == "coefficients_mace3_10y.csv")
    assert "a model that others can run" in flags[0]
    assert "leaves out terms that rest on too few people or events, in sle" in output
    assert "sle" not in Tables(received).text("coefficients_mace3_10y")["predictor"]
    check = Tables(received).numbers("export_check_mace3_10y").filter(model="exported")
    assert check.filter(metric="mean_absolute_difference")["estimate"].item() < 0.005

    job = shipped_job(tmp_path / "away", received, 6000)
    succeed("run", job)
    by_table, by_stored = performance(job, "cox"), performance(away[0], "cox")
    for metric in ("auc", "oe_ratio", "calibration_slope", "delta_auc"):
        assert by_table[metric]["estimate"] == pytest.approx(
            by_stored[metric]["estimate"], abs=0.02
        )
    assert "Other tables" not in (restricted(job) / "report.html").read_text("utf-8")

    features = pl.read_parquet(restricted(job) / "features.parquet").head(20)
    features.drop("ethnic_group").write_csv(tmp_path / "new.csv")
    succeed("score", job, tmp_path / "new.csv", "--model", received)
    scores = pl.read_parquet(restricted(job) / "scores/001/scores.parquet")
    validated = pl.read_parquet(restricted(job) / "predictions.parquet").filter(model="cox")
    assert scores["risk"].to_numpy() == pytest.approx(validated["risk"].head(20).to_numpy())


@pytest.mark.slow
def test_a_binary_model_goes_from_one_table_to_another_with_two_centres(tmp_path):
    def table_job(name, patients, seed, **settings):
        frame, _, truth = simulate(patients, seed)
        random = np.random.default_rng(seed + 100)
        table = frame.with_columns(
            died=random.random(patients) < truth, site=random.integers(1, 3, patients)
        )
        table.write_csv(tmp_path / f"{name}.csv")
        given = {"path": f"{name}.csv", "event": "died", "predictors": [*frame.columns, "site"]}
        job = {"name": name, "inputs": {"table": given}} | settings
        job = write_job(tmp_path / f"{name}.yaml", job)
        succeed("run", job)
        return job

    analysis = QUICK | {"models": ["lasso"], "shap_patients": 20}
    table_job("first", 1500, 1, analysis=analysis, export_model="lasso")
    validation = {"model": "work/first/review", "centre": "site", "bootstrap": 20}
    job = table_job("second", 800, 2, external_validation=validation)
    assert holds(performance(job, "lasso")["oe_ratio"], 1)
    assert performance(job, "lasso")["auc"]["lower"] > 0.6
    centres = Tables(tmp_path / "work/second/review").text("external_centres_event")
    assert list(centres.filter(metric="auc", statistic="centre")["centre"]) == [
        "Centre 1",
        "Centre 2",
    ]
    assert centres.filter(statistic="prediction")["lower"].null_count() == 3


def test_only_a_trained_regression_can_be_exported(home, tmp_path):
    settings = yaml.safe_load(home.read_text()) | {"workspace": str(tmp_path)}
    for family, words in (("lasso", "does not train"), ("svm", "'logistic', 'lasso' or 'cox'")):
        job = write_job(home.with_name("other.yaml"), settings | {"export_model": family})
        finished = finesse("run", job)
        assert (finished.code, words in finished.output) == (2, True)


def test_a_policy_can_keep_every_model_in(home):
    results = load_results(restricted(home), ["export_model"])
    table = control(results, DisclosureRules(allow_coefficients=False)).exports[0]
    assert (table.info.name, table.table) == ("coefficients_mace3_10y", None)
