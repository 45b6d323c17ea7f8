"""The job's `inputs.pet` and `pet` sections, and the contract for polar maps."""

from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from finesse_sde.core.resources import read_schema
from finesse_sde.settings.base import Settings
from finesse_sde.settings.values import (
    Draws,
    Seed,
    TimeUnit,
)

RESERVE = "flow_reserve"
WALLS = {"anterior": 0.0, "lateral": 90.0, "inferior": 180.0, "septal": 270.0}
"""Degrees clockwise from the top of the standard bull's-eye."""

Variant = Literal["network", "perfusion_only", "with_age"]
MODEL_LABELS = {
    "network": "PET network",
    "perfusion_only": "Network, perfusion only",
    "with_age": "Network with age",
    "logistic": "Logistic model",
    "ischaemia": "Percent ischaemia",
    "flow_reserve": "Flow reserve",
}


@dataclass(frozen=True)
class MapKind:
    """One map of `schemas/pet_maps.yaml`."""

    label: str
    units: dict[str, float | None]
    range: tuple[float, float]
    median: tuple[float, float]
    shown: tuple[float, float]
    log: bool = False

    @property
    def unit(self) -> str:
        return next(iter(self.units))


@cache
def map_kinds() -> dict[str, MapKind]:
    """The seven maps, in the order of every array that we make."""
    source = read_schema("pet_maps")
    return {
        name: MapKind(entry["label"], **source["quantities"][entry["quantity"]])
        for name, entry in source["maps"].items()
    }


class Layout(Settings):
    """How the site's grids are laid out. Nothing has a default, since no file can show it."""

    rings: Annotated[int, Field(ge=4, le=512)]
    angles: Annotated[int, Field(ge=8, le=720)]
    first_ring: Literal["apex", "base"]
    zero_angle: Annotated[float, Field(ge=-360, le=360)]
    """Where the first column begins: a wall's name, or degrees as in `WALLS`."""
    rotation: Literal["clockwise", "anticlockwise"]
    maps: dict[str, str]
    """Each map with its unit, in the order that stacked arrays have them."""

    @field_validator("zero_angle", mode="before")
    @classmethod
    def _in_degrees(cls, given: Any) -> Any:
        if isinstance(given, str) and given not in WALLS:
            raise ValueError(f"Give degrees, or one of {', '.join(WALLS)}")
        return WALLS[given] if isinstance(given, str) else given

    @field_validator("maps")
    @classmethod
    def _under_contract(cls, given: dict[str, str]) -> dict[str, str]:
        kinds, units = map_kinds(), {name: unit.lower() for name, unit in given.items()}
        for name, unit in units.items():
            if name not in kinds:
                raise ValueError(f"`{name}` is not a map. The maps are {', '.join(kinds)}")
            if unit not in kinds[name].units:
                raise ValueError(f"The unit of {name} must be {' or '.join(kinds[name].units)}")
        if absent := [name for name in kinds if name not in given and name != RESERVE]:
            raise ValueError(f"It lacks {', '.join(absent)}. Only {RESERVE} can be derived")
        return units


class NetworkTraining(Settings):
    seed: Seed = 1
    folds: Annotated[int, Field(ge=3, le=20)] = 10
    epochs: Annotated[int, Field(ge=1, le=1000)] = 60
    patience: PositiveInt = 8
    """A fold stops after this many epochs that did not better its validation loss."""
    batch: Annotated[int, Field(ge=8, le=1024)] = 64
    learning_rate: Annotated[float, Field(gt=0, le=0.1)] = 0.003
    channels: Annotated[int, Field(ge=2, le=128)] = 12


class Pet(NetworkTraining):
    test_from: date
    """Scans from this day on are the test set."""
    revascularisation_days: Annotated[int, Field(ge=0, le=3650)] | None = 90
    time_unit: TimeUnit = "days"
    """Of a ready table's `time`, which runs from the first scan."""
    grid: tuple[Annotated[int, Field(ge=4, le=64)], Annotated[int, Field(ge=8, le=128)]] = (12, 24)
    """The rings and angles that the maps are averaged to."""
    variants: list[Literal["perfusion_only", "with_age"]] = ["perfusion_only", "with_age"]
    horizon: Annotated[float, Field(gt=0, le=30)] = 2
    ischaemia_threshold: Annotated[float, Field(gt=0, lt=100)] = 10
    flow_reserve_threshold: Annotated[float, Field(gt=0, lt=10)] = 1.8
    bootstrap: Draws = 1000
    pages: bool = True
    """Whether to write a page for each patient of the test set."""

    @property
    def networks(self) -> list[Variant]:
        return ["network", *dict.fromkeys(self.variants)]

    @model_validator(mode="after")
    def _even_grid(self) -> Self:
        if any(size % 2 for size in self.grid):
            raise ValueError("`grid` must be two even numbers, since the network halves it")
        return self
