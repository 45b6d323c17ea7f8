"""The PET job from end to end, on small synthetic studies."""

import errno
import os
import shutil
import subprocess
import sys
import time
from datetime import timedelta
from unittest import mock

import numpy as np
import polars as pl
import pytest
import yaml

from finesse_sde.core.files import files_under
from finesse_sde.models.pet.ensemble import Ensemble
from finesse_sde.synthetic.pet_study import synthesise_pet
from finesse_sde.synthetic.study import synthesise
from tests.commands import finesse

SMALL = {"folds": 3, "epochs": 4, "grid": [4, 8], "batch": 16, "channels": 4, "bootstrap": 20}


def edit_job(folder, inputs=None, **settings):
    job = yaml.safe_load((folder / "job.yaml").read_text())
    job["pet"] |= settings
    job["inputs"] |= inputs or {}
    (folder / "job.yaml").write_text(yaml.safe_dump(job, sort_keys=False))
    return folder / "job.yaml"


def edit_table(path, change):
    change(pl.read_csv(path, try_parse_dates=True)).write_csv(path)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pet")
    assert finesse("synth-pet", folder, "--patients", 700).code == 0
    edit_job(folder, **SMALL, variants=[], pages=False)
    return folder


@pytest.fixture
def study(made, tmp_path):
    return shutil.copytree(made, tmp_path / "study")


@pytest.fixture(scope="module")
def finished(made, tmp_path_factory):
    folder = shutil.copytree(made, tmp_path_factory.mktemp("run") / "study")
    for name in ("scans.csv", "outcomes.csv"):
        edit_table(
            folder / name, lambda rows: rows.with_columns(study_id="../<b>" + pl.col("study_id"))
        )
    job = edit_job(
        folder, test_from="2018-03-01", variants=["perfusion_only", "with_age"], pages=True
    )
    run = finesse("run", job)
    assert run.code == 0, run.output
    return folder / "work/pet"


def test_every_model_is_judged_out_of_fold_and_on_later_scans(finished):
    aucs = pl.read_parquet(finished / "restricted/performance.parquet").filter(metric="auc")
    models = ["network", "perfusion_only", "with_age", "logistic", "ischaemia", "flow_reserve"]
    assert set(aucs.drop_nulls("estimate").select("model", "split").rows()) == {
        (model, split) for model in models for split in ("cv", "holdout")
    }
    scans = pl.read_parquet(finished / "restricted/pet/scans.parquet")
    deaths = scans.drop_nulls("fold").group_by("fold").agg(pl.col("event").sum())["event"]
    assert len(deaths) == 3
    assert deaths.max() - deaths.min() <= 1
    assert not files_under(finished / "restricted/cache")


def test_the_pack_has_the_rankings_and_nothing_about_one_patient(finished):
    ranks = pl.read_csv(finished / "review/pet_ranking_sex.csv", infer_schema=False)
    assert set(ranks["group"]) == {"All", "Women", "Men"}
    assert all(int(n) % 5 == 0 for n in ranks["n"] if n.isdigit())
    for file in files_under(finished / "review"):
        assert b"P000" not in file.read_bytes()
        assert b"<image" not in file.read_bytes()
    for report in ("review", "restricted"):
        text = (finished / report / "report.html").read_text("utf-8")
        assert "reimplementation" in text
        assert "Other tables" not in text


def test_each_test_patient_has_a_page(finished, page):
    folder = finished / "restricted/pet"
    table = pl.read_parquet(folder / "explanations.parquet")
    tested = pl.read_parquet(folder / "predictions.parquet").filter(split="holdout")
    assert table["study_id"].equals(tested["study_id"])
    np.testing.assert_allclose(table["horizon_risk"], tested["network"], rtol=1e-4)
    assert sorted(file.name for file in (folder / "patients").iterdir()) == table["page"].to_list()
    for blank in (False, True):
        patient = table.filter(blank_attention=blank).row(0, named=True)
        page.goto((folder / "patients" / patient["page"]).as_uri())
        text = page.inner_text("body")
        assert patient["study_id"] in text
        assert f"{patient['annual_risk']:.1%}" in text
        assert ("attention map is blank" in text) == blank


