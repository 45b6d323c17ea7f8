"""`validate --previous` gives today's verdict, however bad the other delivery is."""

import json
from datetime import date

import polars as pl
import pytest

from tests.commands import finesse
from tests.linkage.delivery import small_delivery, with_mi

YEAR = "HES_APC_201199.txt"
LAST_YEAR = "HES_APC_201299.txt"


def delivery_in(folder):
    """Two infarctions in each of three financial years."""
    days = [date(year, month, 1) for year in (2010, 2011, 2012) for month in (9, 12)]
    return small_delivery(folder, [with_mi(day) for day in days])


@pytest.fixture
def old(tmp_path):
    return delivery_in(tmp_path / "old")


@pytest.fixture
def new(tmp_path):
    return delivery_in(tmp_path / "new")


def compared(new, previous_job, code=0):
    finished = finesse("validate", new.save(), "--previous", previous_job)
    assert finished.code == code, finished.output
    assert not new.work.with_name("study.previous").exists()
    report = new.work / "restricted/validation/report.json"
    return finished.output, json.loads(report.read_text())["changes"]


def infarctions(changes):
    return next(row for row in changes["outcomes"] if row["outcome"] == "mi")


def test_a_year_that_was_missing_shows_as_gained_with_its_events(old, new):
    del old.tables[YEAR]
    output, changes = compared(new, old.save())
    assert output.startswith("ACCEPTED")
    page = (new.work / "restricted/validation/report.html").read_text("utf-8")
    for text in (output, page):
        assert "could not be used" in text
        assert "no file for the financial year 2011-12" in text
    assert changes["years_gained"] == ["2011-12"]
    assert (infarctions(changes)["events_before"], infarctions(changes)["appeared"]) == (4, 2)
    listed = new.rows_of("restricted/validation/changes.csv")
    assert {row["study_id"] for row in listed} == set(new.ids[2:4])


def test_a_refused_delivery_is_compared_with_a_good_one(old, new):
    del new.tables[YEAR]
    _, changes = compared(new, old.save(), code=3)
    assert (changes["previous_stops"], changes["years_lost"]) == ([], ["2011-12"])
    assert infarctions(changes)["vanished"] == 2


def test_a_delivery_under_another_key_had_nobody(old, new):
    job = old.save()
    (old.folder / "site.key").write_text("ab" * 32)
    _, changes = compared(new, job)
    assert (changes["people_gained"], changes["people_lost"], changes["outcomes"]) == (6, 0, [])


def test_without_a_needed_column_only_years_are_compared(old, new):
    old.tables[LAST_YEAR] = old.tables[LAST_YEAR].drop("EPISTAT")
    del old.tables[YEAR]
    output, changes = compared(new, old.save())
    assert f"previous stop: {LAST_YEAR}" in output
    assert changes["years_gained"] == ["2011-12"]
    assert changes["people_gained"] is changes["outcomes"] is None
    assert not (new.work / "restricted/validation/changes.csv").exists()


@pytest.mark.parametrize("lacking", ["a date", "a file"])
def test_with_no_delivery_to_read_only_the_reason_is_given(old, new, lacking):
    if lacking == "a date":
        old.alter("register.csv", se_date=pl.lit("soon"))
    else:
        del old.tables["deaths.txt"]
    output, changes = compared(new, old.save())
    assert output.startswith("ACCEPTED")
    assert len(changes.pop("previous_stops")) == 1
    assert set(changes.values()) == {None}


def test_a_later_opt_out_is_no_change_in_the_data(old, new, tmp_path):
    (tmp_path / "opt_outs.txt").write_text(new.ids[0])
    new.job["inputs"]["opt_outs"] = "../opt_outs.txt"
    assert compared(new, old.save())[1]["people_lost"] == 0


def test_the_next_run_removes_what_a_killed_comparison_left(new):
    left = new.work.with_name("study.previous") / "restricted"
    left.mkdir(parents=True)
    assert finesse("run", new.save(), "--until", "register").code == 0
    assert not left.parent.exists()
