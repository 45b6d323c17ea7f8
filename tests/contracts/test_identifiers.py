"""Columns and cells of a register that could send out someone who must not be sent."""

import itertools
import random

import polars as pl
import pytest

from finesse_sde.contracts.register import TYPED_NUMBER, read_register
from finesse_sde.core.errors import DataRefused
from finesse_sde.settings.inputs import Input
from tests.linkage.delivery import nhs_numbers

ROW_COUNT = 20
FLAGS = ["Y", "N", "N", "N"] * 5


def read_columns(tmp_path, columns, /, extra_predictors=(), **settings):
    numbers = list(itertools.islice(nhs_numbers(), ROW_COUNT))
    frame = pl.DataFrame({"nhs_number": numbers}).with_columns(
        date_of_birth=pl.lit("1945-03-04"), se_date=pl.lit("2010-06-15"), sex=pl.lit("F")
    )
    frame = frame.with_columns(pl.Series(name, cells) for name, cells in columns.items())
    frame.write_csv(tmp_path / "register.csv")
    return read_register(Input(path=tmp_path / "register.csv", **settings), extra_predictors)


@pytest.mark.parametrize("heading", ["Type 1 objection", "Dissent", "NDOO check", "Do not share"])
def test_a_heading_that_names_opt_outs_must_be_mapped_or_unused(tmp_path, heading):
    with pytest.raises(DataRefused, match=f"`{heading}` seems to record opt-outs.*`unused"):
        read_columns(tmp_path, {heading: FLAGS})
    mapped = read_columns(tmp_path, {heading: FLAGS}, columns={"opted_out": heading})
    assert mapped.table.rows["opted_out"].sum() == 5
    assert read_columns(tmp_path, {heading: FLAGS}, unused=[heading.upper()]).unused == []


def test_a_second_opt_out_flag_is_refused_but_not_a_date(tmp_path):
    with pytest.raises(DataRefused, match=r"`Local opt-out`.*Merge"):
        read_columns(tmp_path, {"opted_out": FLAGS, "Local opt-out": FLAGS[::-1]})
    dates = ["2020-01-01"] * ROW_COUNT
    assert read_columns(tmp_path, {"opted_out": FLAGS, "Opt-out date": dates}).unused == [6]


def test_unread_flags_are_found_by_their_values(tmp_path):
    flags = {
        "Excl": FLAGS,
        "Consent": [1, 0] * 10,
        "Tick": ["x", None] * 10,
        "Status": ["Active"] * 19 + ["Opted out"],
        "Data sharing": ["Agreed", "Refused"] * 10,
        "Withdrawn": [None] * 19 + ["2019-02-03"],
        "Notes": ["Seen in clinic"] * 19 + ["Withdrew consent"],
        "Refus": ["Oui", "Non"] * 10,
        "Type": [1, 2] * 10,
    }
    others = {"Indoor ward": ["A", "N", "C", "D"] * 5, "Visits": [0, 1, 2, 3] * 5}
    others["Empty"] = [None] * ROW_COUNT
    assert read_columns(tmp_path, flags | others).unread_flags == list(flags)


def test_a_flag_with_no_heading_is_named_by_its_number(tmp_path):
    assert read_columns(tmp_path, {" ": FLAGS}).unread_flags == ["column 5"]
    assert read_columns(tmp_path, {" ": FLAGS}, unused=["column 5"]).unread_flags == []


def test_a_consent_column_is_not_read_as_opt_outs_in_reverse(tmp_path):
    cells, mapping = {"Consent": ["N", "Y", "Y", "Y"] * 5}, {"opted_out": "Consent"}
    with pytest.raises(DataRefused, match="yes means consent"):
        read_columns(tmp_path, cells, columns=mapping)
    coding = {"opted_out": {"values": {"Y": False, "N": True}}}
    register = read_columns(tmp_path, cells, columns=mapping, coding=coding)
    assert register.table.rows["opted_out"].sum() == 5
    with pytest.raises(DataRefused, match="reverses yes and no"):
        read_columns(tmp_path, {"Consent": ["Yes", "No"] * 10}, columns=mapping, coding=coding)
    for heading in ("Consent withdrawn", "No consent", "Research opt-out"):
        register = read_columns(tmp_path, {heading: FLAGS}, columns={"opted_out": heading})
        assert register.table.rows["opted_out"].sum() == 5


def test_a_broken_formula_does_not_mean_no_opt_out(tmp_path):
    table = read_columns(tmp_path, {"opted_out": ["#REF!"] + ["N"] * 19}).table
    assert table.quarantine["column"].to_list() == ["opted_out"]


def test_a_record_number_is_known_by_its_mapped_heading(tmp_path):
    cells = {"Hospital Number": draw_integers(1000, 9999)}
    with pytest.raises(DataRefused, match="hospital number"):
        read_columns(tmp_path, cells, ["local"], columns={"local": "Hospital Number"})


def draw_integers(low, high, step=1):
    return random.Random(0).sample(range(low, high, step), ROW_COUNT)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("local", draw_integers(1_000_000, 9_999_999)),
        ("patient_id", list(range(ROW_COUNT))),
        ("HospNo", draw_integers(1000, 9999)),
        ("casenote", draw_integers(10_000, 99_999)),
        ("k_number", draw_integers(10_000, 99_999)),
        ("local", [None] * 14 + draw_integers(1_000_000, 9_999_999)[:6]),
        ("code", [f"RX{number}" for number in draw_integers(1000, 9999)]),
    ],
)
def test_a_record_number_is_refused_as_a_predictor(tmp_path, name, values):
    with pytest.raises(DataRefused, match=f"column {name}.*hospital number") as refusal:
        read_columns(tmp_path, {name: values}, [name])
    assert str(values[-1]) not in str(refusal.value)


def test_a_record_number_is_refused_where_patients_have_several_tests(tmp_path):
    numbers = list(itertools.islice(nhs_numbers(), 10)) * 2
    columns = {"nhs_number": numbers, "local": draw_integers(10**6, 10**7)[:10] * 2}
    with pytest.raises(DataRefused, match="hospital number"):
        read_columns(tmp_path, columns, ["local"])


def test_distinct_measurements_are_accepted(tmp_path):
    columns = {
        "nt_probnp": draw_integers(50, 35_000),
        "platelets": draw_integers(150_000, 450_000, 1000),
        "centre_id": [101, 102, 103, 104] * 5,
        "viral_load": draw_integers(100_000, 900_000),
    }
    register = read_columns(tmp_path, columns, list(columns), units={"viral_load": 0.001})
    assert register.table.rows["platelets"].to_list() == columns["platelets"]


def add_check_digit(prefix):
    candidates = (f"{prefix}{suffix:04}" for suffix in range(10_000))
    return next(
        number
        for number in candidates
        if sum(int(digit) * (10 - index) for index, digit in enumerate(number)) % 11 == 0
    )


def test_nine_digits_are_padded_only_for_a_chi_number_with_the_date_of_birth(tmp_path):
    chi_number, slip = add_check_digit("040345"), add_check_digit("099911")
    numbers = [chi_number[1:], slip[1:], *itertools.islice(nhs_numbers(), ROW_COUNT - 2)]
    table = read_columns(tmp_path, {"nhs_number": numbers}).table
    assert table.rows.select("nhs_number", TYPED_NUMBER).rows()[:2] == [
        (chi_number, chi_number),
        (None, slip[1:]),
    ]
    assert table.quarantine["line"].to_list() == [3]
