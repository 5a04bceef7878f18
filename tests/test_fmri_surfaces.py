"""GIFTI, MGH and CIFTI, in and out."""

from dataclasses import replace

import nibabel
import numpy as np
import pandas as pd
import pytest
from nilearn.datasets import load_fsaverage
from nilearn.surface import SurfaceImage

import gpuid
from gpuid.io import read_bold
from gpuid.workflows import VoxelStudy, report
from tests import fmri_samples, samples
from tests.fmri_samples import gifti, mesh

N = 1500
PLANTED = np.arange(N) >= 1000
RNG = np.random.default_rng(0)
LEFT = (1000 + fmri_samples.with_signals(RNG.normal(size=(N, 40)), PLANTED, RNG, 2, 9)).astype("f4")
RIGHT = RNG.normal(1000, 1, (N, 40)).astype("f4")


def test_hemispheres_are_joined_in_space_and_runs_in_time():
    left, right = gifti(LEFT, "left"), gifti(RIGHT, "right")
    once = read_bold([right, left])
    np.testing.assert_array_equal(once.X[:N], read_bold(gifti(LEFT)).X)
    np.testing.assert_array_equal(read_bold([left, left, right, right]).X, np.tile(once.X, 2))
    with pytest.raises(ValueError, match="another run or the other hemisphere"):
        read_bold([gifti(LEFT), gifti(RIGHT)])
    for wrong, message in ((mesh(), "10,242 vertices"), (left, "0 vertices")):
        with pytest.raises(ValueError, match=message):
            read_bold(left, mesh=wrong)
    with pytest.raises(ValueError, match="holds no values"):
        read_bold(mesh())


@pytest.mark.parametrize(
    ("names", "written"),
    [
        (("sub-1_hemi-L_bold.func.gii", "sub-1_hemi-R_bold.func.gii"), "labels.{}.label.gii"),
        (("lh.bold.mgz", "rh.bold.mgz"), "labels.{}.mgz"),
    ],
)
def test_surfaces_come_back_in_their_format(names, written, tmp_path, capfd):
    def save(values, name):
        is_gifti = name.endswith("gii")
        image = gifti(values) if is_gifti else nibabel.MGHImage(values[:, None, None], np.eye(4))
        image.to_filename(tmp_path / name)
        return tmp_path / name

    def load(side):
        image = nibabel.load(tmp_path / "out" / written.format(side))
        return np.ravel(image.agg_data() if written.endswith("gii") else image.dataobj)

    runs = [save(*each) for each in zip((LEFT, RIGHT), names, strict=True)]
    atlases = [f"--atlas={save(PLANTED + np.int32(1), f'atlas_{name}')}" for name in names]
    status, _, err = samples.command(capfd, "hidalgo", *runs, *atlases, "-o", tmp_path / "out")
    assert status == 0, err
    assert (load("L") == 2 - PLANTED).mean() > 0.97
    assert (load("R") == 2).mean() > 0.97
    parcels = pd.read_csv(tmp_path / "out" / "parcels.csv")
    assert parcels["parcel"].tolist() == ["left 1", "left 2", "right 1", "right 2"]
    assert parcels["in_region_0"].tolist() == pytest.approx([0, 1, 0, 0], abs=0.05)


def test_cifti_comes_back_with_its_structures(tmp_path, capfd):
    image = fmri_samples.cifti(LEFT, RIGHT, fmri_samples.volume((9, 9, 9), 40, 6).get_fdata())
    image.to_filename(run := tmp_path / "rest.dtseries.nii")
    places = image.header.get_axis(1)
    voxels = read_bold(run)
    assert voxels.timelines[0].tr == 0.72
    assert voxels.smoothness["surface"] < 1 < 1.7 < voxels.smoothness["i"]
    # As in HCP's atlases: cortex only, and with the medial wall.
    cortex = nibabel.cifti2.BrainModelAxis.from_mask(np.ones(N), "cortex_left")
    legend = nibabel.cifti2.LabelAxis(["atlas"], {1: ("rest", (0,) * 4), 2: ("V1", (1,) * 4)})
    atlas = nibabel.Cifti2Image(1.0 + PLANTED[None], (legend, cortex))
    atlas.to_filename(tmp_path / "atlas.dlabel.nii")
    options = ["--atlas", tmp_path / "atlas.dlabel.nii", "-o", out := tmp_path / "out"]
    status, text, err = samples.command(capfd, "hidalgo", run, *options)
    assert status == 0, err
    assert "in parcel V1" in text
    labels = nibabel.load(out / "labels.dlabel.nii")
    assert labels.header.get_axis(1) == places
    assert labels.header.get_axis(0).label[0][1][0] == "region 0"
    truth = (places.name == "CIFTI_STRUCTURE_CORTEX_LEFT") & (places.vertex >= 1000)
    assert (labels.get_fdata()[0] == 2 - truth).mean() > 0.97
    assert nibabel.load(out / "probabilities.dscalar.nii").shape == (2, len(places))
    assert nibabel.load(out / "local_dimension.dscalar.nii").nifti_header["intent_code"] == 3006


