"""The pack that awaits checking, as the gate wrote it."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from finesse_sde.core.errors import ReleaseRefused, UsageError
from finesse_sde.core.files import files_under, read_json, sha256_file, sha256_json
from finesse_sde.core.wording import abridged
from finesse_sde.core.workspace import StudyFolder
from finesse_sde.disclosure.pack_format import CLAIMS, FACTS, FORMAT_VERSION, PEOPLE
from finesse_sde.settings.disclosure import DisclosureRules, JobDisclosure

_LEAST_SAFE_DIFFERENCE = 10
WRITE_AGAIN = "The analyst must use `finesse run` to write the pack again."


@dataclass(frozen=True)
class PackFile:
    name: str
    content: bytes
    """Read once, so that the bytes that were checked are the bytes that leave."""
    facts: dict[str, Any]
    """What the gate says of the file. Some of it is for checkers only."""

    @property
    def sha256(self) -> str:
        return self.facts["sha256"]

    @property
    def is_table(self) -> bool:
        return self.name.endswith(".csv")

    @property
    def result(self) -> str:
        """The result that it was made from, which may have made other files too."""
        return self.facts["result"]

    @property
    def sources(self) -> list[str]:
        """The other files whose numbers this one shows."""
        return self.facts["sources"]

    @property
    def sets(self) -> list[str]:
        """The keys of the sets of people behind it."""
        return self.facts["sets"]


@dataclass(frozen=True)
class Pack:
    folder: StudyFolder
    files: dict[str, PackFile]
    rules: dict[str, Any]
    withheld: list[dict[str, str]]
    cohort: str
    """A fingerprint of everyone that it is about."""

    @property
    def id(self) -> str:
        """A short name for exactly these files."""
        return sha256_json({name: file.sha256 for name, file in self.files.items()})[:12]

    @property
    def safe_difference(self) -> int:
        """How many people it must differ by from an earlier release, if it differs at all."""
        return max(_LEAST_SAFE_DIFFERENCE, self.rules["threshold"])

    def require_rules(self, policy: DisclosureRules) -> None:
        try:
            policy.tightened(
                JobDisclosure(**{key: self.rules[key] for key in JobDisclosure.model_fields})
            )
        except UsageError:
            raise ReleaseRefused(
                f"The pack was made under looser rules than the policy now sets. {WRITE_AGAIN}"
            ) from None


def facts_file(folder: StudyFolder) -> Path:
    return folder.restricted / "pack" / FACTS


def people_file(folder: StudyFolder) -> Path:
    return folder.restricted / "pack" / PEOPLE


def claims_file(folder: StudyFolder) -> Path:
    return folder.restricted / "pack" / CLAIMS


def has_pack(folder: StudyFolder) -> bool:
    return facts_file(folder).is_file() and folder.review.is_dir()


def seal_of(folder: StudyFolder) -> str:
    """Covers the gate's facts, which hold each file's hash, and the people and counts behind."""
    paths = (facts_file(folder), people_file(folder), claims_file(folder))
    return sha256_json([path.is_file() and sha256_file(path) for path in paths])


def require_this_version(folder: StudyFolder) -> None:
    """Another version's seal cannot be checked. Facts that cannot be read are left to the seal."""
    with suppress(ValueError, KeyError, TypeError):
        if read_json(facts_file(folder))["format_version"] != FORMAT_VERSION:
            raise ReleaseRefused(
                "Another version of finesse-sde made this pack, so this one cannot check or "
                f"release it. {WRITE_AGAIN} Earlier releases stand, and so do approvals of files "
                "that come out the same."
            )


def load_pack(folder: StudyFolder) -> Pack:
    """Refuses a pack with a file that the gate did not write, or without one that it did."""
    facts = read_json(facts_file(folder))
    listed = {file["file"]: file for file in facts["files"]}
    found = {
        path.relative_to(folder.review).as_posix(): path for path in files_under(folder.review)
    }
    contents = {name: path.read_bytes() for name, path in found.items() if name in listed}
    faults = {
        "added": [name for name in found if name not in listed],
        "removed": [name for name in listed if name not in found],
        "edited": [
            name
            for name, content in contents.items()
            if hashlib.sha256(content).hexdigest() != listed[name]["sha256"]
        ],
    }
    if described := [f"{fault}: {abridged(names)}" for fault, names in faults.items() if names]:
        raise ReleaseRefused(
            f"The pack has changed since the gate wrote it ({'; '.join(described)}). {WRITE_AGAIN}"
        )
    files = {name: PackFile(name, contents[name], file) for name, file in listed.items()}
    return Pack(folder, files, facts["rules"], facts["withheld"], facts["cohort"])
