"""Opens a workspace that commit 78db26d wrote. `fixtures/README.md` lists its contents."""

import json
import tarfile
from pathlib import Path

import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

from finesse_sde.core.files import files_under
from finesse_sde.disclosure.claims import Claims
from finesse_sde.models.storage import load_model
from finesse_sde.results.tables import Tables
from finesse_sde.review.ledger import read_ledger
from tests.commands import finesse
from tests.studies.external.sites import succeed, write_job

ARCHIVE = Path(__file__).resolve().parents[2] / "fixtures" / "workspace_v2" / "study.tar.xz"
JOB_DIRECTORY = Path("work/synthetic")
RESTRICTED = JOB_DIRECTORY / "restricted"
SCORES = RESTRICTED / "scores"
RELEASE = Path("work/released/synthetic-001-training")
COEFFICIENTS = RELEASE / "coefficients_mace3_5y.csv"


@pytest.fixture(autouse=True)
def enter_study_directory(tmp_path, monkeypatch):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path / "study")


def read_files(*directories):
    return {path: path.read_bytes() for root in directories for path in files_under(root)}


def read_scores(batch):
    return pl.read_parquet(SCORES / batch / "scores.parquet")


def list_edited_names():
    return sorted(path.name for path in Path("work").glob("*/*/edited/**/*") if path.is_file())


def assert_columns_unchanged(actual, expected):
    """`actual` may have more columns than `expected`."""
    assert_frame_equal(actual.select(expected.columns), expected, rel_tol=1e-7, abs_tol=1e-9)


def opt_out_first_scored_patient():
    study_id = read_scores("001")["study_id"][0]
    Path("opt_outs.txt").write_text(f"{study_id}\n")
    job = Path("job.yaml")
    job.write_text(job.read_text().replace("inputs:\n", "inputs:\n  opt_outs: opt_outs.txt\n"))
    return study_id


def test_status_and_audit_read_the_history():
    assert f"The pack was released as {RELEASE.name}." in succeed("status", "job.yaml")
    assert "The trail is intact: 12 entries, ending in 93ac0012d28e" in succeed("audit", "work")


def test_the_ledger_holds_every_released_table():
    (release,) = read_ledger(Path("work/ledger"))
    release.verify()
    names = {f"{table.name}.csv" for table in Tables(RELEASE)}
    assert names == {path.name for path in RELEASE.glob("*.csv")} - {"index.csv"}
    assert all(release.content(name) == (RELEASE / name).read_bytes() for name in names)
    stored_claims = json.loads(release.claims())
    assert json.loads(json.dumps(Claims.from_json(stored_claims).to_json())) == stored_claims


@pytest.mark.parametrize("command", ["review", "approve", "release"])
def test_a_pack_from_the_earlier_gate_must_be_rebuilt_before_it_leaves(command):
    result = finesse(command, "job.yaml", "--as", "checker1")
    assert (result.code, "finesse run" in result.output) == (4, True)
    assert list(RELEASE.parent.iterdir()) == [RELEASE]


@pytest.mark.parametrize(
    ("batch", "options"), [("001", []), ("002", ["--model", COEFFICIENTS, "--no-pages"])]
)
def test_the_stored_model_and_coefficient_table_give_the_same_scores(batch, options):
    stored_files = read_files(SCORES)
    succeed("score", "job.yaml", "new_tests.csv", *options)
    assert_columns_unchanged(read_scores("003"), read_scores(batch))
    assert stored_files.items() <= read_files(SCORES).items()


def test_the_coefficient_table_gives_the_same_external_validation():
    restricted = Path("work/external/restricted")

    def read_results():
        # Recalibrated metrics are cross-validated, and the fold assignment has changed since.
        is_frozen = pl.col("model").is_in(["cox", "qrisk3", "qrisk3_recalibrated"])
        metrics = pl.read_parquet(restricted / "performance.parquet").filter(is_frozen)
        calibration = load_model(restricted / "models/mace3_5y/cox.json").model.calibration
        return metrics.drop("lower", "upper"), (calibration.intercept, calibration.slope)

    expected_metrics, expected_calibration = read_results()
    output = succeed("run", "external.yaml", "--until", "external")
    assert "done    Validate the frozen model" in output
    metrics, calibration = read_results()
    assert expected_metrics.height == 94
    assert_columns_unchanged(metrics, expected_metrics)
    assert calibration == pytest.approx(expected_calibration)
    assert list_edited_names() == []


