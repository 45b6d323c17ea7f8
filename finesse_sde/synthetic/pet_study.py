"""Writes a synthetic PET study: scans, maps, outcomes, a job and the truth behind them."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from finesse_sde.core.files import write_text
from finesse_sde.core.new_files import creating
from finesse_sde.core.resources import resource
from finesse_sde.settings.pet import RESERVE
from finesse_sde.settings.values import DAYS_IN_YEAR
from finesse_sde.synthetic.options import check_choice, check_range
from finesse_sde.synthetic.polar_maps import INFORMATIVE_MAPS, draw_scans

PAPER_PATIENTS, PAPER_TRAINING = 4735, 3521
FEWEST_PATIENTS, MOST_PATIENTS = 300, 100_000
_GRID = (20, 36)
_FIRST_SCAN, _TEST_FROM, _LAST_SCAN, _FOLLOWED_TO = (
    np.datetime64(day)
    for day in (date(2010, 1, 1), date(2017, 1, 1), date(2018, 12, 31), date(2020, 12, 31))
)
_REPEAT_SHARE = 0.03
_LOST_A_YEAR = 0.03
_PATIENTS_AT_ONCE = 1000
_NAMES = ("job.yaml", "scans.csv", "maps.npz", "outcomes.csv", "truth")


@dataclass(frozen=True)
class SyntheticPet:
    folder: Path

    @property
    def job_file(self) -> Path:
        return self.folder / "job.yaml"

    def people(self) -> pl.DataFrame:
        """`study_id`, the true `hazard` a year, and `has_defect`, in the order of `defects`."""
        return pl.read_parquet(self.folder / "truth/people.parquet", glob=False)

    def defects(self) -> np.ndarray:
        """Person by ring by angle: whether the cell is in the planted defect."""
        return np.load(self.folder / "truth/defects.npy")


def synthesise_pet(
    folder: str | Path,
    patients: int = PAPER_PATIENTS,
    seed: int = 1,
    informative: str = RESERVE,
    extra_settings: str = "",
) -> SyntheticPet:
    """`extra_settings` is YAML to append to the job's `pet` section."""
    check_range("--patients", patients, FEWEST_PATIENTS, MOST_PATIENTS)
    check_range("--seed", seed, 0)
    check_choice("--informative", informative, INFORMATIVE_MAPS)
    with creating(Path(folder), _NAMES) as draft:
        rng = np.random.default_rng(seed)
        people, maps, defects = _draw_people(rng, patients, informative)
        people = _with_courses(rng, people)
        scans = _with_repeats(rng, people)
        np.savez(
            draft / "maps.npz",
            scan_id=scans["scan_id"].to_numpy().astype(str),
            maps=maps[scans["person"]],
        )
        scans.drop("person", "hazard", "died", "days").write_csv(draft / "scans.csv")
        people.select("study_id", "died", "days").write_csv(draft / "outcomes.csv")
        (draft / "truth").mkdir()
        truth = people.select("study_id", "hazard", has_defect=defects.sum(axis=(1, 2)) > 0)
        truth.write_parquet(draft / "truth/people.parquet")
        np.save(draft / "truth/defects.npy", defects)
        job = resource("jobs", "pet.yaml").read_text("utf-8").partition("\n")[2]
        write_text(
            draft / "job.yaml",
            f"synthetic: true   # Every patient here is made up.\n{job}{extra_settings}",
        )
    return SyntheticPet(Path(folder))


def _draw_people(
    rng: np.random.Generator, patients: int, informative: str
) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    """Their measurements, their six measured maps, and their defects."""
    frames, maps, defects = [], [], []
    for first in range(0, patients, _PATIENTS_AT_ONCE):
        drawn = draw_scans(rng, min(_PATIENTS_AT_ONCE, patients - first), *_GRID, informative)
        frames.append(pl.DataFrame(drawn.columns | {"hazard": drawn.hazard}))
        maps.append(drawn.maps[:, :-1])
        defects.append(drawn.defect)
    people = pl.concat(frames).with_row_index("person")
    study_id = pl.format("P{}", (pl.col("person") + 1).cast(pl.String).str.zfill(6))
    return (
        people.select(study_id.alias("study_id"), pl.all()),
        np.concatenate(maps),
        np.concatenate(defects),
    )


def _with_courses(rng: np.random.Generator, people: pl.DataFrame) -> pl.DataFrame:
    """When each was scanned, revascularised and last seen. Revascularisation changes no risk."""
    size = len(people)
    is_early = rng.permutation(size) < round(size * PAPER_TRAINING / PAPER_PATIENTS)
    start, end = (
        np.where(is_early, _FIRST_SCAN, _TEST_FROM),
        np.where(is_early, _TEST_FROM - 1, _LAST_SCAN),
    )
    scanned = start + rng.integers(0, (end - start).astype(int), endpoint=True)
    death = DAYS_IN_YEAR * rng.exponential(1 / people["hazard"].to_numpy(), size)
    loss = DAYS_IN_YEAR * rng.exponential(1 / _LOST_A_YEAR, size)
    followed = np.minimum((_FOLLOWED_TO - scanned).astype(int), loss)
    days = np.minimum(death, followed).astype(int)
    soon = rng.random(size) < np.where(people["sds"].to_numpy() >= 7, 0.35, 0.04)
    wait = np.where(soon, rng.integers(0, 91, size), rng.integers(91, 20_000, size))
    return people.with_columns(
        scan_date=scanned,
        revascularisation_date=np.where(wait <= days, scanned + wait, np.datetime64("NaT")),
        died=(death <= followed).astype(np.int8),
        days=days,
    )


def _with_repeats(rng: np.random.Generator, people: pl.DataFrame) -> pl.DataFrame:
    """A few survivors come back a year later, for the rule on first scans to leave out."""
    again = people.filter(pl.col("days") > 400, rng.random(len(people)) < _REPEAT_SHARE)
    later = again.with_columns(pl.col("scan_date").dt.offset_by("1y"))
    scans = pl.concat([people, later]).sort("scan_date", "study_id")
    scan_id = pl.format("S{}", pl.int_range(1, pl.len() + 1).cast(pl.String).str.zfill(6))
    return scans.select(
        "study_id", scan_id.alias("scan_id"), "scan_date", pl.exclude("study_id", "scan_date")
    )
