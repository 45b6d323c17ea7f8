"""What really ran, in words: the settings, and each question's winner."""

from collections.abc import Sequence

import polars as pl

from finesse_sde.models.families import FOREST_TREES, SEARCH_TREES
from finesse_sde.models.imputation import NEIGHBOURS
from finesse_sde.models.publishing import SECTION
from finesse_sde.models.question import Question
from finesse_sde.models.target import Target
from finesse_sde.models.validation import ValidatedModels
from finesse_sde.models.winner import rule_in_words
from finesse_sde.results.kinds import Notes
from finesse_sde.results.settings_notes import settings_in_words
from finesse_sde.settings.analysis import MODEL_LABELS, SURVIVAL_FAMILIES, Analysis

EVENTS_PER_TERM = 10


def settings_notes(settings: Analysis, families: Sequence[str], targets: Sequence[Target]) -> Notes:
    imputation = {
        "median": "The median",
        "knn": f"The mean of the {NEIGHBOURS} nearest neighbours",
        "multiple": f"Multiple imputation ({settings.imputations} copies, bootstrapped EM)",
    }
    imbalance = {
        "none": "None" + ", except that the SVM always weights its classes" * ("svm" in families),
        "weights": "Class weights, in the classifiers",
        "oversample": "Random oversampling, in the classifiers",
    }
    method = {"jmim": "JMIM", "mrmr": "mRMR"}.get(settings.selection)
    kept = f", always keeping {', '.join(settings.keep)}" if settings.keep else ""
    trials = f"up to {settings.trials} trials" if settings.trials > 1 else "one trial"
    trees = f". A forest has {SEARCH_TREES} trees in a trial and {FOREST_TREES} otherwise"
    has_survival_model = any(family in SURVIVAL_FAMILIES for family in families)
    has_forest = any(family.endswith("_forest") for family in families)
    rows = {
        "Models": ", ".join(MODEL_LABELS[family] for family in families),
        "Split": f"{1 - settings.holdout:.0%} for development and {settings.holdout:.0%} held out, "
        "stratified by outcome and assigned by a seeded hash of the study ID",
        "Cross-validation": f"Nested: {settings.folds} outer folds and {settings.inner_folds} "
        "inner. Selection, imputation and scaling are learned inside every fold",
        "Search": f"{settings.search.capitalize()}, {trials}, by log loss{trees * has_forest}",
        "Selection": f"{method}, at most {settings.max_predictors} predictors{kept}"
        if method
        else "None",
        "Missing values": f"{imputation[settings.imputation]} for numbers; the mode for categories",
        "Class balancing": imbalance[settings.imbalance],
        "Censoring": describe_censoring(targets)
        + ". Survival models are fitted to the times themselves" * has_survival_model,
        "Calibration": "A logistic intercept and slope, fitted to the inner folds' predictions",
        "Winner": rule_in_words(settings.auc_margin).rstrip("."),
        "Seed": str(settings.seed),
    }
    return settings_in_words("model_methods", "How the models were developed", SECTION, rows)


def describe_censoring(targets: Sequence[Target]) -> str:
    """Return the methods' sentences on who was eligible and how they were weighted."""
    if targets[0].time is None:
        return "None: the outcome is binary"
    method = "Patients are weighted by the inverse Kaplan-Meier probability of staying in follow-up"
    if targets[0].potential_time is not None:
        method = (
            "Each horizon uses only the patients tested at least that long before the end of "
            f"follow-up. {method}"
        )
    if any(target.censoring_strata is not None for target in targets):
        method += ", within the leaves of a log-rank tree of censoring on the predictors"
        if not all(target.eligible.all() for target in targets):
            method += ". Leaves whose follow-up does not reach the horizon are left out"
    return f"{method}. A competing event, such as death from another cause, is a competing risk"


def evaluation_notes(settings: Analysis) -> Notes:
    """Apart from the other settings, so that changing them trains nothing again."""
    rows = {"Bootstrap": f"{settings.bootstrap:,} draws"}
    return settings_in_words("evaluation_methods", "How the models were evaluated", SECTION, rows)


def overfitting_caution(validation: ValidatedModels) -> str:
    """Empty if the development patients have enough events for the model's terms."""
    terms = sum(each.width for each in validation.models[validation.choice.winner].inputs)
    outcome = validation.target.take_eligible(validation.development)[1].outcome
    if min(outcome.case.sum(), outcome.control.sum()) >= EVENTS_PER_TERM * terms:
        return ""
    return (
        f"There are fewer than {EVENTS_PER_TERM} events (or non-events) for each of the models' "
        f"{terms} terms, so they may be unstable. Fewer predictors (max_predictors) would help."
    )


def winner_notes(answered: Sequence[tuple[Question, ValidatedModels]]) -> Notes:
    rows = []
    for question, validation in answered:
        model = validation.models[validation.choice.winner]
        tuned = (
            f"{key.replace('_', ' ')} {value:.3g}" for key, value in model.hyperparameters.items()
        )
        rows.append(
            {
                "key": question.key,
                "question": question.title,
                "model": model.family,
                "hyperparameters": ", ".join(tuned),
                "caution": overfitting_caution(validation),
            }
        )
    return Notes(
        name="model_winners",
        title="The chosen models",
        description="The model that the stated rule picked for each outcome and horizon.",
        population="Not about people",
        section=SECTION,
        table=pl.DataFrame(rows),
    )
