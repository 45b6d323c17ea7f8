"""The job's `external_validation` and `scoring` sections, which both use a frozen model."""

from typing import Annotated, Literal

from pydantic import Field, StrictBool

from finesse_sde.settings.analysis import Analysis, FamilyName
from finesse_sde.settings.base import Name, RelativePath, Settings
from finesse_sde.settings.coding import Coding
from finesse_sde.settings.inputs import Units
from finesse_sde.settings.values import (
    Cuts,
    Draws,
    Positive,
    Seed,
    TimeUnit,
)

IMPUTE = "impute"

RegressionFamily = Literal["logistic", "lasso", "cox"]
Filling = (
    StrictBool
    | Annotated[float, Field(strict=True, allow_inf_nan=False)]
    | Annotated[str, Field(strict=True)]
)


class ModelUse(Settings):
    """Which frozen model, and how other people's data meet its predictors."""

    family: FamilyName | None = None
    """The winner, unless given."""
    outcome: Name | None = None
    horizons: Annotated[list[Positive], Field(min_length=1)] | None = None
    levels: dict[str, dict[str, list[str]]] = {}
    """For a predictor, each of the model's levels and then the file's spellings of it."""
    missing_predictors: dict[str, Filling] = {}
    """For a predictor that the data may lack: `impute`, or the value that everyone is given."""


class ExternalValidation(ModelUse):
    model: RelativePath
    """A job's `restricted/models`, a release, or one model's file from either."""
    centre: str | None = None
    time_unit: TimeUnit | None = None
    """Of the ready table, where only one of the cohort and the model came from one."""
    accept_unusual: list[str] = []
    """Predictors whose values may mostly lie outside the training data."""
    cuts: dict[Positive, Cuts] | Cuts | None = None
    bootstrap: Draws = 1000
    seed: Seed = 1

    @property
    def analysis(self) -> Analysis:
        return Analysis(cuts=self.cuts, bootstrap=self.bootstrap, seed=self.seed)


class Scoring(ModelUse):
    model: RelativePath | None = None
    """The job's own models, unless given."""
    columns: dict[str, str] | None = None
    units: Units | None = None
    coding: Coding | None = None
    """These three are those of the job's own cohort, unless given."""
    sheet: str | None = None
    row_names: bool | None = None
    unused: list[str] = []
    """Headings to ignore, besides those that the job's own cohort lists."""
