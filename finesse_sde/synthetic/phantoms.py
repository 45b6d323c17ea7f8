"""A CT study of phantom hearts, in which ischaemia coarsens the texture of part of the wall."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.ndimage import gaussian_filter

from finesse_sde.core.extras import require_extra
from finesse_sde.core.files import write_text
from finesse_sde.core.new_files import creating
from finesse_sde.core.resources import resource
from finesse_sde.synthetic.options import check_range

SHAPE = (36, 48, 48)
VOXEL_MM = 1.0
ISCHAEMIC_SHARE = 70 / 158
MAX_PATIENTS = 20_000

_NAMES = ("job.yaml", "manifest.csv", "clinical.csv", "truth.csv", "scans")
_HU = {"lung": -800, "fat": -90, "myocardium": 100, "blood": 380}
_NOISE_HU = 18
_MOTTLE_HU = 16
# In standard deviations between patients, at a signal of 1. Alone they allow AUCs of 0.90 and 0.71.
_TEXTURE_SHIFT = 1.8
_TROPONIN_SHIFT = 0.8


def synthesise_ccta(folder: Path, patients: int = 158, seed: int = 1, signal: float = 1.0) -> Path:
    """Write scans, masks, a manifest, a clinical table and a job, and return the job's path."""
    require_extra("radiomics", ["SimpleITK"])
    import SimpleITK as sitk

    check_range("--patients", patients, 1, MAX_PATIENTS)
    check_range("--seed", seed, 0)
    check_range("--signal", signal, 0, 3)
    people = _people(np.random.default_rng([seed, 0]), patients, signal)
    manifest = people.select(
        "id", **{role: pl.format(f"{{}}_{role}.nii.gz", "id") for role in ("image", "mask")}
    )
    with creating(folder, _NAMES) as draft:
        (draft / "scans").mkdir()
        for person, (_, *files) in enumerate(manifest.iter_rows()):
            arrays = phantom(np.random.default_rng([seed, 1, person]), people["mottle"][person])
            for array, file in zip(arrays, files, strict=True):
                volume = sitk.GetImageFromArray(array)
                volume.SetSpacing([VOXEL_MM] * 3)
                sitk.WriteImage(volume, draft / "scans" / file)
        manifest.write_csv(draft / "manifest.csv")
        people.drop("mottle").write_csv(draft / "clinical.csv")
        people.select("id", "mottle").write_csv(draft / "truth.csv")
        job = resource("jobs", "ccta.yaml").read_text("utf-8")
        write_text(draft / "job.yaml", f"{job}synthetic: true\n")
    return folder / "job.yaml"


def phantom(random: np.random.Generator, mottle: float) -> tuple[np.ndarray, np.ndarray]:
    """A left ventricle in fat and lung, and the mask of its wall. `mottle` is a z score.

    Size, enhancement and noise vary between patients and say nothing about ischaemia.
    """
    z, y, x = (np.indices(SHAPE).T - np.array(SHAPE) / 2 + random.uniform(-1, 1, 3)).T * VOXEL_MM
    radius = np.sqrt(x**2 + y**2 + (z / 0.75) ** 2)
    outer = random.uniform(15, 18)
    inner = outer - random.uniform(5.5, 7)
    enhancement = random.normal(0, 12)
    tissue = np.select(
        [radius < inner, radius < outer, radius < outer + 5],
        [_HU["blood"] + 3 * enhancement, _HU["myocardium"] + enhancement, _HU["fat"]],
        _HU["lung"],
    )
    facing = random.uniform(0, 2 * np.pi)
    territory = (x * np.cos(facing) + y * np.sin(facing) > -3) & (radius > inner)
    patches = gaussian_filter(random.normal(size=SHAPE), 1.2 / VOXEL_MM)
    patches *= _MOTTLE_HU * np.exp(0.3 * mottle) / patches.std()
    noise = random.normal(0, _NOISE_HU * random.uniform(0.9, 1.1), SHAPE)
    image = gaussian_filter(tissue, 0.4) + territory * patches + noise
    # Drawn a little inside the wall, as a careful reader would, to keep out blood and fat.
    wall = (radius > inner + 1) & (radius < outer - 1)
    return image.round().astype(np.int16), wall.astype(np.uint8)


def _people(random: np.random.Generator, count: int, signal: float) -> pl.DataFrame:
    """Of the eight clinical variables, only troponin differs with ischaemia."""
    ischaemia = random.permutation(count) < round(ISCHAEMIC_SHARE * count)
    shift = signal * ischaemia
    flags = {"hypertension": 0.5, "hyperlipidaemia": 0.4, "diabetes": 0.25, "family_history": 0.2}
    troponin = np.exp(2 + 0.7 * random.normal(_TROPONIN_SHIFT * shift))
    return pl.DataFrame(
        {
            "id": [f"P{person + 1:05}" for person in range(count)],
            "ischaemia": ischaemia.astype(int),
            "sex": random.choice(["female", "male"], count),
            "age": random.normal(60, 10, count).clip(30, 90).round().astype(int),
            **{name: np.where(random.random(count) < p, "yes", "no") for name, p in flags.items()},
            "creatine_kinase": np.exp(random.normal(4.6, 0.4, count)).round(),
            "troponin": troponin.round(1),
            "mottle": random.normal(_TEXTURE_SHIFT * shift).round(4),
        }
    )
