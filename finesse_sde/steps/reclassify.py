"""Reclassifies patients from QRISK3 to each winning model's risk."""

import polars as pl

from finesse_sde.evaluation.protocol.reclassification import Reclassifying
from finesse_sde.features.qrisk3 import DISCLAIMER
from finesse_sde.models.baselines import PRIMARY_BASELINE
from finesse_sde.models.refitting import load_winners
from finesse_sde.results.kinds import Result
from finesse_sde.results.storage import save_results
from finesse_sde.runner.step import StepContext


def reclassify(context: StepContext) -> None:
    job = context.job
    cohort, winners = load_winners(job, context.step.settings["outcomes"])
    outcomes = pl.read_parquet(job.folder.restricted / "outcomes.parquet", glob=False)
    results: list[Result] = []
    placed = []
    for winner in winners:
        question = winner.question
        if PRIMARY_BASELINE not in winner.risks:
            context.warnings.append(
                f"{question.title}: nobody was reclassified, as too few have a QRISK3 score."
            )
            continue
        context.progress(question.title)
        reclassifying = Reclassifying(winner, cohort.features, job.reclassification, job.rules)
        results += reclassifying.results(outcomes)
        placed.append(
            reclassifying.patients()
            .drop("se_date", "event", "time")
            .with_columns(
                outcome=pl.lit(question.outcome.name),
                horizon=pl.lit(question.horizon),
                baseline_risk=pl.Series(winner.risks[PRIMARY_BASELINE]).fill_nan(None),
                risk=pl.Series(winner.risks[winner.family]),
            )
        )
    if placed:
        pl.concat(placed).write_parquet(
            context.output("restricted/reclassification.parquet"),
            metadata={"qrisk3_disclaimer": DISCLAIMER},
        )
    save_results(results, context.output(f"restricted/results/{context.step.name}"))
