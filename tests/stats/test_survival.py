import numpy as np
import polars as pl
import pytest

from finesse_sde.stats.group_tests import gray_test, log_rank
from finesse_sde.stats.survival import aalen_johansen, kaplan_meier, reverse_kaplan_meier
from tests.stats.reference import COMPETING, SURVIVAL, exactly


def assert_limits(point, row):
    assert point.se[0] == exactly(row["se"])
    lower, upper = point.limits()
    assert (lower[0], upper[0]) == exactly((row["lower_loglog"], row["upper_loglog"]))


@pytest.mark.parametrize("name", SURVIVAL)
def test_kaplan_meier_matches_r(load_case, name):
    case = load_case(name)
    curve = kaplan_meier(case.time, case.event)
    for row in case["kaplan_meier"]:
        point = curve.at(row["time"])
        assert (point.estimate[0], point.at_risk[0]) == exactly((row["surv"], row["n_risk"]))
        assert_limits(point, row)
    median = case["median_survival"]
    assert list(curve.median()) == [exactly(median[k]) for k in ("quantile", "lower", "upper")]
    follow_up = reverse_kaplan_meier(case.time, case.event).median()[0]
    assert follow_up == exactly(case["median_follow_up"])


@pytest.mark.parametrize("name", COMPETING)
def test_aalen_johansen_matches_r(load_case, name):
    case = load_case(name)
    for row in case["aalen_johansen"]:
        point = aalen_johansen(case.time, case.event, row["cause"]).at(row["time"])
        assert point.estimate[0] == exactly(row["cif"])
        assert_limits(point, row)


@pytest.mark.parametrize("name", SURVIVAL)
def test_log_rank_matches_r(load_case, name):
    case = load_case(name)
    test, expected = log_rank(case.time, case.event, case.frame["group"]), case["log_rank"]
    assert (test.statistic, test.df, test.p) == exactly([expected[k] for k in ("chisq", "df", "p")])


@pytest.mark.parametrize("name", COMPETING)
def test_grays_test_matches_r(load_case, name):
    case = load_case(name)
    for row in case["gray_test"]:
        test = gray_test(case.time, case.event, case.frame["group"], row["cause"])
        assert (test.statistic, test.df, test.p) == exactly((row["stat"], row["df"], row["p"]))


@pytest.mark.parametrize("test", [log_rank, gray_test])
def test_one_group_or_no_events_gives_no_p_value(test):
    assert np.isnan(test([1, 2, 3], [1, 0, 1], [0, 0, 0]).p)
    assert np.isnan(test([1, 2, 3], [0, 0, 0], [0, 1, 0]).p)


def test_whole_mgus2_cohort_matches_r(shared, load_case):
    blocks = load_case("mgus2").whole["all_1384_rows"]
    time, event, sex = pl.read_csv(
        shared / "data/stats/mgus2.csv", columns=["etime", "event", "sex"]
    ).select("etime", "event", "sex")
    assert log_rank(time, event, sex).p == exactly(blocks["log_rank"]["value"]["p"])
    for row in blocks["gray_test"]["value"]:
        assert gray_test(time, event, sex, row["cause"]).p == exactly(row["p"])
    for row in blocks["aalen_johansen"]["value"]:
        assert_limits(aalen_johansen(time, event, row["cause"]).at(row["time"]), row)
    for row in blocks["kaplan_meier"]["value"]:
        assert_limits(kaplan_meier(time, event).at(row["time"]), row)


def test_a_reporting_grid_loses_no_events():
    curve = aalen_johansen([1, 2, 3, 4, 5, 6], [0, 1, 1, 2, 2, 0], cause=2)
    assert curve.at([0, 2, 4, 6]).estimate == exactly([0, 0, 0.2, 0.4])


def test_an_event_at_time_zero_counts():
    assert aalen_johansen([0, 1, 2, 3], [1, 2, 1, 0]).at(3).estimate == exactly([0.5])


def test_tied_events_of_two_kinds_are_not_jittered():
    assert aalen_johansen([1, 1, 2, 2, 3], [1, 2, 1, 2, 0]).at(2).estimate == exactly([0.4])


def test_a_curve_is_unknown_beyond_follow_up_unless_everyone_has_failed():
    assert np.isnan(kaplan_meier([1, 2], [1, 0]).at(3).estimate[0])
    assert kaplan_meier([1, 2], [0, 1]).at(3).estimate[0] == 0
    assert np.isnan(aalen_johansen([], []).at(1).estimate[0])