def test_a_tiny_test_set_with_the_fewest_columns_is_withheld_and_not_a_crash(study):
    optional = ["sss", "srs", "stress_tpd", "rest_tpd", "prior_cad"]
    edit_table(study / "scans.csv", lambda rows: rows.drop(optional).with_columns(sex=None, sds=0))
    run = finesse("run", edit_job(study, test_from="2018-12-15"))
    assert run.code == 0, run.output
    root = study / "work/pet"
    assert 0 < pl.read_parquet(root / "restricted/pet/explanations.parquet").height < 10
    assert not [*root.glob("review/pet_ranking*"), *root.glob("review/pet_totals*")]


def test_a_flag_in_the_table_of_scans_is_honoured_by_a_run_that_stops_before_it(study):
    assert finesse("run", study / "job.yaml", "--until", "pet_scans").code == 0
    restricted = study / "work/pet/restricted"
    person = pl.read_parquet(restricted / "pet/scans.parquet")["study_id"][0]
    flag = (pl.col("study_id") == person).cast(pl.Int8)
    edit_table(study / "scans.csv", lambda rows: rows.with_columns(opted_out=flag))
    assert finesse("run", study / "job.yaml", "--until", "table").code == 0
    assert not files_under(restricted / "pet")


def test_an_opt_out_takes_the_checkpoint_and_the_maps_at_once(study):
    (study / "out.txt").write_text("")
    job = edit_job(study, {"opt_outs": {"path": "out.txt", "allow_empty": True}})
    with mock.patch.object(Ensemble, "save", side_effect=OSError(errno.ENOSPC, "")):
        assert finesse("run", job).code == 2
    restricted = study / "work/pet/restricted"
    assert (restricted / "cache/pet_network/checkpoint.npz").exists()
    (study / "out.txt").write_text("P000007\n")
    assert finesse("run", job, "--until", "table").code == 0
    assert not files_under(restricted / "cache") + files_under(restricted / "pet")
    assert finesse("run", job, "--until", "pet_scans").code == 0
    assert "P000007" not in pl.read_parquet(restricted / "pet/scans.parquet")["study_id"]


def test_a_few_bad_scans_are_left_out_and_many_stop_the_job(study):
    arrays = dict(np.load(study / "maps.npz"))
    arrays["maps"][3, 2] *= 100
    np.savez(study / "maps.npz", **arrays)
    run = finesse("run", study / "job.yaml", "--until", "pet_scans")
    assert run.code == 0
    assert "scans.csv, line 5: The median of stress_flow" in run.output
    arrays["maps"][:, 0] /= 100
    np.savez(study / "maps.npz", **arrays)
    run = finesse("run", study / "job.yaml", "--until", "pet_scans")
    assert run.code == 3
    assert "Check that it is in percent" in run.output
    assert "S000" not in run.output


@pytest.mark.parametrize(
    ("settings", "table", "change", "code", "cause"),
    [
        ({"test_from": "2030-01-01"}, "scans", pl.all(), 2, "No usable scan is on or after"),
        ({"time_unit": "years"}, "scans", pl.all(), 3, "runs into the future"),
        ({}, "outcomes", ["study_id", "died", pl.col("days") / 365], 3, "`pet.time_unit`"),
        ({}, "outcomes", ["study_id", "days", pl.col("died") * 2], 3, "no competing event"),
        ({}, "outcomes", [pl.col("study_id") + "x", "died", "days"], 3, "No scan has follow-up"),
        ({}, "scans", pl.exclude("revascularisation_date"), 3, "revascularisation_days: null"),
        ({"grid": [5, 8]}, "scans", pl.all(), 2, "two even numbers"),
    ],
)
def test_a_mistake_is_named(study, settings, table, change, code, cause):
    edit_table(study / f"{table}.csv", lambda rows: rows.select(change))
    run = finesse("run", edit_job(study, **settings))
    assert (run.code, cause in run.output) == (code, True), run.output


