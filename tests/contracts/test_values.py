from datetime import date

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from finesse_sde.contracts.checks import check_column
from finesse_sde.contracts.schema import Column, contract_names, load_contract
from finesse_sde.core.errors import DataRefused
from finesse_sde.extracts.source import LINE

REGISTER = load_contract("stress_echo").columns
FREE = Column("free", "Free", "inferred")


def check(column, *texts):
    column = REGISTER[column] if isinstance(column, str) else column
    cells = pl.DataFrame(
        {LINE: range(2, 2 + len(texts)), "text": texts}, schema_overrides={"text": pl.String}
    )
    values, faults = check_column(cells, column, "f.csv")
    return values.to_list(), faults["rule"].to_list()


DATE_SPELLINGS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y", "%d%m%Y", "%d/%m/%y"),
    *("%d %B %Y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%A, %d %B %Y", "%d/%m/%Y %H:%M"),
    *("%Y-%m-%dT%H:%M:%S.000Z", "%Y-%m-%d 00:00:00+01:00", "%d/%m/%Y 12:00:00 AM", "%Y%m%d.0"),
]


@given(st.dates(date(1980, 1, 1), date(2026, 12, 31)))
def test_every_spelling_of_a_date_is_that_date(day):
    serial = (day - date(1899, 12, 30)).days
    texts = [day.strftime(spelling) for spelling in DATE_SPELLINGS]
    texts += [
        str(serial),
        f"{serial}.5",
        f"{day.day}/{day.month}/{day.year}",
        f"{day.day}th of {day:%b %Y}",
    ]
    assert check("se_date", *texts) == ([day] * len(texts), [])


@pytest.mark.parametrize(
    ("column", "texts", "value"),
    [
        (
            "nhs_number",
            ["999 000 0018", "999-000-0018", "9990000018.0", "'9990000018", '="9990000018"'],
            "9990000018",
        ),
        (
            "nhs_number",
            ["9,990,000,018", "9.990000018E+09", "999\u00a0000\u00a00018 "],
            "9990000018",
        ),
        (
            "se_date",
            ["20,100,615", "20 100 615", "2.0100615E+07", "２０１００６１５"],
            date(2010, 6, 15),
        ),
        ("sex", ["F", "female", " Female ", "2"], "female"),
        ("statin", ["Yes", "y", "TRUE", "1", "1.0"], True),
        ("statin", ["No", "N", "false", "0", "0,0"], False),
        ("statin", ["", None, "NA", "n/a", "-", "Unknown", "#N/A"], None),
        ("se_positive", ["Positive", "yes"], True),
        ("smoking", ["Ex-smoker", "former", "EX_SMOKER"], "ex_smoker"),
        ("weight_kg", ["80,5", "80.5", "80,500", "80.5 kg", "+80.50"], 80.5),
        ("lvef", ["55%", "55", "5.5E+01"], 55),
        ("townsend", ["-2.5", "−2,5", "(2.50)", " (2,5) "], -2.5),
        ("date_of_birth", ["1900-01-01", "1800-01-01"], None),
    ],
)
def test_spellings_of_one_value(column, texts, value):
    assert check(column, *texts)[0] == [value] * len(texts)


@pytest.mark.parametrize(
    ("column", "text", "rule"),
    [
        ("nhs_number", "9990000019", "modulus 11"),
        ("nhs_number", "9999999999", "modulus 11"),
        ("nhs_number", "99900000180", "modulus 11"),
        ("nhs_number", "", "must be given"),
        ("se_date", "31/02/2010", "must be a date"),
        ("se_date", "06/2010", "must be a date"),
        ("se_date", "2110-06-15", "must lie between"),
        ("date_of_birth", "1945", "must be a date"),
        ("date_of_birth", "031945", "must be a date"),
        ("statin", "-1", "yes or no"),
        ("statin", "yes?", "yes or no"),
        ("statin", "0.1", "yes or no"),
        ("lvef", "inf", "must be a number"),
        ("lvef", "55-50", "must be a number"),
        ("lvef", "(55)", "must be a number"),
        ("wms_peak_01", "1.5", "whole number"),
    ],
)
def test_a_bad_value_is_removed_with_its_rule(column, text, rule):
    values, rules = check(column, text)
    assert values == [None]
    assert rule in rules[0]


def checked_columns():
    for name in contract_names():
        families = {column.family: column for column in load_contract(name).columns.values()}
        yield from (c for c in families.values() if c.type != "text" or c.pattern)


@pytest.mark.parametrize("column", list(checked_columns()), ids=lambda column: column.name)
def test_every_rule_on_every_column_can_fail(column):
    if column.type != "code" or column.pattern:
        assert check(column, "not valid!")[1]
    if column.range and column.type != "date":
        low, high = column.range
        assert check(column, *map(str, (low - 1, low, high, high + 1)))[0] == [
            None,
            low,
            high,
            None,
        ]
    elif column.range:
        assert check(column, "1850-01-02", "2200-01-01")[0] == [None, None]


@pytest.mark.parametrize(
    ("column", "texts", "cause"),
    [
        (
            "se_date",
            ["06/05/2010", "06/15/2010"],
            "line 3, column se_date: The dates are month first",
        ),
        ("se_date", ["15/06/2010", "06/15/2010"], "month first"),
        ("date_of_birth", ["14/03/45"], "two digits"),
        ("nhs_number", ["9990000018", "9.99E+09"], "line 3.*scientific notation"),
        (FREE, ["1,250", "12"], "thousands or decimals"),
    ],
)
def test_an_ambiguous_column_is_refused_with_the_cause(column, texts, cause):
    with pytest.raises(DataRefused, match=cause) as refusal:
        check(column, *texts)
    assert texts[-1] not in str(refusal.value)


def test_one_slip_among_day_first_dates_spoils_only_itself():
    values, rules = check("se_date", "13/06/2010", "14/06/2010", "15/06/2010", "06/16/2010")
    assert (values[2], values[3], len(rules)) == (date(2010, 6, 15), None, 1)


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1,250", "12,5", "1.250,5"], [1.25, 12.5, 1250.5]),
        (["1,250", "12.5", "1,250,000"], [1250, 12.5, 1_250_000]),
        (["0,250", "NA"], [0.25, None]),
        (["Yes", "no"], [True, False]),
        (["Café", "café.", "Cafe\u0301", "CAFÉ ", "tea"], ["Café"] * 4 + ["tea"]),
        (["exercise", "=1+1", "none", ""], ["exercise", "=1+1", "none", None]),
    ],
)
def test_a_free_column_takes_its_type_from_its_values(texts, values):
    assert check(FREE, *texts) == (values, [])
