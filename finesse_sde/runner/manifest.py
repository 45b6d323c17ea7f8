"""The record of what each finished step read and wrote, from which staleness follows."""

import platform
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from finesse_sde import __version__
from finesse_sde.core.files import files_under, read_json, sha256_json, write_json
from finesse_sde.core.workspace import StudyFolder
from finesse_sde.core.written_files import WrittenFiles
from finesse_sde.runner.fingerprints import (
    FileHashes,
    code_hash,
    hash_directory_listing,
    library_versions,
)
from finesse_sde.runner.step import Step

FORMAT_VERSION = 1

_REASONS = {
    "inputs": "an input changed",
    "settings": "its settings changed",
    "code": "the software changed",
    "needs": "an earlier step's output changed",
}


class Manifest:
    def __init__(self, folder: StudyFolder, input_paths: Sequence[Path] = ()) -> None:
        self._folder = folder
        try:
            stored = read_json(folder.manifest)
            self.steps: dict[str, dict[str, Any]] = stored["steps"]
            self.hashes = FileHashes(stored["hashes"])
        except FileNotFoundError, ValueError, KeyError:
            # With no readable record, nothing on disk is trusted and every step runs.
            self.steps, self.hashes = {}, FileHashes({})
        self.written = WrittenFiles(folder, input_paths, hash_file=self.hashes.of)

    def save(self) -> None:
        versions = {"finesse_sde": __version__, "python": platform.python_version()}
        write_json(
            self._folder.manifest,
            {
                "format_version": FORMAT_VERSION,
                "job": self._folder.name,
                "versions": versions | library_versions(),
                "steps": self.steps,
                "hashes": self.hashes.seen.copy(),
            },
        )

    def causes(self, step: Step) -> dict[str, Any]:
        """Everything that decides what the step writes."""
        return {
            "settings": dict(step.settings),
            "code": code_hash(step.action),
            "needs": {name: sha256_json(self.steps[name]["outputs"]) for name in step.needs},
            "inputs": {label: self.hashes.of(path) for label, path in step.inputs.items()},
        }

    def why_stale(self, step: Step) -> str | None:
        """None if the step is up to date. The steps that it needs must be."""
        record = self.steps.get(step.name)
        if record is None:
            return "it has not run"
        for cause, value in self.causes(step).items():
            if sha256_json(value) != sha256_json(record[cause]):
                return _REASONS[cause]
        if not all(self._is_intact(name, digest) for name, digest in record["outputs"].items()):
            return "an output is missing or was altered"
        return None

    def _is_intact(self, output: str, digest: str) -> bool:
        """Whether our files in `output` match `digest`, whatever a user has added beside them."""
        path = self._folder.root / output
        if self.hashes.of(path) == digest:
            return True
        if not path.is_dir() or self.written.is_exclusive(path):
            return False
        files = [file for file in files_under(path) if self.written.get_digest(file) is not None]
        return hash_directory_listing(path, {f: self.hashes.of(f) for f in files}) == digest

    def output_hashes(self, outputs: Iterable[str]) -> dict[str, str]:
        return {name: self.hashes.of(self._folder.root / name) for name in sorted(outputs)}

    def dependants(self, name: str) -> list[str]:
        """The recorded steps that were built on this one, however indirectly."""
        found = [name]
        for earlier in found:
            found += [
                later
                for later, record in self.steps.items()
                if earlier in record["needs"] and later not in found
            ]
        return found[1:]

    def states(self, steps: Sequence[Step]) -> dict[str, str | None]:
        """Why each step would run, or None, without running any."""
        states: dict[str, str | None] = {}
        for step in steps:
            waits = step.name in self.steps and any(states[name] for name in step.needs)
            states[step.name] = "an earlier step must run" if waits else self.why_stale(step)
        return states
