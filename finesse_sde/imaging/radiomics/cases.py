"""Each patient's features, kept so that only new or changed scans are measured again."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from finesse_sde.core.errors import DataRefused, is_out_of_memory
from finesse_sde.core.files import (
    files_under,
    read_json,
    sha256_file,
    sha256_json,
    write_json,
)
from finesse_sde.imaging.radiomics.cache import case_file
from finesse_sde.imaging.radiomics.features import extract
from finesse_sde.settings.ccta import Extraction

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Scan:
    line: int
    study_id: str
    image: Path
    mask: Path
    label: float | None


@dataclass(frozen=True)
class Problem:
    line: int
    study_id: str | None
    text: str


@dataclass(frozen=True)
class Case:
    scan: Scan
    source: str
    """A hash of the image, the mask, the settings and the software."""
    features: dict[str, float]
    grey_levels: dict[str, int]
    voxels: int
    spacing: list[float]


@dataclass(frozen=True)
class CaseCache:
    folder: Path
    settings: Extraction
    software: str

    def measure(self, scan: Scan) -> Case | Problem:
        """From the cache if it is current."""
        settings = self.settings.model_copy(update={"label": scan.label or self.settings.label})
        try:
            contents = [sorted(map(sha256_file, files_under(p))) for p in (scan.image, scan.mask)]
        except OSError:
            return Problem(scan.line, scan.study_id, "The image or mask cannot be opened.")
        source = sha256_json([contents, settings.model_dump(), self.software])
        found = self._stored(scan.study_id, source)
        if found is None:
            try:
                features = extract(scan.image, scan.mask, settings)
            except DataRefused as error:
                return Problem(scan.line, scan.study_id, str(error))
            except (ValueError, TypeError, RuntimeError) as error:
                if is_out_of_memory(error):
                    raise
                # A library's own message may quote the file's name or its header.
                text = f"The scan could not be measured ({type(error).__name__}). Check its files."
                return Problem(scan.line, scan.study_id, text)
            found = {
                "features": dict(features),
                "grey_levels": features.grey_levels,
                "voxels": features.voxels,
                "spacing": features.spacing,
            }
            entry = {"format_version": FORMAT_VERSION, "source": source, "case": found}
            write_json(case_file(self.folder, scan.study_id), entry)
        return Case(scan, source, **found)

    def _stored(self, study_id: str, source: str) -> dict[str, Any] | None:
        try:
            entry = read_json(case_file(self.folder, study_id))
            return entry["case"] if entry["source"] == source else None
        except FileNotFoundError, ValueError, KeyError:
            return None