@pytest.mark.parametrize("suffix", ["dlabel.nii", "label.gii"])
def test_one_map_of_an_atlas_is_chosen(suffix, tmp_path, capfd):
    names, maps = ["halves", "planted", "whole"], np.int32([np.arange(N) % 2, PLANTED, [0] * N]) + 1
    run, atlas = tmp_path / "run.func.gii", tmp_path / f"atlas.{suffix}"
    gifti(LEFT, "left").to_filename(run)
    if suffix == "label.gii":
        arrays = [
            nibabel.gifti.GiftiDataArray(values, meta={"Name": name})
            for name, values in zip(names, maps, strict=True)
        ]
        nibabel.GiftiImage(darrays=arrays).to_filename(atlas)
    else:
        legends = [{key: (f"{name} {key}", (0,) * 4) for key in (1, 2)} for name in names]
        cortex = nibabel.cifti2.BrainModelAxis.from_mask(np.ones(N), "cortex_left")
        nibabel.Cifti2Image(maps, (nibabel.cifti2.LabelAxis(names, legends), cortex)).to_filename(
            atlas
        )
        content = bytearray(atlas.read_bytes())
        content[104:168] = bytes(64)  # pixdim, as Connectome Workbench has written it
        atlas.write_bytes(content)
    command = ["hidalgo", run, "--atlas", atlas, "-o", tmp_path / "out"]
    for choice in ([], ["--atlas-map", 3]):
        _, _, err = samples.command(capfd, *command, *choice)
        assert "--atlas-map: 0 (halves), 1 (planted), 2" in err
    vertices = read_bold(run)
    for which in ("planted", 1):
        parcels = VoxelStudy(atlas, atlas_map=which).checked(vertices).parcels
        np.testing.assert_array_equal(parcels.of_row, PLANTED)
        assert parcels.names[1] == ("planted 2" if suffix == "dlabel.nii" else "2")


def test_meshes_come_from_files_or_with_a_surface_image(tmp_path):
    pial = load_fsaverage()["pial"]
    data = {side: fmri_samples.surface(20, 4, side=side) for side in ("left", "right")}
    vertices = read_bold(SurfaceImage(pial, data))
    mesh("right").to_filename(right := tmp_path / "sub-1_hemi-R_pial.surf.gii")
    nibabel.freesurfer.write_geometry(left := tmp_path / "lh.pial", *mesh().agg_data())
    again = read_bold([gifti(data[side], side) for side in data], mesh=[right, left])
    np.testing.assert_array_equal(again.search["positions"], vertices.search["positions"])
    analysis = gpuid.analyze(vertices)
    assert tmp_path / "local_dimension_map.png" in analysis.write(tmp_path)
    halves = np.arange(len(vertices.X)) % 2
    two = replace(analysis.result, labels=halves, d=np.ones(2), empty=np.zeros(2, bool))
    maps = [replace(analysis, result=own)._maps_section() for own in (analysis.result, two)]
    assert [own.pictures[0].name for own in maps] == ["local_dimension_map", "cortex"]
    assert report._png(maps[1].pictures[0]).startswith(b"\x89PNG")
    assert nibabel.load(tmp_path / "labels.R.label.gii").labeltable.labels[1].label == "region 0"


def test_a_smooth_cortex_counts_in_full_beside_a_rough_subcortex():
    left, right = (fmri_samples.surface(100, 4, seed) for seed in (1, 2))
    rough = fmri_samples.volume((16, 16, 16), 100, 0, region=np.ones((16,) * 3, bool), strength=30)
    points = read_bold(fmri_samples.cifti(left, right, rough.get_fdata()), mesh=[mesh()] * 2)
    analysis = gpuid.analyze(points, 2)
    is_cortex = points.rows["structure"] != "thalamus_left"
    of_all, of_fitted = is_cortex.mean(), is_cortex[analysis.neighbors.rows].mean()
    assert of_all > 0.8 > 0.5 > of_fitted
    table = analysis.region_table
    assert table["share"][1] == pytest.approx(of_all, abs=0.02)

    def whole(cortex):  # TWO-NN's d is the harmonic mean over the points
        return 1 / ((1 - cortex) / table["d"][0] + cortex / table["d"][1])

    assert analysis.twonn.d == pytest.approx(whole(of_all), rel=0.1)
    assert analysis.twonn.d > 1.5 * whole(of_fitted)
