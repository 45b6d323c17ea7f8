"""Polar maps as sites save them, and what is said about the ones that we cannot use."""

import numpy as np
import pytest
from matplotlib.image import imsave
from pydantic import ValidationError

from finesse_sde.core.errors import DataRefused
from finesse_sde.imaging.pet.geometry import Regridding, segment_means
from finesse_sde.imaging.pet.maps import read_maps
from finesse_sde.settings.pet import Layout, map_kinds
from finesse_sde.synthetic.polar_maps import draw_scans

GRID = (8, 12)
UNITS = {name: kind.unit for name, kind in map_kinds().items()}
MAPS = draw_scans(np.random.default_rng(0), 30, *GRID).maps
SCAN = "Smith-9434765919"


def layout(**changes):
    standard = {"first_ring": "apex", "zero_angle": "anterior", "rotation": "clockwise"}
    return Layout(**({"rings": 8, "angles": 12, "maps": UNITS} | standard | changes))


def read_one(path, **changes):
    found = read_maps(path, layout(**changes), [SCAN], GRID)
    return found.faults[0] or found.maps[0]


def as_csv(folder, text=lambda lines: "\n".join(lines), maps=MAPS[0]):
    (folder / SCAN).mkdir()
    for name, grid in zip(UNITS, maps, strict=True):
        lines = [",".join(map(str, ring)) for ring in grid]
        (folder / SCAN / f"{name}.csv").write_bytes(text(lines).encode())


def test_every_numpy_form_gives_the_same_maps(tmp_path):
    for form in ("stack", "named", "loose"):
        (tmp_path / form).mkdir()
    np.savez(tmp_path / "all.npz", scan_id=["other", SCAN], maps=MAPS[[1, 0]])
    np.save(tmp_path / "stack" / f"{SCAN}.npy", MAPS[0])
    np.savez_compressed(tmp_path / "named" / SCAN.upper(), **dict(zip(UNITS, MAPS[0], strict=True)))
    (tmp_path / "loose" / SCAN).mkdir()
    for kind, grid in zip(map_kinds().values(), MAPS[0], strict=True):
        np.save(tmp_path / "loose" / SCAN / kind.label, grid)
    for form in ("all.npz", "stack", "named", "loose"):
        np.testing.assert_allclose(read_one(tmp_path / form), MAPS[0], rtol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "\n".join,
        lambda lines: "\ufeff" + "\r\n".join(lines) + "\r\n,,,\r\n",
        lambda lines: "\n".join(lines).replace(",", ";").replace(".", ","),
        lambda lines: "\n".join(lines).replace(",", "\t"),
        lambda lines: "\n".join(lines).replace(",", "  "),
        lambda lines: "\n".join('"' + line.replace(",", '","') + '",' for line in lines),
    ],
)
def test_a_csv_grid_reads_alike_however_it_was_saved(tmp_path, text):
    as_csv(tmp_path, text)
    np.testing.assert_allclose(read_one(tmp_path), MAPS[0], rtol=1e-6)


def test_other_units_and_another_order_are_converted(tmp_path):
    factors = np.array([0.01, 345, 100, 1, 100, 1, 1])[:, None, None]
    units = ["fraction", "counts", "ml/100g/min", "mL/min/g", "percent", "fraction", "ratio"]
    np.save(tmp_path / SCAN, (MAPS[0] * factors)[::-1])
    expected = MAPS[0].copy()
    expected[1] *= 100 / expected[1].max()
    declared = dict(zip(reversed(UNITS), reversed(units), strict=True))
    np.testing.assert_allclose(read_one(tmp_path, maps=declared), expected, rtol=1e-5)


def test_flow_reserve_is_derived_even_where_nothing_flows_at_rest(tmp_path):
    maps = MAPS[0, :6].copy()
    maps[3, 2, 5] = 0
    np.save(tmp_path / SCAN, maps)
    reserve = read_one(tmp_path, maps=dict(list(UNITS.items())[:6]))[6]
    assert 10 < reserve[2, 5] <= 30
    np.testing.assert_allclose(reserve[3:], maps[2, 3:] / maps[3, 3:], rtol=1e-6)


@pytest.mark.parametrize(
    ("first_ring", "zero_angle", "rotation", "ring", "column"),
    [
        ("apex", "anterior", "clockwise", 7, 9),
        ("base", "anterior", "anticlockwise", 0, 2),
        ("apex", "septal", "clockwise", 7, 0),
        ("base", "lateral", "anticlockwise", 0, 5),
        ("apex", -60, "anticlockwise", 7, 0),
    ],
)
def test_each_layout_puts_a_spot_in_the_basal_anteroseptal_segment(
    first_ring, zero_angle, rotation, ring, column
):
    grid = np.zeros(GRID)
    grid[ring, column] = 1
    given = layout(first_ring=first_ring, zero_angle=zero_angle, rotation=rotation)
    standard = Regridding(GRID, GRID, given)(grid)
    assert standard[7, 9] == pytest.approx(1)
    assert np.flatnonzero(segment_means(standard) > 1e-6).tolist() == [1]


