"""Writes the verdict on a delivery as a page and as JSON."""

from pathlib import Path

from finesse_sde.core.files import write_json, write_text
from finesse_sde.core.spreadsheet import write_csv
from finesse_sde.linkage.changes import Delivery, compare
from finesse_sde.linkage.derivation import deriving
from finesse_sde.reports.validation import render
from finesse_sde.runner.step import StepContext
from finesse_sde.settings.job import Job
from finesse_sde.steps.outcomes import judged_delivery, stored_verdict


def write(context: StepContext) -> None:
    job = context.job
    folder = context.output("restricted/validation")
    folder.mkdir()
    verdict = stored_verdict(job)
    del verdict["steps"]
    if previous := context.step.inputs.get("previous delivery"):
        current = delivery_to_compare(job, context.scratch)
        verdict["changes"], changed = compare(Delivery.load(previous), current)
        if changed is not None:
            write_csv(changed, folder / "changes.csv")
    write_json(folder / "report.json", verdict)
    write_text(folder / "report.html", render(verdict, job))


def delivery_to_compare(job: Job, spill: Path) -> Delivery:
    """What the `validate` step read, with the outcomes that it gives or would have given."""
    verdict = stored_verdict(job)
    _, rows = judged_delivery(job, verdict)
    stops, years = verdict["stops"], sorted(rows.covered_years)
    # There are no checks if a file could not be read, and then the rules cannot run either.
    if not verdict["checks"]:
        return Delivery(stops, years)
    with deriving(rows, job.rules, job.outcome_names, spill) as database:
        return Delivery(stops, years, database.fetch("outcomes"))
