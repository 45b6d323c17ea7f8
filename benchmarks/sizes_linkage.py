"""Times the commands that make, hand over, check and link data, at two sizes. It needs no peer."""

import shutil
import tempfile
import time
from pathlib import Path

import polars as pl
import pyreadstat

import finesse_sde as fs
from benchmarks.commands import finesse
from benchmarks.record import record_sizes

SIZES = (2_000, 100_000)
WORK = {
    "synth": "`finesse synth`",
    "inspect": "`finesse inspect`",
    "inspect_stata": "`finesse inspect`, on the same register as a Stata file",
    "pseudonymise": "`finesse pseudonymise`",
    "validate": "`finesse validate`, cold",
    "outcomes": "`finesse run --until outcomes`, after `validate`",
    "explain": "`finesse explain`",
    "new_year": "`finesse run --until outcomes`, after one year's file is delivered again",
    "previous": "`finesse validate --previous`",
    "api": "`fs.run` until outcomes, cold, with the libraries loaded",
}
IMAGES = {"synth-ccta": (20, 158), "synth-pet": (300, 4_735)}


def timings(folder, patients):
    job, work = folder / "job.yaml", folder / "work"
    yield "synth", finesse("synth", folder, "--patients", patients, "--seed", 7).seconds
    register = folder / "stress_echo.csv"
    yield "inspect", finesse("inspect", register).seconds
    pyreadstat.write_dta(pl.read_csv(register, infer_schema_length=None), folder / "register.dta")
    yield "inspect_stata", finesse("inspect", folder / "register.dta").seconds
    yield "pseudonymise", finesse("pseudonymise", job).seconds
    shutil.rmtree(work)
    yield "validate", finesse("validate", job).seconds
    yield "outcomes", finesse("run", job, "--until", "outcomes").seconds
    person = pl.read_parquet(work / "synthetic/restricted/events.parquet")["study_id"][-1]
    yield "explain", finesse("explain", job, person).seconds
    newest = max(folder.glob("nhse/*HES_APC*99*"))
    newest.write_text("".join(newest.read_text().splitlines(keepends=True)[:-1]))
    yield "new_year", finesse("run", job, "--until", "outcomes").seconds
    yield "previous", finesse("validate", job, "--previous", job).seconds
    for _ in range(2 if patients == SIZES[0] else 1):
        shutil.rmtree(work)
        started = time.perf_counter()
        fs.run(job, until="outcomes", quiet=True)
    yield "api", time.perf_counter() - started


def measure(scratch):
    found = [dict(timings(scratch / str(size), size)) for size in SIZES]
    for name, work in WORK.items():
        small, large = (
            (f"{size:,} patients", times[name]) for size, times in zip(SIZES, found, strict=True)
        )
        record_sizes(f"data_{name}", work=work, small=small, large=large)
    for command, sizes in IMAGES.items():
        small, large = (
            (
                f"{n:,} patients",
                finesse(command, scratch / f"{command}{n}", "--patients", n).seconds,
            )
            for n in sizes
        )
        record_sizes(f"data_{command}", work=f"`finesse {command}`", small=small, large=large)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
