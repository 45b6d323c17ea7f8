"""The scans and maps that the step `pet_scans` leaves for the steps after it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from finesse_sde.core.workspace import StudyFolder
from finesse_sde.models.splits import hash_ids
from finesse_sde.models.target import Target
from finesse_sde.settings.values import DAYS_IN_YEAR
from finesse_sde.stats.ties import merge_near_ties

SCANS_FILE = "restricted/pet/scans.parquet"
MAPS_FILE = "restricted/pet/maps.npy"


@dataclass(frozen=True)
class ScanSet:
    scans: pl.DataFrame
    maps: np.ndarray
    """Scan by map by ring by angle, in the order of `scans`."""


def load_scans(folder: StudyFolder, split: str) -> ScanSet:
    scans = pl.read_parquet(folder.root / SCANS_FILE, glob=False)
    chosen = (scans["split"] == split).to_numpy()
    return ScanSet(scans.filter(chosen), np.load(folder.root / MAPS_FILE)[chosen])


def build_target(scans: pl.DataFrame, horizon: float) -> Target:
    """Return the target of every scan in the study, whose latest follow-up ends data collection."""
    years, scan_day = scans["years"].to_numpy(), scans["scan_date"].to_physical().to_numpy()
    last_day = np.ceil((scan_day + years * DAYS_IN_YEAR).max().round(6))
    return Target(
        scans["event"].to_numpy(),
        merge_near_ties(years, horizon),
        horizon,
        hash_ids(scans["study_id"]),
        merge_near_ties((last_day - scan_day) / DAYS_IN_YEAR, horizon),
    )


def network_file(variant: str) -> str:
    return f"restricted/pet/{variant}/network.npz"


def scores_file(variant: str) -> str:
    """`study_id` and `log_odds`: out of fold in the training set, and by all folds in the test."""
    return f"restricted/pet/{variant}/scores.parquet"
