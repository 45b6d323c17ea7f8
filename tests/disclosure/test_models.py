"""The kinds that models publish: metrics, terms, risk bands and reclassification."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from finesse_sde.disclosure.gate import control
from finesse_sde.disclosure.labels import Labels
from finesse_sde.results import kinds
from finesse_sde.settings.disclosure import DisclosureRules
from tests.disclosure.cohorts import ABOUT, RULES, exact, people, released, repeated


def metrics(cohort, subsets=(None,), name="metrics", **columns):
    values = {"subset": pl.Series(subsets, dtype=pl.String), "metric": "auc", "estimate": 0.712345}
    table = pl.DataFrame(values | columns)
    return kinds.Metrics(name=name, people=cohort, values=table, definition="mi@5", **ABOUT)


def with_events(events, others, **columns):
    return people(events + others, event=[1] * events + [0] * others, **columns)


def terms(kind, cohort, names, **columns):
    values = pl.DataFrame({"term": names, "column": names, "estimate": 1.23456} | columns)
    return kind(name="terms", people=cohort, values=values, **ABOUT)


@pytest.mark.parametrize(
    ("events", "others", "leaves"), [(10, 10, True), (9, 90, False), (90, 9, False)]
)
def test_an_estimate_needs_ten_events_and_ten_non_events(events, others, leaves):
    assert (released(metrics(with_events(events, others)))["metrics"] is not None) == leaves


def test_estimates_and_p_values_are_rounded():
    result = metrics(with_events(37, 61), [None] * 2, p_value=[0.04567, 1e-30], decimals=[None, 2])
    assert released(result)["metrics"].drop("metric", "note").rows() == [
        ("0.712", "0.046", "100", "35"),
        ("0.71", "0.0001", "100", "35"),
    ]
    assert released(result, rules=DisclosureRules(significant_figures=1))["metrics"][0, 1] == "0.7"


def observed_to_expected(cohort, subsets=(None,)):
    parts = [cohort.filter(subset) if subset else cohort for subset in subsets]
    spread = np.exp(1.96 / np.sqrt([part["event"].sum() for part in parts]))
    limits = {"estimate": 1.2, "lower": 1.2 / spread, "upper": 1.2 * spread}
    return metrics(cohort, subsets, metric="oe_ratio", **limits)


@pytest.mark.parametrize("events", range(18, 23))
def test_the_width_of_an_observed_to_expected_interval_gives_only_the_printed_events(events):
    table = released(observed_to_expected(with_events(events, 60)))["metrics"]
    assert table.drop("metric", "n", "note").row(0) == ("1.2", "0.774", "1.86", "20")


def test_an_observed_to_expected_interval_is_withheld_with_its_count_of_events():
    level = np.array(repeated({"a": 13, "b": 13, "c": 0}) + ["a", "b", "c"] * 40)
    cohort = with_events(26, 120, **{name: level == name for name in "ab"})
    table = released(observed_to_expected(cohort, [None, "a", "b"]))["metrics"]
    assert table.filter(n_events="[c]").select("lower", "upper").rows() == [("[c]", "[c]")]


@pytest.mark.parametrize("metric", ["nri_events", "nri_categorical_non_events"])
def test_a_part_of_the_nri_is_a_ratio_of_counts_and_is_left_out(metric):
    result = metrics(with_events(37, 61), [None] * 2, metric=["idi", metric])
    assert released(result)["metrics"]["metric"].to_list() == ["idi"]


@pytest.mark.parametrize(
    ("size", "printed"),
    [(19, []), (20, ["median_follow_up"]), (39, ["median_follow_up"]), (40, "all")],
)
def test_a_quantile_of_follow_up_needs_ten_people_on_each_side(size, printed):
    names = ["median_follow_up", "lower_quartile", "upper_quartile"]
    table = released(metrics(people(size), [None] * 3, metric=names))["metrics"]
    shown = [] if table is None else table.filter(pl.col("estimate") != "[c]")["metric"].to_list()
    assert shown == (names if printed == "all" else printed)


@pytest.mark.parametrize("column", ["n", "n_used", "maximum", "null_log_likelihood"])
def test_a_column_with_no_rule_withholds_the_table(column):
    assert released(metrics(with_events(37, 61), **{column: 98}))["metrics"] is None


def test_a_subgroup_with_few_events_is_withheld_and_one_with_few_people_is_not_named():
    place = np.arange(200)
    cohort = with_events(50, 150, few_events=place >= 45, few_people=place < 5)
    table = released(metrics(cohort, [None, "few_events", "few_people"]))["metrics"]
    assert table.select("estimate", "n", "n_events").rows() == [
        ("0.712", "200", "50"),
        ("[c]", "[c]", "[c]"),
    ]


def test_subgroups_do_not_give_away_the_events_of_the_one_left_out():
    """13 + 13 print as 15 + 15 beside a total of 25, so the rest had at most one event."""
    level = np.array(repeated({"a": 13, "b": 13, "c": 0}) + ["a", "b", "c"] * 40)
    cohort = with_events(26, 120, **{name: level == name for name in "abc"})
    table = released(metrics(cohort, [None, "a", "b", "c"]))["metrics"]
    assert table["n_events"].to_list()[:3] != ["25", "15", "15"]
    assert table["estimate"].to_list() == ["0.712", "0.712", "[c]", "[c]"]


def test_a_term_needs_events_with_its_level_without_it_and_in_its_reference_level():
    place = np.arange(300)
    columns = {"common": place % 2 == 0, "few_events": place >= 95}
    columns |= {"b": (place % 2 == 0) & (place > 2), "c": (place % 2 == 1) & (place > 2)}
    predictor = ["common", "few_events", "region", "region"]
    result = terms(
        kinds.RegressionTerms, with_events(100, 200, **columns), list(columns), predictor=predictor
    )
    assert released(result)["terms"]["estimate"].to_list() == ["1.23", "[c]", "[c]", "[c]"]


def test_a_saturated_model_is_withheld():
    cohort = with_events(11, 11, x=np.arange(22.0))
    assert released(terms(kinds.RegressionTerms, cohort, ["x"] * 12))["terms"] is not None
    assert released(terms(kinds.RegressionTerms, cohort, ["x"] * 13))["terms"] is None


def test_coefficients_are_flagged_and_leave_whole_or_not_at_all():
    cohort = with_events(100, 200, age=np.arange(300.0), rare=np.arange(300) < 5)
    model = terms(kinds.Coefficients, cohort, [None, "age"])
    (export, _) = control([model], RULES).exports
    assert export.table["estimate"].to_list() == ["1.23", "1.23"]
    assert "Regression coefficients" in export.checkpoint.flags[0]
    assert released(terms(kinds.Coefficients, cohort, ["age", "rare"]))["terms"] is None
    assert released(model, rules=DisclosureRules(allow_coefficients=False))["terms"] is None


def test_importances_have_two_figures_and_leave_out_rare_predictors():
    cohort = people(100, age=np.arange(100.0), rare=[1.0] * 3 + [0.0] * 97)
    table = released(terms(kinds.Importances, cohort, ["age", "rare"]))["terms"]
    assert table.select("term", "estimate").rows() == [("age", "1.2")]


def predictions(n, seed=0):
    """Risks that are right at 5 years, under heavy censoring and a competing risk."""
    random = np.random.default_rng(seed)
    hazard, competing = random.lognormal(-3.3, 0.8, n), 0.04
    risk = hazard / (hazard + competing) * (1 - np.exp(-5 * (hazard + competing)))
    times = [random.uniform(0, 12, n), random.exponential(1 / hazard), random.exponential(25, n)]
    sex = random.choice(["female", "male"], n)
    return people(n, model=risk, sex=sex, time=np.min(times, 0), event=np.argmin(times, 0))


def bands(cohort, **more):
    return kinds.RiskBands(
        name="bands", people=cohort, horizon=5, models=["model"], **ABOUT, **more
    )


def numbers(table):
    return table.with_columns(pl.exclude("model", "grouping", "group", "note").cast(pl.Float64))


def test_bands_recover_true_risks_under_censoring_and_competing_risks():
    result = bands(predictions(40_000), edges=[0.1, 0.2, 0.4])
    for table in (numbers(released(result)["bands"]), numbers(exact(result))):
        assert table["observed"].to_list() == pytest.approx(table["predicted"].to_list(), rel=0.06)
        assert (table["n_events"] / table["n"] < 0.9 * table["predicted"]).all()


@pytest.mark.parametrize("n", [150, 400, 2000])
def test_bands_have_ten_events_and_non_events_and_keep_the_cuts(n):
    cohort, by_sex = predictions(n), kinds.Grouping("sex", "Sex", ["female", "male"])
    result = bands(cohort, cuts=[0.25], groupings=[by_sex], grouped_models=["model"])
    table = numbers(released(result)["bands"])
    case = (pl.col("event") == 1) & (pl.col("time") <= 5)
    for band in table.to_dicts():
        members = cohort.filter(
            pl.col("model").is_between(band["risk_from"], band["risk_to"], closed="left"),
            (pl.col("sex") == band["group"]) | (band["group"] == "All"),
        )
        events = len(members.filter(case))
        assert min(events, len(members) - events) >= 10
        assert max(abs(band["n_events"] - events), abs(band["n"] - len(members))) <= 4
    overall = table.filter(group="All")
    assert n < 400 or (0.25 in overall["risk_from"] and table["group"].n_unique() == 3)
    cases = overall["n_events"] * overall["weight"]
    sensitivity = cases.cum_sum(reverse=True) / cases.sum()
    assert overall["sensitivity"].to_list() == pytest.approx(sensitivity.to_list(), abs=0.001)


def test_a_net_benefit_below_minus_one_has_three_significant_figures():
    cohort = with_events(40, 170, model=[0.1] * 20 + [0.95] * 35 + [0.1] * 155)
    result = replace(bands(cohort, edges=[0.9]), horizon=None)
    assert released(result)["bands"]["net_benefit_all"].to_list() == ["0.19", "-7.09"]


def test_a_large_censoring_weight_has_three_significant_figures():
    assert [Labels(RULES).weight(weight, 5000) for weight in (1.264, 10.264)] == [1.26, 10.3]


def test_a_band_does_not_print_a_rate_that_was_fitted_to_its_own_people():
    """Rates of 0.065 and 0.085 in 200 people would show that two outcomes differ by 4 events."""

    def release_bands(event_count, low_risk):
        index = np.arange(300)
        event = ((index < event_count) | (index >= 270)).astype(int)
        cohort = people(300, event=event, time=5.0, model=np.where(index < 200, low_risk, 0.3))
        return released(bands(cohort, edges=[0.2], discrete_models=["model"]))["bands"]

    assert release_bands(13, 13 / 200).equals(release_bands(17, 17 / 200))
    assert release_bands(13, 0.15)["predicted"][0] == "0.15"


def test_bands_with_too_few_events_are_withheld():
    assert released(bands(predictions(30)))["bands"] is None


def reclassification(cells):
    before, after, event = zip(*repeated(cells), strict=True)
    cohort = people(len(event), before=before, after=after, event=event)
    return kinds.Reclassification(name="moves", people=cohort, categories=["low", "high"], **ABOUT)


def test_reclassification_hides_small_cells_and_repairs_a_pinned_one():
    cells = {("low", "low", 0): 500, ("low", "high", 0): 60, ("high", "low", 0): 40}
    cells |= {("high", "high", 0): 100, ("low", "low", 1): 30, ("high", "high", 1): 40}
    result = reclassification(cells | {("low", "high", 1): 20, ("high", "low", 1): 5})
    assert released(result)["moves"].select("n", "n_events", "observed").rows() == [
        ("530", "30", "0.057"),
        ("80", "20", "0.25"),
        ("45", "*", "[c]"),
        ("140", "40", "0.286"),
    ]
    # Of 79 events, three cells at the bottom of their labels leave none for the fourth.
    low = {("low", "low", 1): 28, ("high", "high", 1): 38, ("low", "high", 1): 13}
    pinned = replace(reclassification(cells | low), name="pinned")
    (export, _) = control([pinned], RULES).exports
    assert "[c]" in export.table["n_events"] and export.checkpoint.audit.repairs
