"""The outcome rules: the defaults in `schemas/outcomes.yaml`, under a job's own `rules`."""

import re
from functools import cache
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from finesse_sde.core.resources import read_schema
from finesse_sde.settings.base import Name, Settings

DEATH_OUTCOMES = ("all_cause_death", "cv_death")
CERTIFIED_EVENTS = ("cv_death", "mi", "stroke")
"""The events that a cause of death can show."""


def _expand_codes(entries: list[str]) -> list[str]:
    """Prefixes from entries such as `I20.0` and `K40-K46`."""
    prefixes: list[str] = []
    for entry in entries:
        code = re.sub(r"[.\s]", "", entry).upper()
        if span := re.fullmatch(r"([A-Z])(\d\d)-\1(\d\d)", code):
            numbers = range(int(span[2]), int(span[3]) + 1)
            found = [f"{span[1]}{number:02}" for number in numbers]
        else:
            found = [code] if re.fullmatch(r"[A-Z]\d\d\d?", code) else []
        if not found:
            raise ValueError(f"{entry} is not a code such as I50 or I11.0, nor a range (K40-K46)")
        prefixes += found
    return prefixes


def _expand_icd9_codes(entries: list[str]) -> list[str]:
    """Return the prefixes of entries such as `414.0` and `390-459`."""
    prefixes: list[str] = []
    for entry in entries:
        if span := re.fullmatch(r"(\d{3})-(\d{3})", entry):
            expanded = [f"{number:03}" for number in range(int(span[1]), int(span[2]) + 1)]
        else:
            expanded = [entry.replace(".", "")] if re.fullmatch(r"\d{3}(\.?\d)?", entry) else []
        if not expanded:
            raise ValueError(f"{entry} is not an ICD-9 code such as 410, nor a range (390-459)")
        prefixes += expanded
    return prefixes


Codes = Annotated[list[str], AfterValidator(_expand_codes)]
Icd9Codes = Annotated[list[str], AfterValidator(_expand_icd9_codes)] | None
"""None where a job changes the ICD-10 `codes` and gives no equivalent in ICD-9."""
Position = Literal["any", "primary"]


class CardiovascularDeath(Settings):
    codes: Codes
    icd9_codes: Icd9Codes


class Infarction(Settings):
    codes: Codes
    icd9_codes: Icd9Codes
    recurrence_codes: Codes
    position: Position
    washout_days: NonNegativeInt
    certificate_mentions: NonNegativeInt
    certificate_washout_days: NonNegativeInt
    fatal_within_days: NonNegativeInt


class Stroke(Settings):
    codes: Codes
    icd9_codes: Icd9Codes
    position: Position
    washout_days: NonNegativeInt
    certificate_washout_days: NonNegativeInt


class Admission(Settings):
    """An outcome found by a diagnosis or by a procedure on a hospital episode."""

    diagnoses: Codes = []
    procedures: Codes = []
    position: Position = "any"
    emergency: bool = False
    without_mi: bool = False
    """Whether to pass over a stay that has an MI code."""

    @model_validator(mode="after")
    def _one_code_system(self) -> Self:
        if bool(self.diagnoses) == bool(self.procedures):
            raise ValueError("Give `diagnoses` or `procedures`; join the two with a composite")
        return self


class Stays(Settings):
    transfer_days: NonNegativeInt
    transfer_places: list[str]
    transfer_methods: list[str]
    emergency_methods: list[str]


class History(Settings):
    """A condition or procedure in the look-back before the test."""

    diagnoses: Codes = []
    procedures: Codes = []


class Rules(Settings):
    minimum_age: NonNegativeInt
    windows: Annotated[list[PositiveInt], Field(min_length=1)]
    """The anniversaries at which windows close."""
    leaving_reasons: list[str]
    continuing_reasons: list[str]
    """The known removal reasons that do not end follow-up, unless `leaving_reasons` has them."""
    stays: Stays
    cv_death: CardiovascularDeath
    mi: Infarction
    stroke: Stroke
    admissions: dict[Name, Admission]
    composites: dict[Name, Annotated[list[Name], Field(min_length=1)]]
    count_in_index_stay: bool
    blanking_days: dict[Name, NonNegativeInt]
    look_back_years: PositiveInt
    history: dict[Name, History]
    labels: dict[Name, str]

    @model_validator(mode="before")
    @classmethod
    def _over_defaults(cls, values: Any) -> Any:
        merged = _merged(_defaults(), values)
        for event in CERTIFIED_EVENTS if isinstance(values, dict) else ():
            section, default_codes = values.get(event), _defaults()[event]["codes"]
            if isinstance(section, dict) and section.get("codes", default_codes) != default_codes:
                merged[event]["icd9_codes"] = section.get("icd9_codes")
        return merged

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.windows != sorted(set(self.windows)):
            raise ValueError("`windows` must rise")
        if len(set(self.outcome_names)) < len(self.outcome_names):
            raise ValueError("Two outcomes have one name")
        for name in self.composites:
            self.events_of(name)
        if unknown := set(self.blanking_days) - {"mi", "nonfatal_mi", "stroke", *self.admissions}:
            raise ValueError(f"`blanking_days` names {min(unknown)}, which is no hospital event")
        if taken := {"admissions", "emergency_admissions"} & set(self.history):
            raise ValueError(f"`history` names `{min(taken)}`, which is already a count. Rename it")
        return self

    @property
    def event_names(self) -> list[str]:
        return [*DEATH_OUTCOMES, "mi", "nonfatal_mi", "stroke", *self.admissions]

    @property
    def outcome_names(self) -> list[str]:
        return [*self.event_names, *self.composites]

    @property
    def window_years(self) -> list[tuple[int, int]]:
        return list(pairwise([0, *self.windows]))

    def overridden(self, **changes: Any) -> Rules:
        """With changes written as a job's `rules` are."""
        return Rules.model_validate(_merged(self.model_dump(), changes))

    def label(self, outcome: str) -> str:
        return self.labels.get(outcome, outcome.replace("_", " ").capitalize())

    def events_of(self, outcome: str, within: tuple[str, ...] = ()) -> list[str]:
        """The events whose first is this outcome."""
        if outcome in self.event_names:
            return [outcome]
        if outcome not in self.composites or outcome in within:
            raise ValueError(f"A composite names `{outcome}`, which is unknown or contains itself")
        parts = (self.events_of(part, (*within, outcome)) for part in self.composites[outcome])
        return list(dict.fromkeys(event for events in parts for event in events))

    def list_covered_events(self, outcome: str) -> list[str]:
        """Return every event that implies `outcome`: its own, and their special cases."""
        events = set(self.events_of(outcome))
        if "all_cause_death" in events:
            events.add("cv_death")
        mi_days = self.blanking_days.get("mi", -1)
        if "mi" in events and self.blanking_days.get("nonfatal_mi", mi_days) >= mi_days:
            events.add("nonfatal_mi")
        return sorted(events)


@cache
def _defaults() -> dict[str, Any]:
    return read_schema("outcomes")


def _merged(default: Any, given: Any) -> Any:
    if isinstance(default, dict) and isinstance(given, dict):
        return default | {key: _merged(default.get(key), value) for key, value in given.items()}
    return given
