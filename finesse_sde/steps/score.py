"""Scores a file of new tests, and writes the batch to `restricted/scores`."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from finesse_sde.core.errors import DataRefused, UsageError
from finesse_sde.core.files import remove, sha256_file, write_text
from finesse_sde.core.parallel import in_parallel
from finesse_sde.core.written_files import WrittenFiles
from finesse_sde.evaluation.scoring import score
from finesse_sde.extracts.source import LINE
from finesse_sde.features.qrisk3 import DISCLAIMER
from finesse_sde.models import qrisk3_columns
from finesse_sde.models.frozen import load_frozen
from finesse_sde.models.new_patients import describe_absent
from finesse_sde.models.storage import INDEX
from finesse_sde.reports.patient_summary import Summaries
from finesse_sde.settings.analysis import MODEL_LABELS, Analysis
from finesse_sde.settings.external import IMPUTE, Scoring
from finesse_sde.settings.job import Job
from finesse_sde.steps.new_tests import read_new_tests
from finesse_sde.steps.score_tables import UNFINISHED, reason, withdraw, write_tables

MAX_PAGES = 10_000
_PAGES_IN_A_TASK, _TASKS_AT_ONCE = 100, 16


@dataclass(frozen=True)
class Batch:
    folder: Path
    scores: pl.DataFrame
    """A row for each test, outcome and horizon."""
    warnings: list[str]


def score_tests(
    job: Job, settings: Scoring, tests: Path, folder: Path, *, impute: bool, pages: bool
) -> Batch:
    """`folder` holds the batches."""
    own = job.folder.restricted / "models"
    if settings.model is None and not (own / INDEX).is_file():
        raise UsageError("The job has no model yet. Run it, or give another's with `--model`.")
    models = load_frozen(settings.model or own, settings)
    new = read_new_tests(job, settings, tests, models)
    written = WrittenFiles(job.folder)
    withdraw(folder, new.opt_outs, written)
    fillings = dict.fromkeys(new.absent * impute, IMPUTE) | settings.missing_predictors
    if unhandled := [name for name in new.absent if name not in fillings]:
        problem = describe_absent(tests.name, unhandled, "scoring")
        raise DataRefused(f"{problem} `--impute` imputes them all.")
    absent_columns, declared = new.absent_qrisk3_columns, settings.missing_predictors
    undeclared = [
        name for name in dict.fromkeys([*new.absent, *absent_columns]) if name not in declared
    ]
    qrisk3_columns.refuse_unread_flags(tests.name, undeclared, new.unread_flags)
    if not impute:
        qrisk3_columns.refuse_absent_columns(tests.name, undeclared, models, "scoring")
    warnings = new.warnings + qrisk3_columns.list_default_warnings(absent_columns, declared)
    if pages and len(new.features) > MAX_PAGES:
        raise UsageError(f"At most {MAX_PAGES:,} pages are written at once. Add `--no-pages`.")

    external = job.external_validation
    analysis = external.analysis if external else job.analysis or Analysis()
    page = pl.format("line-{}.html", pl.col("line").cast(pl.String).str.zfill(5))
    whose = new.described.with_columns(page=page if pages else pl.lit(None, pl.String))
    tables = score(
        new.features, models, job.rules, analysis, job.reclassification.min_change, fillings
    )
    was_pooled = (pl.col("risk") != pl.col("unpooled_risk")).any().over("line", "outcome")
    scores = pl.concat(map(whose.hstack, tables)).sort("line", maintain_order=True)
    scores = scores.with_columns(horizons_disagree=was_pooled)

    unfinished = folder / UNFINISHED
    try:
        write_tables(scores, unfinished)
        if is_linked := models[0].is_linked:
            write_text(unfinished / "QRISK3_DISCLAIMER.txt", DISCLAIMER + "\n")
        families = dict.fromkeys(MODEL_LABELS[stored.model.family] for stored in models)
        recalibrated = ", recalibrated to this site" * bool(external and not settings.model)
        summaries = Summaries(f"{', '.join(families)}{recalibrated}", is_linked, job.synthetic)
        if pages:
            _write_pages(unfinished, new.features, scores, summaries, analysis.workers)
        last = max(
            (int(batch.name) for batch in folder.glob("[0-9]*") if batch.name.isdigit()), default=0
        )
        finished = folder / f"{last + 1:03}"
        written.record({finished / file.name: sha256_file(file) for file in unfinished.iterdir()})
        unfinished.rename(finished)
    finally:
        remove(unfinished)
    return Batch(finished, scores, warnings + _cautions(scores, new.absent))


def _write_pages(
    folder: Path,
    tests: pl.DataFrame,
    scores: pl.DataFrame,
    summaries: Summaries,
    workers: int | None,
) -> None:
    by_line = scores.rows_by_key("line", named=True)
    # A few tasks at a time, so that the pages are not all held in memory.
    for chunk in tests.iter_slices(_PAGES_IN_A_TASK * _TASKS_AT_ONCE):
        calls = [
            (summaries, [(test, by_line[test[LINE]]) for test in part.to_dicts()])
            for part in chunk.iter_slices(_PAGES_IN_A_TASK)
        ]
        for pages in in_parallel(_rendered, calls, workers if calls[1:] else 1):
            for name, page in pages.items():
                (folder / name).write_text(page, encoding="utf-8", newline="\n")


def _rendered(summaries: Summaries, tests: list[tuple[dict, list[dict]]]) -> dict[str, str]:
    return {scores[0]["page"]: summaries.render(test, scores) for test, scores in tests}


def _cautions(scores: pl.DataFrame, absent: list[str]) -> list[str]:
    is_outside = pl.col("reasons").list.eval(reason("outside")).list.any()
    kinds = {
        "flagged for clinical review": pl.col("review").is_not_null(),
        "with a value outside the training data": is_outside,
        "whose risks were pooled, as a later or broader one came out lower": pl.col(
            "horizons_disagree"
        ),
        "that the study would have excluded": pl.col("not_eligible").is_not_null(),
        "with too few values to score": pl.col("not_scored").is_not_null(),
    }
    counts = {kind: scores.filter(holds)["line"].n_unique() for kind, holds in kinds.items()}
    filled = [f"Filled in for everyone: {', '.join(absent)}."] * bool(absent)
    return filled + [f"Tests {kind}: {count:,}." for kind, count in counts.items() if count]
