"""Times the modelling commands and functions on a small and a large input. POSIX only.

    python -m benchmarks.sizes_models [functions] [jobs]

It needs no peer. Functions are timed after their imports, and commands from the shell.
"""

import re
import shutil
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import finesse_sde as fs
from benchmarks.commands import finesse
from benchmarks.radiomics import write_scan
from benchmarks.record import record_sizes
from finesse_sde.features.qrisk3 import DATA
from finesse_sde.synthetic.study import synthesise
from tests.evaluation.cohorts import HORIZON, cohort

SIZES = (2_000, 50_000)
PATIENTS = [f"{size:,} patients" for size in SIZES]
ANALYSIS = "outcomes: [mace3]\nanalysis: {horizons: [10], trials: 3}\n"
STEPS = {
    "ratios": "Estimate the adjusted ratios",
    "train": "Tune and cross-validate the models",
    "evaluate": "Evaluate the models",
    "shap": "Explain the models",
    "reclassify": "Reclassify risk",
}


def record(name, work, sizes, seconds, note=""):
    small, large = zip(sizes, seconds, strict=True)
    record_sizes(name, work=work, small=small, large=large, note=note)


def timed(function, inputs, **options):
    """Seconds for each input's arguments, after one call that loads the libraries."""
    function(*inputs[0], **options)
    seconds = []
    for arguments in inputs:
        started = time.perf_counter()
        function(*arguments, **options)
        seconds.append(time.perf_counter() - started)
    return seconds


def predictors(patients, count=200):
    random = np.random.default_rng(7)
    x = random.normal(size=(patients, count)) + random.normal(size=(patients, 1))
    x[:, ::2] = x[:, ::2] > 1
    return pl.DataFrame(x).with_columns(y=x[:, :6].sum(axis=1) + random.normal(size=patients) > 4)


def functions(folder):
    vectors = pl.read_csv(DATA / "vectors.csv")
    frames = [(vectors.sample(size, with_replacement=True, seed=7),) for size in (2_000, 1_000_000)]
    record("qrisk3", "`fs.qrisk3`", [PATIENTS[0], "1,000,000 patients"], timed(fs.qrisk3, frames))

    frames = [(predictors(size),) for size in SIZES]
    for method in ("jmim", "mrmr"):
        work = f"`fs.rank_features`, {method}: all of 200 predictors"
        record(f"rank_{method}", work, PATIENTS, timed(fs.rank_features, frames, method=method))

    competing, timed_outcome = list(map(cohort, SIZES)), {"time": "time", "horizon": HORIZON}
    one_cause = [frame.with_columns(event=pl.col("event") == 1) for frame in competing]
    for kind, frames, options in (
        ("binary", one_cause, {}),
        ("survival", one_cause, timed_outcome),
        ("competing", competing, timed_outcome),
    ):
        inputs = [(frame, ["old", "new"]) for frame in frames]
        work = f"`fs.evaluate`, {kind}: two models, 1,000 draws"
        record(f"evaluate_{kind}", work, PATIENTS, timed(fs.evaluate, inputs, **options))
    work = "`fs.performance_curves`, competing: two models"
    record("performance_curves", work, PATIENTS, timed(fs.performance_curves, inputs, **options))

    scans = []
    for shape, radius, thickness in (((60, 90, 90), 18, 4), ((200, 320, 320), 95, 12)):
        (own := folder / f"scan_{radius}").mkdir()
        scans.append(write_scan(own, shape, radius, thickness))
    seconds = timed(fs.radiomic_features, [files for files, _ in scans])
    sizes = [f"{voxels:,} voxels" for _, voxels in scans]
    record("radiomic_features", "`fs.radiomic_features`", sizes, seconds)


def record_command(name, work, sizes, runs):
    seconds, peaks, _ = zip(*runs, strict=True)
    note = f"Peak memory of the largest process: {peaks[0]:.1f} and {peaks[1]:.1f} GB."
    record(name, work, sizes, seconds, note)


def jobs(folder):
    # About one patient in forty is excluded, so a few more are made.
    recipe = {"seed": 7, "extra_settings": ANALYSIS}
    homes = [
        synthesise(folder / str(size), patients=round(size * 1.026), **recipe).job_file
        for size in SIZES
    ]
    for job in homes:
        finesse("run", job, "--until", "features")
    runs = [finesse("run", job) for job in homes]
    work = "`finesse run` from predictors to pack: eight families, one horizon, 3 trials"
    record_command("modelling", work, PATIENTS, runs)
    for name, title in STEPS.items():
        seconds = [float(re.search(rf"{title} \((.+) s\)", printed)[1]) for *_, printed in runs]
        record(f"modelling_{name}", f"Of which: {title.lower()}", PATIENTS, seconds)

    models = [job.parent / "work/synthetic/restricted/models" for job in homes]
    registers = [job.with_name("stress_echo.csv") for job in homes]
    tests = [f"{size:,} tests" for size in SIZES]
    options = ["--model", models[1], "--family", "cox", "--impute"]
    runs = [finesse("score", homes[0], file, *options, "--no-pages") for file in registers]
    record_command("score", "`finesse score --no-pages`, Cox model", tests, runs)
    heads = []
    for count in (20, 200):
        heads.append(folder / f"first_{count}.csv")
        pl.read_csv(registers[0], infer_schema=False, n_rows=count).write_csv(heads[-1])
    inputs = [(homes[0], file, models[1]) for file in heads]
    for name, work, family, pages in (
        ("score_pages", "`fs.score` with pages, Cox model", "cox", True),
        ("score_forest", "`fs.score` without pages, survival forest", "survival_forest", False),
    ):
        seconds = timed(fs.score, inputs, family=family, impute=True, pages=pages)
        record(name, work, ["20 tests", "200 tests"], seconds)

    # Each cohort validates the other's model.
    for job, model in zip(homes, models[::-1], strict=True):
        shutil.copy(model / "mace3_10y/cox.json", job.parent)
    for job in homes:
        section = "external_validation: {model: cox.json}"
        job.write_text(re.sub("analysis: .*", section, job.read_text("utf-8")), "utf-8")
    runs = [finesse("run", job, "--until", "external") for job in homes]
    record_command("external", "`finesse run`: external validation of a Cox model", PATIENTS, runs)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    with tempfile.TemporaryDirectory() as scratch:
        for part in (functions, jobs):
            if part.__name__ in sys.argv or not sys.argv[1:]:
                part(Path(scratch))
