"""`finesse score`: applies a frozen model to new tests, and records that it did."""

from pathlib import Path
from typing import TYPE_CHECKING

from finesse_sde.core.arguments import as_path, yes_or_no
from finesse_sde.core.errors import UsageError, redacted
from finesse_sde.review import trail
from finesse_sde.runner.execution import holding
from finesse_sde.runner.fingerprints import FileHashes
from finesse_sde.runner.step import SCORES
from finesse_sde.settings.analysis import FAMILY_NAMES
from finesse_sde.settings.external import ModelUse
from finesse_sde.settings.job import Job, load_job
from finesse_sde.studies.opt_outs import honour_opt_outs

if TYPE_CHECKING:
    from finesse_sde.steps.score import Batch


def score(
    job_file: str | Path,
    tests: str | Path,
    model: str | Path | None = None,
    family: str | None = None,
    impute: bool = False,
    pages: bool = True,
) -> Batch:
    """Score a file of new tests into a new folder under the job's `restricted/scores`."""
    with redacted():
        from finesse_sde.steps.score import score_tests

        job, tests = load_job(as_path("job_file", job_file)), as_path("tests", tests)
        impute, pages = yes_or_no("impute", impute), yes_or_no("pages", pages)
        chosen = _as_validated(job)
        if model is not None:
            chosen["model"] = as_path("model", model)
        if family is not None:
            if not isinstance(family, str) or family not in FAMILY_NAMES:
                raise UsageError(f"`family` is not a model. Choose from {', '.join(FAMILY_NAMES)}.")
            chosen["family"] = family
        settings = job.scoring.model_copy(update=chosen)
        restricted = job.folder.restricted
        with holding(job.folder), trail.recording(job.folder, "score") as entry:
            honour_opt_outs(job, scores_only=True)
            batch = score_tests(
                job, settings, tests, restricted / SCORES, impute=impute, pages=pages
            )
            # By hash, since a file's name can be a patient's.
            files = {"tests": tests, "model": settings.model or restricted / "models"}
            entry.update({f"{key}_sha256": FileHashes({}).of(file) for key, file in files.items()})
            entry["scores"] = f"{SCORES}/{batch.folder.name}"
        return batch


def _as_validated(job: Job) -> dict[str, object]:
    """A site that validated a model scores with the spellings and fillings that it validated."""
    validated = job.external_validation or ModelUse()
    return {
        key: getattr(validated, key) | getattr(job.scoring, key)
        for key in ("levels", "missing_predictors")
    }
