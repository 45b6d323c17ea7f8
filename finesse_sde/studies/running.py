"""Runs a job from start to finish, records who ran it, and says where its pack stands."""

from pathlib import Path

from finesse_sde.core.arguments import as_path
from finesse_sde.core.errors import redacted
from finesse_sde.review import state, trail
from finesse_sde.review.accounts import current_actor
from finesse_sde.runner.execution import RunSummary, holding, run_steps
from finesse_sde.runner.progress import Progress
from finesse_sde.settings.job import load_job
from finesse_sde.settings.policy import load_policy
from finesse_sde.studies.opt_outs import honour_opt_outs
from finesse_sde.studies.plan import plan


def run(
    job_file: str | Path,
    until: str | None = None,
    quiet: bool = False,
    as_account: str | None = None,
) -> RunSummary:
    """Run every step of a job that is out of date, as `finesse run` does."""
    with redacted():
        job = load_job(as_path("job_file", job_file))
        folder, policy = job.folder, load_policy(job.workspace)
        actor = current_actor(policy, as_account)
        # Recorded first, so that even a killed run shows who ran it.
        trail.record(folder, "start", actor)
        with trail.recording(folder, "run", actor) as details, holding(folder):
            honour_opt_outs(job)
            summary = run_steps(job, plan(job), until, quiet)
            details.update(ran=summary.ran)
            # Only a pack that the runner has just written or verified is vouched for.
            packed = "pack" in (*summary.ran, *summary.current)
            if packed:
                details.update(state.check_finished_pack(folder, policy))
        if packed:
            progress = Progress(folder.restricted / "run.log", quiet)
            for line in state.summary(folder):
                progress.say("review", line, "cyan")
        return summary