@pytest.mark.parametrize(
    "arguments",
    [("score", "job.yaml", "new_tests.csv"), ("run", "job.yaml", "--until", "register")],
    ids=["score", "run"],
)
def test_an_opt_out_removes_one_patient_from_stored_scores(arguments):
    stored_scores = {batch: read_scores(batch) for batch in ("001", "002")}
    study_id = opt_out_first_scored_patient()
    succeed(*arguments)
    for batch, scores in stored_scores.items():
        expected = scores.filter(pl.col("study_id") != study_id)
        assert_frame_equal(read_scores(batch), expected)
        assert pl.read_csv(SCORES / batch / "scores.csv")["study_id"].equals(expected["study_id"])
    assert sorted(path.name for path in SCORES.glob("001/*.html")) == list(
        read_scores("001")["page"]
    )
    assert not any(study_id.encode() in content for content in read_files(SCORES).values())
    if arguments[0] == "score":
        assert_columns_unchanged(read_scores("003"), read_scores("001"))
    assert list_edited_names() == []


def test_a_tre_reads_the_stored_pseudonymised_cohort_as_the_register_was_read():
    settings = yaml.safe_load(Path("job.yaml").read_text()) | {"name": "tre"}
    del settings["inputs"]["stress_echo"], settings["key_file"]
    settings["inputs"]["cohort"] = {"path": str(RESTRICTED / "pseudonymised_cohort.csv")}
    succeed("run", write_job(Path("tre.yaml"), settings), "--until", "register")
    expected = pl.read_parquet(RESTRICTED / "extracts/eligible.parquet")
    assert_columns_unchanged(
        pl.read_parquet("work/tre/restricted/extracts/eligible.parquet"), expected
    )


@pytest.mark.slow
def test_the_release_builds_a_paper():
    assert "withheld" not in succeed("paper", RELEASE, "--out", "paper")
    assert len(list(Path("paper").glob("*.docx"))) == 4
    assert "MACE 3" in Path("paper/paper.html").read_text("utf-8")


@pytest.mark.slow
def test_the_first_run_keeps_stored_files_and_leads_to_a_further_release():
    kept_directories = (SCORES, RELEASE, Path("work/ledger/000001"))
    stored_files = read_files(*kept_directories)
    names = ("cohort.parquet", "outcomes.parquet")
    stored_frames = {name: pl.read_parquet(RESTRICTED / name) for name in names}

    succeed("run", "job.yaml", "--as", "analyst")
    for name, expected in stored_frames.items():
        assert_columns_unchanged(pl.read_parquet(RESTRICTED / name), expected)
    # The split has changed, so a few patients change risk category and the ledger holds the pack.
    assert f"those in {RELEASE.name}" in succeed("review", "job.yaml", "--as", "checker1")
    for checker in ("checker1", "checker2"):
        succeed("approve", "job.yaml", "--as", checker, "--exception", "Upgraded")
    assert "synthetic-002-training" in succeed("release", "job.yaml", "--as", "checker1")

    assert read_files(*kept_directories) == stored_files
    assert list_edited_names() == []
    assert "The trail is intact" in succeed("audit", "work")
    # The joint audit matches releases by `cohort`, and their claims by `count`.
    releases = read_ledger(Path("work/ledger"))
    assert releases[0].cohort == releases[1].cohort
    old_counts, new_counts = (
        {
            claim.count
            for claim in Claims.from_json(json.loads(release.claims())).made
            if claim.source in ("outcome", "table1", "flow")
        }
        for release in releases
    )
    assert old_counts and old_counts <= new_counts
