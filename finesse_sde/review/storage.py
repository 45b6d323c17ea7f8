"""What the trail, the ledger and releases share: locks, writes and format versions."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from finesse_sde.core.errors import UsageError
from finesse_sde.core.files import remove
from finesse_sde.core.new_files import make_folder
from finesse_sde.core.permissions import restrict_access

LOCK_WAIT_SECONDS = 300


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait for sole use of a folder. The operating system frees it if the process is killed.

    The folder and its contents are closed to other accounts.
    """
    import filelock  # Slow to import, and `finesse status` takes no lock.

    make_folder(folder)
    restrict_access(folder)
    try:
        with filelock.FileLock(folder / ".lock", timeout=LOCK_WAIT_SECONDS, poll_interval=0.01):
            try:
                yield
            finally:
                restrict_access(folder, recheck_contents=True)
    except filelock.Timeout:
        raise UsageError(f"Another command is holding {folder}. Try again later.") from None


def require_known_format(stored: Mapping[str, Any], newest: int, what: str) -> None:
    if stored["format_version"] > newest:
        raise UsageError(f"{what} was written by a later finesse-sde. Upgrade to open it.")


@contextmanager
def folder_appearing(folder: Path, contents: Mapping[str, bytes]) -> Iterator[None]:
    """Write a new folder under a hidden name, and give it its own if the block succeeds.

    The caller holds a lock, so any other hidden folder was left by a process that was killed.
    """
    for stale in folder.parent.glob(".partial-*"):
        remove(stale)
    partial = folder.with_name(f".partial-{folder.name}")
    try:
        for name, content in contents.items():
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            with (partial / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        yield
        partial.rename(folder)
    finally:
        remove(partial)


def json_bytes(value: Any) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()
