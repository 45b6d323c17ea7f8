"""No two released estimates rest on nearly the same people, and none on a small cell."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest

from finesse_sde.results import kinds
from finesse_sde.results.classifications import (
    Classification,
    attach_classifications,
    classify_discrete_risks,
)
from finesse_sde.settings.disclosure import DisclosureRules
from tests.disclosure.cohorts import ABOUT, OUTCOMES, exact, life_tables, people, released

INDEX = np.arange(400)
COHORT = people(400, event=(INDEX < 100).astype(int))


def make_metrics(name, cohort=COHORT, definition="mi@5", **columns):
    values = pl.DataFrame({"metric": "brier", "estimate": 0.123} | columns)
    return kinds.Metrics(name=name, people=cohort, values=values, definition=definition, **ABOUT)


def drop_people(event_count, non_event_count):
    return COHORT[event_count : 400 - non_event_count]


def list_released_names(*results, **options):
    tables = released(*results, **options)
    return [result.name for result in results if tables[result.name] is not None]


@pytest.mark.parametrize(
    ("event_count", "non_event_count", "both_leave"),
    [(0, 0, True), (2, 7, False), (0, 1, False), (9, 90, False), (50, 9, False), (10, 10, True)],
)
def test_complete_cases_leave_only_if_identical_or_far_apart(
    event_count, non_event_count, both_leave
):
    complete = make_metrics("complete", drop_people(event_count, non_event_count))
    expected = ["main", "complete"] if both_leave else ["main"]
    assert list_released_names(make_metrics("main"), complete) == expected


@pytest.mark.parametrize("hide_zeros", [True, False])
def test_the_same_events_among_fewer_people_are_treated_as_a_count_of_zero(hide_zeros):
    results = make_metrics("main"), make_metrics("complete", drop_people(0, 50))
    names = list_released_names(*results, rules=DisclosureRules(hide_zeros=hide_zeros))
    assert ("complete" in names) != hide_zeros


@pytest.mark.parametrize("definition", ["mi@5", "mi+stroke@5", "mi@5 from 1"])
@pytest.mark.parametrize(("extra_event_count", "both_leave"), [(1, False), (9, False), (10, True)])
def test_a_few_more_events_withhold_the_later_estimate(definition, extra_event_count, both_leave):
    cohort = people(400, event=(100 + extra_event_count > INDEX).astype(int))
    names = list_released_names(make_metrics("main"), make_metrics("other", cohort, definition))
    assert ("other" in names) == both_leave


def test_an_outcome_with_no_estimates_loses_its_bands_and_keeps_its_horizon():
    """MACE 4 adds 4 events to MACE 3 by year 5."""
    times = {
        "mi": np.select([INDEX < 100, INDEX >= 350], [2.5, 7.5], np.inf),
        "unplanned_revasc": np.select([INDEX // 4 == 25, INDEX // 20 == 10], [2.5, 7.5], np.inf),
    }
    outcomes = {name: OUTCOMES[name] for name in ("mace3", "mace4")}
    results = [life_tables(people(400), times, np.full(400, 12.0), outcomes=outcomes)]
    for (name, events), event_count in zip(outcomes.items(), (100, 104), strict=True):
        cohort = people(400, event=(event_count > INDEX).astype(int), model=INDEX % 2 / 4 + 0.1)
        definition = kinds.definition_from(events, 5)
        bands = {"people": cohort, "models": ["model"], "definition": definition}
        results += [
            make_metrics(name, cohort, definition),
            kinds.RiskBands(name=f"{name}_bands", **bands, **ABOUT),
        ]
    tables = released(*results)
    assert [name for name, table in tables.items() if table is None] == ["mace4", "mace4_bands"]
    assert tables["outcome_curves"].filter(year="5")["outcome"].to_list() == ["mace3", "mace4"]


def test_the_main_estimate_leaves_even_if_it_comes_later():
    main = make_metrics("main", drop_people(2, 7), priority=kinds.MAIN_PRIORITY)
    assert list_released_names(make_metrics("choice"), main) == ["main"]


def test_a_withheld_row_has_no_counts_and_the_same_note_whatever_the_cause():
    cohort = COHORT.with_columns(near=INDEX >= 3, few_events=INDEX >= 95)
    table = released(make_metrics("rows", cohort, subset=[None, "near", "few_events"]))["rows"]
    assert table.row(1) == table.row(2)
    assert table.select("estimate", "n", "n_events").row(1) == ("[c]",) * 3


def test_subgroups_leave_no_small_remainder():
    level = np.where(INDEX % 100 < 3, "unknown", np.where(INDEX % 3, "male", "female"))
    cohort = COHORT.with_columns(male=level == "male", female=level == "female")
    subgroups = make_metrics("sex", cohort, subset=["female", "male"], group=["female", "male"])
    assert released(make_metrics("main"), subgroups)["sex"]["estimate"].to_list() == [
        "[c]",
        "0.123",
    ]


def make_test_metrics(is_positive, cohort=COHORT, folds=None, **columns):
    result = make_metrics("test", cohort, model="positivity", **columns)
    risk = np.where(is_positive, 0.4, 0.1) + (0 if folds is None else folds / 100)
    levels = classify_discrete_risks(cohort["study_id"], {"positivity": risk}, folds)
    return attach_classifications(result, levels)


@pytest.mark.parametrize("folds", [None, INDEX % 5])
@pytest.mark.parametrize(("positive_event_count", "leaves"), [(9, False), (10, True), (91, False)])
def test_a_two_valued_model_needs_ten_in_every_cell(positive_event_count, leaves, folds):
    is_positive = (positive_event_count > INDEX) | (INDEX >= 350)
    assert bool(list_released_names(make_test_metrics(is_positive, folds=folds))) == leaves


def test_a_cell_of_one_subgroup_does_not_follow_from_the_total_and_the_other():
    """Of the 30 events after a positive test, 8 are among the young."""
    is_young = (INDEX < 8) | ((INDEX >= 80) & (INDEX % 2 == 0)) | (INDEX >= 380)
    cohort = COHORT.with_columns(young=is_young, old=~is_young)
    subsets = {"subset": [None, "young", "old"], "group": ["All", "young", "old"]}
    result = make_test_metrics((INDEX < 30) | (INDEX >= 350), cohort, **subsets)
    assert released(result)["test"]["estimate"].to_list() == ["0.123", "[c]", "[c]"]


def test_two_nris_whose_moves_differ_for_a_few_do_not_both_leave():
    moves = INDEX % 3 - 1
    stages = {"rule": moves, "flag": np.where(INDEX % 40, moves, 0), "other": INDEX // 3 % 3 - 1}
    result = attach_classifications(
        make_metrics("nri", metric="nri", stage=list(stages)),
        (
            Classification.from_array(pl.col("stage") == stage, COHORT["study_id"], levels)
            for stage, levels in stages.items()
        ),
    )
    assert released(result)["nri"]["estimate"].to_list() == ["0.123", "[c]", "0.123"]


@pytest.mark.parametrize("seed", range(20))
def test_random_estimates_leave_only_far_apart_and_with_their_own_counts(seed):
    random = np.random.default_rng(seed)
    results = []
    for index in range(8):
        is_flipped = random.random(400) < random.choice([0, 0.01, 0.05])
        cohort = people(400, event=((INDEX < 100) ^ is_flipped).astype(int))
        is_kept = random.random(400) >= random.choice([0, 0.01, 0.05, 0.2])
        results.append(make_metrics(f"estimate_{index}", cohort.filter(is_kept)))
    tables = released(*results)
    leaving = [result for result in results if tables[result.name] is not None]
    assert leaving[0] is results[0]
    for first, second in combinations((result.people for result in leaving), 2):
        for events in ([0, 1], [0], [1]):
            ids = (
                set(p.filter(pl.col("event").is_in(events))["study_id"]) for p in (first, second)
            )
            assert len(set.symmetric_difference(*ids)) not in range(1, 10)
    for result in leaving:
        for column in ("n", "n_events"):
            printed = tables[result.name][column][0]
            assert printed == "[c]" or abs(int(printed) - int(exact(result)[column][0])) <= 2


def test_an_nri_whose_moves_are_not_declared_is_left_out():
    table = released(make_metrics("gains", metric=["idi", "nri", "nri_continuous"]))["gains"]
    assert table["metric"].to_list() == ["idi"]
