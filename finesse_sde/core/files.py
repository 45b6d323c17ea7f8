"""Writes that are whole or absent, and file hashes."""

import hashlib
import json
import mmap
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import Any

# Large enough that a thread which hashes seldom waits for the interpreter.
_HASHED_AT_ONCE = 16 * 2**20


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary file name beside `path`, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{secrets.token_hex(4)}-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, default=str) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def sha256_file(path: Path, abandoned: Event | None = None) -> str:
    digest, block = hashlib.sha256(), memoryview(mmap.mmap(-1, _HASHED_AT_ONCE))
    with path.open("rb", buffering=0) as file:
        while filled := file.readinto(block):
            if abandoned and abandoned.is_set():
                raise InterruptedError
            digest.update(block[:filled])
    return digest.hexdigest()


def sha256_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def files_under(path: Path) -> list[Path]:
    """The file itself, or every file below a folder, in a fixed order."""
    return [Path(name) for name in names_under(path)]


def names_under(path: Path | str, skipping: str = "") -> Iterator[str]:
    """As `files_under`, for callers that cannot spare the time that a `Path` takes to make."""
    if os.path.isdir(path):  # noqa: PTH112
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            if entry.is_file():
                yield entry.path
            elif entry.is_dir(follow_symlinks=False) and entry.name != skipping:
                yield from names_under(entry.path, skipping)
    elif os.path.exists(path):  # noqa: PTH110
        yield os.fspath(path)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
