"""Disclosure rules: the TRE's presets, and a job's tightening of them."""

from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from finesse_sde.core.errors import UsageError
from finesse_sde.settings.base import Settings

Preset = Literal["nhs_sde", "hes", "opensafely"]

PRESETS: dict[str, dict[str, Any]] = {
    "nhs_sde": {"threshold": 10, "hide_zeros": True, "marker": "*"},
    "hes": {"threshold": 8, "hide_zeros": False, "marker": "*"},
    "opensafely": {"threshold": 8, "hide_zeros": False, "marker": "[REDACTED]"},
}

Threshold = Annotated[int, Field(ge=5, le=1000)]
RoundTo = Annotated[int, Field(ge=3, le=1000)]
Candidates = Annotated[int, Field(ge=2, le=10)]
Figures = Annotated[int, Field(ge=1, le=3)]
Events = Annotated[int, Field(ge=10)]


class DisclosureRules(Settings):
    """A preset, and any values that the TRE sets over it."""

    preset: Preset = "nhs_sde"
    threshold: Threshold = 10
    """Counts below this are hidden."""
    round_to: RoundTo = 5
    hide_zeros: bool = True
    marker: Literal["*", "[REDACTED]"] = "*"
    min_candidates: Candidates = 3
    """How many values each hidden count must still be able to take."""
    min_events: Events = 10
    """The events, and the non-events, that an estimate from the exact data needs."""
    significant_figures: Figures = 3
    allow_coefficients: bool = True
    audit_nodes: Annotated[int, Field(ge=0)] = 1000
    """The solver's budget for one question, in branch-and-bound nodes."""

    @model_validator(mode="before")
    @classmethod
    def _over_preset(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return PRESETS.get(str(values.get("preset", "nhs_sde")), {}) | values

    @model_validator(mode="after")
    def _leave_room(self) -> DisclosureRules:
        if not self._has_room:
            raise ValueError("`min_candidates` must be under `threshold`, and at most `round_to`")
        return self

    @property
    def _has_room(self) -> bool:
        return self.min_candidates <= min(self.round_to, self.threshold - 1)

    def tightened(self, job: JobDisclosure) -> DisclosureRules:
        """The rules in force for a job, which may not loosen them."""
        asked = job.model_dump(exclude_none=True)
        for key, value in asked.items():
            ours = getattr(self, key)
            is_tight, allowed = _TIGHTER[key]
            if not is_tight(value, ours):
                raise UsageError(
                    f"`disclosure.{key}` in the job would loosen the TRE's policy. "
                    f"Remove it, or give {allowed.format(str(ours).lower())}."
                )
        rules = self.model_copy(update=asked)
        if not rules._has_room:
            raise UsageError(
                "`disclosure.min_candidates` in the job must be under `threshold`, and at most "
                "`round_to`. Raise those too."
            )
        return rules


class JobDisclosure(Settings):
    """The job's `disclosure` section."""

    threshold: Threshold | None = None
    round_to: RoundTo | None = None
    hide_zeros: bool | None = None
    min_candidates: Candidates | None = None
    min_events: Events | None = None
    significant_figures: Figures | None = None
    allow_coefficients: bool | None = None


_AT_LEAST = (lambda job, policy: job >= policy, "{} or more")
_TIGHTER = {
    "threshold": _AT_LEAST,
    # One count rounded to two unrelated bases is known more closely than either allows.
    "round_to": (lambda job, policy: job % policy == 0, "a multiple of {}"),
    "hide_zeros": (lambda job, policy: job or not policy, "{}"),
    "min_candidates": _AT_LEAST,
    "min_events": _AT_LEAST,
    "significant_figures": (lambda job, policy: job <= policy, "{} or fewer"),
    "allow_coefficients": (lambda job, policy: policy or not job, "{}"),
}
