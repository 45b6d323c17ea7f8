from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest

from finesse_sde.disclosure.gate import control
from finesse_sde.results.tables import Tables
from finesse_sde.settings.disclosure import DisclosureRules
from tests.disclosure.cohorts import (
    BY_RESULT,
    BY_SEGMENTS,
    RULES,
    life_tables,
    people,
    released,
    repeated,
    small_study,
    times_of,
)

MI = {"mi": ["mi"]}
SERIES = ["outcome", "grouping", "group"]


def infarctions(counts, n=1000, censored=10.0, name="outcome"):
    times = {"mi": times_of(n, counts)}
    return life_tables(people(n), times, np.full(n, censored), outcomes=MI, name=name)


def test_windows_with_few_events_are_pooled():
    windows = released(infarctions({0.5: 4, 2.5: 17, 4.5: 30, 7.5: 3}))["outcome_windows"]
    assert windows.select(
        "from_year", "to_year", "n_entered", "n_events", "risk_percent"
    ).rows() == [
        ("0", "3", "1000", "20", "2"),
        ("3", "5", "980", "30", "3.1"),
        ("5", "10", "950", "*", "[c]"),
    ]


def test_a_test_with_no_p_value_is_not_printed_as_significant():
    cohort = people(200, result=["Positive", "Negative"] * 100)
    result = life_tables(
        cohort, {"mi": times_of(200, {2.5: 60})}, np.full(200, 10), [BY_RESULT], MI
    )
    tests = pl.select(outcome=pl.lit("mi"), grouping=pl.lit("Test result"), p_value=None)
    assert released(replace(result, tests=tests))["outcome_tests"]["p_value"].to_list() == ["-"]


def test_a_window_beyond_follow_up_is_empty_and_a_short_study_has_quarters():
    tables = released(infarctions({0.1: 20, 0.4: 20, 0.9: 20}, censored=0.99))
    windows = tables["outcome_windows"].select("to_year", "n_events", "cumulative_percent").rows()
    assert windows == [("1", "60", "-"), ("3", "-", "-"), ("5", "-", "-"), ("10", "-", "-")]
    assert tables["outcome_curves"]["year"].to_list() == ["0", "0.25", "0.5"]


def test_an_outcome_that_nearly_everyone_had_is_withheld():
    assert released(infarctions({0.5: 97}, n=100))["outcome_totals"]["n_events"][0] == "[c]"


def test_a_number_at_risk_allows_for_a_few_leavers_without_counting_them():
    leaver_counts = {}
    for size, leaver_count in product(range(38, 43), range(16)):
        censored = np.where(np.arange(size) >= size - leaver_count, 0.5, 10.0)
        times = {"mi": times_of(size, {0.5: 10, 2.5: 10})}
        study = life_tables(people(size), times, censored, outcomes=MI)
        entered = released(study)["outcome_windows"]["n_entered"][1]
        assert abs(int(entered) - (size - 10 - leaver_count)) <= 4
        leaver_counts.setdefault(entered, set()).add(leaver_count)
    assert min(map(len, leaver_counts.values())) >= 3


def test_horizons_are_kept_before_other_window_ends():
    """A point at year 3 would leave 8 events before year 5."""
    windows = released(infarctions({2.5: 22, 4.5: 8, 7.5: 30}))["outcome_windows"]
    assert windows.select("to_year", "cumulative_percent").rows() == [("5", "3"), ("10", "6")]


@pytest.mark.parametrize("horizon", [2.5, 4])
def test_a_horizon_that_is_no_window_end_has_a_point(horizon):
    study = infarctions({0.5: 22, horizon - 0.1: 8, 4.5: 8, 7.5: 30})
    curves = released(replace(study, horizons=[horizon]))["outcome_curves"]
    assert curves.filter(horizon="yes").select("year", "n_events").rows() == [(str(horizon), "30")]


@pytest.mark.parametrize("late_event_count", [0, 20])
def test_a_group_keeps_its_horizon_when_another_has_too_few_events(late_event_count):
    cohort = people(1000, result=["Positive"] * 200 + ["Negative"] * 800)
    positive = times_of(200, {2.5: 5, 7.5: late_event_count})
    times = {"mi": np.append(positive, times_of(800, {2.5: 40, 7.5: 40}))}
    study = life_tables(cohort, times, np.full(1000, 10.0), [BY_RESULT], MI)
    at_horizon = released(study)["outcome_curves"].filter(year="5")
    assert at_horizon.select("group", "n_events").rows() == [("All", "45"), ("Negative", "40")]


def test_two_groups_without_a_horizon_need_not_both_have_nine_events():
    def release_curves(positive_count, negative_count):
        cohort = people(600, result=["Positive"] * 200 + ["Negative"] * 400)
        times = np.append(
            times_of(200, {4.5: positive_count, 7.5: 30 - positive_count}),
            times_of(400, {4.5: negative_count, 7.5: 40 - negative_count}),
        )
        study = life_tables(cohort, {"mi": times}, np.full(600, 10.0), [BY_RESULT], MI)
        return released(study)["outcome_curves"]

    assert all(release_curves(n, 18 - n).equals(release_curves(9, 9)) for n in range(6, 13))


