"""Compares our QRISK3 scores with scores worked out elsewhere."""

from pathlib import Path

import polars as pl

from finesse_sde.contracts.schema import Column
from finesse_sde.contracts.table import read_table
from finesse_sde.core.errors import DataRefused, located
from finesse_sde.extracts.source import LINE
from finesse_sde.features import qrisk3
from finesse_sde.features.qrisk3_inputs import DEFINITIONS
from finesse_sde.settings.inputs import Input
from finesse_sde.settings.qrisk3 import Qrisk3

# The official calculator shows one decimal place.
_ROUNDING = 0.05 + 1e-9
_THEIRS = "their_score"


def check_vectors() -> str:
    return check_file(qrisk3.DATA / "vectors.csv", "r_package_percent", tolerance=1e-9)


def check_file(path: Path, column: str, tolerance: float = _ROUNDING) -> str:
    """Say how closely the scores agree, or refuse the file if any is beyond `tolerance`."""
    scores = Column(_THEIRS, "QRISK3", "number", need="required", unit="%", range=(0, 100))
    input_config = Input(path=path, columns={_THEIRS: column})
    table = read_table(input_config, [*DEFINITIONS.values(), scores], has_coding=False)
    table.refuse_if_unusable(tolerate=False)
    if table.rows.is_empty():
        raise DataRefused(f"{path.name} has no patients to check.")
    ours, changes = qrisk3.assess(table.rows, Qrisk3())
    compared = table.rows.select(
        LINE,
        gap=(ours - pl.col(_THEIRS)).abs(),
        substituted=changes.select(pl.any_horizontal(pl.all().is_not_null())).to_series(),
    )
    differing = compared.filter((pl.col("gap") > tolerance).fill_null(True))
    if differing.height:
        raise DataRefused(
            located(
                f"This is the first of {differing.height:,} in {compared.height:,} scores that "
                f"differ from ours. Of those, {differing['gap'].null_count():,} have no score "
                f"here, and {differing['substituted'].sum():,} have a substituted input.",
                "Compare patients aged 25 to 84 whose inputs are all given and in range.",
                file=path.name,
                line=differing[LINE][0],
            )
        )
    return (
        f"All {compared.height:,} scores in {path.name} agree with ours. The largest difference "
        f"is {compared.select(pl.max('gap')).item():.1g} percentage points."
    )
