"""The CT job, run as users run it, on phantoms."""

import os
import shutil

import polars as pl
import pytest
import yaml

import finesse_sde as fs
from finesse_sde.core.files import files_under
from finesse_sde.imaging.radiomics import cases
from finesse_sde.imaging.radiomics.cache import case_file
from finesse_sde.linkage.pseudonyms import new_key, pseudonyms, read_key
from finesse_sde.models.cohort import load_cohort
from finesse_sde.models.storage import load_model
from finesse_sde.results.tables import Tables
from finesse_sde.settings.ccta import CtExtraction
from finesse_sde.settings.job import load_job
from finesse_sde.steps import radiomics as step
from finesse_sde.synthetic.phantoms import synthesise_ccta
from finesse_sde.synthetic.study import synthesise
from tests.commands import finesse
from tests.imaging.radiomics.volumes import MARKER, heart, saved, saved_as_dicom, volume

QUICK = {"trials": 1, "folds": 2, "inner_folds": 2, "workers": 1, "bootstrap": 20}


def edit(job_file, **sections):
    job = yaml.safe_load(job_file.read_text("utf-8"))
    job["inputs"] |= sections.pop("inputs", {})
    job_file.write_text(yaml.safe_dump(job | sections), "utf-8")
    return job_file


def study(folder, patients, **options):
    return edit(synthesise_ccta(folder, patients, **options), analysis=QUICK, ccta={"workers": 1})


def restricted(job_file):
    return load_job(job_file).folder.restricted


def extract(job_file):
    return finesse("run", job_file, "--until", "radiomics")


def extracted(job_file):
    return pl.read_parquet(restricted(job_file) / "radiomics.parquet")


def change_manifest(job_file, change):
    path = job_file.with_name("manifest.csv")
    change(pl.read_csv(path)).write_csv(path)


def holders_of(text, job_file):
    files = files_under(load_job(job_file).workspace)
    return [file for file in files if text in str(file) or text.encode() in file.read_bytes()]


@pytest.fixture
def measurements(monkeypatch):
    """The images that were measured, rather than found in the cache."""
    seen, real = [], cases.extract
    monkeypatch.setattr(cases, "extract", lambda *given: seen.append(given[0].name) or real(*given))
    return seen


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    job_file = study(tmp_path_factory.mktemp("ccta"), 100, signal=2)
    (job_file.parent / "scans/P00007_mask.nii.gz").unlink()
    change_manifest(job_file, lambda rows: rows.head(98))
    fs.run(job_file, quiet=True)
    return job_file


def test_the_job_finds_the_planted_texture_and_troponin(finished):
    performance = pl.read_parquet(restricted(finished) / "performance.parquet")
    aucs = performance.filter(metric="auc").pivot("model", index="split", values="estimate")
    assert aucs["split"].to_list() == ["train", "cv", "holdout"]
    assert aucs.width == 5
    assert aucs["radiomics_forest"].min() > 0.85
    assert aucs["hybrid_forest"].min() > 0.85
    tables = Tables(restricted(finished) / "tables")
    assert tables.text("ccta_shortlist")["kept"].value_counts().sort("kept").rows() == [
        ("no", 17),
        ("yes", 3),
    ]
    assert "troponin" in tables.text("ccta_screening").filter(kept="yes")["predictor"]
    assert tables.numbers("flow").select("reason", "n").rows() == [
        ("assessed", 100),
        ("no_scan", 2),
        ("unusable_scan", 1),
        ("included", 97),
    ]


def test_the_stored_model_gives_the_test_sets_predictions(finished):
    predictions = pl.read_parquet(restricted(finished) / "predictions.parquet")
    tested = predictions.filter(model="hybrid_forest", split="holdout")
    assert tested.height == 29
    patients = load_cohort(load_job(finished), []).features
    patients = tested.select("study_id").join(patients, "study_id", maintain_order="left")
    model = load_model(restricted(finished) / "models/event/hybrid_forest.json").model
    assert model.predict(patients) == pytest.approx(tested["risk"].to_numpy())


def test_out_of_fold_predictions_name_their_fold(finished):
    """Without it, the gate cannot tell that a model of one yes/no variable has two risks."""
    predictions = pl.read_parquet(restricted(finished) / "predictions.parquet")
    expected = {("train", None), ("cv", 1), ("cv", 2), ("holdout", None)}
    assert set(predictions.select("split", "fold").rows()) == expected


def test_both_reports_tell_the_study_and_the_pack_names_nobody(finished, page):
    folder = load_job(finished).folder
    for zone in (folder.restricted, folder.review):
        page.goto((zone / "report.html").as_uri())
        text = page.inner_text("body")
        for heading in ("Synthetic data", "Clinical characteristics by set", "Ischaemia, test set"):
            assert heading in text
        exact = zone == folder.restricted
        assert ("ROC and decision curves: Ischaemia, test set" in text) == exact
        assert "Other tables" not in text
    assert not [file for file in holders_of("P000", finished) if folder.review in file.parents]
    assert "p_value" not in Tables(folder.review).text("ccta_screening")
    assert holders_of(".nii", finished) == []


