"""The folder that a paper is built from: whether it is a whole release, and its stamps."""

import re
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from finesse_sde.core.errors import ReleaseRefused, UsageError
from finesse_sde.core.files import sha256_file
from finesse_sde.core.wording import abridged, printable
from finesse_sde.reports.document import Notice
from finesse_sde.reports.source import Report
from finesse_sde.reports.study_report import SYNTHETIC
from finesse_sde.results.tables import INDEX, Tables
from finesse_sde.review.release import CHECKSUMS_FILE, TRAINING_FILE

_NOT_RELEASED = Notice(
    "Preview: not released.",
    "These tables do not come with a release’s checksums, so nothing shows that output checkers "
    "approved them. This preview must not leave the TRE.",
    "danger",
)
_TRAINING = Notice(
    "Training release.",
    "It was not checked by two independent people, and must not leave a TRE.",
    "danger",
)
_UNKNOWN_DATA = Notice(
    "Possibly synthetic data.",
    "The table that says whether the data are real, study.csv, was not released.",
    "warning",
)
_CHECKSUM_LINE = re.compile(r"([0-9a-f]{64})  (.+)")


@dataclass(frozen=True)
class Origin:
    report: Report
    release_id: str
    """The start of the SHA-256 of the release's checksums. A preview has none."""
    stamps: list[Notice]

    @property
    def stamp(self) -> str:
        """What every file of the pack must say, if anything."""
        return " ".join(stamp.title for stamp in self.stamps)

    @property
    def marking(self) -> Notice | None:
        return Notice(self.stamp, tone=self.stamps[0].tone) if self.stamps else None


def open_origin(folder: Path) -> Origin:
    checksums = folder / CHECKSUMS_FILE
    is_release = checksums.is_file()
    listed = _verified_files(checksums) if is_release else []
    report = Report(_tables(folder), exact=False)
    if "disclosure_rules" not in (info.name for info in [*report, *report.absent]):
        raise ReleaseRefused(
            f"The tables in {folder} have not been through disclosure control. Give a release, or "
            "a job’s review folder for a preview."
        )
    read = [INDEX, *(f"{info.name}.csv" for info in report)]
    if is_release and (added := [name for name in read if name not in listed]):
        raise _altered({"added": added})
    synthetic = report.setting("study", "synthetic")
    stamps = {
        _NOT_RELEASED: not is_release,
        _TRAINING: TRAINING_FILE in listed or (folder / TRAINING_FILE).exists(),
        SYNTHETIC: synthetic == "yes",
        _UNKNOWN_DATA: not synthetic,
    }
    return Origin(
        report,
        sha256_file(checksums)[:12] if is_release else "",
        [stamp for stamp, applies in stamps.items() if applies],
    )


def _tables(folder: Path) -> Tables:
    if not (folder / INDEX).is_file():
        raise UsageError(
            f"There is no {INDEX} in {folder}. Give the folder of one release, such as "
            "WORKSPACE/released/NAME-001, or WORKSPACE/NAME/review for a preview."
        )
    try:
        return Tables(folder)
    except pl.exceptions.PolarsError:
        raise UsageError(f"{folder / INDEX} is not the index of a pack of tables.") from None


def _verified_files(checksums: Path) -> list[str]:
    """Only tables are checked, since nothing else is read and an airlock may let out no more."""
    lines = checksums.read_text(encoding="utf-8", errors="replace").splitlines()
    found = [_CHECKSUM_LINE.fullmatch(line) for line in lines]
    hashes = {line[2]: line[1] for line in found if line}
    if not found or not all(found):
        raise _altered({"edited": [CHECKSUMS_FILE]})
    faults: dict[str, list[str]] = {"missing": [], "edited": []}
    for name in (name for name in hashes if name.endswith(".csv")):
        path = checksums.parent / name
        if Path(name).name != name or not path.is_file():
            faults["missing"].append(name)
        elif sha256_file(path) != hashes[name]:
            faults["edited"].append(name)
    if any(faults.values()):
        raise _altered(faults)
    return list(hashes)


def _altered(faults: dict[str, list[str]]) -> ReleaseRefused:
    described = "; ".join(f"{fault}: {abridged(names)}" for fault, names in faults.items() if names)
    return ReleaseRefused(
        f"This folder does not match the release’s checksums ({printable(described)}). Saving a "
        "table from a spreadsheet is enough to change it. Take a fresh copy of the release."
    )
