"""The hybrid CT study's patients, methods and selections, as typed results."""

from collections.abc import Sequence

import polars as pl

from finesse_sde.core.wording import counted
from finesse_sde.models.cohort import Cohort
from finesse_sde.models.families import FOREST_TREES
from finesse_sde.models.hybrid import HYBRID, HybridModels
from finesse_sde.models.publishing import selection_result
from finesse_sde.models.question import Question
from finesse_sde.models.screening import group_difference, shortlist
from finesse_sde.results.kinds import (
    AnalystOnly,
    Characteristics,
    Flow,
    Grouping,
    Notes,
    Result,
    Variable,
)
from finesse_sde.results.settings_notes import settings_in_words
from finesse_sde.settings.analysis import Analysis
from finesse_sde.settings.ccta import Selection

SECTION = "radiomics"
_SCANNED = "Patients with a usable scan"


def flow_result(table: pl.DataFrame, scanned: pl.DataFrame, with_problems: pl.Series) -> Result:
    left_out = table.join(scanned, on="study_id", how="anti")["study_id"]
    unusable = left_out.is_in(with_problems.implode()).sum()
    reasons = [
        ("no_scan", "No scan in the manifest", len(left_out) - unusable),
        ("unusable_scan", "Scan or mask unusable", unusable),
    ]
    return Flow(
        name="flow",
        title="Flow of patients",
        description="The patients of the clinical table, and why some were left out.",
        population="Patients in the clinical table",
        section="cohort",
        people=scanned.select("study_id"),
        excluded=pl.DataFrame(reasons, ["reason", "label", "n"], orient="row"),
    )


def comparison_results(
    cohort: Cohort, clinical: Sequence[str], models: HybridModels
) -> list[Result]:
    """The clinical variables by set and by outcome."""
    outcome = cohort.outcomes[0]
    # Renamed, so that no variable can clash with a column of the gate's.
    columns = {f"x{place}": name for place, name in enumerate(clinical)}
    people = cohort.features.select("study_id", **columns)
    variables = [
        Variable(column, name[0].upper() + name[1:].replace("_", " "))
        for column, name in columns.items()
    ]
    splits = {
        "set": (models.hybrid.development, ["Training set", "Test set"]),
        "outcome": (outcome.event == 1, [f"With {outcome.label}", f"Without {outcome.label}"]),
    }
    return [
        Characteristics(
            name=f"ccta_by_{name}",
            title=f"Clinical characteristics by {name}",
            description="Every patient with a usable scan.",
            population=_SCANNED,
            section=SECTION,
            people=people.with_columns(
                group=pl.when(pl.Series(first)).then(pl.lit(levels[0])).otherwise(pl.lit(levels[1]))
            ),
            variables=variables,
            grouping=Grouping("group", name.capitalize(), levels),
        )
        for name, (first, levels) in splits.items()
    ]


def selection_results(
    cohort: Cohort, clinical: Sequence[str], models: HybridModels, settings: Selection
) -> list[Result]:
    """What each stage made of the whole training set, and how far the folds agreed."""
    question = Question(cohort.outcomes[0], None)
    rows = models.hybrid.development.nonzero()[0]
    training, target = cohort.features[rows], question.target.take(rows)
    used = {each.name for each in models.model(HYBRID).inputs}
    listed = shortlist(training[models.validations["radiomic"].candidates], target, settings)
    tests, p_values = zip(
        *(group_difference(training[name], target.cases) for name in clinical), strict=True
    )

    def verdicts(names: Sequence[str]) -> list[str]:
        return ["yes" if name in used else "no" for name in names]

    return [
        Notes(
            name="ccta_shortlist",
            title="Radiomic features shortlisted by mRMR",
            description="In the order chosen, with those that recursive elimination kept.",
            population="The training set",
            section=SECTION,
            table=pl.DataFrame({"feature": listed, "kept": verdicts(listed)}),
        ),
        Notes(
            name="ccta_screening",
            title="Screening of the clinical variables",
            description="Each variable's difference by outcome, in the training set alone.",
            population="The training set",
            section=SECTION,
            table=pl.DataFrame({"predictor": clinical, "test": tests, "kept": verdicts(clinical)}),
        ),
        # The exact p value of a small table would give away its counts.
        AnalystOnly(
            name="ccta_screening_p",
            title="P values from the screening",
            description="From the exact data.",
            population="The training set",
            section=SECTION,
            table=pl.DataFrame({"predictor": clinical, "p_value": p_values}).fill_nan(None),
        ),
        selection_result(cohort, question, models.hybrid),
    ]


def methods_result(settings: Analysis, selection: Selection) -> Result:
    rows = {
        "Split": f"{1 - settings.holdout:.0%} for training and {settings.holdout:.0%} for testing, "
        "stratified by outcome",
        "Cross-validation": f"Within the training set: {settings.folds} outer folds and "
        f"{settings.inner_folds} inner. Every selection is made afresh inside each fold",
        "Radiomic features": f"Variance over {selection.min_variance:g}; mRMR to "
        f"{selection.shortlist}; recursive elimination by a ridge logistic model to "
        f"{selection.features}",
        "Clinical variables": f"Those with p under {selection.clinical_p:g}, or else the one with "
        "the least: chi-square for categories, Welch's t where both groups pass the Shapiro-Wilk "
        "test, and otherwise Mann-Whitney",
        "Models": f"Random forests of {FOREST_TREES} trees on the clinical variables, on the "
        "radiomic features and on both (the hybrid, which is the main model); ridge "
        "logistic regression on both",
        "Tuning": f"{settings.search.capitalize()} search of up to "
        f"{counted(settings.trials, 'trial')} by log loss, then a logistic calibration, both on "
        "the inner folds",
        "Missing values": f"Imputation: {settings.imputation}",
        "Class balancing": settings.imbalance.capitalize(),
        "Seed": str(settings.seed),
    }
    return settings_in_words("ccta_methods", "How the hybrid model was developed", SECTION, rows)
