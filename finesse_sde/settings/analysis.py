"""The job's `analysis` section."""

from typing import Annotated, Literal, get_args

from pydantic import Field, PositiveInt

from finesse_sde.settings.base import Name, Settings
from finesse_sde.settings.values import (
    Cuts,
    Distinct,
    Draws,
    Positive,
    Rising,
    Seed,
)

FamilyName = Literal[
    "logistic",
    "lasso",
    "cox",
    "gradient_boosting",
    "random_forest",
    "survival_forest",
    "svm",
    "neural_net",
]
FAMILY_NAMES: tuple[str, ...] = get_args(FamilyName)
"""Simplest first, which is how the winner rule settles a tie."""
DEFAULT_HORIZONS = [5.0, 10.0]
SURVIVAL_FAMILIES = ("cox", "survival_forest")

MODEL_LABELS = {
    "qrisk3_recalibrated": "QRISK3, recalibrated",
    "qrisk3": "QRISK3, as published",
    "test_positivity": "Test positivity",
    "logistic": "Logistic",
    "lasso": "LASSO",
    "cox": "Cox",
    "gradient_boosting": "Gradient boosting",
    "random_forest": "Random forest",
    "survival_forest": "Survival forest",
    "svm": "SVM",
    "neural_net": "Neural network",
}


class HazardRatios(Settings):
    """The prespecified Cox model, which is fitted apart from the risk models."""

    predictors: Annotated[list[str], Field(min_length=1), Distinct] | None = None
    imputations: Annotated[int, Field(ge=2, le=200)] = 20


class Training(Settings):
    """How one model is fitted and tuned."""

    seed: Seed = 1
    search: Literal["bayesian", "grid", "random"] = "bayesian"
    trials: Annotated[int, Field(ge=1, le=1000)] = 20
    inner_folds: Annotated[int, Field(ge=2, le=10)] = 5
    search_patients: Annotated[int, Field(ge=500)] = 5000
    """A larger training set is sampled down to this for the search, and only for the search."""
    imputation: Literal["median", "knn", "multiple"] = "median"
    imputations: Annotated[int, Field(ge=2, le=50)] = 5
    imbalance: Literal["none", "weights", "oversample"] = "none"
    selection: Literal["jmim", "mrmr", "none"] = "jmim"
    max_predictors: PositiveInt = 20
    keep: Annotated[list[str], Distinct] = []
    """Predictors that selection may not drop."""
    workers: PositiveInt | None = None
    """Every core unless given. Results do not depend on it."""


class Analysis(Training):
    outcomes: Annotated[list[Name], Field(min_length=1), Distinct] | None = None
    horizons: Annotated[list[Positive], Field(min_length=1), Rising] | None = None
    """Years for a linked cohort; the unit of its `time` column for a table."""
    models: Annotated[list[FamilyName], Field(min_length=1), Distinct] | None = None
    predictors: Annotated[list[str], Field(min_length=1), Distinct] | None = None
    """The candidates, if not every predictor."""
    holdout: Annotated[float, Field(ge=0.05, le=0.5)] = 0.2
    folds: Annotated[int, Field(ge=2, le=10)] = 5
    auc_margin: Annotated[float, Field(ge=0, le=0.5)] = 0.01
    """How far below the best AUC a model may be and still win."""
    shap_patients: PositiveInt = 200
    hazard_ratios: HazardRatios = Field(default_factory=HazardRatios)
    bootstrap: Draws = 1000
    cuts: dict[Positive, Cuts] | Cuts | None = None
    """Bounds of the risk categories: one list, or a list for each horizon."""

    def cuts_at(self, horizon: float | None, *, in_years: bool) -> list[float]:
        """By default 10% and 20%, halved for a horizon of five years or less."""
        if isinstance(self.cuts, list):
            return self.cuts
        if self.cuts and horizon in self.cuts:
            return self.cuts[horizon]
        return [0.05, 0.1] if in_years and horizon and horizon <= 5 else [0.1, 0.2]
