"""Opens a PET network and pseudonymised cohorts that commit 78db26d wrote."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from finesse_sde.models.pet.ensemble import Ensemble
from finesse_sde.models.pet.storage import load_arrays
from tests.studies.external.sites import succeed

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
PET_DIRECTORY = FIXTURES / "pet_network" / "format_1"


@pytest.fixture
def network():
    return Ensemble.load(PET_DIRECTORY / "network.npz")


@pytest.fixture
def pet_inputs():
    return np.load(PET_DIRECTORY / "maps.npy"), pl.read_csv(PET_DIRECTORY / "scans.csv")


def test_the_pet_network_gives_the_same_log_odds(network, pet_inputs):
    maps, scans = pet_inputs
    np.testing.assert_allclose(network.log_odds(maps, scans), scans["log_odds"], atol=1e-4)


@pytest.mark.slow
def test_the_pet_network_gives_the_same_explanations(network, pet_inputs):
    explanation = network.explain(*pet_inputs)
    for name, expected in load_arrays(PET_DIRECTORY / "explanation.npz").items():
        np.testing.assert_allclose(getattr(explanation, name), expected, atol=1e-4)


def test_the_pet_network_is_saved_with_the_same_arrays(network, tmp_path):
    network.save(tmp_path / "network.npz")
    expected = load_arrays(PET_DIRECTORY / "network.npz")
    np.testing.assert_equal(load_arrays(tmp_path / "network.npz"), expected)


@pytest.mark.parametrize("scheme", ["hmac", "open_pseudonymiser"])
def test_the_same_key_gives_the_same_pseudonymised_cohort(scheme, tmp_path):
    directory = shutil.copytree(FIXTURES / "pseudonyms", tmp_path / "hospital")
    succeed("pseudonymise", directory / f"{scheme}.yaml")
    expected = pl.read_csv(directory / f"{scheme}_cohort.csv", infer_schema=False)
    path = directory / "work" / scheme / "restricted/pseudonymised_cohort.csv"
    assert_frame_equal(pl.read_csv(path, infer_schema=False).select(expected.columns), expected)
