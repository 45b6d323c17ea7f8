"""Everything from describing a cohort to its paper, at two sizes, on synthetic patients.

Steps are timed in this process, once their libraries are loaded. Commands are timed whole, in a
workspace with a long history.
"""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import commands
from benchmarks.record import record_sizes
from finesse_sde.core.files import sha256_json
from finesse_sde.disclosure.gate import control
from finesse_sde.results import kinds
from finesse_sde.results.exact import exact_tables
from finesse_sde.review import ledger
from finesse_sde.review.people import Members, PackPeople, People
from finesse_sde.review.trail import read_trail, trail_file
from finesse_sde.runner.execution import run_steps
from finesse_sde.settings.disclosure import DisclosureRules
from finesse_sde.settings.job import load_job
from finesse_sde.studies.plan import plan
from finesse_sde.synthetic.study import synthesise

SIZES = (2_000, 100_000)
RELEASES, ENTRIES, MODELS = 50, 20_000, 10
HISTORY = f"after {RELEASES} releases about these people and {ENTRIES:,} trail entries"
WORK = {
    "describe": ("Step: describe the cohort", "ten outcomes"),
    "report": ("Step: write the exact report", "ten outcomes"),
    "pack": ("Step: control and audit the pack", "ten outcomes, with the controlled report"),
    "bands": ("Risk bands, exact and controlled", f"{MODELS} models"),
    "status": ("`finesse status`, with a pack", HISTORY),
    "review": ("`finesse review`", HISTORY),
    "reject": ("`finesse reject`", HISTORY),
    "approve": ("`finesse approve`", HISTORY),
    "release": ("`finesse release`", HISTORY),
    "audit": ("`finesse audit`", HISTORY),
    "paper": ("`finesse paper`", "ten outcomes, no model"),
}


def timed(action, *arguments, **options):
    start = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - start


def finesse(*arguments):
    return commands.finesse(*arguments).seconds


def prepared(folder, patients):
    job_file = synthesise(folder, patients=patients, seed=patients).job_file
    job = load_job(job_file)
    job.workspace.mkdir()
    (job.workspace / "policy.yaml").write_text("training: true\n", encoding="utf-8")
    run_steps(job, plan(job), until="features", quiet=True)
    return job_file


def time_steps(job):
    steps = ("describe", "report", "pack")
    return {name: timed(run_steps, job, plan(job), until=name, quiet=True) for name in steps}


def time_bands(patients):
    random = np.random.default_rng(patients)
    hazard = random.lognormal(-4, 0.7, patients)
    times = [random.uniform(2, 15, patients), random.exponential(1 / hazard)]
    risks = {
        f"model{place}": 1 - np.exp(-5 * hazard * random.lognormal(0, 0.3, patients))
        for place in range(MODELS)
    }
    people = pl.DataFrame(risks).with_columns(
        study_id=pl.int_range(patients).cast(pl.String),
        time=np.round(365 * np.min(times, 0)) / 365,
        event=np.argmin(times, 0),
    )
    about = dict.fromkeys(["name", "title", "description", "population", "section"], "bands")
    bands = kinds.RiskBands(**about, people=people, horizon=5, models=list(risks), cuts=[0.05, 0.1])
    return timed(exact_tables, bands) + timed(control, [bands], DisclosureRules())


def add_releases(job):
    """Each as if made before a few more people had joined the cohort."""
    folder = job.workspace / "ledger"
    folder.mkdir(exist_ok=True)
    now = PackPeople(job.folder).under(ledger.key_for_writing(folder))
    masks = {key: np.unpackbits(members.bits).view(bool) for key, members in now.sets.items()}
    common = {key: mask for key, mask in masks.items() if not key.startswith("events/")}
    for number in range(1, RELEASES + 1):
        size = len(now.ids) - 15 * number
        sets = {key: Members.of(mask[:size]) for key, mask in common.items()}
        # Other outcomes, lest a rare one come within a few events and hold the pack.
        sets |= {f"{key}+other": Members.of(masks[key][:size]) for key in masks.keys() - common}
        people = People(now.ids[:size], now.traits[:size], sets).to_bytes(sets)
        entry = {"name": f"earlier-{number:03}", "job": "earlier", "time": "", "files": {}}
        ledger.add_entry(folder, entry, people, claims=b"{}", tables={})


def add_reruns(job):
    """Repeats the last start and run, as a nightly job would."""
    *_, start, last = read_trail(job.workspace).entries
    with trail_file(job.workspace).open("a", encoding="utf-8") as file:
        for entry in [start, last] * (ENTRIES // 2):
            last = entry | {"number": last["number"] + 1, "previous": last["hash"]}
            last["hash"] = sha256_json({key: last[key] for key in last if key != "hash"})
            file.write(json.dumps(last) + "\n")


def time_commands(job_file):
    job = load_job(job_file)
    add_releases(job)
    finesse("run", job_file, "--as", "analyst")
    add_reruns(job)
    seconds = {
        "status": min(finesse("status", job_file) for _ in range(3)),
        "review": finesse("review", job_file, "--as", "first"),
        "reject": finesse("reject", job_file, "--reason", "Not yet", "--as", "first"),
        "approve": finesse("approve", job_file, "--as", "first"),
    }
    finesse("approve", job_file, "--as", "second")
    seconds["release"] = finesse("release", job_file)
    seconds["audit"] = finesse("audit", job.workspace)
    (release,) = (job.workspace / "released").iterdir()
    return seconds | {"paper": finesse("paper", release, "--out", job_file.with_name("paper"))}


def main():
    with tempfile.TemporaryDirectory() as folder:
        time_steps(load_job(prepared(Path(folder, "warm_up"), 300)))
        measured = []
        for patients in SIZES:
            job_file = prepared(Path(folder, str(patients)), patients)
            seconds = time_steps(load_job(job_file)) | {"bands": time_bands(patients)}
            measured.append((f"{patients:,} patients", seconds | time_commands(job_file)))
    for name, (work, note) in WORK.items():
        small, large = ((words, seconds[name]) for words, seconds in measured)
        record_sizes(f"release_{name}", work=work, small=small, large=large, note=note)


if __name__ == "__main__":
    main()
