from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from finesse_sde.core.years import years_between
from finesse_sde.evaluation.descriptive.by_outcome import table_one_by_outcome
from finesse_sde.evaluation.descriptive.outcomes import outcome_results
from finesse_sde.evaluation.descriptive.table_one import table_one
from finesse_sde.features.derived import derive_features
from finesse_sde.results.exact import exact_tables
from finesse_sde.settings.rules import Rules
from finesse_sde.stats.group_tests import gray_test, log_rank
from tests.features.cohorts import cohort

RULES = Rules.model_validate({})
START = date(2010, 6, 15)


@pytest.mark.parametrize(
    ("start", "end", "years"),
    [
        (START, START, 0),
        (START, date(2011, 6, 15), 1),
        (START, date(2011, 6, 16), 1 + 1 / 366),
        (START, date(2020, 6, 14), 10 - 1 / 366),
        (date(2012, 2, 29), date(2013, 2, 28), 1),
        (date(2012, 2, 29), date(2016, 2, 28), 4 - 1 / 366),
    ],
)
def test_years_are_whole_on_anniversaries(start, end, years):
    found = pl.select(years_between(pl.lit(start), pl.lit(end))).item()
    assert found == (years if isinstance(years, int) else pytest.approx(years))


def described(days, status, segments, outcome):
    people = pl.DataFrame({"ischaemic_segments": pl.Series(segments, dtype=pl.Int32)})
    people = people.with_row_index("study_id").with_columns(
        se_date=START, se_positive=pl.col("ischaemic_segments") > 0
    )
    ends = [START + timedelta(int(day)) for day in days]
    outcomes = pl.DataFrame({"outcome": outcome, "status": status, "end_date": ends, "days": days})
    return outcome_results(people, outcomes.with_row_index("study_id"), RULES, [outcome], [5])


@pytest.mark.parametrize(
    ("outcome", "name", "test"),
    [("all_cause_death", "Log-rank", log_rank), ("mi", "Gray", gray_test)],
)
def test_each_outcome_gets_its_test_among_those_with_a_result(outcome, name, test):
    random = np.random.default_rng(0)
    days, segments = random.integers(0, 3000, 200), random.integers(0, 6, 200)
    event = random.integers(0, 3 if outcome == "mi" else 2, 200)
    status = np.array(["censored", "event", "competing_death"])[event]
    tables = described(days, status, [None] * 20 + segments[20:].tolist(), outcome)[0]
    groups = [segments > 0, np.digitize(segments, [1, 3])]
    expected = [test(days[20:], event[20:], group[20:]).p for group in groups]
    assert tables.tests["p_value"].to_list() == pytest.approx(expected)
    assert set(tables.tests["test"]) == {name}


def test_follow_up_is_by_reverse_kaplan_meier_and_without_a_result_there_are_totals_only():
    """Early deaths would pull a plain median down to one year."""
    status = ["event"] * 4 + ["censored"] * 3
    days = [100, 200, 300, 365, 731, 1461, 2192]
    tables, follow_up, _ = described(days, status, [None] * 7, "all_cause_death")
    assert follow_up.values["estimate"].to_list() == [4, 2, 6]
    assert exact_tables(tables)[0]["group"].to_list() == ["All"]


def test_table_one_has_the_rows_that_the_register_supports():
    rows = [
        {"age": 50, "sex": "male", "se_positive": True, "ischaemic_segments": 3, "statin": True},
        {
            "age": 60,
            "sex": "female",
            "se_positive": False,
            "ischaemic_segments": 0,
            "statin": False,
        },
        {"age": 70, "sex": "male", "se_positive": False, "ischaemic_segments": 0},
    ]
    (table,) = exact_tables(table_one(derive_features(cohort(*rows))))
    assert "Hypertension" not in table["variable"]
    assert table.filter(variable="Age (years)")["median"].to_list() == ["60", "50", "65"]
    assert table.filter(variable="Statin").select("n", "percent", "n_missing").rows() == [
        ("1", "50", "1"),
        ("1", "100", "0"),
        ("0", "0", "1"),
    ]
    assert table.filter(level="3-4 segments").select("group", "n").rows() == [
        ("Positive test", "1")
    ]


def test_a_ready_table_is_described_by_outcome_with_its_zeros_and_ones_as_counts():
    columns = {"event": [1, 0, 0], "group": [1.0, 0.0, 1.0], "age": [70.0, 50.0, 60.0]}
    ready = pl.DataFrame(columns).with_row_index("study_id")
    (table,) = exact_tables(table_one_by_outcome(ready, ["group", "age"]))
    assert table.filter(group="No event").select("variable", "n", "median").rows() == [
        ("People", "2", None),
        ("group", "1", None),
        ("age", "2", "55"),
    ]


def test_a_ready_tables_integer_codes_get_a_count_for_each_level():
    table = pl.DataFrame({"study_id": list("abcd"), "event": [0, 1, 0, 1], "grade": [3.0, 1, 2, 3]})
    rows = exact_tables(table_one_by_outcome(table, ["grade"]))[0]
    counts = rows.filter(variable="grade", group="All").select("level", "n").rows()
    assert counts == [("1", "1"), ("2", "1"), ("3", "2")]
