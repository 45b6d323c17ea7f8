"""Who has been in a cohort file for NHS England, stored as digests that name nobody."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from finesse_sde.core.files import read_json, write_json
from finesse_sde.core.workspace import StudyFolder

FORMAT_VERSION = 1


def hash_study_id(study_id: str) -> str:
    return hashlib.sha256(study_id.lower().encode()).hexdigest()[:24]


@dataclass
class CohortHistory:
    path: Path
    date_format: str | None = None
    """The format of the dates in the latest cohort file."""
    is_checked: dict[str, bool] = field(default_factory=dict)
    """By digest of study ID: whether the person was added after the national opt-out check."""
    request_digests: set[str] = field(default_factory=set)
    """The SHA-256 of each request for that check, which must not come back as its reply."""

    @classmethod
    def load(cls, folder: StudyFolder) -> Self:
        path = folder.identifiable / "cohort_history.json"
        if not path.is_file():
            return cls(path)
        stored = read_json(path)
        return cls(path, stored["date_format"], stored["checked"], set(stored["requests"]))

    def add_people(self, study_ids: Iterable[str], is_checked: bool) -> None:
        for digest in map(hash_study_id, study_ids):
            self.is_checked[digest] = is_checked or self.is_checked.get(digest, False)

    def save(self) -> None:
        write_json(
            self.path,
            {
                "format_version": FORMAT_VERSION,
                "date_format": self.date_format,
                "requests": sorted(self.request_digests),
                "checked": self.is_checked,
            },
        )
