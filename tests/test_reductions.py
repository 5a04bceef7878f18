"""The backend's reductions, against NumPy's."""

import numpy as np
import pytest

from gpuid.backend import reductions, select_backend

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("share", [0, 0.01, 1])
@pytest.mark.parametrize("part", [np.s_[:], np.s_[:, 1], np.s_[::2, 1:], np.s_[:0]])
def test_masks(device, share, part):
    mask = np.random.default_rng(0).random((700, 3)) < share
    moved, mask = select_backend(device).asarray(mask)[part], mask[part]
    assert reductions.count_true(moved) == mask.sum()
    assert (reductions.any_true(moved), reductions.all_true(moved)) == (mask.any(), mask.all())
    np.testing.assert_array_equal(reductions.true_places(moved), np.flatnonzero(mask))


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
def test_labels(device, dtype, monkeypatch):
    if device == "cuda":  # so that a block takes several turns
        monkeypatch.setattr("gpuid.backend.cuda.counts._MAX_BLOCKS", 2)
    labels = np.random.default_rng(0).integers(30, size=1500).astype(dtype)
    counts = reductions.count_labels(select_backend(device).asarray(labels), 32)
    np.testing.assert_array_equal(counts, np.bincount(labels, minlength=32))


@pytest.mark.parametrize("n_values", [3, 10**6])
def test_places_at_ranks(device, n_values):
    values, ranks = np.random.default_rng(0).integers(n_values, size=600) / 2, np.array([0, 1, 299])
    places = reductions.places_at_ranks(select_backend(device).asarray(values)[::2], ranks)
    np.testing.assert_array_equal(values[::2][places], np.sort(values[::2])[ranks])
