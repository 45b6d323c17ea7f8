"""Time and peak memory at ten times the episodes, and for a cohort of a million.

python -m benchmarks.scale [FOLDER], where the folder may be that of `benchmarks.linkage`.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.linkage import cold, national_study
from benchmarks.record import record
from finesse_sde.synthetic.study import synthesise


def tenfold(source, folder):
    """The same study, with each year's strangers delivered again in ten more files."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("work"), copy_function=os.symlink)
    register = pl.read_csv(source / "stress_echo.csv", columns=[0], infer_schema=False)
    cohort = register.to_series().str.replace_all(r"\D", "").implode()
    for year in sorted(folder.glob("nhse/*HES_APC*99*")):
        strangers = year.with_stem(f"{year.stem}_0")
        rows = pl.scan_csv(year, separator="|", infer_schema=False)
        rows.filter(~pl.col("NHS_NUMBER").is_in(cohort)).sink_csv(strangers, separator="|")
        for part in range(1, 10):
            year.with_stem(f"{year.stem}_{part}").symlink_to(strangers)
    return folder / "job.yaml"


def measure(folder, scratch):
    once = cold(national_study(folder))
    larger = cold(tenfold(folder, scratch / "tenfold"))
    record(
        "linkage_tenfold",
        work="Outcomes from 100 million episodes, same cohort",
        ours=larger.seconds,
        target="11 times as long, 4 GB",
        note=f"{larger.seconds / once.seconds:.1f} times as long as 10 million, with the added "
        f"files repeated. Peak memory {larger.peak_gb:.1f} GB, against {once.peak_gb:.1f}.",
    )
    million = cold(synthesise(scratch / "million", patients=1_000_000).job_file)
    record(
        "linkage_with_a_million",
        work="Outcomes for a cohort of a million, with 7 million episodes",
        ours=million.seconds,
        target="4 GB",
        note=f"Peak memory {million.peak_gb:.1f} GB.",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(sys.argv[1] if sys.argv[1:] else f"{scratch}/study").absolute(), Path(scratch))
