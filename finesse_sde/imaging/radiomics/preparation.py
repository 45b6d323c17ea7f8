"""Resampling, denoising and the fat region, in that order, on the part of the image that counts."""

from typing import Any

import numpy as np
import SimpleITK as sitk

from finesse_sde.core.errors import DataRefused
from finesse_sde.imaging.radiomics.region import MARGIN, Region, bounds
from finesse_sde.settings.ccta import Denoising, Extraction, Fat

MAX_RESAMPLED_VOXELS = 150_000_000
# Beyond this many voxels, a cubic B-spline's weights are under a millionth.
_SPLINE_REACH = 12
_KERNEL_WIDTHS = 4


def prepare(image: sitk.Image, marked: np.ndarray, settings: Extraction) -> Region:
    """The region that the settings describe. It may be a view of `image`, which must outlive it."""
    if not (settings.resample_mm or settings.denoise or settings.fat):
        return Region(sitk.GetArrayViewFromImage(image), marked, _spacing(image))
    box = _surroundings(marked, _spacing(image), settings)
    near = sitk.Cast(image[box[::-1]], sitk.sitkFloat32)
    mask = sitk.GetImageFromArray(marked[box].view(np.uint8))
    mask.CopyInformation(near)
    if settings.resample_mm:
        grid = _grid(image, box, settings.resample_mm)
        near = sitk.Resample(
            near, **grid, interpolator=sitk.sitkBSpline, useNearestNeighborExtrapolator=True
        )
        mask = sitk.Resample(mask, **grid, interpolator=sitk.sitkNearestNeighbor)
        if not sitk.GetArrayViewFromImage(mask).any():
            raise DataRefused("The region is too small to survive `resample_mm`.")
    if settings.denoise:
        near = _denoised(near, settings.denoise)
    values = sitk.GetArrayFromImage(near)
    inside = _fat(values, mask, settings.fat) if settings.fat else sitk.GetArrayFromImage(mask) > 0
    return Region(values, inside, _spacing(near))


def _spacing(image: sitk.Image) -> np.ndarray:
    return np.array(image.GetSpacing()[::-1])


def _surroundings(
    marked: np.ndarray, spacing: np.ndarray, settings: Extraction
) -> tuple[slice, ...]:
    """The mask's box, widened by everything that can reach into the region."""
    millimetres = (MARGIN + 1) * np.maximum(spacing, settings.resample_mm or 0)
    millimetres += settings.fat.within_mm if settings.fat else 0
    millimetres += _KERNEL_WIDTHS * settings.denoise.width_mm if settings.denoise else 0
    voxels = np.ceil(millimetres / spacing).astype(int) + _SPLINE_REACH * bool(settings.resample_mm)
    return tuple(
        slice(max(span.start - reach, 0), min(span.stop + reach, size))
        for span, reach, size in zip(bounds(marked), voxels.tolist(), marked.shape, strict=True)
    )


def _grid(image: sitk.Image, box: tuple[slice, ...], size_mm: float) -> dict[str, Any]:
    """Cubic voxels that cover the box, counted from the image's corner as in PyRadiomics."""
    ratio = np.array(image.GetSpacing()) / size_mm
    first = np.floor(ratio * [span.start for span in box[::-1]])
    size = np.ceil(ratio * [span.stop for span in box[::-1]] - 1e-6) - first
    if size.prod() > MAX_RESAMPLED_VOXELS:
        raise DataRefused(
            f"`resample_mm` would make over {MAX_RESAMPLED_VOXELS:,} voxels. Choose larger ones."
        )
    centre = (first + 0.5) / ratio - 0.5
    return {
        "size": size.astype(int).tolist(),
        "outputOrigin": image.TransformContinuousIndexToPhysicalPoint(centre.tolist()),
        "outputSpacing": [size_mm] * 3,
        "outputDirection": image.GetDirection(),
    }


def _denoised(image: sitk.Image, settings: Denoising) -> sitk.Image:
    if settings.method == "bilateral":
        return sitk.Bilateral(image, settings.width_mm, settings.range_hu)
    if settings.method == "gaussian":
        return _gaussian(image, settings.width_mm)
    radius = [int(settings.width_mm / step + 0.5) for step in image.GetSpacing()]
    if not any(radius):
        raise DataRefused("The median's `width_mm` is under half a voxel, so it would do nothing.")
    return sitk.Median(image, radius)


def _gaussian(image: sitk.Image, width_mm: float) -> sitk.Image:
    smoother = sitk.DiscreteGaussianImageFilter()
    smoother.SetVariance(width_mm**2)
    # ITK's default cuts the kernel short, at 32 voxels or 99% of its weight.
    smoother.SetMaximumKernelWidth(256)
    smoother.SetMaximumError(1e-4)
    return smoother.Execute(image)


def _fat(values: np.ndarray, mask: sitk.Image, settings: Fat) -> np.ndarray:
    distances = sitk.SignedMaurerDistanceMap(mask, squaredDistance=False, useImageSpacing=True)
    # Distances are single precision, and a voxel at exactly the limit is inside it.
    near = sitk.GetArrayViewFromImage(distances) <= settings.within_mm + 1e-4
    lowest, highest = settings.hu
    fat = near & (sitk.GetArrayViewFromImage(mask) == 0) & (values >= lowest) & (values <= highest)
    if not fat.any():
        raise DataRefused(
            f"No voxel within {settings.within_mm:g} mm of the mask is between {lowest:g} and "
            f"{highest:g}. Check that the image is in Hounsfield units."
        )
    return fat
