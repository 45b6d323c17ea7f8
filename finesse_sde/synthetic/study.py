"""Writes a whole synthetic study: register, extracts, key, job and the truth behind them."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import polars as pl

from finesse_sde.core.files import write_json, write_text
from finesse_sde.core.new_files import creating
from finesse_sde.core.resources import resource
from finesse_sde.synthetic import layouts
from finesse_sde.synthetic.courses import draw_courses
from finesse_sde.synthetic.draws import Draws
from finesse_sde.synthetic.episodes import code_episodes
from finesse_sde.synthetic.hazard import with_hazards
from finesse_sde.synthetic.hes_files import HesFiles, shares, with_identifiers
from finesse_sde.synthetic.identities import identify, study_key
from finesse_sde.synthetic.patients import draw_patients
from finesse_sde.synthetic.recipe import DEATHS_COMPLETE_TO, HES_COMPLETE_TO, Recipe
from finesse_sde.synthetic.register import register_rows
from finesse_sde.synthetic.truth import true_events, true_people

_PATIENTS_AT_ONCE = 50_000
_NAMES = ("job.yaml", "synthetic.key", "stress_echo.csv", "nhse", "truth")
_ABSENT_FROM_EXTRACTS = ["opted_out", "unusable_identifiers", "not_traced"]


@dataclass(frozen=True)
class SyntheticStudy:
    folder: Path

    @property
    def job_file(self) -> Path:
        return self.folder / "job.yaml"

    def people(self) -> pl.DataFrame:
        """Each person's reason for exclusion, true predictors, hazards and risks."""
        return self._truth("people").sort("study_id")

    def events(self) -> pl.DataFrame:
        """Every event planted in the included people, before the test or after it."""
        return self._truth("events").sort(pl.all())

    def _truth(self, table: str) -> pl.DataFrame:
        return pl.read_parquet(sorted((self.folder / "truth").glob(f"{table}-*")), glob=False)


def synthesise(folder: str | Path, *, extra_settings: str = "", **options: Any) -> SyntheticStudy:
    """Write a study into `folder`. `options` are the fields of `Recipe`.

    `extra_settings` is YAML to append to the job, such as an `analysis` section.
    """
    recipe = Recipe(**options)
    with creating(Path(folder), _NAMES) as draft:
        (draft / "nhse").mkdir()
        write_json(draft / "truth/recipe.json", {"format_version": 1} | asdict(recipe))
        write_text(draft / "synthetic.key", study_key(recipe.seed).hex() + "\n")
        write_text(draft / "job.yaml", _job_text(recipe) + extra_settings)
        for name, rows in _tables(recipe):
            _append(rows, draft / name)
    return SyntheticStudy(Path(folder))


def _job_text(recipe: Recipe) -> str:
    bridged = recipe.keyed_by == "bridge"
    return Template(resource("jobs", "synthetic.template").read_text("utf-8")).substitute(
        hes_complete_to=HES_COMPLETE_TO,
        deaths_complete_to=DEATHS_COMPLETE_TO,
        linkage="bridge: nhse/bridge.txt" if bridged else f"keyed_by: {recipe.keyed_by}",
        extra_predictors="[centre]" if recipe.centres > 1 else "[]",
    )


def _append(rows: pl.DataFrame, path: Path) -> None:
    is_new = not path.exists()
    with path.open("ab") as file:
        if path.suffix == ".parquet":
            rows.write_parquet(file)
        else:
            separator = "|" if path.suffix == ".txt" else ","
            rows.write_csv(file, include_header=is_new, separator=separator)


def _tables(recipe: Recipe) -> Iterator[tuple[str, pl.DataFrame]]:
    """File names with rows to append, a block of patients at a time so that memory is bounded."""
    hes = HesFiles(recipe)
    blocks = math.ceil(recipe.patients / _PATIENTS_AT_ONCE)
    for block, extra in enumerate(shares(recipe.extra_episodes, blocks)):
        first = block * _PATIENTS_AT_ONCE
        person = np.arange(first, min(first + _PATIENTS_AT_ONCE, recipe.patients))
        draw = Draws(np.random.default_rng([recipe.seed, 1, block]), len(person))
        people, stays = draw_courses(draw, _patients(draw, person, recipe))
        people = _with_unregistered_deaths(draw, people, stays)
        yield "stress_echo.csv", register_rows(draw, people)

        traced = people.filter(~pl.col("excluded").is_in(_ABSENT_FROM_EXTRACTS).fill_null(False))
        draw = Draws(draw.rng, traced.height)
        keyed_by = recipe.keyed_by
        yield "nhse/FILE0002_NIC000000_CIVREG_MORT_.txt", layouts.death_rows(draw, traced, keyed_by)
        demographics = layouts.demographics_rows(draw, traced, keyed_by)
        yield "nhse/FILE0003_NIC000000_Demographics_.txt", demographics
        if keyed_by == "bridge":
            yield "nhse/bridge.txt", traced.select(STUDY_ID="study_id", TOKEN_PERSON_ID="token")
        episodes = code_episodes(draw.rng, stays, traced)
        for name, rows in hes.deal(with_identifiers(episodes, traced), extra):
            yield f"nhse/{name}", rows

        yield f"truth/people-{block:03}.parquet", true_people(people)
        yield f"truth/events-{block:03}.parquet", true_events(people, episodes)


def _patients(draw: Draws, person: np.ndarray, recipe: Recipe) -> pl.DataFrame:
    patients = draw_patients(draw).hstack(identify(person, recipe))
    tested = pl.col("test_day").cast(pl.Date)
    last_birthday = (pl.col("test_day") - draw.between(2, 360)).cast(pl.Date)
    patients = patients.with_columns(
        se_date=tested,
        date_of_birth=last_birthday.dt.offset_by(pl.format("-{}y", "age")),
        hazard_multiplier=pl.lit(float(recipe.hazard_multiplier)),
    )
    if recipe.centres > 1:
        centre = draw.between(0, recipe.centres - 1)
        patients = patients.with_columns(
            pl.col("hazard_multiplier") * np.geomspace(0.8, 1.25, recipe.centres)[centre],
            centre=pl.format("Centre {}", pl.Series(centre + 1)),
        )
    return with_hazards(patients, recipe.effect_scale)


def _with_unregistered_deaths(
    draw: Draws, people: pl.DataFrame, stays: pl.DataFrame
) -> pl.DataFrame:
    """A few deaths in hospital await an inquest, and so appear in HES alone."""
    in_hospital = pl.col("person").is_in(stays.filter("died")["person"].implode())
    other_cause = ~pl.col("cause").str.starts_with("I")
    return people.with_columns(unregistered=in_hospital & other_cause & draw.flag(0.02))
