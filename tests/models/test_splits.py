from dataclasses import replace

import numpy as np
import pytest

from finesse_sde.models.splits import assign_folds, hash_ids, sample_rows
from finesse_sde.models.target import Target
from finesse_sde.models.validation import HELD_OUT, split
from finesse_sde.settings.analysis import Analysis
from tests.models.cohorts import simulate


def create_target(patient_count, seed):
    ids = hash_ids(f"patient-{seed}-{index}" for index in range(patient_count))
    return replace(simulate(patient_count, seed)[1], id_hashes=ids)


@pytest.mark.parametrize("seed", range(5))
def test_three_opt_outs_move_few_patients(seed):
    target = create_target(2245, seed)
    kept = np.delete(np.arange(2245), np.random.default_rng(seed).choice(2245, 3, replace=False))
    before, after = split(target, Analysis())[kept], split(target.take(kept), Analysis())
    assert ((before == HELD_OUT) & (after != HELD_OUT)).sum() <= 5
    assert (before == after).mean() > 0.975
    inner_before = assign_folds(target, 5, seed=1)[kept]
    assert (inner_before == assign_folds(target.take(kept), 5, seed=1)).mean() > 0.98


@pytest.mark.parametrize("seed", range(5))
def test_a_yearly_refresh_keeps_most_assignments(seed):
    random = np.random.default_rng(seed)
    entry, event_time = random.uniform(0, 16, 2400), random.exponential(30, 2400)
    cause, ids = random.integers(1, 3, 2400), hash_ids(map(str, range(2400)))

    def split_at(end):
        time = np.minimum(event_time, end - entry)
        target = Target(cause * (time == event_time), time, id_hashes=ids)
        return split(target.take(np.flatnonzero(entry < end)), Analysis())

    before, after = split_at(15), split_at(16)[entry < 15]
    assert (after[before == HELD_OUT] == HELD_OUT).mean() > 0.93
    assert (before == after).mean() > 0.85


def test_the_split_does_not_depend_on_row_order():
    target = create_target(500, 0)
    target = replace(target, time=target.time.round())
    order = np.random.default_rng(0).permutation(500)
    assert (split(target.take(order), Analysis()) == split(target, Analysis())[order]).all()


def test_patients_in_tiny_strata_are_held_out_at_the_requested_rate():
    event = np.where(np.arange(6000) < 3000, 0, np.arange(6000) // 2)
    assert (split(Target(event), Analysis())[3000:] == HELD_OUT).mean() == pytest.approx(
        0.2, abs=0.015
    )


def test_a_sample_changes_by_at_most_the_patients_removed():
    target = create_target(1000, 0)
    before, after = (sample_rows(target, np.arange(start, 1000), 200, 1) for start in (0, 3))
    assert len(after) == 200
    assert len(np.intersect1d(before, after)) >= 197
