"""Files as users save them: the clean file's features, or a message that names the cause."""

import importlib
import traceback

import numpy as np
import pytest
import SimpleITK as sitk

import finesse_sde as fs
from finesse_sde.core import extras
from finesse_sde.core.errors import DataRefused, UsageError
from finesse_sde.imaging import radiomics
from finesse_sde.imaging.radiomics import reading, region
from finesse_sde.settings.ccta import CtExtraction
from tests.imaging.radiomics.volumes import MARKER, heart, measured, saved, saved_as_dicom, volume

pytestmark = pytest.mark.filterwarnings("ignore:At bin width")

IMAGE, MASK = heart()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return pytest.approx(dict(measured(tmp_path_factory.mktemp("clean"), IMAGE, MASK)), rel=1e-5)


@pytest.fixture
def refusal(tmp_path, capfd):
    """The message for an image and mask, once it is known that nothing names their files."""

    def refuse(image=IMAGE, mask=MASK, **settings):
        files = [
            each if hasattr(each, "exists") else saved(tmp_path / f"{MARKER}_{role}.nrrd", each)
            for role, each in (("image", image), ("mask", mask))
        ]
        with pytest.raises(DataRefused) as caught:
            fs.radiomic_features(*files, **settings)
        assert MARKER not in "".join(traceback.format_exception(caught.value))
        assert capfd.readouterr() == ("", "")
        return str(caught.value)

    return refuse


def test_nifti_and_dicom_give_the_same_features(tmp_path, clean):
    mask = saved(tmp_path / "masque é.nii.gz", MASK)
    assert fs.radiomic_features(saved(tmp_path / "ct.nii", IMAGE.astype("f4")), mask) == clean
    series = saved_as_dicom(tmp_path / "series", IMAGE)
    saved_as_dicom(series, IMAGE[:1], series="1.2.3.5", prefix="scout")
    (series / "Thumbs.db").write_text("not DICOM")
    assert fs.radiomic_features(series, mask) == clean


@pytest.mark.parametrize(
    "stored",
    [
        lambda mask: sitk.DICOMOrient(mask, "LAS"),
        lambda mask: sitk.DICOMOrient(mask, "IRP"),
        lambda mask: mask[4:-3, 5:-4, 2:-2],
        lambda mask: sitk.ConstantPad(mask, (3, 0, 2), (1, 4, 0)),
        lambda mask: sitk.JoinSeries([mask]),
        lambda mask: sitk.Cast(mask, sitk.sitkFloat32),
    ],
    ids=["reversed", "transposed", "cropped", "padded", "4D", "float"],
)
def test_a_mask_on_the_same_grid_is_put_in_place(tmp_path, clean, stored):
    assert measured(tmp_path, IMAGE, stored(volume(MASK))) == clean


def test_a_jobs_features_do_not_depend_on_the_order_of_the_axes(tmp_path):
    turned = sitk.DICOMOrient(volume(IMAGE), "RAI")
    assert measured(tmp_path, turned, MASK, CtExtraction) == pytest.approx(
        dict(measured(tmp_path, IMAGE, MASK, CtExtraction))
    )


@pytest.mark.parametrize(
    ("change", "to", "said"),
    [
        ("SetOrigin", (-20.2, 13, 100.25), "differ in origin"),
        ("SetOrigin", (-20.5, 13, 125.25), "reaches outside the image"),
        ("SetOrigin", (-20.5, 13, -899.75), "reaches outside the image"),
        ("SetSpacing", (0.8, 0.9, 1.26), "differ in spacing"),
        ("SetDirection", (0.9998, -0.02, 0, 0.02, 0.9998, 0, 0, 0, 1), "differ in direction"),
    ],
)
def test_a_mask_on_another_grid_is_refused(refusal, change, to, said):
    mask = volume(MASK)
    getattr(mask, change)(to)
    assert said in refusal(mask=mask)


@pytest.mark.parametrize(
    ("value", "listed"), [(np.uint8(255), 255), (np.float32(1 / 255), 0.00392)]
)
def test_an_odd_label_is_listed_and_can_then_be_given(tmp_path, refusal, clean, value, listed):
    assert f"holds {listed}" in refusal(mask=MASK * value)
    assert measured(tmp_path, IMAGE, MASK * value, label=listed) == clean


