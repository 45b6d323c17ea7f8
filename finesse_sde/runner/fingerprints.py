"""Hashes of what a step depends on: files, and the code that its action can reach."""

import hashlib
import io
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from threading import Event, Lock

from finesse_sde.core.files import files_under, names_under, sha256_file, sha256_json
from finesse_sde.core.resources import PACKAGE, resource

# Libraries whose upgrade can change a result, under their installed names.
_LIBRARIES = re.compile(
    r"(duckdb|fastexcel|great_expectations|jax|lightgbm|matplotlib|numpy|optax|optuna|pandera"
    r"|polars|pywavelets|scikit_\w+|scipy|shap|simpleitk)-(.+)\.dist-info",
    re.IGNORECASE,
)
_ABSENT = sha256_json([False, [], []])


def signature(path: Path) -> str:
    """Changes whenever a file, or any file in a folder, is written or replaced."""
    stats = [(name, os.stat(name)) for name in names_under(path)]  # noqa: PTH116
    files = [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for name, s in stats]
    # Without `is_dir`, a directory of one file would share that file's remembered hash.
    return sha256_json([path.is_dir(), files])


class FileHashes:
    """SHA-256 of files and folders, remembered by signature so that a rerun reads nothing."""

    def __init__(self, remembered: dict[str, str]) -> None:
        self._remembered = remembered
        self.seen: dict[str, str] = {}
        self._locks: dict[str, Lock] = {}
        self._abandoned = Event()

    def of(self, path: Path) -> str:
        key = signature(path)
        with self._locks.setdefault(key, Lock()):
            if key not in self.seen:
                self.seen[key] = self._remembered.get(key) or self._hash(path)
        return self.seen[key]

    @contextmanager
    def working_ahead(self, paths: Sequence[Path]) -> Iterator[None]:
        """Hash the files among `paths` on a core that the first steps leave idle."""
        pool = ThreadPoolExecutor(1)
        # An error here is met again, and reported, by the step that reads the file.
        for path in paths:
            pool.submit(lambda file: file.is_file() and self.of(file), path)
        try:
            yield
        finally:
            self._abandoned.set()
            pool.shutdown(cancel_futures=True)
            self._abandoned.clear()

    def _hash(self, path: Path) -> str:
        if path.is_file():
            return sha256_file(path, self._abandoned)
        return hash_directory_listing(path, hash_files(path)) if path.exists() else _ABSENT


def hash_files(path: Path) -> dict[Path, str]:
    """Return the SHA-256 of `path`, or of each file below it."""
    files = files_under(path)
    if len(files) == 1:
        return {files[0]: sha256_file(files[0])}
    with ThreadPoolExecutor() as pool:
        return dict(zip(files, pool.map(sha256_file, files), strict=True))


def hash_directory_listing(directory: Path, digests: Mapping[Path, str]) -> str:
    """Return the digest of `directory` from those of its files, in the order of `files_under`."""
    names = [file.relative_to(directory).as_posix() for file in digests]
    return sha256_json([True, names, list(digests.values())])


@cache
def library_versions() -> dict[str, str]:
    """Read from folder names, which is ten times quicker than `importlib.metadata`."""
    folders = [entry for entry in reversed(sys.path) if entry and Path(entry).is_dir()]
    found = (_LIBRARIES.fullmatch(info.name) for folder in folders for info in os.scandir(folder))
    return dict(sorted({match[1].lower(): match[2] for match in found if match}.items()))


@cache
def code_hash(action: str) -> str:
    """Covers the action's module, each subpackage that it reaches, and their SQL and schemas."""
    reached: set[Path] = set()
    waiting = [_unit(*action.partition(":")[0].split(".")[1:3])]
    while waiting:
        unit = waiting.pop()
        if unit not in reached:
            reached.add(unit)
            waiting += _read_unit(unit)[1]
    return sha256_json([sorted(_read_unit(unit)[0] for unit in reached), library_versions()])


@cache
def _unit(package: str, module: str = "") -> Path:
    """Steps are independent modules; any other subpackage counts as a whole."""
    return (
        PACKAGE / "steps" / f"{module}.py" if package == "steps" and module else PACKAGE / package
    )


@cache
def _read_unit(unit: Path) -> tuple[str, list[Path]]:
    """The hash of a module or folder, and the others that it uses."""
    content = b"\0".join(map(_bytes_of, names_under(unit, skipping="__pycache__")))
    imported = set(re.findall(rb" finesse_sde\.(\w+)\.?(\w*)", content))
    bundled = set(re.findall(rb'resource\("(sql|schemas)"', content))
    uses = [_unit(package.decode(), module.decode()) for package, module in imported]
    return hashlib.sha256(content).hexdigest(), uses + [resource(name.decode()) for name in bundled]


def _bytes_of(name: str) -> bytes:
    with io.FileIO(name) as file:
        return file.readall()
