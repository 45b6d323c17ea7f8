"""The main comparison again, under other outcome rules, in other patients, or split by time."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import polars as pl

from finesse_sde.evaluation.protocol.comparison import OUT_OF_FOLD, Comparison
from finesse_sde.evaluation.protocol.names import MAIN, SENSITIVITY
from finesse_sde.evaluation.protocol.stages import Stage, compute_moves, estimate_gains
from finesse_sde.models.baselines import PRIMARY_BASELINE
from finesse_sde.models.refitting import Winner, predicted, refit_baseline
from finesse_sde.models.target import Target
from finesse_sde.models.training import fit_model
from finesse_sde.results.classifications import Classification
from finesse_sde.results.kinds import Metrics
from finesse_sde.settings.analysis import MODEL_LABELS
from finesse_sde.settings.protocol import Sensitivity
from finesse_sde.settings.rules import DEATH_OUTCOMES, Rules

REVASCULARISATION = "unplanned_revasc"

_BASELINE = MODEL_LABELS[PRIMARY_BASELINE]
_METRICS = ("auc", "brier", "oe_ratio", "calibration_slope", "delta_auc", "idi")
_REFITTED = (
    "The model and QRISK3's recalibration were refitted in each outer fold, with that fold's "
    "hyperparameters."
)


@dataclass(frozen=True)
class Variation:
    name: str
    label: str
    method: str
    rules: Rules | None = None
    """The outcome rules, if those are what it varies."""
    population: str = OUT_OF_FOLD


def variations(asked: Sensitivity, rules: Rules) -> list[Variation]:
    """The main analysis, then each that the job asks for."""
    days, first_day = asked.early_revascularisation_days, asked.calendar_split
    primary = {"position": "primary"}
    diagnosed = {name: primary for name, rule in rules.admissions.items() if rule.diagnoses}
    later = (
        f"those tested from {first_day}"
        if isinstance(first_day, date)
        else "the rest. The split leaves a third of those tested early enough to reach the horizon "
        "on the later side"
    )
    every = [
        (True, Variation(MAIN, "Main analysis", "The chosen model's out-of-fold predictions.")),
        (
            asked.primary_diagnoses,
            Variation(
                "primary_diagnoses",
                "Primary diagnoses only",
                f"A hospital diagnosis counts only in the primary position. {_REFITTED}",
                rules.overridden(mi=primary, stroke=primary, admissions=diagnosed),
            ),
        ),
        (
            asked.index_stay_events,
            Variation(
                "index_stay_events",
                "With events in the index stay",
                f"In a stay that spans the test, events after that day count. {_REFITTED}",
                rules.overridden(count_in_index_stay=True),
            ),
        ),
        (
            days,
            Variation(
                "early_revascularisation",
                "Without early revascularisation",
                f"Revascularisation within {days} days of the test is not an event, and the "
                f"patient stays at risk. {_REFITTED}",
                rules.overridden(blanking_days={REVASCULARISATION: days or 0}),
            ),
        ),
        (
            asked.complete_cases,
            Variation(
                "complete_cases",
                "Complete cases",
                "Nothing is imputed: each outer fold learns from, and predicts for, only patients "
                f"who have every predictor that it selected. {_REFITTED}",
                population=f"{OUT_OF_FOLD}, who have all of that model's predictors",
            ),
        ),
        (
            asked.qrisk3_valid,
            Variation(
                "qrisk3_valid",
                "Where QRISK3 is valid",
                "The main analysis's predictions, for patients within QRISK3's ages who take no "
                "statin and have no known cardiovascular disease. Nothing was refitted.",
                population=f"{OUT_OF_FOLD}, for whom QRISK3 is valid",
            ),
        ),
        (
            first_day,
            Variation(
                "calendar_split",
                "Split by calendar time",
                "Selection, tuning and fitting of the chosen family of model, and QRISK3's "
                "recalibration, were done afresh on the whole cohort's earlier patients. Both were "
                f"judged on {later}.",
                population="The later patients of the cohort",
            ),
        ),
    ]
    return [variation for is_asked, variation in every if is_asked]


def can_change(variation: Variation, rules: Rules, outcome: str) -> bool:
    """Whether it alters the rule for any of the outcome's events. The data play no part."""
    if (varied := variation.rules) is None:
        return True

    def rule_for(event: str, under: Rules) -> tuple[object, ...]:
        codes = {
            "mi": under.mi,
            "nonfatal_mi": under.mi,
            "stroke": under.stroke,
            **under.admissions,
        }
        return codes[event], under.blanking_days.get(event), under.count_in_index_stay

    in_hospital = (event for event in rules.events_of(outcome) if event not in DEATH_OUTCOMES)
    return any(rule_for(event, rules) != rule_for(event, varied) for event in in_hospital)


