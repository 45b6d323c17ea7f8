"""The command for a paper's authors."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def paper(
    release: Annotated[
        Path,
        typer.Argument(
            metavar="RELEASE_DIR",
            help="A release, or a job's review folder for a preview.",
            show_default=False,
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Where to write. By default, RELEASE-paper in this folder."
        ),
    ] = None,
    outcome: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="The outcome for the main text, such as mace4.", show_default=False
        ),
    ] = "",
) -> None:
    """Build a paper's documents, tables and figures from released tables alone."""
    from finesse_sde.core.wording import abridged
    from finesse_sde.studies.paper import build_paper

    built = build_paper(release, out, outcome)
    for stamp in built.stamps:
        typer.echo(stamp)
    if built.withheld:
        typer.echo(f"Built without the withheld tables: {abridged(built.withheld)}.")
    typer.echo(f"Paper: {built.page}\nIts Word files, tables and figures are beside it.")
