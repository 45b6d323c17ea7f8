"""Leaks that need two tables: each is shown by brute force, and then closed."""

from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest

from finesse_sde.disclosure import gate
from finesse_sde.disclosure.gate import control
from finesse_sde.results import kinds
from tests.disclosure.cohorts import (
    ABOUT,
    RULES,
    characteristics,
    life_tables,
    modelled_study,
    people,
    released,
    repeated,
    times_of,
)

MI = {"mi": ["mi"]}


def behind(cell):
    """The counts that a printed cell could stand for."""
    if cell in ("*", "[c]"):
        return range(10 if cell == "*" else 200)
    return range(max(10, int(cell) - 2), int(cell) + 3)


def remainders(total, *parts):
    return {t - sum(each) for t, *each in product(*map(behind, (total, *parts))) if t >= sum(each)}


@pytest.fixture
def apart(monkeypatch):
    """The tables as they would be with no joint audit."""

    def tables(*results):
        with monkeypatch.context() as patch:
            patch.setattr(gate, "leak_between_tables", lambda claims, labels: None)
            return released(*results)

    return tables


def metrics(name, cohort, subsets, definition="mi@5", **columns):
    values = pl.DataFrame({"subset": subsets, "metric": "auc", "estimate": 0.7} | columns)
    return kinds.Metrics(name=name, people=cohort, values=values, definition=definition, **ABOUT)


def subgroups_of(events):
    """So many events in each level, among 60 others each. The held-out have the level `h`."""
    level = np.array(repeated(events) + list(events) * 60)
    flags = {name: level == name for name in events}
    event = np.arange(len(level)) < sum(events.values())
    return people(len(level), event=event.astype(int), development=level != "h", **flags)


def test_subgroups_do_not_pin_the_rest_of_a_split_that_another_table_prints(apart, monkeypatch):
    # The rule on nearly equal populations would close this leak before the audit saw it.
    monkeypatch.setattr(gate, "find_refusals", lambda results, sets: ({}, set()))
    cohort = subgroups_of({"a": 13, "b": 13, "c": 0, "h": 20})
    results = [
        metrics("splits", cohort, ["development", "h"], split=["cv", "holdout"]),
        metrics("subgroups", cohort, list("ab"), group=list("ab")),
    ]

    def events_in_c(tables):
        return remainders(tables["splits"]["n_events"][0], *tables["subgroups"]["n_events"][:2])

    assert events_in_c(apart(*results)) == {0, 1}
    assert len(events_in_c(released(*results))) >= 3


def test_the_same_subgroups_are_audited_again_for_another_horizon(apart):
    later = subgroups_of({"a": 13, "b": 13, "c": 0})
    earlier = later.with_columns(event=(pl.int_range(pl.len()) % 2))
    rows = ([None, *"abc"], "mi@10")
    tables = apart(metrics("first", earlier, rows[0], "stroke@5"), metrics("second", later, *rows))
    assert len(remainders(*tables["second"]["n_events"][:3])) >= 3


def test_subgroups_are_audited_when_each_models_rows_lie_between_them(apart):
    cohort = subgroups_of({"a": 13, "b": 13, "c": 0})
    cohort = cohort.with_columns(
        (pl.col(name) & (pl.int_range(pl.len()) < 150)).alias(f"{name} scored") for name in "ab"
    )
    subsets = [None, "a", "a scored", "b", "b scored"]
    names = {"group": ["All", *"aabb"], "model": ["x", *"xyxy"]}
    events = apart(metrics("both", cohort, subsets, **names))["both"].filter(model="x")["n_events"]
    assert len(remainders(*events)) >= 3


def test_survival_by_category_does_not_pin_a_cell_of_the_reclassification(apart):
    """Events of 13, 13 and none end up Mid, which the life table prints as 25."""
    events = {("Low", "Mid"): 0, ("Mid", "Mid"): 13, ("High", "Mid"): 13}
    events |= {("Low", "Low"): 20, ("Mid", "Low"): 5, ("High", "Low"): 5}
    events |= {("Low", "High"): 5, ("Mid", "High"): 7, ("High", "High"): 22}
    others = dict.fromkeys(events, 40) | {("Low", "Low"): 200}
    before, after = zip(*repeated(events), *repeated(others), strict=True)
    cohort, categories = people(len(before), before=before, after=after), ["Low", "Mid", "High"]
    years = times_of(len(cohort), {4.5: sum(events.values())})
    by_category = kinds.Grouping("after", "Category", categories)
    results = [
        kinds.Reclassification(
            name="moves",
            people=cohort.with_columns(event=1 * (years < 5), time=np.minimum(years, 10)),
            horizon=5,
            definition="mi@5",
            categories=categories,
            **ABOUT,
        ),
        life_tables(cohort, {"mi": years}, np.full(len(cohort), 5.0), [by_category], MI),
    ]

    def low_to_mid(tables):
        hidden, *cells = tables["moves"].filter(after="Mid")["n_events"]
        total = tables["outcome_totals"].filter(group="Mid")["n_events"][0]
        return remainders(total, *cells) & set(behind(hidden))

    assert low_to_mid(apart(*results)) == {0, 1}
    assert len(low_to_mid(released(*results))) >= 3


def test_a_subgroup_does_not_round_again_the_level_that_table_one_derives(apart):
    """With 58 and 43 in a cohort of 102, at most one has no value."""
    level = np.array(repeated({"A": 58, "B": 43, "": 1}))
    cohort = people(102, event=np.arange(102) % 2, A=level == "A", kind=level).with_columns(
        pl.col("kind").replace("", None)
    )
    results = [
        characteristics(cohort, "kind"),
        metrics("subgroups", cohort, ["A"]),
        metrics("another", cohort, [None]),
    ]

    def missing(tables):
        size, _, b = tables["table1"]["n"]
        return remainders(size, b, tables["subgroups"]["n"][0])

    assert missing(apart(*results)) == {0, 1}
    assert len(missing(released(*results))) >= 3


def test_a_landmark_repeats_the_number_at_risk():
    """Rounded again, 186 at risk after 12 events in 198 people would show that few had left."""
    censored = np.full(198, 10.0)
    years = times_of(198, {0.5: 12, 2.5: 40})
    study = life_tables(people(198), {"mi": years}, censored, outcomes=MI)
    cohort = people(198, event=1 * (years < 6)).filter(np.minimum(years, censored) > 1)
    tables = released(study, metrics("landmark", cohort, [None], "mi@5 from 1"))
    assert len(cohort) == 186
    assert tables["landmark"]["n"][0] == tables["outcome_windows"]["n_entered"][1] == "190"


def test_other_events_under_the_same_definition_raise_no_alarm():
    """A sensitivity analysis counts the same people's events by other codes."""
    study = life_tables(
        people(400), {"mi": times_of(400, {2.5: 62, 7.5: 2})}, np.full(400, 10.0), outcomes=MI
    )
    fewer = metrics("codes", people(400, event=1 * (np.arange(400) < 38)), [None])
    pack = control([study, fewer, replace(fewer, name="again")], RULES)
    assert not any(export.checkpoint.audit.imposed for export in pack.exports)


@pytest.mark.slow
def test_the_joint_audit_seldom_takes_anything_from_a_study_with_a_model():
    packs = [control(modelled_study(seed), RULES) for seed in range(100)]
    repaired = [p for p in packs if any(e.checkpoint.audit.imposed for e in p.exports)]
    assert 0 < len(repaired) <= 5
    reasons = {e.info.notes for pack in packs for e in pack.exports if e.table is None}
    assert not any("other tables" in reason for reason in reasons)
