"""Times `fs.evaluate` with 1,000 bootstrap draws of 2,263 synthetic patients and two models.

    python -m benchmarks.evaluate

The peer is R's nricens, computing the categorical NRI alone, if `Rscript` on PATH has it:
`install.packages("nricens")`. It is on CRAN only. Without it the peer is scikit-survival, which
this project installs, computing AUC and the Brier score alone on as many draws.
"""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from sksurv.metrics import brier_score, cumulative_dynamic_auc
from sksurv.util import Surv

from benchmarks.record import record
from finesse_sde.evaluation.performance import evaluate
from tests.evaluation.cohorts import HORIZON, cohort

DRAWS = 1000
CUTS = [0.1, 0.2]
NRICENS = f"""
d <- read.csv(commandArgs(TRUE)[1])
pdf(NULL)
taken <- system.time(capture.output(nricens::nricens(
  time = d$time, event = as.integer(d$event == 1), p.std = d$old, p.new = d$new,
  t0 = {HORIZON}, cut = c({CUTS[0]}, {CUTS[1]}), niter = {DRAWS}, msg = FALSE)))
cat(taken[["elapsed"]])
"""


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def ours(frame):
    return seconds(lambda: evaluate(frame, ["old", "new"], "event", "time", HORIZON, CUTS, DRAWS))


def has_nricens():
    command = ["Rscript", "-e", "library(nricens)"]
    return shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode


def nricens(frame):
    with tempfile.TemporaryDirectory() as folder:
        script, data = Path(folder, "nri.R"), Path(folder, "patients.csv")
        script.write_text(NRICENS, encoding="utf-8")
        frame.write_csv(data)
        return float(subprocess.check_output(["Rscript", script, data]).split()[-1])


def scikit_survival(frame):
    outcomes = Surv.from_arrays(frame["event"].to_numpy() == 1, frame["time"].to_numpy())
    risks, random = frame.select("old", "new").to_numpy(), np.random.default_rng(0)
    for _ in range(DRAWS):
        draw = random.integers(len(frame), size=len(frame))
        sample = outcomes[draw]
        for risk in risks[draw].T:
            cumulative_dynamic_auc(sample, sample, risk, HORIZON)
            brier_score(sample, sample, 1 - risk, HORIZON)


def main():
    frame = cohort(2263)
    if has_nricens():
        peer, taken, target = "nricens, NRI alone", nricens(frame), "2x"
    else:
        peer = "scikit-survival, AUC and Brier alone"
        taken, target = (
            seconds(lambda: scikit_survival(frame)),
            "2x nricens, which was not installed",
        )
    record(
        "evaluate",
        work="Every metric with 1,000 bootstrap draws: 2,263 synthetic patients, two models",
        ours=float(np.median([ours(frame) for _ in range(3)])),
        peer=peer,
        peer_seconds=taken,
        target=target,
    )


if __name__ == "__main__":
    main()
