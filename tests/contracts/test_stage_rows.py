"""Registers with a row for each stage of a test."""

import random

import polars as pl
import pytest

from finesse_sde.contracts.register import read_register
from finesse_sde.core.errors import DataRefused
from finesse_sde.settings.inputs import Input

NUMBERS = ["9990000018", "9990000026", "9990000034"]
PATIENT = {"DOB": "1950-03-04", "Test date": "15/06/2010", "Sex": "F"}
STAGES = {"rest": "Baseline", "low": "Low dose", "peak": "PEAK", "recovery": "Recovery"}


def read_rows(directory, rows, extra_predictors=(), **settings):
    rows = [{key: None if value is None else str(value) for key, value in r.items()} for r in rows]
    pl.DataFrame(rows, infer_schema_length=None).write_csv(directory / "r.csv")
    return read_register(Input(path=directory / "r.csv", **settings), extra_predictors)


def make_rows(*changes):
    return [{"NHS number": number} | PATIENT | change for number in NUMBERS for change in changes]


@pytest.mark.parametrize("seed", range(3))
def test_a_row_for_each_stage_reads_as_a_row_for_each_test(tmp_path, seed):
    generator = random.Random(seed)
    wide_rows, long_rows = [], []
    for test in make_rows({"Test date": "15/06/2010"}, {"Test date": "16/06/2010"}):
        wide_rows.append(test | {"lvef": 55, "statin": "Y"})
        for index, (stage, word) in enumerate(STAGES.items()):
            rate, systolic = generator.randint(60, 150), generator.randint(110, 190)
            scores = {n: generator.randint(1, 3) for n in range(1, 18)}
            wide_rows[-1] |= {f"hr_{stage}": rate, f"sbp_{stage}": systolic, f"dbp_{stage}": 70}
            wide_rows[-1] |= {f"wms_{stage}_{n}": score for n, score in scores.items()}
            long_rows.append(
                test
                | {"Test date": f"{test['Test date']} 10:0{index}", "Stage": word, "HR": rate}
                | ({"BP": f"{systolic}/70"} if seed else {"SBP": systolic, "DBP": 70})
                | {"EF": 55 + 3 * index, "Statin": "Y" if index == 0 else "y"}
                | {f"Seg {n}": score for n, score in scores.items()}
            )
    generator.shuffle(long_rows)
    expected = read_rows(tmp_path, wide_rows).table.usable.sort("nhs_number", "se_date")
    register = read_rows(tmp_path, long_rows)
    assert register.table.usable.sort("nhs_number", "se_date")[expected.columns].equals(expected)
    assert (register.merged_row_count, register.unused) == (18, [])


def test_rows_that_complete_one_another_merge_with_no_stage_column(tmp_path):
    rows = make_rows({"hr_rest": 60, "lvef": 55, "opted_out": "N"}, {"hr_peak": 150, "lvef": 55.0})
    table = read_rows(tmp_path, rows).table
    assert table.rows.select("_line", "hr_rest", "hr_peak", "lvef").rows() == [
        (line, 60, 150, 55) for line in (2, 4, 6)
    ]


@pytest.mark.parametrize(
    ("rest", "peak"),
    [
        ({"Stage": "Rest", "HR": 60}, {"Stage": "Peak", "HR": 150}),
        ({"hr_rest": 60}, {"hr_peak": 150}),
    ],
)
def test_stages_under_a_merged_patient_cell_belong_to_that_patient(tmp_path, rest, peak):
    rows = make_rows(rest, dict.fromkeys(["NHS number", *PATIENT]) | peak)
    assert read_rows(tmp_path, rows).table.usable.select("nhs_number", "hr_peak").rows() == [
        (number, 150) for number in NUMBERS
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ([{"hr_rest": 60, "lvef": 55}, {"hr_peak": 150, "lvef": 65}], "lvef: Lines 2 to 3"),
        ([{"Stage": s, "HR": n} for s, n in (("Rest", 60), ("Peak", 99), ("Peak", 98))], "hr_peak"),
        ([{"Step": "a", "HR": 60}, {"Step": "b", "HR": 150}], "columns: {stage"),
        ([{"Stage": "Rest", "HR": 60}, {"Stage": "40 mcg", "HR": 150}], "coding: {stage"),
        ([{"Stage": "Rest", "HR": 60}, {"Stage": "Peak"}, {"HR": 150}], "coding: {stage"),
    ],
)
def test_stages_that_cannot_be_merged_are_refused(tmp_path, changes, message):
    with pytest.raises(DataRefused, match=message):
        read_rows(tmp_path, make_rows(*changes))


def test_a_job_may_name_the_stage_column_and_its_values(tmp_path):
    rows = make_rows(*({"Dose": dose, "HR": 60 + 2 * dose} for dose in (0, 20, 40)))
    coding = {
        "stage": {"values": {0: "rest", 40: "peak"}, "missing": [20]},
        "hr": {"missing": [60]},
    }
    table = read_rows(tmp_path, rows, columns={"stage": "Dose"}, coding=coding).table
    assert table.usable.select("hr_rest", "hr_low", "hr_peak").rows() == 3 * [(None, None, 140)]


def test_a_stage_column_on_one_row_for_each_test_is_not_a_layout(tmp_path):
    rows = make_rows({"Stage": 3, "HR": 150, "SBP": 140})
    register = read_rows(tmp_path, rows)
    assert (register.table.rows["sbp"].to_list(), register.unused) == ([140] * 3, [5, 6])
    assert read_rows(tmp_path, rows, ["stage", "HR"]).table.rows["HR"].to_list() == [150] * 3


def test_a_test_that_was_repeated_on_the_same_day_stays_separate(tmp_path):
    abandoned = {"hr_rest": 60, "poor_images": "Y"}
    repeated = {"hr_rest": 62, "hr_peak": 150, "poor_images": "N"}
    assert read_rows(tmp_path, make_rows(abandoned, repeated)).table.rows.height == 6


def test_an_unstaged_heading_that_is_mapped_to_one_stage_is_refused(tmp_path):
    days = ("15/06/2010", "16/06/2010")
    rows = make_rows(*({"Test date": day, "Rate": rate} for day in days for rate in (60, 150)))
    with pytest.raises(DataRefused, match=r"columns: \{stage"):
        read_rows(tmp_path, rows, columns={"hr_peak": "Rate"})


def test_a_result_that_turns_positive_in_recovery_is_positive(tmp_path):
    results = {"Rest": ("N", 50), "Peak": ("N", 70), "Recovery": ("Y", 60)}
    rows = make_rows(*({"Stage": s, "se_positive": r, "EF": ef} for s, (r, ef) in results.items()))
    tests = read_rows(tmp_path, rows).table.usable
    assert tests.select("se_positive", "lvef").rows() == [(True, 50)] * 3


def test_stages_under_an_unknown_heading_are_refused_whatever_they_measure(tmp_path):
    rows = make_rows(
        *(
            {"Test date": day, "Timing": stage, "ischaemic_segments": count}
            for day in ("15/06/2010", "16/06/2010")
            for stage, count in (("Rest", 0), ("Peak", 3))
        )
    )
    with pytest.raises(DataRefused, match="gives the stage"):
        read_rows(tmp_path, rows)
    tests = read_rows(tmp_path, rows, columns={"stage": "Timing"}).table.usable
    assert tests["ischaemic_segments"].to_list() == [3] * 6
