"""Damage to the demo's delivery stops the job, and clean synthetic deliveries are accepted."""

import shutil
from datetime import date

import numpy as np
import polars as pl
import pytest
import yaml

from finesse_sde.settings.job import load_job
from finesse_sde.studies.validating import validate
from finesse_sde.synthetic.study import synthesise

HES, DEATHS, DEMOGRAPHICS = "*HES_APC*", "*CIVREG*", "*Demographics*"
HES_2012 = "*201299*"
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def clean_directory(tmp_path_factory):
    return synthesise(tmp_path_factory.mktemp("demo") / "clean").folder


@pytest.fixture(scope="module")
def working_directory(clean_directory):
    return shutil.copytree(clean_directory, clean_directory.with_name("damaged"))


@pytest.fixture
def directory(clean_directory, working_directory):
    """The demo's delivery. Its workspace is kept, so that only damaged files are read again."""
    shutil.copytree(clean_directory, working_directory, dirs_exist_ok=True)
    return working_directory


def edit_files(pattern, transform):
    def apply(directory):
        for path in directory.glob(f"nhse/{pattern}"):
            rows = pl.read_csv(path, separator="|", infer_schema=False)
            transform(rows).write_csv(path, separator="|")

    return apply


def edit_job(edit):
    def apply(directory):
        job = yaml.safe_load((directory / "job.yaml").read_text())
        edit(job)
        (directory / "job.yaml").write_text(yaml.safe_dump(job))

    return apply


def combine(*edits):
    return lambda directory: [edit(directory) for edit in edits]


def replace_cells(pattern, columns, fraction, value):
    def transform(rows):
        is_selected = pl.Series(np.random.default_rng(1).random(rows.height) < fraction)
        return rows.with_columns(
            pl.when(~is_selected).then(pl.col(columns)).otherwise(value).name.keep()
        )

    return edit_files(pattern, transform)


def blank(pattern, columns, fraction=1):
    return replace_cells(pattern, columns, fraction, None)


def shift_dates(pattern, columns, fraction, offset, date_format="%Y%m%d"):
    shifted = pl.col(columns).str.to_date(date_format).dt.offset_by(offset)
    return replace_cells(pattern, columns, fraction, shifted.dt.strftime(date_format))


def cut(pattern, fraction, end="tail", order="delivered"):
    def transform(rows):
        if order == "random":
            rows = rows.sample(fraction=1, shuffle=True, seed=1)
        elif order == "study_id":
            rows = rows.sort("STUDY_ID")
        kept_count = round(rows.height * (1 - fraction))
        return rows.head(kept_count) if end == "tail" else rows.tail(kept_count)

    return edit_files(pattern, transform)


def set_complete_to(**dates):
    return edit_job(lambda job: [job["inputs"][k].update(complete_to=v) for k, v in dates.items()])


@edit_job
def remove_demographics(job):
    del job["inputs"]["demographics"]
    job["linkage"]["assume_traced"] = True


def case(identifier, damage, failure_name, marks=slow):
    return pytest.param(damage, failure_name, id=identifier, marks=marks)


