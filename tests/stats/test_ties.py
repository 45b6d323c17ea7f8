import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import finesse_sde as fs
from finesse_sde.models.question import Outcome, Question
from finesse_sde.settings.job import load_job
from finesse_sde.stats.ties import merge_near_ties


def simulate_times(dtype=np.float64):
    """`time` is an exit age less an entry age, and `exact_time` is the decimal that it denotes."""
    random = np.random.default_rng(3)
    entry, exact_time = (random.integers(*ends, 600) / 10 for ends in ((400, 900), (30, 60)))
    time = (entry + exact_time).round(1).astype(dtype) - entry.astype(dtype)
    assert len(set(time)) > len(set(exact_time))
    values = {"risk": random.random(600), "event": random.integers(0, 3, 600)}
    return pl.DataFrame(values | {"time": time, "exact_time": exact_time})


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_evaluation_ties_times_that_differ_by_rounding_error(dtype):
    frame = simulate_times(dtype)
    actual, expected = (
        fs.evaluate(frame, risks=["risk"], time=time, horizon=4.9, bootstrap=20)
        for time in ("time", "exact_time")
    )
    assert_frame_equal(actual, expected, rel_tol=1e-9)


def test_a_ready_table_stores_tied_times(tmp_path):
    simulate_times().write_csv(tmp_path / "table.csv")
    table = {"path": "table.csv", "event": "event", "time": "time", "predictors": ["exact_time"]}
    (tmp_path / "job.yaml").write_text(json.dumps({"name": "study", "inputs": {"table": table}}))
    fs.run(tmp_path / "job.yaml", "table", quiet=True)
    stored = pl.read_parquet(load_job(tmp_path / "job.yaml").folder.restricted / "table.parquet")
    assert stored["time"].to_list() == stored["exact_time"].to_list()


def test_an_event_within_rounding_error_of_the_horizon_is_a_case():
    horizon = 1826 / 365.25
    time = np.array([np.nextafter(horizon, 9), horizon + 1e-5, 9])
    outcome = Outcome("event", "Event", np.array([1, 1, 0]), time, False)
    assert Question(outcome, horizon).target.cases.tolist() == [True, False, False]


@pytest.mark.parametrize("unit", [1e-9, 1, 1e6])
def test_distinct_times_are_unchanged_in_any_unit(unit):
    time = unit * np.random.default_rng(0).exponential(size=1000)
    assert merge_near_ties(time, horizon=unit).tolist() == time.tolist()


def test_a_rounding_error_below_zero_is_zero():
    assert merge_near_ties([0.3 - 0.1 - 0.2, 1]).tolist() == [0, 1]
