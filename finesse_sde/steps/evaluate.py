"""Judges every model's predictions, for each outcome and horizon."""

import re

import polars as pl

from finesse_sde.evaluation.assessment import assess
from finesse_sde.evaluation.metrics import Options
from finesse_sde.evaluation.validation import GROUPINGS, Model, Validation, usual_groupings
from finesse_sde.models.methods import evaluation_notes
from finesse_sde.models.predictions import STRATUM
from finesse_sde.models.question import question_title
from finesse_sde.results.kinds import Result, definition_of
from finesse_sde.results.storage import save_results
from finesse_sde.runner.step import StepContext
from finesse_sde.settings.analysis import Analysis
from finesse_sde.settings.job import Job


def evaluate(context: StepContext) -> None:
    predictions = pl.read_parquet(context.job.folder.restricted / "predictions.parquet", glob=False)
    analysis = context.job.analysis or Analysis()
    tables = []
    results: list[Result] = [evaluation_notes(analysis)]
    for (outcome, horizon), rows in predictions.group_by("outcome", "horizon", maintain_order=True):
        validation = _validation(context.job, rows.filter("evaluated"))
        context.progress(validation.label)
        if isinstance(analysis.cuts, dict) and horizon not in analysis.cuts:
            context.warnings.append(
                f"`analysis.cuts` gives none for {validation.label}, so the default ones are used."
            )
        assessment = assess(validation)
        tables.append(
            assessment.performance.with_columns(
                outcome=pl.lit(outcome), horizon=pl.lit(horizon, pl.Float64)
            )
        )
        results += assessment.results
        context.warnings += assessment.warnings
    pl.concat(tables).write_parquet(context.output("restricted/performance.parquet"))
    save_results(results, context.output(f"restricted/results/{context.step.name}"))


def _validation(job: Job, rows: pl.DataFrame) -> Validation:
    analysis, in_years = job.analysis or Analysis(), job.inputs.table is None
    outcome, label, horizon = rows.select("outcome", "outcome_label", "horizon").row(0)
    name = f"performance_{outcome}"
    if horizon is not None:
        name += re.sub(r"\W", "_", f"_{horizon:.12g}")
    models = rows.unique("model", keep="first", maintain_order=True)
    people = rows.unique("study_id", keep="first").select(
        "study_id", "split", "fold", "event", "time", STRATUM, *GROUPINGS
    )
    risks = rows.pivot("model", index="study_id", values="risk")
    return Validation(
        name=name,
        label=question_title(label, horizon, in_years),
        definition=definition_of(job.rules, outcome, horizon),
        predictions=people.join(risks, on="study_id").sort("split", "study_id"),
        models=[
            Model(
                model,
                title,
                "selected" if won else "baseline" if role == "baseline" else "candidate",
            )
            for model, title, role, won in models.select(
                "model", "model_label", "role", "winner"
            ).rows()
        ],
        horizon=horizon,
        groupings=usual_groupings(people),
        options=Options.of(analysis, horizon, in_years=in_years),
        workers=analysis.workers,
    )
