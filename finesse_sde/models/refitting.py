"""Fits a winning model again, on other predictors, patients or outcomes.

Each outer fold keeps the choices that it made without its own patients, so a refit needs no new
search and still predicts for patients whom it never saw.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from finesse_sde.core.files import read_json
from finesse_sde.core.parallel import in_parallel
from finesse_sde.models.baselines import PRIMARY_BASELINE, fit_baseline
from finesse_sde.models.cohort import Cohort, load_cohort
from finesse_sde.models.question import Question
from finesse_sde.models.search import Parameters
from finesse_sde.models.storage import INDEX
from finesse_sde.models.target import Target
from finesse_sde.models.training import fit_tuned
from finesse_sde.models.validation import HELD_OUT
from finesse_sde.settings.analysis import MODEL_LABELS, Analysis
from finesse_sde.settings.job import Job

Splits = Sequence[tuple[np.ndarray, np.ndarray]]
"""For each fit, masks of the patients whom it learns from and whom it predicts for."""


@dataclass(frozen=True, eq=False)
class Winner:
    """The model chosen for one question. Its arrays have a value for each patient of the cohort."""

    question: Question
    family: str
    settings: Analysis
    folds: np.ndarray
    evaluated: np.ndarray
    """The mask of the patients on whom the models are compared, in both splits."""
    risks: dict[str, np.ndarray]
    """By family and baseline: out-of-fold, or held out."""
    candidates: list[str]
    selected: list[list[str]]
    """Each outer fold's predictors, as `tuned` is its hyperparameters."""
    tuned: list[Parameters]

    @property
    def label(self) -> str:
        return MODEL_LABELS[self.family]

    @property
    def development(self) -> np.ndarray:
        return self.folds != HELD_OUT

    @property
    def cuts(self) -> list[float]:
        return self.settings.cuts_at(self.question.horizon, in_years=True)

    def splits(self, among: np.ndarray | bool = True) -> Splits:
        """The outer folds, with only those patients."""
        kept = self.development & among
        return [
            (kept & (self.folds != k), kept & (self.folds == k)) for k in range(len(self.tuned))
        ]

    def reselect(self, frame: pl.DataFrame, target: Target, candidates: list[str]) -> np.ndarray:
        """Out-of-fold risks, with each fold choosing among `candidates` as it did before."""
        return self._fit(
            frame, target, self.splits(), [candidates] * len(self.tuned), self.settings
        )

    def refit(
        self, frame: pl.DataFrame, target: Target, splits: Splits, predictors: list[list[str]]
    ) -> np.ndarray:
        """Out-of-fold risks from exactly the `predictors` given for each fold."""
        settings = self.settings.model_copy(update={"selection": "none"})
        return self._fit(frame, target, splits, predictors, settings)

    def _fit(
        self,
        frame: pl.DataFrame,
        target: Target,
        splits: Splits,
        predictors: list[list[str]],
        settings: Analysis,
    ) -> np.ndarray:
        calls = (
            (frame[names].filter(known), _among(target, known), self.family, settings, tuned)
            for (known, _), names, tuned in zip(splits, predictors, self.tuned, strict=True)
        )
        models = in_parallel(fit_tuned, calls, settings.workers)
        return predicted(frame, splits, models)


def refit_baseline(frame: pl.DataFrame, target: Target, splits: Splits) -> np.ndarray:
    """QRISK3, recalibrated in each split. All NaN if any split has too few scores for that."""
    fits = [
        fit_baseline(frame.filter(known), _among(target, known), PRIMARY_BASELINE)
        for known, _ in splits
    ]
    return predicted(frame, splits, fits) if all(fits) else np.full(len(frame), np.nan)


def predicted(frame: pl.DataFrame, splits: Splits, models: Sequence) -> np.ndarray:
    """NaN for a patient whom no split predicts for."""
    risks = np.full(len(frame), np.nan)
    for (_, unseen), model in zip(splits, models, strict=True):
        if unseen.any():
            risks[unseen] = model.predict(frame.filter(unseen))
    return risks


def _among(target: Target, members: np.ndarray) -> Target:
    return target.take(np.flatnonzero(members))


def load_winners(job: Job, outcomes: list[str]) -> tuple[Cohort, list[Winner]]:
    """From what the `train` step left."""
    assert job.analysis
    cohort, restricted = load_cohort(job, outcomes), job.folder.restricted
    predictions = pl.read_parquet(restricted / "predictions.parquet", glob=False)
    by_name = {outcome.name: outcome for outcome in cohort.outcomes}
    winners = []
    for entry in read_json(restricted / "models" / INDEX)["questions"]:
        rows = predictions.filter(outcome=entry["outcome"], horizon=entry["horizon"])
        by_model = rows.partition_by("model")
        winners.append(
            Winner(
                Question(by_name[entry["outcome"]], entry["horizon"]),
                entry["winner"],
                job.analysis,
                (by_model[0]["fold"] - 1).fill_null(HELD_OUT).to_numpy(),
                by_model[0]["evaluated"].to_numpy(),
                {part["model"][0]: part["risk"].to_numpy() for part in by_model},
                entry["candidates"],
                entry["selected"],
                entry["tuned"],
            )
        )
    return cohort, winners
