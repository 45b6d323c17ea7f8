"""Commands for output checkers."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from finesse_sde.cli.common import JobFile
from finesse_sde.core.errors import ReleaseRefused

if TYPE_CHECKING:
    from finesse_sde.core.workspace import StudyFolder
    from finesse_sde.review.accounts import Actor
    from finesse_sde.settings.policy import Policy

app = typer.Typer()

As = Annotated[
    str | None,
    typer.Option("--as", metavar="NAME", help="Act under this name. Training policies only."),
]
Files = Annotated[
    list[str] | None,
    typer.Option("--file", metavar="NAME", help="Only this file. Give it again for more."),
]


@app.command()
def review(job_file: JobFile, as_account: As = None) -> None:
    """Write the page that checkers read, and a folder for SACRO Viewer."""
    from finesse_sde.studies.checking import prepare_review

    folder, policy, actor = _open(job_file, as_account)
    page, viewer = prepare_review(job_file, folder, policy, actor)
    _say_state(folder)
    typer.echo(f"Review page:  {page}\nSACRO Viewer: {viewer}")


@app.command()
def approve(
    job_file: JobFile,
    files: Files = None,
    exception: Annotated[
        str | None, typer.Option(metavar="REASON", help="Why a held pack may leave all the same.")
    ] = None,
    pack: Annotated[
        str | None, typer.Option(metavar="ID", help="Only if the pack is still the one reviewed.")
    ] = None,
    as_account: As = None,
) -> None:
    """Approve the pack, or some of its files. A release needs two checkers."""
    from finesse_sde.review import deciding

    folder, policy, actor = _open(job_file, as_account)
    deciding.approve(folder, policy, actor, files or (), exception, pack)
    typer.echo(f"Recorded the approval by {actor.name}.")
    _say_state(folder)


@app.command()
def reject(
    job_file: JobFile,
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="What the analyst is told. No patient data.")
    ],
    files: Files = None,
    as_account: As = None,
) -> None:
    """Reject the pack, or some of its files, with a reason for the analyst."""
    from finesse_sde.review import deciding

    folder, policy, actor = _open(job_file, as_account)
    deciding.reject(folder, policy, actor, reason, files or ())
    _say_state(folder)


@app.command()
def release(job_file: JobFile, as_account: As = None) -> None:
    """Check the pack again, and copy its approved files to the folder that may leave."""
    from finesse_sde.core.wording import abridged, counted
    from finesse_sde.review.release import release as release_pack

    folder, policy, actor = _open(job_file, as_account)
    released = release_pack(folder, policy, actor)
    stamp = ", stamped as training," if policy.training else ""
    typer.echo(f"Released {counted(len(released.files), 'file')}{stamp} to {released.folder}")
    if released.left_out:
        typer.echo(f"Left out: {abridged(released.left_out, most=100)}.")


@app.command()
def audit(
    workspace: Annotated[
        Path, typer.Argument(metavar="WORKSPACE", help="The workspace.", show_default=False)
    ],
) -> None:
    """List the audit trail, and verify that no entry was edited or removed."""
    from finesse_sde.core.wording import counted
    from finesse_sde.review.history import lines_for
    from finesse_sde.review.verifying import verify

    trail = verify(workspace)
    typer.echo("\n".join(lines_for(trail.entries)))
    if trail.problems:
        raise ReleaseRefused("\n".join(["The audit trail is broken.", *trail.problems]))
    typer.echo(
        f"\nThe trail is intact: {counted(len(trail.entries), 'entry', 'entries')}, ending in "
        f"{trail.entries[-1]['hash']}."
    )


def _open(job_file: Path, as_account: str | None) -> tuple[StudyFolder, Policy, Actor]:
    from finesse_sde.review.accounts import current_actor
    from finesse_sde.settings.job import load_job
    from finesse_sde.settings.policy import load_policy

    folder = load_job(job_file).folder
    policy = load_policy(folder.workspace)
    actor = current_actor(policy, as_account)
    if not folder.root.is_dir():
        raise ReleaseRefused(f"The job `{folder.name}` has not run, so it has no pack to check.")
    return folder, policy, actor


def _say_state(folder: StudyFolder) -> None:
    from finesse_sde.review.state import summary

    for line in summary(folder):
        typer.echo(line)
