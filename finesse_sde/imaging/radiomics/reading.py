"""Reads an image and its mask. A message never names a file, since names identify patients."""

import gzip
import math
import os
import re
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from finesse_sde.core.errors import DataRefused, is_out_of_memory

MAX_IMAGE_VOXELS = 600_000_000
GRID_TOLERANCE = 0.05
"""In voxels. It absorbs the rounding in a header, and is not a setting."""
_VALUES_LISTED = 12
_SCOUT_IMAGES = 2
_NIFTI_FLOAT_TYPES = (16, 64)
_POSITION = "0020|0032"
_STREAMS = threading.Lock()


def read_volume(path: Path, role: str) -> sitk.Image:
    """A file in any format that ITK knows, or a folder that holds a DICOM series."""
    if not path.exists():
        raise DataRefused(f"The {role} was not found. Check its path.")
    try:
        with _silenced():
            volume = _read_series(path, role) if path.is_dir() else _read_file(path, role)
    except (RuntimeError, OSError, EOFError, zlib.error) as error:
        if is_out_of_memory(error):
            raise MemoryError from None
        volume = None
    # Raised out here, so that ITK's message, which quotes the path, is not chained to ours.
    if volume is None:
        raise DataRefused(
            f"The {role} cannot be read. It must be a whole NIfTI or NRRD file, or a folder of "
            "DICOM slices."
        )
    return _checked(volume, role)


def oriented(volume: sitk.Image, like: sitk.Image | None = None) -> sitk.Image:
    """The same voxels with their axes ordered as another's are, or else as DICOM's."""
    orientation_of = sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines
    wanted = "LPS" if like is None else orientation_of(like.GetDirection())
    if orientation_of(volume.GetDirection()) == wanted:
        return volume
    return sitk.DICOMOrient(volume, wanted)


def read_region(path: Path, image: sitk.Image, label: float | None) -> np.ndarray:
    """Which of the image's voxels the mask marks, indexed by z, y and x."""
    mask = oriented(read_volume(path, "mask"), like=image)
    marked = _labelled(sitk.GetArrayViewFromImage(mask), label)
    start = _place_on_grid(mask, image)
    shape = image.GetSize()[::-1]
    if marked.shape == shape and not start.any():
        return marked
    first, last = np.clip(start, 0, shape), np.clip(start + marked.shape, 0, shape)
    shared = marked[
        tuple(map(slice, np.maximum(first - start, 0), np.maximum(last - start, 0), strict=True))
    ]
    if np.count_nonzero(shared) < np.count_nonzero(marked):
        raise DataRefused(
            "The mask reaches outside the image. Check that it was drawn on this scan, and that "
            "no slices are missing."
        )
    region = np.zeros(shape, bool)
    region[tuple(map(slice, first, last, strict=True))] = shared
    return region


@contextmanager
def _silenced() -> Iterator[None]:
    """ITK, GDCM and niftilib print paths and header fields straight to the process's streams."""
    with _STREAMS, Path(os.devnull).open("wb") as sink:
        kept = {stream: os.dup(stream) for stream in (1, 2)}
        try:
            for stream in kept:
                os.dup2(sink.fileno(), stream)
            yield
        finally:
            for stream, copy in kept.items():
                os.dup2(copy, stream)
                os.close(copy)


def _file_reader(path: Path, role: str, slices: int = 1) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    if math.prod(reader.GetSize()) * reader.GetNumberOfComponents() * slices > MAX_IMAGE_VOXELS:
        raise DataRefused(f"The {role} has over {MAX_IMAGE_VOXELS:,} voxels. Crop it to the heart.")
    return reader


def _read_file(path: Path, role: str) -> sitk.Image:
    reader = _file_reader(path, role)
    if not reader.HasMetaDataKey("vox_offset"):
        return reader.Execute()
    # ITK silently reads as 0 whatever a NIfTI file lacks, and each NaN or infinity.
    start, bits, datatype = (
        int(float(reader.GetMetaData(key))) for key in ("vox_offset", "bitpix", "datatype")
    )
    byte_count = math.prod(reader.GetSize()) * bits // 8
    with _open_nifti(path, ".hdr") as file:
        byte_order = "<" if file.read(1) != b"\0" else ">"  # The header starts with its size.
    with _open_nifti(path, ".img") as file:
        if file.seek(0, os.SEEK_END) < start + byte_count:
            raise EOFError
        if role != "image" or datatype not in _NIFTI_FLOAT_TYPES:
            return reader.Execute()
        file.seek(start)
        is_finite = np.isfinite(np.frombuffer(file.read(byte_count), f"{byte_order}f{bits // 8}"))
    volume = reader.Execute()
    if is_finite.all():
        return volume
    values = sitk.GetArrayFromImage(volume)
    values[~is_finite.reshape(values.shape)] = np.nan
    restored = sitk.GetImageFromArray(values, isVector=False)
    restored.CopyInformation(volume)
    return restored


