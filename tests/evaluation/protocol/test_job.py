"""`jobs/protocol.yaml`, with a small search, on synthetic cohorts."""

from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml

import finesse_sde as fs
from finesse_sde.core.resources import resource
from finesse_sde.evaluation.protocol import sensitivity
from finesse_sde.models.refitting import load_winners
from finesse_sde.results.storage import load_results
from finesse_sde.results.tables import Tables
from finesse_sde.settings.job import load_job
from finesse_sde.studies.plan import plan
from finesse_sde.synthetic.recipe import HES_COMPLETE_TO
from finesse_sde.synthetic.study import synthesise
from tests.commands import finesse
from tests.review.packs import training_workspace

QUICK = {
    "outcomes": ["mace4"],
    "horizons": [10],
    "models": ["logistic"],
    "trials": 2,
    "folds": 2,
    "inner_folds": 2,
    "max_predictors": 8,
    "bootstrap": 20,
    "shap_patients": 20,
    "workers": 1,
}
KEY = "mace4_10y"
PLANTED = 4
NEAR_MAIN = ("primary_diagnoses", "index_stay_events", "early_revascularisation")


def protocol_job(folder, patients, **sections):
    """The shipped job, pointed at a synthetic study."""
    study = synthesise(folder, patients=patients, seed=3)
    job = yaml.safe_load(resource("jobs", "protocol.yaml").read_bytes())
    job["analysis"] |= QUICK
    job |= yaml.safe_load(study.job_file.read_bytes()) | {"outcomes": ["mace4"]} | sections
    study.job_file.write_text(yaml.safe_dump(job), "utf-8")
    return study


