"""Deliveries that look whole and are not, and the reverse."""

from datetime import date, timedelta

import polars as pl
import pytest

from tests.commands import finesse
from tests.linkage.delivery import Delivery, small_delivery, with_mi
from tests.linkage.histories import Death, Person

LAST_YEAR = "HES_APC_201299.txt"


def run(delivery):
    return finesse("run", delivery.save(), "--until", "outcomes")


def files_with(delivery, text):
    return {
        file.relative_to(delivery.work).as_posix()
        for file in delivery.work.rglob("*.*")
        if file.is_file()
        and text
        in (pl.read_parquet(file).write_json() if file.suffix == ".parquet" else file.read_text())
    }


@pytest.fixture
def delivery(tmp_path):
    people = [with_mi(date(2012, 4, 1) + timedelta(9 * n)) for n in range(40)]
    for n, person in enumerate(people):
        day = date(2013, 3, 31) - timedelta(n % 5)
        person.deaths = [Death(day, day, "I219")]
    return small_delivery(tmp_path, people)


@pytest.mark.parametrize(
    ("file", "column", "text", "named"),
    [
        (LAST_YEAR, "DIAG_4_01", "I21.0 Acute myocardial infarction", "diag_01"),
        (LAST_YEAR, "ADMIMETH", "", "admimeth"),
        ("deaths.txt", "S_UNDERLYING_COD_ICD10", "", "s_underlying_cod_icd10"),
    ],
)
def test_a_needed_column_with_nothing_in_it_stops_the_job(delivery, file, column, text, named):
    delivery.alter(file, **{column: pl.lit(text)})
    refused = run(delivery)
    assert refused.code == 3
    assert f"{file}, column {named}: No row of the cohort has a usable value" in refused.output
    delivery.job["outcomes"] = ["all_cause_death"]
    assert run(delivery).code == 0


def test_primary_diagnoses_alone_give_a_warning(delivery):
    delivery.tables[LAST_YEAR] = delivery.tables[LAST_YEAR].drop("DIAG_4_02")
    assert "only primary diagnoses" in run(delivery).output


def test_a_file_of_every_year_may_be_named_for_the_month_of_its_extraction(tmp_path):
    people = [with_mi(date(year, 9, 1)) for year in (2010, 2011, 2012)]
    delivery = Delivery(tmp_path, people, hes_end=date(2013, 3, 31))
    delivery.tables["HES_APC_201307.txt"] = delivery.tables.pop("HES_APC.txt")
    assert run(delivery).code == 0
    assert delivery.result("outcomes").filter(outcome="mi", status="event").height == 3


def test_a_stray_episode_does_not_stand_in_for_a_missing_year(delivery):
    first = pl.int_range(pl.len()) == 0
    stray = {
        name: pl.when(first).then(pl.lit("2011-09-01")).otherwise(name)
        for name in ("ADMIDATE", "EPISTART", "EPIEND")
    }
    delivery.alter(LAST_YEAR, **stray)
    del delivery.tables["HES_APC_201199.txt"]
    assert "no file for the financial year 2011-12" in run(delivery).output


def test_one_early_death_predicts_no_more(tmp_path):
    died = Person(deaths=[Death(date(2010, 6, 20), date(2010, 6, 22))])
    assert run(small_delivery(tmp_path, [died, with_mi()])).code == 0


def test_a_file_that_exactly_fills_a_worksheet_was_cut_short(delivery):
    job = delivery.save()
    with (delivery.folder / "demographics.txt").open("a") as file:
        file.write("other||\n" * (2**20 - 1 - len(delivery.ids)))
    refused = finesse("run", job, "--until", "outcomes")
    assert refused.code == 3
    assert "as many rows as an Excel sheet" in refused.output


def test_nhs_numbers_in_a_bridge_stay_identifiable_under_any_heading(delivery):
    numbers = dict(zip(delivery.ids, delivery.people, strict=True))
    for name, table in delivery.tables.items():
        if "STUDY_ID" in table.columns:
            keyed = table.with_columns(pl.col("STUDY_ID").replace(numbers))
            delivery.tables[name] = keyed.rename({"STUDY_ID": "PERSON_ID"})
    delivery.tables["bridge.txt"] = pl.DataFrame(
        {"STUDY_ID": delivery.ids, "PERSON_ID": list(delivery.people)}
    )
    delivery.job["linkage"] = {"bridge": "bridge.txt"}
    assert run(delivery).code == 0
    zones = {file.split("/")[0] for file in files_with(delivery, next(iter(delivery.people)))}
    assert zones == {"identifiable"}


def test_a_run_that_stops_at_outcomes_honours_an_opt_out_in_every_file(delivery, tmp_path):
    job, gone = delivery.save(), delivery.ids[0]
    earlier = small_delivery(tmp_path / "old", [Person() for _ in delivery.ids])
    assert finesse("pseudonymise", job).code == 0
    assert finesse("validate", job, "--previous", earlier.save()).code == 0
    assert "restricted/validation/changes.csv" in files_with(delivery, gone)
    (tmp_path / "opt_outs.txt").write_text(gone)
    delivery.job["inputs"]["opt_outs"] = "opt_outs.txt"
    assert run(delivery).code == 0
    assert files_with(delivery, gone) == {"identifiable/nhs_england_cohort.csv"}
    assert (delivery.work / "restricted/pseudonymised_cohort.csv").exists()


def test_day_numbers_from_sas_are_not_taken_for_excels(delivery):
    since_1960 = {
        name: (pl.col(name).str.to_date() - date(1960, 1, 1)).dt.total_days()
        for name in ("ADMIDATE", "EPISTART", "EPIEND")
    }
    delivery.alter(LAST_YEAR, **since_1960)
    assert "column epiend: It must lie between 1980-01-01 and today" in run(delivery).output


@pytest.mark.parametrize(
    "linkage",
    [
        {"cohort_file": {"date_format": "YYYYMMDD"}},
        {"cohort_file": {"date_format": "%Y%m%d %H"}},
        {"open_pseudonymiser": {"date_format": "dd.mm.yyyy"}},
        {"cohort_file": {"headers": ["STUDY_ID", "NHS_NO", "NHS_NO"]}},
        {"cohort_file": {"headers": ["Reference", "NHS_NO", "DATE_OF_BIRTH"]}},
        {"cohort_file": {"headers": ["STUDY_ID", "NHS_NO", "Born"]}},
    ],
)
def test_a_layout_that_would_spoil_the_file_for_nhs_england_is_refused(delivery, linkage):
    delivery.job["linkage"] = linkage
    assert finesse("pseudonymise", delivery.save()).code == 2
