"""The gate and its audits on the demo's results.

There is no peer: ACRO and OpenSAFELY do not audit linked tables. Give the folder of a finished
demo as an argument to skip running one.
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.record import record
from finesse_sde.disclosure.gate import control
from finesse_sde.results.storage import load_results
from finesse_sde.runner.execution import run_steps
from finesse_sde.settings.disclosure import DisclosureRules
from finesse_sde.settings.job import load_job
from finesse_sde.studies.plan import plan
from finesse_sde.studies.starting import prepare_demo


def main():
    with tempfile.TemporaryDirectory() as folder:
        demo = load_job(prepare_demo(Path(sys.argv[1] if sys.argv[1:] else folder)))
        if not sys.argv[1:]:
            run_steps(demo, plan(demo), until="report", quiet=True)
        published = [step.name for step in plan(demo) if step.publishes]
        start = time.perf_counter()
        pack = control(load_results(demo.folder.restricted, published), DisclosureRules())
        seconds = time.perf_counter() - start
    audits = {id(export.checkpoint): export.checkpoint.audit for export in pack.exports}
    audited = sum(len(audit.findings) for audit in audits.values())
    record(
        "gate",
        work="Gate and audit: the demo's pack",
        ours=seconds,
        target="under 10 s",
        note=f"{len(pack.exports)} tables, {audited} hidden counts audited; synthetic patients",
    )


if __name__ == "__main__":
    main()
