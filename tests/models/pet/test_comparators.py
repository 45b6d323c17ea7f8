"""The comparators, on synthetic scans whose regional defects they should miss."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from finesse_sde.imaging.pet.maps import global_means
from finesse_sde.models.pet.comparators import LOGISTIC_TERMS, comparator_risks
from finesse_sde.synthetic.polar_maps import draw_scans

RNG = np.random.default_rng(0)
DRAWN = draw_scans(RNG, 2000, 8, 16)
DEATH = RNG.exponential(1 / DRAWN.hazard)
SCANS = pl.DataFrame(DRAWN.columns | global_means(DRAWN.maps)).with_columns(
    study_id=pl.int_range(2000).cast(pl.String),
    scan_date=pl.date(2010, 1, 1),
    mfr=pl.col("stress_flow") / pl.col("rest_flow"),
    ischaemia_percent=pl.col("sds") / 0.68,
    event=(DEATH < 6).astype(int),
    years=DEATH.clip(max=6),
    split=np.repeat(["cv", "holdout"], [1500, 500]),
    fold=pl.when(pl.int_range(2000) < 1500).then(pl.int_range(2000) % 3),
)


def test_global_flows_say_nothing_of_the_planted_defect():
    has_defect = DRAWN.defect.any(axis=(1, 2))
    for name in ("stress_flow", "rest_flow", "mfr"):
        assert roc_auc_score(has_defect, SCANS[name]) == pytest.approx(0.5, abs=0.04)
    assert roc_auc_score(has_defect, DRAWN.hazard) > 0.9


def test_the_logistic_model_ranks_as_scikit_learn_s_does():
    x = SCANS.with_columns(pl.col("sex") == "male").select(LOGISTIC_TERMS).to_numpy()
    theirs = LogisticRegression(C=1e9, solver="newton-cholesky").fit(
        x[:1500], SCANS["event"][:1500]
    )
    ours = comparator_risks(SCANS, 2)["logistic"][1500:]
    assert spearmanr(ours, theirs.decision_function(x[1500:])).statistic > 0.9999


def test_risks_keep_each_measure_s_order_and_owe_nothing_to_the_test_set():
    risks = comparator_risks(SCANS, 2)
    assert spearmanr(risks["flow_reserve"], SCANS["mfr"]).statistic == pytest.approx(-1)
    assert spearmanr(risks["ischaemia"], SCANS["sds"]).statistic == pytest.approx(1)
    assert risks[:1500].mean().row(0) == pytest.approx([(DEATH[:1500] <= 2).mean()] * 3, rel=1e-3)
    flipped = pl.when(split="holdout").then(1 - pl.col("event")).otherwise("event")
    assert comparator_risks(SCANS.with_columns(event=flipped), 2).equals(risks)


def test_a_measure_that_nobody_has_is_left_out():
    nothing = pl.lit(None, pl.Float64)
    risks = comparator_risks(SCANS.with_columns(ischaemia_percent=nothing, stress_tpd=nothing), 2)
    assert risks.columns == ["logistic", "flow_reserve"]
    assert risks.drop_nulls().height == 2000


def test_scans_too_late_to_reach_the_horizon_do_not_affect_the_calibration():
    is_late = pl.int_range(2000) % 4 == 0
    scans = SCANS.with_columns(
        scan_date=pl.when(is_late).then(pl.date(2015, 1, 1)).otherwise("scan_date"),
        years=pl.when(is_late).then(0.5).otherwise("years"),
    )
    risks = comparator_risks(scans, 2).filter(~is_late)["flow_reserve"]
    expected = comparator_risks(scans.filter(~is_late), 2)["flow_reserve"]
    assert risks.to_list() == pytest.approx(expected.to_list())
