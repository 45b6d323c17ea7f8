"""The job's `reclassification`, `added_value` and `sensitivity` sections."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field, field_validator

from finesse_sde.settings.base import Settings
from finesse_sde.settings.values import (
    Rising,
)

MIN_CHANGE = 0.03

Change = Annotated[float, Field(ge=0, lt=1)]
"""A difference between two risks, each from 0 to 1."""


class ReclassificationRule(Settings):
    """The categories are bounded by `analysis.cuts`."""

    min_change: Change = MIN_CHANGE
    other_changes: Annotated[list[Change], Rising] = [0.05]
    """Minimum changes whose NRI is reported beside the main one."""


class AddedValue(Settings):
    blocks: bool = False
    landmarks: Annotated[list[Literal[1, 3, 5]], Rising] = []
    """Years after the test, at which the HES history is brought up to date."""


class Sensitivity(Settings):
    primary_diagnoses: bool = False
    index_stay_events: bool = False
    early_revascularisation_days: Annotated[int, Field(ge=1, le=3650, strict=True)] | None = None
    complete_cases: bool = False
    qrisk3_valid: bool = False
    calendar_split: bool | date = False
    """The first test date of the later patients, or true to have it chosen."""

    @field_validator("calendar_split", mode="before")
    @classmethod
    def _a_day_or_a_switch(cls, given: object) -> bool | date:
        try:
            return given if isinstance(given, bool) else date.fromisoformat(str(given))
        except ValueError:
            raise ValueError("Write true, or a real date as YYYY-MM-DD") from None
