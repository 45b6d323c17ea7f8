"""One frozen model on the external cohort: as it stands, and then recalibrated."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from finesse_sde.evaluation.assessment import Assessment, assess
from finesse_sde.evaluation.external.case_mix import shift_results
from finesse_sde.evaluation.external.centres import centre_result
from finesse_sde.evaluation.external.cohort import POPULATION, SECTION, ExternalCohort
from finesse_sde.evaluation.metrics import Options
from finesse_sde.evaluation.protocol.stages import (
    Stage,
    classify_stages,
    compute_moves,
    estimate_gains,
    get_priority,
)
from finesse_sde.evaluation.validation import Model, Validation, usual_groupings
from finesse_sde.models.baselines import BASELINE_COLUMNS, PRIMARY_BASELINE
from finesse_sde.models.predictions import build_target_columns
from finesse_sde.models.question import Question
from finesse_sde.models.recalibration import Recalibration, recalibrate
from finesse_sde.models.storage import StoredModel
from finesse_sde.results.classifications import attach_classifications, classify_discrete_risks
from finesse_sde.results.kinds import Grouping, Metrics, Result
from finesse_sde.results.performance import miscalibration
from finesse_sde.settings.analysis import MODEL_LABELS
from finesse_sde.stats.inference import Estimate

SPLIT = "external"
_LOCAL = "qrisk3_local"


@dataclass(frozen=True)
class Judgement:
    validations: list[Validation]
    """The frozen model's, and the recalibrated model's if there is one. Both hold everyone."""
    by_centre: Validation
    recalibrated: StoredModel | None
    performance: pl.DataFrame
    results: list[Result]
    warnings: list[str]


def judge(
    cohort: ExternalCohort,
    question: Question,
    stored: StoredModel,
    definition: str,
    options: Options,
    min_change: float,
) -> Judgement:
    frozen = _frozen(cohort, question, stored, definition, options)
    centres = sorted(cohort.groups["centre"].drop_nulls().unique(), key=_in_natural_order)
    by_centre = replace(frozen, groupings=[Grouping("centre", "Centre", centres)])
    validations, results = [frozen], shift_results(cohort, question, stored)
    risks = frozen.predictions[stored.model.family].to_numpy()
    # For the results that are about the frozen model alone, and so do not name it.
    frozen_levels = [
        replace(levels, applies_to=pl.lit(True))
        for levels in classify_discrete_risks(frozen.predictions["study_id"], {"frozen": risks})
    ]
    updated, warnings = None, []
    if line := _recalibrate_evaluated(risks, frozen, question):
        validation, updated = _recalibrated(frozen, cohort, question, stored, line)
        validations.append(validation)
        line_result = _line_result(_keep_evaluated(frozen), question, line)
        results.append(attach_classifications(line_result, frozen_levels))
        if _LOCAL in validation.predictions:
            results.append(_reclassification(validation, cohort, question, min_change))
    else:
        warnings.append(
            f"{question.title}: the model was not recalibrated, because its higher risks do not "
            "go steadily with more events in this cohort."
        )
    if (evaluated_by_centre := _keep_evaluated(by_centre)).subgroups:
        centre_metrics = centre_result(evaluated_by_centre, question.key)
        results.append(attach_classifications(centre_metrics, frozen_levels))
    elif centres:
        warnings.append("Fewer than two centres have enough patients, so none is reported apart.")
    assessments = [assess(_keep_evaluated(validation)) for validation in validations]
    warnings += _miscalibration(question, stored, assessments[0])
    return Judgement(
        validations,
        by_centre,
        updated,
        pl.concat(each.performance for each in assessments),
        results + [result for each in assessments for result in each.results],
        warnings + [warning for each in assessments for warning in each.warnings],
    )


def _keep_evaluated(validation: Validation) -> Validation:
    return replace(validation, predictions=validation.predictions.filter("evaluated"))


def _recalibrate_evaluated(
    risks: np.ndarray, frozen: Validation, question: Question
) -> Recalibration | None:
    evaluated = frozen.predictions["evaluated"].to_numpy()
    return recalibrate(risks, question.target, frozen.options.seed, evaluated)


def _in_natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _frozen(
    cohort: ExternalCohort,
    question: Question,
    stored: StoredModel,
    definition: str,
    options: Options,
) -> Validation:
    recorded, family, target = cohort.recorded, stored.model.family, question.target
    baselines = [name for name in stored.baselines if recorded[BASELINE_COLUMNS[name]].count()]
    risks = {family: stored.model.predict(cohort.features)}
    risks |= {name: stored.baselines[name].predict(recorded) for name in baselines}
    labels = MODEL_LABELS | {PRIMARY_BASELINE: "QRISK3, as calibrated in development"}
    return Validation(
        name=f"performance_external_{question.key}",
        label=question.title,
        definition=definition,
        predictions=cohort.groups.with_columns(
            *(pl.Series(name, risk).fill_nan(None) for name, risk in risks.items()),
            split=pl.lit(SPLIT),
            **build_target_columns(target, target.find_evaluated(risks.values())),
        ),
        models=[
            Model(family, f"{labels[family]}, frozen", "selected"),
            *(Model(name, labels[name], "baseline") for name in baselines),
        ],
        horizon=question.horizon,
        detailed_split=SPLIT,
        groupings=usual_groupings(cohort.groups),
        options=options,
    )


def _recalibrated(
    frozen: Validation,
    cohort: ExternalCohort,
    question: Question,
    stored: StoredModel,
    line: Recalibration,
) -> tuple[Validation, StoredModel]:
    """QRISK3 is recalibrated too, so that the model's gain is not just that of recalibration."""
    family, baselines = stored.model.family, dict(stored.baselines)
    models = [Model(f"{family}_recalibrated", f"{MODEL_LABELS[family]}, recalibrated", "selected")]
    risks = [line.risks]
    if PRIMARY_BASELINE in frozen.predictions:
        scores = cohort.recorded["qrisk3"].to_numpy() / 100
        if local := _recalibrate_evaluated(scores, frozen, question):
            models.append(Model(_LOCAL, "QRISK3, recalibrated here", "baseline"))
            risks.append(local.risks)
            baselines[PRIMARY_BASELINE] = replace(
                baselines[PRIMARY_BASELINE], calibration=local.line
            )
    columns = (
        pl.Series(m.name, risk).fill_nan(None) for m, risk in zip(models, risks, strict=True)
    )
    validation = replace(
        frozen,
        name=f"performance_recalibrated_{question.key}",
        label=f"{question.title}, after recalibration",
        predictions=frozen.predictions.with_columns(columns),
        models=models,
        groupings=(),
    )
    return validation, replace(stored, model=line.applied_to(stored.model), baselines=baselines)


