"""Zip archives. A member has the path `archive.zip/member`, and is streamed, never unpacked."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import NoReturn, cast

from finesse_sde.core.errors import DataRefused, located

MAX_MEMBER_COUNT = 2_000
MAX_UNPACKED_BYTES = 500 * 10**9
MAX_COMPRESSION_RATIO = 200
# The ratio is limited only in an archive that unpacks to more than this.
_SMALL_UNPACKED_BYTES = 10**8

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".ods")
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
_DOCUMENTATION = re.compile(r"read_?me|\.(pdf|docx?|html?|md)$", re.IGNORECASE)
# Office's lock files, Spark's markers, and what download tools leave beside a delivery.
_AUXILIARY = re.compile(
    r"^(\.|~\$|_SUCCESS$|_(started|committed)_)|\.(md5|sha1|sha256|bak|tmp)$", re.IGNORECASE
)


def is_auxiliary_file(name: str) -> bool:
    return bool(_AUXILIARY.search(name))


def list_members(path: Path) -> list[str] | None:
    """Return the names of the data files in a zip archive, or None for any other kind of file."""
    with path.open("rb") as file:
        if file.read(4) != b"PK\x03\x04" or path.suffix.lower() in _WORKBOOK_SUFFIXES:
            return None
    with _open_archive(path) as archive:
        members = archive.infolist()
    if any(member.filename in _WORKBOOK_MEMBERS for member in members):
        return None
    _check_limits(path, members)
    names = []
    for member in members:
        name = PurePosixPath(member.filename)
        if ".." in name.parts or PureWindowsPath(member.filename).anchor:
            _refuse(path, "A member's name leads outside the zip archive.", "Create it again.")
        if not (
            member.is_dir() or is_auxiliary_file(name.name) or _DOCUMENTATION.search(name.name)
        ):
            names.append(name.as_posix())
    if len(set(names)) < len(names):
        _refuse(path, "Two members of the zip archive have one name.", "Create it again.")
    return sorted(names)


def find_archive(path: Path) -> Path | None:
    """Return the file that `path` continues into, as `delivery.zip` for `delivery.zip/a.txt`."""
    return next((parent for parent in path.parents if parent.is_file()), None)


@contextmanager
def open_binary(path: Path) -> Iterator[BufferedIOBase]:
    """Open a file, or a member that `list_members` has listed, for reading."""
    archive_path = None if path.is_file() else find_archive(path)
    if archive_path is None:
        with path.open("rb") as file:
            yield file
        return
    with _open_archive(archive_path) as archive:
        member = next(m for m in archive.infolist() if archive_path / m.filename == path)
        try:
            stream = archive.open(member)
        except RuntimeError:
            _refuse(
                archive_path,
                "The zip archive has a password, or a compression method such as Deflate64.",
                "Unpack it where identifiable data may be stored, and give the files as `path`.",
            )
        with stream:
            yield cast(BufferedIOBase, stream)


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, NotImplementedError:
        problem = "The zip archive is damaged or was cut short."
        _refuse(path, problem, "Copy or request the file again.")


def _check_limits(path: Path, members: list[zipfile.ZipInfo]) -> None:
    """`zipfile` reads no more than a member's declared size, so the declared sizes are a bound."""
    unpacked_bytes = sum(member.file_size for member in members)
    ratio_limit = max(_SMALL_UNPACKED_BYTES, MAX_COMPRESSION_RATIO * path.stat().st_size)
    if len(members) > MAX_MEMBER_COUNT or unpacked_bytes > min(MAX_UNPACKED_BYTES, ratio_limit):
        _refuse(
            path,
            f"The zip archive has more than {MAX_MEMBER_COUNT:,} members, or unpacks to more than "
            f"{MAX_UNPACKED_BYTES // 10**9} GB or {MAX_COMPRESSION_RATIO} times its size.",
            "Check that this is the right file, or split it.",
        )


def _refuse(path: Path, problem: str, remedy: str) -> NoReturn:
    raise DataRefused(located(problem, remedy, file=path.name)) from None
