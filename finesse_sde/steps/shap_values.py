"""Explains every stored model on a sample of the evaluated patients."""

import numpy as np
import polars as pl

from finesse_sde.core.files import read_json
from finesse_sde.core.parallel import in_parallel
from finesse_sde.models.cohort import load_cohort
from finesse_sde.models.explanation import Explanation, explain
from finesse_sde.models.predictions import load_patients
from finesse_sde.models.publishing import shap_results
from finesse_sde.models.question import Question
from finesse_sde.models.splits import sample_rows
from finesse_sde.models.storage import INDEX, load_model
from finesse_sde.results.storage import save_results
from finesse_sde.runner.step import StepContext
from finesse_sde.settings.analysis import Analysis


def shap_values(context: StepContext) -> None:
    job = context.job
    settings = job.analysis or Analysis()
    folder = job.folder.restricted / "models"
    cohort = load_cohort(job, context.step.settings["outcomes"])
    outcomes = {outcome.name: outcome for outcome in cohort.outcomes}

    results, frames = [], []
    for entry in read_json(folder / INDEX)["questions"]:
        question = Question(outcomes[entry["outcome"]], entry["horizon"])
        context.progress(question.title)
        rows = np.flatnonzero(load_patients(job, question)["evaluated"])
        sample = sample_rows(question.target, rows, settings.shap_patients, settings.seed)
        patients = cohort.features[sample]
        families = list(dict.fromkeys([entry["winner"], *entry["files"]]))
        calls = ((load_model(folder / entry["files"][name]).model, patients) for name in families)
        explained = dict(zip(families, in_parallel(explain, calls, settings.workers), strict=True))
        results += shap_results(patients, cohort.labels, question, explained)
        frames += [_long(patients, question, *each) for each in explained.items()]
    pl.concat(frames).write_parquet(context.output("restricted/shap.parquet"))
    save_results(results, context.output(f"restricted/results/{context.step.name}"))


def _long(
    patients: pl.DataFrame, question: Question, family: str, explanation: Explanation
) -> pl.DataFrame:
    return pl.concat(
        patients.select(
            "study_id",
            outcome=pl.lit(question.outcome.name),
            horizon=pl.lit(question.horizon, pl.Float64),
            model=pl.lit(family),
            predictor=pl.lit(values.name),
            shap=values,
            base_risk=explanation.base,
        )
        for values in explanation.values
    )
