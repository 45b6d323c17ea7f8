"""Creates files in a user's folder: all of them or none, and never over what is there."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from finesse_sde.core.errors import UsageError


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError, NotADirectoryError:
        raise UsageError(f"{folder} cannot be a folder, because a file is in its way.") from None


@contextmanager
def creating(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield a draft folder, whose `names` move into `folder` if the block succeeds."""
    make_folder(folder)
    _refuse_existing(folder, names)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as draft:
        yield Path(draft)
        _refuse_existing(folder, names)
        for name in names:
            make_folder((folder / name).parent)
            Path(draft, name).rename(folder / name)


def write_secret(path: Path, text: str) -> None:
    """Write a new file that only its owner may read, from the moment that it exists."""
    with creating(path.parent, [path.name]) as draft:
        descriptor = os.open(draft / path.name, os.O_WRONLY | os.O_CREAT, 0o600)
        with os.fdopen(descriptor, "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(descriptor)


def _refuse_existing(folder: Path, names: Sequence[str]) -> None:
    for name in names:
        path = folder / name
        if path.exists() or path.is_symlink():
            raise UsageError(f"{path} already exists, so nothing was written. Choose another path.")
