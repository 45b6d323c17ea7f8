"""Commands for anyone who is starting out."""

from pathlib import Path
from typing import Annotated

import typer

from finesse_sde.cli.common import Folder, typed

app = typer.Typer()


@app.command()
def demo(folder: Folder = Path("finesse-demo")) -> None:
    """Make a synthetic study, run all of it, and say where the reports are."""
    from finesse_sde.settings.job import load_job
    from finesse_sde.studies import running
    from finesse_sde.studies.starting import prepare_demo

    typer.echo(f"Preparing a study in {folder}. Its patients are synthetic: none of them is real.")
    job_file = prepare_demo(folder)
    running.run(job_file)
    study, job = load_job(job_file).folder, typed(job_file)
    typer.echo(
        "\nThe reports, on synthetic data:\n"
        f"  Exact numbers, for the analyst:  {study.restricted / 'report.html'}\n"
        f"  Controlled numbers, for release: {study.review / 'report.html'}\n"
        "\nThe workspace is in training mode, so you can play both output checkers:\n"
        f"  finesse review {job} --as first_checker\n"
        f"  finesse approve {job} --as first_checker\n"
        f"  finesse approve {job} --as second_checker\n"
        f"  finesse release {job} --as second_checker"
    )


@app.command()
def init(folder: Folder) -> None:
    """Start a study: write a commented job, a policy and a blank register."""
    from finesse_sde.studies.starting import initialise

    for name, state in initialise(folder).items():
        typer.echo(f"{folder / name}: {state}")
    typer.echo(
        f"Next: edit the job, and put NHS England's files in {folder / 'nhse'}. Use the key that "
        "made their study IDs, or for a new study make one with "
        f"`finesse keygen {typed(folder / 'site.key')}`."
    )


@app.command()
def keygen(
    path: Annotated[Path, typer.Argument(help="The key file to write.")] = Path("site.key"),
) -> None:
    """Make a secret key for pseudonyms. An existing file is never replaced."""
    from finesse_sde.core.new_files import write_secret
    from finesse_sde.linkage.pseudonyms import new_key

    write_secret(path, new_key())
    typer.echo(
        f"Wrote a new key to {path}. Keep it secret, and keep a copy: without it, no later "
        "delivery can be linked to this study."
    )
