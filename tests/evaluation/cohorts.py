"""Synthetic patients whose true risk is known."""

import numpy as np
import polars as pl

from finesse_sde.evaluation.metrics import Options
from finesse_sde.evaluation.validation import Model, Validation
from finesse_sde.results.kinds import Grouping

HORIZON = 5.0


def cohort(n, seed=0):
    """`new` is the true risk by the horizon. `old` misses one of the two risk factors."""
    random = np.random.default_rng(seed)
    known, unknown = random.normal(size=(2, n))
    competing = 0.02

    def risk(hazard):
        return hazard / (hazard + competing) * -np.expm1(-(hazard + competing) * HORIZON)

    hazard = 0.03 * np.exp(0.6 * known + 0.6 * unknown)
    times = random.exponential(1 / np.stack([np.full(n, 0.08), hazard, np.full(n, competing)]))
    return pl.DataFrame(
        {
            "time": times.min(axis=0),
            "event": times.argmin(axis=0),
            "old": risk(0.035 * np.exp(0.6 * known)),
            "new": risk(hazard),
        }
    )


def validation(n=1500, timed=True, **changes):
    """Four models on two splits. The baseline `partial` misses a third of the patients."""
    random, frame = np.random.default_rng(1), cohort(n)
    frame = frame.with_columns(
        study_id=pl.format("P{}", pl.int_range(n) + 100_000),
        split=pl.when(pl.int_range(n) < 0.8 * n).then(pl.lit("cv")).otherwise(pl.lit("holdout")),
        partial=pl.when(pl.int_range(n) % 3 > 0).then(pl.col("old") / 2),
        noisy=pl.col("new") ** pl.Series(random.uniform(0.6, 1.4, n)),
        sex=random.choice(["female", "male"], n),
        region=pl.Series(random.choice(["north", "south"], n)).scatter([0, 1], "tiny island"),
    )
    if not timed:
        frame = frame.with_columns(event=(random.random(n) < frame["new"].to_numpy()) * 1)
    settings = {
        "name": "performance_test",
        "label": "The event",
        "definition": "event",
        "predictions": frame if timed else frame.drop("time"),
        "models": [
            Model("old", "Old score", "baseline"),
            Model("partial", "Partial score", "baseline"),
            Model("noisy", "Noisy <b>model</b>"),
            Model("new", "New model", "selected"),
        ],
        "horizon": HORIZON if timed else None,
        "groupings": [
            Grouping("sex", "Sex", ["female", "male"]),
            Grouping("region", "Region", ["north", "south", "tiny island"]),
        ],
        "options": Options(bootstrap=100),
    }
    return Validation(**settings | changes)
