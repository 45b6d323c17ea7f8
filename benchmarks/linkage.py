"""From a national extract to outcomes, beside Polars and PySpark merely reading it.

python -m benchmarks.linkage [FOLDER]. The folder keeps the 3 GB of synthetic files between runs.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.commands import finesse, python
from benchmarks.record import record
from finesse_sde.synthetic.study import synthesise

NEEDED = (
    r"^(NHS_NUMBER|DOB|EPI(KEY|STAT|ORDER|START|END)|ADMI(DATE|METH|SORC)|DIS(DEST|METH)|PROCODE5"
    r"|(DIAG_4|OPERTN_4|OPDATE)_\d\d)$"
)
POLARS = """
import sys, polars as pl
register, needed, *files = sys.argv[1:]
separator = "," if files[0].endswith(".csv") else "|"
cohort = pl.read_csv(register, columns=[0], infer_schema=False).to_series().str.replace_all(" ", "")
scans = [pl.scan_csv(f, separator=separator, infer_schema=False).select(needed) for f in files]
pl.concat(scans, how="diagonal").filter(pl.col("NHS_NUMBER").is_in(cohort.implode())).collect()
"""
SPARK = """
import re, sys
from pyspark.sql import SparkSession, functions as F
register, needed, *files = sys.argv[1:]
settings = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
number = F.regexp_replace("nhs_number", " ", "").alias("NHS_NUMBER")
cohort = spark.read.csv(register, header=True).select(number)
rows = spark.read.csv(files, sep="|", header=True)
rows = rows.select([name for name in rows.columns if re.match(needed, name)])
rows.join(F.broadcast(cohort), "NHS_NUMBER", "semi").write.format("noop").mode("append").save()
"""


def national_study(folder):
    job = folder / "job.yaml"
    if not job.exists():
        synthesise(
            folder, patients=100_000, extra_episodes=9_300_000, wide=True, keyed_by="nhs_number"
        )
    return job


def resaved(source, folder):
    """The same study as comma-separated files, with the key mid-row and a quoted cell in each."""
    skipped = shutil.ignore_patterns("work", "*HES_APC*99*")
    shutil.copytree(source, folder, ignore=skipped, copy_function=os.symlink)
    for year in source.glob("nhse/*HES_APC*99*"):
        rows = pl.scan_csv(year, separator="|", infer_schema=False)
        rows = rows.with_columns(pl.col("IMD04_DECILE").fill_null("") + ", 2004")
        rows.select(sorted(rows.collect_schema())).sink_csv(folder / f"nhse/{year.stem}.csv")
    return folder / "job.yaml"


def outcomes(job):
    return finesse("run", job, "--until", "outcomes")


def cold(job):
    shutil.rmtree(job.with_name("work"), ignore_errors=True)
    return outcomes(job)


def read_by(peer, job):
    files = sorted(job.parent.glob("nhse/*HES_APC*99*"))
    return python("-c", peer, job.with_name("stress_echo.csv"), NEEDED, *files).seconds


def beside_polars(name, work, job):
    polars, ours = zip(*((read_by(POLARS, job), cold(job).seconds) for _ in range(3)), strict=True)
    peer = {"peer": "Polars, the read alone", "peer_seconds": min(polars)}
    record(name, work=work, ours=min(ours), **peer, target="0.5x", note="Best of three, in turn.")
    return min(ours)


def measure(folder, scratch):
    job = national_study(folder)
    work = "Outcomes from 10 million episodes for a cohort of 100,000, cold"
    ours = beside_polars("linkage_polars", work, job)
    peer = {"peer": "PySpark, the read alone", "peer_seconds": read_by(SPARK, job)}
    record("linkage_pyspark", work=work, ours=ours, **peer, target="2x")
    again = outcomes(job).seconds
    record("linkage_rerun", work="The same job again, unchanged", ours=again, target="2 s")
    work = "The same episodes with commas, quotes and the key mid-row, cold"
    beside_polars("linkage_resaved", work, resaved(folder, scratch / "resaved"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(sys.argv[1] if sys.argv[1:] else f"{scratch}/study").absolute(), Path(scratch))