@pytest.mark.parametrize("seed", range(10))
def test_regridding_keeps_the_mean(seed):
    rng = np.random.default_rng(seed)
    source, target = (tuple(rng.integers(8, 70, 2).tolist()) for _ in range(2))
    grid = rng.random(source)
    given = layout(zero_angle=rng.uniform(-360, 360))
    assert Regridding(source, target, given)(grid).mean() == pytest.approx(grid.mean(), rel=1e-5)


def changed(place, change):
    maps = MAPS[0].copy()
    maps[place] = change(maps[place])
    return maps


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (MAPS[0, :, :, :11], "is 7 x 8 x 11, and must be 7 x 8 x 12"),
        (MAPS[0, :6], "is 6 x 8 x 12, and must be 7 x 8 x 12 (maps x rings x angles)"),
        (MAPS[0].transpose(1, 2, 0), "transpose"),
        (np.zeros((7, 8, 12, 3), np.uint8), "colour channels"),
        (np.zeros((480, 640, 4), np.uint8), "colour channels"),
        (MAPS[0].astype(str), "must hold numbers"),
        (MAPS[0].astype(object), "cannot be read"),
        (changed(0, lambda grid: grid / 100), "median of stress_perfusion must lie"),
        (changed(1, lambda grid: grid * 2.55), "a picture's grey levels"),
        (changed(2, lambda grid: grid * 100), "Check that it is in ml/g/min"),
        (changed(4, lambda grid: grid * 100), "stress_spillover must lie"),
        (changed(3, lambda grid: np.where(grid == grid.min(), -99, grid)), "cells of rest_flow"),
        (
            changed(3, lambda grid: np.where(grid == grid.min(), np.nan, grid)),
            "rest_flow has empty",
        ),
        (changed(5, np.zeros_like), "rest_spillover has one value"),
    ],
)
def test_a_bad_array_is_explained_without_its_name(tmp_path, array, cause):
    np.save(tmp_path / SCAN, array)
    message = read_one(tmp_path)
    assert cause in message
    assert "Smith" not in message


def test_missing_maps_pictures_and_headings_are_named(tmp_path):
    assert read_one(tmp_path) == "There is no file for its maps."
    as_csv(tmp_path)
    grid = tmp_path / SCAN / "rest_flow.csv"
    numbers = grid.read_text()
    grid.write_text(",".join(map(str, range(12))) + "\n" + numbers)
    assert "row or column of headings" in read_one(tmp_path)
    grid.write_text(",".join(map(str, range(12))) + "\n#N/A" + numbers[numbers.index(",") :])
    assert "rest_flow cannot be read" in read_one(tmp_path)
    grid.write_text("Smith," + numbers)
    assert "rest_flow cannot be read" in read_one(tmp_path)
    assert "Smith" not in read_one(tmp_path)
    imsave(grid, MAPS[0, 3], format="png")
    assert "rest_flow is a picture" in read_one(tmp_path)
    grid.rename(grid.with_suffix(".png"))
    assert "is a picture" in read_one(tmp_path)
    grid.with_suffix(".png").unlink()
    assert read_one(tmp_path) == "There is no file for rest_flow."


def test_an_id_cannot_name_a_file_outside_the_folder(tmp_path):
    (tmp_path / "maps").mkdir()
    np.save(tmp_path / "other", MAPS[0])
    assert read_maps(tmp_path / "maps", layout(), ["../other"], GRID).faults[0]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"maps": MAPS}, "named `scan_id` and `maps`"),
        ({"scan_id": np.arange(29), "maps": MAPS}, "must be 29 x 7 x 8 x 12"),
        ({"scan_id": np.arange(30) // 2, "maps": MAPS}, "names a scan twice"),
        ({"scan_id": np.arange(30).astype(object), "maps": MAPS}, "without Python objects"),
        ({"scan_id": np.arange(30), "maps": MAPS[:, [0, 1, 3, 2, 4, 5, 6]]}, "below rest_flow"),
        ({"scan_id": np.arange(30), "maps": MAPS[:, [0, 1, 2, 3, 4, 5, 3]]}, "is not stress_flow"),
    ],
)
def test_a_bad_archive_is_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "all.npz", **arrays)
    with pytest.raises(DataRefused, match=cause):
        read_maps(tmp_path / "all.npz", layout(), map(str, range(30)), GRID)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"maps": dict(list(UNITS.items())[1:])}, "It lacks stress_perfusion"),
        ({"maps": UNITS | {"rest_flow": "percent"}}, "unit of rest_flow must be ml/g/min"),
        ({"maps": UNITS | {"mbf": "ratio"}}, "`mbf` is not a map"),
        ({"zero_angle": "top"}, "one of anterior"),
    ],
)
def test_a_layout_is_held_to_the_contract(changes, cause):
    with pytest.raises(ValidationError, match=cause):
        layout(**changes)
