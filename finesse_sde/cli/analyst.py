"""Commands for analysts."""

from pathlib import Path
from typing import Annotated

import typer

from finesse_sde.cli.common import JobFile

app = typer.Typer()


@app.command()
def run(
    job_file: JobFile,
    until: Annotated[
        str | None, typer.Option(metavar="STEP", help="Stop after this step, such as outcomes.")
    ] = None,
    as_account: Annotated[
        str | None,
        typer.Option("--as", metavar="NAME", help="Act as this person, under a training policy."),
    ] = None,
) -> None:
    """Run every step that is out of date, through to the pack for review."""
    from finesse_sde.settings.job import load_job
    from finesse_sde.studies import running

    running.run(job_file, until, as_account=as_account)
    folder = load_job(job_file).folder
    if until is None:
        typer.echo(f"Exact report (stays in the TRE): {folder.restricted / 'report.html'}")
        typer.echo(f"Pack for the output checkers:    {folder.review / 'report.html'}")
    else:
        typer.echo(f"Results: {folder.restricted}")


@app.command()
def status(job_file: JobFile) -> None:
    """Show each step, whether it is up to date, and where the pack stands."""
    from finesse_sde.settings.job import load_job
    from finesse_sde.studies.status import describe

    typer.echo("\n".join(describe(load_job(job_file))))


@app.command()
def explain(
    job_file: JobFile, study_id: Annotated[str, typer.Argument(show_default=False)]
) -> None:
    """Show the episodes and rules behind one person's outcomes. This is patient-level data."""
    from finesse_sde.studies.explaining import explain_person

    typer.echo(explain_person(job_file, study_id))


@app.command()
def check_qrisk3(
    file: Annotated[
        Path | None, typer.Argument(help="Your own patients and scores, in place of ours.")
    ] = None,
    column: Annotated[str, typer.Option(help="Your column of scores, in percent.")] = "qrisk3",
) -> None:
    """Compare our QRISK3 scores with scores from elsewhere, as its licence asks you to."""
    from finesse_sde.features import qrisk3, qrisk3_check

    typer.echo(qrisk3.DISCLAIMER + "\n")
    typer.echo(qrisk3_check.check_file(file, column) if file else qrisk3_check.check_vectors())