def test_a_bad_case_is_named_by_its_line_and_loses_no_other(tmp_path, capfd):
    job_file = study(tmp_path, 12)
    scans, (image, mask) = tmp_path / "scans", heart(5)
    saved_as_dicom(scans / MARKER, image)
    saved(scans / MARKER / "mask.nrrd", mask * 4)
    (scans / f"{MARKER}.nii.gz").write_text(MARKER)
    shutil.copy(scans / "P00006_image.nii.gz", tmp_path / f"{MARKER}.nii.gz")
    lines = (tmp_path / "manifest.csv").read_text("utf-8").splitlines()
    rows = [[*line.split(","), ""] for line in lines]
    rows[0][3] = "label"
    rows[1][1:] = [MARKER, f"{MARKER}\\mask.nrrd", "4"]
    rows[2][1] = f"{MARKER}.nii.gz"
    rows[3][2] = f"{MARKER}_lost.nii.gz"
    rows[4][2] = f"{MARKER}/mask.nrrd"
    rows[5][2] = ""
    rows[6][1] = f"../{MARKER}.nii.gz"
    rows[7][1:] = rows[8][1:]
    rows[9][0] = rows[10][0]
    rows.append([MARKER, "a", "b", ""])
    (tmp_path / "manifest.csv").write_text("\n".join(map(",".join, rows)), "utf-8")

    run = extract(job_file)
    assert run.code == 0
    assert extracted(job_file)["study_id"].to_list() == ["P00001", "P00011", "P00012"]
    problems = dict(pl.read_csv(restricted(job_file) / "scan_problems.csv").rows())
    expected = ["cannot be read", "not found", "holds 4", "`mask` must be given", "inside"]
    expected += ["another patient"] * 2 + ["more than one line"] * 2
    assert list(problems) == list(range(3, 12))
    assert all(said in problem for said, problem in zip(expected, problems.values(), strict=True))
    assert "manifest.csv, line 3: The image cannot be read" in run.output
    assert "lacks 1 of its IDs" in run.output
    assert MARKER not in run.output + "".join(capfd.readouterr())
    assert holders_of(MARKER, job_file) == []


def test_only_new_or_changed_scans_are_measured(tmp_path, measurements):
    job_file = study(tmp_path, 3)
    extract(job_file)
    first = (restricted(job_file) / "radiomics.parquet").read_bytes()
    change_manifest(job_file, pl.DataFrame.reverse)
    extract(job_file)
    assert (len(measurements), (restricted(job_file) / "radiomics.parquet").read_bytes()) == (
        3,
        first,
    )
    files = [tmp_path / f"scans/P00002_{role}.nii.gz" for role in ("image", "mask")]
    for file, array in zip(files, heart(9), strict=True):
        saved(file, volume(array, [1.5] * 3))
    assert "voxel sizes differ" in extract(job_file).output
    assert measurements[3:] == ["P00002_image.nii.gz"]
    direct = cases.extract(*files, CtExtraction())
    assert extracted(job_file).drop("study_id").row(1, named=True) == direct
    measurements.clear()
    extract(edit(job_file, ccta={"workers": 1, "extraction": {"bin_width": 10}}))
    assert len(measurements) == 3


def test_a_case_goes_when_its_patient_leaves_or_opts_out(tmp_path, measurements):
    job_file = study(tmp_path, 4)
    extract(job_file)
    cache = restricted(job_file) / "cache/radiomics"
    change_manifest(job_file, lambda rows: rows.head(3))
    extract(job_file)
    assert len(files_under(cache)) == 3
    # Even though the manifest is then refused.
    (tmp_path / "opt_outs.txt").write_text("P00002\n")
    change_manifest(job_file, lambda rows: rows.rename({"mask": "outline"}))
    assert extract(edit(job_file, inputs={"opt_outs": "opt_outs.txt"})).code == 3
    assert len(files_under(cache)) == 2
    assert holders_of("P00002", job_file) == []
    assert len(measurements) == 4


@pytest.mark.parametrize("stops", ["as asked", "on a refused table"])
def test_an_opt_out_empties_the_cache_even_if_the_run_stops_early(tmp_path, measurements, stops):
    job_file = study(tmp_path, 3)
    extract(job_file)
    cache, table = restricted(job_file) / "cache/radiomics", tmp_path / "clinical.csv"
    (tmp_path / "opt_outs.txt").write_text("p00002\n")
    edit(job_file, inputs={"opt_outs": "opt_outs.txt"})
    whole = table.read_bytes()
    if stops == "on a refused table":
        table.write_text("nothing,useful\n1,2\n")
    assert finesse("run", job_file, "--until", "table").code == (0 if stops == "as asked" else 3)
    assert set(files_under(cache)) == {case_file(cache, name) for name in ("P00001", "P00003")}
    table.write_bytes(whole)
    assert (extract(job_file).code, len(measurements)) == (0, 3)


