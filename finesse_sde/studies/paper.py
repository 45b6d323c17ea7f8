"""Builds the paper pack, in a place where it is safe to, and over nobody's edits."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from finesse_sde.core.errors import UsageError
from finesse_sde.core.files import files_under, read_json, remove, sha256_file, write_json
from finesse_sde.core.new_files import make_folder
from finesse_sde.core.permissions import restrict_access
from finesse_sde.core.workspace import StudyFolder
from finesse_sde.settings.policy import load_policy

RECORD = "paper-pack.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Built:
    page: Path
    stamps: list[str]
    withheld: list[str]


def build_paper(source: Path, out: Path | None = None, outcome: str = "") -> Built:
    from finesse_sde.reports.paper.origin import open_origin

    source = source.resolve()
    origin = open_origin(source)
    folder = (out or _default_folder(source, bool(origin.release_id))).resolve()
    _refuse_guarded(folder, source)

    # Matplotlib and python-docx are slow to import, so a bad release is refused first.
    from finesse_sde.reports.paper.files import ENTRIES, PAGE, write_pack
    from finesse_sde.reports.paper.manuscript import compose

    _refuse_edited(folder, ENTRIES)
    paper = compose(origin, outcome)
    make_folder(folder)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as partial:
        draft = Path(partial)
        write_pack(paper, origin, draft)
        record = {
            "format_version": FORMAT_VERSION,
            "release": origin.release_id or None,
            "stamp": origin.stamp,
            "files": _hashes(draft, ENTRIES),
        }
        _refuse_edited(folder, ENTRIES)
        for name in ENTRIES:
            remove(folder / name)
        write_json(folder / RECORD, record)
        for entry in list(draft.iterdir()):
            entry.rename(folder / entry.name)
    if (study := _study_of(source)) and folder.is_relative_to(study.restricted):
        restrict_access(folder, recheck_contents=True)
    stamps = [f"{stamp.title} {stamp.text}" for stamp in origin.stamps]
    return Built(folder / PAGE, stamps, [info.name for info in origin.report.absent])


def _study_of(review: Path) -> StudyFolder | None:
    """The job whose review folder this is, if it is one."""
    study = StudyFolder(review.parent.parent, review.parent.name)
    is_review = str(review).casefold() == str(study.review).casefold()
    return study if is_review and study.restricted.is_dir() else None


def _default_folder(source: Path, is_released: bool) -> Path:
    if is_released:
        return Path(f"{source.name}-paper")
    if study := _study_of(source):
        return study.restricted / "paper-preview"
    return Path(f"{source.name}-preview-not-released")


def _refuse_guarded(folder: Path, source: Path) -> None:
    """Only the gate writes to a review folder, and only a release to the folder that leaves."""
    from finesse_sde.results.tables import INDEX
    from finesse_sde.review.release import CHECKSUMS_FILE

    releases = load_policy(source).releases.resolve()
    for place in (folder, *folder.parents):
        is_release = (place / INDEX).is_file() and (place / CHECKSUMS_FILE).is_file()
        holds_releases = place == releases or (
            place.name.casefold() == "released" and (place.parent / "audit").is_dir()
        )
        if place == source or is_release or holds_releases or _study_of(place):
            raise UsageError(
                f"The paper cannot be written inside {place}, which is only for tables that are "
                "checked or await checking. Name another folder with --out."
            )


def _hashes(folder: Path, entries: tuple[str, ...]) -> dict[str, str]:
    return {
        path.relative_to(folder).as_posix(): sha256_file(path)
        for name in entries
        for path in files_under(folder / name)
        if path.name not in (".DS_Store", "Thumbs.db")
    }


def _refuse_edited(folder: Path, entries: tuple[str, ...]) -> None:
    """Authors write in these files, so only those that are still as we made them are replaced."""
    from finesse_sde.core.wording import abridged

    try:
        ours = dict(read_json(folder / RECORD)["files"])
    except OSError, ValueError, KeyError, TypeError:
        ours = {}
        entries = (*entries, RECORD)
    if theirs := [
        name for name, found in _hashes(folder, entries).items() if ours.get(name) != found
    ]:
        raise UsageError(
            f"Nothing was written. These files in {folder} were edited, or are not from a paper "
            f"pack: {abridged(theirs)}. Move them, or name another folder with --out."
        )
