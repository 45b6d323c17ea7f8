"""Two-row headers, several sheets, row names, date systems, and Stata and SPSS files."""

import csv
from datetime import date, datetime

import openpyxl
import pandas as pd
import pyreadstat
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from finesse_sde.contracts.predictors import predictor_columns
from finesse_sde.contracts.register import read_register
from finesse_sde.contracts.schema import load_contract
from finesse_sde.contracts.table import read_table
from finesse_sde.core.errors import DataRefused
from finesse_sde.settings.inputs import Input

NUMBERS = ["9990000018", "9990000026", "9990000034"]
HEADINGS = ["NHS number", "DOB", "Test date", "Sex"]
PATIENTS = [[number, "1950-03-04", "2010-06-15", "F"] for number in NUMBERS]


def write_workbook(path, sheets, merged_ranges=(), epoch=None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    book.epoch = epoch or book.epoch
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell_range in merged_ranges:
            sheet.merge_cells(cell_range)
    book.save(path)
    return path


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def read_rows(path, *names, extra_predictors=(), **settings):
    table = read_register(Input(path=path, **settings), extra_predictors).table
    return table.usable.select(names).rows()


@pytest.mark.parametrize(
    ("upper", "lower"),
    [
        ([*HEADINGS, "Rest", "", "Peak", ""], ["", "", "", "", "HR", "SBP", "HR", "SBP"]),
        (["Patient", "", "", "", "Baseline", "", "Stress", ""], [*HEADINGS, *["HR", "SBP"] * 2]),
        (["", "", "", "", "HR", "SBP", "HR", "SBP"], [*HEADINGS, "rest", "rest", "peak", "peak"]),
        (
            [*HEADINGS, "Rest HR", "Rest SBP", "Peak HR", "Peak SBP"],
            ["", "dd/mm/yyyy", "dd/mm/yyyy", "M/F", "bpm", "mmHg", "bpm", "mmHg"],
        ),
    ],
)
def test_a_two_row_header_is_flattened(tmp_path, upper, lower):
    rows = [["Register"], upper, lower, *([*patient, 60, 120, 150, 180] for patient in PATIENTS)]
    for path in (write_csv(tmp_path / "r.csv", rows), write_workbook(tmp_path / "r", {"a": rows})):
        assert read_rows(path, "hr_rest", "sbp_rest", "hr_peak", "sbp_peak", "sbp") == 3 * [
            (60, 120, 150, 180, None)
        ]


def test_a_group_heading_qualifies_the_headings_below_it(tmp_path):
    rows = [
        [*HEADINGS, "Diabetes", None, "Peak", None, "Weight", "Bloods"],
        [None] * 4 + ["Type 1", "Type 2", "LVEF", "Mid inferior", "lb", "Troponin"],
        *([*patient, 0, 1, 70, 2, 154, 12.5] for patient in PATIENTS),
    ]
    path = write_workbook(tmp_path / "r.xlsx", {"a": rows}, ["A1:A2", "E1:F1", "G1:H1"])
    names = ["diabetes_type2", "diabetes", "lvef", "wms_peak_10", "weight_kg", "troponin"]
    assert read_rows(path, *names, extra_predictors=["troponin"])[0] == (
        *(True, None, None, 2, None, 12.5),
    )
    for columns in ({}, {"weight_kg": "Weight"}, {"weight_kg": "Weight (lb)"}):
        weights = read_rows(path, "weight_kg", columns=columns, units={"weight_kg": "lb"})
        assert weights[0][0] == pytest.approx(69.85, abs=0.01)


def test_a_heading_may_have_a_line_break(tmp_path):
    rows = [[*HEADINGS, "Peak HR\n(bpm)", "AF"], *([*patient, 150, "Y"] for patient in PATIENTS)]
    path = write_csv(tmp_path / "r.csv", rows)
    assert read_rows(path, "hr_peak", "atrial_fibrillation") == 3 * [(150, True)]


def test_a_heading_that_reverses_our_numbering_needs_coding(tmp_path):
    rows = [[*HEADINGS[:3], "Sex (1=F, 2=M)"], *([*patient[:3], 1] for patient in PATIENTS)]
    path = write_csv(tmp_path / "r.csv", rows)
    with pytest.raises(DataRefused, match="column 4 gives 1 another meaning"):
        read_rows(path, "sex")
    coding = {"sex": {"values": {1: "female", 2: "male"}}}
    assert read_rows(path, "sex", coding=coding) == 3 * [("female",)]


def test_sheets_named_by_year_are_all_read(tmp_path):
    wide_headings = [
        "sex",
        "nhs_no",
        "date_of_birth",
        "se_date",
        *(f"wms_rest_{n}" for n in "12345678"),
    ]
    sheets = {
        "Notes": [["Read me"], ["Sex", "M or F"], ["DOB", "Day first"]],
        "SE 2009-10": [HEADINGS, *PATIENTS[:2]],
        "SE 2010-11": [["Title"], wide_headings, ["M", *PATIENTS[2][:3], *[2] * 8]],
        "SE 2011-12": [wide_headings],
    }
    table = read_register(Input(path=write_workbook(tmp_path / "r.xlsx", sheets)), []).table
    assert table.rows.select("_line", "nhs_number", "sex", "wms_rest_01").rows() == [
        (20_000_002, NUMBERS[0], "female", None),
        (20_000_003, NUMBERS[1], "female", None),
        (30_000_003, NUMBERS[2], "male", 2),
    ]


def test_other_sheets_of_patients_need_the_sheet_setting(tmp_path):
    wide_headings = [*HEADINGS, *(f"wms_rest_{n}" for n in range(1, 18))]
    sheets = {"Current": [wide_headings, PATIENTS[0]], "Old": [HEADINGS, *PATIENTS[1:]]}
    path = write_workbook(tmp_path / "r.xlsx", sheets)
    with pytest.raises(DataRefused, match=r"sheets 1 and 2.*`sheet"):
        read_rows(path, "nhs_number")
    assert len(read_rows(path, "nhs_number", sheet="*")) == 3
    assert len(read_rows(path, "nhs_number", sheet="Old")) == 2


def test_a_year_with_unrecognised_headings_is_not_skipped(tmp_path):
    sheets = {"2009": [["Pt", "Born", "Seen", "M/F"], PATIENTS[0]], "2010": [HEADINGS, PATIENTS[1]]}
    with pytest.raises(DataRefused, match="Sheet 1 has no column headed"):
        read_rows(write_workbook(tmp_path / "r.xlsx", sheets), "nhs_number")


def test_a_second_sheet_of_patients_with_no_header_is_not_skipped(tmp_path):
    sheets = {"Sheet1": [HEADINGS, PATIENTS[0]], "Sheet2": PATIENTS[1:]}
    with pytest.raises(DataRefused, match="More than one sheet"):
        read_rows(write_workbook(tmp_path / "r.xlsx", sheets), "nhs_number")


def test_a_1904_workbook_gives_the_same_dates_with_or_without_a_date_format(tmp_path):
    day_number = (date(2010, 6, 15) - date(1904, 1, 1)).days
    cells = [day_number, day_number + 0.5, datetime(2010, 6, 15)]
    rows = [[n, "04/03/1950", cell, "F"] for n, cell in zip(NUMBERS, cells, strict=True)]
    path = write_workbook(tmp_path / "r.xlsx", {"a": [HEADINGS, *rows]}, epoch=CALENDAR_MAC_1904)
    assert read_rows(path, "date_of_birth", "se_date") == 3 * [
        (date(1950, 3, 4), date(2010, 6, 15))
    ]


def read_ready_table(path, **settings):
    columns = [load_contract("table").columns["event"], *predictor_columns(["age", "smoker"])]
    return read_table(Input(path=path, **settings), columns).usable


@pytest.mark.parametrize("comment", ["", "seen"])
def test_row_names_never_shift_the_columns(tmp_path, comment):
    rows = [[n + 1, 50 + n, n % 2, n % 3 // 2, comment] for n in range(30)]
    expected = [row[3] for row in rows]
    path = write_csv(tmp_path / "t.csv", [["age", "smoker", "event", "comment"], *rows])
    with pytest.raises(DataRefused, match="row_names: true"):
        read_ready_table(path)
    assert read_ready_table(path, row_names=True)["event"].cast(int).to_list() == expected
    # Here an unshifted `event` would hold ages.
    rows = [[name, age, event, *rest] for name, age, _, event, *rest in rows]
    write_csv(path, [["age", "event", "smoker"], *rows])
    assert read_ready_table(path)["event"].cast(int).to_list() == expected


def test_a_trailing_separator_is_not_taken_for_row_names(tmp_path):
    path = write_csv(tmp_path / "r.csv", [HEADINGS, *([*patient, ""] for patient in PATIENTS)])
    assert read_rows(path, "nhs_number") == [(number,) for number in NUMBERS]


def make_labelled_frame():
    return pd.DataFrame(
        {
            "v1": list(map(float, NUMBERS)),
            "dob": [date(1950, 3, 4)] * 3,
            "se_date": [datetime(2010, 6, 15, 9, 30)] * 3,
            "sex": [0, 1, 1],
            "dm": [1, 2, 2],
            "statin": [0, 1, 0],
            "weight": [154, 160, 170],
            "lvef": [55.5, 60, 88],
        }
    )


LABELS = {
    "column_labels": {"v1": "NHS number", "weight": "Weight (lb)"},
    "variable_value_labels": {
        "sex": {0: "Male", 1: "Female"},
        "dm": {1: "Yes", 2: "No"},
        "statin": {0: "Not prescribed", 1: "Prescribed"},
    },
}


@pytest.mark.parametrize("file_format", ["sav", "zsav", "dta 12", "dta 14"])
def test_stata_and_spss_files_are_read_with_their_labels(tmp_path, file_format):
    frame, path = make_labelled_frame(), tmp_path / "register"
    if file_format.startswith("dta"):
        frame["lvef"] = [55.5, 60, "a"]
        frame["dob"] = float((date(1950, 3, 4) - date(1960, 1, 1)).days)
        options = {
            "missing_user_values": {"lvef": ["a"]},
            "variable_format": {"dob": "%tdD_m_CY"},
            "version": int(file_format[4:]),
        }
        pyreadstat.write_dta(frame, path, **LABELS, **options)
    else:
        options = {"missing_ranges": {"lvef": [88]}, "compress": file_format == "zsav"}
        pyreadstat.write_sav(frame, path, **LABELS, **options)
    assert read_rows(path, "nhs_number", "sex", "diabetes", "statin", "weight_kg", "lvef") == [
        (NUMBERS[0], "male", True, False, None, 55.5),
        (NUMBERS[1], "female", False, True, None, 60),
        (NUMBERS[2], "female", False, False, None, None),
    ]
    assert read_rows(path, "date_of_birth", "se_date") == 3 * [
        (date(1950, 3, 4), date(2010, 6, 15))
    ]
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(DataRefused, match="truncated"):
        read_rows(path, "sex")


def test_a_stata_day_number_with_no_date_format_is_refused(tmp_path):
    frame = make_labelled_frame().assign(se_date=18428)
    pyreadstat.write_dta(frame, tmp_path / "r.dta", **LABELS)
    with pytest.raises(DataRefused, match="Column 3 holds numbers with no daily date format"):
        read_rows(tmp_path / "r.dta", "se_date")


def test_coding_may_name_the_codes_of_a_labelled_variable(tmp_path):
    frame, path = make_labelled_frame(), tmp_path / "r.sav"
    labels = LABELS["variable_value_labels"] | {"lvef": {88: "Not done"}}
    pyreadstat.write_sav(frame, path, **LABELS | {"variable_value_labels": labels})
    coding = {"lvef": {"missing": [88]}, "diabetes": {"values": {1: False, 2: True}}}
    assert read_rows(path, "lvef", "diabetes", coding=coding) == [
        (55.5, False),
        (60, True),
        (None, True),
    ]


@pytest.mark.parametrize(
    ("name", "label", "cause"),
    [("sex", "Sex (1=F, 2=M)", "another meaning"), ("v2", "Has opted out", "record opt-outs")],
)
def test_a_variable_label_is_checked_like_a_heading(tmp_path, name, label, cause):
    frame = make_labelled_frame().assign(sex=[1, 2, 2], v2=[0, 0, 1])
    labels = {"v1": "NHS number", name: label}
    pyreadstat.write_sav(frame.drop(columns="dm"), tmp_path / "r.sav", column_labels=labels)
    with pytest.raises(DataRefused, match=cause):
        read_rows(tmp_path / "r.sav", "sex")


def test_a_sheet_of_opt_outs_is_not_skipped(tmp_path):
    sheets = {"Tests": [HEADINGS, *PATIENTS], "Opt outs": [["NHS number"], NUMBERS[:1]]}
    path = write_workbook(tmp_path / "r.xlsx", sheets)
    with pytest.raises(DataRefused, match="Sheet 2 seems to list patients to leave out"):
        read_rows(path, "sex")
    assert len(read_rows(path, "sex", sheet="Tests")) == 3


def test_joined_exports_with_reordered_columns_are_refused(tmp_path):
    first = [[*HEADINGS, "hr_rest", "hr_peak"], [*PATIENTS[0], 60, 150]]
    second = [[*HEADINGS, "hr_peak", "hr_rest"], [*PATIENTS[1], 150, 60]]
    write_csv(tmp_path / "r.csv", [*first, *second])
    with pytest.raises(DataRefused, match="line 3: This row repeats the headings"):
        read_rows(tmp_path / "r.csv", "hr_rest")
    write_csv(tmp_path / "r.csv", [*first, first[0], [*PATIENTS[1], 70, 150]])
    assert read_rows(tmp_path / "r.csv", "hr_rest") == [(60,), (70,)]


def test_a_message_names_the_sheet_and_its_own_line(tmp_path):
    ticks = [[*patient, None] for patient in PATIENTS]
    sheets = {"2009": [[*HEADINGS, "statin"], [*PATIENTS[0], "Y"]], "2010": [[*HEADINGS, "statin"]]}
    sheets["2010"] += [[number, born, "2011-06-15", *rest] for number, born, _, *rest in ticks]
    with pytest.raises(DataRefused, match="sheet 2, line 2, column statin"):
        read_rows(write_workbook(tmp_path / "r.xlsx", sheets), "statin")


@pytest.mark.parametrize(
    ("dates", "answers", "setting"),
    [
        (["15/06/2010"] * 9, ["Y", None, None] * 3, "blank: false"),
        ([f"{month:02}/0{month % 3 + 1}/2010" for month in range(4, 13)], "YN" * 5, "date_order"),
    ],
)
def test_one_ambiguous_sheet_is_not_hidden_by_a_clear_one(tmp_path, dates, answers, setting):
    headings, patient = [*HEADINGS[:2], "sex", "se_date", "statin"], [*PATIENTS[0][:2], "F"]
    sheets = {
        "2009": [headings, *([*patient, f"2{day}/06/2009", "YN"[day % 2]] for day in range(9))],
        "2010": [headings, *([*patient, *cells] for cells in zip(dates, answers, strict=False))],
    }
    with pytest.raises(DataRefused, match=setting):
        read_rows(write_workbook(tmp_path / "r.xlsx", sheets), "statin")
