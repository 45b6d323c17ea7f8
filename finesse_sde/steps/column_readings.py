"""The analyst's tables on how the input columns were read."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from finesse_sde.core.files import read_json
from finesse_sde.features.catalogue import predictors
from finesse_sde.features.sparsity import find_sparse_predictors
from finesse_sde.results.kinds import AnalystOnly
from finesse_sde.settings.job import Job

TABLE_READINGS = "restricted/table_readings.json"


def load_reading_results(job: Job) -> list[AnalystOnly]:
    """Return the readings of the job's table, register or cohort, and any sparse predictors."""
    restricted = job.folder.restricted
    if job.inputs.table:
        readings = read_json(job.folder.root / TABLE_READINGS)
        path, names = restricted / "table.parquet", job.inputs.table.predictors
    else:
        readings = read_json(restricted / "extracts/register/receipt.json")["readings"]
        path, names = restricted / "features.parquet", [item.name for item in predictors(job)]
    features = pl.read_parquet(path, glob=False)
    results = [build_reading_result("column_readings", readings)]
    if sparse_names := find_sparse_predictors(features, names):
        value_counts = [features[name].count() for name in sparse_names]
        table = pl.DataFrame({"predictor": sparse_names, "n_values": value_counts})
        results.append(
            AnalystOnly(
                name="sparse_predictors",
                title="Nearly empty predictors",
                description="These are left out of models and regressions, and not imputed.",
                population="The cohort",
                section="predictors",
                table=table.with_columns(n=features.height),
            )
        )
    return results


def build_reading_result(name: str, readings: Sequence[Mapping[str, Any]]) -> AnalystOnly:
    return AnalystOnly(
        name=name,
        title="How each column was read",
        description="Each column's type, its declared coding, and the cells that gave no value.",
        population="The rows of the input file",
        section="predictors",
        table=pl.DataFrame(readings),
    )