def as_predicted(winner: Winner, cohort: pl.DataFrame, among: np.ndarray | bool) -> Comparison:
    names = [name for name in (winner.family, PRIMARY_BASELINE) if name in winner.risks]
    risks = {MODEL_LABELS[name]: winner.risks[name] for name in names}
    return Comparison.of(winner, cohort, winner.question.target, risks, winner.development & among)


def with_other_outcome(winner: Winner, cohort: pl.DataFrame, target: Target) -> Comparison:
    """Selection is repeated too, so that the same events would give the main analysis again."""
    splits = winner.splits()
    risks = {
        winner.label: winner.reselect(cohort, target, winner.candidates),
        _BASELINE: refit_baseline(cohort, target, splits),
    }
    return Comparison.of(winner, cohort, target, risks, winner.development)


def in_complete_cases(winner: Winner, cohort: pl.DataFrame) -> Comparison:
    target, splits = winner.question.target, []
    for fold, names in enumerate(winner.selected):
        known = cohort[names].fill_nan(None).select(pl.all_horizontal(pl.all().is_not_null()))
        splits.append(winner.splits(known.to_series().to_numpy())[fold])
    risks = {
        winner.label: winner.refit(cohort, target, splits, winner.selected),
        _BASELINE: refit_baseline(cohort, target, splits),
    }
    return Comparison.of(winner, cohort, target, risks, winner.development)


def across_time(winner: Winner, cohort: pl.DataFrame, first_day: date | None) -> Comparison:
    """Tuned afresh, since the outer folds' hyperparameters were learned from later patients too."""
    target = winner.question.target
    is_later = (cohort["se_date"] >= (first_day or _two_thirds(cohort, target))).to_numpy()
    earlier, splits = np.flatnonzero(~is_later), [(~is_later, is_later)]
    training = cohort[winner.candidates][earlier]
    settings = winner.settings.model_copy(update={"workers": 1})
    model = fit_model(training, target.take(earlier), winner.family, settings)
    risks = {
        winner.label: predicted(cohort, splits, [model]),
        _BASELINE: refit_baseline(cohort, target, splits),
    }
    return replace(Comparison.of(winner, cohort, target, risks, is_later), folds=None)


def _two_thirds(cohort: pl.DataFrame, target: Target) -> date:
    """The test date two thirds of the way through those that leave time to reach the horizon."""
    early = cohort["se_date"].filter(target.eligible).sort()
    return early[2 * len(early) // 3]


def sensitivity_result(
    variation: Variation, comparison: Comparison, min_change: float, definition: str
) -> Metrics:
    """`definition` is the main analysis's, so that the gate knows nearly the same events."""
    winner, risks = comparison.winner, comparison.risks
    values = comparison.measure(_METRICS, [(winner.label, _BASELINE)])
    classifications = []
    if _BASELINE in risks:
        old, new, patients = risks[_BASELINE], risks[winner.label], comparison.patients
        moves = compute_moves(old, new, patients, [Stage("after", min_change)], winner.cuts)
        nri, *_ = estimate_gains(new - old, moves, comparison.outcome, comparison.options)
        (levels,) = moves.values()
        is_nri = pl.col("metric") == "nri"
        classifications.append(Classification.from_array(is_nri, patients["study_id"], levels))
        row = pl.DataFrame([nri | {"model": winner.label, "reference": _BASELINE}])
        values = pl.concat([values, row], how="diagonal").select(values.columns).fill_nan(None)
    return comparison.result(
        values.select(pl.lit(variation.label).alias("analysis"), pl.all()),
        definition,
        classifications,
        name=f"{SENSITIVITY}_{winner.question.key}_{variation.name}",
        title=f"{variation.label}: {winner.question.title}",
        description="The chosen model against QRISK3, with 95% limits. The NRI is that of the "
        "whole reclassification rule.",
        population=variation.population,
        section=SENSITIVITY,
    )
