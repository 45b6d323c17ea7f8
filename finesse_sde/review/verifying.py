"""Verifies a workspace's trail against everything else that remembers it."""

from contextlib import suppress
from pathlib import Path

from finesse_sde.core.errors import ReleaseRefused, UsageError
from finesse_sde.core.workspace import StudyFolder
from finesse_sde.review.ledger import earlier_releases, read_ledger
from finesse_sde.review.trail import Trail, read_trail
from finesse_sde.settings.policy import load_policy


def verify(workspace: Path) -> Trail:
    """The trail, with the problems of the ledger too where this account may read it."""
    if not workspace.is_dir():
        raise UsageError(f"{workspace} is not a folder. Name the job's workspace, such as `work`.")
    # Looked for first, so that a job that starts meanwhile is not taken for an unrecorded one.
    jobs_run = _jobs_that_have_run(workspace)
    trail = read_trail(workspace)
    problems = list(trail.problems)
    if not problems:
        recorded = {entry["job"].casefold() for entry in trail.entries}
        problems += [
            f"The job `{name}` has run, but the trail has no entry for it."
            for name in jobs_run
            if name.casefold() not in recorded
        ]
    try:
        if not trail.entries and not problems and read_ledger(workspace / "ledger"):
            problems.append("The ledger holds releases, but the trail has no entries.")
        for release in earlier_releases(workspace, load_policy(workspace), trail):
            release.verify()
    except PermissionError:
        pass
    except ReleaseRefused as error:
        problems.append(str(error))
    if not trail.entries and not problems:
        raise UsageError(f"Nothing has been recorded in {workspace}. Is it a job's workspace?")
    return Trail(trail.entries, problems)


def _jobs_that_have_run(workspace: Path) -> list[str]:
    names = []
    for path in sorted(workspace.iterdir()):
        with suppress(OSError):
            if StudyFolder(workspace, path.name).manifest.exists():
                names.append(path.name)
    return names
