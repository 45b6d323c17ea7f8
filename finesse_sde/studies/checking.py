"""Prepares what output checkers read."""

import hashlib
from datetime import datetime
from pathlib import Path

from finesse_sde.core.files import remove, sha256_file
from finesse_sde.core.workspace import StudyFolder
from finesse_sde.core.written_files import WrittenFiles
from finesse_sde.reports.checking import review_page
from finesse_sde.review import trail
from finesse_sde.review.accounts import Actor
from finesse_sde.review.case import Case
from finesse_sde.review.sacro import build_viewer_files
from finesse_sde.review.storage import locked
from finesse_sde.settings.policy import Policy


def prepare_review(
    job_file: Path, folder: StudyFolder, policy: Policy, actor: Actor
) -> tuple[Path, Path]:
    """Write the review page and the SACRO Viewer folder, and return where they are."""
    page, viewer = folder.checking / "review.html", folder.checking / "sacro"
    with trail.recording(folder, "review", actor) as details, locked(folder.checking):
        case = Case(folder, policy)
        written = WrittenFiles(folder, journal_zone="checking")
        _adopt_earlier_review(written, case, page, viewer)
        _replace_files(written, page, {page: review_page(case, job_file).encode()})
        contents = build_viewer_files(case)
        _replace_files(written, viewer, {viewer / name: each for name, each in contents.items()})
        details.update(pack=case.pack.id, seal=case.seal, **case.findings.for_trail)
    return page, viewer


def _replace_files(written: WrittenFiles, target: Path, contents: dict[Path, bytes]) -> None:
    """Replace the file or directory `target`, keeping a checker's edits and notes."""
    staged = target.with_name(f".partial-{target.name}")
    remove(staged)
    for path, content in contents.items():
        staged_path = staged / path.relative_to(target)
        staged_path.parent.mkdir(parents=True, exist_ok=True)
        staged_path.write_bytes(content)
    digests = {path: hashlib.sha256(content).hexdigest() for path, content in contents.items()}
    written.install(staged, target, digests)
    remove(staged)


def _adopt_earlier_review(written: WrittenFiles, case: Case, page: Path, viewer: Path) -> None:
    """Add the files of a review by version 0.1, which kept no journal, to `written`.

    The pack's files have checksums. The others are unedited if they predate the review's entry.
    """
    if written.get_digest(page) is not None:
        return
    for checksum in viewer.glob("checksums/*.txt"):
        digest = checksum.read_text("ascii", errors="ignore").strip()
        written.record({checksum: sha256_file(checksum), viewer / checksum.stem: digest})
    reviews = [entry for entry in case.entries_of("review") if "seal" in entry["details"]]
    if reviews:
        # An entry's time is truncated to whole seconds.
        cutoff = datetime.fromisoformat(reviews[-1]["time"]).timestamp() + 1
        for path in (page, viewer / "results.json", viewer / "config.json"):
            if path.is_file() and path.stat().st_mtime < cutoff:
                written.record({path: sha256_file(path)})
