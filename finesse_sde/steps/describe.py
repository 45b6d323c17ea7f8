"""Describes the cohort and its outcomes."""

import polars as pl
from polars.selectors import by_name

from finesse_sde.evaluation.descriptive.outcomes import outcome_results
from finesse_sde.evaluation.descriptive.table_one import COLUMNS, table_one
from finesse_sde.results.kinds import Flow
from finesse_sde.results.storage import save_results
from finesse_sde.runner.step import StepContext


def describe(context: StepContext) -> None:
    job = context.job
    features, flow, outcomes = (
        pl.scan_parquet(job.folder.restricted / f"{name}.parquet", glob=False)
        for name in ("features", "flow", "outcomes")
    )
    cohort = features.select(by_name("se_date", *sorted(COLUMNS), require_all=False)).collect()
    cohort_flow = Flow(
        name="flow",
        title="Flow of patients",
        description="Each person is counted under the first reason that applies.",
        population="Everyone in the register",
        section="cohort",
        people=cohort.select("study_id"),
        excluded=flow.filter(pl.col("reason") != "included").collect(),
    )
    results = [cohort_flow, table_one(cohort)]
    horizons = context.step.settings["horizons"]
    results += outcome_results(cohort, outcomes.collect(), job.rules, job.outcome_names, horizons)
    save_results(results, context.output(f"restricted/results/{context.step.name}"))
