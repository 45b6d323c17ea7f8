import numpy as np
import polars as pl
import pytest

from finesse_sde.core.errors import DataRefused
from finesse_sde.models.hazard_ratios import fit_ratios
from tests.models.cohorts import LOG_HAZARD_RATIOS, simulate
from tests.stats.reference import SYNTHETIC_SURVIVAL, fitted


@pytest.mark.parametrize("name", [*SYNTHETIC_SURVIVAL, "gbsg", "mgus2"])
def test_ratios_and_the_proportional_hazards_check_match_r(load_case, name):
    frame, blocks = load_case(name).load_regressions()
    reference = blocks["cox_new"]["value"]["efron"]
    names = [term["term"] for term in reference["terms"]]
    ratios = fit_ratios(frame[names], frame["event"].to_numpy(), frame["time"].to_numpy())
    *checks, overall = reference["ph_test"]
    for ours, theirs, check in zip(
        ratios.terms.to_dicts(), reference["terms"], checks, strict=True
    ):
        per = ours["per"] or 1
        assert np.log(ours["estimate"]) / per == fitted(theirs["coef"])
        assert ours["lower"] ** (1 / per) == fitted(theirs["hr_lower"])
        assert ours["p_value"] == fitted(theirs["p"])
        assert ours["proportional_p"] == fitted(check["p"])
    assert ratios.proportional_p == fitted(overall["p"])
    assert ratios.imputations == 0


def test_multiple_imputation_recovers_the_truth_and_widens_the_interval():
    def terms(missing):
        frame, target, _ = simulate(30_000, missing=missing)
        ratios = fit_ratios(frame, target.event, target.time, imputations=8)
        return {row["level"] or row["predictor"]: row for row in ratios.terms.to_dicts()}

    whole, gappy = terms(0), terms(0.5)
    for name, truth in LOG_HAZARD_RATIOS.items():
        found = np.log(gappy[name]["estimate"]) / (gappy[name]["per"] or 1)
        assert found == pytest.approx(truth, rel=0.12)
    widths = [
        np.log(each["pressure"]["upper"] / each["pressure"]["lower"]) for each in (whole, gappy)
    ]
    assert widths[1] > 1.15 * widths[0]
    assert (gappy["age"]["per"], gappy["heavy"]["reference"]) == (10, "never")


def test_a_binary_outcome_gives_the_odds_ratio_of_its_table():
    exposed = np.repeat([True, True, False, False], [30, 20, 10, 40])
    event = np.repeat([1, 0, 1, 0], [30, 20, 10, 40])
    row = fit_ratios(pl.DataFrame({"exposed": exposed}), event, None).terms.row(0, named=True)
    error = np.sqrt(1 / 30 + 1 / 20 + 1 / 10 + 1 / 40)
    assert (row["estimate"], row["upper"]) == fitted((6, 6 * np.exp(1.959964 * error)))


def test_terms_that_cannot_be_estimated_are_empty():
    frame, target, _ = simulate(800)
    frame = frame.select(
        "age", twin=2 * pl.col("age"), immune=pl.Series(target.event == 0) & pl.col("diabetes")
    )
    terms = fit_ratios(frame, target.event, target.time).terms
    assert terms["estimate"].is_null().to_list() == [False, True, True]


def test_too_many_terms_for_the_events_are_refused():
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(100, 11)))
    with pytest.raises(DataRefused, match="too few events to estimate 11 terms"):
        fit_ratios(frame, (np.arange(100) < 20).astype(int), np.arange(100.0))


@pytest.mark.parametrize("is_timed", [True, False])
@pytest.mark.parametrize(
    ("event_free_value", "other_values", "expected_empty"),
    [
        (True, [False], [True]),
        (False, [True], [True]),
        (2.0, [1.0], [True]),
        ("rare", ["common", "common", "other"], [False, True]),
    ],
)
def test_imputation_does_not_hide_separation(
    is_timed, event_free_value, other_values, expected_empty
):
    frame, target, _ = simulate(1200, missing=0.2)
    random = np.random.default_rng(0)
    is_separated = (target.event != 1) & (random.random(1200) < 0.15)
    values = np.where(is_separated, event_free_value, random.choice(other_values, 1200))
    column = pl.when(pl.Series(random.random(1200) > 0.3)).then(pl.Series(values))
    frame = frame.select("age", "pressure", separated=column)
    terms = fit_ratios(frame, target.event, target.time if is_timed else None, imputations=5).terms
    for name in ("estimate", "upper", "p_value"):
        assert terms[name].is_null().to_list() == [False, False, *expected_empty]


@pytest.mark.parametrize("is_timed", [True, False])
def test_a_predictor_that_is_missing_for_every_event_has_no_ratio(is_timed):
    frame, target, _ = simulate(800)
    frame = frame.select("age", pressure=pl.when(pl.Series(target.event != 1)).then("pressure"))
    terms = fit_ratios(frame, target.event, target.time if is_timed else None, imputations=5).terms
    assert terms["estimate"].is_null().to_list() == [False, True]
