"""The job's `ccta` section: how radiomic features are extracted and selected."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from finesse_sde.core.errors import UsageError
from finesse_sde.settings.analysis import Analysis
from finesse_sde.settings.base import Settings
from finesse_sde.settings.values import (
    Positive,
    Range,
)

_HYBRID_DEFAULTS = {"holdout": 0.3, "trials": 5, "cuts": [0.5]}
_HYBRID_SETTINGS = {
    *(*_HYBRID_DEFAULTS, "seed", "search", "search_patients", "folds", "inner_folds"),
    *("imputation", "imputations", "imbalance", "bootstrap", "workers"),
}


class Denoising(Settings):
    method: Literal["gaussian", "median", "bilateral"]
    width_mm: Annotated[float, Field(gt=0, le=3)] = 0.5
    """The standard deviation of the kernel, or the radius of the median's box."""
    range_hu: Positive = 50
    """The bilateral filter's standard deviation in intensity."""


class Fat(Settings):
    """The voxels outside the mask, near it, that have the density of fat."""

    within_mm: Annotated[float, Field(gt=0, le=50)] = 5
    hu: Range = (-190, -30)


class Extraction(Settings):
    """From an image and a mask to features. The defaults give PyRadiomics' values."""

    label: Positive | None = None
    """The mask's value in the region. Without it the mask must hold only 0 and 1."""
    bin_width: Positive = 25
    resample_mm: Annotated[float, Field(ge=0.1, le=10)] | None = None
    denoise: Denoising | None = None
    fat: Fat | None = None
    scale: Annotated[float, Field(gt=1, allow_inf_nan=False)] | None = None
    """What four of the filters scale by, in place of the image's largest absolute value."""
    edges: Literal["wrap", "repeat"] = "wrap"
    """What the wavelet sees beyond the image: its opposite face, or its nearest voxel."""
    reorient: bool = False
    """Whether the axes are first put in DICOM's order, since the wavelet depends on it."""


class CtExtraction(Extraction):
    """A job's features depend on the region alone, whatever else is in the scan or its file."""

    scale: Annotated[float, Field(gt=1, allow_inf_nan=False)] = 3071
    edges: Literal["repeat"] = "repeat"
    reorient: Literal[True] = True


class Selection(Settings):
    min_variance: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 1e-8
    """Of a feature as extracted, before any scaling."""
    shortlist: Annotated[int, Field(ge=1, le=200)] = 20
    features: PositiveInt = 3
    clinical_p: Annotated[float, Field(gt=0, le=1)] = 0.05

    @model_validator(mode="after")
    def _narrowing(self) -> Self:
        if self.features > self.shortlist:
            raise ValueError("`features` are chosen from the `shortlist`, so cannot outnumber it")
        return self


class Ccta(Settings):
    extraction: CtExtraction = Field(default_factory=CtExtraction)
    selection: Selection = Field(default_factory=Selection)
    workers: PositiveInt | None = None
    """Scans read at once, which sets the memory needed. Results do not depend on it."""


def hybrid_analysis(given: Analysis | None) -> Analysis:
    """The job's `analysis`, with the defaults of a diagnostic study."""
    chosen = given.model_dump(exclude_unset=True) if given else {}
    if unused := sorted(chosen.keys() - _HYBRID_SETTINGS):
        raise UsageError(
            f"`analysis.{unused[0]}` does not apply to the hybrid CT models. Remove it: "
            "`ccta.selection` says how their predictors are chosen."
        )
    return Analysis.model_validate(_HYBRID_DEFAULTS | chosen)
