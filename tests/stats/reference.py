"""Reads the values that R's packages gave on our synthetic cohorts and on public data sets."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

SYNTHETIC_DIRECTORY = Path(__file__).resolve().parents[2] / "fixtures" / "r_reference"
SYNTHETIC_COMPETING = ["synthetic_competing", "synthetic_competing_ties"]
SYNTHETIC_SURVIVAL = ["synthetic_single", "synthetic_single_ties", *SYNTHETIC_COMPETING]
SYNTHETIC_BINARY = ["synthetic_binary", "synthetic_binary_ties"]

# The `tiny` cases have too few rows for a regression.
COMPETING_REGRESSION = [*SYNTHETIC_COMPETING, "mgus2", "mgus2_ties"]
SURVIVAL_REGRESSION = [*SYNTHETIC_SURVIVAL, "gbsg", "gbsg_ties", "mgus2", "mgus2_ties"]
COMPETING = [*COMPETING_REGRESSION, "tiny/competing"]
SURVIVAL = [*SURVIVAL_REGRESSION, "tiny/competing", "tiny/single_event"]
BINARY = [*SYNTHETIC_BINARY, "stress_echo", "stress_echo_ties"]


class Case:
    def __init__(self, directory, name):
        self.directory = directory
        self.name, _, part = name.partition("/")
        whole = json.loads((self.directory / f"{self.name}_reference.json").read_text("utf-8"))
        self.whole, self.blocks = whole, whole[part] if part else whole
        self.horizon = whole.get("horizon")
        self.frame = pl.read_csv(self.directory / whole["file"], infer_schema_length=None)
        if part == "single_event":
            self.frame = self.frame.with_columns(pl.col("event").replace(2, 0))
        if "y" in self.frame.columns:
            self.time, self.event = None, self.frame["y"].to_numpy()
        else:
            self.time, self.event = self.frame["time"].to_numpy(), self.frame["event"].to_numpy()

    def __getitem__(self, block):
        return self.blocks[block]["value"]

    def risk(self, model, horizon=None):
        horizon = horizon or self.horizon
        return self.frame[f"{model}_{horizon}" if horizon else model].to_numpy()

    def load_regressions(self):
        """Return the frame that R fitted its regressions to, and their blocks."""
        if "fitted_on_this_file" in self.blocks:
            return self.frame, self.blocks["fitted_on_this_file"]
        blocks = self.blocks["fitted_on_development"]
        return pl.read_csv(self.directory / blocks["file"], infer_schema_length=None), blocks


def exactly(value):
    return pytest.approx(np.nan if value is None else value, abs=1e-8, nan_ok=True)


def fitted(value):
    return pytest.approx(value, abs=1e-5)
