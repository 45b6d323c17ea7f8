"""A journal of the files that we wrote, so that only those are removed or overwritten."""

import hashlib
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import datetime
from functools import cached_property
from pathlib import Path

from finesse_sde.core.errors import UsageError
from finesse_sde.core.files import remove, sha256_file, write_text
from finesse_sde.core.workspace import StudyFolder

EDITED = "edited"
"""The directory, in each zone, to which a user's changes are moved."""

_JOURNAL = ".written"
_DISCARDED = ".discarded"
# Only the gate may add to review/, and the queries read extracts/ by file pattern.
_EXCLUSIVE_PREFIXES = ("review/", "restricted/extracts/")


def list_entries(path: Path) -> Iterator[Path]:
    """Yield `path`, or every file and symbolic link below it."""
    if path.is_dir() and not path.is_symlink():
        for child in sorted(path.iterdir()):
            yield from list_entries(child)
    elif os.path.lexists(path):
        yield path


class WrittenFiles:
    """Installs and discards outputs under `folder.root`. The caller holds the zone's lock.

    An output that was edited is moved to `edited/`. A file that a user added, or that is among
    `input_paths`, stays where it is.
    """

    def __init__(
        self,
        folder: StudyFolder,
        input_paths: Collection[Path] = (),
        journal_zone: str = "restricted",
        hash_file: Callable[[Path], str] = sha256_file,
    ) -> None:
        self._root = folder.root
        self._journal = folder.root / journal_zone / _JOURNAL
        self._input_paths = input_paths
        self._hash_file = hash_file
        self.notices: list[str] = []

    @property
    def is_empty(self) -> bool:
        return not self._journal.is_file()

    def get_digest(self, path: Path) -> str | None:
        """Return the SHA-256 of what we last wrote to `path`, if we wrote there."""
        return self._digests.get(self._get_key(path))

    def is_unedited(self, path: Path) -> bool:
        return path.is_file() and self.get_digest(path) == self._hash_file(path)

    def is_input(self, path: Path) -> bool:
        return any(path.resolve().is_relative_to(each) for each in self._inputs_in_root)

    def is_exclusive(self, path: Path) -> bool:
        """Whether `path` lies in a directory that may hold our files only."""
        return f"{path.relative_to(self._root).as_posix()}/".startswith(_EXCLUSIVE_PREFIXES)

    def record(self, digests: Mapping[Path, str]) -> None:
        """Call this before the files appear, so that a kill leaves none of them unrecorded."""
        entries = {self._get_key(path): digest for path, digest in digests.items()}
        if changed := dict(entries.items() - self._digests.items()):
            self._journal.parent.mkdir(parents=True, exist_ok=True)
            with self._journal.open("a", encoding="ascii") as journal:
                journal.write(_format_entries(changed))
            self._digests.update(changed)

    def compact(self) -> None:
        """Drop superseded journal entries, once they are the majority."""
        if "_digests" in vars(self) and self._journal.is_file():
            text = _format_entries(self._digests)
            if self._journal.stat().st_size > 2 * len(text):
                write_text(self._journal, text)

    def refuse_to_replace_inputs(self, target: Path, paths: Collection[Path]) -> None:
        """`paths` are the files of the output `target`."""
        displaced = [*paths, *(list_entries(target) if self.is_exclusive(target) else [])]
        for path in filter(self.is_input, displaced):
            raise UsageError(
                f"{path} is an input of this job, and the job would replace it with an output. "
                f"Copy it out of {self._root} and name the copy in the job, or change `name`."
            )

    def install(self, staged: Path, target: Path, digests: Mapping[Path, str]) -> None:
        """Replace the output `target` with `staged`, whose files' final paths key `digests`."""
        self.discard(target)
        if os.path.lexists(target) and not (staged.is_dir() and target.is_dir()):
            digests = {target: ""} | dict(digests)
        for path, digest in digests.items():
            if os.path.lexists(path) and not (path.is_file() and self._hash_file(path) == digest):
                self.set_aside(path)
        self.record(digests)
        moves = [(staged, target)]
        if target.is_dir():
            moves = [(staged / path.relative_to(target), path) for path in digests]
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            source.replace(destination)

    def discard(self, target: Path) -> None:
        """Remove what we wrote at or below `target`."""
        unedited, has_other_files = [], False
        for path in list(list_entries(target)):
            is_added = self.get_digest(path) is None
            if self.is_input(path) or (is_added and not self.is_exclusive(path)):
                has_other_files = True
            elif not is_added and self.is_unedited(path):
                unedited.append(path)
            else:
                self.set_aside(path)
        if has_other_files or not target.is_dir():
            for path in unedited:
                path.unlink()
        else:
            # Renamed first, so that a kill cannot leave half a directory in place.
            discarded = self._get_zone(target) / _DISCARDED
            remove(discarded)
            remove(target.rename(discarded))

    def remove_discarded(self) -> None:
        """Finish a `discard` that was killed."""
        for zone in ("identifiable", "restricted"):
            remove(self._root / zone / _DISCARDED)

    def set_aside(self, path: Path) -> None:
        """Move a user's version of `path` to `edited/`, and say so."""
        relative = path.relative_to(self._root)
        zone = self._get_zone(path)
        inner = path.relative_to(zone) if path.is_relative_to(zone) else relative
        stamp = f"{datetime.now():%Y%m%d-%H%M%S}"
        destination, copy_number = zone / EDITED / stamp / inner, 1
        while os.path.lexists(destination):
            copy_number += 1
            destination = zone / EDITED / f"{stamp}-{copy_number}" / inner
        destination.parent.mkdir(parents=True, exist_ok=True)
        path.rename(destination)
        notice = (
            f"{self.describe_path(relative)} is not as finesse wrote it, so it was moved to "
            f"{self.describe_path(destination.relative_to(self._root))}. Edits to an output are "
            "never read: make corrections in the job's inputs."
        )
        self.notices.append(notice)
        print(f"warning {notice}", file=sys.stderr)

    @staticmethod
    def describe_path(path: Path) -> str:
        """Omit a file name with a run of digits, which may be a patient's ID."""
        if not re.search(r"\d{7}|^\d{5}-", path.name):
            return path.as_posix()
        return (path.parent / f"*{path.suffix}").as_posix()

    def _get_zone(self, path: Path) -> Path:
        zone = path.relative_to(self._root).parts[0]
        return self._root / ("restricted" if zone == "review" else zone)

    def _get_key(self, path: Path) -> str:
        # Hashed, because the name of a patient's page holds their study ID.
        relative = path.relative_to(self._root).as_posix()
        return hashlib.sha256(os.fsencode(relative)).hexdigest()[:24]

    @cached_property
    def _digests(self) -> dict[str, str]:
        if not self._journal.is_file():
            return {}
        lines = self._journal.read_text("ascii", errors="replace").splitlines()
        return {key: digest for key, _, digest in (line.partition(" ") for line in lines) if key}

    @cached_property
    def _inputs_in_root(self) -> list[Path]:
        root = self._root.resolve()
        return [path for path in map(Path.resolve, self._input_paths) if root in path.parents]


def _format_entries(digests: Mapping[str, str]) -> str:
    # Each entry starts its own line, in case a kill cut the previous one short.
    return "".join(f"\n{key} {digest}" for key, digest in digests.items())
