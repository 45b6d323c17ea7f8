"""The cohort's rules, a person for each case."""

from datetime import date

import polars as pl
import pytest

from finesse_sde.core.errors import DataRefused
from finesse_sde.imaging.pet.scans import FollowUp, first_scans, read_scans
from finesse_sde.settings.inputs import Input
from finesse_sde.settings.pet import Pet

MEASURED = {
    "sex": "F",
    "age": 70,
    "edv": 90,
    "esv": 30,
    "shape_index_ed": 0.6,
    "shape_index_es": 0.5,
}


def read(tmp_path, rows, **constant):
    path = tmp_path / "scans.csv"
    same = {name: pl.lit(value) for name, value in (MEASURED | constant).items()}
    pl.DataFrame(rows, infer_schema_length=None).with_columns(**same).write_csv(path)
    return read_scans(Input(path=path), None).rows


def choose(rows, follow_up, **settings):
    first = first_scans(rows, follow_up, Pet(test_from=date(2017, 1, 1), **settings))
    return {row["study_id"]: row for row in first.to_dicts()}


def scan(person, day, **more):
    return {"study_id": person, "scan_id": f"{person}-{day}", "scan_date": day, **more}


def test_each_rule_at_its_boundary(tmp_path):
    scans = [
        scan("repeat", "2017-06-01"),
        scan("repeat", "2016-12-31"),
        scan("first_day", "2017-01-01"),
        scan("day_0", "2017-01-01", revascularisation_date="2017-01-01"),
        scan("day_90", "2017-01-01", revascularisation_date="2017-04-01"),
        scan("day_91", "2017-01-01", revascularisation_date="2017-04-02"),
        scan("beforehand", "2017-01-01", revascularisation_date="2016-12-31"),
        scan("in_training", "2016-12-31", revascularisation_date="2017-01-05"),
        scan("flagged", "2018-01-01", early_revascularisation="yes"),
        scan("on_a_later_row", "2018-01-01"),
        scan("on_a_later_row", "2019-01-01", revascularisation_date="2018-02-01"),
        scan("opts_out_later", "2012-01-01"),
        scan("opts_out_later", "2013-01-01", opted_out="Y"),
        scan("undated", "2012-01-01"),
        scan("undated", "sometime"),
        scan("stranger", "2012-01-01"),
    ]
    rows = read(tmp_path, scans, sds=0)
    known = rows.filter(pl.col("study_id") != "stranger").select("study_id").unique()
    follow_up = FollowUp(known.with_columns(event=0, years=3.0))
    people = choose(rows, follow_up)
    assert {name: row["reason"] or row["split"] for name, row in people.items()} == {
        **dict.fromkeys(["repeat", "in_training"], "cv"),
        **dict.fromkeys(["first_day", "day_91", "beforehand"], "holdout"),
        **dict.fromkeys(
            ["day_0", "day_90", "flagged", "on_a_later_row"], "early_revascularisation"
        ),
        "opts_out_later": "opted_out",
        "undated": "unusable_record",
        "stranger": "no_outcome",
    }
    assert people["repeat"]["scan_id"] == "repeat-2016-12-31"
    assert choose(rows, follow_up, revascularisation_days=None)["day_0"]["reason"] is None


def test_linked_follow_up_runs_from_the_scan_and_must_cover_it(tmp_path):
    days = {
        "early": "2014-12-31",
        "start": "2015-01-01",
        "late": "2018-01-01",
        "after": "2020-01-02",
    }
    rows = read(tmp_path, [scan(name, day) for name, day in days.items()], sds=0)
    linked = rows.select("study_id", event=1, start=date(2015, 1, 1), end=date(2020, 1, 1))
    people = choose(rows, FollowUp(linked))
    assert [people[name]["reason"] for name in days] == [
        "outside_follow_up",
        None,
        None,
        "outside_follow_up",
    ]
    assert people["late"]["years"] == 730 / 365.25


def test_a_pseudonym_in_capitals_is_the_same_linked_person(tmp_path):
    scans = [scan("ab12", "2018-01-01"), scan("AB12", "2016-01-01"), scan("CD34", "2016-01-01")]
    linked = pl.DataFrame({"study_id": ["ab12"]}).with_columns(
        event=1, start=date(2015, 1, 1), end=date(2020, 1, 1)
    )
    people = choose(read(tmp_path, scans, sds=0), FollowUp(linked))
    assert {name: row["reason"] or row["split"] for name, row in people.items()} == {
        "ab12": "cv",
        "CD34": "no_outcome",
    }


def test_percent_ischaemia_is_the_difference_score_over_68(tmp_path):
    scores = [(9, 1, 17), (9, 2, None), (2, 5, None), (None, 2, None)]
    scans = [scan(f"p{i}", "2015-01-01", sss=a, srs=b, sds=c) for i, (a, b, c) in enumerate(scores)]
    assert read(tmp_path, scans)["ischaemia_percent"].to_list() == [
        25,
        pytest.approx(10.294, abs=1e-3),
        0,
        None,
    ]


@pytest.mark.parametrize(
    ("scans", "constant", "cause"),
    [
        ([scan("a", "2015-01-01")], {"sss": 1}, "nor both sss and srs"),
        (
            [{"id": "a", "scan_date": f"201{y}-01-01"} for y in "12"],
            {"sds": 1},
            "tells one person's scans apart",
        ),
        ([{"id": "9434765919", "scan_date": "2011-01-01"}], {"sds": 1}, "holds NHS numbers"),
        (
            [{"id": name, "scan_date": "2011-01-01"} for name in "ab"],
            {"sds": 1, "scan_id": "x"},
            "one person",
        ),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused(tmp_path, scans, constant, cause):
    with pytest.raises(DataRefused, match=cause):
        read(tmp_path, scans, **constant)