def test_nhs_numbers_in_the_manifest_are_pseudonymised(tmp_path):
    job_file = study(tmp_path, 2)
    numbers = pl.Series("id", ["9990000018", "9990000026"])
    clinical = tmp_path / "clinical.csv"
    pl.read_csv(clinical).with_columns(numbers).write_csv(clinical)
    change_manifest(job_file, lambda rows: rows.with_columns(numbers.str.replace("999", "999 ")))
    (tmp_path / "site.key").write_text(new_key())
    assert extract(edit(job_file, key_file="site.key")).code == 0
    study_ids = pseudonyms(numbers, read_key(tmp_path / "site.key"))
    assert extracted(job_file)["study_id"].to_list() == sorted(study_ids)
    assert holders_of("9990000018", job_file) == []


def test_a_librarys_error_costs_one_case_and_is_not_quoted(tmp_path, monkeypatch):
    def fussy(image, *rest, real=cases.extract):
        if "P00001" in image.name:
            raise ValueError(MARKER)
        return real(image, *rest)

    monkeypatch.setattr(cases, "extract", fussy)
    job_file = study(tmp_path, 2)
    assert "line 2: The scan could not be measured (ValueError)" in extract(job_file).output
    assert (extracted(job_file).height, holders_of(MARKER, job_file)) == (1, [])


class Fragile(cases.CaseCache):
    def measure(self, scan):
        if scan.line == 3:
            os._exit(1)
        return super().measure(scan)


@pytest.mark.slow
def test_workers_give_the_same_features_and_survive_a_crash(tmp_path, monkeypatch):
    alone, together = (study(tmp_path / name, 4) for name in ("alone", "together"))
    extract(alone)
    monkeypatch.setattr(step, "CaseCache", Fragile)
    monkeypatch.setattr(step, "code_hash", str)
    assert "line 3: Reading the scan crashed" in extract(edit(together, ccta={"workers": 2})).output
    assert extracted(together).equals(extracted(alone).filter(pl.col("study_id") != "P00002"))


@pytest.mark.parametrize(
    ("change", "code", "said"),
    [
        ({"analysis": {"models": ["svm"]}}, 2, "`analysis.models` does not apply"),
        ({"ccta": {"selection": {"features": 30}}}, 2, "cannot outnumber"),
        ({"inputs": {"scans": {"path": "manifest.csv", "folder": "."}}}, 2, "holds the workspace"),
        ({"inputs": {"scans": {"path": "manifest.csv", "folder": "x"}}}, 2, "is not a folder"),
        ({"ccta": {"workers": 1, "extraction": {"label": 7}}}, 3, "nobody in the cohort"),
        ({"inputs": {"scans": None}}, 2, "`ccta` needs"),
        ({}, 3, "fewer than 10 events"),
    ],
)
def test_a_job_that_cannot_run_says_why(tmp_path, change, code, said):
    run = finesse("run", edit(study(tmp_path, 2), **change))
    assert (run.code, said in run.output) == (code, True), run.output


def test_the_command_makes_the_same_phantoms_and_overwrites_nothing(tmp_path):
    for name in ("a", "b"):
        assert finesse("synth-ccta", tmp_path / name, "--patients", 2).code == 0
    a, b = ([file.read_bytes() for file in files_under(tmp_path / name)] for name in ("a", "b"))
    assert (len(a), a) == (8, b)
    assert "already exists" in finesse("synth-ccta", tmp_path / "a").output
    assert finesse("synth-ccta", tmp_path / "c", "--patients", 0).code == 2


def test_features_join_a_linked_cohort_unless_the_scan_came_after_the_test(tmp_path):
    linked = synthesise(tmp_path / "study", patients=600)
    synthesise_ccta(tmp_path / "ct", 64)
    people = linked.people().filter(pl.col("excluded").is_null()).sort("study_id").head(64)
    late = pl.Series([1] + [0] * 63)
    pl.read_csv(tmp_path / "ct/manifest.csv").with_columns(
        id=people["study_id"].str.to_uppercase(),
        scan_date=people["se_date"] + pl.duration(days=late),
    ).write_csv(tmp_path / "ct/manifest.csv")
    feature = "logarithm_ngtdm_Strength"
    analysis = {"models": ["logistic"], "predictors": ["age", feature], "horizons": [10]}
    edit(
        linked.job_file,
        inputs={"scans": {"path": "../ct/manifest.csv", "folder": "../ct/scans"}},
        ccta={"workers": 1},
        analysis=QUICK | analysis,
    )
    summary = fs.run(linked.job_file, until="train", quiet=True)
    assert any("line 2: The scan was made after" in warning for warning in summary.warnings)
    cohort = load_cohort(load_job(linked.job_file), ["mace3"])
    assert list(cohort.labels)[-1316:] == extracted(linked.job_file).columns[1:]
    assert cohort.features.drop_nulls(feature)["study_id"].equals(people["study_id"][1:])
    stored = load_model(restricted(linked.job_file) / "models/mace3_10y/logistic.json")
    assert {each.name for each in stored.model.inputs} == {"age", feature}
