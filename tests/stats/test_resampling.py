import numpy as np
import pytest
from hypothesis import assume, given

from finesse_sde.stats.bootstrap import weighted_means
from finesse_sde.stats.calibration import calibration_line, pseudo_values
from finesse_sde.stats.censoring import HorizonOutcome, reaches
from finesse_sde.stats.decisions import moves, net_reclassification
from finesse_sde.stats.survival import aalen_johansen
from tests.stats.reference import BINARY, SURVIVAL, SYNTHETIC_SURVIVAL, exactly, fitted
from tests.stats.strategies import patients


@given(patients)
def test_pseudo_values_equal_refitting_without_each_patient(data):
    time, event, _ = data
    assume(len(time) > 1 and reaches(time, event, 4))

    def risk(kept):
        curve = aalen_johansen(time[kept], event[kept])
        return curve.estimate[curve.time <= 4].max(initial=0)

    n, everyone = len(time), np.arange(len(time))
    expected = [n * risk(everyone) - (n - 1) * risk(everyone != i) for i in everyone]
    assert pseudo_values(HorizonOutcome(event, time, 4)) == exactly(expected)


@pytest.mark.parametrize("name", [*SYNTHETIC_SURVIVAL, "gbsg", "mgus2", *BINARY])
def test_the_recalibrating_line_matches_r(load_case, name):
    case = load_case(name)
    outcome = HorizonOutcome(case.event, case.time, case.horizon)
    expected = case["calibration" if name in BINARY else "calibration_pseudo"]["new"]
    line = calibration_line(case.risk("new"), outcome)
    assert line.coef == fitted([expected["joint_intercept"], expected["slope"]])


def test_a_bootstrap_draw_equals_starting_again_on_the_resampled_patients():
    random = np.random.default_rng(5)
    time, event, risk = random.integers(1, 9, 80), random.integers(0, 3, 80), random.random(80)
    outcome = HorizonOutcome(event, time, 6)
    means = weighted_means(risk, outcome, draws=4, seed=3)
    order = np.lexsort((outcome.lost, outcome.time))
    draws = [np.arange(80), *order[np.random.default_rng(3).integers(80, size=(4, 80))]]
    for place, draw in enumerate(draws):
        again = HorizonOutcome(event[draw], time[draw], 6)
        assert means.risk[place] == exactly(again.risk)
        for found, side in ((means.cases, again.case), (means.controls, again.control)):
            assert found[place] == exactly(np.average(risk[draw], weights=again.weight * side))


@pytest.mark.parametrize("name", SURVIVAL + BINARY)
@pytest.mark.parametrize("min_change", [0.03, 0.05])
def test_the_nri_with_a_minimum_change_matches_r(load_case, name, min_change):
    case = load_case(name)
    outcome = HorizonOutcome(case.event, case.time, case.horizon)
    old, new = case.risk("old"), case.risk("new")
    moved = moves(old, new) * (np.abs(new - old) > min_change)
    expected = case["nri" if name in BINARY else "idi_nri_ipcw"][f"diff_{min_change}"]
    found = net_reclassification(weighted_means(moved, outcome, 0, 0))
    assert np.concatenate([*found.values()]) == exactly(
        [expected[key] for key in ("nri", "nri_event", "nri_nonevent")]
    )
