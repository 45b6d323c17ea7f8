from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from finesse_sde.models.baselines import BASELINE_COLUMNS
from finesse_sde.models.target import Target
from finesse_sde.models.validation import HELD_OUT, split, validate
from finesse_sde.models.winner import Record, apply_rule
from finesse_sde.settings.analysis import FAMILY_NAMES, Analysis
from tests.models.cohorts import quick, simulate


def test_the_split_keeps_the_event_rate_at_any_horizon():
    _, target, _ = simulate(2263)
    folds = split(target, Analysis())
    assert (folds == HELD_OUT).sum() == 452
    assert np.ptp(np.bincount(folds[folds != HELD_OUT])) <= 1
    for horizon in (1, 5, 10):
        cases = (target.event == 1) & (target.time <= horizon)
        assert cases[folds == HELD_OUT].sum() == pytest.approx(0.2 * cases.sum(), abs=4)
        assert cases[folds == 0].sum() == pytest.approx(0.16 * cases.sum(), abs=4)
    assert (split(replace(target, horizon=2.0), Analysis()) == folds).all()
    assert (split(target, Analysis(seed=2)) == folds).mean() < 0.3


@pytest.mark.parametrize("imputation", ["median", "knn", "multiple"])
def test_nothing_about_a_fold_or_the_held_out_patients_reaches_what_predicts_them(imputation):
    frame, target, _ = simulate(600, missing=0.1)
    settings = quick(max_predictors=3, trials=2, imputation=imputation, imputations=2)
    families = ["logistic", "cox"]
    first = validate(frame, target, families, settings)
    other_frame, other, _ = simulate(600, seed=5, missing=0.3)

    def rerun_with_others_in(fold):
        """All of a fold become other people, but for the predictors of its first patient."""
        swapped = first.folds == fold
        changed = Target(
            np.where(swapped, other.event, target.event),
            np.where(swapped, other.time, target.time),
            target.horizon,
        )
        witness = swapped.argmax()
        swapped[witness] = False
        mixed = pl.concat([frame, other_frame])[np.arange(600) + 600 * swapped]
        second = validate(mixed, changed, families, settings, folds=first.folds)
        for name in families:
            assert second.risks[name][witness] == pytest.approx(first.risks[name][witness])
        return second

    assert rerun_with_others_in(0).choice.records != first.choice.records
    assert rerun_with_others_in(HELD_OUT).choice == first.choice


def test_shuffled_outcomes_give_chance_auc_despite_selection_from_many_predictors():
    random = np.random.default_rng(0)
    frame = pl.DataFrame(random.normal(size=(400, 100)))
    event = np.arange(400) % 3 == 0
    aucs = []
    for _ in range(4):
        target = Target(random.permutation(event).astype(int))
        result = validate(
            frame, target, ["logistic", "gradient_boosting"], quick(max_predictors=10)
        )
        aucs += [record.auc for record in result.choice.records.values()]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.04)


def test_a_selector_of_ones_own_sees_training_rows_only():
    frame, target, _ = simulate(400)
    seen = []

    def selector(rows, _):
        seen.append(set(rows["age"]))
        return ["diabetes", "age"]

    result = validate(frame, target, ["logistic"], quick(), selector=selector)
    assert result.selected == [["diabetes", "age"]] * 2
    assert len(seen) == (2 + 1) * (2 + 1)
    assert set.union(*seen) == set(frame["age"].filter(result.development))


def test_results_do_not_depend_on_the_number_of_workers():
    frame, target, _ = simulate(300)
    one, two = (validate(frame, target, FAMILY_NAMES, quick(workers=count)) for count in (1, 2))
    for name in FAMILY_NAMES:
        assert one.risks[name].tolist() == two.risks[name].tolist()


def test_baselines_are_recalibrated_in_the_folds_and_leave_out_those_with_no_score():
    frame, target, truth = simulate(4000)
    frame = frame.with_columns(
        qrisk3=pl.when(pl.int_range(4000) >= 100).then(pl.Series(30 * truth)),
        se_positive=truth > 0.3,
    )
    result = validate(
        frame, target, ["logistic"], quick(), candidates=["age"], baselines=list(BASELINE_COLUMNS)
    )
    published, recalibrated = result.risks["qrisk3"], result.risks["qrisk3_recalibrated"]
    assert np.isnan([published[:100], recalibrated[:100]]).all()
    assert published[100:] == pytest.approx(1 - np.sqrt(1 - 0.3 * truth[100:]))
    assert np.abs(recalibrated - truth)[100:].mean() < 0.02
    # Rates that included those with no score would let the calibration count their events.
    rows = np.flatnonzero(result.development & result.evaluated)
    development, positive = target.take(rows), (truth > 0.3)[rows]
    observed = np.average(development.cases[positive], weights=development.weights[positive])
    assert result.risks["test_positivity"][truth > 0.3] == pytest.approx(observed)


def test_a_baseline_that_the_register_lacks_is_left_out():
    frame, target, _ = simulate(400)
    frame = frame.with_columns(se_positive=pl.lit(None, pl.Boolean))
    result = validate(frame, target, ["logistic"], quick(), baselines=list(BASELINE_COLUMNS))
    assert list(result.risks) == ["logistic"]


def test_the_winner_rule_applies_its_criteria_in_order():
    records = {
        "neural_net": Record(0.80, 0.02, 1.0, 0.1),
        "svm": Record(0.795, 0.029, 0.8, 0.1),
        "cox": Record(0.80, 0.031, 1.0, 0.1),
        "lasso": Record(0.80, 0.001, 1.3, 0.1),
        "logistic": Record(0.789, 0.02, 1.0, 0.1),
    }
    choice = apply_rule(records, auc_margin=0.01)
    assert choice.winner == "svm"
    assert choice.lost_on == {
        "logistic": "discrimination",
        "lasso": "calibration",
        "cox": "stability",
        "neural_net": "simplicity",
    }
    assert apply_rule(records, auc_margin=0.02).winner == "logistic"


@pytest.mark.parametrize(
    ("slopes", "winner"), [((2.1, 1.4), "svm"), ((0.7, 1.5), "lasso"), ((np.nan, -1), "lasso")]
)
def test_if_none_is_well_calibrated_the_nearest_wins(slopes, winner):
    records = [Record(0.5, np.nan, slope, 0.1) for slope in slopes]
    assert apply_rule(dict(zip(["lasso", "svm"], records, strict=True)), 0.01).winner == winner
