"""The job's `qrisk3` section: what to do with inputs that are missing or out of range."""

from typing import Literal

from pydantic import Field, FiniteFloat

from finesse_sde.settings.base import Settings
from finesse_sde.settings.values import Positive, PositiveRange, Range

Ethnicity = Literal[
    "white_or_not_stated",
    "indian",
    "pakistani",
    "bangladeshi",
    "other_asian",
    "black_caribbean",
    "black_african",
    "chinese",
    "other",
]
Smoking = Literal["non_smoker", "ex_smoker", "light", "moderate", "heavy"]


class Limits(Settings):
    """A measurement beyond its limits moves to the nearer one. An age beyond them has no score."""

    age: PositiveRange = (25, 84)
    bmi: PositiveRange = (18, 47)
    cholesterol_hdl_ratio: PositiveRange = (1, 12)
    sbp: PositiveRange = (70, 210)
    sbp_sd: Range = (0, 80)
    townsend: Range = (-8, 12)


class Defaults(Settings):
    """What stands in for a missing input. Unset measurements take QRISK3's own centring value."""

    bmi: Positive | None = None
    cholesterol_hdl_ratio: Positive | None = None
    sbp: Positive | None = None
    sbp_sd: FiniteFloat | None = None
    townsend: FiniteFloat | None = 0
    ethnicity: Ethnicity = "white_or_not_stated"
    smoking: Smoking = "non_smoker"


class Qrisk3(Settings):
    limits: Limits = Field(default_factory=Limits)
    defaults: Defaults = Field(default_factory=Defaults)
    current_smoker_as: Smoking = "moderate"
    other_black_as: Ethnicity = "other"
