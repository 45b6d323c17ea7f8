"""Fits and judges the hybrid CT model and the three that it is compared with."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from finesse_sde.evaluation.assessment import assess
from finesse_sde.evaluation.metrics import Options
from finesse_sde.evaluation.validation import Model, Validation
from finesse_sde.features.sparsity import drop_sparse_predictors
from finesse_sde.models import hybrid_results
from finesse_sde.models.cohort import TABLE_OUTCOME, Cohort, load_cohort
from finesse_sde.models.hybrid import DESIGNS, HYBRID, HybridModels, fit_hybrid_models
from finesse_sde.models.question import Outcome, Question
from finesse_sde.models.splits import hash_ids
from finesse_sde.models.storage import StoredModel, save_index, save_models
from finesse_sde.results.kinds import definition_of
from finesse_sde.results.storage import save_results
from finesse_sde.runner.step import StepContext
from finesse_sde.settings.ccta import hybrid_analysis

# Each set has its own tables and curves. The last split named is the one that is drawn.
_SETS = {"training": ["train", "cv"], "test": ["holdout"]}


def train(context: StepContext) -> None:
    job, clinical = context.job, list(dict.fromkeys(context.step.settings["clinical"]))
    settings, selection = hybrid_analysis(job.analysis), job.ccta.selection
    everyone = load_cohort(job, [])
    radiomic = [name for name in everyone.labels if name not in clinical]
    scanned = everyone.features.drop_nulls(radiomic[0])
    clinical = drop_sparse_predictors(scanned, clinical, "the models", context.warnings)
    outcome = replace(
        everyone.outcomes[0],
        event=scanned["event"].to_numpy(),
        id_hashes=hash_ids(scanned["study_id"]),
    )
    cohort = Cohort(scanned, everyone.labels, [outcome])
    target = Question(outcome, None).target
    models = fit_hybrid_models(scanned, target, radiomic, clinical, settings, selection)

    predictions = _predictions(scanned, models)
    predictions.write_parquet(context.output("restricted/predictions.parquet"))
    _store(models, outcome, context.output("restricted/models"))
    problems = pl.read_parquet(job.folder.restricted / "scan_problems.parquet", glob=False)
    results = [
        hybrid_results.flow_result(everyone.features, scanned, problems["study_id"].drop_nulls()),
        hybrid_results.methods_result(settings, selection),
        *hybrid_results.comparison_results(cohort, clinical, models),
        *hybrid_results.selection_results(cohort, clinical, models, selection),
    ]
    save_results(results, context.output(f"restricted/results/{context.step.name}"))


def evaluate(context: StepContext) -> None:
    job = context.job
    settings = hybrid_analysis(job.analysis)
    long = pl.read_parquet(job.folder.restricted / "predictions.parquet", glob=False)
    predictions = long.pivot("model", index=["study_id", "split", "fold", "event"], values="risk")
    label = context.step.settings["event"]
    assessments = [
        assess(
            Validation(
                name=f"performance_{name}",
                label=f"{label[:1].upper()}{label[1:]}, {name} set",
                definition=definition_of(job.rules, TABLE_OUTCOME),
                predictions=pl.concat(predictions.filter(split=split) for split in splits),
                models=[
                    Model(model, design.label, "selected" if model == HYBRID else "baseline")
                    for model, design in DESIGNS.items()
                ],
                detailed_split=splits[-1],
                comparisons=[(HYBRID, model) for model in DESIGNS if model != HYBRID],
                options=Options.of(settings, None, in_years=False),
            )
        )
        for name, splits in _SETS.items()
    ]
    performance = pl.concat(each.performance for each in assessments)
    performance.write_parquet(context.output("restricted/performance.parquet"))
    context.warnings += [warning for each in assessments for warning in each.warnings]
    results = [result for each in assessments for result in each.results]
    save_results(results, context.output(f"restricted/results/{context.step.name}"))


def _predictions(patients: pl.DataFrame, models: HybridModels) -> pl.DataFrame:
    """`train` is the final model on its own training set, which flatters it."""
    in_training = pl.Series(models.hybrid.development)
    unseen = pl.when(in_training).then(pl.lit("cv")).otherwise(pl.lit("holdout"))
    outer_fold = pl.when(in_training).then(pl.Series(models.hybrid.folds + 1, dtype=pl.Int8))
    training, no_fold = patients.filter(in_training), pl.lit(None, pl.Int8)
    return pl.concat(
        rows.select(
            "study_id", "event", model=pl.lit(name), split=split, risk=pl.Series(risks), fold=fold
        )
        for name in DESIGNS
        for rows, split, fold, risks in (
            (training, pl.lit("train"), no_fold, models.model(name).predict(training)),
            (patients, unseen, outer_fold, models.risks(name)),
        )
    )


def _store(models: HybridModels, outcome: Outcome, folder: Path) -> None:
    stored = {name: StoredModel.of(outcome, models.model(name), {}) for name in DESIGNS}
    save_index(folder, [save_models(folder, outcome.name, stored, HYBRID)])
