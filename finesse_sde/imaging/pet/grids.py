"""Reads each scan's grids from one archive or from a folder, as the site's layout describes them.

A file's name may identify a patient, so none is ever put in a message.
"""

import io
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from finesse_sde.core.errors import DataRefused, UsageError
from finesse_sde.extracts.source import header_key
from finesse_sde.settings.pet import Layout

Grids = dict[str, np.ndarray]

MAX_SCAN_BYTES = 50_000_000
MAX_ARCHIVE_BYTES = 8_000_000_000

_NUMBERS = (".npz", ".npy", ".csv", ".tsv", ".txt")
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pdf", ".dcm")
_NOT_PICTURES = "Colours cannot be turned back into values: export the numbers behind the map."


class BadScan(Exception):
    """Why a scan's maps cannot be used. It is worded alike for every scan with that fault."""


def open_grids(path: Path, layout: Layout) -> Callable[[str], Grids]:
    """A reader that takes a scan's ID, and raises `BadScan`."""
    if path.is_dir():
        entries = _by_name(path.iterdir(), str.casefold)
        return lambda scan: _read_scan(_one(entries.get(scan.casefold(), []), "its maps"), layout)
    if not path.is_file():
        raise UsageError(f"{path} does not exist. Paths in a job are relative to the job file.")
    try:
        return _open_archive(path, layout)
    except BadScan as fault:
        raise DataRefused(f"{path.name}: {fault}") from None


def _open_archive(path: Path, layout: Layout) -> Callable[[str], Grids]:
    _refuse_pictures([path])
    arrays = _load_archive(path, MAX_ARCHIVE_BYTES, "The archive")
    if not {"scan_id", "maps"} <= arrays.keys():
        raise BadScan("The archive must hold two arrays, named `scan_id` and `maps`.")
    ids, maps = arrays["scan_id"].ravel(), arrays["maps"]
    _check_shape(maps, (len(ids), len(layout.maps), layout.rings, layout.angles), "`maps`")
    rows = {scan.strip().casefold(): row for row, scan in enumerate(ids.astype(str).tolist())}
    if len(rows) < len(ids):
        raise BadScan("`scan_id` names a scan twice. Give each scan once.")

    def read(scan: str) -> Grids:
        if scan.casefold() not in rows:
            raise BadScan("The archive's `scan_id` does not have this scan.")
        return dict(zip(layout.maps, maps[rows[scan.casefold()]], strict=True))

    return read


def _read_scan(path: Path, layout: Layout) -> Grids:
    shape = (layout.rings, layout.angles)
    if path.is_dir():
        files = _by_name(path.iterdir(), header_key)
        grids = {
            name: _read_array(_one(files.get(header_key(name), []), name), name)
            for name in layout.maps
        }
    elif path.suffix.lower() == ".npz":
        grids = _load_archive(path, MAX_SCAN_BYTES, "Its archive")
    else:
        stack = _read_array(path, "Its file")
        _check_shape(stack, (len(layout.maps), *shape), "Its array")
        grids = dict(zip(layout.maps, stack, strict=True))
    for name in layout.maps:
        if name not in grids:
            raise BadScan(f"Its archive has no array named {name}.")
        _check_shape(grids[name], shape, name)
    return grids


def _by_name(paths: Iterable[Path], key: Callable[[str], str]) -> dict[str, list[Path]]:
    """Files are found in a listing, so that no ID in a table can lead outside the folder."""
    found: dict[str, list[Path]] = {}
    for path in paths:
        is_file = path.suffix.lower() in (*_NUMBERS, *_PICTURES)
        found.setdefault(key(path.stem if is_file else path.name), []).append(path)
    return found


def _one(paths: list[Path], what: str) -> Path:
    _refuse_pictures(paths)
    usable = [path for path in paths if path.suffix.lower() not in _PICTURES]
    if len(usable) != 1:
        raise BadScan(f"There is {'more than one' if usable else 'no'} file for {what}.")
    return usable[0]


def _refuse_pictures(paths: list[Path]) -> None:
    if paths and all(path.suffix.lower() in _PICTURES for path in paths):
        raise BadScan(f"The file is a picture. {_NOT_PICTURES}")


@contextmanager
def _reading(what: str, form: str) -> Iterator[None]:
    try:
        yield
    except ValueError, EOFError, zipfile.BadZipFile, zlib.error:
        raise BadScan(f"{what} cannot be read. It must be {form}.") from None


def _check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise BadScan(f"{what} is over the limit of {limit // 1_000_000:,} MB.")


def _load_archive(path: Path, limit: int, what: str) -> Grids:
    with _reading(what, "a whole .npz file of numbers and text, without Python objects"):
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()), limit, what)
        with np.load(path, allow_pickle=False) as arrays:
            return {name: np.asarray(values) for name, values in arrays.items()}


def _read_array(path: Path, what: str) -> np.ndarray:
    _check_size(path.stat().st_size, MAX_SCAN_BYTES, what)
    content = path.read_bytes()
    if content.startswith((b"\x89PNG", b"\xff\xd8\xff")):
        raise BadScan(f"{what} is a picture. {_NOT_PICTURES}")
    if path.suffix.lower() == ".npy":
        with _reading(what, "a whole .npy file of numbers"):
            return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    with _reading(what, "UTF-8 text with a number in every cell, and no headings"):
        text = content.decode("utf-8-sig").replace('"', "")
        mark = next((mark for mark in ";\t," if mark in text), None)
        # Where something else divides the cells, a comma is a decimal comma.
        lines = (text if mark == "," else text.replace(",", ".")).splitlines()
        # The space tells NumPy's comments from a spreadsheet's #N/A, whose row must not vanish.
        rows = [row for line in lines if (row := line.strip().rstrip(";,")) and row[:2] != "# "]
        if not rows:
            return np.empty((0, 0))
        return np.loadtxt(rows, delimiter=mark, comments=None, ndmin=2)


def _check_shape(array: np.ndarray, expected: tuple[int, ...], what: str) -> None:
    if array.dtype.kind not in "fiu":
        raise BadScan(f"{what} must hold numbers.")
    shape = array.shape
    if shape == expected:
        return
    if shape[-1:] in ((3,), (4,)) and (array.dtype == np.uint8 or len(shape) > len(expected)):
        raise BadScan(f"{what} has the colour channels of a picture. {_NOT_PICTURES}")
    axes = " x ".join(["scans", "maps", "rings", "angles"][-len(expected) :])
    remedy = "Correct the file or `layout`."
    if sorted(shape) == sorted(expected):
        remedy = "Its axes are in another order: transpose it."
    elif len(shape) == 2 and shape[0] == expected[0] + 1:
        remedy = "If it has a row or column of headings, remove them."
    found, wanted = (" x ".join(map(str, sizes)) for sizes in (shape, expected))
    raise BadScan(f"{what} is {found or 'one number'}, and must be {wanted} ({axes}). {remedy}")
