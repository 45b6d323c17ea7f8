from itertools import product

import numpy as np
import polars as pl
import pytest
from scipy import spatial

from finesse_sde.results import kinds
from tests.disclosure.cohorts import (
    BY_RESULT,
    characteristics,
    exact,
    people,
    released,
    repeated,
)


def crossed(counts):
    result, value = zip(*repeated(counts), strict=True)
    return people(len(result), result=result, x=pl.Series(value))


def rows(cohort, variable="x", grouping=BY_RESULT):
    table = released(characteristics(cohort, variable, grouping=grouping))["table1"]
    return table.filter(pl.col("variable") != "People")


def two_by_two(yes, no, other_yes, other_no):
    cells = [(group, flag) for group in BY_RESULT.levels for flag in (True, False)]
    return crossed(dict(zip(cells, (yes, no, other_yes, other_no), strict=True)))


def test_percentages_and_standardised_differences_come_from_the_printed_counts():
    table = rows(two_by_two(42, 59, 83, 218))
    assert table.select("n", "percent").rows() == [("125", "31.2"), ("40", "40"), ("85", "28.3")]
    variances = [fraction * (1 - fraction) for fraction in (40 / 100, 85 / 300)]
    expected = (40 / 100 - 85 / 300) / np.sqrt(np.mean(variances))
    assert table["standardised_difference"][0] == f"{expected:.2f}"


def test_tables_with_the_same_counts_have_the_same_p_value_and_note():
    """Their exact p values lie on both sides of 0.05."""
    cohorts = [two_by_two(yes, 100 - yes, 125 - yes, 175 + yes) for yes in range(38, 43)]
    exact_p_values = [
        float(exact(characteristics(c, "x", grouping=BY_RESULT))["p_value"][-1]) for c in cohorts
    ]
    assert min(exact_p_values) < 0.05 < max(exact_p_values)
    assert all(rows(cohort).equals(rows(cohorts[0])) for cohort in cohorts)


def test_a_printed_p_value_is_the_exact_one_rounded_up_by_at_most_half():
    random, printed_count = np.random.default_rng(0), dict.fromkeys(["flag", "level", "number"], 0)
    for size in np.geomspace(200, 50_000, 20).astype(int):
        is_positive = random.random(size) < 0.3
        effect = random.choice([0, 0.02, 0.3]) * is_positive
        cohort = people(
            size,
            result=np.where(is_positive, *BY_RESULT.levels),
            flag=random.random(size) < 0.3 + effect,
            level=np.digitize(random.random(size) + effect, [0.4, 0.7]).astype(str),
            number=random.normal(effect),
        )
        result = characteristics(cohort, *printed_count, grouping=BY_RESULT)
        tables = (exact(result), released(result)["table1"])
        exact_p, printed_p = (dict(t.select("variable", "p_value").rows()) for t in tables)
        for name in (name for name in printed_count if printed_p[name] != "[c]"):
            printed_count[name] += 1
            assert 1 <= float(printed_p[name]) / max(float(exact_p[name]), 0.0001) <= 1.5
    assert printed_count["number"] == 20 and min(printed_count.values()) >= 5


def test_exact_standardised_differences_follow_their_definitions():
    counts = np.array([[30, 50], [45, 20], [25, 60]])
    cells = {(BY_RESULT.levels[j], "ABC"[i]): n for (i, j), n in np.ndenumerate(counts)}
    cohort = crossed(cells).with_columns(number=pl.int_range(pl.len()) ** 2)
    table = exact(characteristics(cohort, "x", "number", grouping=BY_RESULT))
    differences = dict(table.select("variable", "standardised_difference").rows())

    first, second = (counts / counts.sum(axis=0))[1:].T
    covariance = sum(np.diag(p) - np.outer(p, p) for p in (first, second)) / 2
    expected = spatial.distance.mahalanobis(first, second, np.linalg.inv(covariance))
    assert float(differences["x"]) == pytest.approx(expected)
    positive, negative = (cohort.filter(result=name)["number"] for name in BY_RESULT.levels)
    expected = abs(positive.mean() - negative.mean()) / np.sqrt(
        (positive.var() + negative.var()) / 2
    )
    assert float(differences["number"]) == pytest.approx(expected)


@pytest.mark.parametrize("zero_count", [96, 4])
def test_a_measurement_that_differs_for_a_few_people_is_not_compared(zero_count):
    table = rows(
        crossed(
            {
                ("Positive", 0.0): zero_count,
                ("Positive", 1.0): 100 - zero_count,
                ("Negative", 0.0): 250,
                ("Negative", 1.0): 50,
            }
        )
    )
    assert table.select("p_value", "standardised_difference").row(0) == ("[c]", "[c]")