DAMAGE = [
    case("deaths-tail", cut(DEATHS, 0.1), "deaths_complete.demographics", ()),
    case("deaths-tail-short", cut(DEATHS, 0.03), "deaths_cut.latest"),
    case("deaths-head", cut(DEATHS, 0.03, "head"), "deaths_cut.earliest"),
    case("deaths-random", cut(DEATHS, 0.1, order="random"), "deaths_complete.demographics"),
    case("deaths-by-id", cut(DEATHS, 0.04, order="study_id"), "study_id_range.deaths"),
    case(
        "deaths-no-demographics",
        combine(cut(DEATHS, 0.15, order="random"), remove_demographics),
        "deaths_complete.hes_apc",
    ),
    case(
        "deaths-before-test",
        replace_cells(DEATHS, "REG_DATE_OF_DEATH", 1 / 3, pl.lit("20020101")),
        "death_dates.before_test",
        (),
    ),
    case(
        "deaths-earlier",
        shift_dates(DEATHS, "REG_DATE_OF_DEATH", 0.2, "-1y"),
        "death_dates.before_episode",
    ),
    case("deaths-later", shift_dates(DEATHS, "^REG_DATE.*$", 0.2, "1mo"), "death_dates.hes_apc"),
    case(
        "deaths-after-registration",
        shift_dates(DEATHS, "REG_DATE", 0.5, "-1y"),
        "consistent_rows.reg_date",
    ),
    case(
        "cause",
        blank(DEATHS, "S_UNDERLYING_COD_ICD10", 0.9),
        "columns_filled.s_underlying_cod_icd10",
        (),
    ),
    case(
        "cause-slightly",
        blank(DEATHS, "S_UNDERLYING_COD_ICD10", 0.1),
        "columns_filled.s_underlying_cod_icd10",
    ),
    case(
        "some-diagnoses-cut",
        replace_cells(HES, "DIAG_4_01", 0.5, pl.col("DIAG_4_01").str.head(3)),
        "columns_filled.diag_4_01",
    ),
    case("mentions", blank(DEATHS, "^S_COD_CODE.*$"), "columns_filled.s_cod_code_1"),
    case(
        "date-of-death", blank(DEATHS, "REG_DATE_OF_DEATH", 0.9), "columns_filled.reg_date_of_death"
    ),
    case("demographics-tail", cut(DEMOGRAPHICS, 0.4), "demographics_complete.people", ()),
    case("demographics-head", cut(DEMOGRAPHICS, 0.03, "head"), "demographics_complete.people"),
    case(
        "removals", blank(DEMOGRAPHICS, "^(DERIVED_)?RFR.*$"), "demographics_complete.derived_rfr"
    ),
    case(
        "removal-dates",
        blank(DEMOGRAPHICS, "RFR_PDS_BUS_EFF_FROM", 0.9),
        "consistent_rows.rfr_pds_bus_eff_from",
    ),
    case(
        "removal-dates-earlier",
        shift_dates(DEMOGRAPHICS, "RFR_PDS_BUS_EFF_FROM", 1, "-1y"),
        "death_dates.demographics",
    ),
    case(
        "deaths-six-months-late",
        set_complete_to(deaths=date(2025, 3, 31)),
        "recent_volume.deaths",
        (),
    ),
    case("hes-two-months-late", set_complete_to(hes_apc=date(2024, 5, 31)), "complete_to.hes_apc"),
    case(
        "hes-ten-years-early", set_complete_to(hes_apc=date(2014, 3, 31)), "later_rows.hes_apc", ()
    ),
    case("hes-one-year-early", set_complete_to(hes_apc=date(2023, 3, 31)), "later_rows.hes_apc"),
    case("deaths-ten-years-early", set_complete_to(deaths=date(2014, 9, 30)), "later_rows.deaths"),
    case("before-every-test", set_complete_to(deaths=date(2002, 9, 30)), "later_rows.deaths"),
    case("year-random", cut(HES_2012, 0.5, order="random"), "yearly_volume.2012-13", ()),
    case("year-tail", cut(HES_2012, 0.5), "no_holes.hes_apc.2012-"),
    case("year-head", cut(HES_2012, 0.1, "head"), "no_holes.hes_apc.2012-03"),
    case("year-by-id", cut(HES_2012, 0.1, order="study_id"), "study_id_range.hes_apc.2012-13"),
    case("look-back-year", cut("*200199*", 0.2), "no_holes.hes_apc.2002-"),
    case("first-year-head", cut("*199999*", 0.5, "head"), "yearly_volume.1999-00"),
    case("last-year-random", cut("*202399*", 0.5, order="random"), "yearly_volume.2023-24"),
    case("pandemic-year-random", cut("*202099*", 0.6, order="random"), "yearly_volume.2020-21"),
    case("two-years-random", cut("*201[23]99*", 0.5, order="random"), "yearly_volume.2013-14"),
    case(
        "year-dates",
        shift_dates(HES_2012, "^(EPISTART|EPIEND|ADMIDATE)$", 0.5, "-1y", "%Y-%m-%d"),
        "yearly_volume.2012-13",
    ),
    case(
        "year-procedures",
        blank(HES_2012, "^OPERTN.*$"),
        "columns_filled_each_year.opertn_01.2012-13",
        (),
    ),
    case(
        "year-diagnoses",
        blank(HES_2012, "^DIAG.*$", 0.3),
        "columns_filled_each_year.diag_01.2012-13",
    ),
    case("procedures", blank(HES, "^OP(ERTN|DATE).*$"), "columns_filled.opertn_01", ()),
    case("admission-method", blank(HES, "ADMIMETH", 0.9), "columns_filled.admimeth"),
    case(
        "admission-method-unknown",
        replace_cells(HES, "ADMIMETH", 0.2, pl.lit("99")),
        "columns_filled.admimeth",
    ),
    case("unfinished", replace_cells(HES, "EPISTAT", 0.5, pl.lit("1")), "finished_episodes"),
    case("primary-diagnosis", blank(HES, "DIAG_4_01", 0.9), "columns_filled.diag_01"),
    case("other-diagnoses", blank(HES, "^DIAG_4_(0[2-9]|[12].)$", 0.9), "columns_filled.diag_02"),
    *(
        case(name, blank(HES, name.upper(), 0.9), f"columns_filled.{name}")
        for name in ("dismeth", "procode5", "admidate", "admisorc", "disdest")
    ),
]