@pytest.mark.parametrize(("late_event_count", "last_end"), [(0, "10"), (3, "10"), (20, "15")])
def test_a_window_after_the_jobs_last_needs_a_printed_count(late_event_count, last_end):
    study = infarctions({2.5: 30, 7.5: 30, 11: late_event_count}, censored=12.0)
    assert released(study)["outcome_windows"]["to_year"][-1] == last_end


@pytest.mark.parametrize("event_count", range(8, 13))
def test_whether_a_test_is_printed_does_not_narrow_a_count(event_count):
    """With a threshold of 8, the label 10 covers counts on both sides of `min_events`."""
    cohort = people(300, result=["Positive"] * 100 + ["Negative"] * 200)
    times = np.append(times_of(100, {2.5: event_count}), times_of(200, {2.5: 40}))
    study = life_tables(cohort, {"mi": times}, np.full(300, 10.0), [BY_RESULT], MI)
    tests = pl.DataFrame({"outcome": ["mi"], "grouping": "Test result", "p_value": 0.02})
    tables = released(replace(study, tests=tests), rules=DisclosureRules(preset="hes"))
    assert tables["outcome_tests"]["p_value"].to_list() == ["[c]"]


@pytest.mark.parametrize(("event_count", "expected"), [(20, "0.02"), (37, "[c]")])
def test_a_test_needs_non_events_in_every_group(event_count, expected):
    cohort = people(240, result=["Positive"] * 40 + ["Negative"] * 200)
    times = np.append(times_of(40, {2.5: event_count}), times_of(200, {2.5: 40}))
    study = life_tables(cohort, {"mi": times}, np.full(240, 10.0), [BY_RESULT], MI)
    tests = pl.DataFrame({"outcome": ["mi"], "grouping": "Test result", "p_value": 0.02})
    assert released(replace(study, tests=tests))["outcome_tests"]["p_value"].item() == expected


def test_person_years_do_not_give_the_exact_size():
    tables = [released(infarctions({0.999: 30}, n=n, censored=1.0)) for n in range(498, 503)]
    assert {table["outcome_totals"]["person_years"][0] for table in tables} == {"500"}


def test_a_sensitivity_analysis_a_few_events_apart_is_withheld():
    def again(events):
        tables = released(infarctions({2.5: 50}), infarctions({2.5: events}, name="again"))
        return tables["again_totals"]["n_events"][0]

    assert [again(events) for events in (50, 47, 40)] == ["50", "[c]", "40"]


def test_a_group_that_is_nearly_another_prints_the_same_figures():
    groups = {("Negative", "1-2"): 1, ("Negative", "0"): 600, ("Positive", "1-2"): 200}
    result, segments = zip(*repeated(groups | {("Positive", "3+"): 100}), strict=True)
    times = {"mi": np.where(np.arange(901) % 5 < 3, np.arange(901) % 11 + 0.5, np.inf)}
    cohort = people(901, result=result, segments=segments)
    study = life_tables(cohort, times, np.full(901, 10.0), [BY_RESULT, BY_SEGMENTS], MI)
    pack = control([study], RULES)
    for export in pack.exports[:3]:
        negative, none = (export.table.filter(group=g).drop(SERIES) for g in ("Negative", "0"))
        assert len(none) and none.equals(negative)
    assert any("nearly another" in repair for repair in pack.exports[0].checkpoint.repairs)


@pytest.mark.parametrize(("moved_events", "printed"), [(1, "20"), (8, "30")])
def test_a_group_is_corrected_if_moving_a_few_people_would_misstate_its_events(
    moved_events, printed
):
    groups = {("Negative", "3+"): 8, ("Negative", "0"): 600, ("Positive", "1-2"): 200}
    result, segments = zip(*repeated(groups | {("Positive", "3+"): 100}), strict=True)
    place = np.arange(908)
    had_mi = np.where(place < 8, place < moved_events, place % 5 == 0)
    cohort = people(908, result=result, segments=segments)
    times = {"mi": np.where(had_mi, 2.5, np.inf)}
    study = life_tables(cohort, times, np.full(908, 10.0), [BY_RESULT, BY_SEGMENTS], MI)
    events = dict(released(study)["outcome_totals"].select("group", "n_events").rows())
    assert (events["Positive"], events["3+"]) == ("60", printed)


@pytest.mark.parametrize("seed", range(4))
def test_every_figure_follows_from_the_printed_columns(tmp_path, seed):
    control(small_study(seed, n=1500), RULES).write(tmp_path, lambda tables: "")
    totals, windows, curves = (
        Tables(tmp_path).numbers(f"outcome_{part}") for part in ("totals", "windows", "curves")
    )
    events = pl.col("n_events").fill_null(0)
    size = pl.col("n_at_risk").first()
    risk = (100 * (events.diff() * pl.col("weight")).fill_null(0).cum_sum() / size).over(SERIES)
    assert curves.select((risk - pl.col("cumulative_percent")).abs().max()).item() < 0.051
    assert curves.select(events.diff().over(SERIES).min()).item() >= 10

    risk = 100 * pl.col("n_events") * pl.col("weight") / pl.col("n_entered")
    assert windows.select((risk - pl.col("risk_percent")).abs().max()).item() < 0.051
    rate = 1000 * pl.col("n_events") / pl.col("person_years")
    for table in (totals, windows):
        assert table.select((rate / pl.col("rate_per_1000") - 1).abs().max()).item() < 0.005
