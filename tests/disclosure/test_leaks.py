"""Each known leak of "hide under 10, round to 5": shown under that plain rule, then closed."""

import re
from itertools import product

import numpy as np
import polars as pl
import pytest

from finesse_sde.disclosure.audit import audit
from finesse_sde.disclosure.family import Family
from finesse_sde.disclosure.gate import control
from finesse_sde.disclosure.labels import Labels
from finesse_sde.reports.study_report import render
from finesse_sde.results import kinds
from finesse_sde.results.exact import exact_tables
from tests.disclosure.cohorts import (
    ABOUT,
    BY_RESULT,
    RULES,
    characteristics,
    exact,
    flow,
    life_tables,
    people,
    released,
    repeated,
    times_of,
)


def plain(count):
    return "*" if count < 10 else 5 * round(count / 5)


def plainly_possible(cells, place):
    """By brute force: the values of one cell, given each cell's plain label and the total's."""
    choices = [[v for v in range(cell + 10) if plain(v) == plain(cell)] for cell in cells]
    return {row[place] for row in product(*choices) if plain(sum(row)) == plain(sum(cells))}


def one_way(cells):
    """The released counts of a variable with these cells, beside the flow of the same people."""
    levels = list("ABCD"[: len(cells)])
    cohort = people(sum(cells), kind=repeated(dict(zip(levels, cells, strict=True))))
    variable = kinds.Variable("kind", "kind", levels=levels)
    tables = released(flow(cohort, 0), characteristics(cohort, variable))
    return tuple(tables["table1"].select("level", "n", "percent").rows()), tables["flow"]["n"][-1]


def worlds_like(cells, others):
    """The values of the first cell among other cohorts that give the very same export."""
    return {other[0] for other in others if one_way(other) == one_way(cells)}


def report(tables):
    return render(tables, exact=False)


def text_of(folder):
    return {path.name: path.read_text(encoding="utf-8") for path in folder.iterdir()}


def test_a_small_cell_is_neither_printed_nor_derivable_from_totals():
    def table(few):
        flags = {("Positive", True): few, ("Positive", False): 50 - few}
        flags |= {("Negative", True): 23 - few, ("Negative", False): 27 + few}
        result, flag = zip(*repeated(flags), strict=True)
        return characteristics(people(100, result=result, flag=flag), "flag", grouping=BY_RESULT)

    assert exact(table(3)).filter(variable="flag")["n"].to_list() == ["23", "3", "20"]
    printed = released(table(3))["table1"]
    assert printed.filter(variable="flag")["n"].to_list() == ["25", "*", "20"]
    assert all(released(table(few))["table1"].equals(printed) for few in range(1, 6))


def test_a_separately_rounded_total_does_not_pin_a_hidden_cell():
    assert plainly_possible([1, 10, 13, 13], 0) == {0, 1}
    rows, _ = one_way([1, 10, 13, 13])
    assert sum(int(n) for _, n, _ in rows[1:]) == int(rows[0][1])
    others = [[0, 10, 13, 13], [2, 10, 13, 12], [2, 10, 12, 13], [3, 10, 11, 13], [0, 11, 13, 13]]
    assert "*" not in [n for _, n, _ in rows]
    assert len(worlds_like([1, 10, 13, 13], [[1, 10, 13, 13], *others])) >= 3


def test_the_audit_catches_the_separately_rounded_total():
    family = Family(np.array([1, 10, 13, 13]), Labels(RULES))
    printed = [family.show(cell, "cell") for cell in np.eye(4, dtype=bool)]
    assert (printed, audit(family)[0].values) == (["*", 10, 15, 15], list(range(10)))
    assert family.show(np.ones(4, bool), "total") == 35
    assert audit(family)[0].values == [0, 1]


def test_another_table_of_the_same_people_does_not_pin_a_hidden_cell():
    assert plainly_possible([9, 12, 12], 0) == {9}
    assert one_way([9, 12, 12])[1] == "35"
    others = [[few, 12, 21 - few] for few in range(10)]
    assert len(worlds_like([9, 12, 12], others)) >= 3


