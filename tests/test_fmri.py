"""From a 4-D image to maps."""

import gzip
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from nilearn import image as nilearn_image
from nilearn import signal

import gpuid
from gpuid.io import read_bold
from gpuid.io.images import scans
from tests import fmri_samples, samples

IMAGE, BRAIN, ACTIVE = samples.scan()
DATA = np.asarray(IMAGE.dataobj)


def as_image(values, affine=samples.AFFINE):
    return nibabel.Nifti1Image(np.asarray(values, np.float32), affine)


@pytest.mark.parametrize("detrend", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_cleaning_agrees_with_nilearn(detrend, standardize):
    voxels = read_bold(IMAGE, detrend=detrend, standardize=standardize, exclude_window=0)
    method = "zscore_sample" if standardize else None
    expected = signal.clean(DATA[BRAIN].T.astype(float), detrend=detrend, standardize=method).T
    np.testing.assert_allclose(voxels.X, expected, atol=1e-4)


def test_runs_are_cleaned_apart_and_read_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(scans, "_CHUNK_VALUES", 7 * BRAIN.size)
    scaled = as_image(DATA * 2 + 500 * BRAIN[..., None])
    scaled.set_data_dtype(np.int16)  # stored with a slope and an intercept
    scaled.to_filename(tmp_path / "b.nii.gz")
    X = read_bold([IMAGE, tmp_path / "b.nii.gz", nibabel.load(tmp_path / "b.nii.gz")]).X
    np.testing.assert_allclose(X, np.tile(read_bold(IMAGE).X, 3), atol=0.05)


def test_the_derived_mask_leaves_out_background_constants_and_gaps():
    np.testing.assert_array_equal(read_bold(IMAGE).mask, BRAIN)
    centred = (DATA - DATA.mean(axis=3, keepdims=True)) * BRAIN[..., None]
    np.testing.assert_array_equal(read_bold(as_image(centred)).mask, BRAIN)
    holed = DATA.copy()
    holed[8, 8, 8], holed[9, 8, 8] = 1000, np.nan
    for mask in (None, as_image(BRAIN)):
        voxels = read_bold(as_image(holed), mask=mask)
        assert (len(voxels.X), voxels.n_constant) == (BRAIN.sum() - 2, 2)


def test_faults_are_named(tmp_path):
    shifted = samples.AFFINE + np.eye(4, k=3) * 3
    spoilt = DATA.copy()
    spoilt[8, 7, 6, 5] = np.nan
    IMAGE.to_filename(tmp_path / "cut.nii.gz")
    (tmp_path / "cut.nii.gz").write_bytes((tmp_path / "cut.nii.gz").read_bytes()[:90_000])
    (tmp_path / "text.nii").write_text("no image")
    for image, mask, message in [
        ([IMAGE, as_image(DATA[1:])], None, r"another grid.*\(15, 15, 12\), not \(16"),
        ([IMAGE, as_image(DATA, shifted)], None, "another grid.*affines differ by up to 3 mm"),
        (IMAGE, as_image(BRAIN, samples.AFFINE + np.eye(4, k=3) * 300), "lies outside the run"),
        (IMAGE, IMAGE, "mask must be 3-D"),
        (IMAGE, as_image(BRAIN * 0), "no voxel"),
        (as_image(BRAIN), None, "must be 4-D"),
        (as_image(spoilt), None, r"nan at voxel \(8, 7, 6\), volume 5"),
        (tmp_path / "cut.nii.gz", None, "cut short"),
        (tmp_path / "text.nii", None, "not an image"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_bold(image, mask=mask)


def d_by_both(capfd, path):
    """TWO-NN through the function, which the command must match, and what the command said."""
    voxels = read_bold(path)
    status, facts, err = samples.command(capfd, "twonn", path, "--json")
    assert status == 0, err
    assert facts["d"] == pytest.approx(gpuid.twonn(voxels.X, **voxels.search).d)
    return facts["d"], err


@pytest.mark.parametrize("gains", [{0: 1.5, 1: 1.2}, {0: 1.03}, {40: 0.7, 79: 0.0}])
def test_volumes_of_another_brightness_are_left_out(gains, tmp_path, capfd):
    data = fmri_samples.volume((12, 12, 10), 80, 0).get_fdata()
    as_image(np.delete(data, list(gains), axis=3)).to_filename(tmp_path / "clean.nii")
    data[..., list(gains)] *= list(gains.values())
    as_image(data).to_filename(tmp_path / "bold.nii")
    (right, quiet), (d, said) = (d_by_both(capfd, tmp_path / f"{n}.nii") for n in ("clean", "bold"))
    assert d == pytest.approx(right, rel=0.03)
    assert f"darker than the rest: {', '.join(map(str, gains))}." in said
    assert "left out" not in quiet
    assert read_bold(tmp_path / "bold.nii", keep_outliers=True).X.shape[1] == 80


@pytest.mark.parametrize("share", [0.7, 1.0])
@pytest.mark.parametrize("first_block", [0, 14])
def test_a_strong_task_is_kept_and_a_fault_beside_it_is_not(share, first_block):
    data = fmri_samples.volume((8, 8, 8), 100, 0).get_fdata()
    is_on = (np.arange(100) - first_block) % 20 < 6
    data.reshape(-1, 100)[: int(512 * share)] += 100 * is_on
    assert read_bold(as_image(data)).timelines[0].kept.all()
    data[..., 50] *= 0.5
    assert np.flatnonzero(~read_bold(as_image(data)).timelines[0].kept).tolist() == [50]


def test_a_long_stretch_of_blank_volumes_is_left_out():
    data = fmri_samples.volume((8, 8, 8), 100, 0).get_fdata()
    data[..., 70:] = 0
    assert read_bold(as_image(data)).X.shape[1] == 70


@pytest.mark.parametrize("suffix", [".nii.gz", ".mgz"])
def test_no_flipped_bit_that_gzip_rejects_is_read(suffix, tmp_path, capfd):
    run, mask = tmp_path / f"run{suffix}", tmp_path / f"mask{suffix}"
    nibabel.save(IMAGE, run)
    nibabel.save(as_image(BRAIN), mask)
    for path in (mask, run):
        whole = path.read_bytes()
        for at in np.linspace(20, len(whole) - 6, 12).astype(int):
            path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
            try:
                gzip.decompress(path.read_bytes())
            except Exception:
                with pytest.raises(ValueError, match="damaged"):
                    read_bold(run, mask=mask)
        status, _, err = samples.command(capfd, "twonn", run, "--mask", mask)
        assert (status, "damaged" in err) == (1, True)
        if path == run and suffix == ".nii.gz":
            with pytest.raises(ValueError, match="damaged"):
                read_bold(nibabel.load(run, keep_file_open=True), mask=as_image(BRAIN))
        path.write_bytes(whole)


def test_time_is_found_on_the_right_axis_or_the_image_is_refused(tmp_path, capfd):
    np.testing.assert_array_equal(read_bold(as_image(DATA[:, :, :, None])).X, read_bold(IMAGE).X)
    minc = Path(nibabel.__file__).parent / "tests" / "data" / "minc1_4d.mnc"
    with pytest.raises(ValueError, match="4-D MINC"):
        read_bold(nibabel.Minc1Image(DATA.T, samples.AFFINE))
    if minc.exists():
        assert "4-D MINC" in samples.command(capfd, "twonn", minc)[2]


def test_a_mask_and_an_atlas_on_another_grid_are_resampled(tmp_path, capfd):
    def finer(values):
        fine = np.kron(values, np.ones((2, 2, 2)))
        to_coarse = nibabel.affines.from_matvec(np.eye(3) / 2, [-0.25] * 3)
        image = nibabel.Nifti1Image(fine.astype(np.int16), samples.AFFINE @ to_coarse)
        return image.as_reoriented([[2, -1], [0, 1], [1, -1]])

    atlas = BRAIN * (1 + np.arange(BRAIN.size).reshape(BRAIN.shape) // 18 % 100)
    voxels = read_bold(IMAGE, mask=finer(BRAIN & ~ACTIVE))
    np.testing.assert_array_equal(voxels.mask, BRAIN & ~ACTIVE)
    np.testing.assert_array_equal(voxels.from_image(finer(atlas)), atlas[voxels.mask])
    assert voxels.from_image(as_image(DATA[..., 0])).dtype.kind == "f"
    for name, image in (("bold", IMAGE), ("mask", finer(BRAIN)), ("atlas", finer(atlas))):
        image.to_filename(tmp_path / f"{name}.nii")
    files = [tmp_path / "bold.nii", "--mask", tmp_path / "mask.nii", "--compare"]
    _, _, err = samples.command(capfd, "hidalgo", *files, tmp_path / "atlas.nii", "-o", tmp_path)
    assert "resampled by nearest neighbour" in err
    counts = (
        pd.read_csv(tmp_path / "comparisons.csv")
        .query("variable == 'atlas'")
        .groupby("value")["n"]
        .sum()
    )
    assert counts.to_dict() == dict(zip(*np.unique(atlas[BRAIN], return_counts=True), strict=True))


@pytest.mark.parametrize("standardize", ["zscore_sample", None])
def test_air_is_never_analysed_after_cleaning(standardize, tmp_path, capfd):
    cleaned = nilearn_image.clean_img(IMAGE, standardize=standardize)
    cleaned.to_filename(tmp_path / "clean.nii")
    with pytest.raises(ValueError, match=r"air cannot be told from brain.*--mask"):
        read_bold(cleaned)
    assert samples.command(capfd, "twonn", tmp_path / "clean.nii")[0] == 1
    assert len(read_bold(cleaned, mask=as_image(BRAIN)).X) == BRAIN.sum()
    masked = nilearn_image.clean_img(IMAGE, standardize=standardize, mask_img=as_image(BRAIN))
    np.testing.assert_array_equal(read_bold(masked).mask, BRAIN)
    assert read_bold(as_image(np.random.default_rng(0).normal(size=DATA.shape))).mask.all()


def test_the_command_writes_maps_that_nilearn_opens(tmp_path, capfd):
    image = as_image(DATA)
    image.set_sform(samples.AFFINE, "mni")
    image.to_filename(tmp_path / "bold.nii.gz")
    as_image(ACTIVE).to_filename(tmp_path / "atlas.nii")
    out, options = tmp_path / "out", ["--compare", tmp_path / "atlas.nii", "--json"]
    status, facts, _ = samples.command(
        capfd, "hidalgo", tmp_path / "bold.nii.gz", "-K", 2, "-o", out, *options
    )
    assert status == 0
    assert facts["effects"]["atlas"] > 0.95
    labels, probabilities, local_d = maps = [
        nilearn_image.load_img(out / f"{name}.nii.gz")
        for name in ("labels", "probabilities", "local_dimension")
    ]
    for written in maps:
        np.testing.assert_array_equal(written.affine, nibabel.load(tmp_path / "bold.nii.gz").affine)
        assert written.header["sform_code"] == 4
    assert (labels.get_fdata() == 2 * BRAIN - ACTIVE).mean() > 0.99
    np.testing.assert_allclose(probabilities.get_fdata().sum(axis=3), BRAIN, atol=1e-4)
    assert local_d.get_fdata()[ACTIVE].mean() < 3 < 10 < local_d.get_fdata()[BRAIN & ~ACTIVE].mean()
    for name in ("mosaic", "local_dimension_map", "time_courses"):
        assert (out / f"{name}.png").exists()
    lookup, regions = pd.read_csv(out / "labels.tsv", sep="\t"), pd.read_csv(out / "regions.csv")
    assert lookup.to_numpy().tolist() == [[1, "region 0", "#0072b2"], [2, "region 1", "#e69f00"]]
    assert regions["value_in_map"].tolist() == [1, 2]
    assert regions["voxels"].tolist() == [(labels.get_fdata() == at).sum() for at in (1, 2)]
