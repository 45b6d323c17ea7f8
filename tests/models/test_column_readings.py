"""A ready table's declared coding and nearly empty predictors, through a whole job."""

import json

import numpy as np
import polars as pl

import finesse_sde as fs
from finesse_sde.results.tables import Tables
from tests.models.test_jobs import LOGISTIC, restricted


def test_job_applies_coding_drops_sparse_predictors_and_reports_both(tmp_path):
    random = np.random.default_rng(1)
    pl.DataFrame(
        {
            "status": random.choice(["Alive", "Dead"], 300),
            "age": random.integers(40, 90, 300),
            "pain": random.integers(1, 4, 300),
            "grade": random.integers(1, 4, 300),
            "assay": [11.5, 12.25, 19.0, 23.5, 16.0] + [None] * 295,
        }
    ).write_csv(tmp_path / "table.csv")
    table = {
        "path": "table.csv",
        "event": "status",
        "predictors": ["age", "pain", "grade", "assay"],
        "coding": {"event": {"values": {"Alive": 0, "Dead": 1}}, "pain": {"type": "category"}},
    }
    analysis = LOGISTIC | {"keep": ["assay"]}
    job = tmp_path / "job.yaml"
    job.write_text(json.dumps({"name": "s", "inputs": {"table": table}, "analysis": analysis}))
    warnings = " ".join(fs.run(job, "report", quiet=True).warnings)

    assert warnings.count("as nearly empty, and not imputed: assay") == 2
    assert not any("assay" in path.read_text() for path in restricted(job).glob("models/**/*.json"))
    tables = Tables(restricted(job) / "tables")
    assert tables.text("sparse_predictors").rows() == [("assay", "5", "300")]
    readings = dict(tables.text("column_readings")["column", "read_as"].rows())
    assert readings["pain"] == "category with 3 levels"
    assert readings["grade"].startswith("3 integer codes")
    assert "How the columns were read" in (restricted(job) / "report.html").read_text("utf-8")
