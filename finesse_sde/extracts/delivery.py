"""The files of a delivery, and which of them a later one replaces."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from finesse_sde.core.errors import UsageError
from finesse_sde.extracts.archives import find_archive, is_auxiliary_file, list_members

FINAL = 99
OTR = "hes_apc_otr"

# The starting year, then the month of a provisional extract or 99.
_YEAR_AND_ISSUE = re.compile(
    r"(?<![0-9A-Za-z])(?:APC)?((?:19|20)\d\d)(0[1-9]|1[0-3]|99)(?!\d)", re.I
)
_OTR_NAME = re.compile(r"(?<![a-z])(apc)?otr(?![a-z])", re.I)
# Spark stores the column that partitions a table in the names of directories, and not in its files.
_BATCH_DIRECTORY = re.compile(r"(?:archived_on|production_?date)=(\d{4}-\d\d-\d\d.*)", re.I)


@dataclass(frozen=True)
class DeliveredFile:
    dataset: str
    path: Path
    label: str
    """Its name, with as much of its folder as tells it from the others."""
    year: int | None = None
    """The financial year that it is named for, as the year in which that starts."""
    issue: int | None = None
    superseded: bool = False
    member: str = ""
    """Its name within `path`, if that is a zip archive."""
    batch: str | None = None
    """The batch that its directory is named for."""

    @property
    def full_path(self) -> Path:
        return self.path / self.member


def find_files(dataset: str, pattern: Path, batch: str | None = None) -> list[DeliveredFile]:
    """Return the files and zip members that match `pattern`. `batch` is the job's choice, if any.

    The files of `hes_apc` that are named for its `_otr` companion have the dataset `OTR`.
    """
    matches = {path / member: (path, member) for path, member in _expand_archives(pattern)}
    if not matches:
        raise UsageError(
            f"`inputs.{dataset}.path` matches no file: {pattern}. Paths are relative to the job "
            "file, * stands for any characters, and `delivery.zip/*` looks inside a zip archive."
        )
    depth = 1
    while len({path.parts[-depth:] for path in matches}) < len(matches):
        depth += 1
    files = []
    for full_path, (path, member) in matches.items():
        year, issue = _year_and_issue(full_path) if dataset in ("hes_apc", OTR) else (None, None)
        if member and year is None and dataset in ("hes_apc", OTR):
            year, issue = _year_and_issue(path)
        label = "/".join(full_path.parts[-depth:])
        directories = (_BATCH_DIRECTORY.fullmatch(unquote(part)) for part in full_path.parts)
        own_batch = next((match[1] for match in directories if match), None)
        files.append(DeliveredFile(dataset, path, label, year, issue, False, member, own_batch))
    shared_depth = _count_shared_parts(list(matches))
    main_files, otr_files = [], []
    for file in files:
        own_parts = "/".join(file.full_path.parts[shared_depth:])
        if dataset == "hes_apc" and _OTR_NAME.search(own_parts):
            otr_files.append(replace(file, dataset=OTR))
        else:
            main_files.append(file)
    if not main_files:
        return _mark_superseded(files, batch)
    return _mark_superseded(main_files, batch) + _mark_superseded(otr_files, batch)


def _count_shared_parts(paths: list[Path]) -> int:
    """Return how many leading directories all `paths` have in common."""
    levels = zip(*(path.parent.parts for path in paths), strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def _mark_superseded(files: list[DeliveredFile], batch: str | None) -> list[DeliveredFile]:
    """Mark the files of other batches' directories, and the earlier issues of each year."""
    batches = {file.batch for file in files if file.batch}
    selection = batch or max(batches, default="")
    if batches and not any(name.startswith(selection) for name in batches):
        raise UsageError(
            f"No directory is named for the batch in `inputs.{files[0].dataset}.batch`. Correct "
            "it, or remove it to read the latest batch."
        )
    selected = {file for file in files if (file.batch or selection).startswith(selection)}
    latest: dict[int | None, int] = {}
    for file in selected:
        latest[file.year] = max(latest.get(file.year, 0), file.issue or 0)
    return [
        replace(file, superseded=file not in selected or (file.issue or 0) < latest[file.year])
        for file in files
    ]


def _expand_archives(pattern: Path) -> Iterator[tuple[Path, str]]:
    """Yield each matching file with "", or each matching archive with each member's name."""
    parts = pattern.parts
    zip_index = next((i for i, part in enumerate(parts[:-1]) if part.lower().endswith(".zip")), 0)
    outer = find_archive(pattern) or Path(*parts[: zip_index + 1])
    archives = _matching(outer) if outer.is_file() or (zip_index and not outer.is_dir()) else []
    for path in archives:
        inner = pattern.relative_to(outer).as_posix()
        yield from ((path, name) for name in list_members(path) or () if _is_match(name, inner))
    for path in () if archives else _matching(pattern):
        if (members := list_members(path)) is None:
            yield path, ""
        else:
            # `*HES_APC*` takes only HES from an archive of several datasets that it also matches.
            named = [name for name in members if _is_match(name, pattern.name)]
            yield from ((path, name) for name in named or members)


def _is_match(member: str, pattern: str) -> bool:
    """A pattern with no directory matches the member's name, in any directory of the archive."""
    name = member if "/" in pattern else PurePosixPath(member).name
    return (
        name == pattern
        or member.startswith(f"{pattern}/")
        or fnmatch(name.lower(), pattern.lower())
    )


def financial_year(day: date) -> int:
    return day.year - (day.month < 4)


def year_label(year: int) -> str:
    return f"{year}-{(year + 1) % 100:02}"


def _matching(pattern: Path) -> list[Path]:
    if pattern.is_file():
        return [pattern]
    # Only the part below the last real folder is a pattern, so a folder may have [ in its name.
    folder = next(parent for parent in (pattern, *pattern.parents) if parent.is_dir())
    # Deliveries differ in the case of their names.
    caseless = re.sub(
        r"\[[^]]*]|[A-Za-z]",
        lambda part: part[0] if len(part[0]) > 1 else f"[{part[0].lower()}{part[0].upper()}]",
        "*" if folder == pattern else pattern.relative_to(folder).as_posix(),
    )
    found = (path for path in folder.glob(caseless) if not is_auxiliary_file(path.name))
    return sorted(path for path in found if path.is_file())


def _year_and_issue(path: Path) -> tuple[int | None, int | None]:
    # The data sharing agreement's number can look like a year.
    match = _YEAR_AND_ISSUE.search(re.sub(r"(?i)NIC[-_]?\d+", "", path.name))
    return (int(match[1]), int(match[2])) if match else (None, None)
