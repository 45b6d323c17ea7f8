"""Commands for data managers, at the hospital and in the TRE."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from finesse_sde.cli.common import JobFile
from finesse_sde.core.errors import DataRefused, located
from finesse_sde.core.wording import counted

app = typer.Typer()

_MOST_SHOWN = 6


@app.command("inspect")
def inspect_export(
    file: Annotated[Path, typer.Argument(help="A register or ready table.", show_default=False)],
    sheet: Annotated[
        str | None, typer.Option(help='A workbook\'s sheet, or "*" for every sheet of the table.')
    ] = None,
    as_table: Annotated[
        bool, typer.Option("--table", help="Draft a ready table's settings, not a register's.")
    ] = False,
) -> None:
    """Profile an export and draft its settings as YAML, without printing a patient's value."""
    from finesse_sde.contracts.inspection.draft import draft_settings
    from finesse_sde.contracts.inspection.rendering import format_draft

    draft = draft_settings(file, sheet, as_table)
    typer.echo(format_draft(draft))
    if not draft.has_header:
        problem = "No row is clearly a header, so no heading is printed and nothing is drafted."
        raise DataRefused(located(problem, "Add a row of headings.", file=file.name))


@app.command()
def pseudonymise(job_file: JobFile) -> None:
    """At the hospital: write the cohort for the TRE and the cohort file for NHS England."""
    from finesse_sde.settings.job import load_job
    from finesse_sde.studies import validating

    job = load_job(job_file)
    validating.pseudonymise(job)
    for purpose, path in {
        "For the TRE, as inputs.cohort": job.folder.restricted / "pseudonymised_cohort.csv",
        "For NHS England": job.folder.identifiable / job.linkage.cohort_file.file_name,
        "For the national opt-out check": job.folder.identifiable / "opt_out_check.dat",
        "Records for the hospital to correct": job.folder.identifiable / "records_to_correct.csv",
    }.items():
        typer.echo(f"{purpose}: {path}")
    if job.inputs.opt_out_reply is None:
        typer.echo(
            "National opt-outs have not been applied. If the study must honour them, give the "
            "check's reply as inputs.opt_out_reply and run this again before sending the cohorts."
        )


@app.command()
def validate(
    job_file: JobFile,
    previous: Annotated[
        Path | None,
        typer.Option(metavar="JOB", help="The previous delivery's job file, to show what changed."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the verdict as JSON.")] = False,
) -> None:
    """Check a delivery against the contracts, and write a report on it."""
    from finesse_sde.settings.job import load_job
    from finesse_sde.studies import validating

    job = load_job(job_file)
    verdict = validating.validate(job, load_job(previous) if previous else None)
    if as_json:
        typer.echo(json.dumps(verdict, indent=2))
    else:
        typer.echo("\n".join(_screen(verdict)))
        typer.echo(f"Report: {job.folder.restricted / 'validation' / 'report.html'}")
        if verdict["checks"]:
            typer.echo(f"Data Docs: {job.folder.restricted / 'data_docs' / 'index.html'}")
    if verdict["stops"]:
        raise typer.Exit(DataRefused.exit_code)


def _screen(verdict: dict[str, Any]) -> Iterator[str]:
    files = verdict["files"]
    rows = sum(file["rows_read"] for file in files)
    quarantined = sum(file["tally"]["quarantined"] for file in files)
    word = verdict["verdict"].upper()
    yield f"{word}: {len(files)} files, {rows:,} rows read, {quarantined:,} quarantined."
    if verdict["match_rates"]:
        first, *_, last = verdict["match_rates"]
        yield f"Of {first['n']:,} eligible people, {last['n']:,} are in the cohort."
    if changes := verdict.get("changes"):
        yield from _changes(changes)
    yield from _first_few("stop", verdict["stops"])
    yield from _first_few("warning", verdict["warnings"])


def _changes(changes: dict[str, Any]) -> Iterator[str]:
    stops = changes["previous_stops"]
    yield f"Since the previous delivery{', which could not be used' if stops else ''}:"
    if changes["years_gained"] is not None:
        gained, lost = (", ".join(changes[f"years_{way}"]) or "none" for way in ("gained", "lost"))
        yield f"  Years gained: {gained}; lost: {lost}."
    if changes["outcomes"] is None:
        yield "  People and outcomes are compared only if both deliveries can be read in full."
    else:
        yield "  People gained: {people_gained:,}; lost: {people_lost:,}.".format(**changes)
    if changes["outcomes"]:
        later, appeared, moved, vanished = (
            sum(row[name] for row in changes["outcomes"])
            for name in ("appeared_later", "appeared", "moved", "vanished")
        )
        yield (
            f"  Outcomes: {later:,} in new follow-up; in earlier follow-up {appeared:,} appeared, "
            f"{moved:,} moved and {vanished:,} vanished."
        )
    yield from (f"  {line}" for line in _first_few("previous stop", stops))


def _first_few(kind: str, messages: list[str]) -> Iterator[str]:
    yield from (f"{kind}: {message}" for message in messages[:_MOST_SHOWN])
    if hidden := messages[_MOST_SHOWN:]:
        yield f"The report has {counted(len(hidden), f'more {kind}')}."
