"""The pack as a job leaves it: useful for the demo's cohort, and made for awkward ones."""

import re
import shutil

import polars as pl
import pytest

from finesse_sde.core.files import read_json, sha256_file
from finesse_sde.results.tables import Tables
from finesse_sde.settings.job import load_job
from finesse_sde.synthetic.study import synthesise
from tests.commands import finesse
from tests.disclosure.accuracy import find_misstated_counts
from tests.disclosure.cohorts import RULES

SERIES = ["outcome", "grouping", "group"]


def run(job_file):
    finished = finesse("run", job_file)
    assert finished.code == 0, finished.output
    return load_job(job_file).folder


def check_counts(folder):
    for path in folder.review.glob("*.csv"):
        table = pl.read_csv(path, infer_schema=False)
        for column in table.select(pl.col("^n(_.*)?$")):
            for cell in column.drop_nulls():
                assert re.fullmatch(r"\*|-|\[c\]|[1-9]\d*[05]", cell), (path.name, column.name)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return run(synthesise(tmp_path_factory.mktemp("demo")).job_file)


def both(folder, name):
    return (
        Tables(tables).numbers(name) for tables in (folder.restricted / "tables", folder.review)
    )


def test_nothing_is_withheld_from_the_demo_and_every_count_is_controlled(demo):
    assert Tables(demo.review).absent == []
    check_counts(demo)


def test_no_count_in_the_demo_is_a_rounding_base_out(demo):
    cell_count, misstated = find_misstated_counts(demo.review, demo.restricted / "tables", RULES)
    assert cell_count > 1000 and misstated == []


def test_groups_with_enough_events_keep_the_five_year_risk(demo):
    exact, released = (table.filter(year=5) for table in both(demo, "outcome_curves"))
    eligible = exact.filter(pl.col("n_events") >= 20)
    assert len(eligible) > 30
    assert eligible.join(released, on=SERIES, how="anti").is_empty()


def test_every_table_one_row_with_enough_patients_survives(demo):
    exact, released = both(demo, "table1")
    released = released.with_columns(pl.col("level").str.strip_prefix("of which "))
    rows = exact.join(released, on=["variable", "level", "group"], how="left", nulls_equal=True)
    fewest = pl.col("n").min().over("variable")
    kept = rows.filter((fewest >= 10) | ((pl.col("group") == "All") & (pl.col("n") >= 10)))
    assert len(kept) > 90
    assert kept.filter(pl.col("n_right").is_null()).is_empty()
    assert (kept["percent"] - kept["percent_right"]).abs().max() < 2
    assert kept["median"].null_count() == kept["median_right"].null_count()


def test_released_curves_stay_close_to_the_exact_ones(demo):
    exact, released = both(demo, "outcome_curves")
    points = (
        exact.with_columns(size=pl.col("n_at_risk").first().over(SERIES))
        .join(released, on=[*SERIES, "year"])
        .filter(pl.col("outcome").str.contains("mace|death"), pl.col("n_at_risk") >= 100)
        .filter(pl.col("size") >= 300, pl.col("year") > 0)
        .group_by(SERIES)
        .agg(
            points=pl.len(),
            gap=(pl.col("cumulative_percent") - pl.col("cumulative_percent_right")).abs().max(),
        )
    )
    cohort = points.filter(group="All")
    assert (len(cohort), len(points)) == (5, 20)
    assert cohort["points"].min() >= 8 and points["points"].min() >= 3
    assert cohort["gap"].max() <= 2 and points["gap"].max() <= 4

    files = read_json(demo.restricted / "pack" / "facts.json")["files"]
    gaps = [gap for file in files for gap in file["curve_gaps"]]
    shown = next(g for g in gaps if (g["outcome"], g["group"]) == ("MACE 3", "All"))
    assert shown["gap_points"] == pytest.approx(cohort.filter(outcome="mace3")["gap"][0], abs=0.01)


@pytest.fixture
def cases(shared, tmp_path):
    shutil.copytree(shared / "cases", tmp_path / "cases", copy_function=shutil.copyfile)
    shutil.copytree(
        shared / "data" / "nhs", tmp_path / "data" / "nhs", copy_function=shutil.copyfile
    )
    for folder in (tmp_path / "cases").iterdir():
        folder.chmod(0o755)
    return tmp_path / "cases"


def test_a_year_of_artificial_hes_gives_totals_only(cases):
    folder = run(cases / "artificial-hes" / "job.yaml")
    check_counts(folder)
    totals = Tables(folder.review).text("outcome_totals")
    assert (len(totals), set(totals["group"]), set(totals["n"])) == (10, {"All"}, {"995"})


def test_the_pack_of_a_tiny_cohort_follows_the_rules_in_force(cases):
    job_file = cases / "outcomes" / "job.yaml"
    folder = run(job_file)
    check_counts(folder)
    before = sha256_file(folder.review / "disclosure_rules.csv")

    (folder.workspace / "policy.yaml").write_text("disclosure: {threshold: 50}\n")
    assert re.search(r"withheld [^.]*flow", finesse("run", job_file).output)
    assert sha256_file(folder.review / "disclosure_rules.csv") != before
    assert not (folder.review / "flow.csv").exists()

    job_file.write_text(job_file.read_text() + "disclosure: {threshold: 10}\n")
    refused = finesse("run", job_file)
    assert (refused.code, "would loosen" in refused.output) == (2, True)


def test_the_exact_windows_count_the_people_that_linkage_puts_in_them(demo):
    expected = (
        pl.read_parquet(demo.restricted / "windows.parquet")
        .group_by(pl.col("outcome", "window").cast(pl.String))
        .agg(
            entered=(pl.col("status") != "not_at_risk").sum(),
            events=(pl.col("status") == "event").sum(),
        )
    )
    windows = Tables(demo.restricted / "tables").text("outcome_windows").filter(group="All")
    counts = windows.select(
        "outcome",
        pl.format("{}-{}", "from_year", "to_year").alias("window"),
        pl.col("n_entered", "n_events").cast(pl.Int64),
    )
    assert len(expected) == 50 and set(expected.rows()) <= set(counts.rows())
