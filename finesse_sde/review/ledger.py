"""The ledger: a folder for each release, with keyed digests of the people behind its files."""

import hashlib
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from json import JSONDecodeError
from pathlib import Path
from typing import Any

from finesse_sde.core.errors import ReleaseRefused
from finesse_sde.core.files import read_json, sha256_file, sha256_json, write_text
from finesse_sde.review.storage import folder_appearing, json_bytes, require_known_format
from finesse_sde.review.trail import Trail
from finesse_sde.settings.policy import Policy

FORMAT_VERSION = 2

_ENTRY, _PEOPLE, _CLAIMS, _KEY = "entry.json", "people.npz", "claims.json", "key"


@dataclass(frozen=True)
class Release:
    """One entry in a ledger."""

    folder: Path
    name: str
    job: str
    time: str
    files: dict[str, dict[str, Any]]
    """Each file's `sha256`, and the keys of the `sets` of people behind it."""
    people_sha256: str
    key_check: str
    cohort: str = ""
    """The pack's fingerprint of everyone in it. Format 1 has neither this nor claims."""
    claims_sha256: str = ""

    def key(self) -> bytes:
        key = _read_key(self.folder.parent)
        if key is None or _check_of(key) != self.key_check:
            raise damaged(self.folder.parent, "its key is missing or has changed")
        return key

    def people_file(self) -> Path:
        return self._verified(_PEOPLE, self.people_sha256)

    def claims(self) -> bytes:
        """What its counts told their readers, for the joint audit."""
        return self._verified(_CLAIMS, self.claims_sha256).read_bytes()

    def verify(self) -> None:
        self.key()
        self.people_file()
        if self.cohort:
            self.claims()

    def content(self, name: str) -> bytes:
        """A table as it was released."""
        return self._verified(f"tables/{name}", self.files[name]["sha256"]).read_bytes()

    def _verified(self, name: str, sha256: str) -> Path:
        path = self.folder / name
        if not path.is_file() or sha256_file(path) != sha256:
            raise damaged(self.folder.parent, f"{self.folder.name}/{name} is missing or altered")
        return path


def earlier_releases(workspace: Path, policy: Policy, trail: Trail) -> list[Release]:
    """Oldest first. A workspace's own ledger still counts once the machine has one."""
    ledgers = dict.fromkeys([(workspace / "ledger").resolve(), policy.ledger.resolve()])
    releases = [release for ledger in ledgers for release in read_ledger(ledger)]
    held = {sha256_file(release.folder / _ENTRY) for release in releases}
    for entry in trail.entries:
        if entry["action"] == "ledger" and entry["details"]["sha256"] not in held:
            release = entry["details"]["release"]
            raise damaged(policy.ledger, f"its entry for {release} is missing or altered")
    return releases


def read_ledger(ledger: Path) -> list[Release]:
    try:
        folders = sorted(path for path in ledger.iterdir() if path.name.isdecimal())
    except FileNotFoundError:
        return []
    releases = []
    for number, folder in enumerate(folders, 1):
        try:
            entry = read_json(ledger / _folder_name(number) / _ENTRY)
            require_known_format(entry, FORMAT_VERSION, "The ledger")
            del entry["format_version"]
            releases.append(Release(folder, **entry))
        except FileNotFoundError, KeyError, TypeError, JSONDecodeError, UnicodeError:
            raise damaged(ledger, f"entry {number} is missing or unreadable") from None
    return releases


def key_for_writing(ledger: Path) -> bytes:
    """Made at the first release. Call it while the ledger is locked."""
    if releases := read_ledger(ledger):
        return releases[-1].key()
    if key := _read_key(ledger):
        return key
    key = secrets.token_bytes(32)
    write_text(ledger / _KEY, key.hex() + "\n")
    return key


def add_entry(
    ledger: Path,
    entry: Mapping[str, Any],
    people: bytes,
    claims: bytes,
    tables: Mapping[str, bytes],
) -> str:
    """Add an entry whole or not at all, while the ledger is locked. Returns its hash."""
    folder = ledger / _folder_name(len(read_ledger(ledger)) + 1)
    stored = {
        "format_version": FORMAT_VERSION,
        **entry,
        "people_sha256": hashlib.sha256(people).hexdigest(),
        "claims_sha256": hashlib.sha256(claims).hexdigest(),
        "key_check": _check_of(key_for_writing(ledger)),
    }
    contents = {f"tables/{name}": content for name, content in tables.items()}
    contents |= {_PEOPLE: people, _CLAIMS: claims, _ENTRY: json_bytes(stored)}
    with folder_appearing(folder, contents):
        pass
    return sha256_file(folder / _ENTRY)


def damaged(ledger: Path, fault: str) -> ReleaseRefused:
    return ReleaseRefused(
        f"The ledger in {ledger} is damaged: {fault}. Nothing can be released until the TRE "
        "restores it from a backup."
    )


def _folder_name(number: int) -> str:
    return f"{number:06d}"


def _read_key(ledger: Path) -> bytes | None:
    try:
        return bytes.fromhex((ledger / _KEY).read_text(encoding="ascii"))
    except FileNotFoundError, ValueError:
        return None


def _check_of(key: bytes) -> str:
    return sha256_json(["ledger key", key.hex()])[:16]
