"""Writes the exact tables, and the report on them, for use inside the TRE."""

import polars as pl

from finesse_sde.core.files import read_json, write_text
from finesse_sde.reports.study_report import render
from finesse_sde.results.exact import write_exact_tables
from finesse_sde.results.kinds import AnalystOnly
from finesse_sde.results.storage import load_results
from finesse_sde.results.tables import Tables
from finesse_sde.runner.step import StepContext
from finesse_sde.steps.column_readings import load_reading_results


def report(context: StepContext) -> None:
    restricted = context.job.folder.restricted
    results = list(load_results(restricted, context.step.settings["published"]))
    if "outcomes" in context.step.needs:
        results.append(_linkage_counts(read_json(restricted / "linkage.json")["counts"]))
    results += load_reading_results(context.job)
    folder = context.output("restricted/tables")
    write_exact_tables(results, folder)
    write_text(context.output("restricted/report.html"), render(Tables(folder), exact=True))


def _linkage_counts(counts: list[dict[str, object]]) -> AnalystOnly:
    return AnalystOnly(
        name="linkage_counts",
        title="What linkage kept and set aside",
        description="Counts from the linkage of the cohort to the extracts.",
        population="The cohort and its rows in the extracts",
        section="cohort",
        table=pl.DataFrame(counts, schema={"label": pl.String, "n": pl.Int64}),
    )