@pytest.mark.parametrize(("damage", "failure_name"), DAMAGE)
def test_damage_stops_the_job_and_names_the_setting(directory, damage, failure_name):
    damage(directory)
    stops = validate(load_job(directory / "job.yaml"))["stops"]
    assert any(f"`{failure_name}" in stop for stop in stops), stops


@slow
def test_history_is_missing_if_unused_procedures_are_blank(directory):
    blank(HES, "^OPERTN.*$")(directory)
    edit_job(lambda job: job.update(outcomes=["mace3"]))(directory)
    verdict = validate(load_job(directory / "job.yaml"))
    assert verdict["stops"] == []
    assert {tuple(file["empty"]) for file in verdict["files"] if file["issue"] == 99} == {
        ("opertn",)
    }


@slow
def test_pandemic_fall_in_admissions_is_accepted(directory):
    cut("*202099*", 0.25, order="random")(directory)
    assert validate(load_job(directory / "job.yaml"))["stops"] == []


def concatenate_hes_files(directory):
    """One file has the same statistics as 25, and is much quicker to read."""
    next(directory.glob("nhse/*202306*")).unlink()
    paths = sorted(directory.glob(f"nhse/{HES}"))
    header = paths[0].read_text().partition("\n")[0]
    bodies = [path.read_text().partition("\n")[2] for path in paths]
    for path in paths:
        path.unlink()
    (directory / "nhse/HES_APC.txt").write_text(f"{header}\n{''.join(bodies)}")


@slow
def test_no_clean_delivery_is_refused(tmp_path):
    sizes = [*np.geomspace(100, 2500, 192), *np.geomspace(3000, 20_000, 8)]
    refusals = {}
    for seed, size in enumerate(sizes):
        keyed_by = ("study_id", "nhs_number", "bridge")[seed % 3]
        study = synthesise(tmp_path / "study", patients=round(size), seed=seed, keyed_by=keyed_by)
        if seed % 10:
            concatenate_hes_files(study.folder)
        if stops := validate(load_job(study.job_file))["stops"]:
            refusals[seed] = stops
        shutil.rmtree(study.folder)
    assert refusals == {}
