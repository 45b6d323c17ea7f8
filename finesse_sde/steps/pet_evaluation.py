"""Judges the PET networks and their comparators, out of fold and in the test set."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from finesse_sde.evaluation.assessment import assess
from finesse_sde.evaluation.metrics import Options
from finesse_sde.evaluation.pet import cohort
from finesse_sde.evaluation.pet.comparison import DEATH, NETWORK, comparison_results
from finesse_sde.evaluation.validation import Model, Validation
from finesse_sde.imaging.pet.scans import TEST
from finesse_sde.models.pet.cohort import SCANS_FILE, build_target, scores_file
from finesse_sde.models.pet.comparators import LOGISTIC_TERMS, comparator_risks
from finesse_sde.models.pet.network import risk_by
from finesse_sde.results.kinds import Notes, definition_from
from finesse_sde.results.settings_notes import settings_in_words
from finesse_sde.results.storage import save_results
from finesse_sde.runner.step import StepContext
from finesse_sde.settings.analysis import Analysis
from finesse_sde.settings.pet import MODEL_LABELS, NetworkTraining, Pet


def evaluate(context: StepContext) -> None:
    root, settings = context.job.folder.root, context.job.pet
    assert settings
    people = pl.read_parquet(root / SCANS_FILE, glob=False)
    comparators = comparator_risks(people, settings.horizon)
    people = people.hstack(comparators).with_columns(
        pl.Series(variant, risk_by(settings.horizon, scores["log_odds"].to_numpy()))
        for variant in settings.networks
        for scores in [pl.read_parquet(root / scores_file(variant), glob=False)]
    )
    risks = [people[name].to_numpy() for name in (*comparators.columns, *settings.networks)]
    people = people.with_columns(
        evaluated=build_target(people, settings.horizon).find_evaluated(risks)
    )
    validation = _validation(people, comparators.columns, settings)
    validation.predictions.write_parquet(context.output("restricted/pet/predictions.parquet"))
    # A split in which nobody can reach the horizon stays, so that it is reported as unknown.
    is_kept = pl.col("evaluated") | ~pl.col("evaluated").any().over("split")
    validation = replace(validation, predictions=validation.predictions.filter(is_kept))
    assessment = assess(validation)
    context.warnings += assessment.warnings
    performance = assessment.performance.with_columns(
        outcome=pl.lit(DEATH.name), horizon=pl.lit(settings.horizon, pl.Float64)
    )
    performance.write_parquet(context.output(context.step.settings["performance"]))
    results = [
        _methods(people, settings),
        *comparison_results(people.filter(split=TEST), validation, settings),
        *assessment.results,
    ]
    save_results(results, context.output(f"restricted/results/{context.step.name}"))


def _validation(people: pl.DataFrame, comparators: Sequence[str], settings: Pet) -> Validation:
    models = [
        Model(NETWORK, MODEL_LABELS[NETWORK], "selected"),
        *(Model(name, MODEL_LABELS[name], "baseline") for name in comparators),
        *(Model(name, MODEL_LABELS[name]) for name in settings.networks[1:]),
    ]
    groupings = [cohort.BY_PERFUSION, cohort.BY_SEX, cohort.BY_DISEASE]
    columns = [*(model.name for model in models), *(by.column for by in groupings)]
    horizon = settings.horizon
    return Validation(
        name="performance_pet",
        label=f"Death within {horizon:g} year{'s' * (horizon != 1)} of PET",
        definition=definition_from(DEATH.events, horizon),
        predictions=cohort.with_subgroups(people)
        .select("study_id", "split", "event", pl.col("years").alias("time"), "evaluated", *columns)
        .sort("split", "study_id"),
        models=models,
        horizon=horizon,
        detailed_split=TEST,
        groupings=groupings,
        comparisons=[(NETWORK, model.name) for model in models[1:]],
        options=Options(
            Analysis().cuts_at(horizon, in_years=True), settings.bootstrap, settings.seed
        ),
    )


def _methods(people: pl.DataFrame, settings: Pet) -> Notes:
    terms = [name for name in LOGISTIC_TERMS if people[name].is_not_null().any()]
    values = {
        "test_from": settings.test_from,
        "revascularisation_days": settings.revascularisation_days,
        "grid": " x ".join(map(str, settings.grid)),
        **{name: getattr(settings, name) for name in NetworkTraining.model_fields},
        "logistic_terms": ", ".join(terms),
    }
    rows = {name: str(value) for name, value in values.items()}
    return settings_in_words("pet_methods", "Settings of the PET study", cohort.SECTION, rows)