def test_a_pool_of_two_small_levels_does_not_show_that_both_have_nine():
    cohort = people(118, x=repeated({"A": 9, "B": 60, "C": 9, "D": 40}))
    table = rows(cohort, kinds.Variable("x", "x", levels=list("ABCD")), None)
    assert table.filter(level="A or C")["n"].to_list() == ["[c]"]


def test_a_count_of_nearly_everyone_in_a_group_is_withheld():
    assert rows(two_by_two(48, 2, 100, 100))["n"].to_list() == ["150", "[c]", "[c]"]
    assert rows(two_by_two(48, 2, 197, 3))["n"].to_list() == ["[c]"] * 3


def test_small_levels_are_pooled_by_group_and_keep_their_totals():
    counts = {"A": (100, 400), "B": (20, 80), "C": (8, 31), "D": (6, 18)}
    cells = {
        (g, level): n[i] for level, n in counts.items() for i, g in enumerate(BY_RESULT.levels)
    }
    table = rows(crossed(cells), kinds.Variable("x", "x", levels=list(counts)))
    assert table.pivot("group", index="level", values="n").rows() == [
        ("A", "500", "100", "400"),
        ("B", "100", "20", "80"),
        ("C or D", "65", "15", "50"),
        ("of which C", "40", "[c]", "[c]"),
        ("of which D", "25", "[c]", "[c]"),
    ]


def test_ordered_levels_join_their_neighbours():
    cohort = people(94, x=repeated({"none": 3, "mild": 40, "moderate": 47, "severe": 4}))
    variable = kinds.Variable("x", "x", levels=["none", "mild", "moderate", "severe"], ordered=True)
    assert rows(cohort, variable, None)["level"].to_list() == ["none or mild", "moderate or severe"]


def test_the_text_of_a_rare_undeclared_level_stays_inside():
    cohort = people(61, x=repeated({"North": 30, "South": 30, "St Kilda": 1}))
    assert rows(cohort, grouping=None)["level"].to_list() == ["North", "South or other levels"]


def test_quartiles_are_rounded_and_need_people_on_each_side():
    def quartiles(n):
        variable = kinds.Variable("x", "x", precision=5)
        table = rows(people(n, x=np.arange(n) + 100.25), variable, None)
        return table.select("lower_quartile", "median", "upper_quartile").row(0)

    # The markers change only where the printed count does.
    assert quartiles(18) == quartiles(22) == ("[c]", "[c]", "[c]")
    assert quartiles(38) == quartiles(42) == ("[c]", "120", "[c]")
    assert quartiles(43) == ("110", "120", "130")


@pytest.mark.parametrize("size", range(98, 103))
@pytest.mark.parametrize("value", ["A", 1.0])
def test_a_few_missing_values_keep_three_values_even_if_the_size_is_known(size, value):
    missing_counts = {}
    other_counts = (38, 40, 42) if value == "A" else (0,)
    for missing, other_count in product(range(10), other_counts):
        expected = size - other_count - missing
        values = repeated({value: expected, None: missing, value * 2: other_count})
        table = rows(people(size, x=values), grouping=None)
        assert abs(int(table["n"][0]) - expected) <= 4
        missing_counts.setdefault(tuple(table.rows()), set()).add(missing)
    assert min(map(len, missing_counts.values())) >= 3


def test_a_few_people_with_no_group_cannot_be_found_by_subtraction():
    def table(ungrouped):
        cells = {(None, True): ungrouped, ("Negative", True): 60 - ungrouped}
        cells |= {("Negative", False): 90, ("Positive", True): 30, ("Positive", False): 20}
        return released(characteristics(crossed(cells), "x", grouping=BY_RESULT))["table1"]

    assert all(table(ungrouped).equals(table(0)) for ungrouped in range(5))
    assert table(5)["n"].to_list() == ["200", "50", "145", "90", "30", "55"]
    assert table(20)["n"].to_list() == ["200", "50", "130", "90", "30", "40"]


def test_a_table_repeated_for_nearly_the_same_people_is_withheld():
    cohort = two_by_two(42, 59, 83, 219)
    first = characteristics(cohort, "x")
    assert released(first, characteristics(cohort[3:], "x", name="again"))["again"] is None
    assert released(first, characteristics(cohort[10:], "x", name="again"))["again"] is not None


def test_withheld_quartiles_do_not_pin_the_missing_count():
    """A size that prints as 50 and under 40 values would leave only 48 - 39 = 9 missing."""
    table = rows(people(48, x=[None] * 9 + list(np.arange(39.0))), grouping=None)
    assert table.select("lower_quartile", "n_missing").row(0) == ("[c]", "*")
    fewer_missing = rows(people(48, x=[None] * 7 + list(np.arange(41.0))), grouping=None)
    assert fewer_missing.drop("median").equals(table.drop("median"))
