"""What a job may remove from its directory: our unedited outputs, and never an input."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from pydantic import BaseModel

from finesse_sde.core.files import files_under, remove, sha256_file
from finesse_sde.core.workspace import StudyFolder
from finesse_sde.core.written_files import WrittenFiles
from finesse_sde.runner.fingerprints import hash_directory_listing
from finesse_sde.runner.progress import Progress
from finesse_sde.runner.step import STAGING
from finesse_sde.settings.job import Job

_CACHE_FILE_NAME = re.compile(r"[0-9a-f]{32}\.json|checkpoint\.npz|\.partial-.*")
_MAX_ADDED_FILES = 50


def list_input_paths(job: Job) -> list[Path]:
    """Return the files and directories that the job reads, with patterns expanded if in reach."""
    # `scoring.model` may name the job's own models, which a run is meant to replace.
    sections = [value for name, value in job if name not in ("workspace", "scoring")]
    paths: list[Path] = []
    for path in _find_paths(sections):
        is_pattern = "*" in path.name
        if is_pattern and path.parent.resolve().is_relative_to(job.folder.root.resolve()):
            paths += path.parent.glob(path.name, case_sensitive=False)
        paths.append(path)
    return paths


def _find_paths(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, BaseModel):
        yield from _find_paths([field for _, field in value])
    elif isinstance(value, list):
        for item in value:
            yield from _find_paths(item)


def adopt_outputs(written: WrittenFiles, root: Path, outputs: Mapping[str, str]) -> None:
    """Add the `outputs` of a manifest record to the journal, if it has none of their files."""
    for relative, digest in outputs.items():
        path = root / relative
        files = files_under(path)
        if not any(written.get_digest(file) is not None for file in files):
            written.record(_split_digest(path, files, digest) if path.is_dir() else {path: digest})


def _split_digest(directory: Path, files: list[Path], digest: str) -> dict[Path, str]:
    """Find the files behind a directory's `digest`. Those that a user added are the newest."""
    digests = {file: sha256_file(file) for file in files}
    for newest in sorted(files, key=lambda file: -file.stat().st_mtime_ns)[:_MAX_ADDED_FILES]:
        if hash_directory_listing(directory, digests) == digest:
            return digests
        del digests[newest]
    # Some file was edited, and the digest does not say which.
    return dict.fromkeys(files, "")


def clear_cache(directory: Path) -> None:
    """Remove a step's cache, and its directory unless a user has put something there."""
    if directory.is_dir():
        for path in list(directory.iterdir()):
            if _CACHE_FILE_NAME.fullmatch(path.name):
                remove(path)
        if not any(directory.iterdir()):
            directory.rmdir()


def clear_killed_run(folder: StudyFolder) -> None:
    """Remove the unfinished outputs of a killed command, and report the kill."""
    # Neither the kernel's out-of-memory killer nor a failed allocation in Polars can be caught.
    if (folder.restricted / STAGING).exists():
        Progress(folder.restricted / "run.log").say(
            "warning",
            "The previous command was killed. If nobody stopped it, it probably ran out of memory.",
            "yellow",
        )
    clear_staging(folder)


def clear_staging(folder: StudyFolder) -> None:
    for zone in (folder.identifiable, folder.restricted):
        remove(zone / STAGING)
    WrittenFiles(folder).remove_discarded()
