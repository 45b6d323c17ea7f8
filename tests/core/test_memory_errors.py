"""Each library's own report that it has run out of memory."""

import os
import signal

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from joblib import Parallel, delayed

from finesse_sde.core.errors import FinesseError, redacted


def exhaust_duckdb():
    with duckdb.connect(config={"memory_limit": "8MB", "temp_directory": ""}) as connection:
        connection.sql("SELECT list(range) FROM range(10_000_000)").fetchall()


def kill_a_worker():
    kill_signal = getattr(signal, "SIGKILL", signal.SIGTERM)
    Parallel(n_jobs=2)([delayed(lambda: os.kill(os.getpid(), kill_signal))()])


def panic_in_polars():
    raise pl.exceptions.PanicException("could not spawn threads: 9990000018")


@pytest.mark.parametrize(
    "exhaust_memory",
    [
        lambda: bytearray(2**60),
        lambda: np.empty(2**57),
        lambda: pa.allocate_buffer(2**60),
        exhaust_duckdb,
        kill_a_worker,
        panic_in_polars,
    ],
)
def test_it_is_not_reported_as_a_bug(exhaust_memory):
    with pytest.raises(FinesseError, match="ran out of memory") as failure, redacted():
        exhaust_memory()
    assert failure.value.exit_code == 2


def test_the_text_of_any_other_panic_is_withheld():
    with pytest.raises(FinesseError, match="A bug") as failure, redacted():
        raise pl.exceptions.PanicException("9990000018")
    assert "9990000018" not in str(failure.value)