def plant_episodes(study):
    """For each other outcome rule, a few patients whose only event depends on it."""
    quiet = (
        study.people()
        .filter(pl.all_horizontal(pl.col("excluded", "death_date", "left_date").is_null()))
        .join(study.events(), "study_id", "anti")
        .filter(pl.col("se_date").dt.month() == 6)
        .sort("study_id")
    )
    # Days from the test to the admission and to the episode, and the episode's codes.
    episodes = [
        (200, 200, {"DIAG_4_01": "J189", "DIAG_4_02": "I214"}),
        (-1, 2, {"DIAG_4_01": "I214"}),
        (90, 90, {"DIAG_4_01": "I251", "OPERTN_4_01": "K751"}),
    ]
    patients = quiet.head(3 * PLANTED).select("study_id", "se_date").rows()
    for place, (person, tested) in enumerate(patients):
        *days, codes = episodes[place // PLANTED]
        admitted, start = (str(tested + timedelta(offset)) for offset in days)
        row = {"STUDY_ID": person, "EPIKEY": str(800_000_000_000 + place), "EPISTAT": "3"}
        row |= {"ADMIDATE": admitted, "EPISTART": start, "EPIEND": start, "ADMIMETH": "21"}
        (file,) = study.job_file.parent.glob(f"nhse/*HES_APC_{tested.year}99*")
        text = file.read_text("utf-8")
        line = "|".join((row | codes).get(name, "") for name in text.partition("\n")[0].split("|"))
        file.write_text(f"{text}{line}\n", "utf-8")
    return [{person for person, _ in patients[k * PLANTED :][:PLANTED]} for k in range(3)]


@dataclass
class Run:
    job_file: Path
    planted: list

    def __post_init__(self):
        self.job = load_job(self.job_file)
        self.restricted = self.job.folder.restricted
        self.exact, self.pack = Tables(self.restricted / "tables"), Tables(self.job.folder.review)
        steps = ["reclassify", "added_value", "sensitivity"]
        self.results = {result.name: result for result in load_results(self.restricted, steps)}
        cohort, (self.winner,) = load_winners(self.job, ["mace4"])
        self.features = cohort.features

    def estimate(self, table, **equal):
        return self.exact.numbers(table).filter(**equal)["estimate"].item()

    def people(self, table, only_events=False):
        people = self.results[table].people
        return set((people.filter(event=1) if only_events else people)["study_id"])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("protocol")
    study = protocol_job(folder, 1500)
    planted = plant_episodes(study)
    training_workspace(folder)
    summary = fs.run(study.job_file, quiet=True, as_account="analyst")
    assert [warning for warning in summary.warnings if "left out" in warning] == []
    return Run(study.job_file, planted)


def test_every_analysis_is_in_both_reports_and_the_pack(run):
    leaving = [name for name, result in run.results.items() if "Only" not in type(result).__name__]
    released = [info.name for info in run.pack]
    assert len(leaving) == 7 + 5 + 8
    absent = {name for name in leaving if not any(r.startswith(name) for r in released)}
    assert absent == {f"sensitivity_{KEY}_{name}" for name in NEAR_MAIN}
    for report in (run.restricted / "report.html", run.job.folder.review / "report.html"):
        page = report.read_text("utf-8")
        assert "Other tables" not in page
        for caption in (
            "Observed risk in those who moved",
            "The NRI before and after each part of the rule",
            "by FINESSE category of 10-year risk",
            "Discrimination as blocks are added",
            "Discrimination from each landmark",
            "in each sensitivity analysis",
        ):
            assert caption in page


def test_the_reclassification_tables_count_the_out_of_fold_patients(run):
    placed = pl.read_parquet(run.restricted / "reclassification.parquet")
    development = placed.filter(run.winner.development & run.winner.evaluated)
    counted = dict(development.group_by(pl.concat_str("before", "after")).len().rows())
    table = run.exact.numbers(f"reclassification_{KEY}_moves").filter(pl.col("n") > 0)
    unscored = run.features.filter(run.winner.development)["qrisk3"].null_count()
    assert unscored > 0
    assert dict(table.select(pl.concat_str("before", "after"), "n").rows()) == counted
    patients = run.exact.numbers(f"reclassification_{KEY}_patients")
    assert patients["n"][-1] == unscored
    flagged = placed.drop_nulls(["review", "before"])
    assert len(flagged) and flagged["before"].equals(flagged["after"])


@pytest.mark.parametrize("split", ["cv", "holdout"])
def test_before_the_rule_the_nri_and_idi_are_those_of_the_evaluation(run, split):
    performance = pl.read_parquet(run.restricted / "performance.parquet")
    usual = dict(performance.filter(model="logistic", split=split)["metric", "estimate"].rows())
    table, asked = (
        f"reclassification_{KEY}_nri",
        {"split": split, "baseline": "QRISK3, recalibrated"},
    )
    assert run.estimate(table, rule="Categories alone", **asked) == pytest.approx(
        usual["nri_categorical"]
    )
    assert run.estimate(table, metric="idi", **asked) == pytest.approx(usual["idi"])


def test_the_blocks_run_from_qrisk3_to_the_chosen_model(run):
    blocks = run.exact.numbers(f"blocks_{KEY}")
    assert blocks.filter(metric="auc")["block"].to_list() == [
        *("QRISK3", "+ Clinical", "+ Haemodynamic", "+ Echocardiographic", "+ Hospital history")
    ]
    assert blocks.filter(metric="delta_auc")["estimate"].sum() == pytest.approx(
        run.estimate(f"sensitivity_{KEY}_main", metric="delta_auc")
    )


def test_a_refit_on_the_same_data_repeats_the_main_analysis(run):
    winner, development = run.winner, run.winner.development
    again = winner.reselect(run.features, winner.question.target, winner.candidates)
    assert again[development] == pytest.approx(winner.risks["logistic"][development], rel=1e-9)
    assert np.isnan(again[~development]).all()


def test_a_refit_never_sees_the_outcomes_of_those_it_predicts_for(run):
    winner, target = run.winner, run.winner.question.target
    hidden = (winner.folds == 0) | ~winner.development
    altered = replace(target, event=np.where(hidden, 1, target.event))
    first, second = (
        winner.refit(run.features, each, winner.splits(), winner.selected)
        for each in (target, altered)
    )
    assert np.array_equal(first[winner.folds == 0], second[winner.folds == 0])
    assert not np.allclose(first[winner.folds == 1], second[winner.folds == 1])


@pytest.mark.parametrize("landmark", [1, 3, 5])
def test_a_landmark_keeps_only_those_still_event_free(run, landmark):
    ends = run.features.join(pl.read_parquet(run.restricted / "outcomes.parquet"), "study_id")
    at_risk = ends.filter(pl.col("end_date") > pl.col("se_date").dt.offset_by(f"{landmark}y"))
    at_risk = at_risk.filter(pl.col("se_date").dt.offset_by(f"{landmark + 10}y") <= HES_COMPLETE_TO)
    expected = set(at_risk["study_id"]) & run.people(f"sensitivity_{KEY}_main")
    assert run.people(f"landmarks_{KEY}_from_{landmark}") == expected


def test_subsets_hold_the_patients_that_they_name(run):
    main, features = run.people(f"sensitivity_{KEY}_main"), run.features
    valid = set(features.filter("qrisk3_valid")["study_id"])
    assert run.people(f"sensitivity_{KEY}_qrisk3_valid") == main & valid
    complete = {
        person
        for fold, names in enumerate(run.winner.selected)
        for person in features.filter(run.winner.folds == fold).drop_nulls(names)["study_id"]
    }
    assert run.people(f"sensitivity_{KEY}_complete_cases") == main & complete != main


def test_a_calendar_split_judges_only_those_tested_from_its_day(run):
    first_day = run.features["se_date"].sort()[600]
    reaches_horizon = pl.col("se_date").dt.offset_by("10y") <= HES_COMPLETE_TO
    scored = run.features.drop_nulls("qrisk3").filter(reaches_horizon)
    judged = sensitivity.across_time(run.winner, run.features, first_day).patients
    assert judged.equals(scored.filter(pl.col("se_date") >= first_day))
    later = run.people(f"sensitivity_{KEY}_calendar_split")
    dates = scored.group_by(pl.col("study_id").is_in(later).alias("later")).agg("se_date")
    assert max(dates.filter(later=False)["se_date"][0]) < min(dates.filter("later")["se_date"][0])


def test_analyses_a_few_events_from_the_main_one_are_withheld_and_never_held(run):
    main = f"sensitivity_{KEY}_main"
    for name, planted in zip(NEAR_MAIN, run.planted, strict=True):
        table = f"sensitivity_{KEY}_{name}"
        changed = run.people(table, only_events=True) ^ run.people(main, only_events=True)
        assert changed >= planted & run.people(main) and 0 < len(changed) < 10
        assert table in run.exact and table not in run.pack and main in run.pack

    def release():
        commands = [("run", "analyst"), ("approve", "first"), ("approve", "second")]
        for command, account in commands:
            assert finesse(command, run.job_file, "--as", account).code == 0
        finished = finesse("release", run.job_file)
        assert finished.code == 0, finished.output

    release()
    release()
    # With one analysis fewer, the others' sets reach the ledger under other numbers.
    job = yaml.safe_load(run.job_file.read_bytes())
    job["sensitivity"]["primary_diagnoses"] = False
    run.job_file.write_text(yaml.safe_dump(job), "utf-8")
    release()


def test_what_the_data_cannot_support_is_left_out_and_said(tmp_path):
    options = {
        "added_value": {"blocks": True, "landmarks": [1]},
        "sensitivity": {"qrisk3_valid": True, "calendar_split": "2030-01-01"},
    }
    study = protocol_job(tmp_path, 500, **options)
    register = tmp_path / "stress_echo.csv"
    tests = pl.read_csv(register, infer_schema=False)
    without_qrisk3 = "^(nhs_number|date_of_birth|se_date|sex|statin|lvef|hr_.*)$"
    tests.select(without_qrisk3).write_csv(register)
    warnings = "\n".join(fs.run(study.job_file, quiet=True).warnings)
    for expected in ("nobody was reclassified", "Where QRISK3 is valid", "Split by calendar time"):
        assert expected in warnings
    pack = Tables(load_job(study.job_file).folder.review)
    assert pack.text(f"blocks_{KEY}")["block"][0] == "Clinical"
    assert f"landmarks_{KEY}_from_1" in pack
    assert pack.text(f"sensitivity_{KEY}_main")["reference"].is_null().all()
    assert pack.text("sensitivity_methods")["method"].str.starts_with("Left out").sum() == 2


def test_only_reclassification_runs_unasked(tmp_path):
    job_file = synthesise(tmp_path, patients=50, extra_settings="analysis: {}\n").job_file
    names = {step.name for step in plan(load_job(job_file))}
    assert names & {"reclassify", "added_value", "sensitivity"} == {"reclassify"}


def test_an_option_without_models_is_an_error(tmp_path):
    settings = "sensitivity: {complete_cases: true}\n"
    finished = finesse("run", synthesise(tmp_path, patients=50, extra_settings=settings).job_file)
    assert (finished.code, "`sensitivity` needs a linked cohort" in finished.output) == (2, True)
