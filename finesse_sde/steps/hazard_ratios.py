"""Fits the adjusted regression for each modelled outcome, on the whole cohort."""

import polars as pl

from finesse_sde.core.errors import DataRefused
from finesse_sde.features.catalogue import describe
from finesse_sde.features.sparsity import drop_sparse_predictors
from finesse_sde.models.cohort import load_cohort
from finesse_sde.models.hazard_ratios import PRESPECIFIED, Ratios, fit_ratios
from finesse_sde.models.publishing import ratio_result
from finesse_sde.models.question import Question
from finesse_sde.results.kinds import definition_of
from finesse_sde.results.storage import save_results
from finesse_sde.runner.step import StepContext
from finesse_sde.settings.analysis import Analysis


def hazard_ratios(context: StepContext) -> None:
    job = context.job
    settings = job.analysis or Analysis()
    cohort = load_cohort(job, context.step.settings["outcomes"])
    default = job.inputs.table.predictors if job.inputs.table else PRESPECIFIED
    key = "analysis.hazard_ratios.predictors"
    names = cohort.known(settings.hazard_ratios.predictors or default, key)
    names = drop_sparse_predictors(cohort.features, names, "the ratios", context.warnings)
    units = {} if job.inputs.table else {name: describe(name).unit for name in names}

    results = []
    for outcome in cohort.outcomes:
        try:
            ratios = fit_ratios(
                cohort.features[names],
                outcome.event,
                outcome.time,
                imputations=settings.hazard_ratios.imputations,
                seed=settings.seed,
            )
        except DataRefused as refusal:
            context.warnings.append(
                f"{outcome.label} has no table of ratios. {refusal} See `{key}`."
            )
            continue
        if unused := [name for name in names if name not in ratios.terms["predictor"]]:
            context.warnings.append(
                f"{outcome.label}: the ratios are not adjusted for {', '.join(unused)}, which "
                "the data lack or which hardly vary."
            )
        if pooled := _with_rare_levels(cohort.features, ratios):
            context.warnings.append(
                f"{outcome.label}: rare levels of {', '.join(pooled)} count with the reference "
                "level in the ratios. Recode them to group them otherwise."
            )
        definition = definition_of(job.rules, outcome.name)
        results.append(ratio_result(cohort, Question(outcome, None), ratios, units, definition))
    save_results(results, context.output(f"restricted/results/{context.step.name}"))


def _with_rare_levels(features: pl.DataFrame, ratios: Ratios) -> list[str]:
    """The categories with a level that is neither a term nor the reference."""
    terms = ratios.terms.drop_nulls("level").group_by("predictor", maintain_order=True).len()
    return [
        name for name, count in terms.rows() if features[name].drop_nulls().n_unique() > count + 1
    ]
