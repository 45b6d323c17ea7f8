"""The job file."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from finesse_sde.core.workspace import StudyFolder
from finesse_sde.settings.analysis import Analysis
from finesse_sde.settings.base import Name, RelativePath, Settings, load_settings
from finesse_sde.settings.ccta import Ccta
from finesse_sde.settings.disclosure import JobDisclosure
from finesse_sde.settings.external import ExternalValidation, RegressionFamily, Scoring
from finesse_sde.settings.inputs import Inputs, Linkage
from finesse_sde.settings.pet import Pet
from finesse_sde.settings.protocol import AddedValue, ReclassificationRule, Sensitivity
from finesse_sde.settings.qrisk3 import Qrisk3
from finesse_sde.settings.rules import Rules
from finesse_sde.settings.validation import Validation


class Job(Settings):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,59}$")]
    workspace: RelativePath = Field(Path("work"), validate_default=True)
    synthetic: bool = False
    """Marks every report and pack as made from synthetic data."""
    key_file: RelativePath | None = None
    inputs: Inputs
    linkage: Linkage = Field(default_factory=Linkage)
    validation: Validation = Field(default_factory=Validation)
    rules: Rules = Field(default_factory=lambda: Rules.model_validate({}))
    outcomes: Annotated[list[Name], Field(min_length=1)] | None = None
    extra_predictors: list[str] = []
    qrisk3: Qrisk3 = Field(default_factory=Qrisk3)
    ccta: Ccta = Field(default_factory=Ccta)
    pet: Pet | None = None
    analysis: Analysis | None = None
    reclassification: ReclassificationRule = Field(default_factory=ReclassificationRule)
    added_value: AddedValue = Field(default_factory=AddedValue)
    sensitivity: Sensitivity = Field(default_factory=Sensitivity)
    engine: Literal["duckdb", "spark"] = "duckdb"
    spark: dict[str, str] = {}
    """Spark's own settings, for when no session is active."""
    export_model: RegressionFamily | None = None
    """The model whose coefficients go into the pack."""
    external_validation: ExternalValidation | None = None
    scoring: Scoring = Field(default_factory=Scoring)
    disclosure: JobDisclosure = Field(default_factory=JobDisclosure)

    @property
    def folder(self) -> StudyFolder:
        return StudyFolder(self.workspace, self.name)

    @property
    def outcome_names(self) -> list[str]:
        """The outcomes to derive, in the order that reports show them."""
        return list(dict.fromkeys(self.outcomes or self.rules.outcome_names))

    @field_validator("name")
    @classmethod
    def _not_reserved(cls, name: str) -> str:
        if name.lower() in ("released", "ledger", "audit"):
            raise ValueError("The workspace keeps that name for itself. Choose another")
        return name

    @model_validator(mode="after")
    def _check_pet(self) -> Self:
        if (self.pet is None) != (self.inputs.pet is None):
            raise ValueError("A PET job needs both `inputs.pet` and `pet`, with its `test_from`")
        if self.analysis and self.inputs.table and not self.inputs.table.predictors:
            raise ValueError("`analysis` needs `predictors` in `inputs.table`")
        return self

    @model_validator(mode="after")
    def _check_outcomes(self) -> Self:
        known = self.rules.outcome_names
        for name in self.outcome_names:
            if name not in known:
                raise ValueError(f"`{name}` is not an outcome. Choose from {', '.join(known)}")
        return self


def load_job(path: Path) -> Job:
    return load_settings(path, Job)