def test_no_exact_size_is_in_any_file(tmp_path):
    cohort = people(99, event=[1] * 38 + [0] * 61, x=np.arange(99.0))
    values = pl.DataFrame({"term": "x", "column": "x", "estimate": 1.23456})
    terms = kinds.RegressionTerms(name="model", people=cohort, values=values, **ABOUT)
    assert exact(terms).select("n", "n_events").row(0) == ("99", "38")

    control([flow(cohort, 4), terms], RULES).write(tmp_path, report)
    files = text_of(tmp_path)
    assert "x,1.23,100,40" in files["model.csv"]
    assert files["flow.csv"].count(",100\n") == 2
    files["report.html"] = re.sub(r"(?s)<(style|svg).*?</\1>|<[^>]*>", " ", files["report.html"])
    assert not [name for name, text in files.items() if re.search(r"\b(99|38|61|103)\b", text)]


def test_dropping_one_person_changes_a_label_and_so_the_ledger_gets_everyone():
    cohort = people(50, flag=[True] * 23 + [False] * 27)
    packs = [control([characteristics(some, "flag")], RULES) for some in (cohort, cohort[1:])]
    assert [pack.exports[0].table["n"][1] for pack in packs] == ["25", "20"]
    kept = (pack.sets.people(["cohort/table1"]).filter("cohort/table1") for pack in packs)
    before, after = (set(each["study_id"]) for each in kept)
    assert before ^ after == {cohort["study_id"][0]}


def test_a_term_for_one_person_is_withheld():
    cohort = people(200, event=[1, 0] * 100, rare=[True] + [False] * 199, age=np.arange(200.0))
    values = pl.DataFrame({"term": ["rare", "age"], "estimate": [87.6, 1.02]})
    values = values.with_columns(column="term")
    terms = kinds.RegressionTerms(name="cox", people=cohort, values=values, **ABOUT)
    assert exact(terms)["term"].to_list() == ["rare", "age"]
    assert released(terms)["cox"]["term"].to_list() == ["age"]


@pytest.mark.parametrize("later_deaths", [0, 45])
def test_the_day_of_one_death_is_in_no_export(tmp_path, later_deaths):
    def study(day):
        deaths = times_of(200, {day / 365: 1, 0.9: later_deaths})
        return life_tables(people(200), {"all_cause_death": deaths}, np.full(200, 9.5))

    assert not exact_tables(study(20))[0].equals(exact_tables(study(60))[0])
    for day in (20, 60):
        control([study(day)], RULES).write(tmp_path / str(day), report)
    assert text_of(tmp_path / "20") == text_of(tmp_path / "60")


def test_parts_of_a_composite_are_not_pinned_by_it():
    """Nine MACE 3 and nine revascularisations are the only way to a MACE 4 that prints as 20."""
    assert plainly_possible([9, 9], 0) == {9}
    times = {"mi": times_of(300, {2.5: 9}), "unplanned_revasc": times_of(300, {2.5: 9}, start=9)}
    pack = control([life_tables(people(300), times, np.full(300, 9.5))], RULES)
    totals = dict(pack.exports[0].table.select("outcome", "n_events").rows())
    assert (totals["mace3"], totals["unplanned_revasc"]) != ("*", "*") or totals["mace4"] != "20"
    assert pack.exports[0].checkpoint.audit.repairs


def test_a_sensitivity_is_not_released_as_a_metric():
    """At three figures 29/37 is the only fraction of 35 to 39 events that gives 0.784."""
    assert [n for n in range(33, 40) for k in range(n) if round(k / n, 3) == 0.784] == [37]
    values = pl.DataFrame({"metric": ["sensitivity", "auc"], "estimate": [29 / 37, 0.71234]})
    cohort = people(100, event=[1] * 37 + [0] * 63)
    metrics = kinds.Metrics(name="metrics", people=cohort, values=values, **ABOUT)
    assert released(metrics)["metrics"].select("metric", "estimate").rows() == [("auc", "0.712")]
