"""Smoothness must not pass for dimension, in volumes or on surfaces."""

import nibabel
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial import KDTree

import gpuid
from gpuid.io import read_bold
from tests import fmri_samples
from tests.fmri_samples import gifti, mesh, surface, volume


def regions(voxels, **search):
    return gpuid.hidalgo(voxels.X, **voxels.search | search)


def dice(result, voxels, region):
    low, truth = result.labels < result.K - 1, region[voxels.mask]
    return 2 * (low & truth).sum() / (low.sum() + truth.sum())


@pytest.mark.parametrize(
    ("shape", "n_volumes", "fwhm_mm", "voxel_mm"),
    [
        ((17, 19, 15), 70, 4.5, (3, 3, 3)),
        ((23, 21, 19), 45, 7, (2.4, 2.4, 3.6)),
        ((31, 29, 27), 36, 10, (2.2, 2.2, 2.2)),
    ],
)
def test_smoothed_noise_is_one_region_and_a_planted_one_is_found(
    shape, n_volumes, fwhm_mm, voxel_mm
):
    voxels = read_bold(volume(shape, n_volumes, fwhm_mm, voxel_mm, seed=41))
    assert list(voxels.smoothness.values()) == pytest.approx(fwhm_mm / np.array(voxel_mm), rel=0.1)
    assert regions(voxels).K == 1
    planted = np.indices(shape)[0] < 0.4 * shape[0]
    voxels = read_bold(volume(shape, n_volumes, fwhm_mm, voxel_mm, seed=42, region=planted))
    assert dice(regions(voxels), voxels, planted) > 0.8


def test_a_window_alone_would_inflate_the_dimension():
    voxels = read_bold(volume((22, 22, 20), 60, 10))
    kept = np.unique(voxels.search["representatives"])
    independent = gpuid.twonn(np.random.default_rng(0).permuted(voxels.X[kept], axis=1)).d
    assert gpuid.twonn(voxels.X, **voxels.search).d == pytest.approx(independent, rel=0.2)
    unthinned = voxels.search | {"representatives": None}
    assert gpuid.twonn(voxels.X, **unthinned).d > 1.5 * independent


def test_a_given_window_is_in_whole_voxels_and_0_turns_all_off():
    image = volume((12, 12, 12), 30, 7)
    voxels = read_bold(image)
    for search in (
        read_bold(image, exclude_window=2).search,
        voxels.search_with({"exclude_window": 2}),
    ):
        assert search["exclude_window"] == 2
        np.testing.assert_array_equal(search["positions"], np.argwhere(voxels.mask))
    plain = gpuid.twonn(voxels.X, **read_bold(image, exclude_window=0).search)
    assert plain.d == gpuid.twonn(voxels.X, positions=np.argwhere(voxels.mask)).d


def test_d_has_no_step_as_the_real_run_grows_or_is_taken_as_smoother(real_data):
    slab = nibabel.load(real_data / "fmri" / "bold.nii.gz").slicer[15:65, 5:45, 10:20, :70]

    def d(**keywords):
        voxels = read_bold(slab, **keywords)
        return gpuid.twonn(voxels.X, **voxels.search).d

    assert d(n_volumes=66) == pytest.approx(d(), rel=0.05)
    across_a_whole_window = [d(smoothness=fwhm) for fwhm in (0.99, 1.01, 1.66, 1.68)]
    assert across_a_whole_window[::2] == pytest.approx(across_a_whole_window[1::2], rel=0.03)
    assert d(exclude_window=0) < 0.75 * d(exclude_window=1)


@pytest.mark.parametrize("has_mesh", [True, False])
def test_on_a_surface(has_mesh):
    planted, given = mesh().agg_data()[0][:, 2] > 40, mesh() if has_mesh else None
    vertices = read_bold(gifti(surface(64, 4, seed=43)), mesh=given)
    assert regions(vertices).K == 1
    vertices = read_bold(gifti(surface(64, 4, seed=44, region=planted)), mesh=given)
    assert dice(regions(vertices), vertices, planted) > 0.8


def test_smoothing_that_crosses_the_folds_of_a_mesh():
    tree = KDTree(mesh().agg_data()[0])
    kernel = tree.sparse_distance_matrix(tree, 9, output_type="coo_matrix")
    kernel.data = np.exp(-0.5 * (kernel.data * fmri_samples.FWHM_PER_SIGMA / 7) ** 2)
    vertices = read_bold(
        gifti((sparse.csr_array(kernel) @ (surface(70, 0) - 1000)).astype("f4")), mesh=mesh()
    )
    assert regions(vertices).K == 1


def test_a_region_of_many_signals_is_not_taken_for_a_mesh():
    rng, planted = np.random.default_rng(0), np.arange(2000) < 800
    values = fmri_samples.with_signals(rng.normal(size=(2000, 100)), planted, rng, n_signals=20)
    vertices = read_bold(gifti(values.astype("f4")))
    assert dice(regions(vertices), vertices, planted) > 0.9


def test_what_cannot_be_analysed_is_refused():
    with pytest.raises(ValueError, match=r"too short to tell adjacent vertices.*--mesh"):
        read_bold(gifti(surface(40, 1)))
    with pytest.raises(ValueError, match="too smooth for its size"):
        read_bold(volume((8, 8, 8), 30, 15))
