"""Type inference, ambiguous columns, and the `coding` that resolves each ambiguity."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from finesse_sde.contracts.checks import propose_reading
from finesse_sde.contracts.coding import select_coding
from finesse_sde.contracts.predictors import predictor_columns
from finesse_sde.contracts.register import clinical_columns, read_register
from finesse_sde.contracts.schema import Column, load_contract
from finesse_sde.contracts.table import read_table
from finesse_sde.contracts.words import parse_test_result
from finesse_sde.core.errors import DataRefused, UsageError
from finesse_sde.core.spreadsheet import write_csv
from finesse_sde.linkage.eligibility import SITE_REASONS
from finesse_sde.linkage.handover import cohort_for_tre, read_cohort
from finesse_sde.settings.base import load_settings
from finesse_sde.settings.inputs import Input
from tests.commands import finesse

LABORATORY = [str(value) for value in range(150, 330, 3)]
INFERRED = Column("x", "x", "inferred")


def read_predictor(tmp_path, cells, separator=",", **coding):
    frame = pl.DataFrame({"x": cells}).with_row_index("id")
    frame.write_csv(tmp_path / "t.csv", separator=separator)
    input_config = Input(path=tmp_path / "t.csv", coding={"x": coding} if coding else {})
    return read_table(input_config, predictor_columns(["id", "x"])).rows["x"].to_list()


def read_tests(tmp_path, cells, coding=None, extra=(), **settings):
    defaults = {
        "nhs_number": pl.lit("9990000018"),
        "date_of_birth": pl.lit("1945-03-14"),
        # Rows on one day would be merged as stages of one test.
        "se_date": pl.date(2010, 6, 15) + pl.duration(days=pl.int_range(pl.len())),
        "sex": pl.lit("F"),
    }
    added = {name: value for name, value in defaults.items() if name not in cells}
    pl.DataFrame(cells).with_columns(**added).write_csv(tmp_path / "r.csv")
    input_config = Input(path=tmp_path / "r.csv", coding=coding or {}, **settings)
    return read_register(input_config, extra).table.rows


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["N"] * 96 + ["LBBB", "RBBB"] * 2, None),
        (["N"] * 98 + ["LBBB", "RBBB"], None),
        (["Y", "N"] * 49 + ["Equivocal"] * 2, None),
        (["F"] * 97 + ["M"] * 3, None),
        (["-", "+", "++"] * 5, None),
        (["None", "Yes", "No"] * 5, None),
        (["<=20", "20-50", ">50"] * 5, None),
        (["+", "-", "-", ""], [True, False, False, None]),
        (["Checked", "Unchecked"], [True, False]),
        (["Y", "N"] * 10 + ["yse"], [True, False] * 10 + [None]),
        ([*LABORATORY, "haemolysed"], [*map(float, LABORATORY), None]),
        (["1.5", "#DIV/0!", "#NULL!", ".a", ".", "$sysmis"] * 3, ([1.5] + [None] * 5) * 3),
        ([f"{weight} kg" for weight in range(60, 70)], list(range(60, 70))),
        (["10 mg", "20 mg", "40 mg"], None),
        (["55%", "60.5%"], [55, 60.5]),
        (["1", "1.118", "1.235", "2"], [1, 1.118, 1.235, 2]),
        (["27.345", "31.200"], [27.345, 31.2]),
        (["850", "1.234", "0.125"], [850, 1.234, 0.125]),
        (["850", "1.234", "1.234.567"], [850, 1234, 1234567]),
    ],
)
def test_inferred_type_keeps_every_recurring_value(tmp_path, cells, expected):
    assert read_predictor(tmp_path, cells) == (expected or cells)


@pytest.mark.parametrize(
    ("suffix", "cause", "coding", "expected"),
    [
        ([">400"] * 2, "bounds: limit", {"bounds": "limit"}, 400),
        (["<5", "≥400"], "bounds: limit", {"bounds": "missing"}, None),
        (["200-210"] * 2, "bounds: limit", {"bounds": "limit"}, 205),
        (["Not done", "not done"], "recurring text", {"missing": ["not done"]}, None),
        (["none"] * 3, "recurring text", {"values": {"none": 160}}, 160),
        (["high"] * 90, "recurring text", {"invalid": "missing"}, None),
        (["(2.5)", "(31)"], "recurring text", {"invalid": "missing"}, None),
        (
            [f"note {letter}" for letter in "abcdefghi"],
            "would be lost",
            {"invalid": "missing"},
            None,
        ),
        (["0"] * 6, "holds zero", {"missing": [0]}, None),
        (["0.0"] * 6, "holds zero", {"missing": []}, 0),
        (["-99.0", "-9"] * 2, "negative code", {"missing": [-9, -99]}, None),
        (["999"] * 2, "high code", {"missing": [999]}, None),
        (["999.9"] * 2, "high code", {"missing": [999.9]}, None),
        (["-9.99"] * 2, "negative code", {"missing": [-9.99]}, None),
        (["9999"], "high code", {"missing": [9999]}, None),
        (["1.234"], "thousands or decimals", {"decimal": "comma"}, 1234),
        (["1.234"], "thousands or decimals", {"decimal": "point"}, 1.234),
        (["1,234"], "thousands or decimals", {"decimal": "point"}, 1234),
    ],
)
def test_ambiguous_number_is_refused_until_declared(tmp_path, suffix, cause, coding, expected):
    with pytest.raises(DataRefused, match=f"line 6[23], column x: .*{cause}") as error:
        read_predictor(tmp_path, LABORATORY + suffix)
    assert "coding: {x:" in str(error.value)
    assert len(suffix[0]) < 3 or suffix[0] not in str(error.value)
    values = read_predictor(tmp_path, LABORATORY + suffix, **coding)
    assert values == [*map(float, LABORATORY), *[expected] * len(suffix)]


@pytest.mark.parametrize(
    ("cells", "coding", "expected"),
    [
        (["Y", ""], {"blank": False}, [True, False]),
        (["Y", ""], {"blank": "missing"}, [True, None]),
        (["1", ""], {"blank": 0}, [1, 0]),
        (["X", ""], {"blank": False}, [True, False]),
        (["Y", "NA"], {"values": {"NA": False}}, [True, False]),
        (["LBBB", ""], {"blank": "unknown"}, ["LBBB", "unknown"]),
        (["0", "1", "9"], {"missing": [9]}, [0, 1, None]),
        (["0", "1", "8"], {"missing": [8]}, [0, 1, None]),
        (["0", "1"] * 6 + ["-1"], {"missing": [-1]}, [0, 1] * 6 + [None]),
        (["Y", "x", ""], {"blank": False}, [True, True, False]),
        (["Y", ""] * 20 + ["N"], {"blank": False}, [True, False] * 20 + [False]),
        ([f"{minutes}:30" for minutes in range(10)], {"type": "category"}, None),
        (["Y", "N", "9"], {"missing": [9]}, [True, False, None]),
        (["0", "1.0", "1", "3+"], {"type": "category"}, ["0", "1", "1", "3+"]),
    ],
)
def test_ambiguous_answers_are_refused_until_declared(tmp_path, cells, coding, expected):
    with pytest.raises(DataRefused, match="coding: "):
        read_predictor(tmp_path, cells * 10)
    assert read_predictor(tmp_path, cells * 10, **coding) == (expected or cells) * 10


def test_zero_below_a_skewed_column_is_ambiguous(tmp_path):
    insulin = np.geomspace(14, 800, 300).round()
    with pytest.raises(DataRefused, match="holds zero"):
        read_predictor(tmp_path, [*insulin, *[0.0] * 90])


def test_weights_that_may_be_pounds_need_a_unit(tmp_path):
    cells = {"Weight": list(range(130, 230, 10))}
    with pytest.raises(DataRefused, match="weight_kg: lb"):
        read_tests(tmp_path, cells)
    assert read_tests(tmp_path, cells, units={"weight_kg": "kg"})["weight_kg"][0] == 130


def test_date_cells_that_hold_the_month_as_a_day_are_refused(tmp_path):
    cells = {"se_date": [date(2005 + month % 3, 1, month) for month in range(1, 13)]}
    with pytest.raises(DataRefused, match="1 and 12 January"):
        read_tests(tmp_path, cells)
    rows = read_tests(tmp_path, cells, {"se_date": {"date_order": "day_first"}})
    assert rows["se_date"].to_list() == cells["se_date"]


def test_an_event_numbered_1_and_2_needs_coding(tmp_path):
    events = [1, 2, 1] * 4
    frame = pl.DataFrame({"status": events, "days": range(1, 13), "age": range(60, 72)})
    frame.write_csv(tmp_path / "t.csv")
    table = "path: t.csv, event: status, time: days, predictors: [age]"
    job = "name: j\nanalysis: {horizons: [5]}\ninputs: {table: {%s}}"
    (tmp_path / "job.yaml").write_text(job % table)
    refusal = finesse("run", tmp_path / "job.yaml", "--until", "table")
    assert refusal.code == 3
    assert "only 1 and 2" in refusal.output
    (tmp_path / "job.yaml").write_text(job % (table + ", coding: {status: {values: {1: 0, 2: 1}}}"))
    assert finesse("run", tmp_path / "job.yaml", "--until", "table").code == 0
    assert pl.read_parquet(tmp_path / "work/j/restricted/table.parquet")["event"].sum() == 4


def test_points_are_ambiguous_in_a_semicolon_file(tmp_path):
    with pytest.raises(DataRefused, match="thousands or decimals"):
        read_predictor(tmp_path, ["150.000", "231.000"], separator=";")


def test_integer_ids_saved_as_floats_are_unchanged(tmp_path):
    (tmp_path / "t.csv").write_text("study_id,x\n1.0,a\n20.0,b\n")
    columns = [load_contract("table").columns["study_id"]]
    assert list(read_table(Input(path=tmp_path / "t.csv"), columns).rows["study_id"]) == ["1", "20"]


def test_empty_missing_list_keeps_markers_as_levels_only(tmp_path):
    assert read_predictor(tmp_path, ["NA", "EU", ""], missing=[]) == ["NA", "EU", None]
    assert read_predictor(tmp_path, ["NA", "0", "2"], missing=[]) == [None, 0, 2]


@pytest.mark.parametrize("row_count", [30, 300, 3000])
def test_ordinary_distributions_are_not_ambiguous(row_count):
    random = np.random.default_rng(row_count)
    for _ in range(3):
        is_present = random.random(row_count) < 0.6
        for values in (
            random.normal(70, 12, row_count).clip(18, 99).round(),
            random.normal(96, 2, row_count).clip(80, 99).round(),
            random.normal(0, 3, row_count).round(),
            random.poisson(2.5, row_count),
            random.lognormal(5, 1.5, row_count).round() * is_present,
            random.lognormal(0, 1, row_count).round(3),
            random.choice([0, 10, 20, 40, 80], row_count),
            random.choice([-1, 0, 1], row_count),
            random.integers(-3, 4, row_count),
            random.integers(1, 9, row_count),
        ):
            reading = propose_reading(pl.Series(values).cast(pl.String), INFERRED)
            assert (reading.type, reading.value_count) == ("number", row_count), reading.problem


def test_proposed_reading_describes_codes_and_ambiguities():
    assert "4 integer codes" in propose_reading(pl.Series(list("1234") * 5), INFERRED).description
    reading = propose_reading(pl.Series(["Y", None] * 5), INFERRED)
    assert (reading.type, reading.row_index, reading.draft) == (None, 1, {"blank": False})


@pytest.mark.parametrize(
    ("column", "cells", "coding", "expected"),
    [
        ("statin", ["Y", None], {"blank": False}, [True, False]),
        ("statin", ["✓", None], {"blank": False}, [True, False]),
        ("statin", ["1", "2"], {"values": {2: False}}, [True, False]),
        ("diabetes", ["No", "Yes", "Diet"], {"values": {"diet": True}}, [False, True, True]),
        ("sex", ["0", "1"], {"values": {0: "male", 1: "female"}}, ["male", "female"]),
        ("smoking", ["never", "Vapes"], {"values": {"Vapes": None}}, ["non_smoker", None]),
        ("se_positive", ["Pos", "Neg", "Equivocal"], {"missing": "equivocal"}, [True, False, None]),
        ("wms_peak_01", ["0", "1"], {"values": {0: 1, 1: 2}}, [1, 2]),
        ("height_cm", ["170", "1.7"], {"invalid": "missing"}, [170, None]),
        ("bmi", ["30", ">40"], {"bounds": "limit"}, [30, 40]),
    ],
)
def test_register_column_is_refused_until_declared(tmp_path, column, cells, coding, expected):
    with pytest.raises(DataRefused, match=f"column {column}: .*coding: "):
        read_tests(tmp_path, {column: cells * 6})
    rows = read_tests(tmp_path, {column: cells * 6}, {column: coding})
    assert rows[column].to_list() == expected * 6


def test_tick_only_eligibility_column_needs_no_declaration(tmp_path):
    assert read_tests(tmp_path, {"opted_out": ["Y", None] * 6})["opted_out"].sum() == 6


def test_coding_matches_a_pattern_or_a_heading(tmp_path):
    cells = {"wms_rest_01": ["H", None], "wms_peak_02": ["H", None], "Drug": ["Y", None]}
    coding = {"wms_*": {"values": {"H": 2}, "blank": 1}, "Drug": {"blank": False}}
    rows = read_tests(tmp_path, cells, coding, columns={"statin": "Drug"})
    assert rows["wms_rest_01", "wms_peak_02", "statin"].rows() == [(2, 2, True), (1, 1, False)]


@pytest.mark.parametrize(
    ("coding", "cause"),
    [({"statn": {"blank": False}}, "no column"), ({"lvef": {"type": "category"}}, "always read")],
)
def test_inapplicable_coding_is_refused(tmp_path, coding, cause):
    with pytest.raises(UsageError, match=cause):
        read_tests(tmp_path, {"lvef": ["55"]}, coding)


def test_yaml_keys_under_values_stay_text(tmp_path):
    (tmp_path / "i.yaml").write_text("path: t\ncoding: {x: {values: {On: 1, 010: 2, 1: No}}}")
    coding = load_settings(tmp_path / "i.yaml", Input).coding["x"]
    assert coding.values == {"On": 1, "010": 2, "1": False}


def test_pseudonymised_cohort_reads_back_without_settings(tmp_path):
    cells = {
        "statin": ["Y", None] * 33,
        "cholesterol": LABORATORY + ["0"] * 6,
        "pain": list("123") * 22,
        "region": ["NA", "EU", "unknown"] * 22,
        "vessels": ["0", "1", "3+"] * 22,
        "dipstick": ["-", "+", "++"] * 22,
        "answer": ["Y", "N"] * 33,
    }
    coding = {"statin": {"blank": "missing"}, "cholesterol": {"missing": []}}
    coding |= {name: {"type": "category"} for name in ("pain", "vessels", "answer")}
    extra = list(cells)[1:]
    rows = read_tests(tmp_path, cells, coding | {"region": {"missing": []}}, extra)
    names = [column.name for column in clinical_columns(extra)]
    eligible = rows.select(*names, "test_risk", study_id=pl.format("s{}", "_line"), age=60)
    write_csv(cohort_for_tre(eligible, dict.fromkeys(SITE_REASONS, 0)), tmp_path / "c.csv")
    cohort, _ = read_cohort(Input(path=tmp_path / "c.csv"), extra)
    assert cohort.table.rows[names].equals(rows[names])
    assert cohort.table.rows[names].schema == rows[names].schema
    plain = cohort_for_tre(eligible.drop(*cells), dict.fromkeys(SITE_REASONS, 0))
    assert "declared_coding" not in plain


def test_one_column_gives_both_pressures(tmp_path):
    cells = {"BP rest": ["120/80", "135 / 85 mmHg", "140", None], "sbp": ["150/90"] * 4}
    rows = read_tests(tmp_path, cells)
    assert rows["sbp_rest", "dbp_rest"].rows() == [(120, 80), (135, 85), (140, None), (None, None)]
    assert set(rows["sbp"]) == {150}


def test_swapped_pressures_are_refused(tmp_path):
    with pytest.raises(DataRefused, match="column dbp_rest: It must be below"):
        read_tests(tmp_path, {"sbp_rest": ["80"] * 6, "dbp_rest": ["120"] * 6})


def test_ejection_fraction_takes_a_midpoint_or_a_limit(tmp_path):
    cells = ["55-60%", ">55", "< 35%", "45 to 50", "0.55-0.65", "~40", "≥60"]
    expected = [57.5, 55, 35, 47.5, 60, 40, 60]
    assert read_tests(tmp_path, {"lvef": cells})["lvef"].to_list() == expected


def test_wall_motion_in_words(tmp_path):
    cells = ["Normal", "hypokinetic", "Severe hypokinesis", "Akinesia", "DYSKINETIC", "Aneurysm"]
    rows = read_tests(tmp_path, {"wms_rest_01": [*cells, "2 - Hypokinetic", "Not seen"] * 2})
    assert rows["wms_rest_01"].to_list() == [1, 2, 2, 3, 4, 5, 2, None] * 2


@pytest.mark.parametrize(
    ("expected", "texts"),
    [
        (True, ["Positive for ischaemia", "Inducible ischemia", "+ve", "Positive (LAD territory)"]),
        (True, ["Ischaemia present", "Mild inducible ischaemia in the inferior wall"]),
        (False, ["No inducible ischaemia", "Negative for ischaemia", "-ve", "Non-ischaemic"]),
        (False, ["No evidence of ischaemia.", "Normal study, no ischaemia", "Ischaemia: no"]),
        (False, ["Ischaemia not seen", "Inducible ischaemia: negative"]),
        (None, ["Ischaemia not excluded", "False positive", "?ischaemia", "Possible ischaemia"]),
        (None, ["Positive for viability", "Negative, submaximal", "Not negative", "Abnormal"]),
        (None, ["No LAD ischaemia", "Positive; no ischaemia", "Ischaemia - no", "Not positive"]),
    ],
)
def test_result_in_words(expected, texts):
    assert [parse_test_result(text) for text in texts] == [expected] * len(texts)


@pytest.mark.parametrize(
    "days",
    [
        [date(2003 + n, n * 3 + 2, 1) for n in range(4)],
        [date(2010, month, 13 - month) for month in range(1, 13)],
    ],
)
def test_dates_in_either_order_are_refused_until_declared(tmp_path, days):
    cells = {"se_date": [f"{day:%m/%d/%Y}" for day in days]}
    with pytest.raises(DataRefused, match="date_order: month_first"):
        read_tests(tmp_path, cells)
    rows = read_tests(tmp_path, cells, {"se_date": {"date_order": "month_first"}})
    assert rows["se_date"].to_list() == days


@pytest.mark.parametrize(
    "days",
    [
        [date(2003 + n, n + 1, 1) for n in range(12)],
        [date(2010, 6, 1) + timedelta(n) for n in range(12)],
        [date(2010, 2, 3), date(2011, 5, 9)],
    ],
)
def test_plausible_day_first_dates_need_no_declaration(tmp_path, days):
    rows = read_tests(tmp_path, {"se_date": [f"{day:%d/%m/%Y}" for day in days]})
    assert rows["se_date"].to_list() == days


def test_ready_table_splits_a_pressure_mapped_to_two_predictors(tmp_path):
    pairs = [(120 + n, 70 + n) for n in range(12)]
    (tmp_path / "t.csv").write_text("x,BP\n" + "".join(f"{s % 2},{s}/{d}\n" for s, d in pairs))
    with pytest.raises(DataRefused, match="pairs of numbers"):
        read_table(Input(path=tmp_path / "t.csv"), predictor_columns(["x", "BP"]))
    input_config = Input(path=tmp_path / "t.csv", columns={"sbp": "BP", "dbp": "BP"})
    rows = read_table(input_config, predictor_columns(["x", "sbp", "dbp"])).rows
    assert rows["sbp", "dbp"].rows() == pairs


def test_inherited_coding_is_resolved_to_the_columns_that_are_read():
    coding = {"Drug": {"blank": False}, "wms_rest_0*": {"blank": 1}, "event": {"blank": 0}}
    input_config = Input(path="r.csv", columns={"statin": "Drug"}, coding=coding)
    inherited = select_coding(input_config, clinical_columns([]))
    assert set(inherited) == {"statin", *(f"wms_rest_0{n}" for n in range(1, 10))}
