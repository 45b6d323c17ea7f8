"""The data manager's commands, each a part of the job's own steps."""

from pathlib import Path
from typing import Any

from finesse_sde.core.errors import DataRefused, UsageError
from finesse_sde.core.files import read_json
from finesse_sde.review import trail
from finesse_sde.runner.execution import holding, run_steps
from finesse_sde.settings.job import Job
from finesse_sde.studies import linked
from finesse_sde.studies.opt_outs import get_comparison_folder, honour_opt_outs, remove_comparison


def pseudonymise(job: Job) -> None:
    with holding(job.folder), trail.recording(job.folder, "pseudonymise"):
        honour_opt_outs(job)
        run_steps(job, linked.hospital_steps(job), whole_plan=False)


def validate(job: Job, previous: Job | None = None) -> dict[str, Any]:
    """The verdict, as its JSON file holds it."""
    if job.inputs.table:
        raise UsageError("A ready table is no delivery. `finesse run JOB --until table` checks it.")
    if previous and previous.inputs.table:
        raise UsageError("`--previous` needs the job file of the previous delivery.")
    with holding(job.folder), trail.recording(job.folder, "validate") as entry:
        honour_opt_outs(job)
        try:
            steps = linked.steps(job, _save_previous(job, previous) if previous else None)
            run_steps(job, steps, "validation_report", quiet=True, whole_plan=False)
        finally:
            remove_comparison(job)
        verdict = read_json(job.folder.restricted / "validation/report.json")
        entry["verdict"] = verdict["verdict"]
        if accepted := verdict["accepted"]:
            entry["accepted_checks"] = {failure["name"]: failure["reason"] for failure in accepted}
        return verdict


def _save_previous(job: Job, previous: Job) -> Path:
    """Read it as far as it can be read, since its faults must not hold up today's verdict."""
    from finesse_sde.linkage.changes import Delivery
    from finesse_sde.steps.validation_report import delivery_to_compare

    # Both deliveries get today's rules and opt-outs, so that only the data differ.
    opt_outs = job.inputs.opt_outs and job.inputs.opt_outs.model_copy(
        update={"allow_unmatched": True}
    )
    earlier = previous.model_copy(
        update={
            "name": get_comparison_folder(job).name,
            "workspace": get_comparison_folder(job).workspace,
            "inputs": previous.inputs.model_copy(update={"opt_outs": opt_outs}),
            **{name: getattr(job, name) for name in ("rules", "outcomes")},
        }
    )
    try:
        run_steps(earlier, linked.steps(earlier), "validate", quiet=True)
        delivery = delivery_to_compare(earlier, earlier.folder.restricted / "scratch")
    except (DataRefused, UsageError) as error:
        delivery = Delivery([str(error)])
    saved = earlier.folder.restricted / "compared"
    delivery.save(saved)
    return saved
