import polars as pl
import pytest

from finesse_sde.contracts.register import read_register
from finesse_sde.core.errors import DataRefused, UsageError
from finesse_sde.settings.inputs import Input

PATIENT = {
    "nhs_number": "9990000018",
    "date_of_birth": "1945-03-14",
    "se_date": "2010-06-15",
    "sex": "F",
}


def read(tmp_path, row, extra=(), **settings):
    pl.DataFrame([row]).write_csv(tmp_path / "r.csv")
    return read_register(Input(path=tmp_path / "r.csv", **settings), extra).table


def scores(**abnormal):
    """Normal wall motion, but for each stage's list of scores from segment 1 on."""
    return {
        f"wms_{stage}_{segment + 1:02}": (abnormal.get(stage, []) + [1] * 17)[segment]
        for stage in ("rest", "low", "peak", "recovery")
        for segment in range(17)
    }


@pytest.mark.parametrize(
    ("given", "result"),
    [
        (scores(), (False, 0, "low", False)),
        (scores(rest=[3], low=[3], peak=[3]), (False, 0, "low", False)),
        (scores(peak=[2, 2]), (True, 2, "intermediate", False)),
        (scores(peak=[2, 3, 2]), (True, 3, "high", False)),
        (scores(rest=[2], peak=[2]), (True, 1, "intermediate", True)),
        (scores(peak=[2]) | {"se_positive": "No"}, (False, 1, "intermediate", False)),
        ({"ischaemic_segments": 4, "wmsi_peak": 1.3}, (True, 4, "high", None)),
        ({"wms_rest_01": 1, "wms_peak_01": 2}, (True, None, None, None)),
        ({"se_positive": "Negative"}, (False, None, None, None)),
        ({}, (None, None, None, None)),
    ],
)
def test_the_result_of_a_test(tmp_path, given, result):
    rows = read(tmp_path, PATIENT | given).rows
    assert (
        rows.select("se_positive", "ischaemic_segments", "test_risk", "biphasic_response").row(0)
        == result
    )


@pytest.mark.parametrize(
    ("given", "column", "value"),
    [
        (scores(peak=[2, 2]) | {"wmsi_peak": 1.5}, "wmsi_peak", pytest.approx(19 / 17)),
        (scores(peak=[2, 2]) | {"ischaemic_segments": 3}, "ischaemic_segments", 2),
        (scores() | {"se_positive": "Yes"}, "se_positive", True),
        ({"sbp_peak": 90, "dbp_peak": 140}, "dbp_peak", None),
        ({"height_cm": 1.7}, "height_cm", None),
    ],
)
def test_a_value_that_disagrees_is_counted_and_its_row_kept(tmp_path, given, column, value):
    table = read(tmp_path, PATIENT | given)
    assert table.faults["column"].to_list() == [column]
    assert table.usable[column].to_list() == [value]


@pytest.mark.parametrize(
    "given", [{"date_of_birth": "2011-01-01"}, {"indication": "aortic?"}, {"allergy": "maybe"}]
)
def test_a_row_that_cannot_be_judged_is_quarantined(tmp_path, given):
    assert read(tmp_path, PATIENT | given).quarantined == 1


def test_headings_match_as_people_write_them(tmp_path):
    row = {"NHS Number": "9990000018", "D.O.B.": "14/03/1945", "When": "15/06/2010", "GENDER": "F"}
    row |= {"Opted out (Y/N)": "N", "Height (cm)": 170, "Weight (lb)": 150}
    rows = read(tmp_path, row, columns={"se_date": "when"}).usable
    assert rows.select("opted_out", "height_cm", "weight_kg").row(0) == (False, 170, None)


@pytest.mark.parametrize(
    ("row", "settings", "error", "cause"),
    [
        (
            {"nhs_number": "9990000018", "sex": "F"},
            {},
            DataRefused,
            "No column is headed date_of_birth",
        ),
        (
            PATIENT | {"NHS Number": "1"},
            {"columns": {"nhs_number": "NHSNumber"}},
            DataRefused,
            "Columns 1 and 5",
        ),
        (PATIENT, {"columns": {"lvef": "EF"}}, DataRefused, "heading that the job gives for lvef"),
        (PATIENT, {"columns": {"Simpson": "lvef"}}, UsageError, "not one of our columns"),
        (
            PATIENT | {"Local opt-out": "Y"},
            {},
            DataRefused,
            "`Local opt-out` seems to record opt-outs",
        ),
        (PATIENT | {"Surname": "x"}, {"extra": ["Surname"]}, UsageError, "identifies a patient"),
        (PATIENT | {"ref": "9990000018"}, {"extra": ["ref"]}, DataRefused, "holds NHS numbers"),
        (PATIENT | {"area": "MK6 5LD"}, {"extra": ["area"]}, DataRefused, "holds postcodes"),
        (PATIENT | {"born": "14/03/1945"}, {"extra": ["born"]}, DataRefused, "holds dates"),
        (PATIENT, {"extra": ["LVEF"]}, UsageError, "one of our columns"),
    ],
)
def test_a_register_that_could_mislead_is_refused(tmp_path, row, settings, error, cause):
    with pytest.raises(error, match=cause):
        read(tmp_path, row, **settings)