def test_without_the_extra_it_says_how_to_install_it(study):
    blocked = "import sys; sys.modules['jax'] = None; from finesse_sde.cli import main; main()"
    run = subprocess.run(
        [sys.executable, "-c", blocked, "run", study / "job.yaml"], capture_output=True, text=True
    )
    assert run.returncode == 2
    assert 'pip install "finesse-sde[pet]"' in run.stderr


def test_linked_outcomes_exclude_planned_revascularisation_too(study, tmp_path):
    linked = synthesise(tmp_path / "linked", patients=900, seed=1)
    assert finesse("run", linked.job_file, "--until", "outcomes").code == 0
    root = linked.folder / "work/synthetic"
    people = pl.read_parquet(root / "identifiable/keys.parquet").join(
        pl.read_parquet(root / "restricted/cohort.parquet"), on="study_id"
    )
    job = yaml.safe_load(linked.job_file.read_text())
    pet = yaml.safe_load((study / "job.yaml").read_text())
    job["inputs"]["pet"] = pet["inputs"]["pet"] | {"maps": str(study / "maps.npz")}
    # A wide window, so that a small cohort has planned procedures inside it.
    test_from = people["se_date"].median().date()
    job["pet"] = pet["pet"] | {"test_from": test_from, "revascularisation_days": 1500, "horizon": 5}
    job["rules"] = {"admissions": {"any_revasc": {"procedures": ["K40-K46", "K49", "K50", "K75"]}}}
    people = people.head(690)
    pl.read_csv(study / "scans.csv").head(len(people)).drop(
        "study_id", "revascularisation_date"
    ).with_columns(people["nhs_number"], scan_date=people["se_date"]).write_csv(
        linked.folder / "scans.csv"
    )
    linked.job_file.write_text(yaml.safe_dump(job, sort_keys=False))
    run = finesse("run", linked.job_file, "--until", "pet_scans")
    assert run.code == 0, run.output

    events = pl.read_parquet(root / "restricted/events.parquet").join(people, on="study_id")
    soon = events.filter(
        pl.col("se_date") >= test_from,
        pl.col("event_date").is_between(pl.col("se_date"), pl.col("se_date") + timedelta(1500)),
    )
    any_kind, unplanned = (
        set(soon.filter(event=e)["study_id"]) for e in ("any_revasc", "unplanned_revasc")
    )
    scans = pl.read_parquet(root / "restricted/pet/scans.parquet")
    assert set(people["study_id"]) - set(scans["study_id"]) == any_kind > unplanned
    dead = scans.filter(event=1).join(linked.people(), on="study_id")
    assert len(dead) > 20
    np.testing.assert_allclose(
        dead["years"] * 365.25, (dead["death_date"] - dead["se_date"]).dt.total_days()
    )
    assert not any(
        people["nhs_number"][0].encode() in f.read_bytes() for f in files_under(root / "restricted")
    )


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_bytes(tmp_path):
    settings = "  folds: 3\n  epochs: 12\n"
    studies = [synthesise_pet(tmp_path / name, 700, extra_settings=settings) for name in "ab"]
    whole, killed = (study.folder / "work/pet/restricted" for study in studies)
    commands = [
        [sys.executable, "-m", "finesse_sde", "run", s.job_file, "--until", "pet_network"]
        for s in studies
    ]
    subprocess.run(
        commands[0],
        check=True,
        env=os.environ | {"XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false"},
    )
    checkpoint = killed / "cache/pet_network/checkpoint.npz"
    with subprocess.Popen(commands[1]) as process:
        while process.poll() is None and not checkpoint.exists():
            time.sleep(0.02)
        process.kill()
    assert checkpoint.exists()
    assert not (killed / "pet/network").exists()
    subprocess.run(commands[1], check=True)
    for name in ("network.npz", "scores.parquet"):
        assert (killed / "pet/network" / name).read_bytes() == (
            whole / "pet/network" / name
        ).read_bytes()
