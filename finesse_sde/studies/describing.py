"""The steps that describe the cohort and its outcomes."""

from finesse_sde.runner.step import Step
from finesse_sde.settings.analysis import DEFAULT_HORIZONS
from finesse_sde.settings.job import Job


def steps(job: Job) -> list[Step]:
    horizons = (job.analysis and job.analysis.horizons) or DEFAULT_HORIZONS
    return [
        Step(
            "describe",
            "Describe the cohort and its outcomes",
            "finesse_sde.steps.describe:describe",
            needs=("outcomes", "features"),
            settings={
                "rules": job.rules.model_dump(mode="json"),
                "outcomes": job.outcome_names,
                "horizons": horizons,
            },
            publishes=True,
        )
    ]


def table_steps(job: Job) -> list[Step]:
    if not (job.inputs.table and job.inputs.table.predictors):
        return []
    return [
        Step(
            "describe",
            "Describe the cohort",
            "finesse_sde.steps.describe_table:describe_table",
            needs=("table",),
            settings={"predictors": job.inputs.table.predictors},
            publishes=True,
        )
    ]