def _line_result(frozen: Validation, question: Question, line: Recalibration) -> Metrics:
    terms = zip(vars(line.line).items(), line.errors, strict=True)
    estimates = {name: Estimate(value, float(error)) for (name, value), error in terms}
    return Metrics(
        name=f"external_recalibration_{question.key}",
        title=f"Recalibration: {question.title}",
        description="The new log odds are the intercept plus the slope times the frozen model's "
        "log odds. An intercept of 0 and a slope of 1 would change nothing.",
        population=POPULATION,
        section=SECTION,
        people=frozen.predictions.select("study_id", frozen.status),
        values=pl.DataFrame(
            [
                (question.title, f"recalibration_{name}", each.value, each.lower, each.upper)
                for name, each in estimates.items()
            ],
            ["outcome_label", "metric", "estimate", "lower", "upper"],
            orient="row",
        ),
        definition=frozen.definition,
    )


def _reclassification(
    recalibrated: Validation, cohort: ExternalCohort, question: Question, min_change: float
) -> Result:
    scored = recalibrated.predictions[_LOCAL].is_not_null() & recalibrated.predictions["evaluated"]
    rows, patients = recalibrated.predictions.filter(scored), cohort.recorded.filter(scored)
    updated, baseline = (rows[model.name].to_numpy() for model in recalibrated.models)
    outcome = question.target.take(scored.arg_true().to_numpy()).outcome
    stages = [
        Stage("model_category"),
        Stage("after_min_change", min_change),
        Stage("after", min_change),
    ]
    moves = compute_moves(baseline, updated, patients, stages, recalibrated.options.cuts)
    values = pl.DataFrame(
        list(estimate_gains(updated - baseline, moves, outcome, recalibrated.options))
    )
    is_main = pl.col("rule") == stages[-1].label
    result = Metrics(
        name=f"external_reclassification_{question.key}",
        title=f"Reclassification in the external cohort: {question.title}",
        description="From QRISK3 to the model, both recalibrated to this cohort, before and after "
        "each part of the FINESSE rule. Limits are from the bootstrap.",
        population=f"{POPULATION}, who have a QRISK3 score",
        section=SECTION,
        people=rows.select("study_id", recalibrated.status),
        values=values.filter(pl.col("metric").is_in(["nri", "idi"]))
        .select("rule", "metric", "estimate", "lower", "upper", priority=get_priority(is_main))
        .fill_nan(None),
        definition=recalibrated.definition,
    )
    return attach_classifications(result, classify_stages(rows["study_id"], moves))


def _miscalibration(question: Question, stored: StoredModel, frozen: Assessment) -> list[str]:
    own = frozen.performance.filter(model=stored.model.family)
    faults = miscalibration({row["metric"]: (row["lower"], row["upper"]) for row in own.to_dicts()})
    if not faults:
        return []
    return [f"{question.title}: the frozen model's risks are {' and '.join(faults)} here."]
