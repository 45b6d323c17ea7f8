"""Every public function answers a wrong argument with an error of ours that names the cause."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import finesse_sde as fs
from finesse_sde.core.errors import DataRefused, UsageError

FRAME = pl.DataFrame(
    {
        "age": [50, 60, 70, 80],
        "sex": ["F", "M"] * 2,
        "risk": [0.1, 0.4, 0.3, 0.2],
        "event": [0, 1, 0, 1],
        "time": [9, 2, 8, 3],
    }
)
WRONG = [None, True, -1, 1.5, np.nan, "?", b"?", [], [None], {"?": 1}, len, date(2020, 1, 1)]
WRONG += [np.array(3), np.zeros((2, 2)), FRAME["time"], FRAME["time"].to_pandas(), pl.col("risk")]
JUDGED = {"frame": FRAME, "risks": "risk", "event": "event", "time": "time", "horizon": 5}
JOB = "name: t\ninputs: {table: {path: table.csv, event: event, predictors: [age]}}"
CALLS = {
    "evaluate": JUDGED | {"cuts": None, "bootstrap": 0, "seed": 0},
    "performance_curves": JUDGED | {"thresholds": [0.1]},
    "qrisk3": {"patients": FRAME, "settings": None},
    "rank_features": {"frame": FRAME, "target": "event", "method": "jmim", "k": None},
    "radiomic_features": {"image": "a.nii", "mask": "b.nii", "bin_width": 25, "fat": None},
    "score": {"job_file": "job.yaml", "tests": "a.csv", "model": None, "family": None}
    | {"impute": False, "pages": False},
}


@pytest.mark.parametrize(
    ("function", "argument"), [(name, argument) for name in CALLS for argument in CALLS[name]]
)
def test_a_wrong_argument_gets_our_error(function, argument, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.yaml").write_text(JOB)
    for wrong in WRONG:
        if repr(wrong) != repr(CALLS[function][argument]):
            with pytest.raises((UsageError, DataRefused)):
                getattr(fs, function)(**CALLS[function] | {argument: wrong})


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"limit": {}}, "`limit` is not a setting here. Did you mean `limits`?"),
        ({"limits": {"bmi": [40, 20]}}, "`limits.bmi`: Give the lower limit, then the upper."),
        ("limits", "as a dict"),
    ],
)
def test_mistaken_settings_are_explained_as_a_jobs_are(settings, words):
    with pytest.raises(UsageError) as raised:
        fs.qrisk3(FRAME, settings)
    assert words in str(raised.value)


@pytest.mark.parametrize("library", [pl.DataFrame, pd.DataFrame])
@pytest.mark.parametrize("cell", [[4471], {"a": 4471}, b"\xff4471", object()])
@pytest.mark.parametrize(
    "call",
    [fs.qrisk3, lambda f: fs.evaluate(f, "age"), lambda f: fs.rank_features(f, "event")],
    ids=["qrisk3", "evaluate", "rank_features"],
)
def test_a_column_of_neither_numbers_nor_text_is_named(library, cell, call):
    with pytest.raises(DataRefused, match="age") as raised:
        call(library({"age": [cell, cell], "sex": ["F", "M"], "event": [0, 1]}))
    assert "4471" not in str(raised.value)
