"""Takes those who have since opted out off what a job keeps from one run to the next."""

from contextlib import suppress

from finesse_sde.core.errors import UsageError
from finesse_sde.core.files import files_under, read_json, remove
from finesse_sde.core.workspace import StudyFolder
from finesse_sde.runner.manifest import Manifest
from finesse_sde.runner.outputs import clear_cache, clear_killed_run, list_input_paths
from finesse_sde.runner.step import CACHE, SCORES
from finesse_sde.settings.job import Job
from finesse_sde.studies import linked, ready_table


def honour_opt_outs(job: Job, scores_only: bool = False) -> None:
    """Call this while holding the job and before planning it, so that no later error skips it."""
    clear_killed_run(job.folder)
    remove_comparison(job)
    if not job.inputs.scans:
        clear_cache(job.folder.restricted / CACHE / "radiomics")
    manifest = Manifest(job.folder, list_input_paths(job))
    if _may_hold_opted_out(job, manifest):
        from finesse_sde.steps.opt_out_removal import remove_opted_out

        remove_opted_out(job, manifest, scores_only)


def _may_hold_opted_out(job: Job, manifest: Manifest) -> bool:
    """Return False if nothing was written, or if the opt-outs are those that the outputs honour."""
    if (job.folder.restricted / SCORES).is_dir():
        return True
    if manifest.written.is_empty and not manifest.steps:
        return False
    pet_inputs = manifest.steps.get("pet_scans", {}).get("inputs", {})
    if (
        job.inputs.pet
        and pet_inputs
        and manifest.hashes.of(job.inputs.pet.path) not in pet_inputs.values()
    ):
        return True
    with suppress(UsageError):
        first = ready_table.steps(job)[0] if job.inputs.table else linked.plan_register_step(job)
        return manifest.why_stale(first) is not None
    return True


def get_comparison_folder(job: Job) -> StudyFolder:
    """Return where `validate --previous` reads the previous delivery."""
    return StudyFolder(job.folder.identifiable, ".previous")


def remove_comparison(job: Job) -> None:
    """Remove the copy of the previous delivery, which a killed command leaves behind."""
    if (root := get_comparison_folder(job).root).exists():
        remove(root)
        with suppress(OSError):
            job.folder.identifiable.rmdir()
    # Version 0.1 read it into this directory, which could also be a user's copy of the job.
    legacy = StudyFolder(job.workspace, f"{job.name}.previous")
    with suppress(OSError, ValueError, KeyError):
        if not files_under(legacy.root) or read_json(legacy.manifest)["job"] == legacy.name:
            remove(legacy.root)
