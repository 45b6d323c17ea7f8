"""All 1,316 features of one image and mask."""

import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from finesse_sde.core.arguments import as_path
from finesse_sde.core.errors import DataRefused
from finesse_sde.imaging.radiomics.filters import filtered_values
from finesse_sde.imaging.radiomics.first_order import first_order_features
from finesse_sde.imaging.radiomics.matrices import TextureCounter, discretise
from finesse_sde.imaging.radiomics.preparation import prepare
from finesse_sde.imaging.radiomics.reading import oriented, read_region, read_volume
from finesse_sde.imaging.radiomics.shape import shape_features
from finesse_sde.imaging.radiomics.textures import texture_features
from finesse_sde.settings.base import check_settings
from finesse_sde.settings.ccta import Extraction

MIN_VOXELS = 3

_NOT_FINITE = (
    "The image has missing or infinite values (NaN) in or beside the region. Give the unmasked "
    "image, or a mask that keeps clear of those voxels."
)


class Features(dict[str, float]):
    """Values by name, with what it takes to judge them."""

    grey_levels: dict[str, int]
    """For each of the 14 images. With only one, its textures say nothing about texture."""
    scale: float
    """What the exponential, logarithm, square and square root were scaled by."""
    voxels: int
    spacing: list[float]
    """In millimetres, along x, y and z."""


def radiomic_features(
    image: str | PathLike[str], mask: str | PathLike[str], **settings: Any
) -> Features:
    """The features under PyRadiomics' names, with its values unless the settings say otherwise.

    `image` and `mask` are NIfTI or NRRD files, or folders of DICOM slices. The settings are those
    of a job's `ccta.extraction`, such as `label=2`, `bin_width=10` or `scale=3071`.
    """
    extraction = check_settings(settings, Extraction)
    features = extract(as_path("image", image), as_path("mask", mask), extraction)
    if flat := [name for name, levels in features.grey_levels.items() if levels == 1]:
        warnings.warn(
            f"At bin width {extraction.bin_width:g} the region has a single grey level in these "
            f"images, whose texture features are therefore degenerate: {', '.join(flat)}.",
            stacklevel=2,
        )
    return features


def extract(image_path: Path, mask_path: Path, settings: Extraction) -> Features:
    image = read_volume(image_path, "image")
    if settings.reorient:
        image = oriented(image)
    marked = read_region(mask_path, image, settings.label)
    # Checked before denoising too, since a median filter can hide a NaN.
    if not np.isfinite(sitk.GetArrayViewFromImage(image)[marked]).all():
        raise DataRefused(_NOT_FINITE)
    region = prepare(image, marked, settings)
    if region.size < MIN_VOXELS:
        raise DataRefused(f"The region has fewer than {MIN_VOXELS} voxels. Check the mask.")
    features = Features()
    features.scale = settings.scale or _largest_absolute_value(image)
    features.voxels, features.spacing = int(region.size), region.spacing[::-1].tolist()
    features.grey_levels = {}
    with np.errstate(invalid="ignore", over="ignore"):
        images = filtered_values(region, features.scale, wrap=settings.edges == "wrap")
    if not all(np.isfinite(values).all() for values in images.values()):
        raise DataRefused(_NOT_FINITE)
    counter = TextureCounter(region)
    features.update(_named("original", {"shape": shape_features(region)}))
    flat: dict[str, dict[str, float]] = {}
    for name, values in images.items():
        grey = discretise(values, settings.bin_width)
        if len(grey.bins) == 1:
            # Every image with one grey level has the same textures.
            textures = flat = flat or texture_features(grey, counter.count(grey))
        else:
            textures = texture_features(grey, counter.count(grey))
        first_order = first_order_features(values, grey, region.spacing.prod())
        features.update(_named(name, textures | {"firstorder": first_order}))
        features.grey_levels[name] = len(grey.bins)
    return features


def _largest_absolute_value(image: sitk.Image) -> float:
    values = sitk.GetArrayViewFromImage(image)
    largest = max(-float(np.fmin.reduce(values, None)), float(np.fmax.reduce(values, None)))
    if largest == 0:
        raise DataRefused("The image is blank: every voxel is 0.")
    return largest


def _named(image: str, families: dict[str, dict[str, float]]) -> dict[str, float]:
    """In PyRadiomics' order, in which Mean follows MeanAbsoluteDeviation."""
    return {
        f"{image}_{family}_{name}": float(families[family][name])
        for family in sorted(families)
        for name in sorted(families[family], key=lambda name: f"{name}Feature")
    }
