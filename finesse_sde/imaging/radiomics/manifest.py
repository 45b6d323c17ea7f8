"""Reads the manifest of scans. A scan is known by its line there, and never by its file's name."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from finesse_sde.contracts.checks import QUARANTINED
from finesse_sde.contracts.schema import load_contract
from finesse_sde.contracts.table import read_table
from finesse_sde.core.errors import DataRefused
from finesse_sde.extracts.source import LINE
from finesse_sde.imaging.radiomics.cases import Problem, Scan
from finesse_sde.imaging.study_ids import as_in_cohort
from finesse_sde.linkage.study_ids import as_study_ids
from finesse_sde.settings.inputs import ScanList

# Their voxels are in a second file, whose changes the cache would not see.
_SPLIT_FORMATS = (".hdr", ".img", ".img.gz", ".mhd", ".nhdr")


@dataclass(frozen=True)
class Manifest:
    scans: list[Scan]
    problems: list[Problem]
    strangers: int
    """Rows for people outside the cohort, whose images are not opened."""


def read_manifest(given: ScanList, cohort: pl.DataFrame, key_file: Path | None) -> Manifest:
    """`cohort` has `study_id` and, if it is linked, `se_date`."""
    is_linked = "se_date" in cohort
    columns = dict(load_contract("scans").columns)
    dated = columns.pop("scan_date")
    table = read_table(given, [*columns.values(), *[replace(dated, need="required")] * is_linked])
    named = table.rows.drop_nulls("study_id")
    ids = as_study_ids(named["study_id"], key_file, file=table.file, column="study_id")
    if is_linked:
        ids = as_in_cohort(ids, cohort["study_id"])
    rows = named.with_columns(study_id=ids).join(cohort, on="study_id").sort(LINE)
    faults = {
        line: f"{f'Its `{column}`' if column else 'The row'} {rule}."
        for line, column, rule, _ in table.faults.filter(effect=QUARANTINED).reverse().iter_rows()
    }
    nameless = table.rows.filter(pl.col("study_id").is_null())[LINE]
    scans, problems = [], [Problem(line, None, faults[line]) for line in nameless]
    for row in rows.with_columns(repeated=pl.col("study_id").is_duplicated()).iter_rows(named=True):
        try:
            if row[LINE] in faults:
                raise DataRefused(faults[row[LINE]])
            scans.append(_scan(row, given.folder))
        except DataRefused as refusal:
            problems.append(Problem(row[LINE], row["study_id"], str(refusal)))
    return Manifest(scans, problems, strangers=named.height - rows.height)


def _scan(row: dict[str, Any], folder: Path) -> Scan:
    if row["repeated"]:
        raise DataRefused("The patient is on more than one line. Keep one scan for each.")
    if "se_date" in row and row["scan_date"] > row["se_date"]:
        raise DataRefused("The scan was made after the stress echo, so cannot predict from it.")
    image, mask = (_inside(folder, row[role], role) for role in ("image", "mask"))
    return Scan(row[LINE], row["study_id"], image, mask, row["label"])


def _inside(folder: Path, written: str, role: str) -> Path:
    """Only `folder` is watched for changes, and the watch does not follow links to folders."""
    path = folder / written.strip('"').replace("\\", "/").replace("\0", "")
    try:
        holder = (path if path.is_dir() else path.parent).resolve()
    except OSError:
        holder = None
    if holder is None or not holder.is_relative_to(folder.resolve()):
        raise DataRefused(f"The {role} must lie inside `inputs.scans.folder`.")
    if path.name.lower().endswith(_SPLIT_FORMATS):
        raise DataRefused(f"The {role} has a separate header. Save it as one NIfTI or NRRD file.")
    return path
