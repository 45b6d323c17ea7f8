"""Steps that fit and validate risk models."""

from typing import Any

from finesse_sde.core.errors import UsageError
from finesse_sde.runner.step import Step
from finesse_sde.settings.analysis import FAMILY_NAMES, SURVIVAL_FAMILIES, Analysis
from finesse_sde.settings.job import Job

DEFAULT_OUTCOME = "mace3"
# What the later steps alone read, and `workers`, which changes no result.
_NOT_TRAINING = {"bootstrap", "cuts", "hazard_ratios", "shap_patients", "workers"}


def steps(job: Job) -> list[Step]:
    analysis = job.analysis or Analysis()
    values = analysis.model_dump(mode="json")
    data: tuple[str, ...] = ("table",) if job.inputs.table else ("outcomes", "features")
    if job.inputs.scans:
        data += ("radiomics",)
    cohort = _cohort_settings(job, analysis)

    def reading(*keys: str) -> dict[str, Any]:
        return cohort | {key: values[key] for key in keys}

    training = {key: value for key, value in values.items() if key not in _NOT_TRAINING}
    return [
        Step(
            "hazard_ratios",
            "Estimate the adjusted ratios",
            "finesse_sde.steps.hazard_ratios:hazard_ratios",
            data,
            settings=reading("hazard_ratios", "seed"),
            publishes=True,
        ),
        Step(
            "train",
            "Tune and cross-validate the models",
            "finesse_sde.steps.train:train",
            data,
            settings=training | cohort | {"models": _families(job, analysis)},
            publishes=True,
        ),
        Step(
            "evaluate",
            "Evaluate the models",
            "finesse_sde.steps.evaluate:evaluate",
            ("train",),
            settings=reading("bootstrap", "cuts", "seed"),
            publishes=True,
        ),
        Step(
            "shap",
            "Explain the models",
            "finesse_sde.steps.shap_values:shap_values",
            (*data, "train"),
            settings=reading("shap_patients", "seed"),
            publishes=True,
        ),
    ]


def modelled_outcomes(job: Job, analysis: Analysis) -> list[str]:
    """MACE 3 by default, or the job's first outcome if it does not derive that."""
    derived = job.outcome_names
    for name in analysis.outcomes or []:
        if name not in derived:
            raise UsageError(
                f"`analysis.outcomes` names `{name}`, which the job does not derive. Choose from "
                f"{', '.join(derived)}."
            )
    return analysis.outcomes or [DEFAULT_OUTCOME if DEFAULT_OUTCOME in derived else derived[0]]


def _cohort_settings(job: Job, analysis: Analysis) -> dict[str, Any]:
    """What `load_cohort` and `definition_of` read."""
    if table := job.inputs.table:
        if analysis.outcomes:
            raise UsageError("A table's outcome is its `event`. Remove `analysis.outcomes`.")
        if analysis.horizons and not table.time:
            raise UsageError("`analysis.horizons` needs a `time` column in `inputs.table`.")
        columns = {"event": table.event, "time": table.time, "predictors": table.predictors}
        return {"outcomes": [], "table": columns}
    outcomes = modelled_outcomes(job, analysis)
    return {
        "outcomes": outcomes,
        "definitions": [[job.rules.label(name), job.rules.events_of(name)] for name in outcomes],
        "covered_events": [job.rules.list_covered_events(name) for name in outcomes],
        "history": list(job.rules.history),
        "extra_predictors": job.extra_predictors,
    }


def _families(job: Job, analysis: Analysis) -> list[str]:
    """Every family that suits the outcome, unless the job names some."""
    is_binary = job.inputs.table and not job.inputs.table.time
    suitable = [name for name in FAMILY_NAMES if not (is_binary and name in SURVIVAL_FAMILIES)]
    for name in analysis.models or []:
        if name not in suitable:
            raise UsageError(
                f"The model `{name}` needs a `time` column in `inputs.table`. Give one, or take "
                "the model out of `analysis.models`."
            )
    return list(analysis.models or suitable)