def _open_nifti(path: Path, suffix: str) -> BufferedIOBase:
    """Open a single-file image, or the file of a .hdr and .img pair that has `suffix`."""
    path = path.with_name(re.sub(r"\.(hdr|img)(?=(\.gz)?$)", suffix, path.name))
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _read_series(folder: Path, role: str) -> sitk.Image:
    reader = sitk.ImageSeriesReader()
    found = [
        reader.GetGDCMSeriesFileNames(str(folder), series)
        for series in reader.GetGDCMSeriesIDs(str(folder))
    ]
    stacks = [files for files in found if len(files) > _SCOUT_IMAGES] or found
    if len(stacks) != 1:
        raise DataRefused(
            f"The {role}'s folder holds {len(stacks) or 'no'} DICOM series. Name the folder that "
            "holds the slices of one series."
        )
    first = _file_reader(Path(stacks[0][0]), role, slices=len(stacks[0]))
    if len(stacks[0]) == 1:
        return first.Execute()
    reader.SetFileNames(stacks[0])
    reader.MetaDataDictionaryArrayUpdateOn()
    volume = reader.Execute()
    # ITK spreads the slices evenly, wherever their headers put them.
    for index in range(len(stacks[0])):
        stated = [float(each) for each in reader.GetMetaData(index, _POSITION).split("\\")]
        if math.dist(volume.TransformPhysicalPointToContinuousIndex(stated), (0, 0, index)) > 0.25:
            raise DataRefused(
                f"The {role}'s slices are not evenly spaced. Some are missing or tilted, or the "
                "series holds more than one cardiac phase."
            )
    return volume


def _checked(volume: sitk.Image, role: str) -> sitk.Image:
    if volume.GetDimension() == 4 and volume.GetSize()[3] == 1:
        volume = volume[:, :, :, 0]
    if volume.GetNumberOfComponentsPerPixel() > 1 or volume.GetDimension() > 3:
        raise DataRefused(
            f"The {role} has several colours, layers or phases. Save the one that is wanted as a "
            "volume of its own."
        )
    if volume.GetDimension() < 3 or (role == "image" and volume.GetDepth() == 1):
        raise DataRefused(f"The {role} is one slice. Give a volume, or a DICOM series' folder.")
    return volume


def _labelled(values: np.ndarray, label: float | None) -> np.ndarray:
    wanted = 1 if label is None else label
    if values.dtype.kind == "f":
        # Close enough that a label can be copied from the message below.
        marked = (values > wanted * 0.999) & (values < wanted * 1.001)
    else:
        marked = values == (int(wanted) if wanted == int(wanted) else wanted)
    count = np.count_nonzero(marked)
    if count and (label is not None or count == np.count_nonzero(values)):
        return marked
    present = np.unique(values[values != 0])
    if not len(present):
        raise DataRefused("The mask is empty: every voxel is 0.")
    listed = ", ".join(f"{value:g}" for value in present[:_VALUES_LISTED])
    if len(present) > _VALUES_LISTED:
        listed += f" and {len(present) - _VALUES_LISTED:,} other values"
    problem = "The mask holds" if label is None else f"The mask has no label {label:g}. It holds"
    raise DataRefused(f"{problem} {listed}, besides 0. Give the region's value as `label`.")


def _place_on_grid(mask: sitk.Image, image: sitk.Image) -> np.ndarray:
    """The image's index, as z, y and x, of the mask's first voxel. Their grids must coincide."""
    corners = np.vstack([np.zeros(3, int), np.diag(mask.GetSize())])
    places = [mask.TransformIndexToPhysicalPoint(corner) for corner in corners.tolist()]
    shifts = np.array([image.TransformPhysicalPointToContinuousIndex(p) for p in places]) - corners
    start = shifts[0].round()
    if np.abs(shifts - start).max() > GRID_TOLERANCE:
        differs = "origin"
        if np.abs(shifts - shifts[0]).max() > GRID_TOLERANCE:
            alike = np.allclose(mask.GetSpacing(), image.GetSpacing(), rtol=1e-4)
            differs = "direction" if alike else "spacing"
        raise DataRefused(
            f"The geometry of the mask does not match the image's: they differ in {differs}. "
            "Export the mask on the grid of the image that it was drawn on."
        )
    return start[::-1].astype(int)