def test_a_mask_of_several_structures_needs_a_label(tmp_path, refusal, clean):
    both = np.where(MASK, 2, IMAGE > 300).astype(np.uint8)
    assert "holds 1, 2, besides 0" in refusal(mask=both)
    assert "no label 300. It holds 1, 2" in refusal(mask=both, label=300)
    assert "other values" in refusal(image=MASK, mask=IMAGE)
    assert measured(tmp_path, IMAGE, both, label=2) == clean


@pytest.mark.parametrize(
    ("suffix", "dtype", "value"),
    [(".nii.gz", "f4", np.nan), (".nii", "f8", -np.inf), (".hdr", "f4", np.nan)],
)
def test_non_finite_nifti_voxels_are_not_read_as_zero(tmp_path, refusal, suffix, dtype, value):
    image = IMAGE.astype(dtype)
    image[tuple(np.argwhere(MASK)[40])] = value
    path = saved(tmp_path / f"{MARKER}{suffix}", image)
    assert "missing or infinite" in refusal(image=path)
    assert "missing or infinite" in refusal(image=path, denoise={"method": "median", "width_mm": 1})


def test_a_nan_far_from_the_region_changes_no_feature(tmp_path, clean):
    image = IMAGE.astype("f4")
    image[0, 0, 0] = np.nan
    paths = saved(tmp_path / "ct.nii.gz", image), saved(tmp_path / "mask.nii.gz", MASK)
    assert fs.radiomic_features(*paths) == clean


def test_regions_that_cannot_be_measured_are_refused(refusal, monkeypatch):
    assert "mask is empty" in refusal(mask=MASK * 0)
    dots = np.zeros_like(MASK)
    dots[5, 5, 5] = 1
    assert "fewer than 3 voxels" in refusal(mask=dots)
    dots[5, 5, 5:20:3] = 1
    assert "No two voxels" in refusal(mask=dots)
    assert "blank" in refusal(image=IMAGE * 0)
    assert "missing or infinite" in refusal(image=np.where(IMAGE == 100, np.nan, IMAGE))
    assert "Widen `bin_width`" in refusal(bin_width=1e-9)
    monkeypatch.setattr(region, "MAX_REGION_VOXELS", 100)
    assert "over 100 voxels" in refusal()
    monkeypatch.setattr(reading, "MAX_IMAGE_VOXELS", 1000)
    assert "over 1,000 voxels" in refusal()


@pytest.mark.parametrize("suffix", ["nii", "nii.gz", "nrrd", "mha"])
def test_a_file_that_was_cut_short_is_refused(tmp_path, refusal, suffix):
    file = saved(tmp_path / f"{MARKER}.{suffix}", IMAGE)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert "image cannot be read" in refusal(image=file)


def test_files_that_are_no_volume_are_refused(tmp_path, refusal):
    file = tmp_path / f"{MARKER}.nii.gz"
    assert "mask was not found" in refusal(mask=file)
    file.write_text(MARKER)
    assert "image cannot be read" in refusal(image=file)
    assert "one slice" in refusal(image=volume(IMAGE)[:, :, 10])
    assert "several colours" in refusal(mask=sitk.Compose([volume(MASK)] * 3))
    assert "several colours" in refusal(image=sitk.JoinSeries([volume(IMAGE)] * 2))


def test_a_dicom_folder_must_hold_one_whole_series(tmp_path, refusal):
    series = tmp_path / MARKER
    series.mkdir()
    assert "no DICOM series" in refusal(image=series)
    saved_as_dicom(series, IMAGE)
    assert "one slice" in refusal(image=series / f"{MARKER}_0.dcm")
    lost = series / f"{MARKER}_70.dcm"
    lost.write_bytes(lost.read_bytes()[:-2000])
    assert "image" in refusal(image=series)
    lost.unlink()
    assert "not evenly spaced" in refusal(image=series)
    saved_as_dicom(series, IMAGE)
    saved_as_dicom(series, IMAGE, prefix="second_phase")
    assert "more than one cardiac phase" in refusal(image=series)
    saved_as_dicom(series, IMAGE, series="1.2.3.5", prefix="second_phase")
    assert "2 DICOM series" in refusal(image=series)


def test_a_wrong_setting_is_named():
    with pytest.raises(UsageError, match="`binWidth`"):
        fs.radiomic_features("ct.nii", "mask.nii", binWidth=10)


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r'pip install "finesse-sde\[radiomics\]"'):
        importlib.reload(radiomics)
