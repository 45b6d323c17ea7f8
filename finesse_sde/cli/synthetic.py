"""Commands that make a study to practise on."""

from pathlib import Path
from typing import Annotated

import typer

from finesse_sde.cli.common import Folder, typed
from finesse_sde.core.wording import counted

app = typer.Typer()

Seed = Annotated[int, typer.Option(help="The same seed gives the same files.")]


@app.command()
def synth(
    folder: Folder,
    patients: Annotated[int, typer.Option(help="People in the register.")] = 2300,
    seed: Seed = 1,
    keyed_by: Annotated[
        str, typer.Option(help="What the extracts carry: study_id, nhs_number or bridge.")
    ] = "study_id",
    extra_episodes: Annotated[int, typer.Option(help="Episodes of people outside the cohort.")] = 0,
    wide: Annotated[bool, typer.Option("--wide", help="Give HES 106 columns, not 82.")] = False,
    hazard_multiplier: Annotated[float, typer.Option(help="Scale the MACE 3 hazard.")] = 1.0,
    effect_scale: Annotated[float, typer.Option(help="Scale every log hazard ratio.")] = 1.0,
    centres: Annotated[int, typer.Option(help="Share the patients among centres.")] = 1,
) -> None:
    """Make a synthetic register and extracts of any size, with a key and a job."""
    from finesse_sde.synthetic.study import synthesise

    study = synthesise(
        folder,
        patients=patients,
        seed=seed,
        keyed_by=keyed_by,
        extra_episodes=extra_episodes,
        wide=wide,
        hazard_multiplier=hazard_multiplier,
        effect_scale=effect_scale,
        centres=centres,
    )
    _announce(counted(patients, "synthetic patient"), study.job_file)


@app.command()
def synth_ccta(
    folder: Folder,
    patients: Annotated[int, typer.Option(help="People, each with a scan and a mask.")] = 158,
    seed: Seed = 1,
    signal: Annotated[float, typer.Option(help="Scale the planted signal; 0 for none.")] = 1.0,
) -> None:
    """Make CT phantoms with a planted texture signal, and a job to run them."""
    from finesse_sde.synthetic.phantoms import synthesise_ccta

    job_file = synthesise_ccta(folder, patients, seed, signal)
    _announce(counted(patients, "synthetic CT phantom"), job_file)


@app.command()
def synth_pet(
    folder: Folder,
    patients: Annotated[int, typer.Option(help="People; a quarter form the test set.")] = 4735,
    seed: Seed = 1,
    informative: Annotated[
        str,
        typer.Option(help="The map with the harmful defects: flow_reserve or stress_perfusion."),
    ] = "flow_reserve",
) -> None:
    """Make PET polar maps with planted defects, their outcomes, and a job to run them."""
    from finesse_sde.synthetic.pet_study import synthesise_pet

    study = synthesise_pet(folder, patients, seed, informative)
    _announce(counted(patients, "synthetic PET patient"), study.job_file)


def _announce(written: str, job_file: Path) -> None:
    typer.echo(f"Wrote {written} to {job_file.parent}.")
    typer.echo(f"Next: finesse run {typed(job_file)}")
