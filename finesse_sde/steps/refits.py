"""The analyses that fit the winning models again: blocks, landmarks and sensitivity analyses."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date

import polars as pl

from finesse_sde.core.errors import DataRefused
from finesse_sde.evaluation.protocol import added_value, sensitivity
from finesse_sde.evaluation.protocol.comparison import Comparison, methods_notes
from finesse_sde.evaluation.protocol.names import ADDED_VALUE, SENSITIVITY
from finesse_sde.evaluation.protocol.sensitivity import Variation
from finesse_sde.features.catalogue import predictors
from finesse_sde.linkage.derivation import deriving
from finesse_sde.models.cohort import linked_outcome
from finesse_sde.models.question import Question
from finesse_sde.models.refitting import Winner, load_winners
from finesse_sde.results.kinds import Result, definition_of
from finesse_sde.results.storage import save_results
from finesse_sde.runner.step import StepContext
from finesse_sde.settings.job import Job
from finesse_sde.steps.outcomes import accepted_delivery


def measure_added_value(context: StepContext) -> None:
    job, asked, restricted = context.job, context.job.added_value, context.job.folder.restricted
    cohort, winners = load_winners(job, context.step.settings["outcomes"])
    features = cohort.features
    history = pl.read_parquet(restricted / "history.parquet", glob=False)
    outcomes = pl.read_parquet(restricted / "outcomes.parquet", glob=False)
    wanted = {added_value.BLOCKS: asked.blocks, added_value.LANDMARKS: asked.landmarks}
    methods = {name: method for name, method in added_value.METHODS.items() if wanted[name]}
    results: list[Result] = []
    for winner in winners:
        definition = _definition(job, winner)
        if asked.blocks:
            with _attempt(context, methods, added_value.BLOCKS, winner):
                results.append(
                    added_value.block_gains(winner, features, predictors(job), definition)
                )
        own = outcomes.filter(outcome=winner.question.outcome.name)
        for year in asked.landmarks:
            with _attempt(context, methods, f"Landmark at year {year}", winner):
                updated = added_value.at_landmark(features, history, own, year)
                results.append(
                    added_value.landmark_performance(winner, features, updated, year, definition)
                )
    notes = methods_notes(ADDED_VALUE, "How added value was measured", methods)
    save_results([*results, notes], context.output(f"restricted/results/{context.step.name}"))


def analyse_sensitivity(context: StepContext) -> None:
    job = context.job
    cohort, winners = load_winners(job, context.step.settings["outcomes"])
    variations = sensitivity.variations(job.sensitivity, job.rules)
    methods = {variation.label: variation.method for variation in variations}
    results: list[Result] = []
    for variation in variations:
        changed = [
            winner
            for winner in winners
            if sensitivity.can_change(variation, job.rules, winner.question.outcome.name)
        ]
        if same := dict.fromkeys(w.question.outcome.label for w in winners if w not in changed):
            methods[variation.label] += (
                f" It was not run where it changes no rule: {', '.join(same)}."
            )
        follow_up = _follow_up(context, variation, changed)
        for winner in changed:
            with _attempt(context, methods, variation.label, winner):
                comparison = _compare(job, variation, winner, cohort.features, follow_up)
                results.append(
                    sensitivity.sensitivity_result(
                        variation,
                        comparison,
                        job.reclassification.min_change,
                        _definition(job, winner),
                    )
                )
    notes = methods_notes(SENSITIVITY, "The sensitivity analyses", methods)
    save_results([*results, notes], context.output(f"restricted/results/{context.step.name}"))


def _follow_up(
    context: StepContext, variation: Variation, winners: list[Winner]
) -> pl.LazyFrame | None:
    """The outcomes derived again, if the variation has rules of its own."""
    if variation.rules is None or not winners:
        return None
    names = list(dict.fromkeys(winner.question.outcome.name for winner in winners))
    _, rows = accepted_delivery(context.job)
    with deriving(rows, variation.rules, names, context.scratch) as database:
        return database.fetch("outcomes").lazy()


def _compare(
    job: Job,
    variation: Variation,
    winner: Winner,
    cohort: pl.DataFrame,
    follow_up: pl.LazyFrame | None,
) -> Comparison:
    if follow_up is not None:
        usual = winner.question.outcome
        outcome = linked_outcome(usual.name, usual.label, cohort, follow_up)
        target = Question(outcome, winner.question.horizon).target
        return sensitivity.with_other_outcome(winner, cohort, target)
    match variation.name:
        case "complete_cases":
            return sensitivity.in_complete_cases(winner, cohort)
        case "qrisk3_valid":
            return sensitivity.as_predicted(winner, cohort, cohort["qrisk3_valid"].to_numpy())
        case "calendar_split":
            first_day = job.sensitivity.calendar_split
            given = first_day if isinstance(first_day, date) else None
            return sensitivity.across_time(winner, cohort, given)
    return sensitivity.as_predicted(winner, cohort, among=True)


@contextmanager
def _attempt(
    context: StepContext, methods: dict[str, str], analysis: str, winner: Winner
) -> Iterator[None]:
    """An analysis that the data cannot support is reported as such, and the others go ahead."""
    title = f"{analysis}, {winner.question.title}"
    context.progress(title)
    try:
        yield
    except DataRefused as reason:
        context.warnings.append(f"{title} was left out. {reason}")
        methods[title] = "Left out, as there were too few patients, events or years of follow-up."


def _definition(job: Job, winner: Winner) -> str:
    return definition_of(job.rules, winner.question.outcome.name, winner.question.horizon)
